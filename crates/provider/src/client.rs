//! Sends a request until there is a whole reply, or no point in trying again.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::BoxFuture};

use crate::{
    Body, Completion, Endpoint, Fault, FaultKind, Model, ModelInfo, Prices, Prompt, StreamUpdate,
    Updates, Wire, completion::content_size, retry, transport::Transport, wire::has_image,
};

/// Real text averages about four.
const MOST_BYTES_PER_TOKEN: usize = 8;
const LONGEST_REPLY: Duration = Duration::from_secs(60 * 60);
/// How much of an endless reply is kept, so that the model can see where it went wrong.
const KEPT_OF_ENDLESS: usize = 1_000;

/// A model behind an HTTP API.
pub struct Client {
    transport: Transport,
    wire: Wire,
    info: ModelInfo,
    patience: Duration,
    stall: Duration,
    has_answered: AtomicBool,
    /// When the server may be asked again. Its limits are the account's, so every request waits.
    not_before: Mutex<Instant>,
}

impl Model for Client {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn encode(&self, prompt: &Prompt) -> Body {
        self.wire.body(prompt)
    }

    fn complete<'a>(
        &'a self,
        body: &'a Body,
        updates: Updates<'a>,
    ) -> BoxFuture<'a, Result<Completion, Fault>> {
        Box::pin(self.send(body, updates))
    }
}

impl Client {
    /// `patience` is the longest outage to ride out.
    pub fn new(
        endpoint: &Endpoint,
        wire: Wire,
        window: usize,
        prices: Option<Prices>,
        patience: Duration,
    ) -> Result<Self, Fault> {
        Ok(Self {
            transport: Transport::new(endpoint, wire.api)?,
            info: wire.info(window, prices),
            wire,
            patience,
            stall: endpoint.stall,
            has_answered: AtomicBool::new(false),
            not_before: Mutex::new(Instant::now()),
        })
    }

    async fn send(&self, body: &Body, report: Updates<'_>) -> Result<Completion, Fault> {
        let mut failures = 0;
        let mut last_kind = None;
        let mut first_failure = None;
        loop {
            self.wait_to_send(Duration::ZERO).await;
            let outcome = self.attempt(body, report).await;
            if !outcome
                .as_ref()
                .is_err_and(|fault| fault.kind == FaultKind::Unreachable)
            {
                self.has_answered.store(true, Ordering::Relaxed);
            }
            let fault = match outcome {
                Ok(completion) => return Ok(completion),
                Err(fault) if has_image(body) => fault,
                Err(fault) => fault.without_image(),
            };
            // Each kind of fault has its own count of tries.
            let kind = Some(std::mem::discriminant(&fault.kind));
            failures = if kind == last_kind { failures + 1 } else { 1 };
            last_kind = kind;
            let left = self
                .patience
                .saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
            let Some(wait) = retry::wait(
                fault.kind,
                failures,
                left,
                self.has_answered.load(Ordering::Relaxed),
            ) else {
                return Err(fault);
            };
            report(StreamUpdate::Retry {
                fault: &fault,
                wait,
            });
            self.wait_to_send(wait).await;
        }
    }

    /// Holds back all requests for at least this long, and waits with them.
    async fn wait_to_send(&self, wait: Duration) {
        let now = Instant::now();
        let until = {
            let mut not_before = self
                .not_before
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            *not_before = (now + wait).max(*not_before);
            *not_before
        };
        // Even a sleep of no length takes a tick of the timer.
        if until > now {
            tokio::time::sleep_until(until.into()).await;
        }
    }

    async fn attempt(&self, body: &Body, report: Updates<'_>) -> Result<Completion, Fault> {
        let mut decoder = self.wire.decoder();
        let mut events = self.transport.events(body).await?;
        // Keep-alives show that the server lives while the model thinks, so they earn more time
        // than silence does.
        let longest_idle = self.stall.saturating_mul(2);
        let longest = LONGEST_REPLY.max(self.stall.saturating_mul(4));
        let started = Instant::now();
        let mut last_content = started;
        let mut received = 0;
        let mut opening = String::new();
        loop {
            let left = longest_idle.saturating_sub(last_content.elapsed());
            let event = match tokio::time::timeout(left, events.next()).await {
                Ok(None) => break,
                Ok(Some(event)) if !left.is_zero() => event?,
                _ => {
                    let message = format!(
                        "the server sent only keep-alives for {} s",
                        longest_idle.as_secs()
                    );
                    return Err(Fault {
                        kind: FaultKind::Idle,
                        message,
                    });
                }
            };
            let text = decoder.feed(&event)?;
            let thinking = decoder.thinking(&event);
            if !thinking.is_empty() {
                report(StreamUpdate::Thinking(thinking));
            }
            if !text.is_empty() {
                report(StreamUpdate::Text(text));
                opening += &text
                    [..text.floor_char_boundary(KEPT_OF_ENDLESS.saturating_sub(opening.len()))];
            }
            let added = content_size(&event).max(text.len());
            if added > 0 {
                received += added;
                last_content = Instant::now();
            }
            if received > self.info.window.saturating_mul(MOST_BYTES_PER_TOKEN)
                || started.elapsed() > longest
            {
                return Ok(Completion::endless(opening, body.get().len(), received));
            }
        }
        let mut completion = decoder.finish(&self.wire)?;
        name_calls(&mut completion, body);
        Ok(completion)
    }
}

/// Gives an id to each call that has none of its own. It comes from the request, so a second run
/// gets the same.
fn name_calls(completion: &mut Completion, body: &Body) {
    let calls = &mut completion.reply.calls;
    for at in 0..calls.len() {
        if calls[at].id.is_empty() || calls[..at].iter().any(|earlier| earlier.id == calls[at].id) {
            calls[at].id = format!(
                "call_{}{at}",
                &blake3::hash(body.get().as_bytes()).to_hex()[..12]
            );
        }
    }
}
