//! How release 0.1.0 wrote requests. Its logs hold only their hashes, so this must never change.

mod chat;
mod messages;
mod responses;

use std::collections::HashMap;

use coppice_context::{Call, Image, Reasoning, Shown, ToolSpec};
use coppice_provider::Api;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Dialect {
    output_field: Option<String>,
    cache_key: bool,
    pub cache_marks: bool,
    adaptive_thinking: bool,
    no_encrypted_reasoning: bool,
    reasoning_filler: Option<String>,
    signature_filler: bool,
    short_call_ids: bool,
    reply_after_results: bool,
    no_stream_options: bool,
}

#[derive(Clone, Deserialize)]
pub struct Wire {
    pub api: Api,
    provider: String,
    pub model: String,
    pub dialect: Dialect,
    effort: Option<String>,
    max_output: usize,
}

pub struct Prompt<'a> {
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Shown<'a>],
    pub marks: &'a [usize],
    pub cache_key: &'a str,
}

impl Prompt<'_> {
    fn is_marked(&self, at: usize) -> bool {
        at == 0 || self.marks.contains(&at)
    }
}

impl Wire {
    pub fn body(&self, prompt: &Prompt) -> String {
        let body = match self.api {
            Api::Chat => serde_json::to_string(&chat::body(self, prompt)),
            Api::Responses => serde_json::to_string(&responses::body(self, prompt)),
            Api::Messages => serde_json::to_string(&messages::body(self, prompt)),
        };
        body.expect("every key is a string")
    }

    /// The optional fields that Chat Completions and Responses share.
    fn add_options(&self, body: &mut Value, prompt: &Prompt) {
        if let Some(field) = &self.dialect.output_field {
            body[field] = self.max_output.into();
        }
        if self.dialect.cache_key {
            body["prompt_cache_key"] = prompt.cache_key.into();
        }
    }

    /// Tags reasoning data, which only its maker can read.
    pub fn origin(&self) -> String {
        format!("{}:{}/{}", self.api, self.provider, self.model)
    }

    fn own<'a>(&self, reasoning: Option<&'a Reasoning>) -> Option<&'a Value> {
        reasoning
            .filter(|reasoning| reasoning.origin == self.origin())
            .map(|reasoning| &reasoning.data)
    }
}

/// Servers refuse a history with arguments that are not a JSON object. The call's result tells the
/// model of its slip.
fn arguments(call: &Call) -> &str {
    let is_object = serde_json::from_str::<&RawValue>(&call.arguments)
        .is_ok_and(|raw| raw.get().starts_with('{'));
    if is_object { &call.arguments } else { "{}" }
}

/// Servers refuse a history with a tool's name that is not a plain word, even one that their model
/// made up.
fn name(call: &Call) -> &str {
    let is_plain = (1..=64).contains(&call.name.len())
        && call
            .name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain { &call.name } else { "unknown" }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Call ids as this server takes them. Another provider's may be too long, oddly spelled, or used
/// twice.
struct CallIds {
    is_short: bool,
    is_strict: bool,
    uses: HashMap<String, usize>,
}

impl CallIds {
    pub fn new(wire: &Wire) -> Self {
        Self {
            is_short: wire.dialect.short_call_ids,
            is_strict: wire.api != Api::Chat,
            uses: HashMap::new(),
        }
    }

    pub fn of_call(&mut self, id: &str) -> String {
        if self.is_strict {
            *self.uses.entry(id.into()).or_default() += 1;
        }
        self.of_result(id)
    }

    pub fn of_result(&self, id: &str) -> String {
        const SHORT: usize = 9;
        const LONGEST: usize = 64;
        let uses = self.uses.get(id).copied().unwrap_or(1);
        let is_spelled_with = |others: &[u8]| {
            id.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
        };
        let fits = if self.is_short {
            id.len() == SHORT && is_spelled_with(b"")
        } else {
            id.len() <= LONGEST && (!self.is_strict || (uses == 1 && is_spelled_with(b"_-")))
        };
        if fits {
            id.into()
        } else {
            blake3::hash(format!("{id} {uses}").as_bytes()).to_hex()[..SHORT].into()
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Messages as plain text, as the summarizer was given them.
pub fn transcript(messages: &[Shown]) -> String {
    let mut text = String::from("<transcript>\n");
    for message in messages {
        let speaker = match message {
            Shown::System(_) => "system",
            Shown::User(_) => "user",
            Shown::Assistant { .. } => "agent",
            Shown::Result { .. } => "result",
        };
        text.extend(["## ", speaker, "\n", message.text(), "\n"]);
        if let Shown::Assistant { calls, .. } = message {
            text.extend(
                calls
                    .iter()
                    .flat_map(|call| ["calls ", &call.name, " ", &call.arguments, "\n"]),
            );
        }
    }
    text + "</transcript>"
}
