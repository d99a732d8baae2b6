//! Chat Completions messages: `{"messages": [...]}`, a bare list, or one on each line.

use coppice_context::{Call, Message, Reply, Role};
use serde_json::Value;

use super::{Item, Sink, arguments, content, list, text};

pub(super) fn read(record: &Value, sink: Sink) -> Result<(), String> {
    let messages = record["messages"]
        .as_array()
        .or(record.as_array())
        .map_or(std::slice::from_ref(record), Vec::as_slice);
    if !messages.iter().any(|message| message["role"].is_string()) {
        return Err("it is not a kind of record that we know".into());
    }
    for message in messages {
        let said = content(&message["content"]);
        sink(match &*text(&message["role"]).to_lowercase() {
            "system" | "developer" => Item::Message(Message::pinned(Role::System, said)),
            "tool" => Item::Result {
                call_id: text(&message["tool_call_id"]).into(),
                text: said,
                failed: false,
                info: None,
                id: None,
            },
            "assistant" => {
                let calls = list(&message["tool_calls"]).iter().map(|call| Call {
                    id: text(&call["id"]).into(),
                    name: text(&call["function"]["name"]).into(),
                    arguments: arguments(&call["function"]["arguments"]),
                });
                Item::Reply {
                    reply: Reply {
                        text: said,
                        calls: calls.collect(),
                        reasoning: None,
                    },
                    continues: false,
                }
            }
            _ => Item::Message(Message::new(Role::User, said)),
        });
    }
    Ok(())
}
