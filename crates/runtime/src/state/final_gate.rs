//! The checks around a whole plan: the project's own tests before it, and every check after it.

use coppice_plan::{Assignment, Outcome, PhaseId, PhaseState, Site, Status};

use super::{RunAction, RunState};
use crate::{
    Ending, JobKind, ProjectTests, prompt,
    record::{Joined, PhaseOrder},
};

/// No phase has this id, since theirs count from 1.
pub(crate) const ID: PhaseId = PhaseId(0);
pub(super) const TITLE: &str = "Final gate";

#[derive(Clone, Debug, Default)]
pub(super) struct FinalGate {
    /// Whether the project's tests passed before the first phase, once that is known.
    pub tests_passed: Option<bool>,
    /// The checks that have passed on the tree as it is now.
    pub passed: Vec<String>,
    /// How it has ended, since the job was last taken up.
    pub outcome: Option<Outcome>,
    /// How many of its subagents have asked the model, since one last finished and committed.
    pub attempts: usize,
}

impl FinalGate {
    /// `is_last` says that it came after the last phase.
    pub fn join(&mut self, order: &PhaseOrder, joined: &Joined, is_last: bool) {
        let Joined { outcome, work, .. } = joined;
        let site = order.assignment.site;
        let is_done = outcome.status == Status::Done;
        self.passed.clear();
        match site {
            // It was cut off.
            Site::Baseline if outcome.status == Status::PartialResumable => {}
            Site::Baseline => self.tests_passed = Some(is_done),
            Site::Gate | Site::Fix => {
                self.attempts += usize::from(work.tally.steps > 0);
                if is_done {
                    self.attempts = 0;
                }
                self.outcome = is_last.then(|| outcome.clone());
            }
            _ if is_done && site != Site::Worktree => self.passed.clone_from(&order.checks),
            _ => {}
        }
    }
}

impl RunState {
    pub(super) fn assignment(
        &self,
        site: Site,
        label: &str,
        title: &str,
        body: String,
    ) -> Assignment {
        Assignment {
            id: ID,
            phase: self.orchestrator.phases().count(),
            label: label.into(),
            title: title.into(),
            body,
            attempt: self.gate.attempts,
            completes_phase: true,
            site,
            follows: None,
        }
    }

    /// The run of the project's tests, if that is still to come before the first phase.
    pub(super) fn baseline(&self) -> Option<Assignment> {
        self.job.as_ref()?.tests.as_ref()?;
        let is_due = self.gate.tests_passed.is_none() && self.ended.is_empty();
        let title = "The project's tests, before the plan";
        is_due.then(|| self.assignment(Site::Baseline, "-baseline", title, String::new()))
    }

    /// The gate, unless its checks are known to pass on the final tree, or the end that it has come to.
    pub(super) fn next_for_gate(&self) -> Option<RunAction> {
        let job = self.job.as_ref()?;
        if let Some(outcome) = &self.gate.outcome {
            let why = format!("the final gate did not pass: {}", outcome.summary);
            return (outcome.status != Status::Done)
                .then_some(RunAction::Stop(Ending::NeedsPerson(why)));
        }
        let has_passed = |check: &String| self.gate.passed.contains(check);
        let needs_checks = job.kind == JobKind::Plan && !self.final_checks().iter().all(has_passed);
        // Work outside the phases may have left something to commit.
        if !needs_checks
            && self.work_of(ID).tally.steps == 0
            && self.uncommitted_phases().is_empty()
        {
            return None;
        }
        let mut body = prompt!("final-gate").to_owned();
        for tracked in self.orchestrator.phases() {
            let checks = tracked.phase.checks.iter();
            let checks = checks.filter(|_| tracked.state == PhaseState::Done);
            body.extend(checks.map(|it| format!("\n- `{it}` is of \"{}\".", tracked.phase.title)));
        }
        let gate = self.assignment(Site::Gate, "-gate", TITLE, body);
        Some(RunAction::Start(vec![gate]))
    }

    /// The phases that were done before `--commit` was given. The gate commits their work.
    pub fn uncommitted_phases(&self) -> Vec<PhaseId> {
        let commits = self.job.as_ref().is_some_and(|job| job.commit);
        let done = self
            .orchestrator
            .phases()
            .filter(|it| commits && it.state == PhaseState::Done);
        done.map(|it| it.id)
            .filter(|id| self.work_of(*id).commit.is_none())
            .collect()
    }

    /// Whether an assignment is the gate, and has work to commit even if it asks no model.
    pub fn has_earlier_work(&self, assignment: &Assignment) -> bool {
        assignment.site == Site::Gate
            && (self.gate.attempts > 0 || !self.uncommitted_phases().is_empty())
    }

    /// Each distinct check of the phases that are done, and the project's tests if they passed before.
    pub fn final_checks(&self) -> Vec<String> {
        let Some(job) = &self.job else {
            return Vec::new();
        };
        let phases = self.orchestrator.phases();
        let done = Vec::from_iter(phases.filter(|it| it.state == PhaseState::Done));
        let tests = job
            .tests
            .iter()
            .filter(|_| self.gate.tests_passed == Some(true));
        let shared = job.verify.iter().chain(tests).filter(|_| !done.is_empty());
        let mut checks = Vec::new();
        for check in done.iter().flat_map(|it| &it.phase.checks).chain(shared) {
            if !checks.contains(check) {
                checks.push(check.clone());
            }
        }
        checks
    }

    pub fn project_tests(&self) -> Option<ProjectTests> {
        Some(ProjectTests {
            command: self.job.as_ref()?.tests.clone()?,
            passed_before: self.gate.tests_passed?,
        })
    }
}
