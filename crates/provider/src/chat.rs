//! Chat Completions.

use coppice_context::{Call, Reasoning, Reply, Shown, tokens};
use serde_json::{Map, Value, json};

use crate::{
    Completion, Fault, Prompt, Usage, Wire,
    completion::{Decoder, append, items, number, text},
    wire::arguments,
};

pub(crate) fn body(wire: &Wire, prompt: &Prompt) -> Value {
    let mut messages: Vec<Value> = Vec::with_capacity(prompt.messages.len());
    for shown in prompt.messages {
        match *shown {
            Shown::System(text) => say(&mut messages, "system", text),
            Shown::User(text) => say(&mut messages, "user", text),
            Shown::Assistant { text, calls, reasoning } => messages.push(assistant(text, calls, wire.own(reasoning))),
            Shown::Result { call_id, text, .. } => {
                messages.push(json!({"role": "tool", "tool_call_id": call_id, "content": text}));
            }
        }
    }
    let mut body = json!({"model": wire.model, "stream": true, "stream_options": {"include_usage": true}});
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    body["messages"] = messages.into();
    body
}

/// Many chat templates refuse two messages of one role in a row.
fn say(messages: &mut Vec<Value>, role: &str, text: &str) {
    match messages.last_mut().filter(|last| last["role"] == role) {
        Some(last) => append(&mut last["content"], &format!("\n\n{text}")),
        None => messages.push(json!({"role": role, "content": text})),
    }
}

fn assistant(text: &str, calls: &[Call], own: Option<&Value>) -> Value {
    let mut message = json!({"role": "assistant", "content": text});
    let own = own.unwrap_or(&Value::Null);
    for (field, value) in own["message"].as_object().into_iter().flatten() {
        message[field] = value.clone();
    }
    if !calls.is_empty() {
        let call = |call: &Call| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments(call)}});
        message["tool_calls"] = calls.iter().map(call).collect();
    }
    message
}

#[derive(Default)]
pub(crate) struct Stream {
    text: String,
    calls: Vec<(Option<u64>, Call)>,
    /// Reasoning fields of the message, which go back as they came.
    fields: Map<String, Value>,
    usage: Option<Usage>,
    finish_reason: Option<String>,
}

impl Stream {
    fn feed_call(&mut self, delta: &Value) {
        let (index, id) = (delta["index"].as_u64(), text(&delta["id"]));
        // Some servers give no index, or the same for every call; a new id always starts a new call.
        let is_same = |(known, call): &(Option<u64>, Call)| {
            (index.is_none() || *known == index) && (id.is_empty() || call.id.is_empty() || call.id == id)
        };
        let name = text(&delta["function"]["name"]);
        let starts_unnamed = index.is_none() && id.is_empty() && !name.is_empty();
        let at = self.calls.iter().rposition(is_same).filter(|_| !starts_unnamed).unwrap_or_else(|| {
            self.calls.push((index, Call::default()));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.name.is_empty() {
            call.name = name.into();
        }
        match &delta["function"]["arguments"] {
            Value::Null => {}
            Value::String(piece) => call.arguments += piece,
            whole => call.arguments = whole.to_string(),
        }
    }
}

impl Decoder for Stream {
    fn feed<'a>(&mut self, event: &'a Value) -> Result<&'a str, Fault> {
        let choice = &event["choices"][0];
        if !event["error"].is_null() || choice["finish_reason"] == "error" {
            return Err(Fault::from_event(event));
        }
        if let Some(usage) = [&event["usage"], &choice["usage"]].into_iter().find(|usage| usage.is_object()) {
            let details = &usage["prompt_tokens_details"];
            self.usage = Some(Usage {
                input: number(&usage["prompt_tokens"]),
                cache_read: number(&details["cached_tokens"]).max(number(&usage["cached_tokens"])),
                cache_write: number(&details["cache_write_tokens"]),
                output: number(&usage["completion_tokens"]),
            });
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.into());
        }
        let delta = &choice["delta"];
        for field in ["reasoning_content", "reasoning"] {
            if let Some(piece) = delta[field].as_str() {
                append(self.fields.entry(field).or_insert(Value::Null), piece);
            }
        }
        items(&delta["tool_calls"]).iter().for_each(|call| self.feed_call(call));
        let piece = delta["content"].as_str().unwrap_or_else(|| text(&delta["refusal"]));
        self.text += piece;
        Ok(piece)
    }

    fn finish(self: Box<Self>, wire: &Wire) -> Option<Completion> {
        let cut_short = matches!(self.finish_reason?.as_str(), "length" | "model_length" | "content_filter");
        let reasoning = (!self.fields.is_empty()).then(|| Reasoning {
            origin: wire.origin(),
            tokens: self.fields.values().map(|value| tokens::count(text(value))).sum(),
            data: json!({"message": self.fields}),
        });
        let calls = self.calls.into_iter().map(|(_, call)| call).collect();
        Some(Completion { reply: Reply { text: self.text, calls, reasoning }, usage: self.usage, cut_short })
    }
}
