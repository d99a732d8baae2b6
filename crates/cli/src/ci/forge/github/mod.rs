//! GitHub, from inside one of its CI jobs.

mod events;
mod reviews;
mod wire;

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use coppice_runtime::Finding;
use serde_json::{Value, json};

use super::{
    Comment, Forge, NewPull, Order, Pull, Subject, User,
    api::{Api, encoded},
};
use crate::ci::{required, variable};

pub struct GitHub {
    api: Api,
    server: String,
    /// As `owner/name`.
    repository: String,
    /// The id of this workflow run.
    run: String,
    event_name: String,
    event: wire::Event,
}

impl GitHub {
    pub fn of_this_job() -> anyhow::Result<Self> {
        let (server, repository) = (
            required("GITHUB_SERVER_URL")?,
            required("GITHUB_REPOSITORY")?,
        );
        let host = server.split_once("://").map_or(&*server, |(_, host)| host);
        let path = required("GITHUB_EVENT_PATH")?;
        Ok(Self {
            api: Api {
                program: "gh",
                variables: vec![("GH_HOST", host.into())],
                root: format!("repos/{repository}"),
            },
            server,
            repository,
            run: required("GITHUB_RUN_ID")?,
            event_name: required("GITHUB_EVENT_NAME")?,
            event: coppice_journal::read_json(path.as_ref())?
                .context(format!("{path} is missing"))?,
        })
    }

    /// Whether a workflow ran this repository's own code, and not a fork's.
    fn is_own(&self, run: &wire::WorkflowRun) -> bool {
        run.head_repository
            .as_ref()
            .is_some_and(|it| it.id == self.event.repository.id)
    }
}

impl Forge for GitHub {
    fn actor(&self) -> Option<User> {
        self.actor_of_event()
    }

    fn subject(&self) -> anyhow::Result<Result<Subject, &'static str>> {
        self.subject_of_event()
    }

    fn run_id(&self) -> String {
        self.run.clone()
    }

    fn is_running(&self, run_id: &str) -> anyhow::Result<bool> {
        let run = self
            .api
            .find::<Value>(&format!("actions/runs/{}", encoded(run_id)))?;
        Ok(run.is_some_and(|it| it["status"] != "completed"))
    }

    fn job_address(&self) -> String {
        format!(
            "{}/{}/actions/runs/{}",
            self.server, self.repository, self.run
        )
    }

    /// REST's `/user` refuses a workflow's token.
    fn login(&self) -> anyhow::Result<String> {
        let answer: Value = self.api.send(
            "POST",
            "/graphql",
            &json!({"query": "{ viewer { login } }"}),
        )?;
        let login = answer["data"]["viewer"]["login"].as_str();
        Ok(login
            .context("GitHub did not say whose token this is")?
            .into())
    }

    /// The role `maintain` is reported as `write`, and `triage` as `read`.
    fn may_write(&self, user: &User) -> anyhow::Result<bool> {
        let answer = self.api.find::<Value>(&format!(
            "collaborators/{}/permission",
            encoded(&user.login)
        ))?;
        Ok(answer.is_some_and(|it| it["permission"] == "admin" || it["permission"] == "write"))
    }

    fn comments(&self, thread: u64) -> anyhow::Result<Vec<Comment>> {
        let comments = self
            .api
            .list::<wire::Comment>(&format!("issues/{thread}/comments"))?;
        let comment = |it: wire::Comment| Comment {
            id: it.id,
            author: wire::user(it.user.as_ref()),
            body: it.body.unwrap_or_default(),
        };
        Ok(comments.into_iter().map(comment).collect())
    }

    fn save_comment(&self, thread: u64, id: Option<u64>, body: &str) -> anyhow::Result<()> {
        let body = json!({"body": body});
        match id {
            Some(id) => self
                .api
                .change("PATCH", &format!("issues/comments/{id}"), &body),
            None => self
                .api
                .change("POST", &format!("issues/{thread}/comments"), &body),
        }
    }

    fn pull_of(&self, branch: &str) -> anyhow::Result<Option<Pull>> {
        let owner = self.repository.split('/').next().unwrap_or_default();
        let head = encoded(&format!("{owner}:{branch}"));
        let pulls = self
            .api
            .list::<wire::Pull>(&format!("pulls?state=all&head={head}"))?;
        let own = pulls
            .into_iter()
            .map(Pull::from)
            .filter(|it| !it.is_from_fork && it.branch == branch);
        Ok(own.max_by_key(|it| (it.is_open, it.number)))
    }

    fn open_pull(&self, pull: &NewPull) -> anyhow::Result<Pull> {
        let body = json!({
            "title": pull.title,
            "body": pull.description,
            "head": pull.branch,
            "base": pull.base,
            "draft": pull.is_draft,
        });
        Ok(self.api.send::<wire::Pull>("POST", "pulls", &body)?.into())
    }

    fn describe(&self, pull: &Pull, description: &str) -> anyhow::Result<()> {
        self.api.change(
            "PATCH",
            &format!("pulls/{}", pull.number),
            &json!({"body": description}),
        )
    }

    /// REST cannot do this.
    fn set_draft(&self, pull: &Pull, is_draft: bool) -> anyhow::Result<()> {
        let id = self
            .api
            .get::<wire::Pull>(&format!("pulls/{}", pull.number))?
            .node_id;
        let name = if is_draft {
            "convertPullRequestToDraft"
        } else {
            "markPullRequestReadyForReview"
        };
        let query = format!(
            "mutation($id: ID!) {{ {name}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        );
        self.api.change(
            "POST",
            "/graphql",
            &json!({"query": query, "variables": {"id": id}}),
        )
    }

    fn download(&self, job: &str, folder: &Path) -> anyhow::Result<PathBuf> {
        let run = self.api.get(&format!("actions/runs/{}", encoded(job)))?;
        anyhow::ensure!(self.is_own(&run), "it ran a fork's code");
        let name = variable("COPPICE_ARTIFACT").unwrap_or("coppice".into());
        let (run, target) = (run.id.to_string(), folder.to_string_lossy());
        self.api.run(&[
            "run",
            "download",
            &run,
            "--repo",
            &self.repository,
            "--name",
            &name,
            "--dir",
            &target,
        ])?;
        Ok(folder.into())
    }

    fn orders_in_reviews(&self, pull: &Pull) -> anyhow::Result<Vec<Order>> {
        self.read_reviews(pull)
    }

    fn post_findings(&self, number: u64, commit: &str, findings: &[Finding]) -> anyhow::Result<()> {
        self.post_review(number, commit, findings)
    }
}
