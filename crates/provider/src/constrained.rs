//! Tool calls as constrained output, for a model that cannot make them by itself.
//!
//! The request has no `tools`. Its `response_format` lets the server generate only one JSON object,
//! which is a call. Earlier calls are shown in that form too, so this needs no support for tools in
//! the model's chat template.

use std::collections::VecDeque;

use coppice_context::{Call, Reasoning, Reply, Shown};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Prompt, Wire,
    wire::{arguments, data_url, name},
};

/// The stand-in tool for a reply that is only text. Its one argument is `text`.
pub const ANSWER: &str = "answer";
const LONGEST_THOUGHT: usize = 400;

/// The schema of a reply: a short thought, then a call of one of these tools, each with the schema
/// of its arguments.
pub fn reply_schema<'a>(tools: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let call = |(name, arguments): (&str, Value)| {
        json!({
            "type": "object",
            "properties": {
                "thought": {"type": "string", "maxLength": LONGEST_THOUGHT},
                "name": {"const": name},
                "arguments": arguments,
            },
            "required": ["thought", "name", "arguments"],
            "additionalProperties": false,
        })
    };
    json!({"anyOf": tools.into_iter().map(call).collect::<Vec<_>>()})
}

/// A Chat Completions request. Thoughts are not sent back: a small model copies its last one, and
/// repeats its call.
pub(crate) fn body(wire: &Wire, prompt: &Prompt, schema: &Value) -> Value {
    let mut messages = Vec::new();
    let mut waiting: VecDeque<&Call> = VecDeque::new();
    for shown in prompt.messages {
        match *shown {
            Shown::System(text) => say(&mut messages, "system", text),
            Shown::User(text) => say(&mut messages, "user", text),
            Shown::Assistant {
                text, calls: [], ..
            } => {
                say(
                    &mut messages,
                    "assistant",
                    &written(ANSWER, &json!({"text": text}).to_string()),
                );
            }
            Shown::Assistant { calls, .. } => waiting = calls.iter().collect(),
            Shown::Result { text, image, .. } => {
                if let Some(call) = waiting.pop_front() {
                    say(
                        &mut messages,
                        "assistant",
                        &written(name(call), arguments(call)),
                    );
                }
                match image {
                    None => say(&mut messages, "user", text),
                    Some(image) => messages.push(json!({"role": "user", "content": [
                        {"type": "text", "text": text},
                        {"type": "image_url", "image_url": {"url": data_url(image)}},
                    ]})),
                }
            }
        }
    }
    let mut body = crate::chat::options(wire, prompt);
    body["response_format"] =
        json!({"type": "json_schema", "json_schema": {"name": "call", "schema": schema}});
    // Local servers sample at 0.8 or 1, Ollama whatever the model says, and a small model then
    // wanders.
    body["temperature"] = 0.into();
    if let Some(seed) = prompt.seed {
        body["temperature"] = 0.8.into();
        body["seed"] = seed.into();
    }
    body["messages"] = messages.into();
    body
}

fn written(name: &str, arguments: &str) -> String {
    format!(r#"{{"name": "{name}", "arguments": {arguments}}}"#)
}

/// Many chat templates refuse two messages of one role in a row, so they are joined.
fn say(messages: &mut Vec<Value>, role: &str, text: &str) {
    match messages
        .last_mut()
        .filter(|last| last["role"] == role)
        .map(|last| &mut last["content"])
    {
        Some(Value::String(earlier)) => earlier.extend(["\n\n", text]),
        Some(Value::Array(parts)) => parts.push(json!({"type": "text", "text": text})),
        _ => messages.push(json!({"role": role, "content": text})),
    }
}

/// The call or the answer that a constrained reply holds. One from a server that ignored the schema
/// stays as it is.
pub fn decode(reply: Reply, origin: &str, call_id: String) -> Reply {
    #[derive(Deserialize)]
    struct Written<'a> {
        #[serde(default)]
        thought: String,
        name: String,
        #[serde(borrow)]
        arguments: &'a serde_json::value::RawValue,
    }
    let Ok(Written {
        thought,
        name,
        arguments,
    }) = serde_json::from_str(&reply.text)
    else {
        return reply;
    };
    let reasoning = Some(Reasoning {
        origin: origin.into(),
        data: json!({"thought": thought}),
        tokens: 0,
    });
    let arguments = arguments.get();
    if name == ANSWER {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        return Reply {
            text: arguments["text"].as_str().unwrap_or_default().into(),
            calls: Vec::new(),
            reasoning,
        };
    }
    Reply {
        text: String::new(),
        calls: vec![Call {
            id: call_id,
            name,
            arguments: arguments.into(),
        }],
        reasoning,
    }
}
