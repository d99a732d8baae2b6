//! Carries out a front end's operations.

use super::RunDriver;
use crate::{
    Config, Ending, Operation, Response, Result,
    agent::{self, SavedRun},
    error::IoContext,
    lock,
};

const LONGEST_TITLE: usize = 80;

impl RunDriver {
    /// Dropping the future stops it. Either way, [`Self::finish_operation`] must follow.
    pub async fn perform(&mut self, operation: Operation) -> Result<Response> {
        self.start_spending();
        match operation {
            Operation::Prompt { text, attachments } => {
                self.name_run(&text)?;
                return self
                    .chat()?
                    .prompt(&text, &attachments)
                    .await
                    .map(Response::Ended);
            }
            Operation::RunPlan { file, selection } => {
                let request = self
                    .request_for_plan(&self.agent.folder().join(&file), &selection)
                    .await?;
                self.chat()?
                    .say(&format!("Run the plan {}.", file.display()))
                    .await?;
                return self.run_request(request).await.map(Response::Ended);
            }
            Operation::HandOff => {
                let chat = self.chat()?;
                chat.hand_off().await?;
                let name = chat.state().purpose.handoff_name();
                return Ok(Response::HandedOff(self.services.folder.path().join(name)));
            }
            Operation::Diff => return self.diff().await.map(Response::Diff),
            Operation::Undo => return self.undo().await.map(Response::Undone),
            Operation::Prune(id) if !self.chat()?.prune(id)? => {
                return Ok(Response::NothingToPrune);
            }
            Operation::Command(command) => self.chat()?.run_command(&command).await?,
            Operation::Recall(name) => drop(self.chat()?.recall(&name).await?),
            Operation::Pin(id) => self.chat()?.pin(id).await?,
            Operation::Unpin(id) => self.chat()?.unpin(id)?,
            Operation::ChangeModel(name) => self.change_model(name).await?,
            Operation::Prune(_)
            | Operation::Steer(_)
            | Operation::Answer { .. }
            | Operation::Cancel => {}
        }
        Ok(Response::Ended(Ending::Done))
    }

    /// Leaves the run where the next operation, or the next process, can go on.
    pub async fn finish_operation(&mut self, response: &Result<Response>) -> Result<()> {
        lock(&self.services.steering).clear();
        if self.is_chat {
            let ending = match response {
                Ok(Response::Ended(ending)) => ending.clone(),
                Ok(_) => Ending::Done,
                Err(error) => Ending::NeedsPerson(error.to_string()),
            };
            self.return_to_user(&ending).await?;
        } else {
            self.pause().await?;
        }
        self.save_plan_at_stop()
    }

    /// Limits count from here.
    pub(super) fn start_spending(&self) {
        lock(&self.services.meter).reset(self.tally());
    }

    /// A conversation is listed by its first message.
    fn name_run(&self, first_message: &str) -> Result<()> {
        if self.tally().requests == 0 {
            let text = self.services.workspace.secrets.mask(first_message);
            let title = text
                .trim()
                .lines()
                .next()
                .unwrap_or_default()
                .chars()
                .take(LONGEST_TITLE)
                .collect();
            self.services
                .folder
                .change_meta(|meta| meta.title = title)?;
        }
        Ok(())
    }

    async fn change_model(&mut self, name: String) -> Result<()> {
        let agent = self.agent.with_config(Config {
            model: Some(name),
            ..Config::default()
        })?;
        let choice = agent.connect().await?.choice;
        SavedRun::change(&self.services.folder, |saved| {
            saved.set_config(agent.overrides())
        })?;
        *lock(&self.services.model) = choice;
        self.agent = agent;
        self.adopt_settings()
    }

    async fn diff(&mut self) -> Result<Option<String>> {
        let tracker = self.services.tracker.lock().await;
        let Some((step, _)) = tracker.snapshots.last_step(Some(&tracker.run)) else {
            return Ok(None);
        };
        let after = match step.after {
            Some(after) => after,
            None => tracker.snapshots.take().about("the snapshots")?,
        };
        let diff = tracker
            .snapshots
            .diff(step.before, after)
            .about("the snapshots")?;
        Ok(Some(
            self.services
                .workspace
                .secrets
                .mask(format!("{}\n{diff}", step.name))
                .into_owned(),
        ))
    }

    async fn undo(&mut self) -> Result<agent::Undone> {
        let services = self.services.clone();
        let tracker = services.tracker.lock().await;
        let undone = agent::undo_last_step(&tracker.snapshots, Some(&tracker.run))?;
        self.chat()?
            .tell(&format!("[The user put files back. {undone}]"))?;
        Ok(undone)
    }
}
