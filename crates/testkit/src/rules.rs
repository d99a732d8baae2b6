//! What real servers refuse.

use serde_json::{Value, json};

use crate::{Api, Block, Request, Rules, request::list};

/// A thought's signature: the hash of all that is before it except thoughts, then that of the
/// thought before it.
pub(crate) fn signature(before: &[Block]) -> String {
    let mut hasher = blake3::Hasher::new();
    before
        .iter()
        .filter(|block| block.kind != "thinking")
        .for_each(|block| _ = hasher.update(block.text.as_bytes()));
    let previous = before
        .iter()
        .rfind(|block| block.kind == "thinking")
        .map_or("", |block| block.text.get(..16).unwrap_or_default());
    format!("{}{previous}", &hasher.finalize().to_hex()[..16])
}

/// The body of the refusal, if the request earns one.
pub(crate) fn refusal(request: &Request, body: &Value, rules: &Rules) -> Option<Value> {
    let tokens = request.tokens;
    let window = rules.window;
    let message = match request.api {
        _ if tokens <= window => pairing(&request.blocks)
            .or_else(|| schema_rule(body))
            .or_else(|| format_rule(request, body, rules))?
            .into(),
        Api::Chat => format!(
            "This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
        ),
        Api::Responses => "Your input exceeds the context window of this model.".into(),
        Api::Messages => format!("prompt is too long: {tokens} tokens > {window} maximum"),
    };
    Some(json!({"error": {"type": "invalid_request_error", "message": message}}))
}

fn pairing(blocks: &[Block]) -> Option<&'static str> {
    let mut waiting = Vec::new();
    let mut is_answering = false;
    for block in blocks {
        match block.kind {
            "call"
                if !serde_json::from_str::<Value>(&block.text)
                    .is_ok_and(|arguments| arguments.is_object()) =>
            {
                return Some("a call's arguments are not a JSON object");
            }
            "result" => match waiting.iter().position(|id| *id == &block.id) {
                Some(at) => drop(waiting.remove(at)),
                None => return Some("a result has no call"),
            },
            "user" | "system" if !waiting.is_empty() => return Some("a call has no result"),
            _ if is_answering && !waiting.is_empty() => return Some("a call has no result"),
            "call" => waiting.push(&block.id),
            _ => {}
        }
        is_answering = block.kind == "result";
    }
    (!waiting.is_empty()).then_some("a call has no result")
}

/// Anthropic and OpenAI both want a plain object at the root of a tool's schema.
fn schema_rule(body: &Value) -> Option<&'static str> {
    let is_plain = |tool: &Value| {
        let places = ["/input_schema", "/parameters", "/function/parameters"];
        places
            .iter()
            .filter_map(|place| tool.pointer(place))
            .all(|schema| {
                schema["type"] == "object"
                    && schema["properties"].is_object()
                    && ["allOf", "anyOf", "oneOf"]
                        .iter()
                        .all(|key| schema[key].is_null())
            })
    };
    (!list(&body["tools"]).iter().all(is_plain)).then_some("a tool's schema is no plain object")
}

fn format_rule(request: &Request, body: &Value, rules: &Rules) -> Option<&'static str> {
    let blocks = &request.blocks;
    let mut thoughts = blocks
        .iter()
        .enumerate()
        .filter(|(_, block)| block.kind == "thinking");
    let is_followed = |at: usize| {
        blocks
            .get(at + 1)
            .is_some_and(|next| matches!(next.kind, "assistant" | "call"))
    };
    let broken = match request.api {
        Api::Chat => {
            let lacks = |message: &Value| {
                message["role"] == "assistant" && message["reasoning_content"].is_null()
            };
            vec![(
                rules.thinks && list(&body["messages"]).iter().any(lacks),
                "reasoning_content is missing",
            )]
        }
        Api::Responses => vec![
            (body["store"] != false, "store must be false here"),
            (
                thoughts.clone().any(|(_, block)| block.text.is_empty()),
                "Items are not persisted when store is set to false",
            ),
            (
                thoughts.any(|(at, _)| !is_followed(at)),
                "reasoning was provided without its required following item",
            ),
        ],
        Api::Messages => {
            let messages = list(&body["messages"]);
            // Thoughts may be gone from the front, so the first one's predecessor is not compared.
            let is_unbound = |(place, (at, block)): (usize, (usize, &Block))| {
                let expected = signature(&blocks[..at]);
                if place == 0 {
                    !block.text.starts_with(&expected)
                } else {
                    block.text != expected
                }
            };
            let is_odd = |block: &Block| {
                !block
                    .id
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            };
            vec![
                (
                    !request.headers.contains_key("anthropic-version")
                        || !body["max_tokens"].is_u64(),
                    "a required field is missing",
                ),
                (
                    blocks.iter().filter(|block| block.is_marked).count() > 4,
                    "A maximum of 4 blocks with cache_control may be provided",
                ),
                (
                    blocks.iter().any(|block| block.text.trim().is_empty()),
                    "text content blocks must be non-empty",
                ),
                (
                    blocks.iter().any(is_odd),
                    "tool_use.id must match ^[a-zA-Z0-9_-]+$",
                ),
                (
                    [messages.first(), messages.last()]
                        .iter()
                        .any(|end| end.is_none_or(|end| end["role"] != "user")),
                    "the user must open and end",
                ),
                (
                    rules.thinks && thoughts.enumerate().any(is_unbound),
                    "the thinking block is bound to a different conversation",
                ),
            ]
        }
    };
    broken
        .into_iter()
        .find_map(|(is_broken, message)| is_broken.then_some(message))
}
