//! Which job a plan file stands for: a new one, or a person's revision of the one that stopped.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use coppice_plan::PhaseState;

use super::{
    RunDriver,
    phases::WAITING,
    plan_file::{PLAN_AT_STOP, PlanFile},
};
use crate::{
    Ending, Event, Job, JobKind, JobRequest, Result, Selection, UsageError, WorkMode,
    agent::SavedRun,
    briefing::{RUN_THE_DRAFT, RUN_THE_PLAN},
    error::invalid,
    read_plan,
};

impl RunDriver {
    /// Takes up a job, and runs it.
    pub async fn run_request(&mut self, mut request: JobRequest) -> Result<Ending> {
        let folder = self.services.folder.clone();
        let file = request.file.as_deref().map(|it| self.agent.stored_path(it));
        if file.is_some() {
            SavedRun::change(&folder, |saved| saved.plan = file.clone())?;
        }
        self.plan_file = file.and_then(|it| PlanFile::open(self.agent.folder().join(it)));
        for name in [PLAN_AT_STOP, WAITING] {
            folder.remove(name)?;
        }
        if request.job.kind == JobKind::Plan && !request.job.revises {
            request.job.tests = self.agent.tests_in(&self.services.workspace).await?;
        }
        if let Some(time) = self
            .agent
            .config()?
            .review
            .filter(|_| request.job.kind != JobKind::Draft)
        {
            request.job.review = time;
        }
        self.start_job(request.job).await?;
        self.run_in_time(&request.share).await
    }

    fn saved_plan_file(&self) -> Result<Option<PathBuf>> {
        Ok(SavedRun::read(&self.services.folder)?
            .plan
            .map(|plan| self.agent.folder().join(plan)))
    }

    /// Runs a plan from the user's conversation, which leaves plan mode for it.
    pub(super) async fn run_plan(
        &mut self,
        file: Option<PathBuf>,
        selection: &Selection,
    ) -> Result<Ending> {
        let (file, order) = match file {
            Some(file) => (
                self.agent.folder().join(&file),
                format!("{RUN_THE_PLAN}{}.", file.display()),
            ),
            None => self.unnamed_plan()?,
        };
        let request = self.request_for_plan(&file, selection).await?;
        if let Some(person) = &self.services.dispatcher.person {
            let mode = person.mode_for_work();
            if mode == WorkMode::Ask && request.job.most_at_once() > 1 {
                return invalid(
                    "phases that run side by side cannot ask you, so leave ask mode first",
                );
            }
            self.services.set_mode(mode)?;
            self.services.events.send(Event::Mode(mode));
        }
        self.chat()?.say(&order, None).await?;
        self.run_request(request).await
    }

    /// The plan in the model's last reply, or else the one that has stopped. With its file come the
    /// words that stand for the user's order.
    fn unnamed_plan(&mut self) -> Result<(PathBuf, String)> {
        let chat = self.chat()?.state();
        let reply = chat.conversation().closing_reply();
        let draft = reply.map(|reply| coppice_plan::without_fence(&reply.text));
        let is_plan = |text: &&str| {
            let has_heading = text.lines().any(|line| line.starts_with('#'));
            (chat.is_planning && has_heading) || coppice_plan::parse(text).phases.len() > 1
        };
        if let Some(draft) = draft.filter(is_plan).map(str::to_owned) {
            // Each draft has a file of its own, or it would be taken for a revision of the last.
            let name = format!("plan-{}.md", &crate::hash(&draft)[..8]);
            self.services.folder.write(&name, &draft)?;
            return Ok((self.services.folder.path().join(name), RUN_THE_DRAFT.into()));
        }
        match self.saved_plan_file()?.filter(|_| self.is_unfinished()) {
            Some(file) => {
                let name = file.file_name().unwrap_or_default().display();
                Ok((file.clone(), format!("{RUN_THE_PLAN}{name}.")))
            }
            None => invalid(
                "name a plan's file, since the last reply is not a plan and there is no stopped plan to go on with",
            ),
        }
    }

    fn is_unfinished(&self) -> bool {
        let is_finished =
            |state: &PhaseState| matches!(state, PhaseState::Done | PhaseState::Skipped);
        !self.phase_states().iter().all(is_finished)
    }

    /// The job for a plan that is named in the user's conversation. One that has stopped goes on.
    async fn request_for_plan(&mut self, file: &Path, selection: &Selection) -> Result<JobRequest> {
        let fresh = JobRequest::plan(file, selection)?;
        let is_same_plan = match (self.saved_plan_file()?, &self.log.state.job) {
            (Some(saved), _) => saved.canonicalize().ok() == file.canonicalize().ok(),
            // The run does not say which file it was, so its phases must.
            (None, Some(known)) => known
                .plan
                .phases
                .iter()
                .all(|phase| fresh.job.plan.place_of(phase).is_some()),
            (None, None) => false,
        };
        if !self.is_unfinished() || !is_same_plan {
            fresh.job.validate(&self.services.workspace).await?;
            return Ok(fresh);
        }
        let named = selection.force.then_some(file);
        let request = self.revision(named, selection).await?;
        Ok(JobRequest {
            file: Some(file.into()),
            ..request
        })
    }

    /// The job that goes on with the logged one, with a person's edits to its plan since it
    /// stopped.
    ///
    /// After a kill nobody can tell who changed the file, so the logged plan holds unless a file is
    /// `named`.
    pub async fn revision(
        &mut self,
        named: Option<&Path>,
        selection: &Selection,
    ) -> Result<JobRequest> {
        let known = self.log.state.job.clone().ok_or(UsageError::NeverBegan)?;
        let file = match named {
            Some(file) => Some(file.to_owned()),
            None => self.saved_plan_file()?,
        };
        let at_stop = self.plan_at_stop()?;
        let is_trusted = named.is_some()
            || (at_stop.is_some() && file.as_ref().is_some_and(|file| file.exists()));
        let mut plan = known.plan.clone();
        if let Some(file) = file.as_ref().filter(|_| is_trusted) {
            let now = self.masked(read_plan(file)?.runnable());
            plan = match at_stop {
                Some(at_stop) => known.plan.with_edits(&at_stop, now),
                None => now,
            };
        } else if known.kind == JobKind::Plan {
            self.services
                .events
                .notice("The plan is taken from the log, since its file may have been changed by the model.");
        }
        let job = known.revised(plan, selection, &self.phase_states())?;
        job.validate(&self.services.workspace).await?;
        if !selection.force {
            self.check_finished_work().await?;
        }
        self.announce_changes(&known, &job);
        Ok(JobRequest {
            job,
            file,
            share: selection.share.clone(),
        })
    }

    fn phase_states(&self) -> Vec<PhaseState> {
        self.phases().iter().map(|phase| phase.state).collect()
    }

    /// Refuses a tree in which what finished phases changed is back as it was before the run.
    async fn check_finished_work(&mut self) -> Result<()> {
        let changes = self.log.state.finished_changes();
        let before =
            HashMap::<_, _>::from_iter(changes.iter().map(|it| (it.path.clone(), it.before)));
        let mut since = self
            .services
            .tracker
            .lock()
            .await
            .changed_since(changes)
            .await;
        since.retain(|it| before[&it.path] == it.after);
        let files = Vec::from_iter(since.into_iter().map(|it| it.path));
        if files.is_empty() {
            return Ok(());
        }
        Err(UsageError::MissingWork {
            root: self.services.workspace.root.clone(),
            files,
        }
        .into())
    }

    pub(super) fn announce_changes(&self, known: &Job, revised: &Job) {
        for change in known.plan.changes_to(&revised.plan) {
            self.services.events.notice(format!("plan: {change}"));
        }
        for done in self
            .log
            .state
            .orchestrator
            .phases()
            .filter(|it| it.state == PhaseState::Done)
        {
            let now = revised
                .plan
                .place_of(done.phase)
                .map(|at| &revised.plan.phases[at]);
            if now.is_some_and(|now| now.body.trim() != done.phase.body.trim() && !now.done) {
                let title = &done.phase.title;
                let text = format!("plan: done already, so not run again: {title}");
                self.services.events.notice(text);
            }
        }
    }
}
