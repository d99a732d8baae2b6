//! `agent log`.

mod atif;
mod diff;
mod show;

use std::io::{IsTerminal, Write};

use coppice_runtime::{RerunDifference, RerunOutcome, StoredRun, Verified};
use coppice_workspace::Patch;

use crate::{analysis, app::App, args::LogCommand, exit::Exit, lines, terminal};

pub async fn run(app: &App, command: LogCommand) -> anyhow::Result<Exit> {
    let open = |name: &str| StoredRun::open(&app.agent.runs().find(name)?);
    match command {
        LogCommand::List { all } => list(app, all)?,
        LogCommand::Show {
            run,
            request: Some(number),
        } => show::request(&open(&run)?, number)?,
        LogCommand::Show { run, request: None } => show::explain(&open(&run)?, app.json)?,
        LogCommand::Verify { run } => verified(&open(&run)?.verify()?, app.json),
        LogCommand::Diff { first, second } => return diff::diff(&open(&first)?, &open(&second)?),
        LogCommand::Rerun { run } => return rerun(app, &run).await,
        LogCommand::Patch { run } => patch(app, &run).await?,
        LogCommand::Export { run, .. } => {
            terminal::print_json(&atif::export(&app.agent.runs().find(&run)?)?)
        }
        LogCommand::Report { source, output } => analysis::report(app, &source, output)?,
        LogCommand::Prune { older_than } => {
            let removed = app.agent.runs().prune(older_than.0)?;
            terminal::print(&format!("Deleted {}.", lines::count(removed, "run")));
        }
    }
    Ok(Exit::DONE)
}

fn list(app: &App, all: bool) -> anyhow::Result<()> {
    let runs = if all {
        app.agent.runs().of_all_workspaces()?
    } else {
        app.agent.runs().of_workspace()?
    };
    if app.json {
        let runs = runs.iter().map(|(folder, meta)| {
            serde_json::json!({
                "id": folder.id(),
                "folder": folder.path().to_string_lossy(),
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
            app.agent.root().display()
        ));
    } else {
        terminal::print(&terminal::table(
            &runs
                .iter()
                .map(|(folder, meta)| lines::run_row(folder, meta))
                .collect::<Vec<_>>(),
            4,
        ));
    }
    Ok(())
}

fn verified(verified: &Verified, json: bool) {
    let Verified {
        records,
        requests,
        decisions_derived,
    } = *verified;
    if json {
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
            "OK: {} rebuilt from {records} records; the pruning decisions were {decisions}.",
            lines::count(requests, "request")
        ));
    }
}

async fn patch(app: &App, run: &str) -> anyhow::Result<()> {
    let patch = app.agent.patch(&app.agent.runs().find(run)?).await?;
    if std::io::stdout().is_terminal() {
        terminal::print(&String::from_utf8_lossy(&patch.bytes));
    } else {
        std::io::stdout().write_all(&patch.bytes)?;
    }
    ensure_whole(&patch)
}

pub fn ensure_whole(patch: &Patch) -> anyhow::Result<()> {
    anyhow::ensure!(
        patch.withheld.is_empty(),
        "the patch lacks these files, since it would show a secret of theirs: {}",
        patch.withheld.join(", ")
    );
    anyhow::ensure!(
        patch.submodules.is_empty(),
        "the patch lacks the changes inside these submodules: {}",
        patch.submodules.join(", ")
    );
    Ok(())
}

async fn rerun(app: &App, run: &str) -> anyhow::Result<Exit> {
    let folder = app.agent.runs().find(run)?;
    let RerunOutcome { agreed, difference } = RerunOutcome::of(&app.agent, &folder).await?;
    let agreed = lines::count(agreed, "output");
    let Some(RerunDifference {
        id,
        label,
        recorded,
        now,
        follows_interruption,
        folder,
    }) = difference
    else {
        terminal::print(&format!("The same: {agreed}."));
        return Ok(Exit::DONE);
    };
    terminal::print(&format!(
        "{id} differs, after {agreed} that agreed: {label}"
    ));
    terminal::print(&format!(
        "--- recorded\n+++ now\n{}",
        diff::hunks(&recorded, &now)
    ));
    if follows_interruption {
        terminal::print(
            "An earlier call was interrupted and is not played, so whatever it had done is missing here.",
        );
    }
    terminal::print(&format!(
        "The files are as that call left them in {}",
        folder.display()
    ));
    Ok(Exit::FAILED)
}
