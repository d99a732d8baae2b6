//! The tree store. It keeps versions of a folder's files, and compares, merges and restores them.
//!
//! Undo, protected files, diffs and worktrees are all built on it. A [`Node`] describes what one
//! path holds, and a [`Tree`] is a set of paths with their nodes. Contents are stored once, under
//! their hash.

mod diff;
mod merge;
mod objects;
mod packs;
mod restore;
mod scan;
mod store;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use diff::{apply, diff, subtree};
pub(crate) use merge::{Conflict, ConflictKind};
pub(crate) use objects::{LOAN_PREFIX, about, damaged, read_json};
pub(crate) use scan::{CACHE_FILE, Snapshot};
pub(crate) use store::Keeping;
pub use store::TreeStore;

pub use crate::{fingerprint::Digest, tree_path::TreePath};

/// What a path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileType {
    /// An ordinary file.
    File {
        /// Its permissions.
        mode: u32,
    },
    /// One of git's objects. It never changes, so it is kept without being read.
    GitObject,
    /// A symbolic link.
    Link,
    /// A folder.
    Folder,
    /// Too large or unreadable: a change is noticed, but cannot be undone.
    Unkept,
    /// An ignored or generated folder, whose contents are not kept.
    Unwatched,
}

/// One version of a file, link or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// What it is.
    pub form: FileType,
    /// The hash of its content or its target. In a snapshot, a folder has that of its listing.
    pub digest: Digest,
    /// Whether git ignores it.
    pub ignored: bool,
    /// A folder's permissions, if they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder_mode: Option<u32>,
    /// A file keeps its inode when it is renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inode: Option<u64>,
    /// The length of a file that was not kept, by which a copy of it can be suspected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) length: Option<u64>,
}

impl Node {
    pub(crate) fn new(form: FileType, digest: Digest) -> Self {
        Self {
            form,
            digest,
            ignored: form == FileType::Unwatched,
            folder_mode: None,
            inode: None,
            length: None,
        }
    }

    /// A node with no content.
    pub(crate) fn of(form: FileType) -> Self {
        Self::new(form, Digest::default())
    }

    /// Whether it is a folder, watched or not.
    pub fn is_folder(self) -> bool {
        matches!(self.form, FileType::Folder | FileType::Unwatched)
    }

    /// Whether it is an ordinary file whose content was kept.
    pub fn is_file(self) -> bool {
        matches!(self.form, FileType::File { .. })
    }

    /// The permissions of a file or a folder.
    pub(crate) fn mode(self) -> Option<u32> {
        match self.form {
            FileType::File { mode } => Some(mode),
            _ => self.folder_mode,
        }
    }

    /// Whether it can be restored.
    pub(crate) fn is_kept(self) -> bool {
        !matches!(self.form, FileType::Unkept | FileType::Unwatched)
    }
}

/// Whether two states of a path are the same, whatever git makes of them.
pub(crate) fn is_same(one: Option<Node>, other: Option<Node>) -> bool {
    let Some((one, other)) = one.zip(other) else {
        return one.is_none() && other.is_none();
    };
    let modes = one.folder_mode.zip(other.folder_mode);
    (one.form, one.digest) == (other.form, other.digest) && modes.is_none_or(|it| it.0 == it.1)
}

/// Some paths, and what each holds.
pub type Tree = BTreeMap<TreePath, Node>;

/// A path that has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Where it is.
    pub path: TreePath,
    /// What it held before, if anything.
    pub before: Option<Node>,
    /// What it held afterwards.
    pub after: Option<Node>,
}

impl Change {
    /// Whether the path is, or was, a folder whose files are not kept.
    pub(crate) fn is_of_unwatched(&self) -> bool {
        let mut nodes = self.before.iter().chain(&self.after);
        nodes.any(|node| node.form == FileType::Unwatched)
    }

    /// Whether git ignores the path.
    pub fn is_ignored(&self) -> bool {
        self.after.or(self.before).is_some_and(|node| node.ignored)
    }

    /// Whether there was a file or a link, before or after.
    pub fn is_of_file(&self) -> bool {
        let mut nodes = self.before.iter().chain(&self.after);
        nodes.any(|node| !node.is_folder())
    }

    /// Whether the path ends up as it began.
    pub fn is_empty(&self) -> bool {
        is_same(self.before, self.after)
    }

    /// The change that takes this one back.
    pub(crate) fn reversed(&self) -> Self {
        Self {
            path: self.path.clone(),
            before: self.after,
            after: self.before,
        }
    }
}
