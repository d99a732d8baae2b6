//! What the run has changed, and going back: in the files, in the conversation, or in both.

use std::sync::Arc;

use coppice_context::{Edit, Message, Role};
use coppice_workspace::snapshot::{Direction, Recorder};

use super::{RunDriver, conversation::ConversationDriver};
use crate::{
    Response, Result, Undone,
    agent::{self, SavedRun},
    changes::unified_diff,
    error::{IoContext, invalid},
    prompt,
    record::Record,
    tracker::{undo_phase, with_history},
};

impl RunDriver {
    pub(super) async fn diff(&mut self, of_whole_run: bool) -> Result<Option<String>> {
        let workspace = self.services.workspace.clone();
        with_history(
            &self.services.tracker,
            move |Recorder { snapshots, run, .. }| {
                let changeset = if of_whole_run {
                    snapshots.whole_run(run)
                } else {
                    snapshots.next_changeset(Direction::Undo, Some(run))
                };
                let Some(changeset) = changeset.about("the snapshots")? else {
                    return Ok(None);
                };
                let changes = snapshots.files_of(&changeset).about("the snapshots")?;
                let diff = unified_diff(&changes, &snapshots.store, &workspace, usize::MAX)
                    .about("the snapshots")?;
                let name = if of_whole_run {
                    "the whole session"
                } else {
                    &changeset.name
                };
                Ok(Some(format!("{name}\n{diff}")))
            },
        )
        .await
    }

    pub(super) async fn go_through(&mut self, direction: Direction) -> Result<Undone> {
        let events = self.services.events.clone();
        let awaited = Arc::new(());
        let is_awaited = Arc::downgrade(&awaited);
        let undone = with_history(&self.services.tracker, move |recorder| {
            let undone = agent::go_through(&recorder.snapshots, direction, Some(&recorder.run))?;
            // These changes are neither the run's next changeset nor somebody else's within it.
            recorder.end();
            // An undo is never left half done, so a user who has interrupted it must be told.
            if is_awaited.strong_count() == 0 {
                events.notice(undone.to_string());
            }
            Ok(undone)
        })
        .await?;
        self.chat()?
            .tell(&format!("[The user put files back. {undone}]"))?;
        Ok(undone)
    }

    /// The files go first. If one of their changesets cannot be undone, the conversation stays.
    pub(super) async fn rewind(&mut self, number: usize, with_files: bool) -> Result<Response> {
        let point = self
            .chat()?
            .state()
            .rewind_points()
            .find(|it| it.number == number)
            .cloned();
        let Some(point) = point else {
            return invalid(format!("there is no message {number} to go back to"));
        };
        let is_of_original = number <= SavedRun::read(&self.services.folder)?.forked_after;
        if with_files && is_of_original {
            return invalid(
                "that message is from before the fork, so only the conversation that was forked can put its files back",
            );
        }
        while with_files && self.has_changes_since(number).await? {
            let undone = self.go_through(Direction::Undo).await?;
            self.services.events.notice(undone.to_string());
        }
        let files_stay = is_of_original || self.has_changes_since(number).await?;
        let whole = point
            .message
            .kept
            .map(|id| self.services.folder.output_path(id));
        let whole = whole.map(|path| std::fs::read_to_string(&path).about(path.display()));
        let text = whole.transpose().unwrap_or_else(|error| {
            let notice = format!("Your message comes back shortened: {error}");
            self.services.events.notice(notice);
            None
        });
        let chat = self.chat()?;
        chat.edit_as_user(Edit::Rewind { entry: point.entry })?;
        chat.tool_state.forget_all();
        if files_stay {
            chat.tell(prompt!("rewound"))?;
        }
        Ok(Response::Rewound(text.unwrap_or(point.message.text)))
    }

    /// Whether this message or a later one has changed files that have not been put back.
    async fn has_changes_since(&mut self, message: usize) -> Result<bool> {
        with_history(
            &self.services.tracker,
            move |Recorder { snapshots, run, .. }| {
                let newest = snapshots.next_changeset(Direction::Undo, Some(run));
                Ok(newest
                    .about("the snapshots")?
                    .is_some_and(|it| it.turn >= message))
            },
        )
        .await
    }
}

impl ConversationDriver {
    /// Undoes what the phase has changed. If that cannot be done, its work goes on from where it is.
    pub(super) async fn start_over(&mut self) -> Result<()> {
        let title = self.state().purpose.title().to_owned();
        // The undo would hide this subagent's own changes from its log.
        let changed = self.services.tracker.lock().await.changes().await;
        if !changed.is_empty() {
            self.record(Record::Paused { changed })?;
        }
        let undone = undo_phase(&self.services.tracker, title).await;
        let mut work = self.job.earlier.clone();
        work.add(&self.state().work);
        let changed = Vec::from_iter(work.changed.into_values());
        let changed = self
            .services
            .tracker
            .lock()
            .await
            .changed_since(changed)
            .await;
        self.tool_state.forget_all();
        let text = match &undone {
            Ok(Some(undone)) => format!("The work starts over. {undone}"),
            Ok(None) => "There was nothing to put back.".into(),
            Err(error) => format!("The files were not put back: {error}"),
        };
        self.services.events.notice(&text);
        self.record(Record::StartedOver {
            message: Message::new(Role::Runtime, format!("[{text}]")),
            changed,
        })
    }
}
