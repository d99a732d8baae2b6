//! The one way by which an event reaches a front end. It masks each event.

use std::sync::Arc;

use coppice_workspace::{Maskable, Secrets, Source};
use tokio::sync::mpsc;

use super::{Event, PermissionRequest, Preview, Response};
use crate::{Ending, Error, UsageError};

/// Where events go. Without a listener they are dropped.
#[derive(Clone, Default)]
pub(crate) struct EventSink(Option<(mpsc::UnboundedSender<Event>, Arc<Secrets>)>);

impl EventSink {
    pub fn new(sender: mpsc::UnboundedSender<Event>, secrets: Arc<Secrets>) -> Self {
        Self(Some((sender, secrets)))
    }

    pub fn send(&self, mut event: Event) {
        let Some((sender, secrets)) = &self.0 else {
            return;
        };
        match &mut event {
            Event::Idle {
                response: Err(error),
                ..
            } => mask_error(error, secrets),
            Event::Permission(PermissionRequest {
                preview: Some(Preview::Diff(diff)),
                ..
            }) => {
                // The user must see the new values that they are asked to allow.
                *diff = secrets
                    .mask(std::mem::take(diff), Source::Output(""))
                    .into_inner();
            }
            _ => {}
        }
        let event = secrets.mask(event, Source::Words);
        // A front end that has gone is noticed by its closed end of the operations.
        sender.send(event.into_inner()).ok();
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.send(Event::Notice { text: text.into() });
    }

    /// Starts a text that arrives in pieces, each of which is sent as an `event`.
    pub fn stream(&self, event: fn(String) -> Event) -> Stream<'_> {
        Stream {
            sink: self,
            event,
            held: String::new(),
        }
    }
}

/// A text that arrives in pieces. One that may stop in the middle of a secret waits for the next.
pub(crate) struct Stream<'a> {
    sink: &'a EventSink,
    event: fn(String) -> Event,
    held: String,
}

impl Stream<'_> {
    pub fn push(&mut self, piece: &str) {
        if let Some((_, secrets)) = &self.sink.0 {
            self.held += piece;
            let complete = secrets.take_complete(&mut self.held);
            self.send(complete);
        }
    }

    /// Sends what is left, once the text has ended.
    pub fn finish(&mut self) {
        let rest = std::mem::take(&mut self.held);
        self.send(rest);
    }

    /// Drops what is left of a text that has broken off.
    pub fn abandon(&mut self) {
        self.held.clear();
    }

    fn send(&self, text: String) {
        if !text.is_empty() {
            self.sink.send((self.event)(text));
        }
    }
}

/// An error keeps its type unless its message holds a secret.
fn mask_error(error: &mut Error, secrets: &Secrets) {
    let message = error.to_string();
    let masked = secrets.mask(message.clone(), Source::Words).into_inner();
    if masked != message {
        *error = if error.is_refusal() {
            UsageError::Invalid(masked).into()
        } else {
            Error::Masked(masked)
        };
    }
}

impl Maskable for Event {
    fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Started { title: text, .. }
            | Self::Retry { reason: text, .. }
            | Self::Reply { text, .. }
            | Self::Constrained { reason: text }
            | Self::Notice { text }
            | Self::Text(text)
            | Self::Thinking(text)
            | Self::Printed { tail: text, .. }
            | Self::Skipped(text)
            | Self::Steered(text) => vec![text],
            Self::Ended { title, summary, .. } => vec![title, summary],
            Self::Call {
                label,
                arguments,
                normalized,
                ..
            } => vec![label, arguments, normalized],
            Self::Result {
                label,
                text,
                diff,
                verdict,
                ..
            } => [label, text]
                .into_iter()
                .chain(diff)
                .chain(verdict)
                .collect(),
            Self::Check {
                command: text,
                failure,
            }
            | Self::Commit {
                message: text,
                failure,
                ..
            } => [text].into_iter().chain(failure).collect(),
            Self::Permission(request) => {
                let mut texts = vec![&mut request.subject, &mut request.denial.what];
                if let Some(Preview::Arguments(text)) = &mut request.preview {
                    texts.push(text);
                }
                texts
            }
            Self::Question { question, .. } => [&mut question.text]
                .into_iter()
                .chain(&mut question.choices)
                .collect(),
            Self::Idle { response, .. } => match response {
                Ok(
                    Response::Ended(Ending::NeedsPerson(text) | Ending::CheckFailed(text))
                    | Response::Rewound(text)
                    | Response::Diff(Some(text))
                    | Response::UndoPreview(Some(text)),
                ) => vec![text],
                _ => Vec::new(),
            },
            // Edits and reports of phases are copied from the logs, which are masked.
            Self::Context(_) | Self::Phases(_) | Self::Request { .. } | Self::Mode(_) => Vec::new(),
        }
    }
}
