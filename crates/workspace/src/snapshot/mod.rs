//! Undo: what each turn or phase has changed, and how to take it back.
//!
//! A [`Recorder`] stores a file before Coppice writes it, and the whole tree before a command runs. It
//! logs what differs once the call has ended. The changes of one turn or phase are a [`Changeset`]. [`Snapshots`] lists a
//! workspace's changesets, and undoes one by merging its reverse into the files as they are now.

mod collect;
mod controls;
mod format1;
mod harmless;
mod history;
mod log;

mod reconcile;
mod recorder;
mod revert;
mod revert_git;
mod vet;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use controls::ControlChange;
pub use history::{Changeset, Direction};

pub use recorder::{OwnChange, Recorder};
pub use revert::Restoration;

use crate::{
    classifier::Classifier,
    tree::{Change, TreePath, TreeStore},
};

/// The undo history of one workspace.
pub struct Snapshots {
    /// Where the files' versions are kept.
    pub store: Arc<TreeStore>,
}

impl Snapshots {
    /// `stores` holds a folder for each workspace. The `excluded` folders are never recorded.
    pub fn new(root: &Path, stores: &Path, excluded: Vec<PathBuf>) -> Self {
        let folder = stores.join(TreeStore::name_for(root));
        let store = TreeStore::new(root, folder, excluded).into();
        Self { store }
    }

    /// Stores the whole tree as it is now.
    pub fn take(&self) -> io::Result<()> {
        self.store.snapshot().map(drop)
    }

    fn classifier(&self) -> &Classifier {
        &self.store.classifier
    }

    fn folder(&self) -> &Path {
        &self.store.objects.folder
    }

    /// The git folder that a path is, or is in.
    fn git_folder_of(&self, name: &TreePath) -> Option<TreePath> {
        let inside = self.classifier().git_path(&self.store.root().join(name))?;
        Some(self.classifier().name(&inside.folder))
    }

    fn is_work_tree_file(&self, change: &Change) -> bool {
        change.is_of_file() && self.git_folder_of(&change.path).is_none()
    }
}
