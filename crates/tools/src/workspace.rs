//! Where the tools work.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use crate::output::Attempt;

pub struct Workspace {
    /// Relative paths and commands start here.
    pub folder: PathBuf,
    /// The git root, or `folder` outside a repository.
    pub root: PathBuf,
    pub test_command: Option<String>,
}

impl Workspace {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let folder = folder.canonicalize()?;
        let root = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&folder).to_owned();
        Ok(Self { folder, root, test_command: None })
    }

    pub(crate) fn readable(&self, path: &str) -> Attempt<PathBuf> {
        real_path(&self.folder.join(path)).map_err(|error| format!("Cannot use {path}: {error}."))
    }

    pub(crate) fn writable(&self, path: &str) -> Attempt<PathBuf> {
        self.readable(path)
    }

    /// A path as results name it: relative wherever it is inside the workspace, so that requests match across machines.
    pub fn name(&self, path: &Path) -> String {
        let inside = self.folder.ancestors().take_while(|folder| folder.starts_with(&self.root)).enumerate();
        let mut relative = inside
            .filter_map(|(up, folder)| Some("../".repeat(up) + &path.strip_prefix(folder).ok()?.to_string_lossy()));
        match relative.next() {
            Some(name) if name.is_empty() => ".".into(),
            Some(name) => name,
            None => path.to_string_lossy().into(),
        }
    }
}

/// Where a path really leads, through links and `..`, even if its end does not exist yet.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.components().next_back()) {
        (Err(error), Some(parent), Some(Component::Normal(name))) if error.kind() == io::ErrorKind::NotFound => {
            let path = real_path(parent)?.join(name);
            // A link to a missing file: writing would create its target. A loop of links fails above instead.
            path.read_link().map_or(Ok(path.clone()), |target| real_path(&path.with_file_name("").join(target)))
        }
        (real, ..) => real,
    }
}
