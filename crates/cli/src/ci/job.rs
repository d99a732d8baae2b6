//! `agent ci run`: starts or resumes a run, and leaves it with its work for the next CI job.

use std::{fs, path::Path};

use anyhow::Context as _;
use clap::Parser;
use coppice_runtime::RunFolder;
use coppice_workspace::tree::Digest;

use super::{
    bot::{Request, WorkResult},
    carry::{self, FINAL_PATCH, RUN, Received},
    set_output, variable, write,
};
use crate::{
    app::App,
    args::{Cli, Command},
    errors,
    exit::{Exit, refuse},
    job::{self, Ended},
    piped, terminal,
};

/// The hash of the last task, by which a new one is told from one that every job is given.
const LAST_TASK: &str = "last-task";
/// It is written last, so a folder without it has not been searched for secrets.
const EXIT_CODE: &str = "exit-code";

struct Job<'a> {
    output: &'a Path,
    /// What the bot's first job has asked for, if this is its second.
    request: Option<Request>,
    /// The one waiting phase to work on.
    phase: Option<String>,
    /// A task that the run has not been given before.
    new_task: Option<String>,
    wants_events: bool,
    result: WorkResult,
}

pub async fn run(output: &Path) -> anyhow::Result<Exit> {
    fs::remove_file(output.join(EXIT_CODE)).ok();
    let mut job = Job {
        output,
        request: Request::read(output)?,
        phase: variable("COPPICE_PHASE"),
        new_task: None,
        wants_events: false,
        result: WorkResult::default(),
    };
    let exit = match job.open().await {
        Ok((app, command)) => job.work(&app, command).await?,
        Err(error) => job.fail(&error),
    };
    job.result.notes.iter().for_each(|it| terminal::warn(it));
    if job.request.is_some() {
        job.result.write(output)?;
    }
    // To leave phases to other jobs is no failure.
    let waiting = fs::read_to_string(output.join(RUN).join("waiting.json")).ok();
    let has_spread = exit == Exit::LIMIT && waiting.is_some();
    let exit = if has_spread { Exit::DONE } else { exit };
    write(&output.join(EXIT_CODE), exit.0.to_string())?;
    set_output("exit-code", &exit.0.to_string())?;
    set_output("phases", waiting.as_deref().unwrap_or("[]"))?;
    Ok(exit)
}

fn hash_of(task: &str) -> String {
    Digest::of(task.as_bytes()).to_string()
}

impl Job<'_> {
    fn fail(&mut self, error: &anyhow::Error) -> Exit {
        self.result.fail(error);
        errors::print(error, self.wants_events)
    }

    /// Sets the checkout up, and reads the command that the variables stand for.
    async fn open(&mut self) -> anyhow::Result<(App, Command)> {
        let mut words = match &self.request {
            Some(request) => request.begin(self.output)?,
            None => self.command_of_variables().await?,
        };
        let Some(arguments) = shlex::split(&variable("COPPICE_ARGUMENTS").unwrap_or_default())
        else {
            return refuse("COPPICE_ARGUMENTS has a quote that is not closed");
        };
        words.extend(arguments);
        words.extend(self.phase.iter().map(|label| format!("--work-on={label}")));
        // Whatever was piped in has been read, or is not meant for this job.
        rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;

        let first = [
            "agent".into(),
            format!("--run-dir={}", self.output.join(RUN).display()),
        ];
        let cli = Cli::try_parse_from(first.into_iter().chain(words));
        let cli = cli.or_else(|error| refuse(error.to_string().trim_start_matches("error: ")))?;
        self.wants_events = cli.wants_events();
        let command = cli.command.context("the arguments hold no command")?;
        Ok((App::new(cli.flags, cli.directory, cli.json)?, command))
    }

    /// The command that `COPPICE_PLAN`, `COPPICE_TASK` and what is piped in ask for.
    async fn command_of_variables(&mut self) -> anyhow::Result<Vec<String>> {
        let plan = variable("COPPICE_PLAN");
        let mut task = variable("COPPICE_TASK").unwrap_or_default();
        if plan.is_none() && self.phase.is_none() {
            task = piped::after(task, Some(piped::UNATTENDED)).await?;
        }
        let is_known =
            fs::read_to_string(self.output.join(LAST_TASK)).is_ok_and(|it| it == hash_of(&task));
        let prompt = format!("--prompt={task}");
        self.new_task = Some(task).filter(|it| !it.is_empty() && !is_known && self.phase.is_none());
        if RunFolder::exists(&self.output.join(RUN)) {
            carry::restore(self.output)?;
            let follow_up = self.new_task.is_some().then_some(prompt);
            Ok(["resume".into()].into_iter().chain(follow_up).collect())
        } else if self.output.join(FINAL_PATCH).exists() {
            refuse("the earlier job has left its work without its run; its log says why")
        } else {
            Ok(vec!["exec".into(), plan.unwrap_or(prompt)])
        }
    }

    async fn work(&mut self, app: &App, command: Command) -> anyhow::Result<Exit> {
        let received = self
            .phase
            .as_ref()
            .map(|_| Received::of(self.output))
            .transpose()?;
        let mut exit = match job::run(app, command).await {
            Ok(Ended::Unattended(ended)) => {
                if let Some(task) = &self.new_task {
                    write(&self.output.join(LAST_TASK), hash_of(task))?;
                }
                self.result.take(&ended)
            }
            Ok(Ended::Conversation(exit)) => exit,
            Err(error) => self.fail(&error),
        };
        if RunFolder::exists(&self.output.join(RUN)) {
            exit = self.hand_over(app, exit).await?;
        }
        if let Some(received) = received {
            received.keep_only_news(self.output)?;
        }
        Ok(exit)
    }

    async fn hand_over(&mut self, app: &App, mut exit: Exit) -> anyhow::Result<Exit> {
        let export = app
            .agent
            .export(&RunFolder::open(&self.output.join(RUN))?)?;
        if self.phase.is_none() {
            let base = self.request.as_ref().map(|it| &*it.commit);
            let gaps = carry::save(&export, base, self.output).await?;
            // The bot's branch would not hold all of the work.
            if self.request.is_some() && !gaps.reasons.is_empty() && exit == Exit::DONE {
                exit = Exit::FAILED;
            }
            self.result.exit = self
                .result
                .exit
                .and(Some(exit.0))
                .filter(|_| !gaps.lacks_commits);
            self.result.notes = gaps.reasons;
        }
        if let Some(file) = export.file_with_secret()? {
            carry::withhold(self.output)?;
            self.result.notes.push(format!(
                "The run's folder is not uploaded, so no other job can resume it. Its file {} holds a secret.",
                file.file_name().unwrap_or_default().display()
            ));
        }
        Ok(exit)
    }
}
