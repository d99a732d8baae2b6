//! Hooks in Claude Code's form.
//!
//! They run in the sandbox, since they often start code that the model can change. What they decide
//! is logged, and so never asked again.

mod input;
mod output;
mod transcript;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use coppice_sandbox::{Grant, LEFT_RUNNING, paths::in_home, quote};
use coppice_workspace::{Source, Workspace, instructions::claude_home};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use input::HookEvent;
pub(crate) use input::HookTrigger;
pub(super) use input::response;
use output::{Answer, Ran};
pub(crate) use transcript::transcript;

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
    /// With `block`, a failure counts as an objection.
    #[serde(rename = "onFailure", skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<String>,
    /// Whether it comes from the user's own files, and not from a project's.
    #[serde(skip)]
    pub is_users_own: bool,
    /// For a project's hook: the folder whose settings have it, from the git root.
    #[serde(skip)]
    pub project: PathBuf,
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
    /// One that fails stops nothing, unless it is set to.
    pub(super) async fn run(
        &self,
        event: HookEvent,
        input: &Value,
        transcript: &str,
        workspace: &Arc<Workspace>,
    ) -> Answer {
        let Some(command) = &self.command else {
            return Answer::default();
        };
        // The model cannot repair a Stop hook, so it is not sent back for one.
        let must_succeed = self.on_failure.as_deref() == Some("block") && event != HookEvent::Stop;
        let mut notices = Vec::new();
        let ran = self
            .start(command, event, input, transcript, workspace)
            .await;
        let meaning = ran.map_err(|error| error.to_string()).and_then(|(ran, sets_variables)| {
            if ran.error_output.contains(LEFT_RUNNING) {
                notices.push(format!("The hook `{command}` left a process running, which was stopped."));
            }
            if sets_variables {
                notices.push(format!("The hook `{command}` wrote to CLAUDE_ENV_FILE, which has no effect here. Set `env` instead."));
            }
            ran.meaning(event, input, must_succeed)
        });
        let mut answer = meaning.unwrap_or_else(|how| {
            let effect = if must_succeed {
                "so it blocks"
            } else {
                "and stops nothing"
            };
            let text = format!("The hook `{command}` failed, {effect}: {how}");
            notices.push(format!(
                "{text}\nHooks run in the sandbox, which --allow-write and its kin widen."
            ));
            Answer {
                verdicts: Vec::from_iter(must_succeed.then_some(Verdict::Deny(text))),
                ..Answer::default()
            }
        });
        for verdict in answer
            .verdicts
            .iter_mut()
            .filter(|it| **it == Verdict::Deny(String::new()))
        {
            *verdict = Verdict::Deny(format!(
                "The hook `{command}` objects, and gives no reason."
            ));
        }
        answer.troubles = notices;
        answer
    }

    /// With `args`, no shell reads the words, so the project's folder is put in here.
    fn command_line(&self, command: &str, project: &str) -> String {
        let filled = |word: &str| word.replace("${CLAUDE_PROJECT_DIR}", project);
        let is_program = !self.args.is_empty() && Path::new(&filled(command)).is_file();
        let program = if is_program {
            quote(&filled(command))
        } else {
            command.into()
        };
        let words = self
            .args
            .iter()
            .map(|word| format!(" {}", quote(&filled(word))));
        program + &String::from_iter(words)
    }

    /// Also says whether it has tried to set variables for later commands.
    async fn start(
        &self,
        command: &str,
        event: HookEvent,
        input: &Value,
        transcript: &str,
        workspace: &Arc<Workspace>,
    ) -> io::Result<(Ran, bool)> {
        let project = PathBuf::from_iter(workspace.root.join(&self.project).components());
        let command = self.command_line(command, &project.to_string_lossy());
        let project = quote(&project.to_string_lossy());
        let setting = format!("CLAUDE_PROJECT_DIR={project}");
        let (setting, grants) = match (self.is_users_own, event) {
            // It must reach the desktop. It is kept away from the project, which the model changes.
            (true, HookEvent::Notification) => ("cd &&".into(), vec![Grant::Unconfined]),
            (true, _) => (setting, own_scripts(&command).map(Grant::Read).collect()),
            (false, _) => (format!("cd {project} && {setting}"), Vec::new()),
        };
        let workspace = workspace.widened(&grants);
        let mut launcher = workspace.launcher();
        if grants == [Grant::Unconfined] {
            launcher.prelude.clear();
        }

        let scratch = tempfile::tempdir_in(workspace.temporary())?;
        let names = ["input", "output", "transcript.jsonl", "variables"];
        let [given, printed, history, variables] =
            names.map(|name| scratch.path().join(name).to_string_lossy().into_owned());
        let mut input = input.clone();
        input["transcript_path"] = history.as_str().into();
        std::fs::write(&given, input.to_string())?;
        std::fs::write(&history, transcript)?;
        // Compiled Python would be a new file of code among the settings, and so would be put back.
        let script = format!(
            "{setting} PYTHONDONTWRITEBYTECODE=1 CLAUDE_ENV_FILE={} bash -c {} <{} >{}",
            quote(&variables),
            quote(&command),
            quote(&given),
            quote(&printed)
        );
        let limit = self
            .timeout
            .and_then(|it| Duration::try_from_secs_f64(it).ok());
        let (said, ending) = launcher.run(&script, limit.unwrap_or(USUAL_LIMIT)).await?;
        // The hook may have put a link in its place.
        let path = workspace.readable(&printed).map_err(io::Error::other)?;
        let output = coppice_workspace::text::read_document(&path)?;
        let mask = |text: String| workspace.secrets.mask(text, Source::Output(&script));
        let ran = Ran {
            ending,
            output: mask(output).into_inner(),
            error_output: mask(said.into_text()).into_inner(),
        };
        Ok((
            ran,
            Path::new(&variables)
                .metadata()
                .is_ok_and(|it| it.len() > 0),
        ))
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
    let usual = ["hooks", "scripts"].map(|name| claude_home().join(name));
    usual.into_iter().chain(named)
}
