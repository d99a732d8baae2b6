//! A reply as the events of each format.

use serde_json::{Value, json};

use crate::Api;

/// Text in pieces, as it would be generated.
fn pieces(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    characters
        .chunks((characters.len() / 3).clamp(1, 400))
        .map(|piece| piece.iter().collect())
        .collect()
}

/// `calls` are ids, names and arguments. `usage` is the prompt's size and the cached part of it.
pub fn events(
    api: Api,
    text: &str,
    calls: &[(String, &str, &str)],
    thought: Option<&str>,
    cut_short: bool,
    usage: (usize, usize),
) -> Vec<Value> {
    let (input, cached) = usage;
    let output = 20 + text.len() / 4;
    let mut events = Vec::new();
    match api {
        Api::Chat => {
            let delta = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
            events.extend(thought.map(|thought| delta(json!({"reasoning_content": thought}))));
            events.extend(
                pieces(text)
                    .iter()
                    .map(|piece| delta(json!({"content": piece}))),
            );
            for (index, (id, name, arguments)) in calls.iter().enumerate() {
                events.push(delta(
                    json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name}}]}),
                ));
                events.extend(pieces(arguments).iter().map(|piece| {
                    delta(
                        json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
                    )
                }));
            }
            let reason = if cut_short {
                "length"
            } else if calls.is_empty() {
                "stop"
            } else {
                "tool_calls"
            };
            events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
            events.push(json!({
                "choices": [],
                "usage": {"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}},
            }));
        }
        Api::Responses => {
            let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
            events.push(json!({"type": "response.created", "response": {}}));
            events.extend(thought.map(|thought| {
                done(json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": thought}))
            }));
            events.extend(
                pieces(text)
                    .iter()
                    .map(|piece| json!({"type": "response.output_text.delta", "delta": piece})),
            );
            events.extend((!text.is_empty()).then(|| {
                done(json!({
                    "type": "message",
                    "id": "msg_1",
                    "status": "completed",
                    "role": "assistant",
                    "content": [{"type": "output_text", "text": text, "annotations": []}],
                }))
            }));
            events.extend(calls.iter().map(|(id, name, arguments)| {
                done(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}))
            }));
            let usage = json!({
                "input_tokens": input,
                "output_tokens": output,
                "input_tokens_details": {"cached_tokens": cached},
            });
            events.push(json!({
                "type": if cut_short { "response.incomplete" } else { "response.completed" },
                "response": {"usage": usage},
            }));
        }
        Api::Messages => {
            events.push(json!({
                "type": "message_start",
                "message": {"usage": {"input_tokens": input - cached, "cache_read_input_tokens": cached}},
            }));
            let deltas = |kind: &str, field: &str, text: &str| {
                pieces(text)
                    .iter()
                    .map(|piece| json!({"type": kind, field: piece}))
                    .collect::<Vec<_>>()
            };
            let thinking = thought.map(|thought| {
                (
                    json!({"type": "thinking", "thinking": ""}),
                    deltas("signature_delta", "signature", thought),
                )
            });
            let said = (!text.is_empty()).then(|| {
                (
                    json!({"type": "text", "text": ""}),
                    deltas("text_delta", "text", text),
                )
            });
            let uses = calls.iter().map(|(id, name, arguments)| {
                (
                    json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                    deltas("input_json_delta", "partial_json", arguments),
                )
            });
            for (index, (block, deltas)) in thinking.into_iter().chain(said).chain(uses).enumerate()
            {
                events.push(
                    json!({"type": "content_block_start", "index": index, "content_block": block}),
                );
                events.extend(deltas.iter().map(
                    |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
                ));
                events.push(json!({"type": "content_block_stop", "index": index}));
            }
            let reason = if cut_short {
                "max_tokens"
            } else if calls.is_empty() {
                "end_turn"
            } else {
                "tool_use"
            };
            events.push(
                json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}),
            );
            events.push(json!({"type": "message_stop"}));
        }
    }
    events
}
