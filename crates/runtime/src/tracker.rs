//! Follows the work tree through snapshots, for progress, commits and undo. Without them a run
//! still goes on.

use std::{io, sync::Arc, time::SystemTime};

use coppice_journal::RunFolder;
use coppice_workspace::{
    Workspace,
    git::{Git, GitStatus},
    snapshot::{Change, Digest, FileType, Node, Snapshots, UndoStep},
};

use crate::{
    Result,
    check_files::{FileRole, is_byproduct},
    protocol::EventSink,
    record::Changed,
};

pub(crate) struct ChangeTracker {
    pub snapshots: Arc<Snapshots>,
    /// The run's name among the workspace's undo steps.
    pub run: String,
    /// The turn or phase that the next undo step is named after.
    pub step_name: String,
    /// How git saw the tree when the run began, until its uncommitted changes are saved.
    pub start: Option<GitStatus>,
    pub has_failed: bool,
    /// The snapshot that the open step began with.
    before: Option<Digest>,
    /// The snapshot that `changes` took, which also ends the step.
    latest: Option<Digest>,
    has_looked: bool,
    workspace: Arc<Workspace>,
    folder: RunFolder,
    events: EventSink,
}

impl ChangeTracker {
    pub fn new(
        snapshots: Snapshots,
        workspace: Arc<Workspace>,
        folder: RunFolder,
        events: EventSink,
    ) -> Result<Self> {
        Ok(Self {
            snapshots: snapshots.into(),
            run: folder.meta()?.started.to_string(),
            step_name: String::new(),
            start: None,
            has_failed: false,
            before: None,
            latest: None,
            has_looked: false,
            workspace,
            folder,
            events,
        })
    }

    async fn with<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Snapshots) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        if self.has_failed {
            return None;
        }
        let snapshots = self.snapshots.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&snapshots)).await;
        let outcome = outcome.map_err(io::Error::other).flatten();
        if let Err(error) = &outcome {
            self.has_failed = true;
            self.events.notice(format!(
                "Changes to files cannot be followed or undone: {error}"
            ));
        }
        outcome.ok()
    }

    /// The first snapshot of a tree reads all of it, so it is taken while the model thinks.
    pub fn look_ahead(&mut self) {
        if !std::mem::replace(&mut self.has_looked, true) {
            let snapshots = self.snapshots.clone();
            std::thread::spawn(move || snapshots.take());
        }
    }

    /// Ends the step of a process that was killed, and returns what it had changed.
    pub async fn end_killed(&mut self, alive: SystemTime) -> Vec<Changed> {
        let run = self.run.clone();
        let changes = self
            .with(move |snapshots| snapshots.end_killed(&run, alive))
            .await;
        watched(changes.unwrap_or_default())
    }

    /// Called before anything can change the work tree. It opens an undo step, unless one is open.
    pub async fn before_changes(&mut self) -> Result<()> {
        self.save_starting_changes().await?;
        self.latest = None;
        if self.before.is_some() {
            return Ok(());
        }
        let run = self.run.clone();
        let name = self.step_name.clone();
        let begin = move |snapshots: &Snapshots| {
            let before = snapshots.take()?;
            let step = UndoStep {
                run,
                name,
                before,
                after: None,
                foreign: Vec::new(),
            };
            snapshots.change_steps(|steps| steps.push(step))?;
            Ok(before)
        };
        self.before = self.with(begin).await;
        Ok(())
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

    /// What has changed in the open step, ignored files aside.
    pub async fn changes(&mut self) -> Vec<Changed> {
        let Some(before) = self.before else {
            return Vec::new();
        };
        let compare = move |snapshots: &Snapshots| {
            let now = snapshots.take()?;
            Ok((now, snapshots.changes(before, now)?))
        };
        let Some((now, changes)) = self.with(compare).await else {
            return Vec::new();
        };
        self.latest = Some(now);
        watched(changes)
    }

    /// Closes the open step.
    pub async fn end(&mut self) {
        let latest = self.latest.take();
        if self.before.take().is_none() {
            return;
        }
        let run = self.run.clone();
        let end = move |snapshots: &Snapshots| {
            let after = match latest {
                Some(latest) => latest,
                None => snapshots.take()?,
            };
            snapshots.change_steps(|steps| {
                if let Some(step) = steps.iter_mut().rfind(|step| step.run == run) {
                    step.after.get_or_insert(after);
                }
            })
        };
        self.with(end).await;
    }

    /// The paths among `changes` that are as they were before.
    pub async fn reverted(&mut self, changes: Vec<Changed>) -> Vec<String> {
        if changes.is_empty() {
            return Vec::new();
        }
        let look = move |snapshots: &Snapshots| {
            let now = snapshots.take()?;
            let mut reverted = Vec::new();
            for change in changes {
                if content(snapshots.find(now, &change.path)?) == change.before {
                    reverted.push(change.path);
                }
            }
            Ok(reverted)
        };
        self.with(look).await.unwrap_or_default()
    }
}

fn watched(changes: Vec<Change>) -> Vec<Changed> {
    // A test judges the work even if git ignores it.
    let is_check = |change: &Change| {
        change
            .before
            .is_some_and(|node| matches!(node.form, FileType::File { .. }))
            && !is_byproduct(&change.path)
            && FileRole::of(&change.path, &[]).judges_the_work()
    };
    let watched = changes
        .into_iter()
        .filter(|change| !change.is_ignored() || is_check(change));
    watched
        .map(|change| Changed {
            path: change.path,
            before: content(change.before),
            after: content(change.after),
        })
        .collect()
}

/// A file that was too large to read is known only by its times, which must stay out of the log.
fn content(node: Option<Node>) -> Option<Digest> {
    node.filter(|node| node.form != FileType::Folder)
        .map(|node| {
            if node.form == FileType::Unkept {
                Digest::default()
            } else {
                node.digest
            }
        })
}
