//! Takes back what a step did in git folders. New commits and branches stay.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    Change, Direction, FileType, Node, Restoration, Snapshots, is_same,
    log::{Entry, LogWriter, StepLog},
    revert::is_kept,
};
use crate::git::{
    metadata::Metadata,
    plumbing,
    refs::{RefMove, Refs},
};

fn is_index(name: &str) -> bool {
    name.ends_with("/index")
}

impl Snapshots {
    /// Whether two states of one of git's files mean the same. Git rewrites its index whenever it
    /// looks at the work tree, so only the entries count.
    pub(super) fn is_same_state(&self, name: &str, one: Option<Node>, other: Option<Node>) -> bool {
        let entries = |node: Option<Node>| {
            let folder = self.sight.root.join(name).with_file_name("");
            let mut command = plumbing::git(&folder, &["ls-files", "--stage", "-z"]);
            command.env("GIT_INDEX_FILE", self.objects.path(node?.digest));
            plumbing::output(&mut command, b"").ok()
        };
        is_same(one, other) || (is_index(name) && entries(one) == entries(other))
    }

    pub(super) fn revert_in_git(
        &self,
        log: &StepLog,
        changes: Vec<Change>,
        direction: Direction,
        writer: &mut LogWriter,
        outcome: &mut Restoration,
    ) -> io::Result<()> {
        let mut destroyed = Vec::new();
        let mut states: BTreeMap<PathBuf, Vec<Change>> = BTreeMap::new();
        for change in changes {
            let Some(inside) = self.sight.git_path(&self.sight.root.join(&change.path)) else {
                continue;
            };
            let is_state = [Metadata::State, Metadata::RebaseSteps].contains(&inside.kind);
            let head = inside.checkout.join("HEAD");
            let of_head = self
                .sight
                .name(&head)
                .and_then(|name| log.changes.get(name));
            let was_removed = of_head.is_some_and(|it| it.iter().any(|it| it.after.is_none()));
            if is_state && !was_removed {
                states.entry(inside.checkout).or_default().push(change);
            } else {
                destroyed.push(change);
            }
        }
        self.restore_git_files(destroyed, outcome)?;
        // This is decided first, since to move a branch changes the index.
        let mut ways_back = Vec::new();
        for (folder, changes) in states {
            match self.way_back(log, changes)? {
                Some(changes) => ways_back.push((folder, changes)),
                None => outcome
                    .checkouts_left
                    .extend(self.sight.name(&folder).map(Into::into)),
            }
        }
        self.restore_refs(log, direction, writer, outcome)?;
        for (folder, changes) in ways_back.into_iter().filter(|(_, it)| !it.is_empty()) {
            let changes = self.restore_state(log, &folder, changes, direction)?;
            let name = self.sight.name(&folder).filter(|_| !changes.is_empty());
            outcome
                .history
                .extend(name.map(|it| format!("what was checked out and staged in {it}")));
            writer.add(changes.into_iter().map(Entry::Changed))?;
        }
        Ok(())
    }

    /// The changes that lead from a checkout's state now to that before the step. Nothing, if
    /// somebody else has changed it too.
    fn way_back(&self, log: &StepLog, changes: Vec<Change>) -> io::Result<Option<Vec<Change>>> {
        let mut way = Vec::new();
        let mut is_shared = false;
        for Change {
            path,
            before,
            after,
        } in changes
        {
            let now = self.look_like(&path, after)?;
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
        log: &StepLog,
        folder: &Path,
        mut changes: Vec<Change>,
        direction: Direction,
    ) -> io::Result<Vec<Change>> {
        let is_head = |change: &Change| self.sight.root.join(&change.path) == folder.join("HEAD");
        if let Some(head) = changes.iter().find(|it| is_head(it)) {
            self.restore(&head.path, head.after)?;
        }
        // The earlier index and merge do not fit a branch that keeps new commits.
        let has_advanced = direction == Direction::Undo && self.has_advanced(log, folder);
        if has_advanced {
            changes.retain(|it| is_head(it) || (it.after.is_none() && !is_index(&it.path)));
        }
        for change in changes.iter().rev().filter(|it| it.after.is_none()) {
            self.restore(&change.path, None)?;
        }
        for change in changes.iter().filter(|it| it.after.is_some()) {
            self.restore(&change.path, change.after)?;
        }
        if has_advanced && !changes.is_empty() {
            plumbing::text(folder, &["read-tree", "--reset", "-i", "HEAD"])?;
        }
        Ok(changes)
    }

    /// Whether the branch that is checked out is not where it was before the step.
    fn has_advanced(&self, log: &StepLog, folder: &Path) -> bool {
        let branch = plumbing::text(folder, &["symbolic-ref", "-q", "HEAD"]).unwrap_or_default();
        let commit = plumbing::text(folder, &["rev-parse", "-q", "--verify", "HEAD"]).ok();
        let inside = self.sight.git_path(&folder.join("HEAD"));
        let name = inside.as_ref().and_then(|it| self.sight.name(&it.folder));
        log.net_moves().iter().any(|(other, moved)| {
            Some(&**other) == name && moved.name == branch && moved.before != commit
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
            let is_there = self.sight.root.join(&change.path).exists();
            if is_object && is_there {
                continue;
            }
            let now = self.look_like(&change.path, change.after)?;
            // A file that git has written since belongs to the history that has grown there.
            if now.is_some() && !is_same(now, change.after) && !is_index(&change.path) {
                continue;
            }
            if !is_kept(change.before) {
                lost.insert(folder);
            } else {
                self.restore(&change.path, change.before)?;
                restored.extend((!is_object && change.is_of_file()).then_some(folder));
            }
        }
        let whole = restored.difference(&lost);
        outcome
            .history
            .extend(whole.map(|it| format!("the repository {it}")));
        outcome.beyond_reach.extend(lost);
        Ok(())
    }

    fn restore_refs(
        &self,
        log: &StepLog,
        direction: Direction,
        writer: &mut LogWriter,
        outcome: &mut Restoration,
    ) -> io::Result<()> {
        let moves = log.net_moves();
        for name in moves.iter().map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let folder = self.sight.root.join(name);
            let is_own = self.sight.own_git_folder() == Some(&folder) || name == ".git";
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
