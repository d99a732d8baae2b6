//! What a reply's stop reason means, on any API.

use crate::{Fault, FaultKind};

/// The server's own filter ended the reply. Gemini's names are compared in lower case.
const REFUSALS: [&str; 8] = [
    "blocklist",
    "content_filter",
    "prohibited_content",
    "recitation",
    "refusal",
    "safety",
    "sensitive",
    "spii",
];
/// The reply is not whole, or its call could not be read. The model can do better next time.
const INCOMPLETE: [&str; 9] = [
    "function_call_filter",
    "length",
    "malformed_function_call",
    "malformed_response",
    "max_tokens",
    "model_length",
    "pause_turn",
    "schema_enforcement_failed",
    "unexpected_tool_call",
];
/// The server gave up for reasons of its own.
const INTERRUPTIONS: [&str; 4] = [
    "abort",
    "error",
    "insufficient_system_resource",
    "network_error",
];

/// Whether a reply that stopped for this reason is cut short. One that is of no use is a fault.
pub(crate) fn is_cut_short(reason: &str, explanation: &str) -> Result<bool, Fault> {
    // Gemini adds a detail: `function_call_filter: MALFORMED_FUNCTION_CALL`.
    let name = reason.split(':').next().unwrap_or_default().to_lowercase();
    match name.as_str() {
        name if REFUSALS.contains(&name) => Err(refusal(reason, explanation)),
        name if INTERRUPTIONS.contains(&name) => Err(Fault::passing(format!(
            "the server broke off its reply ({reason})"
        ))),
        "model_context_window_exceeded" => Err(Fault {
            kind: FaultKind::Overflow {
                counted: None,
                limit: None,
            },
            message: "the reply ran into the end of the window".into(),
        }),
        name => Ok(INCOMPLETE.contains(&name)),
    }
}

/// To ask again would be billed, and refused again.
pub(crate) fn refusal(reason: &str, explanation: &str) -> Fault {
    let refused = format!("the provider refused to answer ({reason})");
    Fault::fatal(match explanation.trim() {
        "" => refused,
        explanation => format!("{refused}: {explanation}"),
    })
}

/// Status 200 and a closed socket prove nothing.
pub(crate) fn torn() -> Fault {
    Fault::passing("the stream closed before its last event")
}
