//! Notes a subagent's [`Footprint`] whenever its work on a phase ends or pauses.

use jiff::Timestamp;

use super::conversation::ConversationDriver;
use crate::{
    Ending, Result,
    footprint::{self, Footprint},
};

impl ConversationDriver {
    /// Runs a phase's subagent, and notes its footprint if it ends.
    pub(super) async fn run_phase(&mut self) -> Result<Ending> {
        if self.state().closed.is_some() {
            return self.run().await;
        }
        self.at_work_since = Some(Timestamp::now());
        let ending = self.run().await;
        if self.state().closed.is_some() {
            self.note_footprint().await;
        }
        ending
    }

    /// Called when the subagent has ended or paused, once its changes are logged.
    pub(super) async fn note_footprint(&mut self) {
        let Some(start) = self.at_work_since.take() else {
            return;
        };
        let (services, id) = (self.services.clone(), self.state().id.clone());
        let mut footprint = match Footprint::read(&services.folder, &id) {
            Ok(footprint) => footprint,
            Err(error) => {
                return services
                    .events
                    .notice(format!("The report will lack a diff: {error}"));
            }
        };
        footprint.spans.push((start, Timestamp::now()));
        let changes = self.state().work.net_changes();
        let changes = Vec::from_iter(changes.filter(|it| it.before != it.after).cloned());
        let recorder = services.tracker.lock().await.recorder.clone();
        let write = move || {
            footprint.diff =
                footprint::diff(&changes, &recorder.snapshots.store, &services.workspace);
            footprint.write(&services.folder, &id);
        };
        tokio::task::spawn_blocking(write).await.ok();
    }
}
