//! Claude Code transcripts.

use coppice_context::{Call, Message, Reply, Role};
use serde_json::Value;

use super::{Compaction, Item, Sink, content, list, text};

/// Records that are no part of the conversation, and can come before any that names the session.
const OPENING_RECORDS: [&str; 2] = ["file-history-snapshot", "summary"];

#[derive(Default)]
pub(super) struct Reader {
    /// A compaction is a boundary and then a summary. Older logs have only the summary.
    pub pending: Option<Compaction>,
    reply_id: String,
    /// Whether a record has shown that this is a transcript, and no other JSON with a `type`.
    is_recognized: bool,
}

impl Reader {
    pub fn read(&mut self, record: &Value, sink: Sink) -> Result<(), String> {
        let message = &record["message"];
        let kind = text(&record["type"]);
        self.is_recognized |= record["sessionId"].is_string()
            || message.is_object()
            || OPENING_RECORDS.contains(&kind);
        let is_subagent = record["isSidechain"] == true;
        let metadata = &record["compactMetadata"];
        let is_summary = record["isCompactSummary"] == true;
        if record["subtype"] == "compact_boundary" || metadata.is_object() || is_summary {
            let earlier = self.pending.take();
            let compaction = Compaction {
                trigger: metadata["trigger"].as_str().map(Into::into),
                subagent: is_subagent,
                tokens_before: metadata["preTokens"].as_u64(),
                tokens_after: metadata["postTokens"].as_u64(),
                duration_ms: metadata["durationMs"].as_u64(),
            };
            if is_summary {
                sink(Item::Compaction(earlier.unwrap_or(compaction)));
            } else {
                earlier
                    .into_iter()
                    .for_each(|earlier| sink(Item::Compaction(earlier)));
                self.pending = Some(compaction);
            }
            return Ok(());
        }
        let said = content(&message["content"]);
        let blocks = list(&message["content"]);
        match kind {
            "user" => {
                sink(Item::Thread { is_subagent });
                for block in blocks.iter().filter(|block| block["type"] == "tool_result") {
                    let call_id = text(&block["tool_use_id"]).into();
                    let failed = block["is_error"] == true;
                    sink(Item::Result {
                        call_id,
                        text: content(&block["content"]),
                        failed,
                        info: None,
                        id: None,
                    });
                }
                if !said.is_empty() {
                    sink(Item::Message(Message::new(Role::User, said)));
                }
            }
            "assistant" => {
                sink(Item::Thread { is_subagent });
                let calls = blocks
                    .iter()
                    .filter(|block| block["type"] == "tool_use")
                    .map(|block| Call {
                        id: text(&block["id"]).into(),
                        name: text(&block["name"]).into(),
                        arguments: block["input"].to_string(),
                    });
                let earlier = std::mem::replace(&mut self.reply_id, text(&message["id"]).into());
                let continues = !earlier.is_empty() && earlier == self.reply_id;
                sink(Item::Reply {
                    reply: Reply {
                        text: said,
                        calls: calls.collect(),
                        reasoning: None,
                    },
                    continues,
                });
            }
            // New kinds of bookkeeping come with most releases. None holds a message.
            _ if self.is_recognized && message["role"].is_null() => {}
            kind => return Err(format!("its type `{kind}` is unknown")),
        }
        Ok(())
    }
}
