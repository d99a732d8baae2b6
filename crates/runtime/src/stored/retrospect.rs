//! What each phase of a stored run did, for someone who comes back to it.

use std::{collections::BTreeMap, ops::ControlFlow};

use coppice_journal::{ConversationId, RunFolder};
use coppice_plan::{Assignment, Site};
use jiff::Timestamp;

use super::{StoredRun, Visit};
use crate::{
    PhaseReport, Result, ReviewReport, Spend,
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
}

/// One phase, with what its subagents left behind.
pub struct StoredPhase {
    /// What became of it.
    pub report: PhaseReport,
    /// Its subagents, oldest first.
    pub conversations: Vec<ConversationId>,
    /// The start and the end of each stretch of their work.
    pub spans: Vec<(Timestamp, Timestamp)>,
    /// What the phase's subagents changed, as unified diffs with secrets masked. A stored diff that
    /// cannot be read is replaced by a line that says so.
    pub diff: String,
    /// The text of its handoff files.
    pub handoff: String,
}

/// A subagent of a phase.
pub(super) struct Attempt {
    pub id: ConversationId,
    pub assignment: Assignment,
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
        let phase = attempt.assignment.id;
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
        let (mut in_checkout, mut in_worktree) = (String::new(), String::new());
        for attempt in attempts {
            let activity = Activity::read(folder, &attempt.id).unwrap_or_else(|error| Activity {
                spans: Vec::new(),
                diff: format!("{error}\n"),
            });
            spans.extend(activity.spans);
            match attempt.assignment.site {
                Site::Worktree => in_worktree += &activity.diff,
                _ => in_checkout += &activity.diff,
            }
        }
        let mut names = Vec::from_iter(attempts.iter().map(|it| &it.handoff_name));
        names.dedup();
        let texts = names.into_iter().filter_map(|name| handoffs.get(name));
        Self {
            report,
            conversations: attempts.iter().map(|it| it.id.clone()).collect(),
            spans,
            // A merge makes the worktree's changes again.
            diff: if in_checkout.is_empty() {
                in_worktree
            } else {
                in_checkout
            },
            handoff: Vec::from_iter(texts.map(String::as_str)).join("\n"),
        }
    }
}
