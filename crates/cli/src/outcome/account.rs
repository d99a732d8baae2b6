//! What a run has come to, in the order in which a reviewer needs it. The terminal, `summary.md`, a
//! pull request and the report all show this.

use coppice_plan::PhaseState;
use coppice_runtime::{
    FileDiff, Hint, NetChange, PhaseReport, ProjectTests, ReviewReport, ReviewState, Spend,
};
use serde::Serialize;

use super::section::{Section, has_started, listed};
use crate::{exit::Exit, lines, markdown};

/// A longer list of files, commits or checks ends with a count of the rest.
const MOST_ITEMS: usize = 40;

#[derive(Default)]
pub struct Account<'a> {
    /// None while the run has not ended.
    pub exit: Option<Exit>,
    pub reason: &'a str,
    /// How to go on, where the reader is.
    pub next_step: Option<String>,
    /// With the final gate.
    pub phases: Vec<&'a PhaseReport>,
    pub review: Option<&'a ReviewReport>,
    pub tests: Option<&'a ProjectTests>,
    pub change: Option<&'a NetChange>,
    pub spend: Option<Spend>,
}

/// A heading and its list.
#[derive(Serialize)]
pub struct Block {
    pub title: String,
    pub items: Vec<String>,
}

impl Block {
    fn new(title: impl Into<String>, items: impl IntoIterator<Item = String>) -> Self {
        Self {
            title: title.into(),
            items: items.into_iter().collect(),
        }
    }

    fn shortened(mut self) -> Self {
        let rest = self.items.len().saturating_sub(MOST_ITEMS);
        if rest > 0 {
            self.items.truncate(MOST_ITEMS);
            self.items.push(format!("and {rest} more"));
        }
        self
    }

    fn markdown(&self) -> String {
        if self.items.is_empty() {
            return String::new();
        }
        let items = self.items.iter().map(|it| markdown::item(it));
        format!("\n### {}\n\n{}", self.title, String::from_iter(items))
    }

    /// For a terminal.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let items = self.items.iter().flat_map(|it| it.lines());
        let heading = (!self.items.is_empty()).then(|| self.title.clone());
        heading
            .into_iter()
            .chain(items.map(|it| format!("    {it}")))
    }
}

impl Account<'_> {
    pub fn verdict(&self) -> &'static str {
        match self.exit {
            None => "Not ended",
            Some(Exit::DONE) if self.concerns().is_empty() => "Finished",
            Some(Exit::DONE) => "Finished, with points for a person to look at",
            Some(Exit::NEEDS_PERSON) => "Blocked: it needs a person",
            Some(Exit::LIMIT) => "Stopped at a limit",
            Some(Exit::UNAVAILABLE) => "Stopped: the provider is unavailable",
            Some(exit) if exit.is_by_signal() => "Interrupted",
            Some(_) => "Failed",
        }
    }

    /// What no exit code can settle, the gravest first.
    fn concerns(&self) -> Vec<String> {
        let mut items = Vec::new();
        if let Some(report) = self.review {
            items.extend(report.review.lines());
            if matches!(report.state, ReviewState::Skipped | ReviewState::Unfinished) {
                items.push("No review of the work has come to its end.".into());
            }
        }
        let (checks, hints) = match self.change {
            Some(change) => (change.changed_checks.clone(), change.hints.clone()),
            None => (
                self.of_phases(|it| it.changed_checks.clone()),
                self.of_phases(|it| it.hints.clone()),
            ),
        };
        if !checks.is_empty() {
            items.push(format!(
                "Review these changed tests or checks: {}",
                listed(&checks)
            ));
        }
        items.extend(Hint::listed(&hints));
        items.extend(self.of_phases(left_by));
        let unchecked = self.of_phases(|it| {
            let has_changes = it.changed.as_ref().is_none_or(|files| !files.is_empty());
            let is_unchecked = it.state == PhaseState::Done && it.checks == 0 && has_changes;
            Vec::from_iter(is_unchecked.then(|| format!("\"{}\"", it.title)))
        });
        if !unchecked.is_empty() {
            items.push(format!(
                "No check of its own guards {}.",
                listed(&unchecked)
            ));
        }
        if let Some(tests) = self.tests.filter(|it| !it.passed_before) {
            items.push(format!(
                "The project's tests ({}) did not pass before the plan, so it was not held to them.",
                tests.command
            ));
        }
        items
    }

    fn of_phases<T>(&self, items: impl Fn(&PhaseReport) -> Vec<T>) -> Vec<T> {
        self.phases.iter().flat_map(|it| items(it)).collect()
    }

    pub fn for_a_person(&self) -> Block {
        let has_stopped = self.exit != Some(Exit::DONE);
        let next_step = self.next_step.clone().filter(|_| has_stopped);
        Block::new("For a person", self.concerns().into_iter().chain(next_step))
    }

    pub fn net_change(&self) -> Block {
        let files = self.change.map_or(&[][..], |it| &it.files);
        let sum = |side: fn(&FileDiff) -> usize| files.iter().map(side).sum::<usize>();
        let title = format!(
            "The change: {}, +{} -{}",
            lines::count(files.len(), "file"),
            sum(|it| it.added),
            sum(|it| it.removed)
        );
        let item = |file: &FileDiff| {
            let mut item = file.path.clone();
            if file.added + file.removed > 0 {
                item += &format!(" +{} -{}", file.added, file.removed);
            }
            if !file.notes.is_empty() {
                item += &format!(" ({})", file.notes.join(", "));
            }
            item
        };
        Block::new(title, files.iter().map(item)).shortened()
    }

    /// The commits, the checks and the retries.
    pub fn evidence(&self) -> [Block; 3] {
        let commits = match self.change {
            Some(change) => Vec::from_iter(
                change
                    .commits
                    .iter()
                    .map(|it| format!("{} {}", it.id, it.subject)),
            ),
            None => self.of_phases(|it| Vec::from_iter(it.commit.clone())),
        };
        let mut retries = self.of_phases(|it| {
            let times = lines::count(it.retries, "time");
            let item = format!("\"{}\" was tried afresh {times}.", it.title);
            Vec::from_iter((it.retries > 0).then_some(item))
        });
        if let Some(review) = self.review.filter(|it| it.fixes > 0) {
            let rounds = lines::count(review.fixes, "round");
            retries.push(format!("The review led to {rounds} of fixes."));
        }
        [
            Block::new("Commits", commits),
            self.checks(),
            Block::new("Retries", retries),
        ]
        .map(Block::shortened)
    }

    /// Only exit code 0 says that they all pass on the final tree.
    fn checks(&self) -> Block {
        let mut checks: Vec<(&String, bool)> = Vec::new();
        for phase in self.phases.iter().filter(|it| has_started(it)) {
            for command in &phase.check_commands {
                checks.retain(|(known, _)| *known != command);
                checks.push((command, phase.state == PhaseState::Done));
            }
        }
        let title = match self.exit {
            Some(Exit::DONE) => "Checks, on the final tree",
            _ => "Checks, as each phase left them",
        };
        let item = |(command, has_passed)| {
            let standing = if has_passed {
                "passed"
            } else {
                "not confirmed"
            };
            format!("{standing}: `{command}`")
        };
        Block::new(title, checks.into_iter().map(item))
    }

    fn sections(&self) -> impl Iterator<Item = Section> {
        let phases = self.phases.iter().map(|it| Section::of_phase(it));
        phases.chain(self.review.map(Section::of_review))
    }

    fn record(&self) -> impl Iterator<Item = Block> {
        [self.net_change()].into_iter().chain(self.evidence())
    }

    /// For a terminal, where the reason and the cost come last, on standard error.
    pub fn text(&self) -> String {
        let mut text = Vec::new();
        for block in [self.for_a_person()].into_iter().chain(self.record()) {
            text.extend(block.lines());
        }
        for section in self.sections() {
            text.push(section.heading());
            let parts = [&section.summary].into_iter().chain(&section.facts);
            text.extend(
                parts
                    .flat_map(|it| it.lines())
                    .map(|it| format!("    {it}")),
            );
        }
        text.join("\n")
    }

    /// How it ended, and what needs a person.
    pub fn markdown_lead(&self) -> String {
        let mut text = format!("## Coppice: {}\n", self.verdict());
        if let Some(exit) = self.exit.filter(|it| *it != Exit::DONE) {
            text += "\n";
            text += &markdown::item(&format!("Exit code {}: {}", exit.0, self.reason));
        }
        text + &self.for_a_person().markdown()
    }

    pub fn markdown(&self) -> String {
        let mut text = self.markdown_lead();
        let cost = Block::new("Cost", self.spend.as_ref().map(lines::spend));
        text.extend(self.record().chain([cost]).map(|it| it.markdown()));
        for section in self.sections() {
            let heading = format!("{}: {}", section.title, section.status);
            text += &format!("\n### {}\n", markdown::line(&heading));
            let spend = (section.spend.steps > 0).then(|| lines::spend(&section.spend));
            let parts = [&section.summary]
                .into_iter()
                .chain(&section.facts)
                .chain(&spend);
            let list = String::from_iter(
                parts
                    .filter(|it| !it.trim().is_empty())
                    .map(|it| markdown::item(it)),
            );
            if !list.is_empty() {
                text += &format!("\n{list}");
            }
        }
        text
    }
}

/// What a phase has left undone.
fn left_by(phase: &PhaseReport) -> Vec<String> {
    let mut items = Vec::new();
    if phase.is_unmerged {
        let title = &phase.title;
        items.push(format!(
            "The work of \"{title}\" is not merged, so it is no part of the change."
        ));
    }
    if phase.state == PhaseState::Done {
        let steps = phase.outstanding.iter();
        items.extend(steps.map(|step| format!("outstanding, for a person: {step}")));
    }
    items.extend(phase.uncommitted.iter().map(|path| {
        format!("not committed, since it or the code that it tests has changes that the run did not make: {path}")
    }));
    let denied = phase.denied.iter();
    items.extend(denied.map(|what| format!("denied by the sandbox: {what}")));
    items
}
