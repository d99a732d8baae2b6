//! Sends a request until there is a whole reply, or no point in trying again.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::StreamExt;

use crate::{Body, Completion, Endpoint, Fault, FaultKind, Wire, retry, transport::Transport};

/// What happens while a reply is awaited.
pub enum Progress<'a> {
    Text(&'a str),
    /// The text so far is void.
    Retry {
        fault: &'a Fault,
        wait: Duration,
    },
}

pub struct Client {
    transport: Transport,
    wire: Wire,
    patience: Duration,
    has_answered: Cell<bool>,
}

impl Client {
    /// `patience` is the longest outage to ride out.
    pub fn new(endpoint: &Endpoint, wire: Wire, patience: Duration) -> Result<Self, Fault> {
        Ok(Self { transport: Transport::new(endpoint, wire.api)?, wire, patience, has_answered: Cell::new(false) })
    }

    pub async fn complete(&self, body: &Body, mut report: impl FnMut(Progress)) -> Result<Completion, Fault> {
        let (mut failures, mut first_failure) = (0, None);
        loop {
            let outcome = self.attempt(body, &mut report).await;
            if !outcome.as_ref().is_err_and(|fault| fault.kind == FaultKind::Unreachable) {
                self.has_answered.set(true);
            }
            let Err(fault) = outcome else { return outcome };
            failures += 1;
            let left = self.patience.saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
            let Some(wait) = retry::wait(fault.kind, failures, left, self.has_answered.get()) else {
                return Err(fault);
            };
            report(Progress::Retry { fault: &fault, wait });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&self, body: &Body, report: &mut impl FnMut(Progress)) -> Result<Completion, Fault> {
        let mut decoder = self.wire.decoder();
        let mut events = self.transport.events(body).await?;
        while let Some(event) = events.next().await {
            match decoder.feed(&event?)? {
                "" => {}
                text => report(Progress::Text(text)),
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
