//! One action towards the model's next reply: an edit that the policy wants, a summary, or the
//! request itself.

use std::time::{Duration, SystemTime};

use coppice_context::{Decision, Edit, Message, Role, Shown};
use coppice_provider::{Body, Completion, Fault, FaultKind, Prompt, Usage, constrained::decode};
use coppice_workspace::instructions;
use jiff::Timestamp;

use super::conversation::ConversationDriver;
use crate::{
    Error, Event, Limit, Result, WorkMode, briefing, constrained, lock, prompt,
    record::{Cause, Purpose, Record},
    transcript,
};

impl ConversationDriver {
    pub(super) async fn request(&mut self) -> Result<()> {
        self.follow_servers().await?;
        self.add_instructions()?;
        self.tell_branch().await?;
        self.take_steering().await?;
        self.tell_mode()?;
        self.note_expiry()?;
        let summarizes = match self.state().context.decide() {
            Decision::Edit(edit) => {
                return self.record(Record::Edit {
                    cause: Cause::Policy,
                    edit,
                });
            }
            Decision::Stuck(stuck) => {
                if !self.give_up_fallback(&stuck.to_string())? {
                    self.limit = Some(Limit::Context(stuck));
                }
                return Ok(());
            }
            Decision::Summarize(entries) => Some(entries),
            Decision::Ready => None,
        };
        self.limit = lock(&self.services.meter).limit_reached(self.services.budget);
        if self.limit.is_some() {
            return Ok(());
        }
        let body = self.encode(summarizes.as_deref());
        self.log.record_request(body.get(), summarizes.clone())?;
        let Some(outcome) = self.send(&body, summarizes.is_some()).await? else {
            return Ok(());
        };
        match (outcome, summarizes) {
            (Ok(completion), None) => self.take_reply(completion),
            (Ok(completion), Some(entries)) => self.take_summary(completion, entries),
            (
                Err(Fault {
                    kind: FaultKind::Unavailable { retry_after },
                    message,
                }),
                _,
            ) => {
                self.limit = Some(Limit::Provider {
                    reason: message,
                    until: retry_after
                        .filter(|it| !it.is_zero())
                        .map(|wait| Timestamp::now() + wait),
                });
                Ok(())
            }
            (Err(fault), None) => self.recover(fault, body.get().len()),
            (Err(fault), Some(_)) => Err(Error::Summary(format!("failed: {fault}"))),
        }
    }

    /// Brings in the instruction files of the folders that the last calls worked in, and the rules
    /// for their files.
    fn add_instructions(&mut self) -> Result<()> {
        let workspace = self.services.workspace.clone();
        let mut found = Vec::new();
        let mut files = Vec::new();
        for path in &self.state().last_step.paths {
            let file = workspace.folder.join(path);
            if path.contains('/') {
                let folder = file.with_file_name("").canonicalize().unwrap_or_default();
                found.extend(instructions::on_the_way_to(&workspace, &folder));
            }
            files.push(file);
        }
        if !files.is_empty() {
            found.extend(instructions::rules_for(&workspace, &files));
        }
        for (name, text) in found {
            if let Ok(text) = text
                && !self.state().instructions.contains(&name)
            {
                let text = briefing::instructions(&name, &text);
                self.record(Record::Instructions {
                    name,
                    message: Message::pinned(Role::Runtime, text),
                })?;
            }
        }
        Ok(())
    }

    /// Tells the model if the branch has changed, whoever changed it.
    async fn tell_branch(&mut self) -> Result<()> {
        let branch = self.services.current_branch().await;
        let Some(name) = branch.filter(|name| self.state().branch.as_ref() != Some(name)) else {
            return Ok(());
        };
        let text = format!("The git branch is now {name}.");
        self.record(Record::Branch {
            name,
            message: Message::pinned(Role::Runtime, text),
        })
    }

    /// A message says that plan mode is on. Other tools would cost the whole cache.
    fn tell_mode(&mut self) -> Result<()> {
        let is_on = self.services.dispatcher.mode() == WorkMode::Plan;
        if is_on == self.state().is_planning || self.is_task() {
            return Ok(());
        }
        let message = briefing::planning(is_on);
        self.record(Record::Planning { is_on, message })
    }

    /// Tells the policy if the provider has dropped its cache, since an edit then costs no rewrite.
    /// The clock is read here alone, and the log holds the outcome.
    fn note_expiry(&mut self) -> Result<()> {
        let life = self.state().settings.model.cache_life_s;
        let has_expired = |last: &mut SystemTime| {
            let idle = last.elapsed().unwrap_or_default();
            life.is_some_and(|life| idle > Duration::from_secs(life))
        };
        match self.last_answered.take_if(has_expired) {
            Some(_) => self.record(Record::Edit {
                cause: Cause::Server,
                edit: Edit::CacheExpired {},
            }),
            None => Ok(()),
        }
    }

    /// Takes up what the user has typed, or has left in the run's folder. That is not for a `task`
    /// subagent, which is gone in a moment.
    async fn take_steering(&mut self) -> Result<()> {
        while !self.is_task() {
            let number = self.state().inherited.next_told();
            let typed = lock(&self.services.steering).pop_front();
            let (text, attachments, told) = match typed {
                Some((text, attachments)) => (text, attachments, None),
                None => match self.services.folder.message(number)? {
                    Some(text) => (text, Vec::new(), Some(number)),
                    None => break,
                },
            };
            if self.state().purpose.is_chat() {
                // What follows is a turn of its own, for undo and for a rewind.
                self.services.tracker.lock().await.end().await;
            }
            let objection = self.submit(&text, told).await?;
            let events = &self.services.events;
            match told {
                Some(_) => events.notice(format!(
                    "A message for \"{}\": {text}",
                    self.state().purpose.title()
                )),
                None => events.send(Event::Steered(text)),
            }
            match objection {
                Some(why) => events.notice(format!("Not sent, since {why}")),
                None => self.show_files(&attachments).await?,
            }
        }
        Ok(())
    }

    pub(super) fn is_task(&self) -> bool {
        matches!(self.state().purpose, Purpose::Task { .. })
    }

    fn encode(&self, summarizes: Option<&[usize]>) -> Body {
        let state = self.state();
        let model = self.model().model;
        let cache_key = &state.cache_key;
        if let Some(entries) = summarizes {
            let transcript = transcript::as_text(&state.conversation().view_of(entries));
            let messages = &[
                Shown::System(prompt!("summarize")),
                Shown::User(&transcript),
            ];
            return model.encode(&Prompt {
                tools: &[],
                messages,
                marks: &[],
                cache_key,
                schema: None,
                seed: None,
            });
        }
        let marks = if state.settings.model.marks_cache {
            state.policy().cache_marks(state.conversation())
        } else {
            Vec::new()
        };
        let schema = state
            .is_constrained
            .then(|| constrained::schema(state, &self.services.workspace));
        let messages = &state.conversation().view();
        model.encode(&Prompt {
            tools: &state.tools,
            messages,
            marks: &marks,
            cache_key,
            schema: schema.as_ref(),
            // A further attempt would otherwise repeat the first.
            seed: state
                .purpose
                .phase()
                .map(|it| it.assignment.attempt)
                .filter(|it| *it > 0),
        })
    }

    fn take_reply(&mut self, completion: Completion) -> Result<()> {
        let Completion {
            mut reply,
            mut usage,
            cut_short,
        } = completion;
        let state = self.state();
        if cut_short {
            reply.calls.clear();
            reply.reasoning = None;
        }
        // A cost limit must hold against a server that reports nothing, too.
        if usage.is_none() && state.settings.model.prices.is_some() {
            usage = Some(Usage {
                input: state.conversation().tokens(),
                output: reply.visible_tokens(),
                ..Usage::default()
            });
        }
        if state.is_constrained {
            if cut_short {
                // Half of a call is no text to show, or to set an example.
                reply.text.clear();
            }
            reply = decode(
                reply,
                &state.settings.model.origin,
                format!("call_{}", state.next_id().0),
            );
            if !reply.text.is_empty() && !self.is_task() {
                self.services.events.send(Event::Text(reply.text.clone()));
            }
        }
        lock(&self.services.meter)
            .total
            .pay(usage, state.settings.model.prices);
        self.record(Record::Reply {
            reply,
            usage,
            cut_short,
        })
    }

    fn take_summary(&mut self, completion: Completion, entries: Vec<usize>) -> Result<()> {
        let Completion { reply, usage, .. } = completion;
        let kept = self.state().next_id();
        let text = self.mask(reply.text);
        let is_usable = !text.trim().is_empty();
        self.services.folder.set_output(kept, text.borrowed())?;
        let edit = is_usable.then(|| self.state().policy().summary(entries, &text, kept));
        lock(&self.services.meter)
            .total
            .pay(usage, self.state().settings.model.prices);
        self.record(Record::Summary { edit, kept, usage })?;
        if is_usable {
            Ok(())
        } else {
            Err(Error::Summary("got an empty reply".into()))
        }
    }

    /// Some refusals can be mended by sending less, or something else.
    fn recover(&mut self, fault: Fault, bytes: usize) -> Result<()> {
        let state = self.state();
        let conversation = state.conversation();
        let with_reasoning = conversation.with_reasoning();
        let edit = match fault.kind {
            FaultKind::Overflow { counted, limit } => {
                state.policy().overflow(conversation, counted, limit)
            }
            FaultKind::TooManyBytes => {
                let fewer = state.policy().fewer_images(conversation, bytes);
                fewer.unwrap_or_else(|| state.policy().overflow(conversation, None, None))
            }
            FaultKind::Reasoning if !with_reasoning.is_empty() => Edit::DropReasoning {
                entries: with_reasoning,
            },
            FaultKind::Image { .. } if let Some(result) = conversation.with_images().last() => {
                Edit::Shorten {
                    id: result.id,
                    text: format!("[the server refused this image: {fault}]"),
                }
            }
            FaultKind::NoTools if state.can_be_constrained() => {
                return self.constrain("The server takes no tools with this model");
            }
            _ => return Err(fault.into()),
        };
        self.record(Record::Edit {
            cause: Cause::Server,
            edit,
        })
    }
}
