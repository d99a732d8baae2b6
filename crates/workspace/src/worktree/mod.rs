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
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
    process::Command,
};

use rayon::prelude::*;

use crate::git::plumbing;
use files::{Filter, Listing};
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

    /// The ignored files that it was given, as they were.
    fn included(&self) -> PathBuf {
        self.folder.join("included")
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
        for folder in [self.base(), self.included()] {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        let root = self.root();
        self.clone_repository(&root)?;
        let originals = self.originals(excluded)?;
        for (paths, pristine) in [
            (&originals.work, self.base()),
            (&originals.included, self.included()),
        ] {
            paths.par_iter().try_for_each(|path| {
                files::copy(&self.source, &pristine, path)?;
                files::copy(&pristine, &root, path)
            })?;
        }
        for folder in &originals.installed {
            installed::mirror(&self.source, &root, folder)?;
        }
        crate::replace_file(&self.ready_mark(), self.tips()?.as_bytes())
    }

    /// Takes over what has changed in the checkout since, in the files that the phase has not
    /// touched. That may be what a blocked phase has asked for.
    pub fn catch_up(&self, excluded: &[PathBuf]) -> io::Result<()> {
        let root = self.root();
        let Originals {
            work,
            included,
            installed,
        } = self.originals(excluded)?;
        for (mut paths, pristine) in [(work, self.base()), (included, self.included())] {
            paths.extend(files::all(&pristine)?);
            for path in paths.iter().filter(|path| files::is_direct(&root, path)) {
                let (before, now) = (
                    files::read(&pristine, path)?,
                    files::read(&self.source, path)?,
                );
                if before != now && files::read(&root, path)? == before && !root.join(path).is_dir()
                {
                    // In this order, a kill in between leaves a change that merges as nothing.
                    files::set(&root.join(path), now.as_ref())?;
                    files::set(&pristine.join(path), now.as_ref())?;
                }
            }
        }
        let mut folders = installed
            .iter()
            .filter(|folder| files::is_direct(&root, &folder.join("any")));
        folders.try_for_each(|folder| installed::mirror(&self.source, &root, folder))
    }

    fn originals(&self, excluded: &[PathBuf]) -> io::Result<Originals> {
        let filter = Filter {
            excluded: excluded.into(),
            ..Filter::default()
        };
        let Listing {
            files: mut work,
            installed,
        } = files::list(&self.source, filter)?;
        work.extend(self.listed_by_git(&["--cached"])?);
        let mut included = BTreeSet::new();
        if self.source.join(".worktreeinclude").exists() {
            included =
                self.listed_by_git(&["--others", "--ignored", "--exclude-from=.worktreeinclude"])?;
            included.retain(|path| !work.contains(path));
        }
        Ok(Originals {
            work,
            included,
            installed,
        })
    }

    /// It gets the user's branches and no remote. The objects stay where they are.
    fn clone_repository(&self, root: &Path) -> io::Result<()> {
        let mut clone = Command::new("git");
        plumbing::forget_locations(&mut clone)
            .args([
                "clone",
                "--quiet",
                "--shared",
                "--no-checkout",
                "--template=",
                "--origin=origin",
                "--",
            ])
            .args([&self.source, root]);
        plumbing::output(&mut clone, b"")?;
        let (theirs, own) = (self.source.join(".git"), root.join(".git"));
        plumbing::text(&own, &["remote", "remove", "origin"])?;
        let format = "--format=update %(refname) %(objectname)";
        let mut refs = plumbing::git(
            &theirs,
            &["for-each-ref", format, "refs/heads", "refs/remotes"],
        );
        let refs = plumbing::output(&mut refs, b"")?;
        plumbing::output(&mut plumbing::git(&own, &["update-ref", "--stdin"]), &refs)?;
        // This fails before the first commit, when the empty index is right.
        plumbing::text(&own, &["read-tree", "HEAD"]).ok();
        let common = plumbing::text(
            &theirs,
            &["rev-parse", "--path-format=absolute", "--git-common-dir"],
        )?;
        files::copy(common.as_ref(), &own, "info/exclude".as_ref())
    }

    /// The commits that its branches, tags and stash point at, a line each.
    fn tips(&self) -> io::Result<String> {
        plumbing::text(
            &self.root().join(".git"),
            &["for-each-ref", "--format=%(objectname)"],
        )
    }

    fn listed_by_git(&self, options: &[&str]) -> io::Result<BTreeSet<PathBuf>> {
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
        if !self.merged_cleanly()? || self.has_other_files()? || self.has_other_commits()? {
            return Ok(false);
        }
        fs::remove_file(self.ready_mark())?;
        fs::remove_dir_all(&self.folder)?;
        Ok(true)
    }

    /// Whether it has ignored files that the phase has made or changed.
    fn has_other_files(&self) -> io::Result<bool> {
        let (root, included) = (self.root(), self.included());
        let filter = Filter {
            takes_ignored: true,
            base: Some(self.base()),
            ..Filter::default()
        };
        for path in files::list(&root, filter)?
            .files
            .difference(&self.known_files()?)
        {
            if files::read(&root, path)? != files::read(&included, path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether it has new commits besides those whose files were merged.
    fn has_other_commits(&self) -> io::Result<bool> {
        let at_start = fs::read_to_string(self.ready_mark())?;
        let head =
            plumbing::text(&self.root().join(".git"), &["rev-parse", "HEAD"]).unwrap_or_default();
        Ok(self
            .tips()?
            .lines()
            .any(|tip| tip != head && !at_start.contains(tip)))
    }

    /// The files that it began with, and the new ones that git does not ignore.
    fn known_files(&self) -> io::Result<BTreeSet<PathBuf>> {
        let filter = Filter {
            base: Some(self.base()),
            ..Filter::default()
        };
        let mut paths = files::list(&self.root(), filter)?.files;
        paths.extend(files::all(&self.base())?);
        Ok(paths)
    }
}

/// What a worktree gets of the checkout.
struct Originals {
    work: BTreeSet<PathBuf>,
    /// Ignored files, which are copied and never merged back.
    included: BTreeSet<PathBuf>,
    installed: Vec<PathBuf>,
}
