//! Notes a subagent's [`Activity`] whenever its work on a phase ends or pauses.

use jiff::Timestamp;

use super::conversation::ConversationDriver;
use crate::{
    Ending, Result,
    activity::{self, Activity},
};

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
        let changes = self.state().work.net_changes();
        let changes = Vec::from_iter(changes.filter(|it| it.before != it.after).cloned());
        let recorder = services.tracker.lock().await.recorder.clone();
        let write = move || {
            activity.diff =
                activity::diff(&changes, &recorder.snapshots.store, &services.workspace);
            activity.write(&services.folder, &id);
        };
        tokio::task::spawn_blocking(write).await.ok();
    }
}
