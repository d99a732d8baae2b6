//! What lies between a subagent's `DONE` and its end: the checks, the commit and the handoff.

use std::collections::BTreeSet;

use coppice_context::{Message, Role, cut};
use coppice_plan::{Outcome, Progress, Site, Status};
use coppice_tools::{Check, Commit, Finish};
use coppice_workspace::{Git, Worktree, tree::TreePath};
use serde_json::json;

use super::{conversation::ConversationDriver, worktrees::blocking};
use crate::{
    Error, Hint, Result, changes,
    check_files::{self, FileRole},
    dispatch::Invocation,
    handoff, hints, prompt,
    record::{Changed, Closing, Record, Work},
};

/// What a phase's checks and commit must know of the rest of its job.
#[derive(Default)]
pub(crate) struct JobHistory {
    /// What the earlier subagents of this phase did.
    pub earlier: Work,
    /// What they did in the checkout, as opposed to a worktree.
    pub in_checkout: Work,
    /// The files that any phase has changed.
    pub changed: BTreeSet<String>,
    /// The files that had uncommitted changes which the run did not make.
    pub foreign: BTreeSet<String>,
    /// Its worktree, if that is to be merged, and how its work there ended.
    pub to_merge: Option<(Worktree, Finish)>,
}

impl ConversationDriver {
    /// What the phase has done up to this moment, over all of its subagents.
    async fn phase_work(&mut self) -> Work {
        let changes = self.services.tracker.lock().await.changes().await;
        let mut work = self.job.earlier.clone();
        work.add(&self.state().work);
        work.add_changes(changes);
        work
    }

    pub(super) async fn check(&mut self, command: String) -> Result<()> {
        let mut only_changed = Vec::new();
        // Before the first check, since checks may leave files of their own.
        if self.state().gate.passed == 0 {
            let work = self.phase_work().await;
            let state = self.state();
            let changes = Vec::from_iter(work.net_changes());
            only_changed = check_files::only_checks(
                &changes,
                state.purpose.checks(),
                !state.gate.failures.is_empty(),
            );
        }
        let here = self.services.workspace.redirected(&command);
        let output = self
            .run_internal(&Invocation::internal(Check, json!({"command": here})))
            .await?;
        let budget = self.state().budget(0);
        let kept = budget.id;
        self.services
            .folder
            .set_output(kept, output.part(|it| it.whole()))?;
        let failure = output.info.failed.then(|| {
            failure(&format!(
                "[{kept}]\n{}",
                cut(&output.text, budget.otherwise, kept)
            ))
        });
        let denial = output.denial.clone().filter(|denial| !denial.is_guess);
        let denied = denial.map(|denial| denial.what);
        self.record(Record::Check {
            command,
            kept,
            failure,
            denied,
            only_changed,
        })
    }

    pub(super) fn challenge(&mut self, text: String) -> Result<()> {
        self.record(Record::Challenge {
            message: Message::new(Role::Runtime, text),
        })
    }

    pub(super) async fn commit(&mut self, message: String) -> Result<()> {
        let status = Git(&self.services.workspace).status().await;
        let status = status.map_err(Error::git)?;
        let mut work = self.phase_work().await;
        // What the merge did not take from a worktree is somebody else's change here.
        let now = self.services.tracker.lock().await.changes().await;
        let now = BTreeSet::from_iter(now.iter().map(|change| &change.path));
        work.changed.retain(|path, _| {
            now.contains(path)
                || self.job.in_checkout.changed.contains_key(path)
                || self.state().work.changed.contains_key(path)
        });
        let mut tracker = self.services.tracker.lock().await;
        let is_blind = tracker.has_failed;
        let sources = tracker
            .sources_of_renames(work.changed.values().cloned().collect())
            .await?;
        let new_ignored = BTreeSet::from_iter(tracker.recorder.new_ignored());
        drop(tracker);
        let job = &self.job;
        let is_own = |path: &String| {
            // A submodule is one path to git.
            let inside = format!("{path}/");
            let next = work.changed.range(inside.clone()..).next();
            let name = TreePath::parse(path);
            work.changed.contains_key(path)
                || name
                    .folders()
                    .chain([name.clone()])
                    .any(|it| new_ignored.contains(&it))
                || next.is_some_and(|(next, _)| next.starts_with(&inside) && !path.ends_with('/'))
                || (is_blind && !job.foreign.contains(path) && !job.changed.contains(path))
        };
        let has_others_changes = |path: &String| {
            job.foreign.contains(path) || work.changed.get(path).is_some_and(|it| it.is_shared)
        };
        // Their changes go along when a file is renamed.
        let is_shared = |path: &String| {
            let source = sources.get(&TreePath::parse(path));
            has_others_changes(path) || source.is_some_and(|it| has_others_changes(&it.to_string()))
        };
        let wanted = status
            .changed
            .iter()
            .filter(|path| is_own(path) && status.is_work(&self.services.workspace.root, path));
        let (mut left, mut paths): (Vec<_>, Vec<_>) = wanted.cloned().partition(is_shared);
        // Without the code that they test, the tests would fail in the commit.
        let role = |path: &String| FileRole::of(path, &[]);
        if left.iter().any(|path| role(path) == FileRole::Work) {
            left.extend(paths.extract_if(.., |path| role(path) == FileRole::Test));
        }
        let mut failed = None;
        if let Some(submodule) = paths
            .iter()
            .find(|it| status.dirty_submodules.contains(*it))
        {
            failed = Some(failure(&format!(
                "{}\n\n{submodule}",
                prompt!("dirty-submodule")
            )));
        } else if !paths.is_empty() {
            let output = self
                .run_internal(&Invocation::internal(
                    Commit,
                    json!({"message": message, "paths": paths}),
                ))
                .await?;
            if output.info.failed {
                let printed = handoff::leading(&output.text, self.state().budget(0).otherwise);
                let hint = prompt!("commit-failed");
                failed = Some(failure(&format!("git commit failed:\n{printed}\n\n{hint}")));
            }
        }
        self.record(Record::Commit {
            message,
            paths,
            left,
            failure: failed,
        })
    }

    /// The hints in what the phase has changed here, with these last changes.
    async fn hints(&mut self, last: &[Changed]) -> Result<Vec<Hint>> {
        let mut work = match self.state().purpose.site() {
            Site::Worktree => self.job.earlier.clone(),
            _ => self.job.in_checkout.clone(),
        };
        work.add(&self.state().work);
        work.add_changes(last.iter().cloned());
        if work.changed.is_empty() {
            return Ok(Vec::new());
        }
        let workspace = self.services.workspace.clone();
        let recorder = self.services.tracker.lock().await.recorder.clone();
        let find = move || {
            let changed = Vec::from_iter(work.changed.into_values());
            let files = changes::with_texts(&changed, &recorder.snapshots.store, &workspace);
            Ok(hints::of(files.filter_map(|(change, texts)| {
                Some((&*change.path, texts?))
            })))
        };
        blocking("the changed files", find).await
    }

    /// `halt` says why the job must stop too, if it must.
    pub(super) async fn close(&mut self, mut finish: Finish, halt: Option<String>) -> Result<()> {
        let mut changed = Vec::new();
        let mut is_incomplete = false;
        if self.state().purpose.phase().is_some() {
            let mut tracker = self.services.tracker.lock().await;
            changed = tracker.changes().await;
            is_incomplete = tracker.has_failed;
        }
        let hints = self.hints(&changed).await?;
        let state = self.state();
        let earlier = state.work.changed.keys();
        let paths: BTreeSet<&str> = earlier
            .chain(changed.iter().map(|change| &change.path))
            .map(String::as_str)
            .collect();
        // A task's answer is for the person, and goes to no other context.
        if !(state.purpose.is_whole_task()
            && matches!(finish.status, Status::Done | Status::BlockedPrereq))
        {
            handoff::limit_summary(&mut finish);
        }
        let found = state.review.lines();
        if !found.is_empty() {
            finish.findings = format!("- {}\n\n{}", found.join("\n- "), finish.findings);
        }
        let progress = if !paths.is_empty() {
            Progress::ChangedTree
        } else if state.checkpoints > 0 {
            Progress::Checkpoints
        } else {
            Progress::None
        };
        let failed_checks = state
            .gate
            .failures
            .iter()
            .filter(|_| finish.status != Status::Done);
        let mut failures = Vec::from_iter(failed_checks.map(String::as_str));
        if failures.is_empty() {
            failures.extend(state.conversation().latest_failure().map(|it| &*it.text));
        }
        let handoff = handoff::result(&finish, &Vec::from_iter(paths), &hints, &failures);
        let Finish {
            status,
            summary,
            parts,
            commit,
            ..
        } = finish;
        let outcome = Outcome {
            status,
            summary,
            parts,
            progress,
            commit,
        };
        self.record(Record::Closed(Closing {
            outcome,
            handoff,
            changed,
            is_incomplete,
            hints,
            halt,
        }))
    }
}

fn failure(text: &str) -> Message {
    Message::pinned(
        Role::Runtime,
        format!("{}\n\n{text}", prompt!("check-failed")),
    )
}
