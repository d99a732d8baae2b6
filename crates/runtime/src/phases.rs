//! The start and the end of a subagent, with the checks and the commit in between.

use std::collections::{BTreeMap, BTreeSet};

use coppice_context::{Message, Role, ToolSpec, cut};
use coppice_plan::{Assignment, Outcome, PhaseState, Progress, Status};
use coppice_sandbox::Level;
use coppice_workspace::git::{Git, is_work};
use coppice_workspace::instructions;

use crate::{
    Error, Job, Purpose, Record, Result, Session,
    briefing::Surroundings,
    check_files, control, handoff, prompt,
    record::{Changed, Finish},
};

impl Session {
    /// Takes up a plan. A subagent that was cut off goes on, unless the job has changed under it.
    pub async fn take_up(&mut self, mut job: Job) -> Result<()> {
        let secrets = self.kit.workspace.secrets.clone();
        job.plan.texts().chain(&mut job.verify).for_each(|text| secrets.mask_in_place(text));
        let is_same = self.state.job.as_ref().is_some_and(|known| Job { revises: true, ..known.clone() } == job);
        if is_same && self.state.phase_title().is_some() {
            return Ok(());
        }
        self.abandon_subagents("It was stopped, and the plan was revised.").await?;
        self.record(Record::Job(job))
    }

    pub(crate) async fn abandon_subagents(&mut self, why: &str) -> Result<()> {
        while self.state.frames.last().is_some_and(|frame| !frame.is_chat()) {
            self.answer_interrupted()?;
            if self.state.frame()?.conversation.unanswered().is_empty() {
                self.close(Finish::new(Status::PartialResumable, why)).await?;
            } else {
                self.run_calls(&[]).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn open_phase(&mut self, assignment: Assignment) -> Result<()> {
        self.open_frame(Purpose::Phase(assignment), None).await
    }

    pub(crate) async fn open_frame(&mut self, purpose: Purpose, task: Option<&str>) -> Result<()> {
        let head = Git(&self.kit.workspace).head_state();
        let place = self.surroundings().await?;
        let branch = place.git.as_ref().map(|git| git.branch.clone());
        self.branch = Some((head, branch.clone()));
        if let Some(git) = place.git.as_ref().filter(|_| self.state.requests == 0 && self.state.frames.is_empty()) {
            self.tree.start = Some(git.clone());
            self.folder.change_meta(|meta| {
                (meta.commit, meta.branch, meta.subfolder) =
                    (git.commit.clone(), Some(git.branch.clone()), place.subfolder.clone().into())
            })?;
        }
        let mut messages = self.state.opening(&purpose, &place, task);
        messages.iter_mut().for_each(|message| self.kit.workspace.secrets.mask_in_place(&mut message.text));
        let job = self.state.job.as_ref().filter(|_| matches!(purpose, Purpose::Phase(_)));
        let tools = self.tools_for(&purpose);
        let uncommitted = place.git.filter(|_| job.is_some_and(|job| job.commit)).unwrap_or_default().changed;
        let instructions = place.instructions.into_iter().map(|(name, _)| name).collect();
        if !matches!(purpose, Purpose::Exploration { .. }) {
            self.tree.look_ahead();
        }
        self.record(Record::Open { purpose, tools, messages, instructions, uncommitted, branch })
    }

    /// Tells the model if the branch has changed, whoever changed it.
    pub(crate) async fn tell_branch(&mut self) -> Result<()> {
        let git = Git(&self.kit.workspace);
        let head = git.head_state();
        if self.branch.as_ref().is_none_or(|(known, _)| *known != head) {
            self.branch = Some((head, git.status().await.map(|status| status.branch)));
        }
        match self.branch.clone() {
            Some((_, Some(name))) if self.state.frame()?.branch.as_ref() != Some(&name) => {
                let text = self.kit.workspace.secrets.mask(format!("The git branch is now {name}."));
                self.record(Record::Branch { name, message: Message::pinned(Role::Runtime, text) })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn tools_for(&self, purpose: &Purpose) -> Vec<ToolSpec> {
        control::tools_for(purpose, self.state.job.as_ref().map(|job| job.kind), self.kit.specs())
    }

    pub(crate) async fn surroundings(&self) -> Result<Surroundings> {
        let workspace = &self.kit.workspace;
        let own = self
            .user_folder
            .as_deref()
            .and_then(instructions::of_user)
            .map(|text| ("the user's AGENTS.md".to_owned(), text));
        let mut found = Vec::new();
        for (name, text) in own.into_iter().chain(instructions::on_the_way_to(workspace, &workspace.folder)) {
            text.map_or_else(
                |problem| self.notice(&format!("Instructions were not read: {problem}")),
                |text| found.push((name, text)),
            );
        }
        Ok(Surroundings {
            instructions: found,
            skills: self.kit.skills.0.iter().map(|(name, skill)| (name.clone(), skill.description.clone())).collect(),
            git: Git(workspace).status().await,
            protected: workspace.protection.iter().flat_map(|protection| protection.globs.clone()).collect(),
            virtual_environment: workspace.virtual_environment(),
            subfolder: workspace
                .folder
                .strip_prefix(&workspace.root)
                .map(|path| path.to_string_lossy().into())
                .unwrap_or_default(),
            sandbox: match (workspace.limits.level, workspace.limits.network) {
                (Level::Off, _) => None,
                (Level::ReadOnly, _) => Some("Sandbox: you can write only in $TMPDIR"),
                (Level::Workspace, true) => Some("Sandbox: you can write only in the workspace and $TMPDIR"),
                (Level::Workspace, false) => {
                    Some("Sandbox: no network, and you can write only in the workspace and $TMPDIR")
                }
            },
        })
    }

    /// Called before anything can change the work tree.
    pub(crate) async fn before_changes(&mut self) -> Result<()> {
        if let Some(start) = self.tree.start.take().filter(|start| !start.changed.is_empty())
            && let Some(commit) = &start.commit
        {
            match Git(&self.kit.workspace).patch(commit, &start).await {
                Ok(patch) => {
                    self.folder.write("start.patch", &patch.bytes)?;
                    for path in patch.withheld {
                        self.notice(&format!(
                            "`agent log rerun` will lack the uncommitted changes of {path}, which hold a secret."
                        ));
                    }
                }
                Err(problem) => self.notice(&format!("`agent log rerun` will lack the uncommitted changes: {problem}")),
            }
        }
        let name = self.state.phase_title().map(Into::into);
        self.tree.begin(name).await;
        Ok(())
    }

    pub(crate) async fn check(&mut self, command: String) -> Result<()> {
        // Before the checks, since they may leave files of their own.
        let only_changed =
            if self.state.frame()?.gate.passed == 0 { self.only_checks_changed().await? } else { Vec::new() };
        self.before_changes().await?;
        let (toolbox, room, mut grants) = (self.toolbox()?, self.state.room(0)?, self.standing_grants(&command));
        let mut output = self.while_alive(toolbox.check(&command, room, &grants)).await;
        while self.is_allowed_more(&command, &output, &mut grants).await {
            output = self.while_alive(toolbox.check(&command, room, &grants)).await;
        }
        self.folder.set_output(room.id, output.full.as_ref().unwrap_or(&output.text))?;
        let failure = output
            .info
            .failed
            .then(|| failure(&format!("[{}]\n{}", room.id, cut(&output.text, room.otherwise, room.id))));
        let denied = output.denial.map(|denial| denial.what);
        self.record(Record::Check { command, kept: room.id, failure, denied, only_changed })
    }

    /// The tests and check files that the phase has changed, if it has changed none of the work that they judge.
    async fn only_checks_changed(&self) -> Result<Vec<String>> {
        let frame = self.state.frame()?;
        let title = self.state.phase_title().unwrap_or_default();
        let mut notes = self.state.notes.get(title).cloned().unwrap_or_default();
        self.tree.changes().await.into_iter().for_each(|change| notes.add_change(change));
        let checks = self.state.checks(&frame.purpose);
        Ok(check_files::only_checks(&Vec::from_iter(notes.net_changes()), &checks, frame.gate.failures > 0))
    }

    pub(crate) async fn commit(&mut self) -> Result<()> {
        let (title, git) = (self.state.phase_title().unwrap_or_default(), Git(&self.kit.workspace));
        let phase = self.state.job.as_ref().and_then(|job| job.plan.phases.iter().find(|phase| phase.title == title));
        let message = phase.and_then(|phase| phase.commit.clone()).unwrap_or(title.into());
        let status = git
            .status()
            .await
            .ok_or_else(|| Error::Other("`git status` failed, so nothing can be committed".into()))?;
        let mut ours: Vec<String> = self.tree.changes().await.into_iter().map(|change| change.path).collect();
        ours.extend(self.state.notes.get(title).into_iter().flat_map(|notes| notes.changed.keys().cloned()));
        ours.sort();
        // Git may track a file that is ignored, and so is not followed here. Without snapshots, none is.
        let is_unaccounted = |path: &String| {
            let is_known = self.state.foreign.contains(path)
                || self.state.notes.values().any(|notes| notes.changed.contains_key(path));
            !is_known && (!status.untracked.contains(path) || self.tree.has_failed.get())
        };
        let is_wanted = |path: &String| (ours.binary_search(path).is_ok() || is_unaccounted(path)) && is_work(path);
        let (left, paths): (Vec<_>, Vec<_>) =
            status.changed.into_iter().filter(is_wanted).partition(|path| self.state.foreign.contains(path));
        let outcome = if paths.is_empty() { Ok(()) } else { git.commit(&paths, &message).await };
        let room = self.state.room(0)?.otherwise;
        let failure =
            outcome.err().map(|printed| failure(&format!("git commit failed:\n{}", handoff::leading(&printed, room))));
        self.record(Record::Commit { message, paths, left, failure })
    }

    pub(crate) async fn close(&mut self, finish: Finish) -> Result<()> {
        self.close_with(finish, None).await
    }

    /// Ends a subagent as unfinished. A phase is then left for a person, and not resumed.
    pub(crate) async fn halt(&mut self, why: String) -> Result<()> {
        self.close_with(Finish::new(Status::PartialResumable, format!("It was stopped: {why}.")), Some(why)).await
    }

    async fn close_with(&mut self, mut finish: Finish, halt: Option<String>) -> Result<()> {
        let frame = self.state.frame()?;
        let is_phase = matches!(frame.purpose, Purpose::Phase(_));
        let changed = if is_phase { self.tree.changes().await } else { Vec::new() };
        let paths: BTreeSet<&str> = frame.changed.iter().chain(&changed).map(|change| change.path.as_str()).collect();
        // A task's answer is for the person, and goes to no other context.
        if !(self.state.is_task(frame) && matches!(finish.status, Status::Done | Status::BlockedPrereq)) {
            handoff::limit_summary(&mut finish);
        }
        let progress = match () {
            () if !paths.is_empty() => Progress::ChangedTree,
            () if frame.checkpoints > 0 => Progress::Checkpoints,
            () => Progress::None,
        };
        let failed_check = frame.gate.latest_failure.as_deref().filter(|_| finish.status != Status::Done);
        let failure = failed_check.or(frame.conversation.latest_failure().map(|result| result.text.as_str()));
        let handoff = handoff::result(&finish, &Vec::from_iter(paths), failure);
        let Finish { status, summary, parts, .. } = finish;
        let outcome = Outcome { status, summary, parts, progress };
        self.record(Record::Close { outcome, handoff, changed, is_incomplete: self.tree.has_failed.get(), halt })?;
        if is_phase {
            self.tree.end().await;
        }
        Ok(())
    }

    /// The files that finished phases changed and that are back as they were before the run.
    pub async fn missing_work(&self) -> Vec<String> {
        let mut net: BTreeMap<&str, Changed> = BTreeMap::new();
        for (phase, standing, _) in self.state.orchestrator.phases() {
            for change in self.state.notes.get(&phase.title).into_iter().flat_map(|notes| notes.changed.values()) {
                if standing == PhaseState::Done {
                    net.entry(&change.path).or_insert_with(|| change.clone()).after = change.after;
                } else {
                    net.remove(&*change.path);
                }
            }
        }
        net.retain(|_, change| change.before != change.after);
        self.tree.reverted(net.into_values().collect()).await
    }
}

fn failure(text: &str) -> Message {
    Message::pinned(Role::Runtime, format!("{}\n\n{text}", prompt!("check-failed")))
}
