//! Hooks in Claude Code's form, before and after a call.
//!
//! They run in the sandbox, since they often start code that the model can change. What they decide
//! becomes part of the call's result, so it is logged and never asked again.

use std::time::Duration;

use coppice_context::Call;
use coppice_sandbox::{ExitReason, quote};
use coppice_workspace::Workspace;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Verdict;

const USUAL_LIMIT: Duration = Duration::from_secs(600);
/// In bytes, as in Claude Code.
const LONGEST_FEEDBACK: usize = 10_000;
/// The exit status by which a hook objects.
const OBJECTS: i32 = 2;

/// The hooks for the tools that a matcher names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookGroup {
    /// A regular expression for the tools' names in Claude Code. Without one, every tool.
    #[serde(default)]
    pub matcher: String,
    /// What to run.
    pub hooks: Vec<Hook>,
}

/// One hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// A shell script, which gets the call as JSON. Hooks of other types have none, and do not run.
    pub command: Option<String>,
    /// Further words for it.
    #[serde(default)]
    pub args: Vec<String>,
    /// In seconds.
    pub timeout: Option<f64>,
    /// A rule that a call must fit, such as `Bash(git push *)`.
    #[serde(rename = "if")]
    pub condition: Option<String>,
}

/// A tool's name in Claude Code.
pub(super) fn tool_name(name: &str) -> &str {
    match name {
        "shell" | "test" => "Bash",
        "read_file" => "Read",
        "edit_file" => "Edit",
        "write_file" => "Write",
        "grep" => "Grep",
        "ls" => "Glob",
        "task" => "Task",
        "todo" => "TodoWrite",
        "skill" => "Skill",
        other => other,
    }
}

/// What a hook reads, with Claude Code's names for the arguments.
pub(super) fn input(
    event: &str,
    call: &Call,
    result: Option<&str>,
    workspace: &Workspace,
) -> Value {
    let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    if let Some(fields) = arguments
        .as_object_mut()
        .filter(|_| !call.name.starts_with("mcp__"))
    {
        if let Some(path) = fields.get("path").and_then(Value::as_str) {
            fields.insert(
                "file_path".into(),
                workspace.folder.join(path).to_string_lossy().into(),
            );
        }
        // Of several edits, a hook that looks for a text must see them all.
        let edits = fields
            .get("edits")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        for (ours, theirs) in [("old", "old_string"), ("new", "new_string")] {
            let texts = fields
                .get(ours)
                .into_iter()
                .chain(edits.iter().map(|edit| &edit[ours]));
            let texts: Vec<_> = texts.filter_map(Value::as_str).collect();
            if !texts.is_empty() {
                fields.insert(theirs.into(), texts.join("\n").into());
            }
        }
    }
    json!({
        "hook_event_name": event,
        "cwd": workspace.folder.to_string_lossy(),
        "permission_mode": "default",
        "tool_name": tool_name(&call.name),
        "tool_input": arguments,
        "tool_use_id": call.id,
        "tool_response": result.map(|text| json!({"stdout": text})),
    })
}

impl HookGroup {
    /// Nothing, if the matcher cannot be read. Plain names must match whole, as in Claude Code.
    pub(crate) fn pattern(&self) -> Option<regex::Regex> {
        let is_plain = |c: char| c.is_alphanumeric() || "_-|, ".contains(c);
        let source = match &*self.matcher {
            "" | "*" => String::new(),
            names if names.chars().all(is_plain) => {
                format!("^(?:{})$", names.replace(',', "|").replace(' ', ""))
            }
            other => other.into(),
        };
        regex::Regex::new(&source).ok()
    }

    pub(super) fn matches(&self, tool: &str) -> bool {
        self.pattern()
            .is_some_and(|it| it.is_match(tool_name(tool)))
    }
}

impl Hook {
    pub(super) async fn run(&self, input: &Value, workspace: &Workspace) -> Verdict {
        let Some(command) = &self.command else {
            return Verdict::Allow;
        };
        match self.outcome(command, input, workspace).await {
            Ok((ExitReason::Exit(0), printed, _)) => decision(&printed),
            Ok((ExitReason::Exit(OBJECTS), _, said)) => Verdict::Deny(said),
            Ok((ending, _, said)) => {
                Verdict::Remark(format!("The hook `{command}` failed ({ending}). {said}"))
            }
            Err(error) => {
                Verdict::Remark(format!("The hook `{command}` could not be run: {error}"))
            }
        }
    }

    /// How it ended, its output and its error output.
    async fn outcome(
        &self,
        command: &str,
        input: &Value,
        workspace: &Workspace,
    ) -> std::io::Result<(ExitReason, String, String)> {
        let scratch = tempfile::tempdir_in(workspace.temporary())?;
        let [given, printed] = ["input", "output"].map(|name| scratch.path().join(name));
        std::fs::write(&given, input.to_string())?;
        let words = self.args.iter().map(|word| format!(" {}", quote(word)));
        let script = format!(
            "CLAUDE_PROJECT_DIR={} bash -c {} <{} >{}",
            quote(&workspace.root.to_string_lossy()),
            quote(&(command.to_owned() + &String::from_iter(words))),
            quote(&given.to_string_lossy()),
            quote(&printed.to_string_lossy()),
        );
        let limit = self
            .timeout
            .and_then(|it| Duration::try_from_secs_f64(it).ok());
        let limit = limit.unwrap_or(USUAL_LIMIT);
        let (said, ending) = workspace.launcher().run(&script, limit).await?;
        // The hook may have put a link in its place.
        let path = workspace
            .readable(&printed.to_string_lossy())
            .map_err(std::io::Error::other)?;
        let printed = coppice_workspace::text::read_document(&path)?;
        let said = workspace.secrets.mask_output(said.into_text());
        Ok((ending, printed, capped(&said)))
    }
}

fn capped(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_FEEDBACK)]
        .trim()
        .into()
}

/// What a hook says in JSON. Other output means nothing.
fn decision(printed: &str) -> Verdict {
    let said: Value = serde_json::from_str(printed).unwrap_or_default();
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
    if specific["permissionDecision"] == "deny"
        || said["decision"] == "block"
        || said["continue"] == false
    {
        Verdict::Deny(reason)
    } else if specific["permissionDecision"] == "ask" {
        Verdict::Ask(format!(
            "A hook asks about it: {}",
            reason.trim_end_matches('.')
        ))
    } else if let Some(changed) = specific.get("updatedInput") {
        // To run the call as it is might be what the hook wants to prevent.
        Verdict::Deny(capped(&format!(
            "It wants the call made with these arguments: {changed}"
        )))
    } else {
        specific["additionalContext"]
            .as_str()
            .map_or(Verdict::Allow, |text| Verdict::Remark(capped(text)))
    }
}
