//! The result of an unattended run: as text, as JSON and as a CI job's summary.

use std::{io::Write, sync::Arc};

use coppice_context::tokens::short;
use coppice_plan::PhaseState;
use coppice_runtime::{Hint, JobKind, Overview, PhaseReport, RunFolder, Spend};

use crate::{exit::Exit, lines, terminal};

pub struct RunResult {
    pub exit: Exit,
    pub reason: String,
    pub overview: Arc<Overview>,
    /// What `agent resume` and `agent log` take.
    pub run: String,
    pub folder: RunFolder,
}

impl RunResult {
    pub fn print(&self, json: bool) -> Exit {
        if json {
            terminal::print_json(&serde_json::json!({
                "event": "finished",
                "exit": self.exit.0,
                "reason": self.reason,
                "phases": self.overview.phases,
                "gate": self.overview.gate,
                "tests": self.overview.tests,
                "spend": self.overview.spend,
            }));
        } else if self.overview.job == Some(JobKind::Plan) {
            terminal::print(&phases(&self.with_gate()));
            self.about_tests().iter().for_each(|it| terminal::print(it));
        } else if let Some(task) = self.overview.phases.last() {
            task.summary
                .iter()
                .for_each(|answer| terminal::print(answer));
            // The answer to a mere question stays alone on standard output, where a script may take
            // it.
            let is_question = task.checks == 0 && task.changed.as_ref().is_some_and(Vec::is_empty);
            changes(task).iter().for_each(|line| {
                if is_question {
                    terminal::warn(line)
                } else {
                    terminal::print(line)
                }
            });
            remarks(task)
                .iter()
                .for_each(|remark| terminal::warn(remark));
        }
        self.print_ending()
    }

    fn with_gate(&self) -> Vec<PhaseReport> {
        let Overview { phases, gate, .. } = &*self.overview;
        phases.iter().chain(gate).cloned().collect()
    }

    fn about_tests(&self) -> Option<String> {
        let tests = self
            .overview
            .tests
            .as_ref()
            .filter(|it| !it.passed_before)?;
        Some(format!(
            "The project's tests ({}) did not pass before the plan, so it was not held to them.",
            tests.command
        ))
    }

    pub fn print_ending(&self) -> Exit {
        terminal::report(
            terminal::DIM,
            &format!("run {}: {}", self.run, lines::spend(&self.overview.spend)),
        );
        if self.exit != Exit::DONE {
            terminal::report(terminal::RED, &format!("stopped: {}", self.reason));
            terminal::warn(&format!(
                "To go on: agent resume {}",
                shlex::try_quote(&self.run).unwrap_or_default()
            ));
        }
        if self.exit == Exit::NEEDS_PERSON {
            terminal::warn("To give an answer as you do, add -p \"YOUR ANSWER\".");
        }
        let markdown = self.markdown();
        let reason = Some(self.reason.clone());
        let saved = [
            self.folder.set_summary(&markdown),
            self.folder.change_meta(|meta| meta.reason = reason),
        ];
        // The summary and the reason are for people, so the exit code does not depend on them.
        for error in saved.into_iter().filter_map(Result::err) {
            terminal::warn(&format!("The run's result was not saved: {error}"));
        }
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty())
        {
            let written = std::fs::File::options()
                .append(true)
                .create(true)
                .open(path)
                .and_then(|mut file| file.write_all(markdown.as_bytes()));
            written.unwrap_or_else(|error| {
                terminal::warn(&format!("GITHUB_STEP_SUMMARY was not written: {error}"))
            });
        }
        self.exit
    }

    fn markdown(&self) -> String {
        let mut text = format!(
            "## Coppice: exit {}\n\n{}\n\n",
            self.exit.0,
            escaped(&self.reason)
        );
        text.extend(self.about_tests().map(|it| escaped(&it) + "\n\n"));
        let phases = self.with_gate();
        text += "| Phase | Status | Steps | Tokens in | Tokens out | Cost |\n|---|---|--:|--:|--:|--:|\n";
        let rows = phases
            .iter()
            .map(|phase| (escaped(&phase.title), status(phase), phase.spend));
        for (
            title,
            status,
            Spend {
                steps, usage, cost, ..
            },
        ) in rows.chain([("**Total**".into(), String::new(), self.overview.spend)])
        {
            text += &format!(
                "| {title} | {status} | {steps} | {} | {} | {} |\n",
                short(usage.input),
                short(usage.output),
                lines::cost(cost)
            );
        }
        for phase in phases.iter().filter(|phase| has_started(phase)) {
            text += &format!(
                "\n### {}\n\n{}\n\n",
                escaped(&phase.title),
                escaped(phase.summary.as_deref().unwrap_or_default())
            );
            text.extend(
                changes(phase)
                    .iter()
                    .chain(&remarks(phase))
                    .map(|line| format!("- {}\n", escaped(line))),
            );
        }
        text
    }
}

/// Text from a model or a plan, with nothing left in it that Markdown or HTML would act on.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => "<br>".into(),
        '<' | '>' | '&' | '|' | '@' | ':' => format!("&#{};", c as u32),
        '\\' | '`' | '*' | '_' | '[' | ']' | '#' | '~' | '$' | '!' => format!("\\{c}"),
        c => c.to_string(),
    };
    terminal::harmless(text.trim())
        .chars()
        .map(escape)
        .collect()
}

pub fn status(phase: &PhaseReport) -> String {
    match (phase.state, phase.status) {
        (PhaseState::Done, _) if phase.checks == 0 => "DONE, unchecked".into(),
        (PhaseState::Done, _) => format!("DONE, {} passed", lines::count(phase.checks, "check")),
        (PhaseState::Unfinished, Some(status)) if status != coppice_plan::Status::Done => {
            status.to_string()
        }
        (PhaseState::Unfinished, _) => "unfinished".into(),
        (PhaseState::Skipped, _) => "skipped, marked done in the plan".into(),
        (PhaseState::NotChosen, _) => "not chosen".into(),
        (PhaseState::Pending, _) => "not started".into(),
    }
}

fn has_started(phase: &PhaseReport) -> bool {
    matches!(phase.state, PhaseState::Done | PhaseState::Unfinished)
}

/// What the runtime saw change, whatever the model says.
pub fn changes(phase: &PhaseReport) -> Vec<String> {
    const NAMED: usize = 20;
    let files = match phase.changed.as_deref() {
        _ if !has_started(phase) => return Vec::new(),
        None => "Which files changed is not known.".into(),
        Some([]) => "No files changed.".into(),
        Some(paths) if paths.len() <= NAMED => format!("Changed files: {}", paths.join(", ")),
        Some(paths) => format!(
            "Changed files: {} and {} more",
            paths[..NAMED].join(", "),
            paths.len() - NAMED
        ),
    };
    let mut lines = vec![files];
    if !phase.changed_checks.is_empty() {
        lines.push(format!(
            "Review these changed tests or checks: {}",
            phase.changed_checks.join(", ")
        ));
    }
    lines.extend(Hint::listed(&phase.hints));
    lines
}

pub fn remarks(phase: &PhaseReport) -> Vec<String> {
    let outstanding = phase
        .outstanding
        .iter()
        .filter(|_| phase.state == PhaseState::Done)
        .map(|step| format!("outstanding, for a person: {step}"));
    let denied = phase
        .denied
        .iter()
        .map(|what| format!("denied by the sandbox: {what}"));
    let left = phase.uncommitted.iter().map(|path| {
        format!("not committed, since it or the code that it tests has changes that the run did not make: {path}")
    });
    phase
        .commit
        .iter()
        .map(|message| format!("committed: {message}"))
        .chain(left)
        .chain(denied)
        .chain(outstanding)
        .collect()
}

pub fn phases(phases: &[PhaseReport]) -> String {
    let mut text = Vec::new();
    for phase in phases {
        text.push(format!("{} [{}]", phase.title, status(phase)));
        let summary = phase
            .summary
            .iter()
            .flat_map(|summary| summary.lines())
            .map(String::from);
        text.extend(
            summary
                .chain(changes(phase))
                .chain(remarks(phase))
                .map(|line| format!("    {line}")),
        );
    }
    text.join("\n")
}
