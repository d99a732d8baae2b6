//! A private copy of the workspace, for a phase that runs beside others.
//!
//! It is a repository of its own, so nothing that a command does in it reaches the user's refs or
//! index. A second copy stays as the workspace was, for the merge.

mod carry;
mod files;
mod installed;
mod merge;

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Command,
};

use rayon::prelude::*;

use crate::git::plumbing;
pub use merge::Conflict;

/// The worktree of one phase, whether or not it has been made.
#[derive(Clone)]
pub struct Worktree {
    /// The root of the user's checkout.
    source: PathBuf,
    /// Holds the copies, and whatever else belongs to this worktree alone.
    pub folder: PathBuf,
}

impl Worktree {
    /// `folder` must be a real path.
    pub fn new(source: &Path, folder: PathBuf) -> Self {
        Self {
            source: source.into(),
            folder,
        }
    }

    /// Where the phase works.
    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    fn base(&self) -> PathBuf {
        self.folder.join("base")
    }

    fn ready_mark(&self) -> PathBuf {
        self.folder.join("ready")
    }

    /// Whether it has been made whole.
    pub fn exists(&self) -> bool {
        self.ready_mark().exists()
    }

    /// Copies the checkout as it is now, without the `excluded` folders. Git's ignored files stay
    /// behind, except for those that `.worktreeinclude` names and for installed dependencies.
    pub fn create(&self, excluded: &[PathBuf]) -> io::Result<()> {
        // Without the mark, nobody has worked in it.
        fs::remove_dir_all(&self.folder).ok();
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.base())?;
        let root = self.root();
        self.clone_repository(&root)?;

        let listing = files::list(&self.source, true, excluded)?;
        let mut paths = listing.files;
        paths.extend(self.listed_by_git(&["--cached"])?);
        if self.source.join(".worktreeinclude").exists() {
            let included = ["--others", "--ignored", "--exclude-from=.worktreeinclude"];
            paths.extend(self.listed_by_git(&included)?);
        }
        let base = self.base();
        paths.par_iter().try_for_each(|path| {
            files::copy(&self.source, &base, path)?;
            files::copy(&base, &root, path)
        })?;
        for folder in listing.installed {
            installed::mirror(&self.source, &root, &folder)?;
        }
        fs::write(self.ready_mark(), "")
    }

    /// The objects stay where they are.
    fn clone_repository(&self, root: &Path) -> io::Result<()> {
        let mut clone = Command::new("git");
        plumbing::forget_locations(&mut clone)
            .args([
                "clone",
                "--quiet",
                "--shared",
                "--no-checkout",
                "--template=",
                "--",
            ])
            .args([&self.source, root]);
        plumbing::output(&mut clone, b"")?;
        // This fails before the first commit, when the empty index is right.
        plumbing::text(&root.join(".git"), &["read-tree", "HEAD"]).ok();
        let own_rules = Path::new(".git/info/exclude");
        files::copy(&self.source, root, own_rules)
    }

    fn listed_by_git(&self, options: &[&str]) -> io::Result<BTreeSet<PathBuf>> {
        use std::os::unix::ffi::OsStrExt;
        let mut command = plumbing::git(&self.source.join(".git"), &["ls-files", "-z"]);
        let listing = plumbing::output(command.args(options), b"")?;
        let names = listing
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty());
        Ok(names
            .map(|name| std::ffi::OsStr::from_bytes(name).into())
            .collect())
    }

    /// Deletes it after its merge, unless it holds something that the merge did not take. Returns
    /// whether it is gone.
    pub fn remove(&self) -> io::Result<bool> {
        if !self.exists() {
            return Ok(true);
        }
        let root = self.root();
        let known = self.known_files()?;
        let has_more = !files::list(&root, false, &[])?.files.is_subset(&known);
        if has_more || root.join(".git/refs/stash").exists() || !self.merged_cleanly()? {
            return Ok(false);
        }
        fs::remove_file(self.ready_mark())?;
        fs::remove_dir_all(&self.folder)?;
        Ok(true)
    }

    /// The files that it began with, and the new ones that git does not ignore.
    fn known_files(&self) -> io::Result<BTreeSet<PathBuf>> {
        let mut paths = files::all(&self.base())?;
        paths.extend(files::list(&self.root(), true, &[])?.files);
        Ok(paths)
    }
}
