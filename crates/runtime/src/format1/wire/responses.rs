//! Responses, as release 0.1.0 wrote it.

use coppice_context::{Call, Shown};
use serde_json::{Value, json};

use super::{CallIds, Prompt, Wire, arguments, data_url, items, name};

pub(super) fn body(wire: &Wire, prompt: &Prompt) -> Value {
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
        let message = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]});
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
