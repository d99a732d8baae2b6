//! What each of GitHub's events asks of the bot.

use anyhow::Context as _;
use serde_json::Value;

use super::{GitHub, wire};
use crate::ci::{
    bot::{BRANCHES, LABEL, command_in},
    forge::{Forge, Occasion, Order, Pull, Subject, User, api::encoded},
    required,
};

/// A matrix mostly fails for one reason, so no more jobs' logs than this are read.
const MOST_LOGS: usize = 3;

type Decision = anyhow::Result<Result<Subject, &'static str>>;

impl GitHub {
    pub(super) fn actor_of_event(&self) -> Option<User> {
        let wire::Event {
            action,
            sender,
            comment,
            label,
            workflow_run,
            ..
        } = &self.event;
        let actor = match (&*self.event_name, action.as_deref()?) {
            ("issues", "labeled") if label.as_ref()?.name.eq_ignore_ascii_case(LABEL) => sender,
            ("issue_comment", "created") => {
                let comment = comment.as_ref()?;
                command_in(comment.body.as_deref()?)?;
                &comment.user
            }
            ("pull_request_review", "submitted")
            | ("pull_request", "opened" | "reopened" | "ready_for_review" | "synchronize") => {
                sender
            }
            ("workflow_run", "completed") => &workflow_run.as_ref()?.actor,
            _ => return None,
        };
        Some(wire::user(actor.as_ref()))
    }

    pub(super) fn subject_of_event(&self) -> Decision {
        let wire::Event {
            issue,
            pull_request,
            workflow_run,
            ..
        } = &self.event;
        match (issue, pull_request, workflow_run) {
            (_, _, Some(run)) => self.of_failure(run),
            (_, Some(pull), _) if self.event_name == "pull_request" => {
                Ok(self.of_new_pull(pull.clone()))
            }
            // It may have waited for an earlier run, which has pushed since.
            (_, Some(wire::Pull { number, .. }), _)
            | (
                Some(wire::Issue {
                    number,
                    pull_request: Some(_),
                    ..
                }),
                ..,
            ) => Ok(self.of_pull(self.api.get(&format!("pulls/{number}"))?)),
            (Some(issue), ..) => self.of_issue(issue).map(Ok),
            _ => Ok(Err("the event has no subject")),
        }
    }

    fn order(&self, id: String) -> Option<Order> {
        Some(Order {
            id,
            author: self.actor()?,
            text: String::new(),
        })
    }

    fn of_issue(&self, issue: &wire::Issue) -> anyhow::Result<Subject> {
        let is_label = self.event_name == "issues";
        let base = self.event.repository.default_branch.clone();
        Ok(Subject {
            occasion: Occasion::Request,
            order: self
                .order(format!("label-{}", self.run))
                .filter(|_| is_label),
            issue: Some(issue.number),
            pull: None,
            title: issue.title.clone(),
            text: issue.body.clone().unwrap_or_default(),
            base: base.context("the event names no default branch")?,
            commit: required("GITHUB_SHA")?,
            new_branch: format!("issue-{}-{}", issue.number, self.run),
        })
    }

    fn of_pull(&self, pull: wire::Pull) -> Result<Subject, &'static str> {
        let (base, commit) = (pull.base.branch.clone(), pull.base.sha.clone());
        let pull = Pull::from(pull);
        if !pull.is_open {
            return Err("the pull request is closed");
        }
        // Only a comment's run has a token that can say so.
        if pull.is_from_fork && self.event_name != "issue_comment" {
            return Err("the branch is a fork's");
        }
        let is_default = self.event.repository.default_branch.as_ref() == Some(&pull.branch);
        if is_default && !pull.is_from_fork && self.event_name != "pull_request" {
            return Err("Coppice does not push to the default branch");
        }
        let name = pull
            .branch
            .strip_prefix(BRANCHES)
            .filter(|_| !pull.is_from_fork);
        let issue = name.and_then(|it| it.strip_prefix("issue-")?.split('-').next()?.parse().ok());
        Ok(Subject {
            occasion: Occasion::Request,
            order: None,
            issue,
            title: pull.title.clone(),
            text: pull.description.clone(),
            base,
            commit,
            new_branch: String::new(),
            pull: Some(pull),
        })
    }

    fn of_new_pull(&self, pull: wire::Pull) -> Result<Subject, &'static str> {
        if pull.head.branch.starts_with(BRANCHES) {
            return Err("the pull request is Coppice's own");
        }
        Ok(Subject {
            occasion: Occasion::Review {
                base: pull.base.sha.clone(),
            },
            order: self.order(format!("commit-{}", pull.head.sha)),
            ..self.of_pull(pull)?
        })
    }

    fn of_failure(&self, run: &wire::WorkflowRun) -> Decision {
        let branch = run.head_branch.clone().unwrap_or_default();
        if run.conclusion.as_deref() != Some("failure") {
            return Ok(Err("the CI run has not failed"));
        } else if !self.is_own(run) {
            return Ok(Err("the branch is a fork's"));
        } else if branch.starts_with(BRANCHES) {
            return Ok(Err("the branch is Coppice's own"));
        }
        let now = self
            .api
            .find::<Value>(&format!("branches/{}", encoded(&branch)))?;
        if now.is_none_or(|it| it["commit"]["sha"] != run.head_sha) {
            return Ok(Err("the branch has moved since the CI run"));
        }
        let new_branch = format!("fix-{}", run.id);
        let open = self
            .api
            .list::<wire::Pull>(&format!("pulls?base={}", encoded(&branch)))?;
        let is_fix =
            |it: Pull| !it.is_from_fork && it.branch.starts_with(&format!("{BRANCHES}fix-"));
        if open.into_iter().map(Pull::from).any(is_fix)
            || self.pull_of(&format!("{BRANCHES}{new_branch}"))?.is_some()
        {
            return Ok(Err("a fix for that branch has been offered already"));
        }
        Ok(Ok(Subject {
            occasion: Occasion::Failure {
                log: self.failed_logs(run.id)?,
            },
            order: self.order(format!("failure-{}", run.id)),
            issue: None,
            pull: None,
            title: format!("Fix the failure of {}", run.name.as_deref().unwrap_or("CI")),
            text: String::new(),
            base: branch,
            commit: run.head_sha.clone(),
            new_branch,
        }))
    }

    fn failed_logs(&self, run: u64) -> anyhow::Result<Vec<(String, String)>> {
        let pages = self
            .api
            .pages::<wire::Jobs>(&format!("actions/runs/{run}/jobs"))?;
        let jobs = pages.into_iter().flat_map(|page| page.jobs);
        let failed = jobs.filter(|job| job.conclusion.as_deref() == Some("failure"));
        // Newer versions of gh print a log that has colours only with this flag, which older ones refuse.
        const RAW: &str = "--allow-escape-sequences";
        let has_flag = String::from_utf8_lossy(&self.api.run(&["api", "--help"])?).contains(RAW);
        let with_log = |job: wire::Job| {
            let path = self.api.path(&format!("actions/jobs/{}/logs", job.id));
            let arguments = ["api", &path].into_iter().chain(has_flag.then_some(RAW));
            let log = self.api.run(&Vec::from_iter(arguments))?;
            Ok((job.name, String::from_utf8_lossy(&log).into_owned()))
        };
        failed.take(MOST_LOGS).map(with_log).collect()
    }
}
