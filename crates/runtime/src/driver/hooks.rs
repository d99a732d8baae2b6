//! Runs the hooks around a conversation, and logs what they decide.

use std::sync::Arc;

use coppice_context::{Message, Role};

use super::{Services, conversation::ConversationDriver};
use crate::{
    HookEvent, Result,
    permissions::{HookTrigger, Verdict, transcript},
    record::Record,
};

/// How often in a row hooks may keep the model from stopping, which is Claude Code's limit too. A
/// hook that is never content must not keep a run going.
const MOST_BLOCKED_STOPS: usize = 8;

/// What the hooks of one event say together.
#[derive(Default)]
struct Said {
    objection: Option<String>,
    context: Option<String>,
}

impl ConversationDriver {
    pub(super) fn listens_to(&self, event: HookEvent) -> bool {
        self.services.dispatcher.permissions.listens_to(event)
    }

    /// The conversation for hooks to read, if any of these events has one.
    pub(super) fn transcript_for(&self, events: &[HookEvent]) -> Arc<str> {
        if !events.iter().any(|it| self.listens_to(*it)) {
            return Arc::default();
        }
        let Services {
            dispatcher,
            workspace,
            ..
        } = &*self.services;
        transcript(
            &self.state().conversation().view(),
            &dispatcher.registry,
            workspace,
        )
        .into()
    }

    pub(super) async fn run_hooks(&mut self, event: HookEvent) -> Result<()> {
        match event {
            HookEvent::SessionStart => self.run_start_hooks().await,
            HookEvent::Stop => self.run_stop_hooks().await,
            _ => self.submit_phase().await,
        }
    }

    /// Adds the user's message, unless a hook objects. Returns the objection. `told` is its number,
    /// if it was left in the run's folder.
    pub(super) async fn submit(
        &mut self,
        text: &str,
        told: Option<usize>,
    ) -> Result<Option<String>> {
        const EVENT: HookEvent = HookEvent::UserPromptSubmit;
        self.begin_turn(text).await;
        if !self.state().hooks.has_started && self.listens_to(HookEvent::SessionStart) {
            self.run_start_hooks().await?;
        }
        let said = self.hear(HookTrigger::Prompt(text)).await?;
        if let Some(why) = said.objection {
            self.record_hooks(EVENT, true, None)?;
            if told.is_some() {
                // Without a record, it would be taken up again at each step.
                self.record(Record::Message {
                    message: Message::new(Role::Runtime, "[A hook blocked a message of the user.]"),
                    kept: None,
                    told,
                })?;
            }
            return Ok(Some(format!("a hook blocked your message: {why}")));
        }
        self.say(text, told).await?;
        if self.listens_to(EVENT) {
            self.record_hooks(EVENT, false, said.context.map(context))?;
        }
        Ok(None)
    }

    async fn submit_phase(&mut self) -> Result<()> {
        let order = self.state().purpose.phase();
        let text = order
            .map(|it| it.assignment.body.clone())
            .unwrap_or_default();
        let said = self.hear(HookTrigger::Prompt(&text)).await?;
        let blocked = said
            .objection
            .map(|why| format!("A hook blocked it: {why}"));
        let blocks = blocked.is_some();
        let message = blocked.map(|text| Message::new(Role::Runtime, text));
        self.record_hooks(
            HookEvent::UserPromptSubmit,
            blocks,
            message.or(said.context.map(context)),
        )
    }

    async fn run_start_hooks(&mut self) -> Result<()> {
        let is_first = self.state().id == coppice_journal::ConversationId::default().child(1);
        let follows_summary = self.state().hooks.has_summary;
        let follows_handoff = !is_first && self.state().purpose.is_chat();
        let source = if follows_summary || follows_handoff {
            "compact"
        } else {
            "startup"
        };
        let said = self.hear(HookTrigger::Start { source }).await?;
        // A `SessionStart` hook cannot stop a session, here or in Claude Code.
        if let Some(why) = said.objection {
            self.services
                .events
                .notice(format!("A SessionStart hook says: {why}"));
        }
        let message = said.context.map(|text| Message {
            // There may be many summaries.
            pinned: !follows_summary,
            ..context(text)
        });
        self.record_hooks(HookEvent::SessionStart, false, message)
    }

    async fn run_stop_hooks(&mut self) -> Result<()> {
        let state = self.state();
        let blocked = state.hooks.stops_blocked;
        let summary = state.finish.as_ref().map(|finish| &finish.summary);
        let reply = state
            .conversation()
            .closing_reply()
            .map(|reply| &reply.text);
        let last_words = summary.or(reply).cloned().unwrap_or_default();
        let trigger = HookTrigger::Stop {
            last_words: &last_words,
            is_repeated: blocked > 0,
        };
        let mut objection = self.hear(trigger).await?.objection;
        if let Some(why) = objection.take_if(|_| blocked >= MOST_BLOCKED_STOPS) {
            let text =
                format!("A Stop hook has objected {blocked} times, so it is overruled: {why}");
            self.services.events.notice(text);
        }
        if let Some(why) = &objection {
            self.services
                .events
                .notice(format!("A Stop hook sends the model back: {why}"));
        }
        let message = objection.map(|why| {
            Message::new(
                Role::Runtime,
                format!("[A hook of the user says that you are not done: {why}]"),
            )
        });
        self.record_hooks(HookEvent::Stop, message.is_some(), message)
    }

    async fn hear(&mut self, trigger: HookTrigger<'_>) -> Result<Said> {
        let services = self.services.clone();
        let mut said = Said::default();
        let transcript = self.transcript_for(&[trigger.event()]);
        for verdict in services.dispatcher.run_hooks(trigger, &transcript).await? {
            let (all, text) = match verdict {
                Verdict::Deny(text) | Verdict::Halt(text) => (&mut said.objection, text),
                Verdict::Remark(text) => (&mut said.context, text),
                Verdict::Allow | Verdict::Ask(_) | Verdict::Replace(_) => continue,
            };
            let earlier = all.take().map(|earlier| earlier + "\n").unwrap_or_default();
            *all = Some(earlier + &text);
        }
        Ok(said)
    }

    fn record_hooks(
        &mut self,
        event: HookEvent,
        blocks: bool,
        message: Option<Message>,
    ) -> Result<()> {
        self.record(Record::Hooks {
            event,
            blocks,
            message,
        })
    }
}

fn context(text: String) -> Message {
    Message::new(Role::Runtime, format!("[A hook of the user adds:]\n{text}"))
}
