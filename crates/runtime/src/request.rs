//! One step towards the model's next reply: an edit that the policy wants, a summary, or the request itself.

use coppice_context::{Decision, Edit};
use coppice_provider::{Body, Completion, Fault, FaultKind, StreamUpdate, constrained};

use crate::{Cause, Error, Event, Model, Record, Result, Session, prompt, record::Summarize};

impl Session {
    /// Returns the limit that stands in the way, if one does.
    pub(crate) async fn request(&mut self) -> Result<Option<String>> {
        self.add_instructions()?;
        self.tell_branch().await?;
        while let Some(typed) = self.front.take_typed() {
            self.say(&typed)?;
        }
        let (frame, settings) = (self.state.frame()?, self.state.settings()?);
        let summarize = match settings.policy.next(&frame.conversation) {
            Decision::Edit(edit) => return self.record(Record::Edit { cause: Cause::Policy, edit }).map(|()| None),
            Decision::Stuck(stuck) => return Ok(Some(stuck.to_string())),
            Decision::Summarize(entries) => Some(Summarize { prompt: prompt!("summarize").into(), entries }),
            Decision::Ready => None,
        };
        if let Some(limit) = self.limit_reached() {
            return Ok(Some(limit));
        }
        let wants_marks = summarize.is_none() && settings.wire.marks_cache();
        let marks = if wants_marks { settings.policy.cache_marks(&frame.conversation) } else { Vec::new() };
        let schema = if summarize.is_none() { self.constraint()? } else { None };
        let body = frame.body(&settings.wire, &marks, summarize.as_ref(), schema.as_ref());
        let window = settings.policy.window;
        let (number, hash) = (self.state.requests + 1, crate::hash(body.get()));
        let is_constrained = schema.is_some();
        self.record(Record::Request { number, hash, marks, summarize: summarize.clone(), schema })?;
        match (self.complete(&body, window, summarize.is_none() && !is_constrained).await, summarize) {
            (Ok(completion), None) if is_constrained => self.take_constrained_reply(completion),
            (Ok(completion), None) => self.take_reply(completion),
            (Ok(completion), Some(Summarize { entries, .. })) => self.take_summary(completion, entries),
            (Err(fault), None) => self.recover(fault),
            (Err(fault), Some(_)) => Err(Error::Other(format!("the request for a summary failed: {fault}"))),
        }
        .map(|()| None)
    }

    fn limit_reached(&self) -> Option<String> {
        let (now, before, budget) = (self.state.spend, self.spent_before, self.budget);
        if now.steps - before.steps >= budget.steps {
            return Some(format!("the limit of {} steps was reached (--max-steps)", budget.steps));
        }
        let spent = now.known_cost - before.known_cost;
        (spent >= budget.cost).then(|| format!("${spent:.2} was spent, and the limit is ${} (--max-cost)", budget.cost))
    }

    async fn complete(&mut self, body: &Body, window: usize, is_shown: bool) -> std::result::Result<Completion, Fault> {
        let (front, secrets) = (&self.front, &self.kit.workspace.secrets);
        let report = |progress: StreamUpdate| match progress {
            StreamUpdate::Text(text) if is_shown => front.tell(&Event::Text { text }),
            StreamUpdate::Text(_) => {}
            StreamUpdate::Retry { fault, wait } => {
                front.tell(&Event::Retry { reason: &secrets.mask(&fault.message), wait_s: wait.as_secs_f64() })
            }
        };
        let outcome = match &mut self.model {
            Model::Live(client) => client.complete(body, window, report).await,
            Model::Scripted(replies) => {
                let reply = replies
                    .pop_front()
                    .ok_or(Fault { kind: FaultKind::Final, message: "the script has ended".into() })?;
                report(StreamUpdate::Text(&reply.text));
                Ok(Completion { reply, ..Completion::default() })
            }
        };
        // A server may quote the key that it refuses.
        outcome.map_err(|fault| Fault { message: secrets.mask(fault.message).into(), ..fault })
    }

    fn take_constrained_reply(&mut self, mut completion: Completion) -> Result<()> {
        if completion.cut_short {
            // Half of a call is no text to show, or to set an example.
            completion.reply.text.clear();
        }
        let call_id = format!("call_{}", self.state.requests);
        completion.reply = constrained::decode(completion.reply, &self.state.settings()?.wire, call_id);
        if !completion.reply.text.is_empty() {
            self.front.tell(&Event::Text { text: &completion.reply.text });
        }
        self.take_reply(completion)
    }

    fn take_reply(&mut self, Completion { mut reply, mut usage, cut_short }: Completion) -> Result<()> {
        if cut_short {
            (reply.calls, reply.reasoning) = Default::default();
        }
        // A cost limit must hold against a server that reports nothing, too.
        if usage.is_none() && self.state.settings()?.prices.is_some() {
            let output = reply.visible_tokens();
            usage = Some(coppice_provider::Usage {
                input: self.state.frame()?.conversation.tokens(),
                output,
                ..Default::default()
            });
        }
        self.record(Record::Reply { reply, usage, cut_short })
    }

    fn take_summary(&mut self, Completion { reply, usage, .. }: Completion, entries: Vec<usize>) -> Result<()> {
        let (kept, is_usable) = (self.state.next_id(), !reply.text.trim().is_empty());
        self.folder.set_output(kept, &reply.text)?;
        let edit = is_usable.then_some(self.state.settings()?.policy.summary(entries, &reply.text, kept));
        self.record(Record::Summary { edit, kept, usage })?;
        is_usable.then_some(()).ok_or_else(|| Error::Other("the request for a summary got an empty reply".into()))
    }

    /// Some refusals can be mended by sending less.
    fn recover(&mut self, fault: Fault) -> Result<()> {
        let conversation = &self.state.frame()?.conversation;
        let edit = match (fault.kind, conversation.with_reasoning()) {
            (FaultKind::Overflow { counted, limit }, _) => {
                self.state.settings()?.policy.overflow(conversation, counted, limit)
            }
            (FaultKind::Reasoning, entries) if !entries.is_empty() => Edit::DropReasoning { entries },
            (FaultKind::Image, _) => {
                let id = conversation.with_image().ok_or_else(|| fault.clone())?.id;
                Edit::Shorten { id, text: format!("[the server refused this image: {fault}]") }
            }
            (FaultKind::NoTools, _) if self.state.can_switch() => {
                return self.record(Record::Constrained { reason: "The server takes no tools with this model".into() });
            }
            _ => return Err(fault.into()),
        };
        self.record(Record::Edit { cause: Cause::Server, edit })
    }
}
