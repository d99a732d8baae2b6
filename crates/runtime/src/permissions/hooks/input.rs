//! What a hook is run for, and the JSON that it reads, with Claude Code's names.

use coppice_workspace::Workspace;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::permissions::RuleCall;

/// The events that hooks can be set for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::EnumString,
)]
pub enum HookEvent {
    /// A conversation is about to make its first request.
    SessionStart,
    /// A message of the user, or the text of a phase, is about to be sent.
    UserPromptSubmit,
    /// A call is about to run.
    PreToolUse,
    /// A call has worked.
    PostToolUse,
    /// The model wants to end its turn or its phase.
    Stop,
    /// The session waits for the user or for its provider, or an unattended run has ended.
    Notification,
}

/// One event, with its details.
#[derive(Clone, Copy)]
pub(crate) enum HookTrigger<'a> {
    Start {
        source: &'a str,
    },
    Prompt(&'a str),
    BeforeCall(&'a RuleCall),
    /// With its result.
    AfterCall(&'a RuleCall, &'a str),
    Stop {
        last_words: &'a str,
        is_repeated: bool,
    },
    Notification {
        kind: &'a str,
        message: &'a str,
    },
}

impl<'a> HookTrigger<'a> {
    pub fn event(self) -> HookEvent {
        match self {
            Self::Start { .. } => HookEvent::SessionStart,
            Self::Prompt(_) => HookEvent::UserPromptSubmit,
            Self::BeforeCall(_) => HookEvent::PreToolUse,
            Self::AfterCall(..) => HookEvent::PostToolUse,
            Self::Stop { .. } => HookEvent::Stop,
            Self::Notification { .. } => HookEvent::Notification,
        }
    }

    pub fn call(self) -> Option<&'a RuleCall> {
        match self {
            Self::BeforeCall(call) | Self::AfterCall(call, _) => Some(call),
            _ => None,
        }
    }

    /// What a matcher is held against. Other events have every hook run.
    pub fn subjects(self) -> Vec<&'a str> {
        match self {
            Self::Start { source } => vec![source],
            Self::Notification { kind, .. } => vec![kind],
            _ => self
                .call()
                .into_iter()
                .flat_map(|it| &it.names)
                .map(String::as_str)
                .collect(),
        }
    }

    /// The fields of a hook's input that are not about the session.
    pub fn input(self, workspace: &Workspace) -> Value {
        let mut input = match self {
            Self::Start { source } => json!({"source": source}),
            Self::Prompt(text) => json!({"prompt": text}),
            Self::BeforeCall(_) => json!({}),
            Self::AfterCall(call, text) => json!({"tool_response": response(call, text)}),
            Self::Stop {
                last_words,
                is_repeated,
            } => {
                json!({"last_assistant_message": last_words, "stop_hook_active": is_repeated})
            }
            Self::Notification { kind, message } => {
                json!({"notification_type": kind, "title": "Coppice", "message": message})
            }
        };
        input["hook_event_name"] = json!(self.event());
        input["cwd"] = workspace.folder.to_string_lossy().into();
        if let Some(call) = self.call() {
            input["tool_input"] = call.input.clone();
            input["tool_use_id"] = call.id.as_str().into();
        }
        input
    }
}

/// A result in the shape that its tool's has in Claude Code.
pub(in crate::permissions) fn response(call: &RuleCall, text: &str) -> Value {
    let mut response =
        json!({"stdout": text, "stderr": "", "interrupted": false, "isImage": false});
    let path = &call.input["file_path"];
    match call.name() {
        "Read" => response["file"] = json!({"filePath": path, "content": text}),
        "Grep" => response["content"] = text.into(),
        "Edit" | "Write" => response["filePath"] = path.clone(),
        name if name.starts_with("mcp__") => return json!([{"type": "text", "text": text}]),
        _ => {}
    }
    response
}
