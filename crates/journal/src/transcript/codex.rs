//! Codex rollouts.

use coppice_context::{Call, Message, Reply, Role};
use serde_json::{Value, json};

use super::{Compaction, Item, Sink, arguments, content, text};

/// Items that are encrypted, or that the provider's own tools made.
const OPAQUE_ITEMS: [&str; 10] = [
    "compaction",
    "compaction_summary",
    "compaction_trigger",
    "context_compaction",
    "ghost_snapshot",
    "image_generation_call",
    "reasoning",
    "tool_search_call",
    "tool_search_output",
    "web_search_call",
];

#[derive(Default)]
pub(super) struct Reader {
    /// A compaction waits for the next count of tokens, which is its size afterwards.
    pub pending: Option<Compaction>,
    has_session: bool,
    is_subagent: bool,
    latest_size: Option<u64>,
    is_in_reply: bool,
}

impl Reader {
    pub fn read(&mut self, record: &Value, sink: Sink) -> Result<(), String> {
        let payload = &record["payload"];
        match text(&record["type"]) {
            "response_item" => return self.item(payload, sink),
            "session_meta" => {
                self.has_session = true;
                self.is_subagent = !payload["source"]["subagent"].is_null();
                sink(Item::Thread {
                    is_subagent: self.is_subagent,
                });
            }
            "compacted" => {
                let compaction = Compaction {
                    subagent: self.is_subagent,
                    tokens_before: self.latest_size.take(),
                    ..Compaction::default()
                };
                self.pending
                    .replace(compaction)
                    .into_iter()
                    .for_each(|earlier| sink(Item::Compaction(earlier)));
            }
            "event_msg" => {
                // Straight after a compaction, only the total is filled in.
                let usage = &payload["info"]["last_token_usage"];
                if let Some(size) = usage["total_tokens"]
                    .as_u64()
                    .or(usage["input_tokens"].as_u64())
                    .filter(|size| *size > 0)
                {
                    self.latest_size = Some(size);
                    if let Some(compaction) = self.pending.take() {
                        sink(Item::Compaction(Compaction {
                            tokens_after: Some(size),
                            ..compaction
                        }));
                    }
                }
            }
            "turn_context" => {}
            // What the model saw is in the items. All other records are bookkeeping.
            _ if self.has_session => {}
            kind => return Err(format!("its type `{kind}` is unknown")),
        }
        Ok(())
    }

    fn item(&mut self, item: &Value, sink: Sink) -> Result<(), String> {
        let call_id = text(&item["call_id"]).to_owned();
        let call = |name: &str, arguments| {
            let reply = Reply {
                calls: vec![Call {
                    id: call_id.clone(),
                    name: name.into(),
                    arguments,
                }],
                ..Reply::default()
            };
            Item::Reply {
                reply,
                continues: self.is_in_reply,
            }
        };
        let read = match (text(&item["type"]), text(&item["role"])) {
            ("message", "assistant") => Item::Reply {
                reply: Reply {
                    text: content(&item["content"]),
                    ..Reply::default()
                },
                continues: self.is_in_reply,
            },
            ("message", "user") => {
                Item::Message(Message::new(Role::User, content(&item["content"])))
            }
            ("message", _) => {
                Item::Message(Message::pinned(Role::System, content(&item["content"])))
            }
            ("function_call", _) => call(text(&item["name"]), arguments(&item["arguments"])),
            ("custom_tool_call", _) => call(
                text(&item["name"]),
                json!({"input": item["input"]}).to_string(),
            ),
            ("local_shell_call", _) => call("shell", item["action"].to_string()),
            ("function_call_output" | "custom_tool_call_output", _) => Item::Result {
                call_id,
                text: content(&item["output"]),
                failed: false,
                info: None,
                id: None,
            },
            (kind, _) if OPAQUE_ITEMS.contains(&kind) => return Ok(()),
            (kind, _) => return Err(format!("its item type `{kind}` is unknown")),
        };
        self.is_in_reply = matches!(read, Item::Reply { .. });
        sink(read);
        Ok(())
    }
}
