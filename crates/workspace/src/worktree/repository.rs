//! A worktree's own git repository.

use std::{fs, io};

use super::Worktree;
use crate::{git::GitCommand, tree::about};

impl Worktree {
    /// It gets the user's branches and no remote. The objects stay where they are.
    pub(super) fn clone_repository(&self) -> io::Result<()> {
        let (theirs, own) = (self.source.join(".git"), self.root().join(".git"));
        let options = [
            "--shared",
            "--no-checkout",
            "--template=",
            "--origin=origin",
        ];
        GitCommand::new(["clone", "--quiet"])
            .args(options)
            .args([self.source.clone(), self.root()])
            .env("GIT_ALLOW_PROTOCOL", "file")
            .output_in(&theirs)?;
        GitCommand::new(["remote", "remove", "origin"]).output_in(&own)?;

        let format = "--format=update %(refname) %(objectname)";
        let refs = GitCommand::new(["for-each-ref", format, "refs/heads", "refs/remotes"]);
        let update = GitCommand::new(["update-ref", "--stdin"]);
        update.input(refs.output_in(&theirs)?).output_in(&own)?;
        if self.head().is_some() {
            GitCommand::new(["read-tree", "HEAD"]).output_in(&own)?;
        }

        let excludes = GitCommand::path_of("info/exclude").text_in(&theirs)?;
        if fs::exists(&excludes)? {
            fs::create_dir_all(own.join("info"))?;
            fs::copy(excludes, own.join("info/exclude"))?;
        }
        Ok(())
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
