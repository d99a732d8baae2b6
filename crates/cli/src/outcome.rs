//! The result of an unattended run: as text, as JSON and as a CI job's summary.

use std::{io::Write, sync::Arc};

use coppice_context::tokens::short;
use coppice_plan::PhaseState;
use coppice_runtime::{
    Hint, JobKind, Overview, PhaseReport, ReviewReport, ReviewState, RunFolder, Spend,
};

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
                "review": self.overview.review,
                "tests": self.overview.tests,
                "spend": self.overview.spend,
            }));
        } else if self.overview.job.is_none_or(|kind| kind == JobKind::Plan) {
            terminal::print(&of_job(&self.overview, self.overview.job.is_none()));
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
            let rest = sections(self.overview.gate.iter(), self.overview.review.as_ref());
            if !rest.is_empty() {
                terminal::print(&text_of(&rest));
            }
        }
        self.print_ending()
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
        // The summary and the reason are for people, so the exit code does not depend on them.
        if let Err(error) = self.save() {
            terminal::warn(&format!("The run's result was not saved: {error}"));
        }
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty())
        {
            let written = std::fs::File::options()
                .append(true)
                .create(true)
                .open(path)
                .and_then(|mut file| file.write_all(self.markdown().as_bytes()));
            written.unwrap_or_else(|error| {
                terminal::warn(&format!("GITHUB_STEP_SUMMARY was not written: {error}"))
            });
        }
        self.exit
    }

    pub fn save(&self) -> coppice_journal::Result<()> {
        let reason = Some(self.reason.clone());
        let noted = self.folder.change_meta(|meta| meta.reason = reason);
        self.folder.set_summary(&self.markdown()).and(noted)
    }

    fn markdown(&self) -> String {
        let mut text = format!(
            "## Coppice: exit {}\n\n{}\n\n",
            self.exit.0,
            escaped(&self.reason)
        );
        text.extend(self.about_tests().map(|it| escaped(&it) + "\n\n"));
        let Overview {
            phases,
            gate,
            review,
            spend,
            ..
        } = &*self.overview;
        let sections = sections(phases.iter().chain(gate), review.as_ref());
        text + &markdown_of(&sections, Some(spend))
    }
}

/// What `summary.md` holds until the run ends.
pub fn interim_summary(phases: &[PhaseReport]) -> String {
    let table = markdown_of(&sections(phases.iter(), None), None);
    format!("## Coppice: not ended\n\n{table}")
}

fn markdown_of(sections: &[Section], total: Option<&Spend>) -> String {
    let mut text = "| Phase | Status | Steps | Tokens in | Tokens out | Cost |\n".to_owned();
    text += "|---|---|--:|--:|--:|--:|\n";
    let rows = sections
        .iter()
        .map(|it| (escaped(&it.title), &*it.status, &it.spend));
    for (title, status, spend) in rows.chain(total.map(|it| ("**Total**".into(), "", it))) {
        text += &format!(
            "| {title} | {status} | {} | {} | {} | {} |\n",
            spend.steps,
            short(spend.usage.input),
            short(spend.usage.output),
            lines::cost(spend.cost)
        );
    }
    for section in sections.iter().filter(|it| it.has_started) {
        text += &format!(
            "\n### {}\n\n{}\n\n",
            escaped(&section.title),
            escaped(&section.summary)
        );
        text.extend(
            section
                .facts
                .iter()
                .map(|line| format!("- {}\n", escaped(line))),
        );
    }
    text
}

/// What is said of a phase, of the final gate or of the review.
pub struct Section {
    pub title: String,
    pub status: String,
    pub summary: String,
    pub facts: Vec<String>,
    pub spend: Spend,
    has_started: bool,
}

impl Section {
    pub fn heading(&self) -> String {
        format!("{} [{}]", self.title, self.status)
    }

    pub fn of_phase(phase: &PhaseReport) -> Self {
        Self {
            title: phase.title.clone(),
            status: status(phase),
            summary: phase.summary.clone().unwrap_or_default(),
            facts: [changes(phase), remarks(phase)].concat(),
            spend: phase.spend,
            has_started: has_started(phase),
        }
    }

    pub fn of_review(report: &ReviewReport) -> Self {
        let mut status = match report.state {
            ReviewState::Passed => "nothing must be fixed",
            ReviewState::Skipped => "skipped",
            ReviewState::Unfinished => "unfinished",
            ReviewState::MustFix => "MUST BE FIXED",
        }
        .to_owned();
        let requirements = &report.review.requirements;
        if !requirements.is_empty() {
            let met = requirements.iter().filter(|it| it.met).count();
            status += &format!(
                ", {met} of {} met",
                lines::count(requirements.len(), "requirement")
            );
        }
        if report.fixes > 0 {
            status += &format!(", after {} of fixes", lines::count(report.fixes, "round"));
        }
        Self {
            title: "Review".into(),
            status,
            summary: report.summary.clone(),
            facts: report.review.lines(),
            spend: report.spend,
            has_started: true,
        }
    }
}

/// A review that has found something that must be fixed comes first, and any other last.
fn sections<'a>(
    phases: impl Iterator<Item = &'a PhaseReport>,
    review: Option<&ReviewReport>,
) -> Vec<Section> {
    let mut sections = Vec::from_iter(phases.map(Section::of_phase));
    match review {
        Some(it) if it.state == ReviewState::MustFix => sections.insert(0, Section::of_review(it)),
        _ => sections.extend(review.map(Section::of_review)),
    }
    sections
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

fn status(phase: &PhaseReport) -> String {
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
fn changes(phase: &PhaseReport) -> Vec<String> {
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

fn remarks(phase: &PhaseReport) -> Vec<String> {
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

/// The result of a plan as text, or that of a review alone.
pub fn of_job(overview: &Overview, is_review: bool) -> String {
    let phases = overview.phases.iter().chain(&overview.gate);
    text_of(&sections(
        phases.filter(|_| !is_review),
        overview.review.as_ref(),
    ))
}

fn text_of(sections: &[Section]) -> String {
    let mut text = Vec::new();
    for section in sections {
        text.push(section.heading());
        let parts = [&section.summary].into_iter().chain(&section.facts);
        text.extend(
            parts
                .flat_map(|it| it.lines())
                .map(|line| format!("    {line}")),
        );
    }
    text.join("\n")
}
