//! Finds, copies and deletes runs.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Duration,
};

use coppice_context::Role;
use coppice_journal::{Listing, Meta, RunFolder};
use coppice_workspace::{Source, snapshot::Snapshots};

use super::{Agent, SavedRun};
use crate::{
    Result, StoredRun, UsageError, Warning,
    config::Places,
    error::{IoContext, invalid},
    record::Record,
};

/// The user's stored runs, as seen from one workspace.
pub struct Runs<'a> {
    places: &'a Places,
    root: &'a Path,
    /// The folder that the user has named for the run.
    run_folder: Option<&'a Path>,
    warn: &'a (dyn Fn(Warning) + Send + Sync),
}

impl Runs<'_> {
    /// `name` is a run's folder, its id, or `last`.
    pub fn find(&self, name: &str) -> Result<RunFolder> {
        if name == "last" {
            if let Some(folder) = self.run_folder {
                return Ok(RunFolder::open(folder)?);
            }
            let none = || invalid(format!("there is no run for {} yet", self.root.display()));
            return self.latest(|_| true)?.map_or_else(none, Ok);
        }
        if Path::new(name).is_dir() {
            return Ok(RunFolder::open(Path::new(name))?);
        }
        if let Some(folder) = self.places.runs().open(name)? {
            return Ok(folder);
        }
        let mut runs = self.of_all_workspaces()?.into_iter();
        match runs.find(|(folder, _)| folder.id() == name) {
            Some((folder, _)) => Ok(folder),
            None => invalid(format!(
                "there is no run `{name}`; `agent log list` shows the runs"
            )),
        }
    }

    /// This workspace's newest run among those that are `wanted`. It is an error if a run that
    /// cannot be read may be newer, since the wrong work would go on.
    pub fn latest(&self, wanted: impl Fn(&Meta) -> bool) -> Result<Option<RunFolder>> {
        let Listing { runs, unreadable } = self.places.runs().list()?;
        let is_it = |meta: &Meta| meta.workspace == self.root && !meta.is_unlisted && wanted(meta);
        let newest = runs.into_iter().find(|(_, meta)| is_it(meta));
        let started = newest.as_ref().map(|(_, meta)| meta.started);
        match unreadable.iter().find(|run| Some(run.changed) >= started) {
            Some(run) => invalid(format!(
                "{}. That may be the latest run, so mend it or name another",
                run.error
            )),
            None => Ok(newest.map(|(folder, _)| folder)),
        }
    }

    /// Whether the folder that the user has named for the run holds one already.
    pub fn is_named_folder_used(&self) -> bool {
        self.run_folder.is_some_and(RunFolder::exists)
    }

    /// The shortest name that [`Self::find`] finds a run by.
    pub fn name_of(&self, folder: &RunFolder) -> String {
        if self.places.runs().owns(folder) {
            folder.id()
        } else {
            folder.path().display().to_string()
        }
    }

    /// This workspace's runs, newest first.
    pub fn of_workspace(&self) -> Result<Vec<(RunFolder, Meta)>> {
        let mut runs = self.of_all_workspaces()?;
        runs.retain(|(_, meta)| meta.workspace == self.root);
        Ok(runs)
    }

    /// The runs of every workspace, newest first.
    pub fn of_all_workspaces(&self) -> Result<Vec<(RunFolder, Meta)>> {
        let mut runs = self.listing()?.runs;
        runs.retain(|(_, meta)| !meta.is_unlisted);
        Ok(runs)
    }

    /// Reads the store, and warns of each run that cannot be read.
    fn listing(&self) -> Result<Listing> {
        let listing = self.places.runs().list()?;
        for run in &listing.unreadable {
            (self.warn)(Warning::UnreadableRun(run.error.to_string()));
        }
        Ok(listing)
    }

    /// Whether a run is a conversation with a person, as opposed to an unattended job.
    pub fn is_chat(meta: &Meta) -> bool {
        meta.options["is_chat"] == true
    }

    /// Leaves a run out of every list until it is opened again. It is still found by its id.
    pub fn unlist(folder: &RunFolder) -> Result<()> {
        Ok(folder.change_meta(|meta| meta.is_unlisted = true)?)
    }

    /// A copy of a run, to go on in.
    pub fn fork(&self, original: &RunFolder) -> Result<RunFolder> {
        let meta = original.meta()?;
        let saved = SavedRun::trusted_by(&self.places.runs(), original)?;
        let title = format!("fork: {}", meta.title);
        let fresh = Meta::new(&meta.workspace, &title, saved.to_json()?);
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
    pub fn delete(&self, folder: &RunFolder) -> Result<bool> {
        Ok(self.places.runs().remove(folder)?)
    }

    /// Deletes the runs that have been idle for this long with their changesets, and the build
    /// caches of workspaces with no run left. Returns how many runs that was. While a run cannot be
    /// read, no changeset or cache is deleted.
    pub fn prune(&self, age: Duration) -> Result<usize> {
        let mut removed = 0;
        for (folder, _) in self.listing()?.runs {
            let modified = folder
                .path()
                .metadata()
                .and_then(|folder| folder.modified());
            let idle = modified
                .about(folder.path().display())?
                .elapsed()
                .unwrap_or_default();
            removed += usize::from(idle >= age && self.delete(&folder)?);
        }
        let Listing { runs, unreadable } = self.listing()?;
        if !unreadable.is_empty() {
            (self.warn)(Warning::ChangesetsKept);
            return Ok(removed);
        }
        let mut left: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
        for (_, meta) in runs {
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
}

impl Agent {
    /// The user's stored runs.
    pub fn runs(&self) -> Runs<'_> {
        Runs {
            places: &self.places,
            root: self.root(),
            run_folder: self.run_folder.as_deref(),
            warn: &*self.warn,
        }
    }

    /// Leaves a message for a run that another process is writing. Its conversations get it at their
    /// next step.
    pub fn tell(&self, folder: &RunFolder, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return invalid("the message is empty");
        }
        if !folder.is_live() {
            return Err(UsageError::NotRunning(self.runs().name_of(folder)).into());
        }
        let workspace = self
            .in_checkout_of(folder)?
            .workspace(Some(folder.path()))?;
        let text = workspace.secrets.mask(text.to_owned(), Source::Words);
        Ok(folder.add_message(&text)?)
    }
}
