//! The fold of the run's own log: its job, its phases, and which conversations are open.

use std::collections::{BTreeMap, BTreeSet};

use coppice_journal::ConversationId;
use coppice_plan::{
    Assignment, Orchestrator, Outcome, PhaseId, PhaseState, Schedule, Status, TrackedPhase,
};

use super::{Inheritance, Tally, conversation::inconsistent};
use crate::{
    Ending, Job, PhaseReport, Result,
    check_files::FileRole,
    record::{Changed, Joined, Purpose, RunRecord, Stop, Work},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct RunState {
    pub job: Option<Job>,
    pub is_job_running: bool,
    pub orchestrator: Orchestrator,
    /// The conversations that have started and not ended.
    pub open: BTreeMap<ConversationId, Purpose>,
    pub started: usize,
    pub chats: usize,
    /// Of this log, and of the conversations that have ended.
    pub tally: Tally,
    pub inherited: Inheritance,
    /// The text of each handoff file, as the last conversation that wrote it left it.
    pub handoffs: BTreeMap<String, String>,
    /// Each subagent of this job that has ended, oldest first.
    pub ended: Vec<(Purpose, Outcome)>,
    /// Files that had uncommitted changes which the run did not make.
    pub foreign: BTreeSet<String>,
    phases: BTreeMap<PhaseId, PhaseNotes>,
    /// How the job ends, although its last phase could be resumed.
    stop: Option<Ending>,
}

/// What the subagents of one phase that have ended did.
#[derive(Clone, Debug, Default)]
struct PhaseNotes {
    work: Work,
    status: Option<Status>,
    handoff: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum RunAction {
    Start(Assignment),
    /// Drive this conversation to its end, and join it.
    Drive(ConversationId),
    Stop(Ending),
}

impl RunState {
    pub fn apply(&mut self, record: RunRecord) -> Result<()> {
        self.tally.records += 1;
        match record {
            RunRecord::Job { job, phases } => {
                if !job.revises {
                    self.phases.clear();
                    self.ended.clear();
                    self.foreign.clear();
                }
                self.orchestrator
                    .adopt(&job.plan, &phases, job.chosen.as_deref());
                self.job = Some(job);
                self.is_job_running = true;
                self.stop = None;
            }
            RunRecord::JobEnded {} => self.is_job_running = false,
            RunRecord::Uncommitted { paths } => self.foreign.extend(paths),
            RunRecord::Started { id, purpose } => {
                self.started += 1;
                self.chats += usize::from(purpose.is_chat());
                self.open.insert(id, purpose);
            }
            RunRecord::Joined(joined) => self.join(*joined)?,
        }
        Ok(())
    }

    fn join(&mut self, joined: Joined) -> Result<()> {
        let purpose = self
            .open
            .remove(&joined.id)
            .ok_or_else(|| inconsistent("what is joined was not started"))?;
        self.tally += joined.work.tally;
        self.inherited.merge(&joined.inherited);
        self.handoffs
            .insert(joined.handoff_name.clone(), joined.handoff);
        let Some(order) = purpose.phase() else {
            return Ok(());
        };
        let notes = self.phases.entry(order.assignment.id).or_default();
        notes.work.add(&joined.work);
        notes.status = Some(joined.outcome.status);
        notes.handoff = Some(joined.handoff_name);
        self.orchestrator
            .report(order.assignment.id, &joined.outcome);
        self.stop = joined.stop.map(|stop| match stop {
            Stop::ChecksFailed => Ending::CheckFailed(self.title_of(order.assignment.id)),
            Stop::Halted(why) => Ending::NeedsPerson(why),
        });
        self.ended.push((purpose, joined.outcome));
        Ok(())
    }

    /// What comes next in the job.
    pub fn next(&self) -> RunAction {
        if let Some((id, _)) = self.open.iter().find(|(_, purpose)| !purpose.is_chat()) {
            return RunAction::Drive(id.clone());
        }
        if let Some(ending) = &self.stop {
            return RunAction::Stop(ending.clone());
        }
        match self.orchestrator.next() {
            Schedule::Run(assignment) => RunAction::Start(assignment),
            Schedule::Halt(halt) => RunAction::Stop(Ending::NeedsPerson(halt.to_string())),
            Schedule::Finish => RunAction::Stop(Ending::Done),
        }
    }

    /// The record that takes up a job, with the decision of which phase is which.
    pub fn job_record(&self, job: Job) -> RunRecord {
        let phases = if job.revises {
            self.orchestrator.revised_ids(&job.plan)
        } else {
            self.orchestrator.new_ids(&job.plan)
        };
        RunRecord::Job { job, phases }
    }

    /// The record of those among git's uncommitted files that are news, and are not the run's own
    /// work. `open` is the work of the conversation that has not ended.
    pub fn uncommitted_record(
        &self,
        mut paths: Vec<String>,
        open: Option<&Work>,
    ) -> Option<RunRecord> {
        let works = || self.phases.values().map(|notes| &notes.work).chain(open);
        let is_own = |path: &String| {
            let is_its_own = |work: &Work| work.changed.get(path).is_some_and(|it| !it.is_shared);
            works().any(|work| work.commit.is_none() && is_its_own(work))
        };
        paths.retain(|path| !is_own(path) && !self.foreign.contains(path));
        (!paths.is_empty()).then_some(RunRecord::Uncommitted { paths })
    }

    pub fn title_of(&self, id: PhaseId) -> String {
        let tracked = self.orchestrator.phases().find(|tracked| tracked.id == id);
        tracked
            .map(|tracked| tracked.phase.title.clone())
            .unwrap_or_default()
    }

    /// What the subagents of a phase that have ended did.
    pub fn work_of(&self, id: PhaseId) -> Work {
        self.phases
            .get(&id)
            .map(|notes| notes.work.clone())
            .unwrap_or_default()
    }

    /// Every file that some phase of the job has changed.
    pub fn changed_paths(&self) -> impl Iterator<Item = &String> {
        self.phases
            .values()
            .flat_map(|notes| notes.work.changed.keys())
    }

    /// What the finished phases changed, in the files that no unfinished one has changed since.
    pub fn finished_changes(&self) -> Vec<Changed> {
        let mut net = Work::default();
        for tracked in self.orchestrator.phases() {
            let changes = self.work_of(tracked.id).changed;
            if tracked.state == PhaseState::Done {
                net.add_changes(changes.into_values());
            } else {
                net.changed.retain(|path, _| !changes.contains_key(path));
            }
        }
        net.changed
            .into_values()
            .filter(|change| change.before != change.after)
            .collect()
    }

    /// `open` holds the work so far of each phase whose subagent has not ended.
    pub fn reports(&self, open: &BTreeMap<PhaseId, Work>) -> Vec<PhaseReport> {
        let shared_checks = self.job.as_ref().map_or(&[][..], |job| &job.verify);
        // A phase may change the script of a later one's check.
        let own_checks = self
            .orchestrator
            .phases()
            .flat_map(|tracked| &tracked.phase.checks);
        let all_checks: Vec<String> = own_checks.chain(shared_checks).cloned().collect();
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
            } = self.phases.get(&id).cloned().unwrap_or_default();
            if let Some(more) = open.get(&id) {
                work.add(more);
                state = PhaseState::Unfinished;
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
                summary: summary.map(Into::into),
                handoff,
                changed: (!work.is_incomplete).then_some(changed),
                changed_checks: work
                    .net_changes()
                    .filter(is_check)
                    .map(|change| change.path.clone())
                    .collect(),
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
        self.orchestrator.phases().map(report).collect()
    }
}
