//! Sends a request until there is a whole reply, or no point in trying again.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::StreamExt;

use crate::{
    Body, Completion, Endpoint, Fault, FaultKind, Wire, completion::content_size, retry, transport::Transport,
};

/// What happens while a reply is awaited.
pub enum StreamUpdate<'a> {
    Text(&'a str),
    /// The text so far is void.
    Retry {
        fault: &'a Fault,
        wait: Duration,
    },
}

/// Real text averages about four.
const MOST_BYTES_PER_TOKEN: usize = 8;
const LONGEST_REPLY: Duration = Duration::from_secs(60 * 60);
/// How much of an endless reply is kept, so that the model can see where it went wrong.
const KEPT_OF_ENDLESS: usize = 1_000;

pub struct Client {
    transport: Transport,
    wire: Wire,
    patience: Duration,
    stall: Duration,
    has_answered: Cell<bool>,
}

impl Client {
    /// `patience` is the longest outage to ride out.
    pub fn new(endpoint: &Endpoint, wire: Wire, patience: Duration) -> Result<Self, Fault> {
        let transport = Transport::new(endpoint, wire.api)?;
        Ok(Self { transport, wire, patience, stall: endpoint.stall, has_answered: Cell::new(false) })
    }

    /// `window` is the model's, in tokens. No real reply is longer, so one that is gets cut off.
    pub async fn complete(
        &self,
        body: &Body,
        window: usize,
        mut report: impl FnMut(StreamUpdate),
    ) -> Result<Completion, Fault> {
        let (mut failures, mut first_failure) = (0, None);
        loop {
            let outcome = self.attempt(body, window, &mut report).await;
            if !outcome.as_ref().is_err_and(|fault| fault.kind == FaultKind::Unreachable) {
                self.has_answered.set(true);
            }
            let Err(fault) = outcome else { return outcome };
            failures += 1;
            let left = self.patience.saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
            let Some(wait) = retry::wait(fault.kind, failures, left, self.has_answered.get()) else {
                return Err(fault);
            };
            report(StreamUpdate::Retry { fault: &fault, wait });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        body: &Body,
        window: usize,
        report: &mut impl FnMut(StreamUpdate),
    ) -> Result<Completion, Fault> {
        let mut decoder = self.wire.decoder();
        let mut events = self.transport.events(body).await?;
        // Keep-alives show that the server lives while the model thinks, so they earn more time than silence does.
        let longest_idle = self.stall.saturating_mul(2);
        let longest = LONGEST_REPLY.max(self.stall.saturating_mul(4));
        let started = Instant::now();
        let mut last_content = started;
        let (mut received, mut opening) = (0, String::new());
        loop {
            let left = longest_idle.saturating_sub(last_content.elapsed());
            let event = match tokio::time::timeout(left, events.next()).await {
                Ok(None) => break,
                Ok(Some(event)) if !left.is_zero() => event?,
                _ => {
                    let message = format!("the server sent only keep-alives for {} s", longest_idle.as_secs());
                    return Err(Fault { kind: FaultKind::Idle, message });
                }
            };
            let text = decoder.feed(&event)?;
            if !text.is_empty() {
                report(StreamUpdate::Text(text));
                opening += &text[..text.floor_char_boundary(KEPT_OF_ENDLESS.saturating_sub(opening.len()))];
            }
            let added = content_size(&event).max(text.len());
            if added > 0 {
                received += added;
                last_content = Instant::now();
            }
            if received > window.saturating_mul(MOST_BYTES_PER_TOKEN) || started.elapsed() > longest {
                return Ok(Completion::endless(opening, body.get().len(), received));
            }
        }
        let completion = decoder.finish(&self.wire);
        let mut completion = completion.ok_or_else(|| Fault::passing("the stream closed before its last event"))?;
        name_calls(&mut completion, body);
        Ok(completion)
    }
}

/// Gives an id to each call that has none of its own. It comes from the request, so a second run gets the same.
fn name_calls(completion: &mut Completion, body: &Body) {
    let calls = &mut completion.reply.calls;
    for at in 0..calls.len() {
        if calls[at].id.is_empty() || calls[..at].iter().any(|earlier| earlier.id == calls[at].id) {
            calls[at].id = format!("call_{}{at}", &blake3::hash(body.get().as_bytes()).to_hex()[..12]);
        }
    }
}
