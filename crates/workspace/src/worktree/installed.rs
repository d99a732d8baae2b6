//! Gives a worktree the checkout's installed dependencies, as links.
//!
//! To copy them would take many seconds. The sandbox lets nothing be written through a link, while
//! a package manager can still replace the link itself.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::Worktree;
use crate::{
    generated::{self, Content, LINKS_MARK},
    tree::TreePath,
};

/// Folders that list packages or programs, and so get a link for each.
const LISTS: [&str; 4] = [".bin", "bin", "lib", "site-packages"];
const LARGEST_SCRIPT: u64 = 256 << 10;

impl Worktree {
    pub(super) fn link_dependencies(&self, folders: &[TreePath]) -> io::Result<()> {
        let (source, root) = (&self.source, &self.root());
        for folder in folders {
            // A command may have put a link in the place of a folder above it.
            let is_behind_link = folder.folders().any(|it| root.join(it).is_symlink());
            if !is_behind_link && root.join(folder).symlink_metadata().is_err() {
                Mirror { source, root }.folder(folder)?;
                fs::write(root.join(folder).join(LINKS_MARK), "")?;
            }
        }
        Ok(())
    }
}

struct Mirror<'a> {
    source: &'a Path,
    root: &'a Path,
}

impl Mirror<'_> {
    fn folder(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(self.root.join(folder))?;
        for entry in fs::read_dir(self.source.join(folder))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = folder.join(entry.file_name());
            let own = self.root.join(&path);
            // Tools write their caches while they run, and make them again.
            if generated::content_of(&path) == Some(Content::Cache) {
                continue;
            }
            let kind = entry.file_type()?;
            let is_list =
                LISTS.contains(&&*name) || name.starts_with('@') || name.starts_with("python3");
            if kind.is_symlink() {
                symlink(self.redirected(fs::read_link(entry.path())?), own)?;
            } else if kind.is_dir() && is_list {
                self.folder(&path)?;
            } else if let Some(text) = self.rewritten(&entry) {
                fs::write(&own, text)?;
                fs::set_permissions(own, entry.metadata()?.permissions())?;
            } else {
                symlink(entry.path(), own)?;
            }
        }
        Ok(())
    }

    /// A link to one of the project's own packages must lead to the worktree's.
    fn redirected(&self, target: PathBuf) -> PathBuf {
        let inside = target
            .strip_prefix(self.source)
            .map(|path| self.root.join(path));
        inside.unwrap_or(target)
    }

    /// An editable install and a script's first line name the checkout, and must name the worktree.
    fn rewritten(&self, entry: &fs::DirEntry) -> Option<String> {
        let file = entry.metadata().ok()?;
        (file.is_file() && file.len() <= LARGEST_SCRIPT).then_some(())?;
        let text = fs::read_to_string(entry.path()).ok()?;
        let (source, root) = (self.source.to_str()?, self.root.to_str()?);
        text.contains(source).then(|| text.replace(source, root))
    }
}
