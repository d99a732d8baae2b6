//! `agent log`.

mod diff;
mod rerun;
mod show;

use std::io::{IsTerminal, Write};

use anyhow::anyhow;
use coppice_workspace::git::Git;
use coppice_workspace::snapshot::Snapshots;

use crate::{
    analysis,
    args::LogCommand,
    exit::{Exit, refuse},
    launch::Context,
    lines, terminal,
};

pub async fn run(context: &Context, command: LogCommand) -> anyhow::Result<Exit> {
    match command {
        LogCommand::List { all } => list(context, all),
        LogCommand::Show { run, request: Some(number) } => show::request(&context.find_run(&run)?, number)?,
        LogCommand::Show { run, request: None } => show::explain(&context.find_run(&run)?, context.json)?,
        LogCommand::Verify { run } => verify(context, &run)?,
        LogCommand::Diff { first, second } => {
            return diff::diff(&context.find_run(&first)?, &context.find_run(&second)?);
        }
        LogCommand::Rerun { run } => return rerun::rerun(context, &context.find_run(&run)?).await,
        LogCommand::Patch { run } => patch(context, &run).await?,
        LogCommand::Report { source, output } => analysis::report(context, &source, output)?,
        LogCommand::Prune { older_than } => prune(context, older_than.0)?,
    }
    Ok(Exit::Done)
}

/// A run's id, start, ending and title.
pub fn row(folder: &coppice_journal::RunFolder, meta: &coppice_journal::Meta) -> Vec<String> {
    let started = meta.started.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
    vec![
        folder.id(),
        started,
        meta.exit.map_or("not ended".into(), |exit| format!("exit {exit}")),
        terminal::clip(&meta.title, 60),
    ]
}

fn list(context: &Context, all: bool) {
    let runs = context.places.runs().list((!all).then(|| context.root()));
    if context.json {
        let runs = runs.iter().map(|(folder, meta)| {
            serde_json::json!({
                "id": folder.id(),
                "folder": folder.path(),
                "started": meta.started,
                "workspace": meta.workspace,
                "title": meta.title,
                "exit": meta.exit,
            })
        });
        terminal::print_json(&runs.collect::<Vec<_>>());
    } else if runs.is_empty() {
        terminal::warn(&format!(
            "There are no runs for {}; --all lists those of every workspace.",
            context.root().display()
        ));
    } else {
        terminal::print(&terminal::table(&runs.iter().map(|(folder, meta)| row(folder, meta)).collect::<Vec<_>>(), 4));
    }
}

fn verify(context: &Context, run: &str) -> anyhow::Result<()> {
    let coppice_runtime::Verified { records, requests, decisions_derived } =
        coppice_runtime::verify(&context.find_run(run)?)?;
    if context.json {
        terminal::print_json(
            &serde_json::json!({"records": records, "requests": requests, "decisions_derived": decisions_derived}),
        );
    } else {
        let decisions = if decisions_derived {
            "derived again"
        } else {
            "taken as logged, since another version of the policy made them"
        };
        terminal::print(&format!(
            "OK: {} rebuilt from {records} records; the decisions were {decisions}.",
            lines::count(requests, "request")
        ));
    }
    Ok(())
}

async fn patch(context: &Context, run: &str) -> anyhow::Result<()> {
    let folder = context.find_run(run)?;
    let Some(commit) = folder.meta()?.commit else { return refuse("this run did not begin at a git commit") };
    let context = crate::resume::surroundings(context, &folder)?;
    let workspace = context.unattended_workspace(&context.options()?, Some(folder.path()))?;
    let git = Git(&workspace);
    let status = git.status().await.ok_or_else(|| anyhow!("`git status` failed in {}", workspace.root.display()))?;
    let patch = git.patch(&commit, &status).await.map_err(|problem| anyhow!(problem))?;
    if std::io::stdout().is_terminal() {
        terminal::print(&String::from_utf8_lossy(&patch.bytes));
    } else {
        std::io::stdout().write_all(&patch.bytes)?;
    }
    anyhow::ensure!(
        patch.withheld.is_empty(),
        "the patch lacks these files, since it would show a secret of theirs: {}",
        patch.withheld.join(", ")
    );
    Ok(())
}

fn prune(context: &Context, age: std::time::Duration) -> anyhow::Result<()> {
    let (store, mut removed) = (context.places.runs(), 0);
    for (folder, _) in store.list(None) {
        let idle = folder.path().metadata()?.modified()?.elapsed().unwrap_or_default();
        removed += usize::from(idle >= age && store.remove(&folder)?);
    }
    let in_use: Vec<_> = store.list(None).into_iter().map(|(_, meta)| meta.workspace).collect();
    [context.places.snapshots(), context.places.caches()]
        .iter()
        .try_for_each(|stores| Snapshots::clear_others(stores, &in_use))?;
    terminal::print(&format!("Deleted {}.", lines::count(removed, "run")));
    Ok(())
}
