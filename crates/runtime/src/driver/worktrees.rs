//! Phases that run side by side: each one's own workspace, and the merge of its work.

use std::{
    collections::BTreeMap,
    fs, io,
    sync::{Arc, Mutex},
    time::Duration,
};

use coppice_context::{Message, Role};
use coppice_plan::{Assignment, PhaseId, Site};

use coppice_tools::ChangesBy;
use coppice_workspace::{Git, OpenConflict, Workspace, Worktree, replace_file, tree::TreePath};

use super::{RunDriver, Services, conversation::ConversationDriver};
use crate::{
    Agent, Error, Result,
    changes::{LONGEST_TEXT, unified_diff},
    dispatch::Dispatcher,
    error::IoContext,
    handoff, lock, prompt,
    record::{Record, Work},
    tracker::{ChangeTracker, track},
};

/// The subagent of a merge is shown this much of what changed in the files that its phase read.
const OUTDATED_TOKENS: usize = 4_000;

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
    /// Call it on the checkout's services.
    pub(crate) async fn worktree(&self, agent: &Agent, phase: PhaseId) -> Result<Worktree> {
        let store = self.tracker.lock().await.recorder.snapshots.store.clone();
        agent.worktree(&self.folder, phase, store)
    }

    /// Makes a phase's worktree, unless it exists. It does not if the work of those that it
    /// `follows` is missing or has conflicts.
    pub(super) async fn make_worktree(
        &self,
        agent: &Agent,
        phase: PhaseId,
        follows: &[PhaseId],
    ) -> Result<Worktree> {
        let worktree = self.worktree(agent, phase).await?;
        if !worktree.exists() {
            let mut leaders = Vec::new();
            for leader in follows {
                leaders.push(self.worktree(agent, *leader).await?);
            }
            let (new, needed) = (worktree.clone(), agent.files_of_hooks()?);
            blocking("a worktree could not be made", move || {
                new.create(&needed, &leaders)
            })
            .await?;
        }
        Ok(worktree)
    }

    /// How the checkout has changed the files that a phase read in its worktree, as a diff. It is
    /// asked before the worktree catches up, and for the last time before the merge. The answers are
    /// kept, since neither can be worked out afterwards.
    pub(super) async fn outdated_reads(
        &self,
        worktree: &Worktree,
        work: &Work,
        is_last: bool,
    ) -> Result<String> {
        let [so_far, whole] = ["outdated-so-far", "outdated"].map(|it| worktree.folder.join(it));
        let (worktree, workspace, read) =
            (worktree.clone(), self.workspace.clone(), work.read.clone());
        let compare = move || {
            if whole.exists() {
                return fs::read_to_string(whole);
            }
            let from_root = |name: &String| {
                let path = workspace.readable(name).ok()?;
                Some(TreePath::new(path.strip_prefix(&workspace.root).ok()?))
            };
            let changes =
                worktree.changed_in_checkout(read.iter().filter_map(from_root).collect())?;
            let diff = fs::read_to_string(&so_far).unwrap_or_default()
                + &unified_diff(&changes, &worktree.store(), &workspace, LONGEST_TEXT)?;
            replace_file(if is_last { &whole } else { &so_far }, diff.as_bytes())?;
            Ok(diff)
        };
        blocking("the files that the phase read", compare).await
    }

    /// What a subagent works with: these, or the same for its worktree, which is made if need be.
    pub(super) async fn for_assignment(
        self: &Arc<Self>,
        agent: &Agent,
        assignment: &Assignment,
    ) -> Result<Arc<Self>> {
        if assignment.site.is_checkout() {
            return Ok(self.clone());
        }
        let worktree = self.worktree(agent, assignment.id).await?;
        let packed = self.folder.read(&packed_name(assignment.id))?;
        let follows = assignment.follows.as_deref().unwrap_or_default();
        if (packed.is_some() || assignment.site == Site::Worktree)
            && !self
                .make_worktree(agent, assignment.id, follows)
                .await?
                .exists()
        {
            // On another machine, the checkout may have moved on. The merge will show the conflict.
            self.make_worktree(agent, assignment.id, &[]).await?;
            self.events.notice(format!(
                "The work that \"{}\" builds on does not fit this checkout, so its worktree lacks it.",
                assignment.title
            ));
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
        let snapshots = worktree.snapshots().about("a worktree")?;
        let (workspace, tracker) =
            ChangeTracker::attach(workspace, snapshots, &self.folder, &self.events)?;
        // The run's own MCP servers would work on the user's checkout.
        let registry = agent.registry(&self.skills);
        let servers = agent.start_servers(&workspace, &registry).await?;
        for problem in servers.problems {
            self.events.notice(problem);
        }
        let branch = lock(&self.branch)
            .clone()
            .map(|(_, name)| (Git(&workspace).head_state(), name));
        let mut dispatcher = Dispatcher::new(workspace.clone(), registry);
        dispatcher.registry.offer_personas(&self.personas);
        dispatcher.tracker = Some(tracker.clone());
        dispatcher.events = self.events.clone();
        dispatcher.permissions = self.dispatcher.permissions.clone();
        Ok(Arc::new(Self {
            workspace,
            skills: self.skills.clone(),
            personas: self.personas.clone(),
            servers: servers.servers,
            server_instructions: servers.instructions,
            user_folder: self.user_folder.clone(),
            folder: self.folder.clone(),
            dispatcher,
            tracker,
            events: self.events.clone(),
            models: self.models.clone(),
            budget: self.budget,
            meter: self.meter.clone(),
            steering: Mutex::default(),
            branch: branch.into(),
        }))
    }
}

impl RunDriver {
    pub(super) async fn worktree(&mut self, phase: PhaseId) -> Result<Worktree> {
        self.services.worktree(&self.agent, phase).await
    }

    /// Puts the work that has not been merged into the run's folder, and says where it is.
    pub(super) async fn pack_worktrees(&mut self) -> Result<()> {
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
            let worktree = self.services.worktree(&self.agent, phase).await?;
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

    /// A worktree in which nothing has begun would be out of date by the phase's next turn.
    pub(super) async fn discard_worktree(&mut self, phase: PhaseId) -> Result<()> {
        let worktree = self.worktree(phase).await?;
        self.services.folder.remove(&packed_name(phase))?;
        blocking("a worktree", move || worktree.discard()).await
    }

    /// Deletes the worktree of a phase that is merged and done, if that loses nothing.
    pub(super) async fn clear_worktree(&mut self, phase: PhaseId) -> Result<()> {
        let worktree = self.worktree(phase).await?;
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
        let outdated = services
            .outdated_reads(&worktree, &self.job.earlier, true)
            .await?;
        let merge = merge_in_background(worktree, services.clone());
        let (conflicts, _) =
            track(Some(&services.tracker), ChangesBy::Paths, &workspace, merge).await?;
        let conflicts = conflicts?;
        if let Some(order) = self.state().purpose.phase() {
            // From here on, the work travels with the checkout's patch.
            services.folder.remove(&packed_name(order.assignment.id))?;
        }

        let stands = conflicts.is_empty()
            && outdated.is_empty()
            && self.state().purpose.site() == Site::Merge;
        let (mut text, check) = described(&conflicts, &workspace);
        if !outdated.is_empty() {
            let shown = handoff::leading(&outdated, OUTDATED_TOKENS);
            let rest = if shown.len() < outdated.len() {
                "[and more]"
            } else {
                ""
            };
            text += &format!("\n\n{}\n\n{shown}{rest}", prompt!("outdated"));
        }
        if !conflicts.is_empty() {
            let names: Vec<_> = conflicts.iter().map(|it| it.path.to_string()).collect();
            services.events.notice(format!(
                "The merge has conflicts in {}",
                handoff::listed(&names)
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
