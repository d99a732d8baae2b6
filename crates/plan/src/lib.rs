//! Finds the phases of a Markdown plan ([`parse`]) and decides which runs next ([`Orchestrator`]).
//! Both are pure.

#![warn(missing_docs)]

mod assignment;
mod checks;
mod commits;
mod dependencies;
mod orchestrator;
mod outline;
mod parse;
mod series;
mod tags;
mod tracks;
mod words;

use serde::{Deserialize, Serialize};

pub use assignment::{Assignment, Outcome, Part, PhaseId, Progress, Site, Status};
pub use orchestrator::{Halt, Orchestrator, PhaseState, Schedule, TrackedPhase};
use parse::Cited;
pub use parse::{Sources, parse, sources};
pub use tracks::{Claim, Need, Opinion, Verdict, Wait, Write};
pub use words::asks_to_run;

/// Every line of a plan is in `shared` or in one phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What every subagent is given.
    pub shared: String,
    /// Why the text was divided as it was.
    pub basis: String,
    /// Empty for a document that is one task.
    pub phases: Vec<Phase>,
}

/// One phase of a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// Its heading, with its label.
    pub title: String,
    /// Where it starts, from 1.
    pub line: usize,
    /// Its Markdown, as the subagent is given it.
    pub body: String,
    /// The plan marks it as finished.
    pub done: bool,
    /// Commands that must pass before it counts as done.
    pub checks: Vec<String>,
    /// Steps that the plan leaves to a person.
    pub manual: Vec<String>,
    /// The commit message that the plan gives for it.
    pub commit: Option<String>,
    /// The titles of the phases that it waits for, if not just the one before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depends_on: Option<Vec<String>>,
}

/// Puts back the `known` value, unless `now` differs from what it was `before`.
fn unless_edited<T: Clone + PartialEq>(now: &mut T, before: &T, known: &T) {
    if now == before {
        now.clone_from(known);
    }
}

impl Phase {
    /// Makes it the `known` phase, with the edits that lead from `before` to what it is now.
    fn keep_only_edits(&mut self, before: &Self, known: &Self) {
        unless_edited(&mut self.title, &before.title, &known.title);
        unless_edited(&mut self.body, &before.body, &known.body);
        unless_edited(&mut self.done, &before.done, &known.done);
        unless_edited(&mut self.commit, &before.commit, &known.commit);
        unless_edited(&mut self.depends_on, &before.depends_on, &known.depends_on);
        for (now, before, known) in [
            (&mut self.checks, &before.checks, &known.checks),
            (&mut self.manual, &before.manual, &known.manual),
        ] {
            now.retain(|step| known.contains(step) || !before.contains(step));
            for step in known {
                if !before.contains(step) && !now.contains(step) {
                    now.push(step.clone());
                }
            }
        }
    }
}

impl Plan {
    /// The place of the phase that a person means by `name`: its own label, else its place from 1,
    /// else its title.
    pub fn find(&self, name: &str) -> Option<usize> {
        let name = name.trim().to_lowercase();
        let labelled = self
            .phases
            .iter()
            .position(|phase| words::label(&phase.title).is_some_and(|label| label.number == name));
        let placed = || {
            name.parse::<usize>()
                .ok()?
                .checked_sub(1)
                .filter(|at| *at < self.phases.len())
        };
        let titled = || {
            self.phases
                .iter()
                .position(|phase| name.len() > 2 && phase.title.to_lowercase().contains(&name))
        };
        labelled.or_else(placed).or_else(titled)
    }

    /// Every text in it, for masking secrets.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let phases = self.phases.iter_mut().flat_map(
            |Phase {
                 title,
                 body,
                 checks,
                 manual,
                 commit,
                 depends_on,
                 ..
             }| {
                [title, body]
                    .into_iter()
                    .chain(checks)
                    .chain(manual)
                    .chain(commit)
                    .chain(depends_on.iter_mut().flatten())
            },
        );
        phases.chain([&mut self.shared, &mut self.basis])
    }

    /// This plan with the edits that lead from `before` to `after`. How `before` differs from it
    /// does not count, since the model may have done that.
    pub fn with_edits(&self, before: &Self, mut after: Self) -> Self {
        if after == *before {
            return self.clone();
        }
        unless_edited(&mut after.shared, &before.shared, &self.shared);
        after.phases.retain(|phase| {
            let is_untouched = |at: usize| before.phases[at].body == phase.body;
            self.place_of(phase).is_some() || !before.place_of(phase).is_some_and(is_untouched)
        });
        for (at, known) in self.phases.iter().enumerate() {
            match (before.place_of(known), after.place_of(known)) {
                (None, None) => after
                    .phases
                    .insert(at.min(after.phases.len()), known.clone()),
                (Some(old), Some(new)) => {
                    after.phases[new].keep_only_edits(&before.phases[old], known)
                }
                _ => {}
            }
        }
        after
    }

    /// Where this plan has a phase of another version of it.
    pub fn place_of(&self, phase: &Phase) -> Option<usize> {
        let place = |is_it: &dyn Fn(&Phase) -> bool| self.phases.iter().position(is_it);
        place(&|other| other.title == phase.title)
            .or_else(|| place(&|other| other.same_title(phase)))
    }

    /// What a person's revision changes, a line for each difference.
    pub fn changes_to(&self, revised: &Self) -> Vec<String> {
        let twin =
            |plan: &Self, phase: &Phase| plan.place_of(phase).map(|at| plan.phases[at].clone());
        let removed = self
            .phases
            .iter()
            .filter(|phase| twin(revised, phase).is_none());
        let mut changes: Vec<String> = removed
            .map(|phase| format!("removed: {}", phase.title))
            .collect();
        for phase in &revised.phases {
            changes.extend(match twin(self, phase) {
                None => Some(format!("added: {}", phase.title)),
                Some(old) if old.checks != phase.checks => Some(format!(
                    "checks changed from {:?} to {:?}: {}",
                    old.checks, phase.checks, phase.title
                )),
                Some(old) if !old.done && phase.done => {
                    Some(format!("now marked done: {}", phase.title))
                }
                Some(old) => (old.body.trim() != phase.body.trim())
                    .then(|| format!("changed: {}", phase.title)),
            });
        }
        changes.extend(
            (self.shared != revised.shared).then(|| "changed: the text outside the phases".into()),
        );
        changes
    }

    /// A plan of one phase.
    pub fn single(title: &str, body: &str) -> Self {
        let phase = Phase {
            title: title.into(),
            line: 1,
            body: body.into(),
            ..Phase::default()
        };
        Self {
            shared: String::new(),
            basis: "one task".into(),
            phases: vec![phase],
        }
    }
}

impl Phase {
    /// Marking a phase as done, or numbering it anew, does not make it another.
    pub(crate) fn same_title(&self, other: &Self) -> bool {
        self.title == other.title
            || words::essence(&self.title)
                .is_some_and(|ours| Some(ours) == words::essence(&other.title))
    }
}

/// A plan as a model has written it, without the code fence that some put around the whole.
pub fn without_fence(reply: &str) -> &str {
    let opened = reply.trim().strip_prefix("```");
    let inside = opened.and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    inside.unwrap_or(reply).trim()
}
