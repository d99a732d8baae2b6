//! The bot, and what its three CI jobs tell each other.

mod branch;
mod comment;
mod prepare;
mod publish;
mod task;

use std::{fs, path::Path};

use anyhow::Context as _;
use coppice_journal::read_json;
use coppice_runtime::{Finding, RunFolder};
use coppice_workspace::GitCommand;
use serde::{Deserialize, Serialize};

pub use self::{prepare::prepare, publish::publish};
use super::{carry::RUN, git_folder, variable, write};
use crate::{
    errors,
    exit::{Exit, refuse},
    markdown,
    outcome::{Account, RunResult},
};

/// The label that starts the bot.
pub const LABEL: &str = "coppice";
/// How the names of its own branches start.
pub const BRANCHES: &str = "coppice/";
/// How each of its comments and reviews starts.
pub const MARK: &str = "<!-- coppice";
const COMMAND: &str = "/coppice";
const HOW_TO_GO_ON: &str = "To answer or to go on, write a comment that starts with `/coppice`.";

/// What follows `/coppice`, if a comment starts with that.
pub fn command_in(comment: &str) -> Option<&str> {
    let (word, rest) = comment.trim_start().split_at_checked(COMMAND.len())?;
    let ends_word =
        rest.is_empty() || rest.starts_with(|c: char| c.is_whitespace() || ":,".contains(c));
    let is_command = word.eq_ignore_ascii_case(COMMAND) && ends_word;
    is_command.then(|| rest.trim_start_matches([':', ',']).trim())
}

/// What the first job asks of the others.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The commit to work on.
    pub commit: String,
    branch: String,
    /// The branch that the work is meant for.
    base: String,
    title: String,
    issue: Option<u64>,
    /// The issue and the pull request in which the bot reports.
    threads: Vec<u64>,
    /// The ids of the comments, reviews and events that this work answers.
    orders: Vec<String>,
    action: Action,
    /// In seconds since 1970. Commits bear it, so that a job which runs twice makes the same ones.
    time: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Start {
        plan: String,
        /// The whole log of a CI job that failed.
        log: Option<String>,
    },
    /// The run lies beside the request.
    Resume {
        message: String,
    },
    Review {
        base: String,
        asked: String,
    },
}

impl Request {
    const FOLDER: &str = "request";
    const FILE: &str = "request/request.json";

    pub fn read(output: &Path) -> anyhow::Result<Option<Self>> {
        Ok(read_json(&output.join(Self::FILE))?)
    }

    /// Sets the checkout and the folder up for the work, and returns the command that does it.
    pub fn begin(&self, output: &Path) -> anyhow::Result<Vec<String>> {
        const TOKENS: [&str; 4] = [
            "GH_TOKEN",
            "GITHUB_TOKEN",
            "GH_ENTERPRISE_TOKEN",
            "GITLAB_TOKEN",
        ];
        if let Some(name) = TOKENS.iter().find(|name| variable(name).is_some()) {
            return refuse(format!(
                "{name} is set in the job that runs the model; give it only to the jobs around it"
            ));
        }
        let switch = [
            "switch",
            "--quiet",
            "--discard-changes",
            "--force-create",
            &self.branch,
            &self.commit,
        ];
        let switched = GitCommand::new(switch).output_in(&git_folder()?);
        switched.context("the job must check out the repository with its whole history")?;

        let folder = output.join(Self::FOLDER);
        let mut words = match &self.action {
            Action::Review { base, asked } => {
                return Ok(vec![
                    "review".into(),
                    format!("--base={base}"),
                    format!("--prompt={asked}"),
                ]);
            }
            Action::Start { plan, log } => {
                let mut plan = plan.clone();
                if let Some(log) = log {
                    let path = folder.join("failed.log");
                    write(&path, log)?;
                    plan += &format!("\nThe whole log is in {}\n", path.display());
                }
                let path = folder.join("plan.md");
                write(&path, plan)?;
                vec!["exec".into(), path.display().to_string()]
            }
            Action::Resume { message } => {
                fs::rename(folder.join(RUN), output.join(RUN))?;
                // People may have changed the branch, and the branch is what counts.
                let mut words = vec!["resume".into(), "--force".into()];
                words.extend((!message.is_empty()).then(|| format!("--prompt={message}")));
                words
            }
        };
        // A pipeline that the work has changed would run with the repository's secrets.
        let pipelines = [".github/workflows/", "/.gitlab-ci.yml", "/.gitlab/"].map(String::from);
        let pipelines = pipelines.into_iter().chain(variable("CI_CONFIG_PATH"));
        words.extend(pipelines.map(|it| format!("--protect={it}")));
        words.push("--commit".into());
        Ok(words)
    }
}

/// What the second job tells the third.
#[derive(Default, Serialize, Deserialize)]
pub struct WorkResult {
    /// How the run ended, if it has anything to publish.
    pub exit: Option<u8>,
    /// What could not be passed on, and why.
    pub notes: Vec<String>,
    /// The whole result, as Markdown.
    account: String,
    /// How it ended and what the model said last, as Markdown.
    reply: String,
    findings: Vec<Finding>,
    /// The CI job that keeps the run's folder.
    job: Option<String>,
}

impl WorkResult {
    const FILE: &str = "result.json";

    pub fn take(&mut self, result: &RunResult) -> Exit {
        let account = result.account(Some(HOW_TO_GO_ON.into()));
        let last = result
            .overview
            .phases
            .iter()
            .rev()
            .find_map(|it| it.summary.as_deref());
        self.exit = Some(result.exit.0);
        self.account = account.markdown();
        self.reply = account.markdown_lead();
        if let Some(last) = last.filter(|_| result.exit == Exit::DONE) {
            self.reply += &format!("\n### What it did last\n\n{}", markdown::item(last));
        }
        self.findings = account
            .review
            .map(|it| it.review.findings.clone())
            .unwrap_or_default();
        result.exit
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        let account = Account {
            exit: Some(Exit::of_error(error)),
            reason: &errors::describe(error),
            next_step: Some(HOW_TO_GO_ON.into()),
            ..Account::default()
        };
        self.exit = None;
        self.account = account.markdown();
        self.reply = account.markdown();
    }

    pub fn write(&mut self, output: &Path) -> anyhow::Result<()> {
        let job = variable("GITHUB_RUN_ID").or(variable("CI_JOB_ID"));
        self.job = job.filter(|_| RunFolder::exists(&output.join(RUN)));
        write(&output.join(Self::FILE), serde_json::to_vec(self)?)
    }
}
