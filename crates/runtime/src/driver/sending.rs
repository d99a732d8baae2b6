//! Sends a request, passes on what arrives, and leaves a model that fails for the fallback.

use std::{
    sync::Mutex,
    time::{Duration, SystemTime},
};

use coppice_journal::{Meta, Wait};
use coppice_provider::{Body, Completion, Fault, FaultKind, LONGEST_BACKOFF, StreamUpdate};
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::conversation::ConversationDriver;
use crate::{
    Event, Result, local_time, lock,
    state::{Fallback, Outage},
};

type Outcome = std::result::Result<Completion, Fault>;

/// The other model is to take over, because of this fault.
struct Switch(Fallback, Fault);

impl ConversationDriver {
    /// Gives nothing if another model has taken over, since that needs a request of its own.
    pub(super) async fn send(&mut self, body: &Body, is_summary: bool) -> Result<Option<Outcome>> {
        let services = self.services.clone();
        let number = {
            let mut meter = lock(&services.meter);
            meter.in_flight += 1;
            meter.total.requests += 1;
            meter.total.requests
        };
        services.events.send(Event::Request {
            number,
            is_summary,
            conversation: self.state().id.clone(),
        });
        let outcome = self.await_reply(body, is_summary).await;
        lock(&services.meter).in_flight -= 1;
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(Switch(next, fault)) => {
                return self.switch_model(next, &fault.message).map(|()| None);
            }
        };
        self.fallback.note_reply();
        if !is_summary {
            self.last_answered = Some(SystemTime::now());
        }
        // A server may quote the key that it refuses.
        Ok(Some(outcome.map_err(|fault| Fault {
            message: self.mask(fault.message).into_inner(),
            ..fault
        })))
    }

    async fn await_reply(
        &mut self,
        body: &Body,
        is_summary: bool,
    ) -> std::result::Result<Outcome, Switch> {
        let services = &self.services;
        let is_followed = !is_summary && !self.is_task();
        let is_shown = is_followed && !self.state().is_constrained;
        let streams =
            Mutex::new([Event::Thinking, Event::Text].map(|it| services.events.stream(it)));
        let (retry, mut retries) = mpsc::unbounded_channel();
        let forward = |update: StreamUpdate| {
            let [thinking, text] = &mut *lock(&streams);
            match update {
                StreamUpdate::Text(piece) if is_shown => {
                    thinking.finish();
                    text.push(piece);
                }
                StreamUpdate::Thinking(piece) if is_followed => thinking.push(piece),
                StreamUpdate::Text(_) | StreamUpdate::Thinking(_) => {}
                StreamUpdate::Retry { fault, wait } => {
                    thinking.abandon();
                    text.abandon();
                    retry.send((fault.clone(), wait)).ok();
                }
            }
        };
        let model = self.model().model;
        let fallback = lock(&services.models)
            .fallback
            .is_some()
            .then_some(self.fallback);
        let mut first_failure = None;
        let mut switch_for = |fault: &Fault, wait, is_given_up| {
            let now = SystemTime::now();
            let next = fallback?.switch(Outage {
                since: *first_failure.get_or_insert(now),
                until: now + wait,
                is_given_up,
            })?;
            Some(Switch(next, fault.clone()))
        };
        let mut reply = model.complete(body, &forward);
        let outcome = loop {
            let (fault, wait) = tokio::select! {
                biased;
                Some(retry) = retries.recv() => retry,
                outcome = &mut reply => break outcome,
            };
            if let Some(switch) = switch_for(&fault, wait, false) {
                return Err(switch);
            }
            self.announce_wait(fault, wait);
        };
        match &outcome {
            Ok(_) => lock(&streams).iter_mut().for_each(|it| it.finish()),
            // A fallback that cannot work must not end a run that could have waited.
            Err(fault)
                if fault.kind.is_outage()
                    || (self.fallback.is_in_use && fault.kind == FaultKind::Final) =>
            {
                let wait = match fault.kind {
                    FaultKind::Unavailable { retry_after } => retry_after,
                    _ => None,
                };
                if let Some(switch) = switch_for(fault, wait.unwrap_or_default(), true) {
                    return Err(switch);
                }
            }
            Err(_) => {}
        }
        Ok(outcome)
    }

    fn announce_wait(&self, fault: Fault, wait: Duration) {
        let services = &self.services;
        let reason = self.mask(fault.message).into_inner();
        let until = Timestamp::now() + wait;
        let mut known = None;
        // It is only for people, so the run goes on if this fails.
        let note = |meta: &mut Meta| {
            let reason = reason.clone();
            known = meta.wait.replace(Wait { until, reason });
        };
        services.folder.change_meta(note).ok();
        // Conversations that run side by side all learn of the same wait.
        let is_news = known.is_none_or(|known| known.until + LONGEST_BACKOFF < until);
        if wait > LONGEST_BACKOFF && is_news {
            let message = format!("The run waits until {}: {reason}", local_time(until));
            services.dispatcher.notify("provider_wait", &message);
        }
        services.events.send(Event::Retry {
            reason,
            wait_s: wait.as_secs_f64(),
        });
    }

    /// Goes back to the conversation's own model, if the fallback is in use and cannot take it.
    pub(super) fn give_up_fallback(&mut self, why: &str) -> Result<bool> {
        let now = SystemTime::now();
        let next = self.fallback.switch(Outage {
            since: now,
            until: now,
            is_given_up: true,
        });
        match next.filter(|_| self.fallback.is_in_use) {
            Some(next) => self.switch_model(next, why).map(|()| true),
            None => Ok(false),
        }
    }

    fn switch_model(&mut self, fallback: Fallback, why: &str) -> Result<()> {
        let failed = self.state().settings.model.name.clone();
        self.fallback = fallback;
        self.adopt_settings()?;
        let other = &self.state().settings.model.name;
        self.services.events.send(Event::Retry {
            reason: format!("{other} takes over, since {failed} is unavailable: {why}"),
            wait_s: 0.0,
        });
        Ok(())
    }
}
