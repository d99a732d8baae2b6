//! Sends a request until there is a whole reply, or no point in trying again.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use futures_util::{StreamExt, future::BoxFuture};

use crate::{
    Body, Completion, Endpoint, Fault, FaultKind, Model, ModelInfo, Patience, Prices, Prompt,
    StreamUpdate, Updates, Wire, completion::content_size, retry::Retries, transport::Transport,
    wire::has_image,
};

/// Real text averages about four.
const MOST_BYTES_PER_TOKEN: usize = 8;
const LONGEST_REPLY: Duration = Duration::from_secs(60 * 60);
/// How much of an endless reply is kept, so that the model can see where it went wrong.
const KEPT_OF_ENDLESS: usize = 1_000;

/// Timers stand still while a laptop sleeps, so a wait looks at the wall clock this often.
const CLOCK_PERIOD: Duration = Duration::from_secs(5);

/// A model behind an HTTP API.
pub struct Client {
    transport: Transport,
    wire: Wire,
    info: ModelInfo,
    patience: Patience,
    stall: Duration,
    has_answered: AtomicBool,
    /// When the server may be asked again, and why not before. Its limits are the account's, so
    /// every request waits.
    hold: Mutex<Option<(SystemTime, Fault)>>,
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
    /// Nothing is sent yet.
    pub fn new(
        endpoint: &Endpoint,
        wire: Wire,
        window: usize,
        prices: Option<Prices>,
        patience: Patience,
    ) -> Result<Self, Fault> {
        Ok(Self {
            transport: Transport::new(endpoint, wire.api)?,
            info: wire.info(window, prices),
            wire,
            patience,
            stall: endpoint.stall,
            has_answered: AtomicBool::new(false),
            hold: Mutex::default(),
        })
    }

    async fn send(&self, body: &Body, report: Updates<'_>) -> Result<Completion, Fault> {
        let mut retries = Retries::new(self.patience);
        let mut first_failure = None;
        loop {
            let fault = match self.held_back() {
                Some(fault) => fault,
                None => match self.attempt(body, report).await {
                    Ok(completion) => {
                        self.has_answered.store(true, Ordering::Relaxed);
                        return Ok(completion);
                    }
                    Err(fault) if has_image(body) => self.note(fault),
                    Err(fault) => self.note(fault.without_image()),
                },
            };
            let elapsed = first_failure.get_or_insert_with(Instant::now).elapsed();
            let has_answered = self.has_answered.load(Ordering::Relaxed);
            let wait = match retries.after(fault.kind, elapsed, has_answered) {
                Ok(wait) => wait,
                Err(kind) => return Err(Fault { kind, ..fault }),
            };
            let until = SystemTime::now() + wait;
            report(StreamUpdate::Retry {
                fault: &fault,
                wait,
            });
            while let Ok(left) = until.duration_since(SystemTime::now()) {
                tokio::time::sleep(left.min(CLOCK_PERIOD)).await;
            }
        }
    }

    /// Keeps what a fault says about the server, for other requests.
    fn note(&self, fault: Fault) -> Fault {
        if fault.kind != FaultKind::Unreachable {
            self.has_answered.store(true, Ordering::Relaxed);
        }
        if let FaultKind::Passing {
            retry_after: Some(wait),
        } = fault.kind
        {
            let until = SystemTime::now() + wait;
            let mut hold = self.hold();
            hold.take_if(|(known, _)| *known < until);
            hold.get_or_insert_with(|| (until, fault.clone()));
        }
        fault
    }

    /// The fault that the server would give, if it has asked to be left alone for now.
    fn held_back(&self) -> Option<Fault> {
        let (until, fault) = self.hold().clone()?;
        let retry_after = Some(until.duration_since(SystemTime::now()).ok()?);
        Some(Fault {
            kind: FaultKind::Passing { retry_after },
            ..fault
        })
    }

    fn hold(&self) -> MutexGuard<'_, Option<(SystemTime, Fault)>> {
        self.hold.lock().unwrap_or_else(PoisonError::into_inner)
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
