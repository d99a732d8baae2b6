//! A request of any of the three formats, as one flat list of blocks.

use serde_json::Value;

/// The API that a request came in on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// Chat Completions.
    Chat,
    /// Responses.
    Responses,
    /// Messages.
    Messages,
}

/// One part of a request, whatever its API.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// `tools`, `system`, `user`, `assistant`, `thinking`, `call` or `result`.
    pub kind: &'static str,
    /// For a call, its arguments; for thinking, its signature.
    pub text: String,
    /// The id that pairs a call with its result.
    pub id: String,
    /// Whether it carries a mark for the prompt cache.
    pub is_marked: bool,
}

/// A request as the server received it.
#[derive(Clone, Debug)]
pub struct Request {
    /// The API that it came in on.
    pub api: Api,
    /// Its body, byte for byte.
    pub raw: String,
    /// Its headers.
    pub headers: axum::http::HeaderMap,
    /// Its parts, in order.
    pub blocks: Vec<Block>,
    /// Its size, as the server counts it.
    pub tokens: usize,
    /// Why the server refused it, if it did.
    pub refusal: Option<String>,
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn kind(role: &Value) -> &'static str {
    ["system", "assistant"]
        .into_iter()
        .find(|known| role == known)
        .unwrap_or("user")
}

/// A block whose content is a string or a list of parts.
fn block(kind: &'static str, content: &Value, id: &Value) -> Block {
    let parts = list(content);
    let is_marked = parts
        .iter()
        .any(|part| !part["cache_control"].is_null() || !part["prompt_cache_breakpoint"].is_null());
    Block {
        kind,
        text: text(content)
            + &parts
                .iter()
                .map(|part| text(&part["text"]))
                .collect::<String>(),
        id: text(id),
        is_marked,
    }
}

pub(crate) fn blocks(api: Api, body: &Value) -> Vec<Block> {
    let mut blocks = vec![Block {
        kind: "tools",
        text: body["tools"].to_string(),
        ..Block::default()
    }];
    let none = &Value::Null;
    match api {
        Api::Chat => {
            for message in list(&body["messages"]) {
                blocks.extend(
                    message
                        .get("reasoning_content")
                        .map(|thought| block("thinking", thought, none)),
                );
                let role = if message["role"] == "tool" {
                    "result"
                } else {
                    kind(&message["role"])
                };
                blocks.push(block(role, &message["content"], &message["tool_call_id"]));
                blocks.extend(
                    list(&message["tool_calls"])
                        .iter()
                        .map(|call| block("call", &call["function"]["arguments"], &call["id"])),
                );
            }
        }
        Api::Responses => {
            blocks.extend(
                list(&body["input"])
                    .iter()
                    .map(|item| match item["type"].as_str() {
                        Some("reasoning") => block("thinking", &item["encrypted_content"], none),
                        Some("function_call") => {
                            block("call", &item["arguments"], &item["call_id"])
                        }
                        Some("function_call_output") => {
                            block("result", &item["output"], &item["call_id"])
                        }
                        _ => block(kind(&item["role"]), &item["content"], none),
                    }),
            )
        }
        Api::Messages => {
            let system = list(&body["system"]).iter().map(|part| ("system", part));
            let said = list(&body["messages"]).iter().flat_map(|message| {
                list(&message["content"])
                    .iter()
                    .map(|part| (kind(&message["role"]), part))
            });
            blocks.extend(system.chain(said).map(|(role, part)| {
                let read = match part["type"].as_str() {
                    Some("thinking") => block("thinking", &part["signature"], none),
                    Some("tool_use") => {
                        block("call", &part["input"].to_string().into(), &part["id"])
                    }
                    Some("tool_result") => block("result", &part["content"], &part["tool_use_id"]),
                    _ => block(role, &part["text"], none),
                };
                Block {
                    is_marked: !part["cache_control"].is_null(),
                    ..read
                }
            }));
        }
    }
    blocks
}

impl Request {
    /// Its body, parsed.
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.raw).expect("the body was read before")
    }

    /// Whether any block holds this text.
    pub fn has(&self, text: &str) -> bool {
        self.blocks.iter().any(|block| block.text.contains(text))
    }

    /// Whether it asks for a summary.
    pub fn is_summary(&self) -> bool {
        self.blocks.get(1).is_some_and(|block| {
            block
                .text
                .starts_with("Summarize the earlier part of this conversation")
        })
    }

    /// The text of each tool result in it.
    pub fn results(&self) -> Vec<&str> {
        self.blocks
            .iter()
            .filter(|block| block.kind == "result")
            .map(|block| block.text.as_str())
            .collect()
    }

    /// The text of the last block.
    pub fn last(&self) -> &str {
        self.blocks.last().map_or("", |block| &block.text)
    }
}
