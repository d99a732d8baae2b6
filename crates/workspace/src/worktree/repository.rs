//! A worktree's own git repository.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use coppice_sandbox::git_folders;

use super::Worktree;
use crate::{git::GitCommand, tree::about};

/// The settings that say how files are read, written and compared, and who commits.
const SETTINGS: &str = r"^(filter|diff|merge|lfs|user)\.|^index\.sparse$|^core\.(autocrlf|eol|safecrlf|symlinks|filemode|ignorecase|sparsecheckout.*|attributesfile|excludesfile)$";
/// The index knows which files a sparse checkout leaves out.
const COPIED: [&str; 5] = [
    "index",
    "shallow",
    "info/exclude",
    "info/attributes",
    "info/sparse-checkout",
];

impl Worktree {
    /// It gets the user's branches and no remote. The objects stay where they are, so unlike a clone
    /// this takes no longer for a repository that is shallow, partial or large.
    pub(super) fn make_repository(&self) -> io::Result<()> {
        let (theirs, own) = (self.source.join(".git"), self.root().join(".git"));
        let folders = git_folders(&self.source);
        let find = |name: &str| {
            folders
                .iter()
                .map(|it| it.join(name))
                .find(|it| it.exists())
        };
        fs::create_dir_all(own.join("info"))?;
        let hash = GitCommand::new(["rev-parse", "--show-object-format"]).text_in(&theirs)?;
        GitCommand::new(["init", "--quiet", "--template=", "--object-format", &hash])
            .output_in(&own)?;
        let objects = GitCommand::path_of("objects").output_in(&theirs)?;
        fs::write(own.join("objects/info/alternates"), objects)?;

        let shared_index =
            GitCommand::new(["rev-parse", "--shared-index-path"]).text_in(&theirs)?;
        let shared_index = Path::new(&shared_index)
            .file_name()
            .and_then(|it| it.to_str());
        for name in COPIED.into_iter().chain(shared_index) {
            find(name)
                .map(|path| fs::copy(path, own.join(name)))
                .transpose()?;
        }
        if let Some(keys) = find("git-crypt") {
            symlink(keys, own.join("git-crypt"))?;
        }
        copy_settings(&theirs, &own)?;
        copy_refs(&theirs, &own)
    }

    /// The commit that is checked out, unless there is none yet.
    fn head(&self) -> Option<String> {
        let head = GitCommand::new(["rev-parse", "--verify", "--quiet", "HEAD"]);
        head.text_in(&self.root().join(".git")).ok()
    }

    /// The commits that its branches, tags and stash point at, a line each.
    pub(super) fn tips(&self) -> io::Result<String> {
        let tips = GitCommand::new(["for-each-ref", "--format=%(objectname)"]);
        tips.text_in(&self.root().join(".git"))
    }

    /// Whether it has new commits besides those whose files were merged.
    pub(super) fn has_other_commits(&self) -> io::Result<bool> {
        let mark = self.ready_mark();
        let at_start = fs::read_to_string(&mark).map_err(about(&mark))?;
        let known = at_start.lines().map(Into::into).chain(self.head());
        let excluded = String::from_iter(known.map(|commit: String| format!("^{commit}\n")));
        // The reflog has the commits that were made on no branch.
        let others = GitCommand::new(["rev-list", "-1", "--all", "--reflog", "--stdin"]);
        Ok(!others
            .input(excluded)
            .text_in(&self.root().join(".git"))?
            .is_empty())
    }
}

fn copy_settings(theirs: &Path, own: &Path) -> io::Result<()> {
    let list = GitCommand::new(["config", "-z", "--show-scope", "--get-regexp", SETTINGS]);
    // Git fails if there are none.
    let listing = list.text_in(theirs).unwrap_or_default();
    for [scope, setting] in Vec::from_iter(listing.split('\0')).as_chunks().0 {
        if ["local", "worktree"].contains(scope) {
            let (name, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            GitCommand::new(["config", "--", name, value]).output_in(own)?;
        }
    }
    Ok(())
}

fn copy_refs(theirs: &Path, own: &Path) -> io::Result<()> {
    let format = "--format=update %(refname) %(objectname)";
    let refs = GitCommand::new([
        "for-each-ref",
        format,
        "refs/heads",
        "refs/remotes",
        "refs/tags",
    ]);
    GitCommand::new(["update-ref", "--stdin"])
        .input(refs.output_in(theirs)?)
        .output_in(own)?;
    let head = match GitCommand::new(["symbolic-ref", "HEAD"]).text_in(theirs) {
        Ok(branch) => GitCommand::new(["symbolic-ref", "HEAD", &branch]),
        Err(_) => {
            let commit = GitCommand::new(["rev-parse", "HEAD"]).text_in(theirs)?;
            GitCommand::new(["update-ref", "--no-deref", "HEAD", &commit])
        }
    };
    head.output_in(own).map(drop)
}
