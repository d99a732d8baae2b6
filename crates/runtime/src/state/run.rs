//! The fold of the run's own log: its job, its phases, and which conversations are open.

use std::collections::{BTreeMap, BTreeSet};

use coppice_journal::ConversationId;
use coppice_plan::{
    Assignment, Orchestrator, Outcome, PhaseId, PhaseState, Schedule, Site, Status, Verdict,
};
use coppice_tools::Finish;

use super::{
    Inheritance, Tally,
    conversation::inconsistent,
    final_gate::{self, FinalGate},
    reviews::Reviews,
    tracks::Tracks,
};
use crate::{
    Ending, Hint, Job, Result,
    record::{
        Adviser, Changed, Joined, PhaseOrder, Purpose, RunRecord, Stop, Subject, Tries, Work,
    },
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
    pub(super) gate: FinalGate,
    pub reviews: Reviews,
    pub tracks: Tracks,
    /// What the job's subagents have done in the checkout, in the order in which they did it.
    pub(super) in_checkout: Work,
    pub(super) phases: BTreeMap<PhaseId, PhaseNotes>,
    /// How many subagents have failed at each phase, since the job was last taken up.
    failed_tries: BTreeMap<PhaseId, usize>,
    /// How the job ends, although its last phase could be resumed.
    stop: Option<Ending>,
    /// An ending from a phase in a worktree, which ends the job once no other phase can go on.
    later_stop: Option<Ending>,
}

/// What the subagents of one phase that have ended did.
#[derive(Clone, Debug, Default)]
pub(super) struct PhaseNotes {
    pub work: Work,
    /// What they did in the checkout, as opposed to a worktree.
    in_checkout: Work,
    pub hints: Vec<Hint>,
    /// Whether the last of them has used up a try.
    has_failed: bool,
    pub retries: usize,
    /// Where the last of them worked.
    pub site: Site,
    pub status: Option<Status>,
    pub handoff: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum RunAction {
    Start(Vec<Assignment>),
    /// Start a reviewer on this work, or on its next part.
    Review(Subject),
    /// Ask which phases can run side by side.
    Consult(Adviser),
    /// Record what has come of that.
    Decide(Verdict),
    /// Drive these conversations to their ends, and join them in this order.
    Drive(Vec<ConversationId>),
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
                    self.gate = FinalGate::default();
                    self.in_checkout = Work::default();
                }
                self.reviews.take_job(&job);
                // Anybody may have changed the tree while the job was stopped.
                self.gate.passed.clear();
                self.gate.outcome = None;
                self.failed_tries.clear();
                self.orchestrator
                    .adopt(&job.plan, &phases, job.chosen.as_deref());
                let open = self.open_work();
                self.tracks.take_job(self.job.as_ref(), &job, open);
                self.tracks
                    .verdict
                    .iter()
                    .for_each(|it| self.orchestrator.follow(it));
                self.job = Some(job);
                self.is_job_running = true;
                self.stop = None;
                self.later_stop = None;
            }
            RunRecord::Review(request) => {
                self.reviews.take_request(request);
                self.is_job_running = true;
                self.stop = None;
            }
            RunRecord::Tracks(verdict) => {
                if !verdict.fits(self.orchestrator.phases().count()) {
                    return Err(inconsistent("the tracks are not those of the plan"));
                }
                self.orchestrator.follow(&verdict);
                self.tracks.verdict = Some(verdict);
            }
            RunRecord::JobEnded {} => self.is_job_running = false,
            RunRecord::Uncommitted { paths } => self.foreign.extend(paths),
            RunRecord::Started { id, purpose } => {
                self.started += 1;
                self.chats += usize::from(purpose.is_chat());
                self.reviews.started += usize::from(purpose.is_review());
                self.tracks.started += usize::from(purpose.is_advice());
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
        if joined.stop == Some(Stop::NotBegun) {
            return Ok(());
        }
        self.handoffs
            .insert(joined.handoff_name.clone(), joined.handoff.clone());
        match &purpose {
            Purpose::Phase(order) => self.join_phase(order, joined),
            Purpose::Review(order) => self.stop = self.reviews.join_reviewer(order, joined),
            Purpose::Advice { .. } => self.tracks.join(joined),
            Purpose::Chat { .. } | Purpose::Task { .. } => {}
        }
        Ok(())
    }

    fn join_phase(&mut self, order: &PhaseOrder, joined: Joined) {
        let site = order.assignment.site;
        let subject = self.subject_of(&order.assignment);
        let notes = self.phases.entry(order.assignment.id).or_default();
        notes.work.add(&joined.work);
        if site != Site::Worktree {
            notes.in_checkout.add(&joined.work);
        }
        self.gate.join(order, &joined, subject == Subject::Plan);
        if site == Site::Baseline {
            return;
        }
        notes.site = site;
        notes.hints.clone_from(&joined.hints);
        notes.status = Some(joined.outcome.status);
        notes.handoff = Some(joined.handoff_name.clone());
        if joined.work.tally.steps > 0 && joined.work.commit.is_none() {
            // An earlier commit does not hold this work.
            notes.work.commit = None;
        }
        if site == Site::Gate {
            for id in self.uncommitted_phases() {
                self.phases
                    .entry(id)
                    .or_default()
                    .work
                    .commit
                    .clone_from(&joined.work.commit);
            }
        }
        if site != Site::Worktree {
            self.in_checkout.add(&joined.work);
        }
        self.ended
            .push((Purpose::Phase(order.clone()), joined.outcome.clone()));
        if site == Site::Fix {
            self.stop = self.reviews.join_fix(subject, order, &joined);
            return;
        }
        if site != Site::Gate || joined.work.tally.steps > 0 {
            self.reviews.note_work(site);
        }
        self.take_outcome(&order.assignment, joined);
    }

    fn take_outcome(&mut self, assignment: &Assignment, joined: Joined) {
        let has_failed = matches!(joined.stop, Some(Stop::ChecksFailed | Stop::Stuck(_)));
        self.phases.entry(assignment.id).or_default().has_failed = has_failed;
        if has_failed && self.tries(assignment).left > 0 {
            *self.failed_tries.entry(assignment.id).or_default() += 1;
            self.phases.entry(assignment.id).or_default().retries += 1;
            self.orchestrator.retry(assignment, &joined.outcome);
            self.gate.outcome = None;
            return;
        }
        self.orchestrator.report(assignment, &joined.outcome);
        let stop = joined.stop.and_then(|stop| match stop {
            Stop::ChecksFailed => Some(Ending::CheckFailed(self.title_of(assignment.id))),
            Stop::Stuck(why) | Stop::Halted(why) => Some(Ending::NeedsPerson(why)),
            Stop::Constrained | Stop::NotBegun => None,
        });
        if assignment.site != Site::Worktree {
            self.stop = stop;
        } else if stop.is_some() {
            self.orchestrator.set_aside(assignment.id);
            self.later_stop = self.later_stop.take().or(stop);
        }
    }

    /// Where an assignment stands among its phase's tries. A fix has its rounds instead.
    pub fn tries(&self, assignment: &Assignment) -> Tries {
        let Some(job) = self.job.as_ref().filter(|_| assignment.site != Site::Fix) else {
            return Tries::default();
        };
        let failed = self.failed_tries.get(&assignment.id).copied().unwrap_or(0);
        // Undo takes back all the parts of a phase together, and tells phases apart by their titles.
        let mut namesakes = job
            .plan
            .phases
            .iter()
            .filter(|it| it.title == assignment.title);
        let is_alone =
            assignment.label == assignment.id.0.to_string() && namesakes.nth(1).is_none();
        let notes = self.phases.get(&assignment.id);
        let has_left_changes = notes.is_some_and(|it| it.has_failed && !it.work.changed.is_empty());
        Tries {
            failed,
            left: job
                .tries
                .map_or(0, |all| all.get().saturating_sub(failed + 1)),
            may_start_over: failed > 0
                && has_left_changes
                && is_alone
                && matches!(assignment.site, Site::Checkout | Site::Worktree),
        }
    }

    /// The conversations of the phases that are being worked on or reviewed.
    pub fn open_phases(&self) -> Vec<ConversationId> {
        let phases = self.open.iter().filter(|(_, purpose)| !purpose.is_chat());
        phases.map(|(id, _)| id.clone()).collect()
    }

    /// What comes next in the job. Phases that run side by side are logged as started together, and
    /// joined in that order, so that the logs do not depend on which ends first.
    pub fn next(&self) -> RunAction {
        let open = self.open_phases();
        if !open.is_empty() {
            return RunAction::Drive(open);
        }
        if let Some(ending) = &self.stop {
            return RunAction::Stop(ending.clone());
        }
        if let Some(action) = self
            .next_for_request()
            .or_else(|| self.next_for_tracks())
            .or_else(|| self.next_for_phases())
        {
            return action;
        }
        let side_by_side = self.job.as_ref().map_or(1, Job::most_at_once);
        let ending = match self.orchestrator.next(side_by_side) {
            Schedule::Run(assignments) => {
                return RunAction::Start(self.baseline().map_or(assignments, |it| vec![it]));
            }
            Schedule::Halt(halt) => Ending::NeedsPerson(halt.to_string()),
            Schedule::Finish => match self.next_for_plan().filter(|_| self.later_stop.is_none()) {
                Some(action) => return action,
                None => Ending::Done,
            },
        };
        RunAction::Stop(self.later_stop.clone().unwrap_or(ending))
    }

    /// How a phase's work in its worktree ended.
    pub fn finish_in_worktree(&self, id: PhaseId) -> Option<Finish> {
        let is_it = |order: &PhaseOrder| {
            order.assignment.id == id && order.assignment.site == Site::Worktree
        };
        let (_, outcome) = self
            .ended
            .iter()
            .rfind(|(purpose, _)| purpose.phase().is_some_and(is_it))?;
        Some(Finish {
            commit: outcome.commit.clone(),
            ..Finish::new(outcome.status, &outcome.summary)
        })
    }

    /// The handoffs that a phase needs most, oldest first, if not simply the last subagent's: those
    /// of the phases that it waits for, or for a merge, of those that it is merged with.
    pub fn handoffs_for(&self, assignment: &Assignment) -> Option<Vec<String>> {
        let plan = &self.job.as_ref()?.plan;
        let places = match assignment.site {
            Site::Merge | Site::Repair => return Some(self.merged_beside(assignment.id)),
            Site::Fix if assignment.phase < plan.phases.len() => vec![assignment.phase],
            Site::Baseline | Site::Gate | Site::Fix => Vec::from_iter(0..plan.phases.len()),
            Site::Checkout
                if self.tracks.verdict.is_none()
                    && plan.phases.iter().all(|it| it.depends_on.is_none()) =>
            {
                return None;
            }
            Site::Checkout | Site::Worktree => {
                self.orchestrator.prerequisites(assignment.phase).into()
            }
        };
        let phases = self.orchestrator.phases().enumerate();
        let needed = phases.filter(|(at, _)| places.contains(at));
        Some(
            needed
                .filter_map(|(_, it)| self.phases.get(&it.id)?.handoff.clone())
                .collect(),
        )
    }

    /// Those that share a file with this phase come last.
    fn merged_beside(&self, id: PhaseId) -> Vec<String> {
        let orders = self
            .ended
            .iter()
            .filter_map(|(purpose, _)| Some((purpose, &purpose.phase()?.assignment)));
        let mut others: Vec<_> = orders
            .skip_while(|(_, it)| it.id != id)
            .filter(|(_, it)| it.id != id && it.site != Site::Worktree)
            .collect();
        let own = self.work_of(id).changed;
        others.sort_by_key(|(_, it)| {
            self.work_of(it.id)
                .changed
                .keys()
                .any(|path| own.contains_key(path))
        });
        others
            .into_iter()
            .map(|(purpose, _)| purpose.handoff_name())
            .collect()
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
        let is_own = |path: &String| {
            let phases = self
                .phases
                .values()
                .filter(|it| it.in_checkout.changed.contains_key(path));
            let is_its_own = |work: &Work| work.changed.get(path).is_some_and(|it| !it.is_shared);
            let mut works = phases.map(|notes| &notes.work).chain(open);
            works.any(|work| work.commit.is_none() && is_its_own(work))
        };
        paths.retain(|path| !is_own(path) && !self.foreign.contains(path));
        (!paths.is_empty()).then_some(RunRecord::Uncommitted { paths })
    }

    pub fn title_of(&self, id: PhaseId) -> String {
        let tracked = self.orchestrator.phases().find(|tracked| tracked.id == id);
        tracked
            .map_or(final_gate::TITLE, |tracked| &tracked.phase.title)
            .into()
    }

    /// What the subagents of a phase that have ended did.
    pub fn work_of(&self, id: PhaseId) -> Work {
        self.phases
            .get(&id)
            .map(|notes| notes.work.clone())
            .unwrap_or_default()
    }

    pub fn work_in_checkout(&self, id: PhaseId) -> Work {
        let notes = self.phases.get(&id);
        notes.map(|it| it.in_checkout.clone()).unwrap_or_default()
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
}
