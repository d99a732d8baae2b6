//! Takes back what a changeset did in git folders. New commits and branches stay.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    Direction, Restoration, Snapshots,
    log::{ChangeLog, Entry, LogWriter},
    revert::is_kept,
};
use crate::{
    git::{
        GitCommand,
        metadata::Metadata,
        refs::{RefMove, Refs},
    },
    tree::{Change, FileType, Keeping, Node, TreePath, is_same},
};

fn is_index(name: &TreePath) -> bool {
    name.ends_with("index")
}

impl Snapshots {
    /// Whether two states of one of git's files mean the same. Git rewrites its index whenever it
    /// looks at the work tree, so only the entries count.
    pub(super) fn is_same_state(
        &self,
        name: &TreePath,
        one: Option<Node>,
        other: Option<Node>,
    ) -> bool {
        let entries = |node: Option<Node>| {
            let folder = self.store.root().join(name).with_file_name("");
            let list = GitCommand::new(["ls-files", "--stage", "-z"]);
            let index = self.store.objects.path(node?.digest);
            list.env("GIT_INDEX_FILE", index).output_in(&folder).ok()
        };
        is_same(one, other) || (is_index(name) && entries(one) == entries(other))
    }

    pub(super) fn revert_in_git(
        &self,
        log: &ChangeLog,
        changes: Vec<Change>,
        direction: Direction,
        writer: &mut LogWriter,
        outcome: &mut Restoration,
    ) -> io::Result<()> {
        let mut destroyed = Vec::new();
        let mut controls = Vec::new();
        let mut states: BTreeMap<PathBuf, Vec<Change>> = BTreeMap::new();
        for change in changes {
            let Some(inside) = self
                .classifier()
                .git_path(&self.store.root().join(&change.path))
            else {
                continue;
            };
            let is_state = [Metadata::State, Metadata::RebaseTodo].contains(&inside.kind);
            let head = inside.checkout.join("HEAD");
            let of_head = log.changes.get(&self.classifier().name(&head));
            let was_removed = of_head.is_some_and(|it| it.iter().any(|it| it.after.is_none()));
            if is_state && !was_removed {
                states.entry(inside.checkout).or_default().push(change);
            } else if let Some(control) = self.control_at(&change.path).filter(|_| !was_removed) {
                if log.doubted.contains(&change.path) {
                    outcome.kept.push(change.path.to_string());
                } else {
                    controls.push((change.path, control));
                }
            } else {
                destroyed.push(change);
            }
        }
        self.restore_git_files(destroyed, outcome)?;
        self.restore_controls(log, controls, writer, outcome)?;
        // This is decided first, since to move a branch changes the index.
        let mut ways_back = Vec::new();
        for (folder, changes) in states {
            match self.way_back(log, changes)? {
                Some(changes) => ways_back.push((folder, changes)),
                None => outcome
                    .checkouts_left
                    .push(self.classifier().name(&folder).to_string()),
            }
        }
        self.restore_refs(log, direction, writer, outcome)?;
        for (folder, changes) in ways_back.into_iter().filter(|(_, it)| !it.is_empty()) {
            let changes = self.restore_state(log, &folder, changes, direction)?;
            let name = (!changes.is_empty()).then(|| self.classifier().name(&folder));
            outcome
                .history
                .extend(name.map(|it| format!("what was checked out and staged in {it}")));
            writer.add(changes.into_iter().map(Entry::Changed))?;
        }
        Ok(())
    }

    /// The changes that lead from a checkout's state now to that before the changeset. Nothing, if
    /// somebody else has changed it too.
    fn way_back(&self, log: &ChangeLog, changes: Vec<Change>) -> io::Result<Option<Vec<Change>>> {
        let mut way = Vec::new();
        let mut is_shared = false;
        for Change {
            path,
            before,
            after,
        } in changes
        {
            let now = self.store.look(&path, Keeping::like(after))?;
            if self.is_same_state(&path, now, before) || self.is_same_state(&path, before, after) {
                continue;
            }
            let is_gap =
                |pair: &[Change]| !self.is_same_state(&path, pair[0].after, pair[1].before);
            is_shared |= !self.is_same_state(&path, now, after)
                || log.changes[&path].windows(2).any(is_gap)
                || !is_kept(before);
            way.push(Change {
                path,
                before: now,
                after: before,
            });
        }
        Ok((!is_shared).then_some(way))
    }

    /// Returns the changes that it made.
    fn restore_state(
        &self,
        log: &ChangeLog,
        folder: &Path,
        mut changes: Vec<Change>,
        direction: Direction,
    ) -> io::Result<Vec<Change>> {
        let is_head = |change: &Change| self.store.root().join(&change.path) == folder.join("HEAD");
        if let Some(head) = changes.iter().find(|it| is_head(it)) {
            self.store.restore_one(&head.path, head.after)?;
        }
        // The earlier index and merge do not fit a branch that keeps new commits.
        let has_advanced = direction == Direction::Undo && self.has_advanced(log, folder);
        if has_advanced {
            changes.retain(|it| is_head(it) || (it.after.is_none() && !is_index(&it.path)));
        }
        for change in changes.iter().rev().filter(|it| it.after.is_none()) {
            self.store.restore_one(&change.path, None)?;
        }
        for change in changes.iter().filter(|it| it.after.is_some()) {
            self.store.restore_one(&change.path, change.after)?;
        }
        if has_advanced && !changes.is_empty() {
            GitCommand::new(["read-tree", "--reset", "-i", "HEAD"]).text_in(folder)?;
        }
        Ok(changes)
    }

    /// Whether the branch that is checked out is not where it was before the changeset.
    fn has_advanced(&self, log: &ChangeLog, folder: &Path) -> bool {
        let branch = GitCommand::new(["symbolic-ref", "-q", "HEAD"])
            .text_in(folder)
            .unwrap_or_default();
        let commit = GitCommand::new(["rev-parse", "-q", "--verify", "HEAD"])
            .text_in(folder)
            .ok();
        let inside = self.classifier().git_path(&folder.join("HEAD"));
        let name = inside.map(|it| self.classifier().name(&it.folder));
        log.net_moves().iter().any(|(other, moved)| {
            Some(other) == name.as_ref() && moved.name == branch && moved.before != commit
        })
    }

    /// Puts back what was destroyed in git folders. Nothing there is ever removed.
    fn restore_git_files(&self, changes: Vec<Change>, outcome: &mut Restoration) -> io::Result<()> {
        let mut restored = BTreeSet::new();
        let mut lost = BTreeSet::new();
        for change in changes.into_iter().filter(|it| it.before.is_some()) {
            let folder = self.git_folder_of(&change.path).unwrap_or_default();
            let is_object = change
                .before
                .is_some_and(|it| it.form == FileType::GitObject);
            let is_there = self.store.root().join(&change.path).exists();
            if is_object && is_there {
                continue;
            }
            let now = self.store.look(&change.path, Keeping::like(change.after))?;
            // A file that git has written since belongs to the history that has grown there.
            if now.is_some() && !is_same(now, change.after) && !is_index(&change.path) {
                continue;
            }
            if !is_kept(change.before) {
                lost.insert(folder);
            } else {
                self.store.restore_one(&change.path, change.before)?;
                restored.extend((!is_object && change.is_of_file()).then_some(folder));
            }
        }
        let whole = restored.difference(&lost);
        outcome
            .history
            .extend(whole.map(|it| format!("the repository {it}")));
        outcome
            .beyond_reach
            .extend(lost.iter().map(ToString::to_string));
        Ok(())
    }

    fn restore_refs(
        &self,
        log: &ChangeLog,
        direction: Direction,
        writer: &mut LogWriter,
        outcome: &mut Restoration,
    ) -> io::Result<()> {
        let moves = log.net_moves();
        for name in moves.iter().map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let folder = self.store.root().join(name);
            let is_own =
                self.classifier().own_git_folder() == Some(&folder) || name.as_bytes() == b".git";
            let label = |moved: &RefMove| match moved.label() {
                label if is_own => label,
                label => format!("{label} of {name}"),
            };
            let now = Refs::read(&folder);
            for (_, moved) in moves.iter().filter(|(other, _)| other == name) {
                let made = match direction {
                    Direction::Redo => moved
                        .take_back(&folder, &now)
                        .map(|did| did.then(|| moved.clone())),
                    Direction::Undo if moved.is_loss => moved.recover(&folder, &now),
                    Direction::Undo => continue,
                };
                match made {
                    Ok(Some(made)) => {
                        let shown = if made.name == moved.name {
                            moved
                        } else {
                            &made
                        };
                        outcome.history.push(label(shown));
                        writer.add([Entry::Moved(name.clone(), made)])?;
                    }
                    Ok(None) => {}
                    Err(_) => outcome.beyond_reach.push(label(moved)),
                }
            }
        }
        Ok(())
    }
}
