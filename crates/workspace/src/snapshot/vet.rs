//! Puts back what a confined command has left for git or an agent to run.

use std::{fs, io, time::SystemTime};

use super::{Recorder, harmless::Vetting, recorder::State};
use crate::{
    autorun::Confinement,
    git::{GitCommand, refs::Refs},
    tree::{Change, Digest, FileType, Node},
};

impl Recorder {
    pub(super) fn vets(&self, confinement: &Confinement, change: &Change) -> bool {
        let store = &self.snapshots.store;
        confinement.vets(&store.classifier, &store.root().join(&change.path))
    }

    /// Puts back the harmful ones among these changes to autorun files, and sets aside what they
    /// had written. Each change then ends in what its path holds now.
    pub(super) fn vet(&self, state: &mut State, mut changes: Vec<&mut Change>) -> io::Result<()> {
        let store = &self.snapshots.store;
        changes.retain(|change| !change.is_empty());
        let earlier = changes.iter().filter_map(|change| change.before);
        state
            .earlier_autorun
            .extend(earlier.map(|node| node.digest));

        let history = || {
            let now = || store.classifier.own_git_folder().map(Refs::read);
            state.first_refs.clone().or_else(now).unwrap_or_default()
        };
        let vetting = Vetting {
            store,
            history: &history,
            earlier: &state.earlier_autorun,
        };
        let harmful = Vec::from_iter(changes.extract_if(.., |change| !vetting.accepts(change)));
        for change in harmful {
            store.set_aside([&*change], self.snapshots.folder())?;
            change.after = vetting.replacement(change)?;
            store.restore_one(&change.path, change.after)?;
            state.put_back.push(change.path.clone());
        }
        // An empty folder of settings would be read-only to the next command, and so to a checkout.
        changes.sort_by(|one, other| other.path.cmp(&one.path));
        for folder in changes.iter_mut().filter(|it| it.before.is_none()) {
            let held_harm = state.put_back.iter().any(|it| it.starts_with(&folder.path));
            let is_settings = store
                .classifier
                .git_path(&store.root().join(&folder.path))
                .is_none();
            if held_harm && is_settings && fs::remove_dir(store.root().join(&folder.path)).is_ok() {
                folder.after = None;
            }
        }
        self.mend_repository(state, changes)
    }

    /// No task is served by breaking the workspace's own repository, so what a command has removed
    /// from it comes back at once if git cannot do without.
    fn mend_repository(&self, state: &mut State, mut changes: Vec<&mut Change>) -> io::Result<()> {
        let store = &self.snapshots.store;
        let Some(folder) = store.classifier.own_git_folder() else {
            return Ok(());
        };
        let name = store.classifier.name(folder);
        changes.retain(|it| {
            it.path.starts_with(&name) && it.after.is_none() && it.before.is_some_and(Node::is_kept)
        });
        let is_needed = |change: &&mut Change| {
            let parts = ["HEAD", "objects", "refs"];
            parts.iter().any(|it| change.path == name.child(it))
                || change
                    .before
                    .is_some_and(|it| it.form == FileType::GitObject)
        };
        let check = ["fsck", "--connectivity-only", "--no-dangling"];
        if !changes.iter().any(is_needed) || GitCommand::new(check).output_in(folder).is_ok() {
            return Ok(());
        }
        store.restore(&Vec::from_iter(changes.iter().map(|it| it.reversed())))?;
        changes.into_iter().for_each(|it| it.after = it.before);
        state.put_back.push(name);
        Ok(())
    }

    /// Vets the autorun files that have come into view since a snapshot. A command can plant a
    /// repository in a folder that is not followed, and then have git track it.
    pub(super) fn vet_newly_followed(
        &self,
        state: &mut State,
        confinement: &Confinement,
        [before, after]: [Digest; 2],
    ) -> io::Result<()> {
        let began = state.began.unwrap_or(SystemTime::UNIX_EPOCH);
        let mut changes = self.snapshots.store.newly_followed(before, after)?;
        changes.retain(|it| {
            self.vets(confinement, it) && self.snapshots.has_changed_after(&it.path, began)
        });
        self.vet(state, changes.iter_mut().collect())
    }

    /// Vets what has changed while no call was followed, as between two turns, if a background command may have done it.
    pub(super) fn vet_background(
        &self,
        state: &mut State,
        changes: &[Change],
        snapshots: [Digest; 2],
    ) -> io::Result<()> {
        let confined = state.background.iter().rev().find_map(|(it, _)| it.clone());
        state.background.retain(|(_, life)| life.strong_count() > 0);
        let Some(confinement) = confined else {
            return Ok(());
        };
        let mut changes = changes.to_vec();
        for change in changes.clone().iter().filter(|it| it.is_of_unwatched()) {
            changes.extend(self.snapshots.store.diff_ignored(change)?);
        }
        changes.retain(|change| self.vets(&confinement, change) && state.is_foreign(change));
        self.vet(state, changes.iter_mut().collect())?;
        self.vet_newly_followed(state, &confinement, snapshots)
    }
}
