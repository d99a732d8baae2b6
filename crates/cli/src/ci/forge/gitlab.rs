//! GitLab, from inside a pipeline that a webhook has triggered.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context as _;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Comment, Forge, NewPull, Occasion, Order, Pull, Subject, User,
    api::{Api, encoded},
};
use crate::ci::{
    bot::{LABEL, command_in},
    required, write,
};

/// The access level of the role Developer, the lowest that may push.
const DEVELOPER: u64 = 30;
const DRAFT: &str = "Draft: ";

pub struct GitLab {
    api: Api,
    /// The id of this pipeline, and its page.
    pipeline: String,
    address: String,
    event: Value,
}

#[derive(Deserialize)]
struct Account {
    id: u64,
    username: String,
}

impl From<Account> for User {
    fn from(account: Account) -> Self {
        Self {
            id: account.id,
            login: account.username,
            is_bot: false,
        }
    }
}

#[derive(Deserialize)]
struct Issue {
    iid: u64,
    title: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Account,
    body: String,
    system: bool,
    /// Only members can read it, and a merge request would show it to everybody.
    #[serde(default)]
    internal: bool,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    title: String,
    description: Option<String>,
    draft: bool,
    source_branch: String,
    sha: Option<String>,
    source_project_id: Option<u64>,
    target_project_id: u64,
}

impl From<MergeRequest> for Pull {
    fn from(request: MergeRequest) -> Self {
        Self {
            number: request.iid,
            thread: None,
            address: request.web_url,
            title: request.title,
            description: request.description.unwrap_or_default(),
            branch: request.source_branch,
            commit: request.sha.unwrap_or_default(),
            is_open: request.state == "opened",
            is_draft: request.draft,
            is_from_fork: request.source_project_id != Some(request.target_project_id),
        }
    }
}

impl GitLab {
    pub fn of_this_job() -> anyhow::Result<Self> {
        let path = required("TRIGGER_PAYLOAD")?;
        required("GITLAB_TOKEN")?;
        let server = required("CI_SERVER_URL")?;
        let protocol = url::Url::parse(&server)?.scheme().into();
        Ok(Self {
            api: Api {
                program: "glab",
                variables: vec![("GITLAB_HOST", server), ("API_PROTOCOL", protocol)],
                root: format!("projects/{}", required("CI_PROJECT_ID")?),
            },
            pipeline: required("CI_PIPELINE_ID")?,
            address: required("CI_PIPELINE_URL")?,
            event: coppice_journal::read_json(path.as_ref())?
                .context(format!("{path} is missing"))?,
        })
    }

    fn is_label(&self) -> bool {
        let has_label = |when: &str| {
            let labels = self.event["changes"]["labels"][when].as_array();
            let mut titles = labels
                .into_iter()
                .flatten()
                .filter_map(|it| it["title"].as_str());
            titles.any(|it| it.eq_ignore_ascii_case(LABEL))
        };
        self.event["object_kind"] == "issue" && has_label("current") && !has_label("previous")
    }

    fn is_command(&self) -> bool {
        let note = &self.event["object_attributes"];
        self.event["object_kind"] == "note"
            && note["noteable_type"] == "Issue"
            && note["note"].as_str().and_then(command_in).is_some()
    }

    fn update(&self, pull: &Pull, fields: &Value) -> anyhow::Result<()> {
        self.api
            .change("PUT", &format!("merge_requests/{}", pull.number), fields)
    }
}

impl Forge for GitLab {
    fn actor(&self) -> Option<User> {
        let account = Account::deserialize(&self.event["user"]).ok()?;
        (self.is_label() || self.is_command()).then(|| account.into())
    }

    fn subject(&self) -> anyhow::Result<Result<Subject, &'static str>> {
        let issue = &self.event[if self.is_label() {
            "object_attributes"
        } else {
            "issue"
        }];
        if issue["confidential"] == true {
            return Ok(Err(
                "the issue is confidential, and a merge request would not be",
            ));
        }
        let issue = Issue::deserialize(issue).context("the event's issue")?;
        let author = self.actor().filter(|_| self.is_label());
        Ok(Ok(Subject {
            occasion: Occasion::Request,
            order: author.map(|author| Order {
                id: format!("label-{}", self.pipeline),
                author,
                text: String::new(),
            }),
            issue: Some(issue.iid),
            pull: None,
            title: issue.title,
            text: issue.description.unwrap_or_default(),
            base: required("CI_COMMIT_REF_NAME")?,
            commit: required("CI_COMMIT_SHA")?,
            new_branch: format!("issue-{}-{}", issue.iid, self.pipeline),
        }))
    }

    fn run_id(&self) -> String {
        self.pipeline.clone()
    }

    fn is_running(&self, run_id: &str) -> anyhow::Result<bool> {
        let pipeline = self
            .api
            .find::<Value>(&format!("pipelines/{}", encoded(run_id)))?;
        let has_ended = |it: &Value| {
            ["success", "failed", "canceled", "skipped"]
                .iter()
                .any(|end| it["status"] == *end)
        };
        Ok(pipeline.is_some_and(|it| !has_ended(&it)))
    }

    fn job_address(&self) -> String {
        self.address.clone()
    }

    fn login(&self) -> anyhow::Result<String> {
        Ok(self.api.get::<Account>("/user")?.username)
    }

    fn may_write(&self, user: &User) -> anyhow::Result<bool> {
        let member = self
            .api
            .find::<Value>(&format!("members/all/{}", user.id))?;
        Ok(member.and_then(|it| it["access_level"].as_u64()) >= Some(DEVELOPER))
    }

    fn comments(&self, thread: u64) -> anyhow::Result<Vec<Comment>> {
        let notes = self
            .api
            .list::<Note>(&format!("issues/{thread}/notes?sort=asc"))?;
        let public = notes.into_iter().filter(|it| !it.system && !it.internal);
        let comment = |it: Note| Comment {
            id: it.id,
            author: it.author.into(),
            body: it.body,
        };
        Ok(public.map(comment).collect())
    }

    fn save_comment(&self, thread: u64, id: Option<u64>, body: &str) -> anyhow::Result<()> {
        let (notes, body) = (format!("issues/{thread}/notes"), json!({"body": body}));
        match id {
            Some(id) => self.api.change("PUT", &format!("{notes}/{id}"), &body),
            None => self.api.change("POST", &notes, &body),
        }
    }

    fn pull_of(&self, branch: &str) -> anyhow::Result<Option<Pull>> {
        let requests = self
            .api
            .list::<MergeRequest>(&format!("merge_requests?source_branch={}", encoded(branch)))?;
        let own = requests
            .into_iter()
            .map(Pull::from)
            .filter(|it| !it.is_from_fork);
        Ok(own.max_by_key(|it| (it.is_open, it.number)))
    }

    fn open_pull(&self, pull: &NewPull) -> anyhow::Result<Pull> {
        let body = json!({
            "title": title(pull.title, pull.is_draft),
            "description": pull.description,
            "source_branch": pull.branch,
            "target_branch": pull.base,
        });
        Ok(self
            .api
            .send::<MergeRequest>("POST", "merge_requests", &body)?
            .into())
    }

    fn describe(&self, pull: &Pull, description: &str) -> anyhow::Result<()> {
        self.update(pull, &json!({"description": description}))
    }

    fn set_draft(&self, pull: &Pull, is_draft: bool) -> anyhow::Result<()> {
        self.update(pull, &json!({"title": title(&pull.title, is_draft)}))
    }

    /// An artifact's paths start from the checkout.
    fn download(&self, job: &str, folder: &Path) -> anyhow::Result<PathBuf> {
        let archive = folder.join("artifacts.zip");
        let path = self.api.path(&format!("jobs/{}/artifacts", encoded(job)));
        write(&archive, self.api.run(&["api", &path])?)?;
        let unzip = Command::new("unzip")
            .arg("-q")
            .arg(archive)
            .current_dir(folder)
            .status();
        anyhow::ensure!(
            unzip.context("`unzip` could not be started")?.success(),
            "the artifact is damaged"
        );
        let output = std::path::absolute(required("COPPICE_OUTPUT")?)?;
        Ok(folder.join(output.strip_prefix(required("CI_PROJECT_DIR")?)?))
    }
}

/// A merge request is a draft by its title.
fn title(title: &str, is_draft: bool) -> String {
    let start = if is_draft { DRAFT } else { "" };
    format!("{start}{}", title.trim_start_matches(DRAFT))
}
