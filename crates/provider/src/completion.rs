//! A whole reply, and its tokens.

use coppice_context::Reply;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Fault, Wire};

/// A server's whole answer to one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    /// What the model said.
    pub reply: Reply,
    /// What the server counted, if it said.
    pub usage: Option<Usage>,
    /// The server stopped it at a length limit or at a malformed call, so its calls may be
    /// incomplete.
    pub cut_short: bool,
}

impl Completion {
    /// A reply that we cut off. The server never got to report its usage, so that is estimated from
    /// the bytes.
    pub(crate) fn endless(opening: String, sent: usize, received: usize) -> Self {
        const BYTES_PER_TOKEN: usize = 4;
        let usage = Usage {
            input: sent / BYTES_PER_TOKEN,
            output: received / BYTES_PER_TOKEN,
            ..Usage::default()
        };
        Self {
            reply: Reply {
                text: opening,
                ..Reply::default()
            },
            usage: Some(usage),
            cut_short: true,
        }
    }
}

/// The tokens of one request, or the sum of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, cached or not.
    pub input: usize,
    /// The part of the input that was read from the cache.
    pub cache_read: usize,
    /// The part of the input that was written to it.
    pub cache_write: usize,
    /// What the model wrote, with its reasoning.
    pub output: usize,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
    }
}

/// Builds a completion from the events of one stream.
pub(crate) trait Decoder: Send {
    /// Takes the next event, and returns the visible text that it adds.
    fn feed<'a>(&mut self, event: &'a Value) -> Result<&'a str, Fault>;
    /// The thinking that an event shows.
    fn thinking<'a>(&self, event: &'a Value) -> &'a str;
    /// The reply, once the stream has ended.
    fn finish(self: Box<Self>, wire: &Wire) -> Result<Completion, Fault>;
}

/// About how many bytes of text, reasoning or calls an event of any API adds. A keep-alive adds
/// none.
pub(crate) fn content_size(event: &Value) -> usize {
    fn size(value: &Value) -> usize {
        let is_label = |key: &str| matches!(key, "role" | "type" | "format");
        match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(fields) => fields
                .iter()
                .filter(|(key, _)| !is_label(key))
                .map(|(_, field)| size(field))
                .sum(),
            _ => 0,
        }
    }
    // An item repeats its deltas, or holds encrypted data of any size, so it counts only as a sign
    // of progress.
    const ITEM: usize = 100;
    let opens_item = event["item"].is_object() || event["content_block"].is_object();
    size(&event["choices"][0]["delta"]) + size(&event["delta"]) + if opens_item { ITEM } else { 0 }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_default() as usize
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to a string field.
pub(crate) fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}
