//! Follows the work tree through snapshots, for progress, commits and undo. Without them a run still goes on.

use std::{cell::Cell, io, rc::Rc, sync::Arc, time::SystemTime};

use coppice_workspace::git::GitStatus;
use coppice_workspace::snapshot::{Change, Digest, FileType, Node, Snapshots, UndoStep};

use crate::{
    Event, Front,
    check_files::{FileRole, is_byproduct},
    record::Changed,
};

pub(crate) struct Tree {
    pub snapshots: Arc<Snapshots>,
    pub run: String,
    /// How git saw the tree when the run began, until its uncommitted changes are saved.
    pub start: Option<GitStatus>,
    /// What the user last asked for, which names a turn.
    pub turn: String,
    open: Option<UndoStep>,
    /// The snapshot that `changes` took, which also ends the step.
    latest: Cell<Option<Digest>>,
    pub has_failed: Cell<bool>,
    has_looked: bool,
    front: Rc<dyn Front>,
}

impl Tree {
    pub fn new(snapshots: Snapshots, run: String, front: Rc<dyn Front>) -> Self {
        let (start, turn, open, latest, has_failed, has_looked) = Default::default();
        Self { snapshots: snapshots.into(), run, start, turn, open, latest, has_failed, has_looked, front }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let snapshots = Some(self.snapshots.clone()).filter(|_| !self.has_failed.get())?;
        let outcome = tokio::task::spawn_blocking(move || work(&snapshots)).await;
        let outcome = outcome.map_err(io::Error::other).and_then(|outcome| outcome);
        if let Err(error) = &outcome {
            self.has_failed.set(true);
            self.front
                .tell(&Event::Notice { text: &format!("Changes to files cannot be followed or undone: {error}") });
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
    pub async fn end_killed(&self, alive: SystemTime) -> Vec<Changed> {
        let run = self.run.clone();
        watched(self.with(move |snapshots| snapshots.end_killed(&run, alive)).await.unwrap_or_default())
    }

    /// Opens a step for the phase, or else for the turn, unless one is open.
    pub async fn begin(&mut self, phase: Option<String>) {
        self.latest.take();

        if self.open.is_none() {
            let (run, name) = (self.run.clone(), phase.unwrap_or(self.turn.clone()));
            self.open = self
                .with(move |snapshots| {
                    let step = UndoStep { run, name, before: snapshots.take()?, after: None, foreign: Vec::new() };
                    snapshots.change_steps(|steps| steps.push(step.clone())).map(|()| step)
                })
                .await;
        }
    }

    /// What has changed in the open step, ignored files aside.
    pub async fn changes(&self) -> Vec<Changed> {
        let Some(UndoStep { before, .. }) = self.open else { return Vec::new() };
        let found =
            self.with(move |snapshots| snapshots.take().and_then(|now| Ok((now, snapshots.changes(before, now)?))));
        let Some((now, changes)) = found.await else { return Vec::new() };
        self.latest.set(Some(now));
        watched(changes)
    }

    /// Closes the open step.
    pub async fn end(&mut self) {
        let (was_open, latest, run) = (self.open.take().is_some(), self.latest.take(), self.run.clone());
        if was_open {
            self.with(move |snapshots| {
                let after = latest.map_or_else(|| snapshots.take(), Ok)?;
                snapshots.change_steps(|steps| {
                    steps
                        .iter_mut()
                        .rfind(|step| step.run == run)
                        .into_iter()
                        .for_each(|step| _ = step.after.get_or_insert(after));
                })
            })
            .await;
        }
    }

    /// The paths among `changes` that are as they were before.
    pub async fn reverted(&self, changes: Vec<Changed>) -> Vec<String> {
        if changes.is_empty() {
            return Vec::new();
        }
        let look = move |snapshots: &Snapshots| {
            let (now, mut reverted) = (snapshots.take()?, Vec::new());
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
        change.before.is_some_and(|node| matches!(node.form, FileType::File { .. }))
            && !is_byproduct(&change.path)
            && FileRole::of(&change.path, &[]).judges_the_work()
    };
    let watched = changes.into_iter().filter(|change| !change.is_ignored() || is_check(change));
    watched
        .map(|change| Changed { path: change.path, before: content(change.before), after: content(change.after) })
        .collect()
}

/// A file that was too large to read is known only by its times, which must stay out of the log.
fn content(node: Option<Node>) -> Option<Digest> {
    node.filter(|node| node.form != FileType::Folder)
        .map(|node| if node.form == FileType::Unkept { Digest::default() } else { node.digest })
}
