//! `agent exec`, `agent resume` and `agent review`.

use std::path::PathBuf;

use coppice_runtime::{JobRequest, Runs, Selection, Session};

use crate::{
    app::App,
    args::Command,
    exec,
    exit::{Exit, refuse},
    outcome::RunResult,
    piped, repl,
};

pub enum Ended {
    /// Its result has been printed.
    Unattended(RunResult),
    Conversation(Exit),
}

impl Ended {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Unattended(result) => result.exit,
            Self::Conversation(exit) => *exit,
        }
    }
}

pub async fn run(app: &App, command: Command) -> anyhow::Result<Ended> {
    match command {
        Command::Exec {
            plan,
            prompt,
            choice,
        } => start(app, plan, prompt, choice.into()).await,
        Command::Resume {
            run,
            plan,
            prompt,
            repl,
            choice,
        } => {
            let selection = Selection {
                message: prompt,
                ..choice.into()
            };
            resume(app, &run, plan, selection, repl).await
        }
        Command::Review(flags) => {
            let request = flags.into_request(|it| app.locate(it))?;
            follow(app, app.agent.review(request).await?).await
        }
        _ => refuse("this command runs no job"),
    }
}

async fn follow(app: &App, session: Session) -> anyhow::Result<Ended> {
    let result = exec::follow(app, session).await?;
    result.print(app.json);
    Ok(Ended::Unattended(result))
}

async fn start(
    app: &App,
    file: Option<PathBuf>,
    task: Option<String>,
    selection: Selection,
) -> anyhow::Result<Ended> {
    let names_phases = selection.from.is_some() || !selection.phases.is_empty();
    if names_phases && app.agent.runs().is_named_folder_used() {
        return resume(app, "last", file, selection, false).await;
    }
    let request = match file {
        Some(file) => JobRequest::plan(&app.locate(&file), &selection)?,
        None => JobRequest::task(
            &piped::after(task.unwrap_or_default(), Some(piped::UNATTENDED)).await?,
            &selection,
        )?,
    };
    follow(app, app.agent.start(request).await?).await
}

async fn resume(
    app: &App,
    name: &str,
    file: Option<PathBuf>,
    mut selection: Selection,
    in_repl: bool,
) -> anyhow::Result<Ended> {
    let folder = app.agent.runs().find(name)?;
    let app = App {
        agent: app.agent.for_run(&folder)?,
        json: app.json,
    };
    if in_repl || Runs::is_chat(&folder.meta()?) {
        let exit = repl::converse(app.agent, Some(folder), selection.message).await?;
        return Ok(Ended::Conversation(exit));
    }
    let file = file.map(|file| app.locate(&file));
    if let Some(message) = selection.message.take() {
        selection.message = Some(piped::after(message, Some(piped::UNATTENDED)).await?);
    }
    let session = app
        .agent
        .resume(folder, file.as_deref(), &selection)
        .await?;
    follow(&app, session).await
}
