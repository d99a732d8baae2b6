//! Notes a subagent's [`Activity`] whenever its work on a phase ends or pauses.

use jiff::Timestamp;

use super::{Services, conversation::ConversationDriver, worktrees::blocking};
use crate::{
    Ending, Result,
    activity::{self, Activity},
    record::Work,
};

impl Services {
    /// What some work has changed here, as a unified diff that shows no more than the model may read.
    pub(super) async fn diff_of(&self, work: &Work) -> Result<String> {
        let changes = Vec::from_iter(
            work.net_changes()
                .filter(|it| it.before != it.after)
                .cloned(),
        );
        let workspace = self.workspace.clone();
        let recorder = self.tracker.lock().await.recorder.clone();
        let diff = move || {
            Ok(activity::diff(
                &changes,
                &recorder.snapshots.store,
                &workspace,
            ))
        };
        blocking("the changed files", diff).await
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
