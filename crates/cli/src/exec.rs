//! `agent exec`: runs a job to its end, and never reads standard input.

use std::{path::PathBuf, rc::Rc};

use coppice_journal::RunFolder;
use coppice_plan::Plan;
use coppice_runtime::{Job, JobKind, Session};
use coppice_sandbox::Level;
use coppice_workspace::Workspace;
use coppice_workspace::git::Git;
use coppice_workspace::text::read_document;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    args::Choice,
    exit::{Exit, refuse},
    launch::{self, Connection, Context, Saved},
    options::Options,
    outcome::Outcome,
    plan,
    progress::Progress,
    resume, terminal,
};

pub async fn exec(
    context: &Context,
    file: Option<PathBuf>,
    task: Option<String>,
    choice: &Choice,
) -> anyhow::Result<Exit> {
    let goes_on = choice.from.is_some() || !choice.phase.is_empty();
    if goes_on && context.flags.run_dir.as_deref().is_some_and(RunFolder::exists) {
        return resume::resume(context, "last", file, choice).await;
    }
    let file = file.map(|file| context.locate(&file));
    let job = match &file {
        Some(file) => job(JobKind::Plan, plan::read(file)?, choice)?,
        None => job(JobKind::Task, plan::of_task(&task.unwrap_or_default())?, choice)?,
    };
    let options = context.options()?;
    let connection = launch::connect(&options).await?;
    Ok(start(context, &options, connection, job, file).await?.print(context))
}

pub fn job(kind: JobKind, plan: Plan, choice: &Choice) -> anyhow::Result<Job> {
    if choice.verify.iter().any(|command| command.trim().is_empty()) {
        return refuse("--verify is empty, and an empty check would always pass");
    }
    let find = |name: &String| match plan.find(name) {
        Some(at) => Ok(at),
        None => refuse(format!("the plan has no phase `{name}`; `agent plan` lists them")),
    };
    let chosen = match &choice.from {
        Some(name) => Some((find(name)?..plan.phases.len()).filter(|at| !plan.phases[*at].done).collect()),
        None if choice.phase.is_empty() => None,
        None => Some(choice.phase.iter().map(find).collect::<anyhow::Result<_>>()?),
    };
    Ok(Job { kind, plan, chosen, verify: choice.verify.clone(), commit: choice.commit, revises: false })
}

pub fn check_can_commit(job: &Job, workspace: &Workspace) -> anyhow::Result<()> {
    match job.commit {
        true if !Git(workspace).is_repository() => {
            refuse(format!("--commit needs a git repository, and {} is not in one", workspace.root.display()))
        }
        true if workspace.limits.level == Level::ReadOnly => refuse("--commit cannot work under --sandbox read-only"),
        _ => Ok(()),
    }
}

/// Runs a job in a new run folder.
pub async fn start(
    context: &Context,
    options: &Options,
    connection: Connection,
    job: Job,
    file: Option<PathBuf>,
) -> anyhow::Result<Outcome> {
    let workspace = context.unattended_workspace(options, options.run_dir.as_deref())?;
    check_can_commit(&job, &workspace)?;
    let plan = file.map(|file| plan::stored_path(context, &file));
    let title = plan.as_ref().map_or_else(|| job.plan.phases[0].title.clone(), |plan| plan.display().to_string());
    let folder = context.create_run(
        &workspace.secrets.mask(title),
        &Saved { flags: context.flags.clone(), plan, ..Saved::default() },
    )?;
    let session =
        context.session(options, folder, workspace, connection, Rc::new(Progress { json: context.json })).await?;
    drive(context, options, session, job).await
}

/// Runs until the job ends, fails, runs out of time or is interrupted, and notes in the folder which it was.
pub async fn drive(context: &Context, options: &Options, mut session: Session, job: Job) -> anyhow::Result<Outcome> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let folder = session.folder().clone();
    if context.json {
        terminal::print_json(
            &serde_json::json!({"event": "run", "version": 1, "id": folder.id(), "folder": folder.path()}),
        );
    }
    for skipped in job.plan.phases.iter().filter(|phase| phase.done && job.chosen.is_none() && !context.json) {
        terminal::report(terminal::DIM, &format!("– skipped, since the plan marks it as done: {}", skipped.title));
    }
    let work = async {
        session.take_up(job).await?;
        session.run().await
    };
    let (exit, reason) = tokio::select! {
        outcome = work => match outcome {
            Ok(ending) => (Exit::of(&ending), ending.to_string()),
            Err(error) => (Exit::Failed, error.to_string()),
        },
        _ = interrupt.recv() => (Exit::Interrupted, "interrupted".into()),
        _ = terminate.recv() => (Exit::Terminated, "terminated".into()),
        () = tokio::time::sleep(options.max_time.map_or(std::time::Duration::MAX, |time| time.0)) => {
            (Exit::Limit, "the time limit was reached (--max-time)".into())
        }
    };
    let (exit, reason) = match note_end(context, &mut session, exit).await {
        Err(error) if exit == Exit::Done => (Exit::Failed, format!("{error:#}")),
        _ => (exit, reason),
    };
    Ok(Outcome::new(context, &session, exit, reason))
}

pub async fn note_end(context: &Context, session: &mut Session, exit: Exit) -> anyhow::Result<()> {
    session.stop().await?;
    let folder = session.folder();
    if let Some(text) = Saved::of(&folder.meta()?).plan.and_then(|plan| read_document(&context.folder.join(plan)).ok())
    {
        folder.write(resume::PLAN_AT_STOP, session.workspace().secrets.mask(text).as_bytes())?;
    }
    Ok(folder.change_meta(|meta| (meta.exit, meta.records) = (Some(exit as u8), session.state().records))?)
}
