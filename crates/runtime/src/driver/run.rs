//! The run as a whole: its open conversations, and how they start, end and pause.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use coppice_context::{Message, Role};
use coppice_journal::ConversationId;
use coppice_plan::{PhaseState, Site, Status};

use coppice_workspace::Source;

use super::{Services, conversation::ConversationDriver, plan_file::PlanFile};
use crate::{
    Agent, ConversationState, Ending, Error, Event, Job, NetChange, Overview, PhaseReport, Result,
    StoredRun,
    briefing::Surroundings,
    handoff, lock,
    logs::RunLog,
    purpose::task_handoff_name,
    record::{Changed, Inheritance, Opening, Purpose, Record, RunRecord, Stop, Tally},
    state::RunAction,
};

pub(crate) struct RunDriver {
    pub agent: Agent,
    pub services: Arc<Services>,
    pub(super) log: RunLog,
    /// The conversations that have started and have not been joined.
    pub(super) open: BTreeMap<ConversationId, ConversationDriver>,
    /// Whether the user has a conversation of their own.
    pub is_chat: bool,
    pub(super) plan_file: Option<PlanFile>,
    /// What the run had changed when its job last stopped, if it is unattended.
    pub(super) change: Option<Arc<NetChange>>,
}

impl RunDriver {
    /// Takes up a run where its logs end. `last_alive` is when the last process that wrote them
    /// was.
    pub async fn resume(
        agent: Agent,
        services: Arc<Services>,
        log: RunLog,
        is_chat: bool,
        last_alive: SystemTime,
    ) -> Result<Self> {
        // An open conversation adds to its phase's handoff, and writes that after this.
        for (name, text) in &log.state.handoffs {
            services.folder.write_exact(name, text.as_bytes())?;
        }
        if let Some(job) = &log.state.job {
            lock(&services.models).take_up(&job.plan);
        }
        let mut run = Self {
            agent,
            services,
            log,
            open: BTreeMap::new(),
            is_chat,
            plan_file: None,
            change: None,
        };
        for (id, purpose) in run.log.state.open.clone() {
            let is_waiting = purpose.leaders().is_some()
                && ConversationDriver::resume(&run.services, id.clone())?
                    .state()
                    .is_waiting;
            let services = match purpose.phase().filter(|_| !is_waiting) {
                Some(order) => {
                    run.services
                        .for_assignment(&run.agent, &order.assignment)
                        .await?
                }
                None => run.services.clone(),
            };
            let mut driver = ConversationDriver::resume(&services, id.clone())?;
            driver.last_answered = Some(last_alive);
            run.open.insert(id, driver);
        }
        run.restore_task_handoffs()?;
        run.adopt_settings()?;
        for driver in run.open.values_mut() {
            driver.answer_interrupted().await?;
        }
        if run.log.state.started > 0 {
            for services in run.workplaces() {
                let changed = services.tracker.lock().await.end_killed(last_alive).await;
                run.note_pause(&services, changed).await?;
            }
        }
        if is_chat {
            // A job that ran unattended may have come to its end.
            let ending = match run.log.state.next() {
                RunAction::Stop(ending) => ending,
                _ => Ending::Interrupted,
            };
            run.return_to_user(&ending).await?;
        }
        Ok(run)
    }

    /// Writes again the handoffs of `task` subagents that have been lost. Only then are the logs of
    /// conversations that have ended read.
    fn restore_task_handoffs(&self) -> Result<()> {
        let folder = &self.services.folder;
        let mut names = (1..self.inheritance().tasks.ahead(0)).map(task_handoff_name);
        if names.all(|name| folder.stored(&name).is_some()) {
            return Ok(());
        }
        let handoffs = StoredRun::open(folder)?.handoffs().unwrap_or_else(|error| {
            let text = format!("The work goes on without some lost handoffs: {error}");
            self.services.events.notice(text);
            Default::default()
        });
        for (name, text) in handoffs {
            folder.write_exact(&name, text.as_bytes())?;
        }
        Ok(())
    }

    pub(super) fn adopt_settings(&mut self) -> Result<()> {
        self.open
            .values_mut()
            .try_for_each(ConversationDriver::adopt_settings)
    }

    pub(super) fn chat(&mut self) -> Result<&mut ConversationDriver> {
        let chat = self
            .open
            .values_mut()
            .find(|driver| driver.state().purpose.is_chat());
        chat.ok_or_else(|| {
            crate::UsageError::Invalid("this run has no conversation with a user".into()).into()
        })
    }

    pub(super) fn driver(&mut self, id: &ConversationId) -> Result<&mut ConversationDriver> {
        self.open
            .get_mut(id)
            .ok_or_else(|| Error::Inconsistent(format!("conversation {id} is not open")))
    }

    /// The services of the checkout, and of each worktree that is being worked in.
    fn workplaces(&self) -> Vec<Arc<Services>> {
        let drivers = self.open.values();
        let in_worktrees = drivers
            .filter(|it| it.state().purpose.site() == Site::Worktree && !it.state().is_waiting);
        let all = [&self.services]
            .into_iter()
            .chain(in_worktrees.map(|it| &it.services));
        all.cloned().collect()
    }

    /// The conversation of the phase that is being worked on with these services.
    fn phase_in(&mut self, services: &Arc<Services>) -> Option<&mut ConversationDriver> {
        let mut drivers = self.open.values_mut().filter(|it| !it.state().is_waiting);
        drivers.find(|it| !it.state().purpose.is_chat() && Arc::ptr_eq(&it.services, services))
    }

    /// What a conversation that starts now takes over.
    pub(super) fn inheritance(&self) -> Inheritance {
        let mut inherited = self.log.state.inherited.clone();
        // The open conversations know the present model, so what was learned of another is not
        // mixed in.
        let models = lock(&self.services.models);
        inherited.quirks.apply_to(&models.main.settings.model);
        for driver in self.open.values() {
            inherited.merge(&driver.state().inherited);
        }
        inherited
    }

    /// Keeps what the checkout is like, if the run begins now.
    pub(super) async fn note_beginning(&mut self, place: &Surroundings) -> Result<()> {
        let services = &self.services;
        let mut tracker = services.tracker.lock().await;
        if let Some(git) = place.git.as_ref().filter(|_| self.log.state.started == 0) {
            tracker.start = Some(git.clone());
            services.folder.change_meta(|meta| {
                meta.commit = git.commit.clone();
                meta.branch = Some(git.branch.clone());
                meta.subfolder = place.subfolder.clone().into();
            })?;
        }
        Ok(())
    }

    pub(super) async fn start(&mut self, services: &Arc<Services>, opening: Opening) -> Result<()> {
        services.tracker.lock().await.look_ahead();
        let id = self.log.next_id();
        let purpose = opening.purpose.clone();
        let driver = ConversationDriver::create(services, id.clone(), opening)?;
        self.log.record(RunRecord::Started {
            id: id.clone(),
            purpose,
        })?;
        self.open.insert(id, driver);
        Ok(())
    }

    async fn start_chat(&mut self) -> Result<()> {
        let place = self.services.surroundings().await;
        let purpose = Purpose::Chat {
            number: self.log.state.chats + 1,
        };
        let opening = self.services.opening(
            purpose,
            &place,
            place.for_chat(&self.log.state),
            self.inheritance(),
        );
        self.note_beginning(&place).await?;
        self.start(&self.services.clone(), opening).await
    }

    /// Records that a conversation has ended, and closes its changeset.
    pub(super) async fn join(&mut self, id: &ConversationId) -> Result<()> {
        let driver = self.driver(id)?;
        // The parent must not outlast, in a loss of power, the lines that it vouches for.
        driver.sync()?;
        let joined = driver.log.joined()?;
        let services = driver.services.clone();
        let order = driver.state().purpose.phase();
        let merged =
            order.filter(|it| it.assignment.site.merges() && it.assignment.completes_phase);
        let finished = merged
            .filter(|_| joined.outcome.status == Status::Done)
            .map(|it| it.assignment.id);
        if let Some(unused) = order
            .filter(|_| joined.stop == Some(Stop::NotBegun))
            .map(|it| it.assignment.id)
        {
            self.discard_worktree(unused).await?;
        }
        self.log.record(RunRecord::Joined(joined))?;
        self.open.remove(id);
        self.look_at_plan().await;
        services.tracker.lock().await.end().await;
        match finished {
            Some(phase) => self.clear_worktree(phase).await,
            None => Ok(()),
        }
    }

    /// Takes up a job. A subagent that was cut off goes on, unless the job has changed under it.
    pub(super) async fn start_job(&mut self, job: Job) -> Result<()> {
        let job = self.log.secrets.mask(job, Source::Words).into_inner();
        lock(&self.services.models).take_up(&job.plan);
        for phase in job
            .plan
            .phases
            .iter()
            .filter(|phase| phase.done && job.chosen.is_none())
        {
            self.services
                .events
                .send(Event::Skipped(phase.title.clone()));
        }
        let known = self.log.state.job.clone();
        let is_same = known.is_some_and(|known| {
            Job {
                revises: true,
                ..known
            } == job
        });
        if !is_same {
            self.abandon_phases("It was stopped, and the plan was revised.")
                .await?;
        }
        // A reviewer goes on too. It runs no checks, so the record below has the gate run them again.
        if self.log.state.open.values().any(|it| it.phase().is_some()) {
            return Ok(());
        }
        self.log.record(self.log.state.job_record(job))
    }

    async fn abandon_phases(&mut self, why: &str) -> Result<()> {
        for id in self.log.state.open_phases() {
            let driver = self.driver(&id)?;
            if driver.state().is_waiting {
                driver.give_up_waiting()?;
            } else {
                driver.stop_work(why).await?;
                driver.abandon(why).await?;
            }
            self.join(&id).await?;
        }
        Ok(())
    }

    /// Brings the user's conversation to where they can speak, after an operation that ended like
    /// this.
    pub(super) async fn return_to_user(&mut self, ending: &Ending) -> Result<()> {
        const WHY: &str = "It was stopped before its end.";
        self.abandon_phases(WHY).await?;
        let handed_off = self
            .open
            .iter()
            .find(|(_, driver)| driver.state().closed.is_some());
        if let Some(id) = handed_off.map(|(id, _)| id.clone()) {
            self.join(&id).await?;
        }
        if self.open.is_empty() {
            self.start_chat().await?;
        }
        self.chat()?.stop_work(WHY).await?;
        if self.log.state.is_job_running {
            self.end_job(ending)?;
        }
        self.services.tracker.lock().await.end().await;
        Ok(())
    }

    /// The user's conversation gains only each phase's summary, the name of its handoff, and what a
    /// review found.
    fn end_job(&mut self, ending: &Ending) -> Result<()> {
        let state = &self.log.state;
        let mut text = format!("[The user had the changes reviewed by a subagent: {ending}]");
        if state.reviews.request.is_none() {
            text = format!("[The plan was run by subagents and has ended: {ending}]");
            for phase in self.phases().into_iter().chain(state.gate_report()) {
                let has_run = matches!(phase.state, PhaseState::Done | PhaseState::Unfinished);
                if let (true, Some(status), Some(handoff), Some(summary)) =
                    (has_run, phase.status, phase.handoff, phase.summary)
                {
                    text += &format!("\n\n{}: {status} ({handoff})\n{summary}", phase.title);
                }
            }
        }
        if let Some(report) = state.review_report() {
            text += &format!("\n\nThe review: {}", report.summary);
            text.extend(report.review.lines().iter().map(|it| format!("\n- {it}")));
        }
        let inherited = self.log.state.inherited.clone();
        self.chat()?.record(Record::JobEnded {
            message: Message::new(Role::Runtime, text),
            inherited,
        })?;
        self.log.record(RunRecord::JobEnded {})
    }

    /// Notes how far an unattended job has got, so that another process can go on with it.
    pub(super) async fn pause(&mut self) -> Result<()> {
        self.open
            .values_mut()
            .try_for_each(ConversationDriver::keep_interrupted_output)?;
        self.open
            .values_mut()
            .for_each(ConversationDriver::stop_background_commands);
        self.look_at_plan().await;
        for services in self.workplaces() {
            let changed = services.tracker.lock().await.changes().await;
            self.note_pause(&services, changed).await?;
            services.tracker.lock().await.end().await;
        }
        self.pack_worktrees().await
    }

    /// Logs what an open phase has changed, and so which uncommitted changes are a person's.
    async fn note_pause(&mut self, services: &Arc<Services>, changed: Vec<Changed>) -> Result<()> {
        let Some(driver) = self.phase_in(services) else {
            return Ok(());
        };
        if !changed.is_empty() && driver.state().closed.is_none() {
            driver.record(Record::Paused { changed })?;
        }
        driver.note_activity().await;
        if self.commits() && Arc::ptr_eq(services, &self.services) {
            let status = self.services.git_status().await;
            self.note_uncommitted(status.unwrap_or_default().changed)?;
        }
        Ok(())
    }

    fn commits(&self) -> bool {
        self.log.state.job.as_ref().is_some_and(|job| job.commit)
    }

    pub(super) fn note_uncommitted(&mut self, paths: Vec<String>) -> Result<()> {
        let in_checkout = self.phase_in(&self.services.clone());
        let open = in_checkout.map(|driver| driver.state().work.clone());
        match self.log.state.uncommitted_record(paths, open.as_ref()) {
            Some(RunRecord::Uncommitted { paths }) if self.commits() => {
                self.services.events.notice(format!(
                    "These files have uncommitted changes, so no commit will hold them, nor the tests of a phase that changes them: {}",
                    handoff::listed(&paths)
                ));
                self.log.record(RunRecord::Uncommitted { paths })
            }
            _ => Ok(()),
        }
    }

    /// What the whole run has used, with the conversations that are open.
    pub(super) fn tally(&self) -> Tally {
        let mut total = self.log.state.tally;
        for driver in self.open.values() {
            total += driver.work().tally;
        }
        total
    }

    pub(super) fn phases(&self) -> Vec<PhaseReport> {
        let open = self.open.values().filter_map(|driver| {
            Some((driver.state().purpose.phase()?.assignment.id, driver.work()))
        });
        self.log.state.reports(&open.collect())
    }

    pub fn overview(&self) -> Overview {
        let settings = lock(&self.services.models).main.settings.clone();
        let chat = self
            .open
            .values()
            .map(ConversationDriver::state)
            .find(|state| state.purpose.is_chat());
        // To count tokens takes the tokenizer, which a conversation that has just started need not
        // wait for.
        let context = chat
            .filter(|state| state.work.tally.records > 1 || self.log.state.chats > 1)
            .map(|state| state.context_usage());
        Overview {
            model: settings.model,
            policy: settings.policy,
            mode: self.services.dispatcher.mode(),
            spend: self.tally().spend(),
            job: self.log.state.job.as_ref().map(|job| job.kind),
            phases: self.phases(),
            gate: self.log.state.gate_report(),
            review: self.log.state.review_report(),
            tests: self.log.state.project_tests(),
            change: self.change.clone(),
            tracks: self.log.state.tracks.verdict.clone(),
            context,
            messages: chat.map(ConversationState::rewindable).unwrap_or_default(),
            servers: self.services.servers.statuses(),
        }
    }

    /// Makes the logs survive a loss of power, and notes how the run ended.
    pub fn close(self, exit: Option<u8>) -> Result<()> {
        if let Ok(tracker) = self.services.tracker.try_lock()
            && let Err(error) = tracker.recorder.finish()
        {
            self.services
                .events
                .notice(format!("The copies for undo were not tidied up: {error}"));
        }
        self.open.values().try_for_each(ConversationDriver::sync)?;
        self.log.log.sync()?;
        let records = self.tally().records;
        self.services.folder.change_meta(|meta| {
            meta.exit = exit;
            meta.records = records;
        })?;
        drop(self.open);
        self.agent.delete_removed_worktrees();
        Ok(self.log.log.unlock()?)
    }
}
