//! Messages, as release 0.1.0 wrote it.

use coppice_context::{Call, Shown};
use serde_json::{Value, json};

use super::{CallIds, Prompt, Wire, arguments, items, name, text};

pub(super) fn body(wire: &Wire, prompt: &Prompt) -> Value {
    let mut system = Vec::new();
    let mut messages = Vec::<Value>::new();
    let mut ids = CallIds::new(wire);
    for (at, shown) in prompt.messages.iter().enumerate() {
        let (role, mut blocks) = match *shown {
            Shown::System(text) if messages.is_empty() => ("system", said(text)),
            Shown::System(text) | Shown::User(text) => ("user", said(text)),
            Shown::Assistant {
                text,
                calls,
                reasoning,
            } => (
                "assistant",
                assistant(text, calls, wire.own(reasoning), &mut ids),
            ),
            Shown::Result {
                call_id,
                text,
                failed,
                image,
            } => {
                let mut content = said(text);
                content.extend(image.map(|image| {
                    json!({
                        "type": "image",
                        "source": {"type": "base64", "media_type": image.media_type, "data": image.base64},
                    })
                }));
                let mut block = json!({"type": "tool_result", "tool_use_id": ids.of_result(call_id), "is_error": failed});
                block["content"] = content.into();
                ("user", vec![block])
            }
        };
        let Some(last) = blocks.last_mut() else {
            continue;
        };
        if (prompt.is_marked(at) || at + 1 == prompt.messages.len()) && !is_thinking(last) {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
        match messages
            .last_mut()
            .filter(|last| last["role"] == role)
            .and_then(|last| last["content"].as_array_mut())
        {
            Some(content) => content.append(&mut blocks),
            None if role == "system" => system.append(&mut blocks),
            None => messages.push(Value::from_iter([
                ("role", role.into()),
                ("content", Value::Array(blocks)),
            ])),
        }
    }
    let mut body = json!({"model": wire.model, "stream": true, "max_tokens": wire.max_output});
    if wire.dialect.adaptive_thinking {
        body["thinking"] = json!({"type": "adaptive"});
    }
    if let Some(effort) = &wire.effort {
        body["output_config"] = json!({"effort": effort});
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter();
        body["tools"] = tools
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}))
            .collect();
    }
    body["system"] = system.into();
    body["messages"] = messages.into();
    body
}

/// A text block must hold more than white space.
fn said(text: &str) -> Vec<Value> {
    if text.trim().is_empty() {
        Vec::new()
    } else {
        vec![json!({"type": "text", "text": text})]
    }
}

fn is_thinking(block: &Value) -> bool {
    matches!(text(&block["type"]), "thinking" | "redacted_thinking")
}

/// Where there was thinking, the blocks go back in the order in which they came.
fn assistant(
    said_text: &str,
    calls: &[Call],
    own: Option<&Value>,
    ids: &mut CallIds,
) -> Vec<Value> {
    let mut uses = calls.iter().map(|call| {
        let input: Value = serde_json::from_str(arguments(call)).unwrap_or_else(|_| json!({}));
        json!({"type": "tool_use", "id": ids.of_call(&call.id), "name": name(call), "input": input})
    });
    match own {
        None => said(said_text).into_iter().chain(uses).collect(),
        Some(blocks) => {
            let block = |block: &Value| {
                if block["type"] == "tool_use" {
                    uses.next()
                } else {
                    Some(block.clone())
                }
            };
            items(blocks).iter().filter_map(block).collect()
        }
    }
}
