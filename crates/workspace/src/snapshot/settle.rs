//! Looks at what has become of the paths that a call announced.

use std::{collections::BTreeMap, fs, io, path::Path, time::SystemTime};

use rayon::prelude::*;

use super::{
    Change, Digest, FileType, Node, Recorder, Snapshots, Touch,
    files::{Keeping, change_time},
    is_same,
    log::{Entry, Pending},
    recorder::State,
};
use crate::{
    controls::{Control, Vetting},
    git::{metadata::Metadata, refs::Refs},
    sight::Coverage,
};

type Found = BTreeMap<String, (Change, Touch)>;

impl Snapshots {
    pub(super) fn coverage(&self, path: &Path) -> Coverage {
        let around = self.sight.around(path);
        if !path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            return around.coverage(path);
        }
        let folder = self.sight.enter(&around, path);
        match folder.unwatched {
            Some(top) if !folder.repository.tracks(path) => Coverage::Unwatched(top),
            _ => Coverage::Full,
        }
    }

    /// The name of the git folder that a path is, or is in.
    pub(super) fn git_folder_of(&self, name: &str) -> Option<String> {
        let inside = self.sight.git_path(&self.sight.root.join(name))?;
        self.sight.name(&inside.folder).map(Into::into)
    }

    /// What a touched path holds now. Nothing, if it has turned out to be part of a new ignored
    /// folder, which stands for all of them.
    fn outcome(
        &self,
        name: &str,
        before: Option<Node>,
        touch: Touch,
    ) -> io::Result<Option<Change>> {
        let path = self.sight.root.join(name);
        let change = |after| {
            Ok(Some(Change {
                path: name.into(),
                before,
                after,
            }))
        };
        // Its contents are not known, only that they differ.
        let unwatched = Some(Node {
            digest: Digest::of(b"changed"),
            ..Node::of(FileType::Unwatched)
        });
        let keeping = match before.map(|node| node.form) {
            Some(FileType::Unwatched) => return change(unwatched.filter(|_| path.exists())),
            Some(FileType::GitObject) => Keeping::Linked,
            _ if self.sight.git_path(&path).is_some() => Keeping::Anyway,
            _ => match self.coverage(&path) {
                Coverage::Full => Keeping::Full,
                Coverage::Unwatched(top) if before.is_none() && top == path => {
                    return change(unwatched);
                }
                Coverage::Unwatched(_) if before.is_none() && !touch.is_kept_anyway => {
                    return Ok(None);
                }
                _ if touch.is_kept_anyway => Keeping::Anyway,
                _ => Keeping::IfSmall,
            },
        };
        change(self.look(name, keeping)?)
    }

    /// Whether a change is one that undo has to know of. Most of git's work on its files is not.
    /// `is_new` tells a git folder that the same call has made.
    fn is_worth_logging(
        &self,
        change: &Change,
        touch: Touch,
        is_new: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let Some(inside) = self.sight.git_path(&self.sight.root.join(&change.path)) else {
            return true;
        };
        if !inside.checkout.join("HEAD").exists() || touch.is_by_other_than_git {
            return change.before.is_some();
        }
        match inside.kind {
            Metadata::Object => change.before.is_some() && change.after.is_none(),
            Metadata::State | Metadata::RebaseSteps => {
                !is_new(&inside.checkout)
                    && !self.is_same_state(&change.path, change.before, change.after)
            }
            _ => false,
        }
    }

    /// A file that is gone has no time, but its folder has.
    fn has_changed_after(&self, name: &str, time: SystemTime) -> bool {
        let path = self.sight.root.join(name);
        let file = path.ancestors().find_map(|it| it.symlink_metadata().ok());
        file.is_some_and(|file| change_time(&file) > time)
    }

    /// Keeps a file that is about to be put back, since it may have been a person's change.
    fn set_aside(&self, change: &Change) -> io::Result<()> {
        let Some((node, Ok(bytes))) = change.after.map(|node| (node, self.content(node))) else {
            return Ok(());
        };
        let folder = self.objects.folder.join("set-aside");
        let name = change.path.rsplit('/').next().unwrap_or_default();
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{}-{name}", node.digest)), bytes)
    }
}

impl Recorder {
    /// `alive` is when the process that announced the changes was last known to live, if it was
    /// killed.
    pub(super) fn settle_in(&self, state: &mut State, alive: Option<SystemTime>) -> io::Result<()> {
        let snapshots = &self.snapshots;
        let pending = state
            .open
            .as_mut()
            .map(|open| std::mem::take(&mut open.log.pending));
        let Pending {
            mut touched,
            scan,
            mut refs,
        } = pending.unwrap_or_default();
        for name in state.held_by_jobs.keys() {
            let known = state
                .known
                .get(name)
                .map(|known| (*known, Touch::default()));
            if let (Some(known), false) = (known, touched.contains_key(name)) {
                touched.insert(name.clone(), known);
            }
        }
        state.held_by_jobs.retain(|_, job| job.strong_count() > 0);
        state.new_bytes = 0;
        let was_announced = scan.is_some() || !refs.is_empty() || !touched.is_empty();

        let mut found = match scan {
            Some((before, is_guarded)) => self.compare(state, before, is_guarded, &mut refs)?,
            None => Found::new(),
        };
        snapshots.sight.refresh();
        let outcomes = touched.into_par_iter().map(|(name, (before, touch))| {
            let change = snapshots.outcome(&name, before, touch)?;
            Ok(change.map(|change| (name, (change, touch))))
        });
        found.extend(
            outcomes
                .collect::<io::Result<Vec<_>>>()?
                .into_iter()
                .flatten(),
        );
        let is_doubted = |name: &str| alive.is_some_and(|it| snapshots.has_changed_after(name, it));
        self.vet(state, &mut found, &is_doubted)?;

        let new_heads: Vec<_> = found
            .values()
            .filter(|(change, _)| change.before.is_none() && change.path.ends_with("/HEAD"))
            .map(|(change, _)| snapshots.sight.root.join(&change.path))
            .collect();
        let is_new = |folder: &Path| new_heads.contains(&folder.join("HEAD"));
        let mut entries = Vec::new();
        for (name, (change, touch)) in found {
            state.known.insert(name.clone(), change.after);
            if !is_same(change.before, change.after)
                && snapshots.is_worth_logging(&change, touch, &is_new)
            {
                entries.extend(is_doubted(&name).then_some(Entry::Doubted(name)));
                entries.push(Entry::Changed(change));
            }
        }
        for (name, before) in refs {
            let folder = snapshots.sight.root.join(&name);
            let before: Refs = serde_json::from_slice(&snapshots.objects.get(before)?)?;
            let moves = before.moves_to(&Refs::read(&folder), &folder);
            entries.extend(moves.into_iter().map(|it| Entry::Moved(name.clone(), it)));
        }
        if !entries.is_empty() || (was_announced && state.open.is_some()) {
            entries.push(Entry::Settled);
            self.writer(state)?.add(entries)?;
        }
        snapshots.sight.refresh();
        Ok(())
    }

    /// What has changed since a snapshot. It leaves in `refs` the git folders that have.
    fn compare(
        &self,
        state: &mut State,
        before: Digest,
        is_guarded: bool,
        refs: &mut BTreeMap<String, Digest>,
    ) -> io::Result<Found> {
        let sight = &self.snapshots.sight;
        let now = self.snapshots.scan()?;
        state.last_snapshot = Some(now.snapshot);
        refs.retain(|name, _| {
            let folder = sight.root.join(name);
            let known = state.scanned_refs.get(&folder).map(|(digest, _)| digest);
            known.is_none() || known != now.repositories.get(&folder)
        });
        let mut found = Found::new();
        for change in self.snapshots.changes(before, now.snapshot)? {
            // The workspace's own controls that existed were read-only, so that was somebody else.
            let is_guarded = is_guarded
                && match Control::of(sight, &sight.root.join(&change.path)) {
                    Some(Control::Git(inside)) => change.before.is_none() || !inside.is_in_own,
                    Some(Control::Settings(_)) => change.before.is_none(),
                    other => other.is_some(),
                };
            let touch = Touch {
                is_guarded,
                ..Touch::default()
            };
            found.insert(change.path.clone(), (change, touch));
        }
        Ok(found)
    }

    /// Puts back the harmful changes to controls.
    fn vet(
        &self,
        state: &mut State,
        found: &mut Found,
        is_doubted: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        let snapshots = &self.snapshots;
        let mut guarded: Vec<&mut Change> = found
            .values_mut()
            .filter(|(change, touch)| touch.is_guarded && !is_same(change.before, change.after))
            .map(|(change, _)| change)
            .collect();
        let earlier = guarded.iter().filter_map(|change| change.before);
        state
            .earlier_controls
            .extend(earlier.map(|node| node.digest));
        let history = || {
            let now = || snapshots.sight.own_git_folder().map(Refs::read);
            state.first_refs.clone().or_else(now).unwrap_or_default()
        };
        let vetting = Vetting {
            snapshots,
            history: &history,
            earlier: &state.earlier_controls,
        };
        guarded.retain(|change| !is_doubted(&change.path) && !vetting.accepts(change));
        for change in guarded {
            snapshots.set_aside(change)?;
            change.after = vetting.replacement(change)?;
            snapshots.restore(&change.path, change.after)?;
            state.put_back.push(change.path.clone());
        }
        Ok(())
    }
}
