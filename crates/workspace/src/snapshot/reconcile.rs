//! Logs what has become of the paths that a call announced, once it has ended.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

use rayon::prelude::*;

use super::{
    Recorder, Snapshots,
    log::{Entry, Pending, Touch},
    recorder::State,
};
use crate::{
    autorun::Confinement,
    classifier::Coverage,
    fingerprint::{CLOCK_LAG, change_time},
    git::{metadata::Metadata as GitMetadata, refs::Refs},
    tree::{Change, Digest, FileType, Keeping, Node, TreePath},
};

type Found = BTreeMap<TreePath, (Change, Touch)>;

/// An ignored folder whose contents are not known, only that they differ from before.
fn changed_inside() -> Node {
    Node::new(FileType::Unwatched, Digest::of(b"changed"))
}

impl Snapshots {
    /// What a touched path holds now. Nothing, if it has turned out to be part of a new ignored
    /// folder, which stands for all of them.
    fn outcome(
        &self,
        name: &TreePath,
        before: Option<Node>,
        touch: Touch,
    ) -> io::Result<Option<Change>> {
        let path = self.store.root().join(name);
        let change = |after| {
            Ok(Some(Change {
                path: name.clone(),
                before,
                after,
            }))
        };
        let keeping = match before.map(|node| node.form) {
            Some(FileType::Unwatched) if path.is_dir() && !path.is_symlink() => {
                return change(Some(changed_inside()));
            }
            Some(FileType::GitObject) => Keeping::Linked,
            _ if self.classifier().git_path(&path).is_some() => Keeping::Anyway,
            _ => match self.classifier().coverage(&path) {
                Coverage::Full => Keeping::Usual,
                Coverage::Unwatched(top) if top == path && !before.is_some_and(Node::is_folder) => {
                    return change(Some(changed_inside()));
                }
                Coverage::Unwatched(_) if before.is_none() && !touch.is_kept_anyway => {
                    return Ok(None);
                }
                _ if touch.is_kept_anyway => Keeping::Anyway,
                _ => Keeping::IfSmall,
            },
        };
        change(self.store.look(name, keeping)?)
    }

    /// Whether a change is one that undo has to know of. Most of git's work on its files is not.
    /// `is_new` tells a git folder that the same call has made, and `is_emptied` one that has lost
    /// objects in it, as when it is removed and made again.
    fn is_worth_logging(
        &self,
        change: &Change,
        touch: Touch,
        is_new: &dyn Fn(&Path) -> bool,
        is_emptied: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let path = self.store.root().join(&change.path);
        let Some(inside) = self.classifier().git_path(&path) else {
            return true;
        };
        if !inside.checkout.join("HEAD").exists() || touch.is_by_other_than_git {
            return change.before.is_some();
        }
        match inside.kind {
            GitMetadata::Object => change.before.is_some() && change.after.is_none(),
            GitMetadata::State | GitMetadata::RebaseTodo => {
                !is_new(&inside.checkout)
                    && !self.classifier().is_other_checkout(&inside.checkout)
                    && !self.is_same_state(&change.path, change.before, change.after)
            }
            GitMetadata::Config => change.before.is_some() && is_emptied(&inside.folder),
            // A hook, or a tool's only copy of something.
            GitMetadata::Unknown => change.before.is_some() && change.after.is_none(),
            _ => false,
        }
    }

    /// Whoever moves the branch of another work tree is working there, and is not the run.
    fn is_checked_out_elsewhere(&self, folder: &Path, name: &str) -> bool {
        let linked = fs::read_dir(folder.join("worktrees")).into_iter().flatten();
        let mut checkouts = linked.flatten().map(|it| it.path()).chain([folder.into()]);
        checkouts.any(|it| {
            let head = || fs::read_to_string(it.join("HEAD")).unwrap_or_default();
            self.classifier().is_other_checkout(&it) && head().trim_end() == format!("ref: {name}")
        })
    }

    /// A file that is gone has no time, but its folder has.
    pub(super) fn has_changed_after(&self, name: &TreePath, time: SystemTime) -> bool {
        let path = self.store.root().join(name);
        let file = path.ancestors().find_map(|it| it.symlink_metadata().ok());
        file.is_some_and(|file| change_time(&file) > time)
    }

    /// The contents that a call has moved in from a place that undo cannot restore. Such a file is
    /// older than the changeset, and was not at any kept path before.
    ///
    /// A move between file systems makes a new file with the old modification time, but so does a
    /// copy with `cp -p`. That time counts only if the call `may_have_removed` a file unseen.
    fn moved_in(
        &self,
        found: &Found,
        began: SystemTime,
        may_have_removed: bool,
    ) -> HashSet<Digest> {
        let changes = || found.values().map(|(change, _)| change);
        let kept = || {
            changes()
                .filter_map(|it| it.before)
                .filter(|it| it.is_kept())
        };
        let contents: HashSet<_> = kept().map(|node| node.digest).collect();
        let inodes: HashSet<_> = kept().filter_map(|node| node.inode).collect();
        let is_old = |time: io::Result<SystemTime>| time.is_ok_and(|it| it + CLOCK_LAG < began);
        let was_moved = |file: Metadata| {
            let was_renamed = is_old(file.created()) && !inodes.contains(&file.ino());
            let may_be_a_move = may_have_removed || file.created().is_err();
            file.len() > 0
                && file.nlink() == 1
                && (was_renamed || (may_be_a_move && is_old(file.modified())))
        };
        let moved = changes().filter_map(|change| {
            let node = change
                .after
                .filter(|it| it.is_file() && !contents.contains(&it.digest))?;
            let file = self.store.root().join(&change.path).symlink_metadata();
            (file.is_ok_and(was_moved) && self.is_work_tree_file(change)).then_some(node.digest)
        });
        moved.collect()
    }
}

impl Recorder {
    /// `alive` is when the process that announced the changes was last known to live, if it was
    /// killed.
    pub(super) fn reconcile_in(
        &self,
        state: &mut State,
        alive: Option<SystemTime>,
    ) -> io::Result<()> {
        let snapshots = &self.snapshots;
        let store = &snapshots.store;
        let Some(open) = state.open.as_mut() else {
            store.classifier.refresh();
            return Ok(());
        };
        let began = open.began();
        let has_lost_a_file = open.log.has_lost_a_file;
        let Pending {
            touched,
            scan,
            mut refs,
        } = std::mem::take(&mut open.log.pending);
        // A killed process has taken the details with it.
        let is_confined = scan.is_some_and(|(_, is_confined)| is_confined);
        let details = state.confinement.take();
        let stays_inside = details.as_ref().is_some_and(|it| it.allowed.is_empty());
        let confinement = is_confined.then(|| details.unwrap_or_default());
        let was_announced = scan.is_some() || !refs.is_empty() || !touched.is_empty();

        let mut entries = Vec::new();
        let mut in_ignored = Vec::new();
        let mut found = match scan {
            Some((before, _)) => {
                self.compare(state, before, &mut refs, &mut entries, &mut in_ignored)?
            }
            None => Found::new(),
        };
        if let Some(confinement) = &confinement {
            in_ignored.retain(|change| self.vets(confinement, change));
            for (change, touch) in found.values_mut() {
                touch.is_guarded = self.vets(confinement, change);
            }
        }
        store.classifier.refresh();
        let outcomes = touched.into_par_iter().map(|(name, (before, touch))| {
            let change = snapshots.outcome(&name, before, touch)?;
            Ok(change.map(|change| (name, (change, touch))))
        });
        let outcomes = outcomes.collect::<io::Result<Vec<_>>>()?;
        found.extend(outcomes.into_iter().flatten());

        let is_doubted =
            |name: &TreePath| alive.is_some_and(|it| snapshots.has_changed_after(name, it));
        let guarded = found.values_mut().filter(|(_, touch)| touch.is_guarded);
        let guarded = guarded
            .map(|(change, _)| change)
            .chain(in_ignored.iter_mut().filter(|_| is_confined));
        self.vet(state, guarded.filter(|it| !is_doubted(&it.path)).collect())?;
        if let Some(((before, _), confinement)) = scan.zip(confinement) {
            self.vet_after_index(state, &confinement, before, &found)?;
        }

        let has_lost_a_file = has_lost_a_file || entries.iter().any(|it| matches!(it, Entry::Lost));
        let may_have_removed = (scan.is_some() && !stays_inside) || has_lost_a_file;
        let mut moved_in = snapshots.moved_in(&found, began, may_have_removed);
        if let Some((before, _)) = scan.filter(|_| !moved_in.is_empty()) {
            let mut elsewhere = HashSet::new();
            store.reach(before, &mut elsewhere)?;
            moved_in.retain(|content| !elsewhere.contains(content));
        }
        entries.extend(moved_in.into_iter().map(Entry::MovedIn));

        let new_heads: Vec<_> = found
            .values()
            .filter(|(change, _)| change.before.is_none() && change.path.ends_with("HEAD"))
            .map(|(change, _)| store.root().join(&change.path))
            .collect();
        let is_new = |folder: &Path| new_heads.contains(&folder.join("HEAD"));

        let is_lost_object = |it: &Change| {
            it.after.is_none()
                && it
                    .before
                    .is_some_and(|node| node.form == FileType::GitObject)
        };
        let lost = found.values().filter(|(change, _)| is_lost_object(change));
        let emptied =
            HashSet::<_>::from_iter(lost.filter_map(|(it, _)| snapshots.git_folder_of(&it.path)));
        let is_emptied = |folder: &Path| emptied.contains(&store.classifier.name(folder));
        for (name, (mut change, touch)) in found {
            state.known.insert(name.clone(), change.after);
            let mut is_logged = !change.is_empty()
                && snapshots.is_worth_logging(&change, touch, &is_new, &is_emptied);
            if scan.is_some()
                && !touch.is_guarded
                && let Some(control) = snapshots.as_control_change(&mut change)?
            {
                state.changed_controls.push(control);
                is_logged = true;
            }
            if is_logged {
                for node in change.before.iter().chain(&change.after) {
                    store.objects.take_from_packs(node.digest)?;
                }
                entries.extend(is_doubted(&name).then_some(Entry::Doubted(name)));
                entries.push(Entry::Changed(change));
            }
        }
        for (name, before) in refs {
            let folder = store.root().join(&name);
            let before: Refs = serde_json::from_slice(&store.objects.get(before)?)?;
            let mut moves = before.moves_to(&Refs::read(&folder), &folder);
            moves.retain(|it| !snapshots.is_checked_out_elsewhere(&folder, &it.name));
            entries.extend(moves.into_iter().map(|it| Entry::Moved(name.clone(), it)));
        }
        if was_announced {
            entries.push(Entry::Reconciled);
            self.writer(state)?.add(entries)?;
        }
        store.classifier.refresh();
        Ok(())
    }

    /// What has changed since a snapshot. It leaves in `refs` the git folders that have, and adds
    /// to `in_ignored` what it has seen within ignored folders.
    fn compare(
        &self,
        state: &mut State,
        before: Digest,
        refs: &mut BTreeMap<TreePath, Digest>,
        entries: &mut Vec<Entry>,
        in_ignored: &mut Vec<Change>,
    ) -> io::Result<Found> {
        let store = &self.snapshots.store;
        let now = store.snapshot()?;
        state.last_snapshot = Some(now.digest);
        refs.retain(|name, _| {
            let folder = store.root().join(name);
            let known = state.scanned_refs.get(&folder).map(|(digest, _)| digest);
            known.is_none() || known != now.repositories.get(&folder)
        });
        let mut found = Found::new();
        for mut change in store.diff_snapshots(before, now.digest)? {
            let is_unwatched = |node: &Node| node.form == FileType::Unwatched;
            if change.is_of_unwatched() {
                let mut inside = store.diff_ignored(&change)?;
                in_ignored.extend(inside.iter().cloned());
                inside.retain(|it| it.is_of_file() || it.before.is_none() || it.after.is_none());
                let has_stayed = change
                    .before
                    .zip(change.after)
                    .is_some_and(|it| it.0.form == it.1.form);
                if has_stayed && inside.is_empty() {
                    continue;
                }
                let mut has_lost = false;
                for file in inside {
                    if file.before.is_none() {
                        state.made_unwatched.insert(file.path);
                    } else if !state.made_unwatched.contains(&file.path) {
                        has_lost |= file.is_of_file() && file.after.is_none();
                        entries.extend(file.before.and_then(|it| it.length).map(Entry::Destroyed));
                    }
                }
                entries.extend(has_lost.then_some(Entry::Lost));
                let unlisted = Node::of(FileType::Unwatched);
                change.before = change
                    .before
                    .map(|it| if is_unwatched(&it) { unlisted } else { it });
                change.after = change.after.map(|it| {
                    if is_unwatched(&it) {
                        changed_inside()
                    } else {
                        it
                    }
                });
            }
            found.insert(change.path.clone(), (change, Touch::default()));
        }
        Ok(found)
    }

    /// A snapshot follows what git tracked when the call began, so one more is needed if that has
    /// changed.
    fn vet_after_index(
        &self,
        state: &mut State,
        confinement: &Confinement,
        before: Digest,
        found: &Found,
    ) -> io::Result<()> {
        let after = match state.last_snapshot {
            Some(last) if !found.keys().any(|name| name.ends_with("index")) => last,
            _ => self.snapshots.store.snapshot()?.digest,
        };
        self.vet_newly_followed(state, confinement, [before, after])
    }
}
