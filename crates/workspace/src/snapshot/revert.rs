//! Takes back the changes in a log, and nobody else's.

use std::{collections::HashSet, io, path::PathBuf};

use super::{
    Direction, Snapshots,
    log::{ChangeLog, Entry, LogWriter, is_unwatched},
};
use crate::{
    generated::{self, Content},
    tree::{Change, Digest, FileType, Keeping, Node, Tree, apply, diff, is_same},
};

/// What an undo or a redo did.
#[derive(Clone, Debug, Default)]
pub struct Restoration {
    /// The files that were put back.
    pub restored: Vec<String>,
    /// The repositories, branches, tags, stashes, hooks and configuration files that were.
    pub history: Vec<String>,
    /// The git folders whose branch, index or merge the run changed, and somebody else has too.
    pub checkouts_left: Vec<String>,
    /// Changed, but too large to have been kept or inside an ignored folder.
    pub beyond_reach: Vec<String>,
    /// Left as they are, because undoing them could destroy the only copy of something.
    pub kept: Vec<String>,
    /// The folder with the versions that an undo has replaced, if it has kept any.
    pub set_aside: Option<PathBuf>,
    /// Changed by somebody else too, in the same place. If there are any, nothing was restored.
    pub conflicts: Vec<String>,
}

pub(super) fn is_kept(node: Option<Node>) -> bool {
    node.is_none_or(Node::is_kept)
}

/// The hash of a file's content. An empty file has none that could be lost.
fn content(node: Option<Node>) -> Option<Digest> {
    let file = node.filter(|node| node.is_file() && node.digest != Digest::of(b""));
    file.map(|file| file.digest)
}

impl Snapshots {
    /// Takes back the changes in `log`. It also returns the name of the log of what this did,
    /// unless there were conflicts.
    pub(super) fn revert(
        &self,
        log: &ChangeLog,
        direction: Direction,
    ) -> io::Result<(Restoration, Option<String>)> {
        let mut outcome = Restoration::default();
        let (of_git, mut changes): (Vec<_>, Vec<_>) = log
            .net_changes()
            .partition(|change| self.git_folder_of(&change.path).is_some());
        changes.retain(|change| !log.changes[&change.path].iter().all(Change::is_empty));

        let mut now = Tree::new();
        let paths = changes.iter().map(|it| (&it.path, Keeping::like(it.after)));
        self.store.refresh(&mut now, paths)?;
        // A file that is as long as one that was destroyed may be a copy of it.
        let contents = changes.iter().filter_map(|change| content(change.after));
        let is_suspect = |it: &Digest| {
            self.store
                .objects
                .length(*it)
                .is_some_and(|it| log.destroyed_lengths.contains(&it))
        };
        let mut last_copies = log.moved_in.clone();
        last_copies.extend(contents.filter(is_suspect));
        let changes = revertible(log, changes, &now, last_copies, &mut outcome);
        let wanted = self.without(log, &changes, &now, &mut outcome.conflicts)?;
        if !outcome.conflicts.is_empty() {
            return Ok((outcome, None));
        }

        let wanted = diff(&now, &wanted);
        if direction == Direction::Undo {
            // A person may have saved one of these while a command ran.
            let replaced = wanted
                .iter()
                .filter(|it| log.by_commands.contains(&it.path));
            let replaced = Vec::from_iter(replaced.map(Change::reversed));
            outcome.set_aside = self.store.set_aside(&replaced, self.folder())?;
        }
        let mut writer = LogWriter::create(self.folder())?;
        writer.add(wanted.iter().cloned().map(Entry::Changed))?;
        self.store.restore(&wanted)?;
        let files = wanted.iter().filter(|change| change.is_of_file());
        outcome.restored = files.map(|change| change.path.to_string()).collect();
        self.revert_in_git(log, of_git, direction, &mut writer, &mut outcome)?;
        writer.add([Entry::Reconciled])?;
        Ok((outcome, Some(writer.name)))
    }

    /// What the tree would be without these changes, but with those that others have made between
    /// and after them.
    fn without(
        &self,
        log: &ChangeLog,
        changes: &[Change],
        now: &Tree,
        conflicts: &mut Vec<String>,
    ) -> io::Result<Tree> {
        let mut tree = now.clone();
        // Each round takes back the newest change of each path that is left.
        for round in 0.. {
            let of_round = changes.iter().filter_map(|change| {
                let all = log.changes[&change.path].iter();
                all.filter(|it| !it.is_empty()).nth_back(round)
            });
            let of_round = Vec::from_iter(of_round.cloned());
            if of_round.is_empty() || !conflicts.is_empty() {
                break;
            }
            let (mut base, mut reversed) = (tree.clone(), tree.clone());
            apply(&mut reversed, of_round.iter().map(Change::reversed));
            apply(&mut base, of_round);
            let merge = self.store.merge(&base, &tree, &reversed)?;
            conflicts.extend(merge.conflicts.iter().map(|it| it.path.to_string()));
            tree = merge.tree;
        }
        Ok(tree)
    }
}

/// The changes that can be taken back with no loss. The others are named in `outcome`.
fn revertible(
    log: &ChangeLog,
    mut changes: Vec<Change>,
    now: &Tree,
    mut last_copies: HashSet<Digest>,
    outcome: &mut Restoration,
) -> Vec<Change> {
    changes.retain(|change| !is_same(now.get(&change.path).copied(), change.before));
    let unreachable = changes.extract_if(.., |it| !is_kept(it.before) || is_unwatched(it.after));
    let mut has_lost_a_file = log.has_lost_a_file;
    for change in unreachable {
        let content = generated::content_of(&change.path);
        has_lost_a_file |= change.after.is_none() && content.is_none();
        if content != Some(Content::Cache) {
            outcome.beyond_reach.push(change.path.to_string());
        }
    }

    // To leave a file as it is means that its earlier content does not come back, so a file that
    // holds that content must stay too.
    let mut left = Vec::new();
    loop {
        let earlier = changes.iter().flat_map(|change| &log.changes[&change.path]);
        let returning: HashSet<_> = earlier.filter_map(|it| content(it.before)).collect();
        let must_stay = |change: &mut Change| {
            let may_be_last_copy = content(change.after).is_some_and(|content| {
                let is_new = log.changes[&change.path].iter().any(content_is_new);
                last_copies.contains(&content)
                    || (has_lost_a_file && is_new && !returning.contains(&content))
            });
            let is_unreadable = now.get(&change.path) == Some(&Node::of(FileType::Unkept));
            may_be_last_copy
                || is_unreadable
                || !is_kept(change.after)
                || log.doubted.contains(&change.path)
        };
        let staying = Vec::from_iter(changes.extract_if(.., must_stay));
        if staying.is_empty() {
            break;
        }
        last_copies.extend(staying.iter().filter_map(|change| content(change.before)));
        left.extend(staying.into_iter().map(|change| change.path));
    }
    left.sort();

    // Nothing can come back below a file that stays, nor in the place of a folder that holds one.
    let is_folder = |path| now.get(path).is_none_or(|node| node.is_folder());
    let folders: HashSet<_> = left.iter().flat_map(|path| path.folders()).collect();
    let files: HashSet<_> = left
        .iter()
        .filter(|path| !is_folder(*path))
        .cloned()
        .collect();
    let is_blocked = |change: &mut Change| {
        let takes_a_folder = change.before.is_some_and(|node| !node.is_folder());
        (takes_a_folder && folders.contains(&change.path))
            || change.path.folders().any(|folder| files.contains(&folder))
    };
    left.extend(changes.extract_if(.., is_blocked).map(|change| change.path));
    outcome.kept = left.iter().map(ToString::to_string).collect();
    changes
}

fn content_is_new(change: &Change) -> bool {
    change.before.is_none_or(|node| !node.is_file())
}
