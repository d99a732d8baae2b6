//! What a report leads with: how the run ended, and what each phase did.

use std::collections::BTreeMap;

use coppice_journal::{ConversationId, Meta};
use coppice_plan::PhaseState;
use coppice_runtime::{Retrospect, ReviewState, Runs, StoredPhase, Visit, record::Record};
use serde::Serialize;

use super::{texts::legible, timeline::Timeline};
use crate::{exit::Exit, lines, outcome::Section, terminal};

#[derive(Serialize)]
pub struct Outcome {
    verdict: &'static str,
    exit: Option<u8>,
    reason: Option<String>,
    phases: Vec<Phase>,
}

#[derive(Serialize)]
struct Phase {
    title: String,
    state: PhaseState,
    status: String,
    summary: String,
    remarks: Vec<String>,
    spend: String,
    checks: Vec<Check>,
    diff: String,
    handoff: String,
    conversations: Vec<usize>,
    /// When each of its subagents worked, in milliseconds since 1970.
    spans: Vec<(i64, i64)>,
}

#[derive(Clone, Serialize)]
struct Check {
    command: String,
    has_passed: bool,
    output: u32,
}

/// The checks that each conversation ran.
#[derive(Default)]
pub struct Checks(BTreeMap<ConversationId, Vec<Check>>);

impl Checks {
    pub fn add(&mut self, visit: &Visit) {
        if let Record::Check {
            command,
            kept,
            failure,
            ..
        } = visit.record
        {
            let checks = self.0.entry(visit.state.id.clone()).or_default();
            checks.push(Check {
                command: legible(command),
                has_passed: failure.is_none(),
                output: kept.0,
            });
        }
    }
}

impl Outcome {
    pub fn of(
        meta: &Meta,
        Retrospect {
            mut phases,
            reviews,
            ..
        }: Retrospect,
        checks: &Checks,
        timeline: &Timeline,
    ) -> Self {
        // Changes are logged when a phase ends or pauses, and a killed one has done neither.
        for phase in phases.iter_mut().filter(|_| meta.exit.is_none()) {
            if phase.report.state == PhaseState::Unfinished {
                phase.report.changed = None;
            }
        }
        // That the user left says nothing of how the work went.
        let was_left = meta.exit == Some(Exit::DONE.0) && Runs::is_chat(meta);
        let phases = phases.iter().map(|it| Phase::of(it, checks, timeline));
        let reviews = reviews.iter().map(|(report, reviewers)| {
            let state = match report.state {
                ReviewState::Passed => PhaseState::Done,
                ReviewState::Skipped => PhaseState::Skipped,
                ReviewState::Unfinished | ReviewState::MustFix => PhaseState::Unfinished,
            };
            Phase::new(&Section::of_review(report), state, reviewers, timeline)
        });
        Self {
            verdict: match meta.exit.map(Exit) {
                None => "Not ended: it is still running, or was killed",
                Some(Exit::DONE) if was_left => "A conversation",
                Some(Exit::DONE) => "Finished",
                Some(Exit::NEEDS_PERSON) => "Blocked: it needs a person",
                Some(Exit::LIMIT) => "Stopped at a limit",
                Some(exit) if exit.is_by_signal() => "Interrupted",
                Some(_) => "Failed",
            },
            exit: meta.exit.filter(|_| !was_left),
            reason: meta.reason.as_deref().map(legible),
            phases: phases.chain(reviews).collect(),
        }
    }
}

impl Phase {
    fn new(
        section: &Section,
        state: PhaseState,
        conversations: &[ConversationId],
        timeline: &Timeline,
    ) -> Self {
        let numbers = conversations
            .iter()
            .flat_map(|id| timeline.number_of(&id.to_string()));
        Self {
            title: legible(&section.title),
            state,
            status: section.status.clone(),
            summary: legible(&section.summary),
            remarks: section.facts.iter().map(|it| legible(it)).collect(),
            spend: lines::spend(&section.spend),
            conversations: numbers.collect(),
            checks: Vec::new(),
            diff: String::new(),
            handoff: String::new(),
            spans: Vec::new(),
        }
    }

    fn of(phase: &StoredPhase, checks: &Checks, timeline: &Timeline) -> Self {
        let section = Section::of_phase(&phase.report);
        let checks = phase.conversations.iter().filter_map(|id| checks.0.get(id));
        let spans = phase.spans.iter();
        Self {
            checks: checks.flatten().cloned().collect(),
            // An escape code in a file is part of the change.
            diff: terminal::harmless(&phase.diff).into(),
            handoff: legible(&phase.handoff),
            spans: Vec::from_iter(spans.map(|it| (it.0.as_millisecond(), it.1.as_millisecond()))),
            ..Self::new(&section, phase.report.state, &phase.conversations, timeline)
        }
    }
}
