//! Messages as plain text, for the summarizer.

use coppice_context::Shown;

/// Reasoning is left out: some providers refuse to be shown it as text.
pub(crate) fn as_text(messages: &[Shown]) -> String {
    let mut text = String::from("<transcript>\n");
    for message in messages {
        let speaker = match message {
            Shown::System(_) => "system",
            Shown::User(_) => "user",
            Shown::Assistant { .. } => "agent",
            Shown::Result { .. } => "result",
        };
        text.extend(["## ", speaker, "\n", message.text(), "\n"]);
        if let Shown::Assistant { calls, .. } = message {
            text.extend(
                calls
                    .iter()
                    .flat_map(|call| ["calls ", &call.name, " ", &call.arguments, "\n"]),
            );
        }
    }
    text + "</transcript>"
}
