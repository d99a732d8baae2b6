//! A conversation in the form of Claude Code's transcripts, which hooks read.

use std::fmt::Write;

use coppice_context::{Call, Shown};
use coppice_tools::Registry;
use coppice_workspace::Workspace;
use serde_json::{Value, json};

use crate::permissions::RuleCall;

/// One line of JSON for each message that the model now sees.
pub(crate) fn transcript(messages: &[Shown], registry: &Registry, workspace: &Workspace) -> String {
    let use_of = |call: &Call| {
        let tool = registry.get(&call.name)?;
        let RuleCall { id, names, input } =
            RuleCall::new(&*tool, call, |it| workspace.folder.join(it));
        Some(json!({"type": "tool_use", "id": id, "name": names[0], "input": input}))
    };
    let mut lines = String::new();
    for message in messages {
        let (role, content) = match *message {
            Shown::System(_) => continue,
            Shown::User(text) => ("user", text.into()),
            Shown::Assistant { text, calls, .. } => {
                let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
                let blocks = text.into_iter().chain(calls.iter().filter_map(use_of));
                ("assistant", Value::from_iter(blocks))
            }
            Shown::Result {
                call_id,
                text,
                failed,
                ..
            } => {
                let block = json!({"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed});
                ("user", json!([block]))
            }
        };
        writeln!(
            lines,
            "{}",
            json!({"type": role, "message": {"role": role, "content": content}})
        )
        .ok();
    }
    lines
}
