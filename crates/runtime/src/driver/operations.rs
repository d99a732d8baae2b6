//! Carries out a front end's operations.

use std::time::SystemTime;

use coppice_workspace::snapshot::Direction;

use super::{RunDriver, chat::opening_words};
use crate::{
    Config, Ending, Operation, Response, Result,
    agent::{self, SavedRun},
    lock,
    state::Fallback,
    tracker::with_history,
};

const LONGEST_TITLE: usize = 80;

impl RunDriver {
    /// Dropping the future stops it. Either way, [`Self::finish_operation`] must follow.
    pub async fn perform(&mut self, operation: Operation) -> Result<Response> {
        self.start_spending();
        if let Some(buffers) = &self.services.workspace.buffers {
            buffers.begin_work(SystemTime::now());
        }
        // What background commands have changed since the last turn belongs to that turn.
        self.services.tracker.lock().await.end().await;
        if let Ok(chat) = self.chat() {
            chat.fallback = Fallback::default();
            chat.adopt_settings()?;
        }
        match operation {
            Operation::Prompt { text, attachments } => {
                return self.prompt(&text, &attachments).await.map(Response::Ended);
            }
            Operation::RunPlan { file, selection } => {
                return self.run_plan(file, &selection).await.map(Response::Ended);
            }
            Operation::Review(request) => return self.review(request).await.map(Response::Ended),
            Operation::HandOff => return self.hand_off("").await,
            Operation::Compact(focus) => return self.compact(&focus).await,
            Operation::Rewind {
                message,
                with_files,
            } => return self.rewind(message, with_files).await,
            Operation::Diff { of_whole_run } => {
                return self.diff(of_whole_run).await.map(Response::Diff);
            }
            Operation::PreviewUndo => {
                let preview = with_history(&self.services.tracker, |recorder| {
                    agent::preview_undo(&recorder.snapshots, Some(&recorder.run))
                })
                .await?;
                return Ok(Response::UndoPreview(preview));
            }
            Operation::Undo => return self.go_through(Direction::Undo).await.map(Response::Undone),
            Operation::Redo => return self.go_through(Direction::Redo).await.map(Response::Undone),
            Operation::Prune(id) if !self.chat()?.prune(id)? => {
                return Ok(Response::NothingToPrune);
            }
            Operation::Command(command) => self.chat()?.run_command(&command).await?,
            Operation::Recall(name) => drop(self.chat()?.recall(&name).await?),
            Operation::Pin(id) => self.chat()?.pin(id).await?,
            Operation::Unpin(id) => self.chat()?.unpin(id)?,
            Operation::ChangeModel(name) => self.change_model(name).await?,
            Operation::Prune(_)
            | Operation::Steer { .. }
            | Operation::Answer { .. }
            | Operation::Reply { .. }
            | Operation::SetMode(_)
            | Operation::Cancel => {}
        }
        Ok(Response::Ended(Ending::Done))
    }

    /// Leaves the run where the next operation, or the next process, can go on.
    pub async fn finish_operation(&mut self, response: &Result<Response>) -> Result<()> {
        lock(&self.services.steering).clear();
        if let Some(buffers) = &self.services.workspace.buffers {
            buffers.end_work(SystemTime::now());
        }
        if self.is_chat {
            let ending = match response {
                Ok(Response::Ended(ending)) => ending.clone(),
                Ok(_) => Ending::Done,
                Err(error) => Ending::NeedsPerson(error.to_string()),
            };
            self.return_to_user(&ending).await?;
        } else {
            self.pause().await?;
            self.note_net_change().await;
            self.name_unheard_messages()?;
        }
        self.save_plan_at_stop()
    }

    fn name_unheard_messages(&self) -> Result<()> {
        let mut number = self.inheritance().next_told();
        while let Some(text) = self.services.folder.message(number)? {
            self.services.events.notice(format!(
                "The run has ended before the model saw this message. If it goes on, the model gets it: {text}"
            ));
            number += 1;
        }
        Ok(())
    }

    /// Limits count from here.
    pub(super) fn start_spending(&self) {
        lock(&self.services.meter).reset(self.tally());
    }

    async fn prompt(&mut self, text: &str, attachments: &[String]) -> Result<Ending> {
        if let Some(objection) = self.chat()?.submit(text, None).await? {
            return Ok(Ending::NeedsPerson(objection));
        }
        self.name_run(text)?;
        self.chat()?.show_files(attachments).await?;
        self.chat()?.run().await
    }

    /// A conversation is listed by its first message.
    fn name_run(&mut self, first_message: &str) -> Result<()> {
        if self.tally().requests == 0 {
            let text = self.chat()?.mask(first_message.to_owned());
            let title = opening_words(&text, LONGEST_TITLE);
            self.services
                .folder
                .change_meta(|meta| meta.title = title)?;
        }
        Ok(())
    }

    async fn change_model(&mut self, name: String) -> Result<()> {
        let agent = self.agent.with_config(Config {
            model: Some(name),
            mode: Some(self.services.dispatcher.mode()),
            ..Config::default()
        })?;
        let choice = agent.connect().await?.choice;
        SavedRun::change(&self.services.folder, |saved| {
            saved.set_config(agent.overrides())
        })?;
        lock(&self.services.models).main = choice;
        self.agent = agent;
        self.adopt_settings()
    }

    async fn hand_off(&mut self, focus: &str) -> Result<Response> {
        let chat = self.chat()?;
        chat.hand_off(focus).await?;
        let name = chat.state().purpose.handoff_name();
        Ok(Response::HandedOff(self.services.folder.path().join(name)))
    }

    /// Rules go first, since they cost nothing and lose nothing.
    async fn compact(&mut self, focus: &str) -> Result<Response> {
        let chat = self.chat()?;
        let before = chat.state().conversation().tokens();
        if focus.is_empty() {
            chat.prune(None)?;
            let after = chat.state().conversation().tokens();
            if after <= chat.state().policy().window / 4 {
                return Ok(Response::Compacted { before, after });
            }
        }
        self.hand_off(focus).await
    }
}
