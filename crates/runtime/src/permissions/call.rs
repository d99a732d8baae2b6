//! A call as rules and hooks see it, with the names that Claude Code gives its tool and arguments.

use std::path::PathBuf;

use coppice_context::Call;
use coppice_tools::DynTool;
use serde_json::{Map, Value};

/// Claude Code's subagent that only reads, as one of ours without a persona does.
pub(super) const PLAIN_AGENT: &str = "Explore";

/// The other names of some tools.
const ALIASES: [(&str, &[&str]); 3] = [
    ("Task", &["Agent"]),
    ("Edit", &["MultiEdit", "NotebookEdit"]),
    ("Glob", &["LS"]),
];

/// A tool, one of its arguments, and what Claude Code calls that.
const ARGUMENTS: [(&str, &str, &str); 5] = [
    ("Bash", "background", "run_in_background"),
    ("Edit", "all", "replace_all"),
    ("Task", "agent", "subagent_type"),
    ("Task", "title", "description"),
    ("Skill", "name", "skill"),
];

pub(crate) struct RuleCall {
    pub id: String,
    /// Each name that it goes by, the usual one first.
    pub names: Vec<String>,
    /// Its arguments, under our names and under Claude Code's.
    pub input: Value,
}

/// Every name by which a rule or a matcher can mean some call of this tool.
pub(super) fn names_of(tool: &dyn DynTool) -> Vec<String> {
    let name = tool.rule_name();
    let aliases = ALIASES.iter().filter(|it| it.0 == name).flat_map(|it| it.1);
    let mut names = Vec::from_iter([name].iter().chain(aliases).map(|it| it.to_string()));
    if name == "Task" {
        names.reverse();
    }
    // An MCP tool's name may have been shortened for the model.
    if name.starts_with("mcp__") && name != tool.spec().name {
        names.push(tool.spec().name.clone());
    }
    names
}

impl RuleCall {
    /// `locate` gives the file that the tool opens for a path.
    pub fn new(tool: &dyn DynTool, call: &Call, locate: impl Fn(&str) -> PathBuf) -> Self {
        let mut input: Map<_, _> = serde_json::from_str(&call.arguments).unwrap_or_default();
        if !tool.rule_name().starts_with("mcp__") {
            translate(tool.rule_name(), &mut input, locate);
        }
        let input = Value::Object(input);
        let mut names = names_of(tool);
        names.retain(|name| match &**name {
            "MultiEdit" => input["edits"].is_array(),
            "NotebookEdit" => input["path"]
                .as_str()
                .is_some_and(|it| it.ends_with(".ipynb")),
            _ => true,
        });
        Self {
            id: call.id.clone(),
            names,
            input,
        }
    }

    /// A command that the runtime would run by itself.
    pub fn of_command(command: &str) -> Self {
        Self {
            id: String::new(),
            names: vec!["Bash".into()],
            input: serde_json::json!({"command": command}),
        }
    }

    pub fn name(&self) -> &str {
        &self.names[0]
    }

    pub(super) fn command(&self) -> &str {
        self.input["command"].as_str().unwrap_or_default()
    }
}

fn translate(tool: &str, input: &mut Map<String, Value>, locate: impl Fn(&str) -> PathBuf) {
    for (_, ours, theirs) in ARGUMENTS.iter().filter(|it| it.0 == tool) {
        if let Some(value) = input.get(*ours).cloned() {
            input.insert(theirs.to_string(), value);
        }
    }
    if tool == "Task" {
        input.entry("subagent_type").or_insert(PLAIN_AGENT.into());
    }
    if let Some(seconds) = input.get("timeout_s").and_then(Value::as_u64) {
        input.insert("timeout".into(), seconds.saturating_mul(1_000).into());
    }
    if let Some(path) = input.get("path").and_then(Value::as_str).map(locate) {
        input.insert("file_path".into(), path.to_string_lossy().into());
    }
    // Of several edits, a hook that looks for a text must see them all.
    let edits = input
        .get("edits")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    for (ours, theirs) in [("old", "old_string"), ("new", "new_string")] {
        let texts = input
            .get(ours)
            .into_iter()
            .chain(edits.iter().map(|edit| &edit[ours]));
        let texts = Vec::from_iter(texts.filter_map(Value::as_str));
        if !texts.is_empty() {
            input.insert(theirs.into(), texts.join("\n").into());
        }
    }
}
