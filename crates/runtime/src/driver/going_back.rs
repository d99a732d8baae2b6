//! What the run has changed, and going back: in the files, in the conversation, or in both.

use coppice_context::Edit;
use coppice_workspace::snapshot::{Changeset, Direction};

use super::RunDriver;
use crate::{
    Response, Result, Undone,
    agent::{self, SavedRun},
    error::{IoContext, invalid},
    prompt,
};

impl RunDriver {
    pub(super) async fn diff(&mut self, of_whole_run: bool) -> Result<Option<String>> {
        let recorder = self.services.tracker.lock().await.recorder.clone();
        let snapshots = &recorder.snapshots;
        let step = if of_whole_run {
            snapshots.whole_run(&recorder.run)
        } else {
            snapshots.next_changeset(Direction::Undo, Some(&recorder.run))
        };
        let Some(step) = step.about("the snapshots")? else {
            return Ok(None);
        };
        let diff = snapshots.diff(&step).about("the snapshots")?;
        let name = if of_whole_run {
            "the whole session"
        } else {
            &step.name
        };
        Ok(Some(format!("{name}\n{diff}")))
    }

    pub(super) async fn go_through(&mut self, direction: Direction) -> Result<Undone> {
        let recorder = self.services.tracker.lock().await.recorder.clone();
        let undone = agent::go_through(&recorder.snapshots, direction, Some(&recorder.run))?;
        // These changes are neither the run's next step nor somebody else's within it.
        recorder.end();
        self.chat()?
            .tell(&format!("[The user put files back. {undone}]"))?;
        Ok(undone)
    }

    /// The files go first. If one of their steps cannot be undone, the conversation stays.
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
        while with_files && self.step_since(number).await?.is_some() {
            let undone = self.go_through(Direction::Undo).await?;
            self.services.events.notice(undone.to_string());
        }
        let files_stay = is_of_original || self.step_since(number).await?.is_some();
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

    /// The newest step that changed files, if it came of this message or of a later one.
    async fn step_since(&mut self, message: usize) -> Result<Option<Changeset>> {
        let recorder = self.services.tracker.lock().await.recorder.clone();
        let step = recorder
            .snapshots
            .next_changeset(Direction::Undo, Some(&recorder.run));
        Ok(step
            .about("the snapshots")?
            .filter(|step| step.turn >= message))
    }
}
