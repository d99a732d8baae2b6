//! Permission rules in Claude Code's form, such as `Bash(git push:*)` and `Read(./secrets/**)`.

use std::{path::Path, sync::OnceLock};

use coppice_context::Call;
use coppice_sandbox::paths::in_home;
use coppice_shell::{Command, Script, file_name, operands};
use coppice_workspace::{Globs, Workspace, generated};
use regex::Regex;
use serde_json::Value;

use crate::config::Config;

/// One rule.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The rule as the user wrote it.
    pub text: String,
    pub target: Target,
    /// A pattern for commands, once it has been needed.
    compiled: OnceLock<Option<Regex>>,
}

/// The calls that a rule is about.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    /// Every call of a tool, by its name in Claude Code, or of an MCP server.
    Tool(String),
    /// Commands that fit this pattern, in which `*` stands for anything.
    Command(String),
    /// Starting the subagent with this name.
    Persona(String),
    /// Reading the files of this glob.
    Read(String),
    /// Changing them.
    Edit(String),
}

impl Rule {
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        let parts = text.strip_suffix(')').and_then(|text| text.split_once('('));
        let target = match parts {
            None => Target::Tool(text.into()),
            Some(("Task" | "Agent", name)) if name != "*" => Target::Persona(name.into()),
            Some((tool, "*")) => Target::Tool(tool.into()),
            Some(("Bash", pattern)) => Target::Command(pattern.into()),
            Some(("Read" | "Grep" | "Glob", path)) => Target::Read(glob(path)),
            Some(("Edit" | "Write" | "MultiEdit" | "NotebookEdit", path)) => {
                Target::Edit(glob(path))
            }
            // Such as `WebFetch(domain:x)`, about a tool that Coppice lacks.
            Some(_) => Target::Tool(text.into()),
        };
        Self {
            text: text.into(),
            target,
            compiled: OnceLock::new(),
        }
    }

    /// Whether it is about this call, whose name must be its tool's `RULE_NAME`.
    pub fn applies(&self, call: &Call, workspace: &Workspace) -> bool {
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let covers = |glob: &str| {
            let path = arguments["path"]
                .as_str()
                .and_then(|path| workspace.locate(path).ok());
            let [root, folder] = if glob.starts_with('/') {
                [Path::new("/"); 2]
            } else {
                [&*workspace.root, &workspace.folder]
            };
            let globs = Globs::new(root, folder, &[glob.into()]);
            path.zip(globs.ok())
                .is_some_and(|(path, globs)| globs.covers(&path))
        };
        match (&self.target, call.name.as_str()) {
            (Target::Tool(name), tool) => names_tool(name, tool),
            (Target::Command(pattern), "Bash") => {
                let script = arguments["command"].as_str().unwrap_or_default();
                let pattern = self.compiled.get_or_init(|| compile(pattern));
                pattern.as_ref().is_none_or(|pattern| fits(pattern, script))
            }
            (Target::Persona(name), "Task") => arguments["agent"] == name.as_str(),
            (Target::Read(glob), "Read" | "Grep" | "Glob" | "Edit") => covers(glob),
            (Target::Edit(glob), "Edit" | "Write") => covers(glob),
            _ => false,
        }
    }

    /// Whether it applies to this call only because the command is not understood.
    pub fn is_in_doubt(&self, call: &Call) -> bool {
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let command = arguments["command"].as_str().unwrap_or_default();
        matches!(self.target, Target::Command(_)) && Script::parse(command).is_err()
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
            Target::Tool(_) | Target::Command(_) | Target::Persona(_) => false,
        }
    }

    /// The rules of a configuration: those that deny, and those that ask.
    pub fn of(config: &Config) -> [Vec<Self>; 2] {
        [&config.deny, &config.ask]
            .map(|texts| texts.iter().map(|text| Self::parse(text)).collect())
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

/// Whether a tool has this name, or belongs to the MCP server that has it.
fn names_tool(name: &str, tool: &str) -> bool {
    let server = name.strip_suffix("__*").unwrap_or(name);
    let is_edit = |name| matches!(name, "Edit" | "Write");
    name == tool
        || name == "*"
        || (name == "Agent" && tool == "Task")
        || (name == "Read" && tool == "Grep")
        || (name == "Edit" && is_edit(tool))
        || (name.starts_with("mcp__") && tool.starts_with(&format!("{server}__")))
}

fn compile(pattern: &str) -> Option<Regex> {
    let (start, rest) = match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(start) => (start, "(?: .*)?"),
        None => (pattern, ""),
    };
    let start = regex::escape(&plain(start)).replace(r"\*", ".*");
    Regex::new(&format!("(?s)^{start}{rest}$")).ok()
}

/// Whether a script, or any command or pipe in it, fits a pattern.
///
/// Text that is not understood could run anything, so it fits every pattern: a `deny` rule denies
/// it, an `ask` rule asks, and a hook with a condition runs.
fn fits(pattern: &Regex, text: &str) -> bool {
    let Ok(script) = Script::parse(text) else {
        return true;
    };
    let pipes = script.pipes.iter().map(|pipe| {
        let stages = pipe.stages.iter().filter_map(|stage| stage.last());
        Vec::from_iter(stages.map(|it| it.unwrapped().join(" "))).join(" | ")
    });
    let spans_commands = ["&", ";", r"\|\|"]
        .iter()
        .any(|it| pattern.as_str().contains(it));
    let whole = spans_commands.then(|| plain(text));
    let commands = script.commands.iter().flat_map(spellings);
    commands
        .chain(pipes)
        .chain(whole)
        .any(|it| pattern.is_match(&it))
}

/// Patterns and commands are compared without quotes, and with single spaces.
fn plain(text: &str) -> String {
    Vec::from_iter(text.replace(['"', '\''], "").split_whitespace()).join(" ")
}

/// The ways to write a command: as it stands, and with and without each wrapper, its program's
/// folder, and git's own options.
fn spellings(command: &Command) -> impl Iterator<Item = String> {
    const GIT_OPTIONS_WITH_VALUE: &str = "-C -c --config-env --git-dir --namespace --work-tree";
    let layers = command.layers().flat_map(|words| {
        let name = file_name(&words[0]);
        let arguments = match name {
            "git" => operands(&words[1..], GIT_OPTIONS_WITH_VALUE),
            _ => &words[1..],
        };
        let named = |arguments: &[String]| [&[name.to_owned()], arguments].concat().join(" ");
        [words.join(" "), named(&words[1..]), named(arguments)]
    });
    layers.chain([plain(&command.written)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(pattern: &str, script: &str) -> bool {
        fits(&compile(pattern).unwrap(), script)
    }

    #[test]
    fn a_command_is_found_wherever_it_stands() {
        for script in [
            "git reset",
            "true && git  reset --hard",
            "echo $(git reset)",
            "A=1 timeout 5 git reset x",
            "if git reset; then :; fi",
            "bash -c 'git reset --hard'",
            "EDITOR='vi -n' nice -n 5 /usr/bin/git -C . -c a=b 'reset'",
            "ls | xargs -n 1 env -u A stdbuf -oL git reset",
            "bash -euo pipefail <<END\ngit reset\nEND",
            "cat <<END\n${a:-`git reset`}\nEND",
            "git \\\n  reset >/dev/null",
            "echo 'this is not understood",
        ] {
            assert!(covers("git reset:*", script), "{script}");
        }
        for script in [
            "git resets",
            "echo git reset",
            "git status",
            "git commit -m 'a; git reset b'",
            "cat <<'END'\ngit reset\n$(git reset)\nEND",
            "true # ; git reset",
            "command -v git reset",
        ] {
            assert!(!covers("git reset *", script), "{script}");
        }
        assert!(covers("curl * | sh", "cd a && curl b | sh && ls"));
        assert!(
            covers("echo * > .env", "cd a && echo 'a' > .env; ls")
                && covers("sudo *", "sudo -u a ls")
        );
        assert!(covers("git commit -m 'wip'", "git commit -m \"wip\""));
        assert!(covers("cd * && make", "cd a &&  make") && covers("CI=1 make", "ls; CI=1 make"));
        assert!(covers("git * main", "git push origin main") && !covers("npm test", "npm test -u"));
    }
}
