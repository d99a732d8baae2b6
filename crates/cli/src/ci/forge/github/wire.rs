//! The fields that the bot reads of GitHub's events and answers.

use serde::Deserialize;

use crate::ci::forge;

#[derive(Deserialize)]
pub struct Event {
    pub action: Option<String>,
    pub sender: Option<User>,
    pub repository: Repository,
    pub issue: Option<Issue>,
    pub comment: Option<Comment>,
    pub label: Option<Label>,
    pub pull_request: Option<Pull>,
    pub workflow_run: Option<WorkflowRun>,
}

#[derive(Clone, Deserialize)]
pub struct User {
    id: u64,
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

/// An account that has been deleted may be null. It counts as a bot, which can ask for nothing.
pub fn user(user: Option<&User>) -> forge::User {
    forge::User {
        id: user.map_or(0, |it| it.id),
        login: user.map(|it| it.login.clone()).unwrap_or_default(),
        is_bot: user.is_none_or(|it| it.kind.as_deref() == Some("Bot")),
    }
}

#[derive(Clone, Deserialize)]
pub struct Repository {
    pub id: u64,
    pub default_branch: Option<String>,
}

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Clone, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub node_id: String,
    pub html_url: String,
    pub state: String,
    pub title: String,
    pub body: Option<String>,
    #[serde(default)]
    pub draft: bool,
    pub head: End,
    pub base: End,
}

#[derive(Clone, Deserialize)]
pub struct End {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    /// A fork that has been deleted has none.
    pub repo: Option<Repository>,
}

impl From<Pull> for forge::Pull {
    fn from(pull: Pull) -> Self {
        let [head, base] = [&pull.head, &pull.base].map(|end| end.repo.as_ref().map(|it| it.id));
        Self {
            number: pull.number,
            thread: Some(pull.number),
            address: pull.html_url,
            title: pull.title,
            description: pull.body.unwrap_or_default(),
            branch: pull.head.branch,
            commit: pull.head.sha,
            is_open: pull.state == "open",
            is_draft: pull.draft,
            is_from_fork: head.is_none() || head != base,
        }
    }
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    pub state: String,
    pub commit_id: Option<String>,
}

#[derive(Deserialize)]
pub struct LineComment {
    pub pull_request_review_id: Option<u64>,
    pub path: String,
    pub line: Option<usize>,
    pub diff_hunk: String,
    pub body: String,
}

#[derive(Deserialize)]
pub struct ChangedFile {
    pub filename: String,
    pub patch: Option<String>,
}

#[derive(Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    pub name: Option<String>,
    pub conclusion: Option<String>,
    pub actor: Option<User>,
    pub head_branch: Option<String>,
    pub head_sha: String,
    pub head_repository: Option<Repository>,
}

#[derive(Deserialize)]
pub struct Jobs {
    pub jobs: Vec<Job>,
}

#[derive(Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub conclusion: Option<String>,
}
