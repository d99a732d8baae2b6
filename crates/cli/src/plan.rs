//! Reads plan files, and `agent plan`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use coppice_plan::Plan;
use coppice_runtime::JobKind;
use coppice_sandbox::Level;
use coppice_workspace::text::read_document;

use crate::{
    exec,
    exit::{Exit, Usage, refuse},
    launch::{self, Context},
    lines,
    options::Options,
    terminal,
};

pub fn parse(path: &Path) -> anyhow::Result<Plan> {
    let text = read_document(path).with_context(|| format!("cannot read the plan {}", path.display())).usage()?;
    if text.trim().is_empty() {
        return refuse(format!("the plan {} is empty", path.display()));
    }
    Ok(coppice_plan::parse(&text))
}

/// A plan with at least one phase.
pub fn read(path: &Path) -> anyhow::Result<Plan> {
    Ok(parse(path)?.runnable())
}

pub fn of_task(task: &str) -> anyhow::Result<Plan> {
    // Only whole words, so that a title never holds half of a secret.
    let words = task.split_whitespace().take(10).take_while(|word| word.len() < 40);
    let title = words.collect::<Vec<_>>().join(" ");
    if task.trim().is_empty() {
        refuse("the task is empty")
    } else {
        Ok(Plan::single(if title.is_empty() { "task" } else { &title }, task))
    }
}

/// A path that another checkout can find the plan by.
pub fn stored_path(context: &Context, path: &Path) -> PathBuf {
    let real = path.canonicalize().unwrap_or(path.into());
    real.strip_prefix(&context.folder).unwrap_or(&real).into()
}

pub fn show(context: &Context, path: &Path) -> anyhow::Result<Exit> {
    let plan = parse(&context.locate(path))?;
    if context.json {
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
        terminal::print_json(&serde_json::json!({"phases": phases.collect::<Vec<_>>(), "basis": plan.basis}));
    } else {
        terminal::print(&described(plan, path));
    }
    Ok(Exit::Done)
}

fn described(plan: Plan, path: &Path) -> String {
    let mut text = match plan.phases.len() {
        0 => format!("{} runs as one phase: {}.\n", path.display(), plan.basis),
        phases => format!("{} has {}: {}.\n", path.display(), lines::count(phases, "phase"), plan.basis),
    };
    for phase in plan.runnable().phases {
        text += &format!("\n{} (line {})", phase.title, phase.line);
        let details: Vec<String> = match phase.checks.is_empty() {
            _ if phase.done => vec!["skipped: it is marked as done".into()],
            true => vec!["unchecked: it names no command to verify it".into()],
            false => {
                phase.checks.iter().map(|check| format!("check: {}", check.replace('\n', "\n           "))).collect()
            }
        };
        let manual = phase.manual.iter().map(|step| format!("for a person: {step}"));
        let commit = phase.commit.iter().map(|message| format!("commit: {message}"));
        text.extend(details.into_iter().chain(manual).chain(commit).map(|line| format!("\n    {line}")));
    }
    text
}

/// Has the model draft a plan. Without a file, it goes to standard output.
pub async fn write(context: &Context, task: &str, file: Option<PathBuf>) -> anyhow::Result<Exit> {
    if let Some(file) = file.as_ref().filter(|file| file.exists()) {
        return refuse(format!("{} exists already", file.display()));
    }
    let job = exec::job(JobKind::Draft, of_task(task)?, &Default::default())?;
    let options = context.options()?;
    // No tool of a draft runs a command, so it needs no more of the sandbox than its limits on reading.
    let options =
        Options { sandbox: options.sandbox.filter(|level| *level == Level::Off).or(Some(Level::ReadOnly)), ..options };
    let outcome = exec::start(context, &options, launch::connect(&options).await?, job, None).await?;
    if let Some(draft) = outcome.phases[0].summary.as_deref().filter(|_| outcome.exit == Exit::Done) {
        let fenced = draft.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
        let draft = fenced.unwrap_or(draft).trim();
        match &file {
            Some(file) => {
                writeln!(std::fs::File::create_new(file).with_context(|| file.display().to_string())?, "{draft}")?
            }
            None => terminal::print(draft),
        }
        terminal::warn(&described(coppice_plan::parse(draft), file.as_deref().unwrap_or("The draft".as_ref())));
    }
    Ok(outcome.print_ending())
}
