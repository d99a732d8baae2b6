//! The loop over a job's phases.

use coppice_journal::ConversationId;
use coppice_plan::{Assignment, Site};
use coppice_workspace::Git;
use futures_util::future::join_all;

use super::{
    RunDriver, Services, conversation::ConversationDriver, gate::JobHistory, worktrees::blocking,
};
use crate::{
    Ending, Error, Event, Limit, Result, Share,
    briefing::Surroundings,
    error::invalid,
    record::{Inheritance, Opening, PhaseOrder, Purpose},
    state::RunAction,
};

/// The file that lists the labels of the phases which wait for other machines.
pub(super) const WAITING: &str = "waiting.json";

impl RunDriver {
    /// Runs the job that has been taken up, until it ends or a limit is reached.
    /// Time counts only if nobody is there to stop it.
    pub(super) async fn run_in_time(&mut self, share: &Share) -> Result<Ending> {
        self.start_spending();
        match self.agent.config()?.max_time.filter(|_| !self.is_chat) {
            Some(limit) => tokio::time::timeout(limit.0, self.run_job(share))
                .await
                .unwrap_or(Ok(Ending::Limit(Limit::Time))),
            None => self.run_job(share).await,
        }
    }

    async fn run_job(&mut self, share: &Share) -> Result<Ending> {
        if let Share::One(label) = share {
            return self.work_on(label).await;
        }
        loop {
            self.take_up_plan_edit().await?;
            match self.log.state.next() {
                RunAction::Start(first) if *share == Share::All => {
                    self.start_phases(self.round_from(first)).await?
                }
                RunAction::Start(assignments) => self.start_phases(assignments).await?,
                RunAction::Consult(adviser) => self.consult(adviser).await?,
                RunAction::Decide(verdict) => self.decide(verdict)?,
                RunAction::Review(subject) => self.start_review(subject).await?,
                RunAction::Drive(_) if *share == Share::None && !self.waiting().is_empty() => {
                    return self.spread();
                }
                RunAction::Drive(ids) => match self.drive_phases(&ids).await? {
                    Ending::Done => {
                        for id in ids {
                            self.join(&id).await?;
                        }
                    }
                    other => return Ok(other),
                },
                RunAction::Stop(ending) => return Ok(ending),
            }
        }
    }

    /// The label and the conversation of each phase that has work left in its worktree.
    fn waiting(&self) -> Vec<(String, ConversationId)> {
        let states = self.open.values().map(ConversationDriver::state);
        states
            .filter(|state| {
                state.closed.is_none()
                    && !state.is_waiting
                    && state.purpose.site() == Site::Worktree
            })
            .filter_map(|state| {
                Some((
                    state.purpose.phase()?.assignment.label.clone(),
                    state.id.clone(),
                ))
            })
            .collect()
    }

    /// Their ids and their shares of the numbers are logged by now, so the logs that other machines
    /// write fit into this folder.
    fn spread(&self) -> Result<Ending> {
        let labels: Vec<String> = self.waiting().into_iter().map(|(label, _)| label).collect();
        let listing = serde_json::Value::from(labels.clone()).to_string();
        self.services.folder.write(WAITING, &listing)?;
        Ok(Ending::Limit(Limit::Spread(labels)))
    }

    async fn work_on(&mut self, label: &str) -> Result<Ending> {
        match self.waiting().into_iter().find(|(own, _)| own == label) {
            Some((_, id)) => self.drive_phases(&[id]).await,
            None => invalid(format!(
                "no phase with the label `{label}` waits for a machine"
            )),
        }
    }

    async fn start_phases(&mut self, assignments: Vec<Assignment>) -> Result<()> {
        if !assignments.iter().any(|it| it.site.merges()) {
            self.agent.delete_removed_worktrees();
        }
        let checkout = self.services.surroundings().await;
        self.note_beginning(&checkout).await?;
        if let Some(git) = &checkout.git {
            self.note_uncommitted(git.changed.clone())?;
        }
        let (agent, main, state) = (&self.agent, &self.services, &self.log.state);
        let prepare = async |assignment: &Assignment| -> Result<_> {
            // It gets its worktree when it begins.
            if assignment.follows.is_some() {
                return Ok((main.clone(), None));
            }
            let services = main.for_assignment(agent, assignment).await?;
            // A new worktree is as the checkout is.
            if assignment.site != Site::Worktree || assignment.attempt == 0 {
                return Ok((services, None));
            }
            let worktree = main.worktree(agent, assignment.id).await?;
            main.outdated_reads(&worktree, &state.work_of(assignment.id), false)
                .await?;
            let needed = agent.files_of_hooks()?;
            blocking("a worktree", move || worktree.catch_up(&needed)).await?;
            let place = services.surroundings().await;
            Ok((services, Some(place)))
        };
        let mut preparing = Vec::new();
        for assignment in &assignments {
            preparing.push(prepare(assignment));
        }
        let prepared = join_all(preparing).await;
        let inherited = self.inheritance();
        let count = assignments.len() as u32;
        for ((assignment, prepared), at) in assignments.into_iter().zip(prepared).zip(0..) {
            let (services, place) = prepared?;
            let place = place.as_ref().unwrap_or(&checkout);
            let opening = self
                .opening_of(
                    assignment,
                    &services,
                    place,
                    inherited.share_with_words(at, count),
                )
                .await?;
            self.start(&services, opening).await?;
        }
        Ok(())
    }

    async fn opening_of(
        &mut self,
        assignment: Assignment,
        services: &Services,
        place: &Surroundings,
        inherited: Inheritance,
    ) -> Result<Opening> {
        let state = &self.log.state;
        let job = state
            .job
            .as_ref()
            .ok_or_else(|| Error::Inconsistent("a phase has no job".into()))?;
        let order = PhaseOrder {
            tries: state.tries(&assignment),
            has_earlier_work: state.has_earlier_work(&assignment),
            finished: state
                .finish_in_worktree(assignment.id)
                .filter(|_| assignment.site.merges())
                .map(Into::into),
            ..PhaseOrder::new(assignment, job, || state.final_checks())
        };
        let mut subjects = String::new();
        if order.wants_subject {
            subjects = Git(&self.services.workspace).latest_subjects().await;
        }
        let purpose = Purpose::Phase(order.clone());
        let mut changed = String::new();
        // A small model would copy it.
        if order.tries.failed > 0
            && !inherited
                .quirks
                .constrains(&services.settings(&purpose).model)
        {
            let work = state.work_of(order.assignment.id);
            changed = services.diff_of(&work).await?;
        }
        let briefing = place.for_phase(state, job, &order, &subjects, &changed);
        let mut opening = services.opening(purpose, place, briefing, inherited);
        opening.handoff = state.handoffs.get(&opening.purpose.handoff_name()).cloned();
        Ok(opening)
    }

    /// One that fails or reaches a limit does not stop the others, whose replies are paid for.
    async fn drive_phases(&mut self, ids: &[ConversationId]) -> Result<Ending> {
        for id in ids {
            self.brief_driver(id).await?;
        }
        self.services.events.send(Event::Phases(self.phases()));
        let endings = self.drive_round(ids).await?;
        Ok(endings
            .into_iter()
            .find(|it| *it != Ending::Done)
            .unwrap_or(Ending::Done))
    }

    /// Tells a phase's driver of the rest of the job, and opens its changeset.
    async fn brief_driver(&mut self, id: &ConversationId) -> Result<()> {
        let state = &self.log.state;
        let Some(order) = state.open.get(id).and_then(Purpose::phase) else {
            return Ok(());
        };
        let phase = order.assignment.id;
        let to_merge = match state.finish_in_worktree(phase) {
            Some(finish) => Some((self.services.worktree(&self.agent, phase).await?, finish)),
            None => None,
        };
        let mut job = JobHistory {
            earlier: state.work_of(phase),
            in_checkout: state.work_in_checkout(phase),
            changed: state.changed_paths().cloned().collect(),
            foreign: state.foreign.clone(),
            to_merge,
        };
        if order.assignment.site == Site::Gate {
            for id in state.uncommitted_phases() {
                let changes = state.work_in_checkout(id).changed;
                job.earlier.add_changes(changes.values().cloned());
                job.in_checkout.add_changes(changes.into_values());
            }
        }
        let title = if order.is_outside_phases() {
            order.assignment.title.clone()
        } else {
            state.title_of(phase)
        };
        let driver = self.driver(id)?;
        if !driver.state().is_waiting {
            driver.services.tracker.lock().await.recorder.begin(title);
        }
        driver.job = job;
        Ok(())
    }
}
