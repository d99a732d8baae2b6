//! How requests are written. Logs hold the bytes that were sent, so this is free to change.

use std::collections::HashMap;

use coppice_context::{Call, Image, Reasoning, Shown, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::{ModelInfo, Prices, chat, completion::Decoder, constrained, messages, responses};

/// The exact bytes of a request.
pub type Body = Box<RawValue>;

/// The three HTTP APIs that nearly every provider speaks one of.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Api {
    /// OpenAI's Chat Completions.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

/// Where a server departs from the common reading of its API. The default sends the fewest fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    /// The field that limits the reply's length. Without one, the server's own limit holds.
    pub output_field: Option<String>,
    /// Send `prompt_cache_key`.
    pub cache_key: bool,
    /// Mark cache breakpoints. Messages always does.
    pub cache_marks: bool,
    /// Reasoning is void once anything before it is edited.
    pub bound_reasoning: bool,
    /// For how many seconds the provider keeps an unused cache entry, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_life_s: Option<u64>,
    /// Ask Messages for adaptive thinking.
    pub adaptive_thinking: bool,
    /// The model cannot return its reasoning on Responses.
    pub no_encrypted_reasoning: bool,
    /// The `reasoning_content` of a reply that has none of its own.
    pub reasoning_filler: Option<String>,
    /// Give Gemini's stand-in signature to calls that it did not make.
    pub signature_filler: bool,
    /// Call ids are nine letters or digits.
    pub short_call_ids: bool,
    /// A user message cannot follow a tool result directly.
    pub reply_after_results: bool,
    /// Tools' schemas must keep to Moonshot's part of JSON Schema.
    pub strict_schemas: bool,
    /// The server refuses `stream_options`.
    pub no_stream_options: bool,
    /// How the model makes its calls. Without it, `auto` on a local server and `native` on any
    /// other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<ToolCalls>,
}

/// How a model makes its calls.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum ToolCalls {
    /// Natively, until it shows that it cannot.
    Auto,
    /// Through the API's own tool calls.
    Native,
    /// The model makes its calls as [constrained output](crate::constrained).
    Constrained,
}

/// Everything that decides the bytes of a request, besides its [`Prompt`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wire {
    /// The API.
    pub api: Api,
    /// Empty for a bare URL.
    pub provider: String,
    /// The model's name, as the server knows it.
    pub model: String,
    /// How the server departs from the API.
    pub dialect: Dialect,
    /// The reasoning effort to ask for.
    pub effort: Option<String>,
    /// The most tokens that a reply may have.
    pub max_output: usize,
}

/// What one request says.
pub struct Prompt<'a> {
    /// What the model may call.
    pub tools: &'a [ToolSpec],
    /// The history, as the model is to see it.
    pub messages: &'a [Shown<'a>],
    /// Messages after which a cache entry is wanted, besides the system prompt and the newest.
    pub marks: &'a [usize],
    /// The key for the provider's prompt cache, which all requests of a conversation share.
    pub cache_key: &'a str,
    /// The JSON schema that the reply must follow. With one, the API's own tools are not used.
    pub schema: Option<&'a Value>,
    /// With a schema, the likeliest reply is asked for, unless this gives a seed to sample with.
    pub seed: Option<usize>,
}

impl Prompt<'_> {
    /// Whether a cache entry is wanted after this message: it is the system prompt, or one of the
    /// marks.
    pub(crate) fn is_marked(&self, at: usize) -> bool {
        at == 0 || self.marks.contains(&at)
    }
}

impl Wire {
    /// The bytes of a request. The same prompt always gives the same bytes.
    pub fn body(&self, prompt: &Prompt) -> Body {
        let body = match self.api {
            Api::Chat if let Some(schema) = prompt.schema => {
                to_raw_value(&constrained::body(self, prompt, schema))
            }
            Api::Chat => to_raw_value(&chat::body(self, prompt)),
            Api::Responses => to_raw_value(&responses::body(self, prompt)),
            Api::Messages => to_raw_value(&messages::body(self, prompt)),
        };
        body.expect("every key is a string")
    }

    /// What a run must know of the model behind this wire.
    pub fn info(&self, window: usize, prices: Option<Prices>) -> ModelInfo {
        // Output is constrained only on Chat Completions, which every local server has.
        let tool_calls = self.dialect.tool_calls.filter(|_| self.api == Api::Chat);
        ModelInfo {
            name: self.model.clone(),
            origin: self.origin(),
            window,
            prices,
            bound_reasoning: self.dialect.bound_reasoning,
            cache_life_s: self.dialect.cache_life_s,
            marks_cache: self.api == Api::Messages || self.dialect.cache_marks,
            tool_calls: tool_calls.unwrap_or(ToolCalls::Native),
        }
    }

    pub(crate) fn decoder(&self) -> Box<dyn Decoder> {
        match self.api {
            Api::Chat => Box::<chat::Stream>::default(),
            Api::Responses => Box::<responses::Stream>::default(),
            Api::Messages => Box::<messages::Stream>::default(),
        }
    }

    /// The optional fields that Chat Completions and Responses share.
    pub(crate) fn add_options(&self, body: &mut Value, prompt: &Prompt) {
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

    pub(crate) fn own<'a>(&self, reasoning: Option<&'a Reasoning>) -> Option<&'a Value> {
        reasoning
            .filter(|reasoning| reasoning.origin == self.origin())
            .map(|reasoning| &reasoning.data)
    }
}

/// Servers refuse a history with arguments that are not a JSON object. The call's result tells the
/// model of its slip.
pub(crate) fn arguments(call: &Call) -> &str {
    let is_object = serde_json::from_str::<&RawValue>(&call.arguments)
        .is_ok_and(|raw| raw.get().starts_with('{'));
    if is_object { &call.arguments } else { "{}" }
}

/// Servers refuse a history with a tool's name that is not a plain word, even one that their model
/// made up.
pub(crate) fn name(call: &Call) -> &str {
    let is_plain = (1..=64).contains(&call.name.len())
        && call
            .name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain { &call.name } else { "unknown" }
}

/// Whether a request of any API holds a picture. Inside a text, these quotes would be escaped.
pub(crate) fn has_image(body: &Body) -> bool {
    [r#""image_url":"#, r#""type":"image""#]
        .iter()
        .any(|mark| body.get().contains(mark))
}

pub(crate) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Call ids as this server takes them. Another provider's may be too long, oddly spelled, or used
/// twice.
pub(crate) struct CallIds {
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
