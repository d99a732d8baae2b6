//! Chat Completions.

use coppice_context::{Call, Reasoning, Reply, Shown, tokens};
use serde_json::{Map, Value, json};

use crate::{
    Completion, Fault, Prompt, Usage, Wire,
    completion::{Decoder, append, items, number, text},
    wire::{CallIds, arguments, data_url, name},
};

pub(crate) fn body(wire: &Wire, prompt: &Prompt) -> Value {
    let mut history = History { wire, messages: Vec::with_capacity(prompt.messages.len()), ids: CallIds::new(wire) };
    let mut images = Vec::new();
    for (at, shown) in prompt.messages.iter().enumerate() {
        match *shown {
            Shown::System(text) => history.say("system", text),
            Shown::User(text) => history.say("user", text),
            Shown::Assistant { text, calls, reasoning } => history.reply(text, calls, wire.own(reasoning)),
            Shown::Result { call_id, text, image, .. } => {
                let id = history.ids.of_result(call_id);
                history.messages.push(json!({"role": "tool", "tool_call_id": id, "content": text}));
                images.extend(image);
            }
        }
        let next = prompt.messages.get(at + 1);
        // A tool message cannot hold a picture, and nothing may come between the results of one turn.
        if !matches!(next, Some(Shown::Result { .. })) {
            for image in images.drain(..) {
                history.say("user", "[the image that was read]");
                history.parts().push(json!({"type": "image_url", "image_url": {"url": data_url(image)}}));
            }
        }
        let wants_mark = wire.dialect.cache_marks && (prompt.is_marked(at) || next.is_none());
        if let Some(part) = (wants_mark && !shown.text().is_empty()).then(|| history.parts().last_mut()).flatten() {
            part["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    let mut body = json!({"model": wire.model, "stream": true});
    if !wire.dialect.no_stream_options {
        body["stream_options"] = json!({"include_usage": true});
    }
    if let Some(effort) = &wire.effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    wire.add_options(&mut body, prompt);
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    body["messages"] = history.messages.into();
    body
}

struct History<'a> {
    wire: &'a Wire,
    messages: Vec<Value>,
    ids: CallIds,
}

impl History<'_> {
    /// Many chat templates refuse two messages of one role in a row, so they are joined.
    fn say(&mut self, role: &str, said: &str) {
        if self.wire.dialect.reply_after_results && self.messages.last().is_some_and(|last| last["role"] == "tool") {
            self.reply("(continuing)", &[], None);
        }
        let is_in_parts = self.wire.dialect.cache_marks;
        match self.messages.last_mut().filter(|last| last["role"] == role).map(|last| &mut last["content"]) {
            None => self.messages.push(json!({"role": role, "content": said})),
            Some(Value::String(earlier)) if !is_in_parts => earlier.extend(["\n\n", said]),
            Some(_) => self.parts().push(json!({"type": "text", "text": said})),
        }
    }

    /// The last message's content, turned into a list if it was plain text.
    fn parts(&mut self) -> &mut Vec<Value> {
        let content = &mut self.messages.last_mut().expect("a message was just added")["content"];
        if content.is_string() {
            *content = json!([{"type": "text", "text": content.take()}]);
        }
        content.as_array_mut().expect("content is text or a list")
    }

    fn reply(&mut self, said: &str, calls: &[Call], own: Option<&Value>) {
        let (dialect, own) = (&self.wire.dialect, own.unwrap_or(&Value::Null));
        let mut message = json!({"role": "assistant", "content": said});
        for (field, value) in own["message"].as_object().into_iter().flatten() {
            message[field] = value.clone();
        }
        if let Some(filler) =
            dialect.reasoning_filler.as_deref().filter(|_| text(&message["reasoning_content"]).is_empty())
        {
            message["reasoning_content"] = filler.into();
        }
        let calls = calls.iter().enumerate().map(|(at, call)| {
            let mut written = json!({"id": self.ids.of_call(&call.id), "type": "function"});
            written["function"] = json!({"name": name(call), "arguments": arguments(call)});
            if !own["calls"][at].is_null() {
                written["extra_content"] = own["calls"][at].clone();
            } else if dialect.signature_filler && at == 0 {
                written["extra_content"] = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
            }
            written
        });
        if calls.len() > 0 {
            message["tool_calls"] = calls.collect();
        }
        self.messages.push(message);
    }
}

#[derive(Default)]
pub(crate) struct Stream {
    text: String,
    calls: Vec<(Option<u64>, Call)>,
    /// What came with each call besides its own fields, such as Gemini's signature.
    extras: Vec<Value>,
    /// Reasoning fields of the message, which go back as they came.
    fields: Map<String, Value>,
    usage: Option<Usage>,
    finish_reason: Option<String>,
}

impl Stream {
    /// OpenRouter streams each signed block in pieces, and takes it back only whole.
    fn feed_detail(&mut self, piece: &Value) {
        let Some(details) = self.fields.entry("reasoning_details").or_insert(json!([])).as_array_mut() else { return };
        let continues = |last: &&mut Value| {
            last["type"] == piece["type"] && last["index"] == piece["index"] && piece["type"] != "reasoning.encrypted"
        };
        let Some(last) = details.last_mut().filter(continues) else { return details.push(piece.clone()) };
        for (field, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match field.as_str() {
                "text" | "summary" | "signature" => append(&mut last[field], text(value)),
                _ => last[field] = value.clone(),
            }
        }
    }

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
            self.extras.push(Value::Null);
            self.calls.len() - 1
        });
        if !delta["extra_content"].is_null() {
            self.extras[at] = delta["extra_content"].clone();
        }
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
                cache_read: number(&details["cached_tokens"])
                    .max(number(&usage["cached_tokens"]))
                    .max(number(&usage["prompt_cache_hit_tokens"])),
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
        items(&delta["reasoning_details"])
            .iter()
            .filter(|piece| piece.is_object())
            .for_each(|piece| self.feed_detail(piece));
        items(&delta["tool_calls"]).iter().for_each(|call| self.feed_call(call));
        // Mistral's reasoning models send a list of typed chunks.
        let chunk = || items(&delta["content"]).iter().find_map(|chunk| chunk["text"].as_str());
        let piece = delta["content"].as_str().or_else(chunk).unwrap_or_else(|| text(&delta["refusal"]));
        self.text += piece;
        Ok(piece)
    }

    fn finish(self: Box<Self>, wire: &Wire) -> Option<Completion> {
        let cut_short = matches!(self.finish_reason?.as_str(), "length" | "model_length" | "content_filter");
        let reasoning =
            (!self.fields.is_empty() || self.extras.iter().any(|extra| !extra.is_null())).then(|| Reasoning {
                origin: wire.origin(),
                tokens: self.fields.values().map(|value| tokens::count(text(value))).sum(),
                data: json!({"message": self.fields, "calls": self.extras}),
            });
        let calls = self.calls.into_iter().map(|(_, call)| call).collect();
        Some(Completion { reply: Reply { text: self.text, calls, reasoning }, usage: self.usage, cut_short })
    }
}
