//! When the hooks around a conversation are due, and what their decisions do to it.

use coppice_context::Message;
use coppice_plan::Status;
use coppice_tools::Finish;

use super::{Action, ConversationState};
use crate::{Ending, HookEvent, Result, record::Purpose};

#[derive(Clone, Debug, Default)]
pub(crate) struct HookProgress {
    pub has_started: bool,
    /// Whether a part of the conversation has been summarized, which counts as a new start.
    pub has_summary: bool,
    has_submitted: bool,
    /// Whether the Stop hooks agree with the latest reply.
    pub may_stop: bool,
    /// How often they have not, since the user spoke.
    pub stops_blocked: usize,
}

impl ConversationState {
    /// The events whose hooks come before an action and have not run, in order.
    pub(crate) fn hooks_before(&self, action: &Action) -> impl Iterator<Item = HookEvent> {
        let is_top = !matches!(self.purpose, Purpose::Task { .. });
        let is_request = is_top && *action == Action::Request;
        let is_stop = match action {
            Action::Stop(ending) => *ending == Ending::Done && self.closed.is_none(),
            Action::Close(finish) => finish.status == Status::Done,
            Action::Check(_) | Action::Challenge(_) | Action::Commit(_) => true,
            _ => false,
        };
        // A merge that needs no model has no work of its own to judge.
        let has_worked = !self.purpose.only_reads() && self.conversation().replies() > 0;
        let is_phase = self.purpose.phase().is_some();
        let events = [
            (
                HookEvent::SessionStart,
                is_request && !self.hooks.has_started,
            ),
            (
                HookEvent::UserPromptSubmit,
                is_request && is_phase && !self.hooks.has_submitted,
            ),
            (
                HookEvent::Stop,
                is_stop && has_worked && !self.hooks.may_stop,
            ),
        ];
        events
            .into_iter()
            .filter_map(|(event, is_due)| is_due.then_some(event))
    }

    pub(super) fn add_hooks(
        &mut self,
        event: HookEvent,
        blocks: bool,
        message: Option<Message>,
    ) -> Result<()> {
        self.hooks.has_started |= event == HookEvent::SessionStart;
        self.hooks.has_submitted |= event == HookEvent::UserPromptSubmit;
        self.hooks.may_stop |= event == HookEvent::Stop && !blocks;
        let Some(message) = message else {
            return Ok(());
        };
        match event {
            _ if !blocks => self.add_message(message)?,
            HookEvent::Stop => {
                self.hooks.stops_blocked += 1;
                self.send_back(message)?;
            }
            _ => self.finish = Some(Finish::new(Status::BlockedPrereq, message.text)),
        }
        Ok(())
    }
}
