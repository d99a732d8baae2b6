//! Hooks in Claude Code's form.
//!
//! They run in the sandbox, since they often start code that the model can change. What they decide
//! is logged, and so never asked again.

mod input;
mod output;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use coppice_sandbox::{Grant, paths::in_home, quote};
use coppice_workspace::{Source, Workspace};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use input::HookEvent;
pub(crate) use input::HookTrigger;
use output::Ran;

use super::Verdict;

const USUAL_LIMIT: Duration = Duration::from_secs(600);

/// The hooks for what a matcher names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookGroup {
    /// A regular expression, as for the tools' names in Claude Code. Without one, all match.
    #[serde(default)]
    pub matcher: String,
    /// What to run.
    pub hooks: Vec<Hook>,
}

/// One hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// A shell script, which gets the event as JSON. Hooks of other types have none, and do not
    /// run.
    pub command: Option<String>,
    /// Further words for it.
    #[serde(default)]
    pub args: Vec<String>,
    /// In seconds.
    pub timeout: Option<f64>,
    /// A rule that a call must fit, such as `Bash(git push *)`.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    /// Whether it comes from the user's own files, and not from a project's.
    #[serde(skip)]
    pub is_users_own: bool,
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
}

impl Hook {
    /// Its verdict, and what it has for the user alone. The error says how it failed.
    pub(super) async fn run(
        &self,
        event: HookEvent,
        input: &Value,
        workspace: &Arc<Workspace>,
    ) -> Result<(Verdict, Option<String>), String> {
        let Some(command) = &self.command else {
            return Ok((Verdict::Allow, None));
        };
        let words = self.args.iter().map(|word| format!(" {}", quote(word)));
        let command = command.clone() + &String::from_iter(words);
        let project = format!(
            "CLAUDE_PROJECT_DIR={}",
            quote(&workspace.root.to_string_lossy())
        );
        let (setting, grants) = match (self.is_users_own, event) {
            // It must reach the desktop. It is kept away from the project, which the model changes.
            (true, HookEvent::Notification) => ("cd &&".into(), vec![Grant::Unconfined]),
            (true, _) => (project, own_scripts(&command).map(Grant::Read).collect()),
            (false, _) => (project, Vec::new()),
        };
        let script = format!("{setting} bash -c {}", quote(&command));
        let ran = self
            .start(&script, input, &workspace.widened(&grants))
            .await;
        ran.map_err(|error| error.to_string())?.meaning(event)
    }

    async fn start(&self, script: &str, input: &Value, workspace: &Workspace) -> io::Result<Ran> {
        let scratch = tempfile::tempdir_in(workspace.temporary())?;
        let [given, printed] = ["input", "output"].map(|name| scratch.path().join(name));
        std::fs::write(&given, input.to_string())?;
        let [given, printed] = [given, printed].map(|path| path.to_string_lossy().into_owned());
        let script = format!("{script} <{} >{}", quote(&given), quote(&printed));
        let limit = self
            .timeout
            .and_then(|it| Duration::try_from_secs_f64(it).ok());
        let (said, ending) = workspace
            .launcher()
            .run(&script, limit.unwrap_or(USUAL_LIMIT))
            .await?;
        // The hook may have put a link in its place.
        let path = workspace.readable(&printed).map_err(io::Error::other)?;
        let output = coppice_workspace::text::read_document(&path)?;
        let mask = |text: String| workspace.secrets.mask(text, Source::Output(&script));
        Ok(Ran {
            ending,
            output: mask(output).into_inner(),
            error_output: mask(said.into_text()).into_inner(),
        })
    }
}

/// What a hook of the user must read among the hidden files of their home folder: the files that
/// its command names, and the usual folders of their helpers.
fn own_scripts(command: &str) -> impl Iterator<Item = PathBuf> {
    let command = command
        .replace(['"', '\''], "")
        .replace("${HOME}", "~")
        .replace("$HOME", "~");
    let words = command.split(|c: char| c.is_whitespace() || ";|&<>()".contains(c));
    let named = words
        .map(PathBuf::from)
        .map(|path| in_home(&path).unwrap_or(path));
    let named: Vec<_> = named
        .filter(|path| path.is_absolute() && path.is_file())
        .collect();
    let usual = ["~/.claude/hooks", "~/.claude/scripts"].map(|path| in_home(path.as_ref()));
    usual.into_iter().flatten().chain(named)
}
