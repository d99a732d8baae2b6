//! What the bot needs of GitHub or GitLab. Each is reached through its own program, `gh` or `glab`.

mod api;
mod github;
mod gitlab;

use std::path::{Path, PathBuf};

use coppice_runtime::Finding;

use super::variable;
use crate::exit::refuse;

#[derive(Clone)]
pub struct User {
    pub id: u64,
    pub login: String,
    pub is_bot: bool,
}

pub struct Comment {
    pub id: u64,
    pub author: User,
    pub body: String,
}

/// Something that a person has asked for.
#[derive(Clone)]
pub struct Order {
    pub id: String,
    pub author: User,
    pub text: String,
}

/// A pull request, or a merge request.
#[derive(Clone)]
pub struct Pull {
    pub number: u64,
    /// The number of its thread, where the bot listens to those.
    pub thread: Option<u64>,
    pub address: String,
    pub title: String,
    pub description: String,
    pub branch: String,
    pub commit: String,
    pub is_open: bool,
    pub is_draft: bool,
    pub is_from_fork: bool,
}

pub struct NewPull<'a> {
    pub title: &'a str,
    pub description: &'a str,
    pub branch: &'a str,
    pub base: &'a str,
    pub is_draft: bool,
}

/// What an event is about.
pub struct Subject {
    pub occasion: Occasion,
    /// The event itself, unless it is a comment or a review, which are read with the others.
    pub order: Option<Order>,
    pub issue: Option<u64>,
    pub pull: Option<Pull>,
    /// The title and the text are as the event has them, so a later edit changes nothing.
    pub title: String,
    pub text: String,
    /// The branch that the work is meant for, and its last commit.
    pub base: String,
    pub commit: String,
    /// The end of a name for its branch.
    pub new_branch: String,
}

pub enum Occasion {
    /// A person asks for work.
    Request,
    /// CI has failed. The log is there for each job, with its name.
    Failure { log: Vec<(String, String)> },
    /// A pull request is new, and forked from this commit's branch.
    Review { base: String },
}

pub trait Forge {
    /// Who is behind the event that started this job, if it may be meant for the bot.
    fn actor(&self) -> Option<User>;
    /// What that event is about, or else why it calls for no work.
    fn subject(&self) -> anyhow::Result<Result<Subject, &'static str>>;
    /// The id of this CI run, which is all three jobs.
    fn run_id(&self) -> String;
    fn is_running(&self, run_id: &str) -> anyhow::Result<bool>;
    /// The page of this CI run.
    fn job_address(&self) -> String;
    /// The name that the token writes under.
    fn login(&self) -> anyhow::Result<String>;
    fn may_write(&self, user: &User) -> anyhow::Result<bool>;
    /// Oldest first.
    fn comments(&self, thread: u64) -> anyhow::Result<Vec<Comment>>;
    /// Replaces the comment with this id, or adds one.
    fn save_comment(&self, thread: u64, id: Option<u64>, body: &str) -> anyhow::Result<()>;
    /// The newest pull request from one of the repository's own branches.
    fn pull_of(&self, branch: &str) -> anyhow::Result<Option<Pull>>;
    fn open_pull(&self, pull: &NewPull) -> anyhow::Result<Pull>;
    fn describe(&self, pull: &Pull, description: &str) -> anyhow::Result<()>;
    fn set_draft(&self, pull: &Pull, is_draft: bool) -> anyhow::Result<()>;
    /// Unpacks what an earlier job has left into a folder, and returns where its output is there.
    fn download(&self, job: &str, folder: &Path) -> anyhow::Result<PathBuf>;

    /// The reviews that ask the bot for something.
    fn orders_in_reviews(&self, _pull: &Pull) -> anyhow::Result<Vec<Order>> {
        Ok(Vec::new())
    }

    /// Puts each finding at its line, where the pull request's diff shows that.
    fn post_findings(
        &self,
        _number: u64,
        _commit: &str,
        _findings: &[Finding],
    ) -> anyhow::Result<()> {
        refuse("reviews are posted only on GitHub")
    }
}

pub fn of_this_job() -> anyhow::Result<Box<dyn Forge>> {
    if variable("GITHUB_ACTIONS").is_some() {
        Ok(Box::new(github::GitHub::of_this_job()?))
    } else if variable("GITLAB_CI").is_some() {
        Ok(Box::new(gitlab::GitLab::of_this_job()?))
    } else {
        refuse("this command is a step of a CI job on GitHub or GitLab")
    }
}
