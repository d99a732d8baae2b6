//! What differs between two trees, and which of the differences are renames.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    io,
};

use super::{Change, Digest, FileType, Node, Tree, TreePath, TreeStore};

/// With more pairs of removed and added files than this, only exact renames are found.
const MOST_PAIRS: usize = 100_000;

/// The paths that differ, sorted.
pub fn diff(before: &Tree, after: &Tree) -> Vec<Change> {
    let paths = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changes = paths.into_iter().map(|path| Change {
        path: path.clone(),
        before: before.get(path).copied(),
        after: after.get(path).copied(),
    });
    changes.filter(|change| !change.is_empty()).collect()
}

/// Gives each changed path its `after` version.
pub fn apply(tree: &mut Tree, changes: impl IntoIterator<Item = Change>) {
    for change in changes {
        match change.after {
            Some(node) => tree.insert(change.path, node),
            None => tree.remove(&change.path),
        };
    }
}

/// A path and all that is below it.
pub fn subtree<'a>(
    tree: &'a Tree,
    path: &TreePath,
) -> impl Iterator<Item = (&'a TreePath, &'a Node)> + use<'a> {
    // In bytes, `0` follows the slash.
    let below = tree.range(path.with_suffix(b"/")..path.with_suffix(b"0"));
    tree.get_key_value(path).into_iter().chain(below)
}

impl TreeStore {
    /// The new path of each removed file that lives on in an added one. As in git, half of the
    /// lines must be the same.
    pub fn renames(&self, changes: &[Change]) -> io::Result<BTreeMap<TreePath, TreePath>> {
        // All empty files are alike, so they say nothing.
        let has_content = |node: &Node| node.is_file() && node.digest != Digest::of(b"");
        let only = |side: Option<Node>, other: Option<Node>| {
            side.filter(|node| has_content(node) && other.is_none())
        };
        let mut added: HashMap<Digest, Vec<&TreePath>> = HashMap::new();
        for change in changes.iter().rev() {
            if let Some(node) = only(change.after, change.before) {
                added.entry(node.digest).or_default().push(&change.path);
            }
        }

        let mut renames = BTreeMap::new();
        let mut removed = Vec::new();
        for change in changes {
            let Some(node) = only(change.before, change.after) else {
                continue;
            };
            match added.get_mut(&node.digest).and_then(Vec::pop) {
                Some(to) => drop(renames.insert(change.path.clone(), to.clone())),
                None => removed.push((&change.path, node.digest)),
            }
        }

        let added = added
            .into_iter()
            .flat_map(|(digest, paths)| paths.into_iter().map(move |path| (path, digest)));
        let added = Vec::from_iter(added);
        if (1..=MOST_PAIRS).contains(&(removed.len() * added.len())) {
            renames.extend(self.similar_pairs(&removed, &added)?);
        }
        Ok(renames)
    }

    /// A change that is known only by the hashes of the contents, before and after.
    pub fn change_of(&self, path: TreePath, contents: [Option<Digest>; 2]) -> Change {
        let node = |digest| {
            let kept = self
                .objects
                .holds(digest)
                .then_some(FileType::File { mode: 0 });
            Node::new(kept.unwrap_or(FileType::Unkept), digest)
        };
        let [before, after] = contents.map(|it| it.map(node));
        Change {
            path,
            before,
            after,
        }
    }

    /// Finds the renames among changes that are known only by the hashes of their contents, before
    /// and after. Returns each new path with its old one.
    pub fn sources_of_renames(
        &self,
        changes: impl Iterator<Item = (TreePath, [Option<Digest>; 2])>,
    ) -> io::Result<HashMap<TreePath, TreePath>> {
        let changes = changes.map(|(path, contents)| self.change_of(path, contents));
        let renames = self.renames(&Vec::from_iter(changes))?;
        Ok(renames.into_iter().map(|(from, to)| (to, from)).collect())
    }

    fn similar_pairs(
        &self,
        removed: &[(&TreePath, Digest)],
        added: &[(&TreePath, Digest)],
    ) -> io::Result<Vec<(TreePath, TreePath)>> {
        let old_lines = removed.iter().map(|(_, digest)| self.lines_of(*digest));
        let old_lines = old_lines.collect::<io::Result<Vec<_>>>()?;
        let mut candidates = Vec::new();
        for (to, digest) in added {
            let new = self.lines_of(*digest)?;
            for ((from, _), old) in removed.iter().zip(&old_lines) {
                let longer = old.len().max(new.len()).max(1);
                let percent_changed = 100 - 100 * old.intersection(&new).count() / longer;
                if percent_changed <= 50 {
                    candidates.push((percent_changed, *from, *to));
                }
            }
        }
        candidates.sort();
        let mut taken = HashSet::new();
        candidates.retain(|(_, from, to)| {
            let is_free = !taken.contains(from) && !taken.contains(to);
            taken.extend([*from, *to].into_iter().filter(|_| is_free));
            is_free
        });
        let pairs = candidates.into_iter();
        Ok(pairs
            .map(|(_, from, to)| (from.clone(), to.clone()))
            .collect())
    }

    fn lines_of(&self, content: Digest) -> io::Result<HashSet<Digest>> {
        if self.objects.is_large(content) {
            return Ok(HashSet::new());
        }
        let bytes = self.objects.get(content)?;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        Ok(lines.map(Digest::of).collect())
    }
}
