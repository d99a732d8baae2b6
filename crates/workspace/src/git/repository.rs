//! What is known of one repository, read when it is first needed.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use coppice_sandbox::{git_folders, lock, paths::below};

use super::{GitCommand, config::Effective};
use crate::fingerprint::{Stamp, stamp};

/// A value that holds for as long as a file stays as it is.
struct Derived<T> {
    file: PathBuf,
    known: Mutex<Option<(Option<Stamp>, Arc<T>)>>,
}

impl<T> Derived<T> {
    fn new(file: PathBuf) -> Self {
        let known = Mutex::default();
        Self { file, known }
    }

    fn stamp(&self) -> Option<Stamp> {
        self.file.metadata().ok().as_ref().map(stamp)
    }

    fn get(&self, read: impl FnOnce() -> T) -> Arc<T> {
        let mut known = lock(&self.known);
        let (_, value) = known.get_or_insert_with(|| (self.stamp(), read().into()));
        value.clone()
    }

    fn refresh(&self) {
        lock(&self.known).take_if(|(stamp, _)| *stamp != self.stamp());
    }
}

/// A work tree, which need not be under git yet.
pub struct Repository {
    pub root: PathBuf,
    /// Sorted, as git keeps them.
    tracked: Derived<Vec<Vec<u8>>>,
    config: Derived<Effective>,
}

impl Repository {
    pub fn new(root: &Path) -> Self {
        let folders = git_folders(root);
        let usual = root.join(".git");
        Self {
            root: root.into(),
            tracked: Derived::new(folders.first().unwrap_or(&usual).join("index")),
            config: Derived::new(folders.last().unwrap_or(&usual).join("config")),
        }
    }

    /// Forgets what may have changed.
    pub fn refresh(&self) {
        self.tracked.refresh();
        self.config.refresh();
    }

    pub fn config(&self) -> Arc<Effective> {
        self.config.get(|| Effective::read(&self.root))
    }

    fn tracked(&self) -> Arc<Vec<Vec<u8>>> {
        self.tracked.get(|| {
            if !self.tracked.file.exists() {
                return Vec::new();
            }
            let listing = GitCommand::new(["ls-files", "-z"]).output_in(&self.root.join(".git"));
            let listing = listing.unwrap_or_default();
            let names = listing.split(|byte| *byte == 0);
            names
                .filter(|name| !name.is_empty())
                .map(Into::into)
                .collect()
        })
    }

    /// Whether git tracks this file, or any file in this folder.
    pub fn tracks(&self, path: &Path) -> bool {
        let Some(name) = below(&self.root, path) else {
            return false;
        };
        let name = name.as_os_str().as_bytes();
        let inside = [name, b"/"].concat();
        let tracked = self.tracked();
        let first_from = |start: &[u8]| tracked.get(tracked.partition_point(|it| &**it < start));
        first_from(name).is_some_and(|first| first == name)
            || first_from(&inside).is_some_and(|first| first.starts_with(&inside))
    }
}
