//! The subagents of `task` calls. They run side by side, and are joined in the order of the calls,
//! so the logs do not depend on which ends first.

use coppice_plan::Status;
use coppice_tools::{Finish, TaskRequest};
use futures_util::future::join_all;

use super::conversation::ConversationDriver;
use crate::{
    Ending, Result,
    record::{Purpose, Record},
};

impl ConversationDriver {
    pub(super) async fn start_subagents(&mut self, requests: Vec<TaskRequest>) -> Result<()> {
        let place = self.services.surroundings().await;
        let count = requests.len() as u32;
        let mut subagents = Vec::new();
        for (
            at,
            TaskRequest {
                title,
                prompt,
                persona,
            },
        ) in requests.into_iter().enumerate()
        {
            let inherited = self.state().inherited.share(at as u32, count);
            let purpose = Purpose::Task {
                number: inherited.tasks.ahead(0),
                title,
            };
            let persona = persona.and_then(|name| self.services.personas.0.get(&name));
            let briefing = place.for_task(&prompt, persona);
            let mut opening = self.services.opening(purpose, &place, briefing, inherited);
            opening
                .tools
                .retain(|tool| persona.is_none_or(|it| self.services.is_given_to(it, &tool.name)));
            subagents.push(Self::create(
                &self.services,
                self.log.child_id(at),
                opening,
            )?);
        }
        self.record(Record::Started {
            ids: subagents
                .iter()
                .map(|subagent| subagent.state().id.clone())
                .collect(),
        })?;
        self.subagents = subagents;
        Ok(())
    }

    /// One that fails or reaches a limit does not stop the others, whose replies are paid for.
    pub(super) async fn run_subagents(&mut self) -> Result<()> {
        let endings = join_all(self.subagents.iter_mut().map(Self::run_and_report)).await;
        for ending in endings.into_iter().collect::<Result<Vec<_>>>()? {
            if let Ending::Limit(limit) = ending {
                self.limit = Some(limit);
                return Ok(());
            }
        }
        self.join_subagents()
    }

    /// Runs a subagent and tells of its failure at once, since the subagents beside it may go on
    /// for long, or be cancelled.
    async fn run_and_report(&mut self) -> Result<Ending> {
        let ending = self.run().await;
        if let Err(error) = &ending {
            let title = self.state().purpose.title();
            self.services
                .events
                .notice(format!("The subagent \"{title}\" failed: {error}"));
        }
        ending
    }

    fn join_subagents(&mut self) -> Result<()> {
        while let Some(subagent) = self.subagents.first() {
            subagent.sync()?;
            self.record(Record::Joined(subagent.log.joined()?))?;
            self.subagents.remove(0);
        }
        Ok(())
    }

    /// Ends its subagents as unfinished, and answers every open call.
    pub(super) async fn stop_work(&mut self, why: &str) -> Result<()> {
        self.answer_interrupted().await?;
        for subagent in &mut self.subagents {
            subagent.abandon(why).await?;
        }
        self.join_subagents()?;
        self.answer_interrupted().await
    }

    /// Ends it as unfinished, once it has no open call.
    pub(super) async fn abandon(&mut self, why: &str) -> Result<()> {
        if self.state().closed.is_some() {
            return Ok(());
        }
        self.close(Finish::new(Status::PartialResumable, why), None)
            .await
    }
}
