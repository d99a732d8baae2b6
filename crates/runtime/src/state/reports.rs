//! What became of each phase and of the final gate, for front ends.

use std::collections::BTreeMap;

use coppice_plan::{Phase, PhaseId, PhaseState, Site, Status, TrackedPhase};

use super::{RunState, final_gate, run::PhaseNotes};
use crate::{
    PhaseReport,
    check_files::FileRole,
    record::{Changed, Purpose, Work},
};

impl RunState {
    /// `open` holds the work so far of each phase whose subagent has not ended.
    pub fn reports(&self, open: &BTreeMap<PhaseId, Work>) -> Vec<PhaseReport> {
        self.reports_of(self.orchestrator.phases(), open)
    }

    /// What became of the final gate, if it has come to an end.
    pub fn gate_report(&self) -> Option<PhaseReport> {
        let outcome = self.gate.outcome.as_ref()?;
        let phase = Phase {
            title: final_gate::TITLE.into(),
            ..Phase::default()
        };
        let state = match outcome.status {
            Status::Done => PhaseState::Done,
            _ => PhaseState::Unfinished,
        };
        let tracked = TrackedPhase {
            id: final_gate::ID,
            phase: &phase,
            state,
            summary: Some(&outcome.summary),
        };
        let report = self
            .reports_of([tracked].into_iter(), &BTreeMap::new())
            .pop()?;
        let check_commands = self.final_checks();
        Some(PhaseReport {
            checks: check_commands.len(),
            check_commands,
            ..report
        })
    }

    /// The checks of every phase, done or not.
    pub fn all_checks(&self) -> Vec<String> {
        let own = self.orchestrator.phases().flat_map(|it| &it.phase.checks);
        let shared = self.job.iter().flat_map(|job| &job.verify);
        own.chain(shared).cloned().collect()
    }

    fn reports_of<'a>(
        &self,
        phases: impl Iterator<Item = TrackedPhase<'a>>,
        open: &BTreeMap<PhaseId, Work>,
    ) -> Vec<PhaseReport> {
        let shared_checks = self.job.as_ref().map_or(&[][..], |job| &job.verify);
        // A phase may change the script of a later one's check.
        let all_checks = self.all_checks();
        let is_check = |change: &&Changed| {
            change.before.is_some() && FileRole::of(&change.path, &all_checks).judges_the_work()
        };
        let report = |TrackedPhase {
                          id,
                          phase,
                          mut state,
                          summary,
                      }: TrackedPhase| {
            let PhaseNotes {
                mut work,
                status,
                handoff,
                hints,
                retries,
                mut site,
                ..
            } = self.phases.get(&id).cloned().unwrap_or_default();
            let order = self
                .open
                .values()
                .filter_map(Purpose::phase)
                .find(|it| it.assignment.id == id);
            let may_wait = order.is_some_and(|it| it.assignment.follows.is_some());
            if let Some(more) = open
                .get(&id)
                .filter(|it| !may_wait || it.tally.requests > 0)
            {
                work.add(more);
                state = PhaseState::Unfinished;
                site = order.map_or(site, |it| it.assignment.site);
            }
            let changed = work
                .net_changes()
                .map(|change| change.path.clone())
                .collect();
            PhaseReport {
                title: phase.title.clone(),
                state,
                status,
                checks: phase.checks.len() + shared_checks.len(),
                check_commands: [&phase.checks, shared_checks].concat(),
                retries,
                is_unmerged: site == Site::Worktree && !work.changed.is_empty(),
                summary: summary.map(Into::into),
                handoff,
                changed: (!work.is_incomplete).then_some(changed),
                changed_checks: work
                    .net_changes()
                    .filter(is_check)
                    .map(|change| change.path.clone())
                    .collect(),
                hints,
                outstanding: phase.manual.clone(),
                denied: work.denied.iter().cloned().collect(),
                commit: work
                    .commit
                    .as_ref()
                    .and_then(|commit| commit.message.clone()),
                uncommitted: work.commit.map(|commit| commit.left).unwrap_or_default(),
                spend: work.tally.spend(),
            }
        };
        phases.map(report).collect()
    }
}
