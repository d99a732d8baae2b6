//! Takes back the changes in a log, and nobody else's.

use std::{collections::HashSet, io};

use super::{
    Change, Direction, FileType, Node, Snapshots, is_same,
    log::{Entry, LogWriter, StepLog},
};
use crate::sight::DEPENDENCY_FOLDERS;

/// What an undo or a redo did.
#[derive(Clone, Debug, Default)]
pub struct Restoration {
    /// The files that were put back.
    pub restored: Vec<String>,
    /// The repositories, branches, tags and stashes that were.
    pub history: Vec<String>,
    /// The git folders whose branch, index or merge the step changed, and somebody else has too.
    pub checkouts_left: Vec<String>,
    /// Changed, but too large to have been kept or inside an ignored folder.
    pub beyond_reach: Vec<String>,
    /// Left as they are, because undoing them could destroy the only copy of something.
    pub kept: Vec<String>,
    /// Changed by somebody else too. If there are any, nothing was restored.
    pub conflicts: Vec<String>,
}

pub(super) fn is_kept(node: Option<Node>) -> bool {
    node.is_none_or(|node| !matches!(node.form, FileType::Unkept | FileType::Unwatched))
}

fn is_folder(node: Option<Node>) -> bool {
    node.is_some_and(|node| node.form == FileType::Folder)
}

impl Snapshots {
    /// Also returns the name of the log of what this did, unless there were conflicts.
    pub(super) fn revert(
        &self,
        log: &StepLog,
        direction: Direction,
    ) -> io::Result<(Restoration, Option<String>)> {
        let mut outcome = Restoration::default();
        let (of_git, of_tree): (Vec<_>, Vec<_>) = log
            .net_changes()
            .partition(|change| self.git_folder_of(&change.path).is_some());
        let wanted = self.plan(log, of_tree, &mut outcome)?;
        if !outcome.conflicts.is_empty() {
            return Ok((outcome, None));
        }
        let mut writer = LogWriter::create(self)?;
        writer.add(wanted.iter().cloned().map(Entry::Changed))?;
        // Removals go first and deepest first, so that a file can take a folder's place.
        for change in wanted.iter().rev().filter(|it| it.before.is_some()) {
            if is_folder(change.before) {
                // It stays if somebody has put something in it.
                self.restore(&change.path, None).ok();
            } else if change.after.is_none() || is_folder(change.after) {
                self.restore(&change.path, None)?;
            }
        }
        for change in wanted {
            if change.after.is_some() {
                self.restore(&change.path, change.after)?;
            }
            if change.is_of_file() {
                outcome.restored.push(change.path);
            }
        }
        self.revert_in_git(log, of_git, direction, &mut writer, &mut outcome)?;
        Ok((outcome, Some(writer.name)))
    }

    /// The changes to make in the work tree. What is left out is noted in `outcome`.
    fn plan(
        &self,
        log: &StepLog,
        changes: Vec<Change>,
        outcome: &mut Restoration,
    ) -> io::Result<Vec<Change>> {
        // What cannot be restored may only have been moved, and then a new file is the last copy of
        // it.
        let is_installed = |path: &str| DEPENDENCY_FOLDERS.iter().any(|it| path.ends_with(it));
        let may_have_moved = changes
            .iter()
            .any(|it| !is_kept(it.before) && it.after.is_none() && !is_installed(&it.path));
        let earlier: HashSet<_> = changes
            .iter()
            .filter_map(|it| Some(it.before?.digest))
            .collect();
        let is_only_copy = |change: &Change| {
            let is_known = change.after.is_some_and(|it| earlier.contains(&it.digest));
            may_have_moved && change.before.is_none() && !is_known
        };
        let mut wanted = Vec::new();
        for change in changes {
            let path = change.path.clone();
            let steps = &log.changes[&path];
            if steps.iter().all(|it| is_same(it.before, it.after)) {
                continue;
            }
            let now = self.look_like(&path, change.after)?;
            let is_unwatched = change
                .after
                .is_some_and(|it| it.form == FileType::Unwatched);
            if is_same(now, change.before) {
                continue;
            } else if !is_kept(change.before) || is_unwatched {
                outcome.beyond_reach.push(path);
            } else if !is_kept(change.after) || is_only_copy(&change) || log.doubted.contains(&path)
            {
                outcome.kept.extend(change.is_of_file().then_some(path));
            } else if !is_same(now, change.after) {
                outcome
                    .conflicts
                    .extend(change.is_of_file().then_some(path));
            } else {
                match self.without(steps, now)? {
                    Some(after) => wanted.push(Change {
                        path,
                        before: now,
                        after,
                    }),
                    None => outcome.conflicts.push(path),
                }
            }
        }
        Ok(wanted)
    }

    /// What a path would hold without these changes, but with those that others made between them.
    /// Nothing, if the two overlap.
    fn without(
        &self,
        changes: &[Change],
        mut node: Option<Node>,
    ) -> io::Result<Option<Option<Node>>> {
        for change in changes.iter().rev() {
            if is_same(node, change.after) {
                node = change.before;
                continue;
            }
            let is_file = |node: &Node| matches!(node.form, FileType::File { .. });
            let versions = [change.after, node, change.before].map(|node| node.filter(is_file));
            let [Some(base), Some(ours), Some(theirs)] = versions else {
                return Ok(None);
            };
            let texts = [
                self.content(base)?,
                self.content(ours)?,
                self.content(theirs)?,
            ];
            let Ok(merged) = diffy::merge_bytes(&texts[0], &texts[1], &texts[2]) else {
                return Ok(None);
            };
            node = Some(Node {
                digest: self.objects.put(&merged)?,
                form: if ours.form == base.form {
                    theirs.form
                } else {
                    ours.form
                },
                ..ours
            });
        }
        Ok(Some(node))
    }
}
