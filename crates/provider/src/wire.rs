//! How requests are written. Logs store a `Wire` and each request's hash, so its output must never change.

use std::{fmt, str::FromStr};

use coppice_context::{Call, Reasoning, Shown, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{chat, completion::Decoder};

/// The exact bytes of a request.
pub type Body = Box<RawValue>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Chat,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chat => "chat",
        })
    }
}

impl FromStr for Api {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Chat].into_iter().find(|api| api.to_string().eq_ignore_ascii_case(name)).ok_or("expected chat")
    }
}

/// Where a server departs from the common reading of its API. The default sends the fewest fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wire {
    pub api: Api,
    /// Empty for a bare URL.
    pub provider: String,
    pub model: String,
    pub dialect: Dialect,
    pub effort: Option<String>,
    pub max_output: usize,
}

/// What one request says.
pub struct Prompt<'a> {
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Shown<'a>],
    /// Messages after which a cache entry is wanted, besides the system prompt and the newest.
    pub marks: &'a [usize],
    /// The same for every request of a conversation.
    pub cache_key: &'a str,
}

impl Wire {
    pub fn body(&self, prompt: &Prompt) -> Body {
        let body = match self.api {
            Api::Chat => chat::body(self, prompt),
        };
        serde_json::value::to_raw_value(&body).expect("a JSON value serializes")
    }

    pub(crate) fn decoder(&self) -> Box<dyn Decoder> {
        match self.api {
            Api::Chat => Box::<chat::Stream>::default(),
        }
    }

    /// Tags reasoning data, which only its maker can read.
    pub(crate) fn origin(&self) -> String {
        format!("{}:{}/{}", self.api, self.provider, self.model)
    }

    pub(crate) fn own<'a>(&self, reasoning: Option<&'a Reasoning>) -> Option<&'a Value> {
        reasoning.filter(|reasoning| reasoning.origin == self.origin()).map(|reasoning| &reasoning.data)
    }
}

/// Servers refuse a history with arguments that are not a JSON object. The call's result tells the model of its slip.
pub(crate) fn arguments(call: &Call) -> &str {
    let is_object = serde_json::from_str::<&RawValue>(&call.arguments).is_ok_and(|raw| raw.get().starts_with('{'));
    if is_object { &call.arguments } else { "{}" }
}
