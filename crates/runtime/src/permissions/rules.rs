//! Permission rules in Claude Code's form, such as `Bash(git push:*)` and `Read(./secrets/**)`.

use std::{path::Path, sync::OnceLock};

use coppice_sandbox::paths::in_home;
use coppice_shell::Script;
use coppice_workspace::{Globs, Workspace, generated};
use regex::Regex;
use serde_json::Value;

use super::{Offered, RuleCall, call::PLAIN_AGENT, commands};
use crate::config::Config;

/// For each of Claude Code's tools, the parameters that a rule can name: those that our tool has
/// too, and those that it lacks.
const PARAMETERS: [(&str, &str, &str); 7] = [
    (
        "Bash",
        "run_in_background timeout",
        "description dangerouslyDisableSandbox",
    ),
    (
        "Agent",
        "subagent_type description prompt",
        "model isolation run_in_background name",
    ),
    ("Skill", "skill", "args"),
    ("Read", "offset limit", "file_path pages"),
    ("Edit", "replace_all old_string new_string", "file_path"),
    ("Write", "content", "file_path"),
    ("Grep", "pattern glob", "-i path output_mode multiline"),
];

/// One rule.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The rule as the user wrote it.
    pub text: String,
    pub target: Target,
    /// A pattern for commands, once it has been needed.
    compiled: OnceLock<Option<Regex>>,
}

/// The calls that a rule is about. In names and values, `*` stands for anything.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    /// Every call of a tool, by its name in Claude Code, or of an MCP server.
    Tool(String),
    /// The calls of a tool that give a parameter this value.
    Parameter {
        tool: String,
        name: String,
        value: String,
    },
    /// Commands that fit this pattern.
    Command(String),
    /// Reading the files of this glob.
    Read(String),
    /// Changing them.
    Edit(String),
    /// It is malformed, or is about something that Coppice lacks.
    Nothing,
}

impl Target {
    fn parse(text: &str) -> Self {
        let Some((tool, specifier)) = text.strip_suffix(')').and_then(|it| it.split_once('('))
        else {
            return Self::Tool(text.into());
        };
        let tool = if tool == "Task" { "Agent" } else { tool };
        let parameter = |name: &str, value: &str| Self::Parameter {
            tool: tool.into(),
            name: name.into(),
            value: value.trim().into(),
        };
        let (name, value) = specifier.split_once(':').unwrap_or_default();
        let name = name.trim();
        let is_among = |names: &str| names.split(' ').any(|it| it == name);
        let known = PARAMETERS.iter().find(|it| it.0 == tool);
        match tool {
            _ if ["*", ""].contains(&specifier) => Self::Tool(tool.into()),
            // These are the starts of commands, although `timeout` is a parameter too.
            "Bash" if value == "*" && name != "run_in_background" => {
                Self::Command(specifier.into())
            }
            "Bash" if name == "command" => Self::Command(value.trim().into()),
            _ if known.is_some_and(|it| is_among(it.1)) => parameter(name, value),
            _ if known.is_some_and(|it| is_among(it.2)) => Self::Nothing,
            _ if tool.starts_with("mcp__") && !name.is_empty() => parameter(name, value),
            "Bash" => Self::Command(specifier.into()),
            "Agent" => parameter("subagent_type", specifier),
            // Our skills take no arguments.
            "Skill" => parameter(
                "skill",
                specifier
                    .trim_end_matches(":*")
                    .split(' ')
                    .next()
                    .unwrap_or_default(),
            ),
            // An exception to another rule.
            _ if specifier.starts_with('!') => Self::Nothing,
            "Read" | "Grep" | "Glob" => Self::Read(glob(specifier)),
            "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => Self::Edit(glob(specifier)),
            _ => Self::Nothing,
        }
    }
}

impl Rule {
    /// The rule as a hook's `if` reads it.
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        Self {
            text: text.into(),
            target: Target::parse(text),
            compiled: OnceLock::new(),
        }
    }

    /// In a rule that restricts, `name/**` means a folder of that name at any depth.
    fn restricting(text: &str) -> Self {
        let mut rule = Self::parse(text);
        if let Target::Read(glob) | Target::Edit(glob) = &mut rule.target
            && let Some(name) = glob.strip_suffix("/**")
            && !name.contains('/')
            && !["", ".", "..", "**"].contains(&name)
        {
            glob.insert_str(0, "**/");
        }
        rule
    }

    /// The rules of a configuration: those that deny, and those that ask.
    pub fn of(config: &Config) -> [Vec<Self>; 2] {
        [&config.deny, &config.ask]
            .map(|texts| texts.iter().map(|text| Self::restricting(text)).collect())
    }

    pub fn applies(&self, call: &RuleCall, workspace: &Workspace) -> bool {
        let is_of = |tool: &str| call.names.iter().any(|name| names_tool(tool, name));
        let covers = |glob: &str| {
            let path = call.input["file_path"].as_str().map(Path::new);
            path.zip(globs(glob, workspace))
                .is_some_and(|(path, globs)| globs.covers(path))
        };
        match (&self.target, call.name()) {
            (Target::Tool(tool), _) => is_of(tool),
            (Target::Parameter { tool, name, value }, _) => {
                let mut given = call.input.as_object().into_iter().flatten();
                is_of(tool)
                    && given.any(|(key, given)| {
                        key.eq_ignore_ascii_case(name) && has_value(given, value)
                    })
            }
            (Target::Command(pattern), "Bash") => {
                let pattern = self.compiled.get_or_init(|| commands::compile(pattern));
                pattern
                    .as_ref()
                    .is_none_or(|pattern| commands::fits(pattern, call.command()))
            }
            (Target::Read(glob), "Read" | "Grep" | "Glob" | "Edit" | "Write") => covers(glob),
            (Target::Edit(glob), "Edit" | "Write") => covers(glob),
            _ => false,
        }
    }

    /// Whether any call that a model can make here could fit it.
    pub fn can_apply(&self, offered: &Offered, workspace: &Workspace) -> bool {
        let is_offered = |tool: &str| offered.tools.iter().any(|name| names_tool(tool, name));
        match &self.target {
            Target::Tool(tool) => is_offered(tool),
            Target::Parameter { tool, name, value } => match (&**tool, &**name) {
                ("Skill", _) => offered.skills.iter().any(|it| fits(value, it)),
                ("Agent", "subagent_type") => {
                    fits(value, PLAIN_AGENT) || offered.personas.iter().any(|it| fits(value, it))
                }
                _ => is_offered(tool),
            },
            Target::Command(pattern) => commands::compile(pattern).is_some(),
            Target::Read(glob) | Target::Edit(glob) => globs(glob, workspace).is_some(),
            Target::Nothing => false,
        }
    }

    /// Whether it applies to this call only because the command is not understood.
    pub fn is_in_doubt(&self, call: &RuleCall) -> bool {
        matches!(self.target, Target::Command(_)) && Script::parse(call.command()).is_err()
    }

    /// Whether it is about files that git or a build must use, so that it cannot hold for
    /// commands.
    pub fn is_about_generated_files(&self) -> bool {
        let is_generated = |glob: &str| {
            glob.split('/')
                .any(|name| name == ".git" || generated::is_written_by_builds(name))
        };
        match &self.target {
            Target::Edit(glob) => is_generated(glob),
            // Such a rule is there to save tokens.
            Target::Read(glob) => {
                is_generated(glob) || glob.ends_with(".lock") || glob.contains("-lock.")
            }
            _ => false,
        }
    }
}

/// In a rule, one slash starts at the project's root, and two at the file system's.
fn glob(path: &str) -> String {
    match (path.strip_prefix("//"), path.strip_prefix('/')) {
        (Some(absolute), _) => format!("/{absolute}"),
        (None, Some(from_root)) => format!("./{from_root}"),
        (None, None) => {
            in_home(path.as_ref()).map_or(path.into(), |it| it.to_string_lossy().into())
        }
    }
}

fn globs(glob: &str, workspace: &Workspace) -> Option<Globs> {
    if glob.starts_with('/') {
        Globs::absolute(glob).ok()
    } else {
        Globs::new(&workspace.root, &workspace.folder, &[glob.into()]).ok()
    }
}

/// Whether a name in a rule means a tool, or the MCP server that it belongs to.
fn names_tool(name: &str, tool: &str) -> bool {
    let is_of_server = || {
        let name = name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-*".contains(c),
            "_",
        );
        fits(&name, tool) || tool.starts_with(&format!("{name}__"))
    };
    fits(name, tool)
        || [("Read", "Grep"), ("Edit", "Write")].contains(&(name, tool))
        || (name.starts_with("mcp__") && is_of_server())
}

/// An object could hold the value anywhere, so it counts as having it.
fn has_value(given: &Value, pattern: &str) -> bool {
    let fits = |text: &str| fits(&pattern.to_lowercase(), &text.to_lowercase());
    match given {
        Value::Null => false,
        Value::Object(_) => true,
        Value::Array(items) => items.iter().any(|it| has_value(it, pattern)),
        Value::String(text) => fits(text),
        other => fits(&other.to_string()),
    }
}

/// Whether a text is a pattern, with anything in the place of each `*`.
fn fits(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == text;
    }
    let source = regex::escape(pattern).replace(r"\*", ".*");
    Regex::new(&format!("(?s)^{source}$")).is_ok_and(|it| it.is_match(text))
}
