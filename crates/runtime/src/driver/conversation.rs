//! The loop of one conversation, and the one place where its log is written.

use std::{sync::Arc, time::SystemTime};

use coppice_context::{Edit, Message, Role};
use coppice_journal::ConversationId;
use coppice_plan::Status;
use coppice_tools::{Finish, ToolState};
use coppice_workspace::{Maskable, Masked, Source};
use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::{ModelChoice, Services, gate::JobHistory};
use crate::{
    ConversationState, Ending, Event, HookEvent, Limit, Result, briefing, constrained,
    dispatch::{Authority, tool_state},
    lock,
    logs::ConversationLog,
    prompt,
    record::{Effect, Opening, Record, ResultRecord, Work},
    state::{Action, Fallback},
};

pub(crate) struct ConversationDriver {
    pub log: ConversationLog,
    pub services: Arc<Services>,
    pub tool_state: ToolState,
    /// The subagents of its `task` calls that have not been joined, in the order of the calls.
    pub subagents: Vec<Self>,
    /// What a phase's checks and commit must know of the rest of its job.
    pub job: JobHistory,
    /// The limit that the last action ran into, here or in a subagent.
    pub limit: Option<Limit>,
    pub fallback: Fallback,
    /// When the provider last used its cache of this conversation, at the latest.
    pub last_answered: Option<SystemTime>,
    /// When this process set it to work, until that is noted in its activity.
    pub at_work_since: Option<Timestamp>,
    /// How often the servers' tools had changed when it last looked.
    tool_changes: usize,
}

impl ConversationDriver {
    /// Runs until the conversation ends, the model answers the user, or a limit is reached.
    pub fn run(&mut self) -> BoxFuture<'_, Result<Ending>> {
        self.run_without(None)
    }

    /// Runs the conversation as [`Self::run`] does, but skips the hooks of the `muted` event.
    pub fn run_without(&mut self, muted: Option<HookEvent>) -> BoxFuture<'_, Result<Ending>> {
        Box::pin(async move {
            loop {
                let action = self.state().next(self.services.budget.phase_steps);
                let is_heard = |event: &HookEvent| muted != Some(*event) && self.listens_to(*event);
                let due = self.state().hooks_before(&action).find(is_heard);
                match due.map_or(action, Action::Hooks) {
                    Action::Hooks(event) => self.run_hooks(event).await?,
                    Action::Request => self.request().await?,
                    Action::RunCalls => self.run_calls(self.authority()).await?,
                    Action::Remind(text) => self.tell(text)?,
                    Action::Constrain(reason) => self.constrain(reason)?,
                    Action::Rebrief => self.rebrief().await?,
                    Action::StartOver => self.start_over().await?,
                    Action::Merge => self.merge().await?,
                    Action::Check(command) => self.check(command).await?,
                    Action::Challenge(text) => self.challenge(text)?,
                    Action::Commit(message) => self.commit(message).await?,
                    Action::Close(finish) => self.close(finish, None).await?,
                    Action::Halt(why) => self.halt(why).await?,
                    Action::Stop(ending) => return Ok(ending),
                }
                if let Some(limit) = self.limit.take() {
                    return Ok(Ending::Limit(limit));
                }
            }
        })
    }

    /// Writes the log of a new conversation. Its parent records the start after this.
    pub fn create(services: &Arc<Services>, id: ConversationId, opening: Opening) -> Result<Self> {
        let secrets = services.workspace.secrets.clone();
        let log = ConversationLog::create(services.folder.path(), id, opening, secrets)?;
        let driver = Self::new(services, log);
        if !driver.state().purpose.is_chat() && !driver.state().is_waiting {
            services.events.send(driver.started());
        }
        Ok(driver)
    }

    fn started(&self) -> Event {
        let purpose = &self.state().purpose;
        Event::Started {
            title: purpose.title().into(),
            attempt: purpose.phase().map_or(0, |it| it.assignment.attempt) + 1,
            is_phase: !self.is_task(),
            conversation: self.state().id.clone(),
        }
    }

    /// Takes up a conversation that has not been joined, with its own subagents.
    pub fn resume(services: &Arc<Services>, id: ConversationId) -> Result<Self> {
        let mut driver = Self::new(services, ConversationLog::resume(&services.folder, id)?);
        for id in driver.state().subagents.running.clone() {
            driver.subagents.push(Self::resume(services, id)?);
        }
        // A kill may have come between a record and the file that shows it.
        driver.write_handoff()?;
        Ok(driver)
    }

    fn new(services: &Arc<Services>, log: ConversationLog) -> Self {
        Self {
            log,
            services: services.clone(),
            tool_state: tool_state(&services.folder),
            subagents: Vec::new(),
            job: JobHistory::default(),
            limit: None,
            fallback: Fallback::default(),
            last_answered: None,
            at_work_since: None,
            tool_changes: 0,
        }
    }

    pub fn state(&self) -> &ConversationState {
        &self.log.state
    }

    /// The model that its next request goes to.
    pub(super) fn model(&self) -> ModelChoice {
        let models = lock(&self.services.models);
        let fallback = models.fallback.as_ref().filter(|_| self.fallback.is_in_use);
        fallback.unwrap_or(models.of(&self.state().purpose)).clone()
    }

    pub fn authority(&self) -> Authority {
        Authority::of(&self.state().purpose)
    }

    /// Masks words that are to be cut or stored. The log and the events mask whatever they get.
    pub fn mask<T: Maskable>(&self, words: T) -> Masked<T> {
        self.services.workspace.secrets.mask(words, Source::Words)
    }

    /// What it has done so far, with its subagents.
    pub fn work(&self) -> Work {
        let mut work = self.state().work.clone();
        for subagent in &self.subagents {
            work.add(&subagent.work());
        }
        work
    }

    /// The log comes first, so what a front end knows is never ahead of it.
    pub fn record(&mut self, record: Record) -> Result<()> {
        match &record {
            Record::Reply { .. } => self.tool_state.replied(),
            Record::Edit {
                edit: Edit::Shorten { id, .. },
                ..
            } => {
                let result = self.state().conversation().result(*id);
                self.tool_state.forget(
                    &self.services.workspace,
                    result.map_or(&[], |result| &result.info.paths),
                );
            }
            _ => {}
        }
        let adds_to_handoff = matches!(
            record,
            Record::Closed(_)
                | Record::Result(ResultRecord {
                    effect: Some(Effect::Checkpoint(_)),
                    ..
                })
        );
        let event = self.event_for(&record);
        self.log.record(record)?;
        if let Some(event) = event {
            self.services.events.send(event);
        }
        if adds_to_handoff {
            self.write_handoff()
        } else {
            Ok(())
        }
    }

    /// The event for a record, where the record alone tells it.
    fn event_for(&self, record: &Record) -> Option<Event> {
        let state = self.state();
        let printed = |failure: &Option<Message>| {
            let text = failure
                .as_ref()?
                .text
                .trim_start_matches(prompt!("check-failed"));
            Some(text.trim_start().to_owned())
        };
        Some(match record {
            Record::Reply { reply, usage, .. } => Event::Reply {
                text: reply.text.clone(),
                usage: *usage,
                spend: lock(&self.services.meter).total.spend(),
                conversation: state.id.clone(),
            },
            Record::Edit { edit, .. } | Record::Summary { edit: Some(edit), .. } => Event::Context(edit.clone()),
            Record::Constrained { reason } => Event::Constrained { reason: reason.clone() },
            Record::Check { command, failure, .. } => {
                Event::Check { command: command.clone(), failure: printed(failure) }
            }
            Record::Challenge { .. } => Event::Notice {
                text: "The checks pass, but only their own files changed, so the model is asked again.".into(),
            },
            Record::Commit { message, paths, failure, .. } => {
                let message = message.lines().next().unwrap_or_default().into();
                Event::Commit { message, files: paths.len(), failure: printed(failure) }
            }
            Record::Begun { .. } => self.started(),
            Record::Closed(closing) if !state.purpose.is_chat() && !state.is_waiting => Event::Ended {
                title: state.purpose.title().into(),
                status: closing.outcome.status,
                summary: closing.outcome.summary.clone(),
                handoff: state.purpose.handoff_name(),
                conversation: state.id.clone(),
            },
            _ => return None,
        })
    }

    fn write_handoff(&self) -> Result<()> {
        if let Some(text) = &self.state().handoff {
            self.services
                .folder
                .write_exact(&self.state().purpose.handoff_name(), text.as_bytes())?;
        }
        Ok(())
    }

    /// Says something to the model in the runtime's own voice.
    pub fn tell(&mut self, text: &str) -> Result<()> {
        self.record(Record::Message {
            message: Message::new(Role::Runtime, text),
            kept: None,
            told: None,
        })
    }

    /// Logs the run's present model and policy, here and in the subagents, where they are new.
    pub fn adopt_settings(&mut self) -> Result<()> {
        let settings = self.model().settings;
        if self.state().settings != settings && self.state().closed.is_none() {
            self.record(Record::Settings(settings))?;
        }
        self.subagents.iter_mut().try_for_each(Self::adopt_settings)
    }

    pub(super) fn constrain(&mut self, reason: &str) -> Result<()> {
        let state = self.state();
        if let Some(memo) = self.model().memo.filter(|_| state.lacks_native_calls()) {
            memo.set();
        }
        self.record(Record::Constrained {
            reason: reason.into(),
        })
    }

    /// Gives the model the tools that the MCP servers have now, if those have changed.
    pub(super) async fn follow_servers(&mut self) -> Result<()> {
        let services = self.services.clone();
        let changes = services
            .servers
            .refresh(&services.dispatcher.registry)
            .await;
        if std::mem::replace(&mut self.tool_changes, changes) == changes {
            return Ok(());
        }
        let ConversationState {
            purpose,
            loaded,
            tools,
            ..
        } = self.state();
        if !purpose.only_reads() && services.tools_for(purpose, loaded) != *tools {
            self.rebrief().await?;
        }
        Ok(())
    }

    pub(super) async fn rebrief(&mut self) -> Result<()> {
        let purpose = self.state().purpose.clone();
        let is_constrained = self.state().needs_constraint();
        let is_newly_constrained = is_constrained && !self.state().is_constrained;
        let place = self.services.surroundings().await;
        let mut tools = self.services.tools_for(&purpose, &self.state().loaded);
        // Its persona may have had fewer.
        tools.retain(|tool| {
            !self.is_task() || self.state().tools.iter().any(|had| had.name == tool.name)
        });
        let mut system = place.system(&purpose);
        if is_constrained {
            tools = constrained::narrow(tools);
            // The other roles speak of tools that it lacks.
            let role = briefing::role(&purpose).filter(|_| !purpose.reports());
            system = place.system_from(&constrained::instructions(&tools), role);
        }
        self.record(Record::Rebriefed {
            constrained: is_constrained,
            tools,
            system,
        })?;
        if is_newly_constrained {
            self.attach(constrained::opening_calls(
                &purpose,
                &self.services.workspace,
            ))?;
        }
        Ok(())
    }

    /// Ends a subagent as unfinished. A phase is then left for a person, and not resumed.
    async fn halt(&mut self, why: String) -> Result<()> {
        let finish = Finish::new(Status::PartialResumable, format!("It was stopped: {why}."));
        self.close(finish, Some(why)).await
    }

    /// Ends the background commands, here and in the subagents.
    pub fn stop_background_commands(&mut self) {
        self.tool_state = tool_state(&self.services.folder);
        self.subagents
            .iter_mut()
            .for_each(Self::stop_background_commands);
    }

    /// Makes the logs survive a loss of power.
    pub fn sync(&self) -> Result<()> {
        self.log.log.sync()?;
        self.subagents.iter().try_for_each(Self::sync)
    }
}
