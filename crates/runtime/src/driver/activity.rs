//! Notes a subagent's [`Activity`] whenever its work on a phase ends or pauses, and the run's
//! [`NetChange`] whenever the run does.

use std::{io, sync::Arc};

use coppice_workspace::{Git, Source, snapshot::Recorder, tree::TreePath};
use jiff::Timestamp;

use super::{RunDriver, Services, conversation::ConversationDriver, worktrees::blocking};
use crate::{
    Commit, Ending, NetChange, Result,
    activity::Activity,
    changes::{LONGEST_TEXT, unified_diff},
    error::IoContext,
    net_change::Bearings,
    record::{Changed, Work},
    tracker::{is_watched, with_history},
};

impl Services {
    /// What some work has changed here, as a unified diff that shows no more than the model may read.
    pub(super) async fn diff_of(&self, work: &Work) -> Result<String> {
        let changed = work.net_changes().filter(|it| it.before != it.after);
        let changed = Vec::from_iter(changed.cloned());
        let workspace = self.workspace.clone();
        let store = self.tracker.lock().await.recorder.snapshots.store.clone();
        let diff = move || {
            let change =
                |it: Changed| store.change_of(TreePath::parse(&it.path), [it.before, it.after]);
            let changes = Vec::from_iter(changed.into_iter().map(change));
            unified_diff(&changes, &store, &workspace, LONGEST_TEXT)
        };
        blocking("the changed files", diff).await
    }
}

impl RunDriver {
    /// It is only for people, so the run goes on if this fails.
    pub async fn note_net_change(&mut self) {
        match self.net_change().await {
            Ok(change) => self.change = Some(Arc::new(change)),
            Err(error) => {
                let text = format!("The run's change as a whole is not known: {error}");
                self.services.events.notice(text);
            }
        }
    }

    async fn net_change(&mut self) -> Result<NetChange> {
        let Services {
            folder,
            workspace,
            tracker,
            ..
        } = &*self.services;
        let state = &self.log.state;
        let findings = state
            .review_report()
            .into_iter()
            .flat_map(|it| it.review.findings);
        let commit = folder.meta()?.commit;
        let bearings = Bearings {
            commit: commit.clone(),
            checks: state.all_checks(),
            criticized: findings.map(|it| it.path).collect(),
        };
        let mut found = NetChange::read(folder)?.unwrap_or_default().found;
        let own = workspace.clone();
        let compare = move |Recorder { snapshots, run, .. }: &Recorder| -> io::Result<_> {
            if let Some(changeset) = snapshots.whole_run(run)? {
                for change in snapshots
                    .files_of(&changeset)?
                    .into_iter()
                    .filter(is_watched)
                {
                    found.entry(change.path).or_insert(change.before);
                }
            }
            let _in_use = (!found.is_empty())
                .then(|| snapshots.store.open())
                .transpose()?;
            NetChange::until_now(found, &bearings, &snapshots.store, &own)
        };
        let mut change =
            with_history(tracker, |recorder| compare(recorder).about("the snapshots")).await?;
        if let Some(commit) = commit.filter(|_| !change.files.is_empty()) {
            let commits = Git(workspace).commits_since(&commit).await;
            change
                .commits
                .extend(commits.into_iter().map(|(id, subject)| Commit {
                    id,
                    subject: workspace.secrets.mask(subject, Source::Words).into_inner(),
                }));
        }
        change.write(folder)?;
        Ok(change)
    }
}

impl ConversationDriver {
    /// Runs a phase's subagent, and notes its activity if it ends.
    pub(super) async fn run_phase(&mut self) -> Result<Ending> {
        if self.state().closed.is_some() {
            return self.run().await;
        }
        self.at_work_since = Some(Timestamp::now());
        let ending = self.run().await;
        if self.state().closed.is_some() {
            self.note_activity().await;
        }
        ending
    }

    /// Called when the subagent has ended or paused, once its changes are logged.
    pub(super) async fn note_activity(&mut self) {
        let Some(start) = self.at_work_since.take() else {
            return;
        };
        let (services, id) = (self.services.clone(), self.state().id.clone());
        let mut activity = match Activity::read(&services.folder, &id) {
            Ok(activity) => activity,
            Err(error) => {
                return services
                    .events
                    .notice(format!("The report will lack a diff: {error}"));
            }
        };
        activity.spans.push((start, Timestamp::now()));
        let work = self.state().work.clone();
        activity.diff = services.diff_of(&work).await.unwrap_or_default();
        activity.write(&services.folder, &id);
    }
}
