//! Finds, copies and deletes runs.

use std::{collections::BTreeMap, ops::ControlFlow, path::PathBuf, time::Duration};

use coppice_context::Role;
use coppice_journal::{Meta, RunFolder};
use coppice_workspace::{Git, Patch, snapshot::Snapshots};

use super::{Agent, SavedRun};
use crate::{Error, Result, StoredRun, UsageError, error::IoContext, record::Record};

impl Agent {
    /// `name` is a run's folder, its id, or `last`.
    pub fn find_run(&self, name: &str) -> Result<RunFolder> {
        match self.run_folder.as_deref().filter(|_| name == "last") {
            Some(folder) => Ok(RunFolder::open(folder)?),
            None => Ok(self.places.runs().find(name, self.root())?),
        }
    }

    /// Whether the folder that this agent keeps its run in holds one already.
    pub fn has_run(&self) -> bool {
        self.run_folder.as_deref().is_some_and(RunFolder::exists)
    }

    /// The shortest name that [`Self::find_run`] finds a run by.
    pub fn name_of(&self, folder: &RunFolder) -> String {
        if self.places.runs().owns(folder) {
            folder.id()
        } else {
            folder.path().display().to_string()
        }
    }

    /// This workspace's runs, newest first.
    pub fn runs(&self) -> Vec<(RunFolder, Meta)> {
        self.places.runs().list(Some(self.root()))
    }

    /// The runs of every workspace, newest first.
    pub fn all_runs(&self) -> Vec<(RunFolder, Meta)> {
        self.places.runs().list(None)
    }

    /// Whether a run is a conversation with a person, as opposed to an unattended job.
    pub fn is_chat(meta: &Meta) -> bool {
        SavedRun::of(meta).is_chat
    }

    /// Leaves a run out of every list until it is opened again. It is still found by its id.
    pub fn unlist(folder: &RunFolder) -> Result<()> {
        Ok(folder.change_meta(|meta| meta.is_unlisted = true)?)
    }

    /// A copy of a run, to go on in.
    pub fn fork(&self, original: &RunFolder) -> Result<RunFolder> {
        let meta = original.meta()?;
        let fresh = Meta::new(
            &meta.workspace,
            &format!("fork: {}", meta.title),
            meta.options,
        );
        let copy = self.places.runs().create(&Meta {
            commit: meta.commit,
            subfolder: meta.subfolder,
            ..fresh
        })?;
        original.copy_into(&copy)?;
        let mut messages = 0;
        StoredRun::open(&copy)?.walk(|visit| {
            let is_message = matches!(visit.record, Record::Message { message, .. } if message.role == Role::User);
            messages += usize::from(is_message);
            Ok(ControlFlow::Continue(()))
        })?;
        SavedRun::change(&copy, |saved| saved.forked_after = messages)?;
        Ok(copy)
    }

    /// Deletes a run, unless it is being written or is in a folder that the user named. Says
    /// whether it did.
    pub fn delete_run(&self, folder: &RunFolder) -> Result<bool> {
        Ok(self.places.runs().remove(folder)?)
    }

    /// Deletes the runs that have been idle for this long with their undo steps, and the build
    /// caches of workspaces with no run left. Returns how many runs that was.
    pub fn prune_runs(&self, age: Duration) -> Result<usize> {
        let mut removed = 0;
        for (folder, _) in self.places.runs().with_unlisted(None) {
            let modified = folder
                .path()
                .metadata()
                .and_then(|folder| folder.modified());
            let idle = modified
                .about(folder.path().display())?
                .elapsed()
                .unwrap_or_default();
            removed += usize::from(idle >= age && self.delete_run(&folder)?);
        }
        let mut left: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
        for (_, meta) in self.places.runs().with_unlisted(None) {
            left.entry(meta.workspace)
                .or_default()
                .push(meta.started.to_string());
        }
        for (root, runs) in &left {
            let snapshots = Snapshots::new(root, &self.places.snapshots(), Vec::new());
            snapshots.prune(runs).about("the snapshots")?;
        }
        let in_use: Vec<_> = left.into_keys().collect();
        for stores in [self.places.snapshots(), self.places.caches()] {
            Snapshots::clear_others(&stores, &in_use).about(stores.display())?;
        }
        Ok(removed)
    }

    /// The workspace's changes since a run began, without the files whose diff would show a secret.
    pub async fn patch(&self, folder: &RunFolder) -> Result<Patch> {
        let commit = folder.meta()?.commit.ok_or(UsageError::NoStartingCommit)?;
        let workspace = self
            .in_checkout_of(folder)?
            .unattended_workspace(Some(folder.path()))?;
        let git = Git(&workspace);
        let status = git.status().await.map_err(Error::git)?;
        git.patch(&commit, &status).await.map_err(Error::git)
    }
}
