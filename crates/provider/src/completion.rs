//! A whole reply, and what it cost.

use coppice_context::{CachePrices, Reply};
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
    /// The server stopped it at a length limit or at a malformed call, so its calls may be incomplete.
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

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// For input that is neither read from the cache nor written to it.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input that is read from the cache.
    pub cache_read: f64,
    /// For input that is written to it.
    pub cache_write: f64,
}

impl Prices {
    /// Whether each of them is a number, and not below zero.
    pub fn are_valid(&self) -> bool {
        [self.input, self.output, self.cache_read, self.cache_write]
            .iter()
            .all(|price| price.is_finite() && *price >= 0.0)
    }

    /// What these tokens cost, in US dollars.
    pub fn cost(&self, usage: Usage) -> f64 {
        let uncached = usage
            .input
            .saturating_sub(usage.cache_read + usage.cache_write);
        let parts = [
            (uncached, self.input),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write),
            (usage.output, self.output),
        ];
        parts
            .iter()
            .map(|&(tokens, price)| tokens as f64 * price)
            .sum::<f64>()
            / 1e6
    }

    /// A free model still spends time on an uncached prompt, so it is treated like a common paid
    /// one.
    pub fn of_cache(&self) -> CachePrices {
        if self.input > 0.0 {
            CachePrices {
                read: self.cache_read / self.input,
                write: self.cache_write / self.input,
            }
        } else {
            CachePrices::default()
        }
    }
}

impl std::str::FromStr for Prices {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let price = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|price: &f64| price.is_finite() && *price >= 0.0)
        };
        match *list
            .split(',')
            .map(price)
            .collect::<Option<Vec<f64>>>()
            .unwrap_or_default()
        {
            [input, output] => Ok(Self {
                input,
                output,
                cache_read: input,
                cache_write: input,
            }),
            [input, output, cache_read] => Ok(Self {
                input,
                output,
                cache_read,
                cache_write: input,
            }),
            [input, output, cache_read, cache_write] => Ok(Self {
                input,
                output,
                cache_read,
                cache_write,
            }),
            _ => Err(
                "expected INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]] in dollars for a million tokens",
            ),
        }
    }
}

/// Builds a completion from the events of one stream.
pub(crate) trait Decoder: Send {
    /// Takes the next event, and returns the visible text that it adds.
    fn feed<'a>(&mut self, event: &'a Value) -> Result<&'a str, Fault>;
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
    // An item repeats its deltas, or holds encrypted data of any size, so it counts only as a step
    // forward.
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
