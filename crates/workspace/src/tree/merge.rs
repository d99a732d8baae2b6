//! The three-way merge of trees. It reads and adds to the store, and changes no file.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::{FileType, Node, Tree, TreePath, TreeStore, diff, is_same, subtree};

/// Why two versions of a path cannot be joined by rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConflictKind {
    /// Both sides changed the same lines.
    Lines,
    /// Both sides changed it, and it is no text.
    NotText,
    /// We changed or renamed it, and they removed it.
    RemovedByThem,
    /// They changed or renamed it, and we removed it or gave it another name.
    RemovedByUs,
    /// One side has a folder there, and the other a file or a link.
    FileAndFolder,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub path: TreePath,
    pub kind: ConflictKind,
    /// What they have at and below the path. It is empty for a conflict of lines.
    pub theirs: Tree,
}

pub struct Merge {
    /// A file with a conflict of lines has markers. At any other conflict, this has our version.
    pub tree: Tree,
    pub conflicts: Vec<Conflict>,
}

type Conflicts = BTreeMap<TreePath, ConflictKind>;

impl TreeStore {
    /// Adds to `ours` what `theirs` has changed since `base`.
    pub(crate) fn merge(&self, base: &Tree, ours: &Tree, theirs: &Tree) -> io::Result<Merge> {
        let mut sides = [base.clone(), ours.clone(), theirs.clone()];
        let mut conflicts = self.follow_renames(&mut sides)?;
        let [base, mut tree, theirs] = sides;

        for change in diff(&base, &theirs) {
            let versions = [change.before, tree.get(&change.path).copied(), change.after];
            let (node, conflict) = self.merge_versions(versions)?;
            conflicts.extend(conflict.map(|kind| (change.path.clone(), kind)));
            match node {
                Some(node) => tree.insert(change.path, node),
                None => tree.remove(&change.path),
            };
        }

        // A folder stays for as long as either side has something in it.
        for folder in BTreeSet::from_iter(tree.keys().flat_map(TreePath::folders)) {
            let known = [ours, &theirs].map(|side| side.get(&folder).copied());
            let known = known.into_iter().flatten().find(|node| node.is_folder());
            let node = tree.entry(folder.clone());
            if !node
                .or_insert(known.unwrap_or(Node::of(FileType::Folder)))
                .is_folder()
            {
                conflicts.insert(folder, ConflictKind::FileAndFolder);
            }
        }

        let mut listed: Vec<Conflict> = Vec::new();
        for (path, &kind) in &conflicts {
            if path.folders().any(|folder| conflicts.contains_key(&folder)) {
                continue;
            }
            let mut conflict = Conflict {
                path: path.clone(),
                kind,
                theirs: Tree::new(),
            };
            if kind != ConflictKind::Lines {
                for merged in copy_of(&tree, path).into_keys() {
                    tree.remove(&merged);
                }
                conflict.theirs = copy_of(&theirs, path);
                tree.extend(copy_of(ours, path));
            }
            listed.push(conflict);
        }
        Ok(Merge {
            tree,
            conflicts: listed,
        })
    }

    /// Where one side has renamed a file that the other has edited, renames it in the other two
    /// trees as well. Returns the renames that conflict.
    fn follow_renames(&self, [base, ours, theirs]: &mut [Tree; 3]) -> io::Result<Conflicts> {
        // A rename matters only if the other side has changed that file too.
        let renames_in = |side: &Tree, other: &Tree| {
            let mut changes = diff(base, side);
            changes.retain(|it| {
                !is_same(it.before, other.get(&it.path).copied()) || it.before.is_none()
            });
            self.renames(&changes)
        };
        let by_us = renames_in(ours, theirs)?;
        let by_them = renames_in(theirs, ours)?;
        let mut conflicts = Conflicts::new();
        for (from, to) in &by_us {
            if by_them.get(from) == Some(to) {
                rename(base, from, to);
            } else if can_follow(theirs, from, to) {
                rename(base, from, to);
                rename(theirs, from, to);
            } else if !theirs.contains_key(from) && !by_them.contains_key(from) {
                conflicts.insert(to.clone(), ConflictKind::RemovedByThem);
            }
        }
        for (from, to) in &by_them {
            if can_follow(ours, from, to) && self.merges_lines([base, ours], theirs, from, to)? {
                rename(base, from, to);
                rename(ours, from, to);
            } else if !ours.contains_key(from) && by_us.get(from) != Some(to) {
                conflicts.insert(to.clone(), ConflictKind::RemovedByUs);
            }
        }
        Ok(conflicts)
    }

    /// Whether our version of a file that they renamed will be part of the result. If not, it must
    /// keep its old name.
    fn merges_lines(
        &self,
        [base, ours]: [&Tree; 2],
        theirs: &Tree,
        from: &TreePath,
        to: &TreePath,
    ) -> io::Result<bool> {
        let versions = [base.get(from), ours.get(from), theirs.get(to)].map(|it| it.copied());
        let (_, conflict) = self.merge_versions(versions)?;
        Ok(conflict.is_none_or(|kind| kind == ConflictKind::Lines))
    }

    /// What one path is to hold, and whether that is a conflict.
    fn merge_versions(
        &self,
        [base, ours, theirs]: [Option<Node>; 3],
    ) -> io::Result<(Option<Node>, Option<ConflictKind>)> {
        if is_same(ours, theirs) {
            return Ok((ours, None));
        } else if is_same(ours, base) {
            return Ok((theirs, None));
        }
        let conflict = |kind| Ok((ours, Some(kind)));
        let was_folder = base.is_some_and(Node::is_folder);
        match (ours, theirs) {
            (Some(ours), Some(theirs)) if ours.is_file() && theirs.is_file() => {
                self.merge_files(base.filter(|node| node.is_file()), ours, theirs)
            }
            // What a folder holds is merged path by path, so only its permissions are at stake.
            (Some(one), Some(other)) if one.is_folder() && other.is_folder() => Ok((ours, None)),
            (Some(one), None) | (None, Some(one)) if one.is_folder() && was_folder => {
                Ok((None, None))
            }
            (Some(one), Some(other)) if one.is_folder() || other.is_folder() => {
                conflict(ConflictKind::FileAndFolder)
            }
            (Some(_), Some(_)) => conflict(ConflictKind::NotText),
            (Some(_), None) => conflict(ConflictKind::RemovedByThem),
            (None, _) => conflict(ConflictKind::RemovedByUs),
        }
    }

    fn merge_files(
        &self,
        base: Option<Node>,
        ours: Node,
        theirs: Node,
    ) -> io::Result<(Option<Node>, Option<ConflictKind>)> {
        let form = merge_modes([base, Some(ours), Some(theirs)]);
        let with_content = |digest| {
            Some(Node {
                form,
                digest,
                ..ours
            })
        };
        let before = base.map(|node| node.digest);
        if ours.digest == theirs.digest || before == Some(theirs.digest) {
            return Ok((with_content(ours.digest), None));
        } else if before == Some(ours.digest) {
            return Ok((with_content(theirs.digest), None));
        }
        let read = |node: Option<Node>| match node {
            Some(node) if self.objects.is_large(node.digest) => Ok(None),
            Some(node) => self
                .content(node)
                .map(|it| (!it.contains(&0)).then_some(it)),
            None => Ok(Some(Vec::new())),
        };
        let texts = [read(base)?, read(Some(ours))?, read(Some(theirs))?];
        let [Some(base_text), Some(our_text), Some(their_text)] = texts else {
            return Ok((Some(ours), Some(ConflictKind::NotText)));
        };
        let (text, conflict) = merge_lines([base_text, our_text, their_text]);
        Ok((with_content(self.objects.put(&text)?), conflict))
    }
}

fn copy_of(tree: &Tree, path: &TreePath) -> Tree {
    let entries = subtree(tree, path);
    entries.map(|(path, node)| (path.clone(), *node)).collect()
}

/// Whether a side still has a file under its old name, and nothing in the way of the new one.
fn can_follow(side: &Tree, from: &TreePath, to: &TreePath) -> bool {
    let is_clear = |folder| side.get(&folder).is_none_or(|node: &Node| node.is_folder());
    side.get(from).is_some_and(|node| node.is_file())
        && !side.contains_key(to)
        && to.folders().all(is_clear)
}

fn rename(tree: &mut Tree, from: &TreePath, to: &TreePath) {
    if let Some(node) = tree.remove(from) {
        tree.insert(to.clone(), node);
    }
}

/// Each permission that either side has changed is changed.
fn merge_modes(versions: [Option<Node>; 3]) -> FileType {
    let [base, ours, theirs] = versions.map(|node| node.and_then(Node::mode).unwrap_or(0));
    let mode = base ^ ((base ^ ours) | (base ^ theirs));
    FileType::File { mode }
}

/// Takes the base, our text and theirs.
fn merge_lines(mut texts: [Vec<u8>; 3]) -> (Vec<u8>, Option<ConflictKind>) {
    let merge = |[base, ours, theirs]: &[Vec<u8>; 3]| diffy::merge_bytes(base, ours, theirs);
    if let Ok(merged) = merge(&texts) {
        return (merged, None);
    }
    // A marker must start a line, so each version needs its last line feed.
    for text in &mut texts {
        if text.last().is_some_and(|byte| *byte != b'\n') {
            text.push(b'\n');
        }
    }
    let marked = merge(&texts).unwrap_or_else(|marked| marked);
    (marked, Some(ConflictKind::Lines))
}
