//! Snapshots of the work tree, in a store of their own: they touch neither git nor the run folder.
//!
//! As in git, a folder is stored as a list of its entries' hashes, so a snapshot costs only what
//! has changed.

mod objects;
mod scan;
mod undo;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

pub use objects::Digest;
use objects::Objects;
pub(crate) use scan::DEPENDENCY_FOLDERS;
pub use undo::{Restoration, UndoStep};

/// What a path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileType {
    /// An ordinary file.
    File {
        /// Its permissions.
        mode: u32,
    },
    /// A symbolic link.
    Link,
    /// A folder.
    Folder,
    /// Too large or unreadable: a change is noticed, but cannot be undone.
    Unkept,
    /// An ignored folder, whose contents are not looked at.
    Unwatched,
}

/// One entry of a folder in a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// What it is.
    pub form: FileType,
    /// The hash of its content, its target or its listing.
    pub digest: Digest,
    /// Whether git ignores it.
    pub ignored: bool,
}

type Listing = BTreeMap<String, Node>;

/// A path that differs between two snapshots.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Relative to the workspace's root.
    pub path: String,
    /// What it held in the first, if anything.
    pub before: Option<Node>,
    /// What it holds in the second.
    pub after: Option<Node>,
}

impl Change {
    /// Whether git ignores the path.
    pub fn is_ignored(&self) -> bool {
        self.after.or(self.before).is_some_and(|node| node.ignored)
    }
}

/// The snapshots of one workspace.
pub struct Snapshots {
    root: PathBuf,
    /// Folders inside the root that are Coppice's own.
    excluded: Vec<PathBuf>,
    objects: Objects,
    cache: Mutex<Option<scan::Cache>>,
}

/// The name of a workspace's folder among those of others.
pub fn store_name(root: &Path) -> String {
    Digest::of(root.as_os_str().as_encoded_bytes()).to_string()
}

impl Snapshots {
    /// `stores` holds a store for each workspace.
    pub fn new(root: &Path, stores: &Path, excluded: Vec<PathBuf>) -> Self {
        let store = stores.join(store_name(root));
        Self {
            root: root.into(),
            excluded,
            objects: Objects::new(store),
            cache: Mutex::default(),
        }
    }

    /// Stores the work tree as it is now, and returns the snapshot's name.
    pub fn take(&self) -> io::Result<Digest> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        scan::take(self, &mut cache)
    }

    /// Whether a snapshot is still stored.
    pub fn has(&self, snapshot: Digest) -> bool {
        self.objects.has(snapshot)
    }

    /// The files that differ, sorted.
    pub fn changes(&self, before: Digest, after: Digest) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.compare("", Some(before), Some(after), &mut changes)?;
        Ok(changes)
    }

    fn listing(&self, folder: Option<Digest>) -> io::Result<Listing> {
        folder.map_or(Ok(Listing::new()), |folder| {
            Ok(serde_json::from_slice(&self.objects.get(folder)?)?)
        })
    }

    fn compare(
        &self,
        at: &str,
        before: Option<Digest>,
        after: Option<Digest>,
        into: &mut Vec<Change>,
    ) -> io::Result<()> {
        if before == after {
            return Ok(());
        }
        let before = self.listing(before)?;
        let after = self.listing(after)?;
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let path = format!("{at}{name}");
            let nodes = [before.get(name).copied(), after.get(name).copied()];
            let [old, new] = nodes.map(|node| node.filter(|node| node.form != FileType::Folder));
            if old.map(|node| (node.form, node.digest)) != new.map(|node| (node.form, node.digest))
            {
                into.push(Change {
                    path: path.clone(),
                    before: old,
                    after: new,
                });
            }
            // A folder that has only become ignored, or stopped being so, has neither lost nor
            // gained its files.
            if nodes
                .iter()
                .flatten()
                .all(|node| node.form != FileType::Unwatched)
            {
                let [old, new] = nodes.map(|node| {
                    node.filter(|node| node.form == FileType::Folder)
                        .map(|node| node.digest)
                });
                self.compare(&format!("{path}/"), old, new, into)?;
            }
        }
        Ok(())
    }

    /// What a snapshot holds at a path.
    pub fn find(&self, snapshot: Digest, path: &str) -> io::Result<Option<Node>> {
        let mut node = Some(Node {
            form: FileType::Folder,
            digest: snapshot,
            ignored: false,
        });
        for name in path.split('/') {
            node = self
                .listing(
                    node.filter(|node| node.form == FileType::Folder)
                        .map(|node| node.digest),
                )?
                .remove(name);
        }
        Ok(node)
    }
}
