//! The worktrees of a rerun. Phases that ran side by side are played one after another, each in
//! its own.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use coppice_journal::{ConversationId, RunFolder};
use coppice_plan::{Assignment, PhaseId};
use coppice_sandbox::Grant;
use coppice_workspace::{
    Workspace, Worktree, instructions::Skills, snapshot::Snapshots, tree::TreeStore,
};

use crate::{Agent, Result, dispatch::Dispatcher, error::IoContext, tracker::ChangeTracker};

pub struct Worktrees<'a> {
    /// In the scratch clone.
    pub agent: Agent,
    pub run: &'a RunFolder,
    /// The repository whose objects that clone shares.
    pub source: PathBuf,
    pub checkout: Arc<TreeStore>,
    /// Where they are made.
    pub folder: PathBuf,
    pub dispatchers: BTreeMap<ConversationId, Dispatcher>,
}

pub fn follow_changes(
    dispatcher: &mut Dispatcher,
    snapshots: Snapshots,
    run: &RunFolder,
) -> Result<()> {
    let workspace = Workspace::clone(&dispatcher.workspace);
    let (workspace, tracker) =
        ChangeTracker::attach(workspace, snapshots, run, &dispatcher.events)?;
    dispatcher.workspace = workspace;
    dispatcher.tracker = Some(tracker);
    Ok(())
}

impl Worktrees<'_> {
    pub fn worktree(&self, phase: PhaseId) -> Worktree {
        Worktree::new(self.checkout.clone(), self.folder.join(phase.0.to_string()))
    }

    pub fn enter(&mut self, conversation: &ConversationId, assignment: &Assignment) -> Result<()> {
        let worktree = self.worktree(assignment.id);
        let leaders = Vec::from_iter(
            assignment
                .follows
                .iter()
                .flatten()
                .map(|it| self.worktree(*it)),
        );
        let ready = if worktree.exists() {
            worktree.catch_up(&[])
        } else {
            worktree.create(&[], &leaders)
        };
        ready.about("a worktree")?;
        let mut workspace = self.agent.workspace_in(&worktree, self.run.path())?;
        workspace.policy = workspace.policy.widened(&Grant::Read(self.source.clone()));
        let registry = self.agent.registry(&Skills::find(&workspace));
        let mut dispatcher = Dispatcher::new(workspace.into(), registry);
        follow_changes(
            &mut dispatcher,
            worktree.snapshots().about("a worktree")?,
            self.run,
        )?;
        self.dispatchers.insert(conversation.clone(), dispatcher);
        Ok(())
    }

    /// What runs the calls of a conversation, if it or its parent works in a worktree.
    pub fn of(&self, conversation: &ConversationId) -> Option<&Dispatcher> {
        let name = conversation.to_string();
        let phase = name.split('.').next();
        let mut all = self.dispatchers.iter();
        all.find(|(id, _)| phase == Some(&id.to_string()))
            .map(|(_, it)| it)
    }
}
