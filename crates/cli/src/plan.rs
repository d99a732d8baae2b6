//! `agent plan`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use coppice_plan::Plan;
use coppice_runtime::{Config, JobRequest, read_plan};
use coppice_sandbox::Level;

use crate::{
    app::App,
    exec,
    exit::{Exit, refuse},
    lines, terminal,
};

pub fn show(app: &App, path: &Path) -> anyhow::Result<()> {
    let plan = read_plan(&app.locate(path))?;
    if app.json {
        let phases = plan.phases.iter().map(|phase| {
            serde_json::json!({
                "title": phase.title,
                "line": phase.line,
                "done": phase.done,
                "checks": phase.checks,
                "manual": phase.manual,
                "commit": phase.commit,
            })
        });
        terminal::print_json(
            &serde_json::json!({"phases": phases.collect::<Vec<_>>(), "basis": plan.basis}),
        );
    } else {
        terminal::print(&described(plan, path));
    }
    Ok(())
}

fn described(plan: Plan, path: &Path) -> String {
    let mut text = match plan.phases.len() {
        0 => format!("{} runs as one phase: {}.\n", path.display(), plan.basis),
        phases => format!(
            "{} has {}: {}.\n",
            path.display(),
            lines::count(phases, "phase"),
            plan.basis
        ),
    };
    for phase in plan.runnable().phases {
        text += &format!("\n{} (line {})", phase.title, phase.line);
        let details: Vec<String> = match phase.checks.is_empty() {
            _ if phase.done => vec!["skipped: it is marked as done".into()],
            true => vec!["unchecked: it names no command to verify it".into()],
            false => phase
                .checks
                .iter()
                .map(|check| format!("check: {}", check.replace('\n', "\n           ")))
                .collect(),
        };
        let manual = phase
            .manual
            .iter()
            .map(|step| format!("for a person: {step}"));
        let commit = phase
            .commit
            .iter()
            .map(|message| format!("commit: {message}"));
        text.extend(
            details
                .into_iter()
                .chain(manual)
                .chain(commit)
                .map(|line| format!("\n    {line}")),
        );
    }
    text
}

/// Has the model draft a plan. Without a file, it goes to standard output.
pub async fn write(app: &App, task: &str, file: Option<PathBuf>) -> anyhow::Result<Exit> {
    if let Some(file) = file.as_ref().filter(|file| file.exists()) {
        return refuse(format!("{} exists already", file.display()));
    }
    let request = JobRequest::draft(task)?;
    // A draft writes nothing, so it needs no consent to work anywhere.
    let sandbox = app
        .agent
        .config()?
        .sandbox
        .filter(|level| *level == Level::Off)
        .or(Some(Level::ReadOnly));
    let agent = app.agent.with_config(Config {
        sandbox,
        ..Config::default()
    })?;
    let outcome = exec::follow(app, agent.start(request).await?).await?;
    let summary = outcome
        .overview
        .phases
        .first()
        .and_then(|draft| draft.summary.as_deref());
    if let Some(draft) = summary.filter(|_| outcome.exit == Exit::DONE) {
        let fenced = draft
            .strip_prefix("```")
            .and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
        let draft = fenced.unwrap_or(draft).trim();
        match &file {
            Some(file) => writeln!(
                std::fs::File::create_new(file).with_context(|| file.display().to_string())?,
                "{draft}"
            )?,
            None => terminal::print(draft),
        }
        terminal::warn(&described(
            coppice_plan::parse(draft),
            file.as_deref().unwrap_or("The draft".as_ref()),
        ));
    }
    Ok(outcome.print_ending())
}
