//! OpenAI Responses, with nothing stored on the server.

use coppice_context::{Call, Reasoning, Reply, Shown};
use serde_json::{Value, json};

use crate::{
    Completion, Fault, Prompt, Usage, Wire,
    completion::{Decoder, items, number, text},
    stop,
    wire::{CallIds, arguments, data_url, name},
};

pub(crate) fn body(wire: &Wire, prompt: &Prompt) -> Value {
    let mut input = Vec::new();
    let mut ids = CallIds::new(wire);
    for (at, shown) in prompt.messages.iter().enumerate() {
        let mut part = json!({"type": "input_text", "text": shown.text()});
        // The server marks the newest message itself.
        if wire.dialect.cache_marks && prompt.is_marked(at) {
            part["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
        }
        match *shown {
            Shown::System(_) => input.push(json!({"role": "system", "content": [part]})),
            Shown::User(_) => input.push(json!({"role": "user", "content": [part]})),
            Shown::Assistant {
                text,
                calls,
                reasoning,
            } => input.extend(assistant(text, calls, wire.own(reasoning), &mut ids)),
            Shown::Result {
                call_id,
                text,
                image,
                ..
            } => {
                let mut item =
                    json!({"type": "function_call_output", "call_id": ids.of_result(call_id)});
                item["output"] = match image {
                    Some(image) => vec![
                        json!({"type": "input_image", "image_url": data_url(image)}),
                        part,
                    ]
                    .into(),
                    None if wire.dialect.cache_marks => vec![part].into(),
                    None => text.into(),
                };
                input.push(item);
            }
        }
    }
    let mut body = json!({"model": wire.model, "stream": true, "store": false});
    if !wire.dialect.no_encrypted_reasoning {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(effort) = &wire.effort {
        body["reasoning"] = json!({"effort": effort});
    }
    wire.add_options(&mut body, prompt);
    if !prompt.tools.is_empty() {
        // Strict is the default here, and would make every optional argument required.
        let tools = prompt.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        body["tools"] = tools.collect();
    }
    body["input"] = input.into();
    body
}

/// A reply's items go back as one ordered group, or are rebuilt without their ids.
fn assistant(said: &str, calls: &[Call], own: Option<&Value>, ids: &mut CallIds) -> Vec<Value> {
    let rebuilt = || {
        let message = json!({"type": "message", "role": "assistant", "content": said});
        let message = (!said.is_empty()).then_some(message);
        message
            .into_iter()
            .chain(calls.iter().map(|_| json!({"type": "function_call"})))
            .collect()
    };
    let mut group: Vec<Value> = own.map_or_else(rebuilt, |own| items(own).to_vec());
    for (item, call) in group
        .iter_mut()
        .filter(|item| item["type"] == "function_call")
        .zip(calls)
    {
        item["call_id"] = ids.of_call(&call.id).into();
        (item["name"], item["arguments"]) = (name(call).into(), arguments(call).into());
    }
    group
}

#[derive(Default)]
pub(crate) struct Stream {
    items: Vec<Value>,
    closing: Option<Value>,
}

impl Decoder for Stream {
    fn feed<'a>(&mut self, event: &'a Value) -> Result<&'a str, Fault> {
        match text(&event["type"]) {
            "response.output_text.delta" => return Ok(text(&event["delta"])),
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" | "response.incomplete" => self.closing = Some(event.clone()),
            "response.failed" => {
                return Err(Fault::from_event(
                    &json!({"error": event["response"]["error"]}),
                ));
            }
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(Fault::from_event(event));
            }
            _ => {}
        }
        Ok("")
    }

    fn thinking<'a>(&self, event: &'a Value) -> &'a str {
        match text(&event["type"]) {
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                text(&event["delta"])
            }
            "response.reasoning_summary_text.done" => "\n",
            _ => "",
        }
    }

    fn finish(self: Box<Self>, wire: &Wire) -> Result<Completion, Fault> {
        let closing = self.closing.ok_or_else(stop::torn)?;
        let response = &closing["response"];
        let mut group = if self.items.is_empty() {
            items(&response["output"]).to_vec()
        } else {
            self.items
        };
        add_encrypted_content(&mut group, items(&response["output"]));
        let mut parts = group.iter().flat_map(|item| items(&item["content"]));
        if let Some(refusal) = parts.find(|part| part["type"] == "refusal") {
            return Err(stop::refusal("refusal", text(&refusal["refusal"])));
        }
        let cut_short = stop::is_cut_short(text(&response["incomplete_details"]["reason"]), "")?
            || closing["type"] == "response.incomplete"
            || response["status"] == "incomplete";
        let mut reply = Reply::default();
        for item in group.iter_mut().filter_map(Value::as_object_mut) {
            let field = |name: &str| item.get(name).map_or("", text).to_owned();
            if field("type") == "function_call" {
                reply.calls.push(Call {
                    id: field("call_id"),
                    name: field("name"),
                    arguments: field("arguments"),
                });
                item.insert("arguments".into(), Value::Null);
            } else if field("type") == "message" {
                let parts = item.get("content").map_or(&[][..], items);
                reply
                    .text
                    .extend(parts.iter().map(|part| text(&part["text"])));
            }
        }
        let reported = Some(&response["usage"]).filter(|usage| usage.is_object());
        let tokens = reported.map_or(0, |usage| {
            number(&usage["output_tokens_details"]["reasoning_tokens"])
        });
        reply.reasoning = replayable(group).map(|group| Reasoning {
            origin: wire.origin(),
            data: group.into(),
            tokens,
        });
        let usage = reported.map(|usage| Usage {
            input: number(&usage["input_tokens"]),
            cache_read: number(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write: number(&usage["input_tokens_details"]["cache_write_tokens"]),
            output: number(&usage["output_tokens"]),
        });
        Ok(Completion {
            reply,
            usage,
            cut_short,
        })
    }
}

/// Azure may give it only in the closing event.
fn add_encrypted_content(group: &mut [Value], output: &[Value]) {
    let has_content = |item: &Value| !text(&item["encrypted_content"]).is_empty();
    for whole in output.iter().filter(|item| has_content(item)) {
        let lacks_it = |item: &&mut Value| {
            item["type"] == "reasoning" && item["id"] == whole["id"] && !has_content(item)
        };
        if let Some(item) = group.iter_mut().find(lacks_it) {
            item["encrypted_content"] = whole["encrypted_content"].clone();
        }
    }
}

/// The group as it can be sent again, unless it says no more than the text and the calls.
fn replayable(mut group: Vec<Value>) -> Option<Vec<Value>> {
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    while group.pop_if(|item| is_reasoning(item)).is_some() {}
    if group
        .iter()
        .any(|item| is_reasoning(item) && text(&item["encrypted_content"]).is_empty())
    {
        // The server would look such an item up by its id, and would miss it from the ids of those
        // that follow.
        group.retain(|item| !is_reasoning(item));
        group
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|item| _ = item.shift_remove("id"));
    }
    group
        .iter()
        .any(|item| is_reasoning(item) || !item["phase"].is_null())
        .then_some(group)
}
