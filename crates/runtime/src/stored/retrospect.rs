//! What each phase of a stored run did, for someone who comes back to it.

use std::{collections::BTreeMap, ops::ControlFlow};

use coppice_journal::{ConversationId, RunFolder};
use coppice_plan::PhaseId;
use jiff::Timestamp;

use super::{StoredRun, Visit};
use crate::{
    PhaseReport, ProjectTests, Result, ReviewReport, Spend,
    activity::Activity,
    record::Work,
    state::{GATE_ID, RunState},
};

/// A whole run, looked back on.
pub struct Retrospect {
    /// What it cost.
    pub spend: Spend,
    /// The phases and the final gates of all of its jobs.
    pub phases: Vec<StoredPhase>,
    /// What the reviews of each job came to, with the reviewers' conversations.
    pub reviews: Vec<(ReviewReport, Vec<ConversationId>)>,
    /// The project's own tests, if its last job has run them.
    pub tests: Option<ProjectTests>,
}

/// One phase, with what its subagents left behind.
pub struct StoredPhase {
    /// What became of it.
    pub report: PhaseReport,
    /// Its subagents, oldest first.
    pub attempts: Vec<StoredAttempt>,
    /// The start and the end of each stretch of their work.
    pub spans: Vec<(Timestamp, Timestamp)>,
    /// The text of its handoff files.
    pub handoff: String,
}

/// What one subagent of a phase did.
pub struct StoredAttempt {
    /// Its conversation.
    pub id: ConversationId,
    /// Its title, which says whether it is a later attempt or a merge.
    pub label: String,
    /// What it changed, as a unified diff with secrets masked. A stored diff that cannot be read is
    /// replaced by a line that says so.
    pub diff: String,
}

/// A subagent of a phase.
pub(super) struct Attempt {
    pub id: ConversationId,
    pub phase: PhaseId,
    pub label: String,
    pub handoff_name: String,
}

impl StoredRun {
    /// Walks the run as [`Self::walk`] does, and then says what each phase did.
    pub fn look_back(
        &self,
        mut visit: impl FnMut(Visit) -> Result<ControlFlow<()>>,
    ) -> Result<Retrospect> {
        let walked = self.walk_all(&mut visit)?;
        let phases = walked.phases.into_iter();
        let stored = |(report, attempts): (PhaseReport, Vec<Attempt>)| {
            StoredPhase::of(report, &attempts, &self.folder, &walked.handoffs)
        };
        Ok(Retrospect {
            reviews: walked.reviews,
            tests: walked.tests,
            spend: walked.tally.spend(),
            phases: phases.map(stored).collect(),
        })
    }
}

/// Shares a job's subagents out among its phases. `unjoined` has the work of those still open.
pub(super) fn phases_of_job<'a>(
    state: &RunState,
    attempts: Vec<Attempt>,
    unjoined: impl Fn(&ConversationId) -> Option<&'a Work>,
) -> Vec<(PhaseReport, Vec<Attempt>)> {
    let mut open = BTreeMap::new();
    let mut by_phase: BTreeMap<_, Vec<Attempt>> = BTreeMap::new();
    for attempt in attempts {
        let phase = attempt.phase;
        open.extend(unjoined(&attempt.id).map(|work| (phase, work.clone())));
        by_phase.entry(phase).or_default().push(attempt);
    }
    let ids = state.orchestrator.phases().map(|it| it.id).chain([GATE_ID]);
    let attempts = ids.map(|id| by_phase.remove(&id).unwrap_or_default());
    let reports = state.reports(&open).into_iter().chain(state.gate_report());
    reports.zip(attempts).collect()
}

impl StoredPhase {
    fn of(
        report: PhaseReport,
        attempts: &[Attempt],
        folder: &RunFolder,
        handoffs: &BTreeMap<String, String>,
    ) -> Self {
        let mut spans = Vec::new();
        let mut stored = Vec::new();
        for attempt in attempts {
            let activity = Activity::read(folder, &attempt.id).unwrap_or_else(|error| Activity {
                spans: Vec::new(),
                diff: format!("{error}\n"),
            });
            spans.extend(activity.spans);
            stored.push(StoredAttempt {
                id: attempt.id.clone(),
                label: attempt.label.clone(),
                diff: activity.diff,
            });
        }
        let mut names = Vec::from_iter(attempts.iter().map(|it| &it.handoff_name));
        names.dedup();
        let texts = names.into_iter().filter_map(|name| handoffs.get(name));
        Self {
            report,
            attempts: stored,
            spans,
            handoff: Vec::from_iter(texts.map(String::as_str)).join("\n"),
        }
    }
}
