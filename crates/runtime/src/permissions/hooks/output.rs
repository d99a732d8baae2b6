//! What a hook's exit status and output mean.

use coppice_sandbox::ExitReason;
use serde_json::Value;

use super::HookEvent;
use crate::permissions::Verdict;

/// In bytes, as in Claude Code.
const LONGEST_FEEDBACK: usize = 10_000;
/// The exit status by which a hook objects.
const OBJECTS: i32 = 2;

/// A hook that has ended.
pub(super) struct Ran {
    pub ending: ExitReason,
    pub output: String,
    pub error_output: String,
}

/// What a hook has said.
#[derive(Default)]
pub(crate) struct Answer {
    pub verdicts: Vec<Verdict>,
    /// What is for the user alone.
    pub notices: Vec<String>,
    /// What went wrong with it, which the user is told once.
    pub troubles: Vec<String>,
}

impl Ran {
    /// What it has said of an event with this input. The error says how it failed. A hook that
    /// `must_succeed` fails by any other status than 0 and 2, whatever it prints.
    pub fn meaning(
        &self,
        event: HookEvent,
        input: &Value,
        must_succeed: bool,
    ) -> Result<Answer, String> {
        let complaint = capped(&self.error_output);
        let output = self.output.trim();
        let is_json = output.starts_with('{') && output.ends_with('}');
        let said = is_json.then(|| serde_json::from_str::<Value>(output));
        let mut answer = match (self.ending, said) {
            (ExitReason::Exit(code), Some(Ok(said)))
                if !must_succeed || [0, OBJECTS].contains(&code) =>
            {
                Answer {
                    verdicts: verdicts(&said, event, input),
                    notices: Vec::from_iter(said["systemMessage"].as_str().map(capped)),
                    troubles: Vec::new(),
                }
            }
            (ExitReason::Exit(OBJECTS), _) => Answer::default(),
            (ExitReason::Exit(0), Some(Err(error))) => {
                return Err(format!("its JSON cannot be read: {error}"));
            }
            (ExitReason::Exit(0), _) => {
                let adds_context =
                    matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit);
                let remark =
                    (adds_context && !output.is_empty()).then(|| Verdict::Remark(capped(output)));
                Answer {
                    verdicts: Vec::from_iter(remark),
                    ..Answer::default()
                }
            }
            (ending, _) => return Err(format!("{ending}. {complaint}")),
        };
        let is_decided = |it: &Verdict| it.denial().is_some() || *it == Verdict::Allow;
        if self.ending == ExitReason::Exit(OBJECTS) && !answer.verdicts.iter().any(is_decided) {
            let asked = answer.verdicts.iter().find_map(|it| match it {
                Verdict::Ask(why) if complaint.is_empty() => Some(why.clone()),
                _ => None,
            });
            answer
                .verdicts
                .push(Verdict::Deny(asked.unwrap_or(complaint)));
        }
        Ok(answer)
    }
}

fn capped(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_FEEDBACK)]
        .trim()
        .into()
}

fn verdicts(said: &Value, event: HookEvent, input: &Value) -> Vec<Verdict> {
    let specific = &said["hookSpecificOutput"];
    let reasons = [
        &specific["permissionDecisionReason"],
        &said["reason"],
        &said["stopReason"],
    ];
    let reason = capped(
        reasons
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or_default(),
    );
    let context = specific["additionalContext"].as_str().map(capped);
    let ends_the_work = said["continue"] == false;
    if ends_the_work && event == HookEvent::Stop {
        return vec![Verdict::Allow];
    }
    let decision = specific["permissionDecision"]
        .as_str()
        .or(said["decision"].as_str());
    let differs = |(name, value): (&String, &Value)| input["tool_input"][name] != *value;
    let rewritten = specific["updatedInput"]
        .as_object()
        .filter(|it| it.iter().any(differs));
    let mut verdicts = Vec::from_iter(match decision {
        _ if ends_the_work => Some(Verdict::Halt(reason)),
        Some("deny" | "block") => Some(Verdict::Deny(reason)),
        // To run the call as it is might be what the hook wants to prevent.
        _ if rewritten.is_some() => Some(Verdict::Deny(capped(&format!(
            "It wants the call made with these arguments: {}",
            specific["updatedInput"]
        )))),
        Some("ask" | "defer") => Some(Verdict::Ask(format!(
            "A hook asks about it: {}",
            reason.trim_end_matches('.')
        ))),
        _ => None,
    });
    let replacement = ["updatedToolOutput", "updatedMCPToolOutput"].map(|key| specific.get(key));
    let replacement = replacement
        .into_iter()
        .flatten()
        .next()
        .filter(|_| event == HookEvent::PostToolUse);
    verdicts.extend(replacement.map(|it| Verdict::Replace(text_of(it, &input["tool_response"]))));
    verdicts.extend(context.map(match event {
        // The model is to act on it, so it goes on.
        HookEvent::Stop => Verdict::Deny,
        _ => Verdict::Remark,
    }));
    verdicts
}

/// The text in a hook's own version of a tool's response. Where that has the text twice, the one
/// that the hook has changed counts.
fn text_of(response: &Value, original: &Value) -> String {
    const PLACES: [&str; 3] = ["/file/content", "/content", "/stdout"];
    match response {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            Vec::from_iter(blocks.iter().filter_map(|it| it["text"].as_str())).join("\n")
        }
        _ => {
            let mut places = PLACES
                .into_iter()
                .filter(|it| response.pointer(it).is_some());
            let changed = places
                .clone()
                .find(|it| response.pointer(it) != original.pointer(it));
            let text = changed
                .or(places.next())
                .and_then(|it| response.pointer(it));
            let errors = response["stderr"].as_str().unwrap_or_default();
            text.map_or_else(
                || response.to_string(),
                |it| text_of(it, &Value::Null) + errors,
            )
        }
    }
}
