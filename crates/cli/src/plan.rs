//! `agent plan`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use coppice_plan::{Phase, Plan, Sources, Verdict, Wait};
use coppice_runtime::{Config, JobRequest, Level, read_plan_text};
use coppice_workspace::{replace_file, text};

use crate::{
    app::App,
    exec,
    exit::{Exit, refuse},
    lines, terminal,
};

pub async fn show(app: &App, path: &Path) -> anyhow::Result<()> {
    let text = read_plan_text(&app.locate(path))?;
    // A plan can be read where it could not be run.
    let tests = app.agent.project_tests().await.ok().flatten();
    if !app.json {
        terminal::print(&described(&text, path)?);
        if let Some(tests) = tests {
            terminal::print(&format!(
                "\nThe project's tests run before the first phase and after the last: {tests}"
            ));
        }
        return Ok(());
    }
    let plan = coppice_plan::parse(&text);
    let from_one = |places: Vec<usize>| Vec::from_iter(places.into_iter().map(|at| at + 1));
    let waves: Vec<_> = plan
        .waves()
        .or_else(refuse)?
        .into_iter()
        .map(from_one)
        .collect();
    let phases = plan.phases.iter().zip(coppice_plan::sources(&text));
    let phases = phases.enumerate().map(|(at, (phase, sources))| {
        serde_json::json!({
            "title": phase.title,
            "line": phase.line,
            "done": phase.done,
            "checks": phase.checks,
            "manual": phase.manual,
            "commit": phase.commit,
            "depends_on": from_one(plan.prerequisites(at)),
            "lines": sources,
        })
    });
    let phases: Vec<_> = phases.collect();
    terminal::print_json(
        &serde_json::json!({"phases": phases, "waves": waves, "basis": plan.basis, "tests": tests}),
    );
    Ok(())
}

fn described(source: &str, path: &Path) -> anyhow::Result<String> {
    let plan = coppice_plan::parse(source);
    let mut text = match plan.phases.len() {
        0 => format!("{} runs as one phase: {}.\n", path.display(), plan.basis),
        phases => format!(
            "{} has {}: {}.\n",
            path.display(),
            lines::count(phases, "phase"),
            plan.basis
        ),
    };
    let plan = plan.runnable();
    for (phase, sources) in plan.phases.iter().zip(coppice_plan::sources(source)) {
        text += &format!("\n{} (line {})", phase.title, phase.line);
        for line in decisions(phase, sources) {
            text += &format!("\n    {}", line.replace('\n', "\n           "));
        }
    }
    let waves = plan.waves().or_else(refuse)?;
    if plan.phases.iter().any(|phase| phase.depends_on.is_some()) {
        text += &graph(&plan, &waves);
    }
    Ok(text)
}

/// What was made of a phase's text, each with the line that caused it.
fn decisions(phase: &Phase, sources: Sources) -> Vec<String> {
    let mut decisions = Vec::new();
    let mut add = |what: &str, text: &str, line: usize| {
        decisions.push(format!("{what}: {text} (line {line})"));
    };
    if let Some(line) = sources.done {
        add("skipped", "it is marked as done", line);
        return decisions;
    }
    if let Some((titles, line)) = phase.depends_on.as_ref().zip(sources.depends_on) {
        let titles = Some(titles.join("; ")).filter(|it| !it.is_empty());
        add("waits for", titles.as_deref().unwrap_or("nothing"), line);
    }
    for (check, line) in phase.checks.iter().zip(sources.checks) {
        add("check", check, line);
    }
    for (step, line) in phase.manual.iter().zip(sources.manual) {
        add("for a person", step, line);
    }
    if let Some((message, line)) = phase.commit.as_ref().zip(sources.commit) {
        add("commit", message, line);
    }
    if phase.checks.is_empty() {
        decisions.insert(0, "unchecked: it names no command to verify it".into());
    }
    decisions
}

fn graph(plan: &Plan, waves: &[Vec<usize>]) -> String {
    let mut text = String::from("\n\nThe phases of one wave do not wait for each other:");
    for (wave, number) in waves.iter().zip(1..) {
        text += &format!("\n\nWave {number}");
        for (place, &at) in wave.iter().enumerate() {
            let branch = if place + 1 == wave.len() {
                '└'
            } else {
                '├'
            };
            text += &format!("\n  {branch}─ [{}] {}", at + 1, plan.phases[at].title);
            for (place, before) in plan.prerequisites(at).into_iter().enumerate() {
                text += &format!("{}[{}]", if place == 0 { "  ← " } else { " " }, before + 1);
            }
        }
    }
    text
}

/// Shows which phases can run side by side. With `save`, that is written into the plan.
pub async fn tracks(app: &App, path: &Path, save: bool) -> anyhow::Result<Exit> {
    let file = app.locate(path);
    let text = read_plan_text(&file)?;
    let plan = coppice_plan::parse(&text);
    let session = app.agent.start(JobRequest::tracks(&file)?).await?;
    let outcome = exec::follow(app, session).await?;
    let Some(verdict) = &outcome.overview.tracks else {
        if outcome.exit == Exit::DONE {
            terminal::warn(
                "The plan has fewer than two phases left to do, so there are no tracks.",
            );
        }
        if app.json {
            terminal::print_json(&outcome.json());
        }
        return Ok(outcome.print_ending());
    };
    if app.json {
        terminal::print_json(&outcome.json());
    } else {
        terminal::print(&described_tracks(&plan, verdict));
    }
    let exit = outcome.print_ending();
    if save {
        save_tracks(&file, &text, verdict)?;
    }
    Ok(exit)
}

fn described_tracks(plan: &Plan, verdict: &Verdict) -> String {
    let mut text = String::new();
    for (phase, waits) in plan
        .phases
        .iter()
        .zip(&verdict.waits)
        .filter(|(it, _)| !it.done)
    {
        text += &format!("{}\n", phase.title);
        if waits.is_empty() {
            text += "    waits for nothing\n";
        }
        for Wait { place, reason } in waits {
            text += &format!(
                "    waits for {}\n        {}\n",
                plan.phases[*place].title,
                reason.replace('\n', " ")
            );
        }
    }
    let mut ordered = plan.clone();
    for (at, phase) in ordered.phases.iter_mut().enumerate() {
        let places = verdict.prerequisites(at).into_iter();
        phase.depends_on = Some(places.map(|it| plan.phases[it].title.clone()).collect());
    }
    text.truncate(text.trim_end().len());
    text.extend(ordered.waves().map(|waves| graph(&ordered, &waves)));
    format!("{text}\n\n{}", verdict.gain())
}

fn save_tracks(file: &Path, text: &str, verdict: &Verdict) -> anyhow::Result<()> {
    let name = file.display();
    anyhow::ensure!(
        verdict.doubt.is_none(),
        "{name} is left as it is, since there is no verdict to save"
    );
    anyhow::ensure!(
        read_plan_text(file)? == text,
        "{name} has changed meanwhile, and is left as it is"
    );
    let written = verdict.written_into(text);
    let written = written
        .with_context(|| format!("the phases of {name} have no place for `Depends on:` lines"))?;
    // The file keeps the form that it was saved in.
    let old = std::fs::read(file)?;
    let saved = text::decode(&old);
    let new = text::encode(
        &text::with_line_ends_of(&saved.text, &written),
        saved.encoding,
    );
    let new = new.filter(|_| !saved.text.contains(char::REPLACEMENT_CHARACTER));
    let bytes = [
        text::bom(&old),
        &new.with_context(|| format!("{name} has bytes that are no text"))?,
    ]
    .concat();
    replace_file(&file.canonicalize()?, &bytes).with_context(|| name.to_string())?;
    terminal::warn(&format!(
        "The `Depends on:` lines are in {name}. `--jobs` now runs its tracks side by side."
    ));
    Ok(())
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
        let draft = coppice_plan::without_fence(draft);
        match &file {
            Some(file) => writeln!(
                std::fs::File::create_new(file).with_context(|| file.display().to_string())?,
                "{draft}"
            )?,
            None => terminal::print(draft),
        }
        let name = file.as_deref().unwrap_or("The draft".as_ref());
        let description = described(draft, name);
        terminal::warn(&description.unwrap_or_else(|error| format!("Mend the draft: {error}")));
    }
    Ok(outcome.print_ending())
}
