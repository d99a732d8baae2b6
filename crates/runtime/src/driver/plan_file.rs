//! Follows the plan's file while its job runs, and tells a person's edits from the model's.

use std::path::PathBuf;

use coppice_plan::{PhaseState, Plan, TrackedPhase};
use coppice_workspace::Source;

use super::RunDriver;
use crate::{
    Ending, Result,
    error::{IoContext, invalid},
    read_plan, read_plan_text,
    state::RunAction,
};

/// The plan file as the job last knew it. Only what differs from it is a person's edit.
pub(super) const PLAN_AT_STOP: &str = "plan-at-stop.md";

/// The plan's file of the job that this process is running.
pub(super) struct PlanFile {
    path: PathBuf,
    /// Its text when it last held no edit that is still to be taken up.
    known: String,
    /// Its text since, if only a person can have changed it.
    edited: Option<String>,
}

impl PlanFile {
    pub fn open(path: PathBuf) -> Option<Self> {
        Some(Self {
            known: read_plan_text(&path).ok()?,
            path,
            edited: None,
        })
    }
}

fn parsed(text: &str) -> Plan {
    coppice_plan::parse(text).runnable()
}

impl RunDriver {
    /// Finds out who has changed the file. The changeset of the work in hand must still be open.
    pub(super) async fn look_at_plan(&mut self) {
        let Some(file) = &mut self.plan_file else {
            return;
        };
        let last = file.edited.as_ref().unwrap_or(&file.known);
        let Some(now) = read_plan_text(&file.path).ok().filter(|now| now != last) else {
            return;
        };
        let mut tracker = self.services.tracker.lock().await;
        // The path held no link at the start, and what one leads to is not followed.
        let is_same_file = file.path.canonicalize().is_ok_and(|it| it == file.path);
        if is_same_file && tracker.is_others_change(file.path.clone()).await {
            file.edited = Some(now);
            return;
        }
        // Models tick off their steps, which is nothing to tell anybody.
        let unticked = |text: &str| text.replace("[x]", "[ ]").replace("[X]", "[ ]");
        if unticked(&now) != unticked(&file.known) {
            self.services.events.notice(
                "The plan's file has changed, but the edit is not taken up, since the model may have made it. \
                 If it is yours, send it with `agent tell`.",
            );
        }
        file.known = now;
        file.edited = None;
    }

    /// Revises the job with a person's edit, once no phase is half done: a revision would start its
    /// tries and its parts anew. A job that is about to stop short leaves that to its resume.
    pub(super) async fn take_up_plan_edit(&mut self) -> Result<()> {
        let (Some(file), Some(known)) = (&self.plan_file, &self.log.state.job) else {
            return Ok(());
        };
        let Some(edited) = file.edited.clone() else {
            return Ok(());
        };
        let state = &self.log.state;
        let goes_on = matches!(
            state.next(),
            RunAction::Start(_) | RunAction::Review(_) | RunAction::Stop(Ending::Done)
        );
        let is_half_done = |it: TrackedPhase| it.state == PhaseState::Unfinished;
        if !goes_on || state.orchestrator.phases().any(is_half_done) {
            return Ok(());
        }
        let before = self.masked(parsed(&file.known));
        let plan = known.plan.with_edits(&before, self.masked(parsed(&edited)));
        let job = known.with_plan(plan);
        if let Some(file) = &mut self.plan_file {
            file.edited = None;
            if job.is_ok() {
                file.known = edited;
            }
        }
        match job {
            Ok(job) if job.plan == known.plan => {}
            Ok(job) => {
                self.announce_changes(known, &job);
                self.start_job(job).await?;
            }
            Err(error) => {
                let text = format!("The edit to the plan is not taken up: {error}");
                self.services.events.notice(text);
            }
        }
        Ok(())
    }

    /// A plan as its log has it.
    pub(super) fn masked(&self, mut plan: Plan) -> Plan {
        let secrets = &self.services.workspace.secrets;
        for text in plan.texts() {
            *text = secrets.mask(text.clone(), Source::Words).into_inner();
        }
        plan
    }

    /// Keeps what a resume is to compare the file with.
    pub(super) fn save_plan_at_stop(&mut self) -> Result<()> {
        // If the model has deleted or emptied the file, a resume says so and uses the logged plan.
        match self.plan_file.take() {
            Some(file) if read_plan_text(&file.path).is_ok() => {
                self.services.folder.write(PLAN_AT_STOP, &file.known)
            }
            _ => Ok(()),
        }
    }

    /// A run that was killed has none. To pass over a damaged one would drop a person's edits.
    pub(super) fn plan_at_stop(&self) -> Result<Option<Plan>> {
        let path = self.services.folder.path().join(PLAN_AT_STOP);
        if !path.try_exists().about(path.display())? {
            return Ok(None);
        }
        match read_plan(&path) {
            Ok(plan) => Ok(Some(plan.runnable())),
            Err(error) => invalid(format!(
                "{error}. Mend that file, or delete it to go on with the plan in the log"
            )),
        }
    }
}
