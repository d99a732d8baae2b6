//! Phases that run side by side: each one's own workspace, and the merge of its work.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use coppice_context::{Message, Role};
use coppice_plan::{Assignment, PhaseId, Site};

use coppice_tools::ChangesBy;
use coppice_workspace::{OpenConflict, Workspace, Worktree, snapshot::Snapshots};

use super::{RunDriver, Services, conversation::ConversationDriver};
use crate::{
    Agent, Error, Result,
    dispatch::Dispatcher,
    error::IoContext,
    prompt,
    record::Record,
    tracker::{ChangeTracker, track},
};

/// The file of the run's folder that takes a worktree's changes to another machine.
fn packed_name(phase: PhaseId) -> String {
    format!("worktree-phase{}.json", phase.0)
}

pub(super) async fn blocking<T: Send + 'static>(
    what: &str,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(io::Error::other).flatten().about(what)
}

impl Services {
    /// What a subagent works with: these, or the same for its worktree, which is made if need be.
    pub(super) async fn for_assignment(
        self: &Arc<Self>,
        agent: &Agent,
        assignment: &Assignment,
    ) -> Result<Arc<Self>> {
        if assignment.site.is_checkout() {
            return Ok(self.clone());
        }
        let worktree = agent.worktree(&self.folder, assignment.id)?;
        let packed = self.folder.read(&packed_name(assignment.id))?;
        if !worktree.exists() && (packed.is_some() || assignment.site == Site::Worktree) {
            let new = worktree.clone();
            let excluded = agent.own_folders(Some(&self.folder));
            blocking("a worktree could not be made", move || {
                new.create(&excluded)
            })
            .await?;
        }
        if let Some(packed) = packed {
            let here = worktree.clone();
            for path in blocking(&packed_name(assignment.id), move || here.unpack(&packed)).await? {
                self.events.notice(format!(
                    "The changes of \"{}\" to {path} stayed on the other machine, since the file holds a secret.",
                    assignment.title
                ));
            }
        }
        if assignment.site.merges() {
            return Ok(self.clone());
        }
        let mut workspace = agent.workspace_in(&worktree, self.folder.path())?;
        workspace.secrets = self.workspace.secrets.clone();
        let snapshots = Snapshots::new(
            &workspace.root,
            &worktree.folder.join("snapshots"),
            Vec::new(),
        );
        let (workspace, tracker) =
            ChangeTracker::attach(workspace, snapshots, &self.folder, &self.events)?;
        // MCP servers run in the user's checkout, so their tools are left out.
        let mut dispatcher = Dispatcher::new(workspace.clone(), agent.registry(&self.skills));
        dispatcher.registry.offer_personas(&self.personas);
        dispatcher.tracker = Some(tracker.clone());
        dispatcher.events = self.events.clone();
        dispatcher.permissions = self.dispatcher.permissions.clone();
        Ok(Arc::new(Self {
            workspace,
            skills: self.skills.clone(),
            personas: self.personas.clone(),
            servers: Default::default(),
            server_instructions: Vec::new(),
            user_folder: self.user_folder.clone(),
            folder: self.folder.clone(),
            dispatcher,
            tracker,
            events: self.events.clone(),
            models: self.models.clone(),
            budget: self.budget,
            meter: self.meter.clone(),
            steering: Mutex::default(),
            branch: Mutex::default(),
        }))
    }
}

impl RunDriver {
    pub(super) fn worktree(&self, phase: PhaseId) -> Result<Worktree> {
        self.agent.worktree(&self.services.folder, phase)
    }

    /// Puts the work that has not been merged into the run's folder, and says where it is.
    pub(super) fn pack_worktrees(&self) -> Result<()> {
        let state = &self.log.state;
        let open = state.open.values().filter(|it| it.site() == Site::Worktree);
        let ended = state
            .ended
            .iter()
            .map(|(purpose, _)| purpose)
            .filter(|it| it.site() == Site::Worktree);
        let purposes = ended.chain(open);
        let phases: BTreeMap<_, _> = purposes
            .filter_map(|it| Some((it.phase()?.assignment.id, it.title())))
            .collect();
        for (phase, title) in phases {
            let worktree = self.worktree(phase)?;
            if worktree.exists() && !worktree.is_merged().about("a worktree")? {
                let name = packed_name(phase);
                let packed = worktree
                    .pack(&self.services.workspace.secrets)
                    .about(&name)?;
                self.services.folder.write_exact(&name, &packed)?;
                // It may never be, if the plan has lost the phase.
                if state.open_phases().is_empty() {
                    let root = worktree.root();
                    let text = format!(
                        "The work of \"{title}\" is not merged. It is in {}",
                        root.display()
                    );
                    self.services.events.notice(text);
                }
            }
        }
        Ok(())
    }

    /// Deletes the worktree of a phase that is merged and done, if that loses nothing.
    pub(super) async fn clear_worktree(&mut self, phase: PhaseId) -> Result<()> {
        let worktree = self.worktree(phase)?;
        let root = worktree.root();
        let is_gone = blocking("a worktree", move || worktree.remove()).await;
        if !is_gone.unwrap_or(false) {
            self.services.events.notice(format!(
                "The worktree of \"{}\" is kept, since it may hold more than was merged: {}",
                self.log.state.title_of(phase),
                root.display()
            ));
        }
        Ok(())
    }
}

impl ConversationDriver {
    pub(super) async fn merge(&mut self) -> Result<()> {
        let nothing = || Error::Inconsistent("a merge has no finished phase".into());
        let (worktree, finish) = self.job.to_merge.clone().ok_or_else(nothing)?;
        if !worktree.exists() {
            return self.record(Record::Merged {
                finish: None,
                message: Message::pinned(Role::Runtime, prompt!("worktree-lost")),
                check: None,
            });
        }
        let services = self.services.clone();
        let workspace = services.workspace.clone();
        let merge = merge_in_background(worktree, services.clone());
        let (conflicts, _) =
            track(Some(&services.tracker), ChangesBy::Paths, &workspace, merge).await?;
        let conflicts = conflicts?;
        if let Some(order) = self.state().purpose.phase() {
            // From here on, the work travels with the checkout's patch.
            services.folder.remove(&packed_name(order.assignment.id))?;
        }

        let stands = conflicts.is_empty() && self.state().purpose.site() == Site::Merge;
        let (text, check) = described(&conflicts, &workspace);
        if !conflicts.is_empty() {
            let names: Vec<_> = conflicts.iter().map(|it| it.path.to_string()).collect();
            services.events.notice(format!(
                "The merge has conflicts in {}",
                crate::handoff::listed(&names)
            ));
        }
        self.record(Record::Merged {
            finish: stands.then_some(finish),
            message: Message::pinned(Role::Runtime, text),
            check,
        })
    }
}

/// If the future is dropped before any file is written, none is. Otherwise the merge is finished,
/// and the recorder waits for it.
async fn merge_in_background(
    worktree: Worktree,
    services: Arc<Services>,
) -> Result<Vec<OpenConflict>> {
    /// After a kill, the files that changed within this time are taken to be the merge's.
    const LONGEST_WRITING: Duration = Duration::from_secs(10);
    let awaited = Arc::new(());
    let is_awaited = Arc::downgrade(&awaited);
    let merge = move || {
        let beat = |period| {
            services
                .dispatcher
                .heartbeat
                .iter()
                .for_each(|it| it.beat(period))
        };
        let conflicts = worktree.merge_into(&services.workspace, || {
            beat(LONGEST_WRITING);
            is_awaited.strong_count() > 0
        });
        beat(Duration::ZERO);
        conflicts
    };
    blocking("the merge", merge).await
}

/// What the model is told of a merge, and the check that no conflict is open.
fn described(conflicts: &[OpenConflict], workspace: &Workspace) -> (String, Option<String>) {
    let mut text = prompt!("merged").to_owned();
    for OpenConflict { path, what, .. } in conflicts {
        let name = workspace.name(&workspace.root.join(path));
        text += &format!("\n\nConflict in {name}: {what}.");
    }
    let root = workspace.name(&workspace.root);
    let check = OpenConflict::check(conflicts, root.trim_end_matches('/'));
    (text, (!conflicts.is_empty()).then_some(check))
}
