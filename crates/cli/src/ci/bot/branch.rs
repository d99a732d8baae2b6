//! Pushes the bot's work. It touches no work tree, so nothing of the work can run beside the token,
//! and it never forces.

use std::path::{Path, PathBuf};

use coppice_workspace::GitCommand;

use super::Request;
use crate::ci::{
    carry::{self, UNCOMMITTED, is_ancestor},
    git_folder,
};

/// Git gets the token from the environment, so it is in no file and on no command line.
const CREDENTIALS: &str = "credential.helper=!f() { echo username=x-access-token; \
    echo \"password=${GH_TOKEN:-${GH_ENTERPRISE_TOKEN:-$GITLAB_TOKEN}}\"; }; f";

/// What becomes of the changes that the run has not committed.
#[derive(Clone, Copy, PartialEq)]
pub enum Leftover {
    Drop,
    Commit,
    CommitEvenIfEmpty,
}

pub enum Pushed {
    /// There was nothing to push.
    Nothing,
    /// The branch ends with this commit.
    Whole(String),
    /// The branch had moved, and this commit merges the work with it.
    Merged(String),
    /// The work does not fit the branch as it is now, and went to this other one.
    Aside(String),
}

pub struct Branch<'a> {
    git: PathBuf,
    request: &'a Request,
}

impl<'a> Branch<'a> {
    pub fn of(request: &'a Request) -> anyhow::Result<Self> {
        Ok(Self {
            git: git_folder()?,
            request,
        })
    }

    pub fn push(&self, output: &Path, leftover: Leftover) -> anyhow::Result<Pushed> {
        let Request {
            commit: start,
            branch,
            ..
        } = self.request;
        // The work may start from a commit that no branch has any more.
        self.remote(["fetch", "--quiet", "origin", start])?;
        let mut work = carry::unbundle(&self.git, output)?.unwrap_or(start.clone());
        let patch = output.join(UNCOMMITTED);
        let has_changes = patch.metadata().is_ok_and(|it| it.len() > 0);
        if (leftover == Leftover::Commit && has_changes) || leftover == Leftover::CommitEvenIfEmpty
        {
            work = self.with_patch(&work, &patch)?;
        }
        if work == *start {
            return Ok(Pushed::Nothing);
        }
        let Some(now) = self
            .fetch()?
            .filter(|now| !is_ancestor(&self.git, now, &work))
        else {
            self.send(&work, branch)?;
            return Ok(Pushed::Whole(work));
        };
        if is_ancestor(&self.git, &work, &now) {
            return Ok(Pushed::Merged(now));
        }
        // After a forced push, a merge would bring back what somebody has dropped.
        let merge = GitCommand::new(["merge-tree", "--write-tree", &now, &work]);
        match merge.text_in(&self.git) {
            Ok(tree) if is_ancestor(&self.git, start, &now) => {
                let merged =
                    self.commit(&tree, &[&work, &now], "Merge what was pushed meanwhile")?;
                self.send(&merged, branch)?;
                Ok(Pushed::Merged(merged))
            }
            _ => {
                let aside = format!("{}aside-{work:.12}", super::BRANCHES);
                self.send(&work, &aside)?;
                Ok(Pushed::Aside(aside))
            }
        }
    }

    fn remote<const N: usize>(&self, arguments: [&str; N]) -> std::io::Result<String> {
        GitCommand::new(arguments)
            .setting("credential.helper=")
            .setting(CREDENTIALS)
            .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:file")
            .env("GIT_TERMINAL_PROMPT", "0")
            .text_in(&self.git)
    }

    /// The commit that the branch ends with now, if it exists.
    fn fetch(&self) -> std::io::Result<Option<String>> {
        let name = format!("refs/heads/{}", self.request.branch);
        let listing = self.remote(["ls-remote", "origin", &name])?;
        let mut heads = listing.lines().filter_map(|line| line.split_once('\t'));
        let Some((commit, _)) = heads.find(|(_, head)| *head == name) else {
            return Ok(None);
        };
        self.remote(["fetch", "--quiet", "origin", commit])?;
        Ok(Some(commit.into()))
    }

    fn send(&self, commit: &str, branch: &str) -> std::io::Result<String> {
        self.remote([
            "push",
            "--quiet",
            "origin",
            &format!("{commit}:refs/heads/{branch}"),
        ])
    }

    fn with_patch(&self, parent: &str, patch: &Path) -> anyhow::Result<String> {
        let scratch = tempfile::tempdir()?;
        let run = |command: GitCommand| {
            command
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
                .text_in(&self.git)
        };
        run(GitCommand::new(["read-tree", parent]))?;
        run(GitCommand::new(["apply", "--cached", "--allow-empty"]).args([patch]))?;
        let tree = run(GitCommand::new(["write-tree"]))?;
        Ok(self.commit(&tree, &[parent], "Save unfinished work")?)
    }

    fn commit(&self, tree: &str, parents: &[&str], message: &str) -> std::io::Result<String> {
        let time = format!("@{} +0000", self.request.time);
        GitCommand::new(["commit-tree", "-m", message, tree])
            .args(parents.iter().flat_map(|parent| ["-p", parent]))
            .as_coppice()
            .env("GIT_AUTHOR_DATE", &time)
            .env("GIT_COMMITTER_DATE", &time)
            .text_in(&self.git)
    }
}
