//! Follows the run's changes to the work tree, for progress, commits and undo. If that fails, the
//! run still goes on.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::SystemTime};

use coppice_journal::RunFolder;
use coppice_sandbox::Sandbox;
use coppice_tools::ChangesBy;
use coppice_workspace::{
    Git, GitStatus, Vetted, Workspace,
    snapshot::{Direction, OwnChange, Recorder, Snapshots},
    tree::{Change, Digest, FileType, Node, TreePath},
};

use crate::{
    Result,
    check_files::{FileRole, is_byproduct},
    error::IoContext,
    handoff::listed,
    protocol::EventSink,
    record::Changed,
};

/// The conversations of one workspace share its tracker.
pub(crate) type SharedTracker = Arc<tokio::sync::Mutex<ChangeTracker>>;

pub(crate) struct ChangeTracker {
    pub recorder: Arc<Recorder>,
    /// How git saw the tree when the run began, until its uncommitted changes are saved.
    pub start: Option<GitStatus>,
    pub has_failed: bool,
    has_looked: bool,
    has_warned: bool,
    workspace: Arc<Workspace>,
    folder: RunFolder,
    events: EventSink,
}

/// Does some work that may change files within the limits of `workspace`, so that its changes are
/// known to be the run's. Also returns the lines that tell the model of changes to autorun files.
///
/// If the future is dropped, the changes so far are logged at the tracker's next use.
pub(crate) async fn track<T>(
    tracker: Option<&SharedTracker>,
    means: ChangesBy,
    workspace: &Workspace,
    work: impl Future<Output = T>,
) -> Result<(T, Option<String>)> {
    let Some(tracker) = tracker else {
        return Ok((work.await, None));
    };
    tracker.lock().await.before_call(means, workspace).await?;
    let outcome = work.await;
    Ok((outcome, tracker.lock().await.after_call().await))
}

/// Does slow work on the undo history, away from the thread that handles the user's keys. If the
/// future is dropped, the work is still finished, and the tracker's next use waits for that.
pub(crate) async fn with_history<T: Send + 'static>(
    tracker: &SharedTracker,
    work: impl FnOnce(&Recorder) -> Result<T> + Send + 'static,
) -> Result<T> {
    let tracker = tracker.clone().lock_owned().await;
    let outcome = tokio::task::spawn_blocking(move || work(&tracker.recorder)).await;
    outcome
        .map_err(std::io::Error::from)
        .about("the undo history")?
}

/// Takes back all that the phase in hand has changed. It is known by its title.
pub(crate) async fn undo_phase(
    tracker: &SharedTracker,
    title: String,
) -> Result<Option<crate::Undone>> {
    with_history(tracker, move |recorder| {
        let Recorder { snapshots, run, .. } = recorder;
        recorder.end();
        let newest = snapshots.next_changeset(Direction::Undo, Some(run));
        let is_its = newest
            .about("the snapshots")?
            .is_some_and(|it| it.name == title);
        is_its
            .then(|| crate::agent::go_through(snapshots, Direction::Undo, Some(run)))
            .transpose()
    })
    .await
}

impl ChangeTracker {
    /// Has a workspace's changes recorded in `snapshots`, and returns it with their tracker.
    pub fn attach(
        mut workspace: Workspace,
        snapshots: Snapshots,
        folder: &RunFolder,
        events: &EventSink,
    ) -> Result<(Arc<Workspace>, SharedTracker)> {
        let recorder = Arc::new(Recorder::new(snapshots, folder.meta()?.started.to_string()));
        workspace.record_into(recorder.clone());
        let workspace = Arc::new(workspace);
        let tracker = Self {
            recorder,
            start: None,
            has_failed: false,
            has_looked: false,
            has_warned: false,
            workspace: workspace.clone(),
            folder: folder.clone(),
            events: events.clone(),
        };
        Ok((workspace, Arc::new(tracker.into())))
    }

    async fn with<T: Default + Send + 'static>(
        &mut self,
        work: impl FnOnce(&Recorder) -> T + Send + 'static,
    ) -> T {
        let recorder = self.recorder.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&recorder)).await;
        let crash = outcome.as_ref().err().map(ToString::to_string);
        if let Some(error) = crash.or(self.recorder.failure())
            && !std::mem::replace(&mut self.has_failed, true)
        {
            self.events.notice(format!(
                "Changes to files cannot be followed or undone: {error}"
            ));
        }
        if let Some(error) = self.recorder.history_failure()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            self.events
                .notice(format!("This run's changes cannot be undone: {error}"));
        }
        outcome.unwrap_or_default()
    }

    /// The first snapshot reads the whole tree, so it is taken while the model thinks.
    pub fn look_ahead(&mut self) {
        if !self.workspace.policy.lets_commands_only_read()
            && !std::mem::replace(&mut self.has_looked, true)
        {
            let recorder = self.recorder.clone();
            std::thread::spawn(move || recorder.look_ahead());
        }
    }

    /// Ends the changeset of a process that was killed, and returns what it had changed.
    pub async fn end_killed(&mut self, alive: SystemTime) -> Vec<Changed> {
        let changes = self.with(move |recorder| recorder.end_killed(alive)).await;
        watched(changes.into_iter().map(|change| OwnChange {
            change,
            is_shared: false,
        }))
    }

    async fn before_call(&mut self, means: ChangesBy, workspace: &Workspace) -> Result<()> {
        self.save_starting_changes().await?;
        let own = self.workspace.clone();
        self.with(move |recorder| {
            // A command may print a credential file and then remove it. File tools look for
            // themselves.
            if means != ChangesBy::Paths {
                own.secrets.refresh(std::iter::empty());
            }
            // What background commands, or an interrupted call, have done is not this call's.
            recorder.reconcile();
        })
        .await;
        let confinement = match means {
            ChangesBy::Paths => return Ok(()),
            ChangesBy::Commands if workspace.policy.lets_commands_only_read() => return Ok(()),
            ChangesBy::Commands => workspace.policy.confinement(Vetted::AtOnce),
            ChangesBy::AnyMeans => None,
        };
        self.with(move |recorder| recorder.scan(confinement)).await;
        Ok(())
    }

    async fn after_call(&mut self) -> Option<String> {
        self.with(|recorder| {
            recorder.reconcile();
            recorder.follow_background();
        })
        .await;
        self.notices()
    }

    /// What has become of autorun files since this was last asked.
    fn notices(&self) -> Option<String> {
        let name = |path: &TreePath| self.workspace.name(&self.workspace.root.join(path));
        let mut lines = Vec::new();
        let put_back = Vec::from_iter(self.recorder.take_put_back().iter().map(name));
        if !put_back.is_empty() {
            lines.push(format!(
                "[put back as before, since git or an agent would obey it outside the sandbox: {}]",
                put_back.join(", ")
            ));
        }
        let controls = self.recorder.take_changed_controls().into_iter();
        let controls = Vec::from_iter(controls.map(|it| match &it.settings[..] {
            [] => name(&it.path),
            settings => format!("{} ({})", name(&it.path), listed(settings)),
        }));
        if !controls.is_empty() {
            lines.push(format!(
                "[this changed git's hooks or configuration: {}]",
                listed(&controls)
            ));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Keeps what was uncommitted when the run began, so that it can be played again.
    async fn save_starting_changes(&mut self) -> Result<()> {
        let Some(start) = self.start.take().filter(|start| !start.changed.is_empty()) else {
            return Ok(());
        };
        let Some(commit) = &start.commit else {
            return Ok(());
        };
        match Git(&self.workspace).patch(commit, &start).await {
            Ok(patch) => {
                self.folder.write("start.patch", &patch.bytes)?;
                for path in patch.withheld {
                    self.events.notice(format!(
                        "A rerun will lack the uncommitted changes of {path}, which hold a secret."
                    ));
                }
            }
            Err(problem) => self.events.notice(format!(
                "A rerun will lack the uncommitted changes: {problem}"
            )),
        }
        Ok(())
    }

    /// What the open changeset has changed, ignored files aside.
    pub async fn changes(&mut self) -> Vec<Changed> {
        watched(self.with(Recorder::changes).await)
    }

    /// Whether a change to a file, since the open changeset began, cannot be the run's own.
    pub async fn is_others_change(&mut self, path: PathBuf) -> bool {
        let workspace = &self.workspace;
        let is_out_of_reach = workspace.policy.confinement(Vetted::AtOnce).is_some()
            && workspace.may_write(&path.to_string_lossy()).is_err();
        let is_own = self.with(move |recorder| recorder.has_changed(&path)).await;
        is_own.map_or(is_out_of_reach, |is_own| !is_own)
    }

    /// The old path of each file that these changes have renamed, by its new path.
    pub async fn sources_of_renames(
        &mut self,
        changes: Vec<Changed>,
    ) -> Result<HashMap<TreePath, TreePath>> {
        let changes = changes
            .into_iter()
            .map(|it| (TreePath::parse(&it.path), [it.before, it.after]));
        let store = self.recorder.snapshots.store.clone();
        let sources = tokio::task::spawn_blocking(move || store.sources_of_renames(changes)).await;
        sources
            .map_err(std::io::Error::from)
            .flatten()
            .about("the undo history")
    }

    /// Closes the open changeset, and tells the user where to find what it has left in `/tmp`.
    pub async fn end(&mut self) {
        self.with(Recorder::end).await;
        if let Some(notices) = self.notices() {
            self.events.notice(notices);
        }
        let kept = self.workspace.sandbox().map(Sandbox::keep_tmp);
        let kept = kept.iter().flatten().map(|it| it.display().to_string());
        let kept = Vec::from_iter(kept);
        if !kept.is_empty() {
            self.events.notice(format!(
                "The run has a /tmp of its own. What it wrote there is at {}",
                listed(&kept)
            ));
        }
    }

    /// What has become of the files that are no longer as these changes left them.
    pub async fn changed_since(&mut self, changes: Vec<Changed>) -> Vec<Changed> {
        self.with(move |recorder| {
            let since = |change: Changed| {
                let now = recorder
                    .snapshots
                    .store
                    .current(&TreePath::parse(&change.path));
                Some(Changed {
                    before: change.after,
                    after: content(now.ok()?),
                    ..change
                })
            };
            let later = changes.into_iter().filter_map(since);
            later.filter(|it| it.before != it.after).collect()
        })
        .await
    }
}

/// Whether a change counts as part of the work. A test does even if git ignores it.
pub(crate) fn is_watched(change: &Change) -> bool {
    let is_check = || {
        let path = change.path.to_string();
        change.before.is_some_and(Node::is_file)
            && !is_byproduct(&path)
            && FileRole::of(&path, &[]).judges_the_work()
    };
    !change.is_ignored() || is_check()
}

fn watched(changes: impl IntoIterator<Item = OwnChange>) -> Vec<Changed> {
    let watched = changes.into_iter().filter(|own| is_watched(&own.change));
    watched
        .map(|OwnChange { change, is_shared }| Changed {
            path: change.path.to_string(),
            before: content(change.before),
            after: content(change.after),
            is_shared,
        })
        .collect()
}

/// A file that was too large to read is known only by its times, which must stay out of the log.
pub(crate) fn content(node: Option<Node>) -> Option<Digest> {
    node.filter(|node| node.form != FileType::Folder)
        .map(|node| {
            if node.form == FileType::Unkept {
                Digest::default()
            } else {
                node.digest
            }
        })
}
