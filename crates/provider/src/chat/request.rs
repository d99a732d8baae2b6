//! Writes a request. The messages borrow from the history, since copying it would be most of the
//! time of a step.

use std::borrow::Cow;

use coppice_context::{Call, Shown, ToolSpec};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    Prompt, Wire,
    completion::text,
    wire::{CallIds, arguments, data_url, name},
};

#[derive(Serialize)]
struct Request<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Cow<'a, ToolSpec>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    content: Content<'a>,
    #[serde(flatten)]
    reasoning: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
struct ToolCall<'a> {
    id: String,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(crate) fn body<'a>(wire: &'a Wire, prompt: &'a Prompt) -> impl Serialize + 'a {
    let mut history = History {
        wire,
        messages: Vec::with_capacity(prompt.messages.len()),
        ids: CallIds::new(wire),
    };
    let mut images = Vec::new();
    for (at, shown) in prompt.messages.iter().enumerate() {
        match *shown {
            Shown::System(text) => history.say("system", text),
            Shown::User(text) => history.say("user", text),
            Shown::Assistant {
                text,
                calls,
                reasoning,
            } => history.reply(text, calls, wire.own(reasoning)),
            Shown::Result {
                call_id,
                text,
                image,
                ..
            } => {
                history.messages.push(Message {
                    tool_call_id: Some(history.ids.of_result(call_id)),
                    ..Message::new("tool", text)
                });
                images.extend(image);
            }
        }
        let next = prompt.messages.get(at + 1);
        // A tool message cannot hold a picture, and nothing may come between the results of one
        // step.
        if !matches!(next, Some(Shown::Result { .. })) {
            for image in images.drain(..) {
                history.say("user", "[the image that was read]");
                history
                    .parts()
                    .push(json!({"type": "image_url", "image_url": {"url": data_url(image)}}));
            }
        }
        let wants_mark = wire.dialect.cache_marks && (prompt.is_marked(at) || next.is_none());
        if let Some(part) = (wants_mark && !shown.text().is_empty())
            .then(|| history.parts().last_mut())
            .flatten()
        {
            part["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    Request {
        options: options(wire, prompt),
        tools: prompt
            .tools
            .iter()
            .map(|spec| Tool::new(spec, wire))
            .collect(),
        messages: history.messages,
    }
}

/// The fields of a request besides its tools and messages.
pub(crate) fn options(wire: &Wire, prompt: &Prompt) -> Value {
    let mut options = json!({"model": wire.model, "stream": true});
    if !wire.dialect.no_stream_options {
        options["stream_options"] = json!({"include_usage": true});
    }
    if let Some(effort) = &wire.effort {
        options["reasoning_effort"] = effort.as_str().into();
    }
    wire.add_options(&mut options, prompt);
    options
}

impl<'a> Tool<'a> {
    fn new(spec: &'a ToolSpec, wire: &Wire) -> Self {
        let mut function = Cow::Borrowed(spec);
        if wire.dialect.strict_schemas {
            super::strict_schema::rewrite(&mut function.to_mut().parameters);
        }
        Self { function }
    }
}

impl<'a> Message<'a> {
    fn new(role: &'static str, text: &'a str) -> Self {
        Self {
            role,
            tool_call_id: None,
            content: Content::Text(text.into()),
            reasoning: None,
            tool_calls: Vec::new(),
        }
    }
}

struct History<'a> {
    wire: &'a Wire,
    messages: Vec<Message<'a>>,
    ids: CallIds,
}

impl<'a> History<'a> {
    /// Many chat templates refuse two messages of one role in a row, so they are joined.
    fn say(&mut self, role: &'static str, said: &'a str) {
        if self.wire.dialect.reply_after_results
            && self.messages.last().is_some_and(|last| last.role == "tool")
        {
            self.reply("(continuing)", &[], None);
        }
        let is_in_parts = self.wire.dialect.cache_marks;
        match self
            .messages
            .last_mut()
            .filter(|last| last.role == role)
            .map(|last| &mut last.content)
        {
            None => self.messages.push(Message::new(role, said)),
            Some(Content::Text(earlier)) if !is_in_parts => earlier.to_mut().extend(["\n\n", said]),
            Some(_) => self.parts().push(json!({"type": "text", "text": said})),
        }
    }

    /// The last message's content, turned into a list if it was plain text.
    fn parts(&mut self) -> &mut Vec<Value> {
        let content = &mut self
            .messages
            .last_mut()
            .expect("a message was just added")
            .content;
        if let Content::Text(text) = content {
            *content = Content::Parts(vec![json!({"type": "text", "text": text})]);
        }
        let Content::Parts(parts) = content else {
            unreachable!("it was just made a list")
        };
        parts
    }

    fn reply(&mut self, said: &'a str, calls: &'a [Call], own: Option<&Value>) {
        let dialect = &self.wire.dialect;
        let own = own.unwrap_or(&Value::Null);
        let mut reasoning = own["message"].as_object().cloned();
        if let Some(filler) = dialect
            .reasoning_filler
            .as_deref()
            .filter(|_| text(&own["message"]["reasoning_content"]).is_empty())
        {
            reasoning
                .get_or_insert_default()
                .insert("reasoning_content".into(), filler.into());
        }
        let tool_calls = calls.iter().enumerate().map(|(at, call)| ToolCall {
            id: self.ids.of_call(&call.id),
            r#type: "function",
            function: Function {
                name: name(call),
                arguments: arguments(call),
            },
            extra_content: match &own["calls"][at] {
                Value::Null if dialect.signature_filler && at == 0 => {
                    json!({"google": {"thought_signature": "skip_thought_signature_validator"}})
                }
                extra => extra.clone(),
            },
        });
        let tool_calls = tool_calls.collect();
        self.messages.push(Message {
            reasoning,
            tool_calls,
            ..Message::new("assistant", said)
        });
    }
}
