//! Runs a policy over a recorded history, exactly as a live run would, except that nobody writes
//! the summaries.

use coppice_context::{
    ContextManager, Conversation, Edit, Input, Message, Policy, Reply, ResultId, ToolResult,
};
use coppice_journal::transcript::{Entry, History, RecordedResult};

/// The size that a summary is taken to have.
pub const SUMMARY_TOKENS: usize = 2_000;

pub enum Moment<'a> {
    /// The edit is about to be made.
    Edit(&'a Conversation, &'a Edit),
    /// The request, and the reply that was recorded for it.
    Request(&'a Conversation, &'a Reply),
    Result(&'a str),
}

pub fn play(
    history: &History,
    policy: &Policy,
    mut visit: impl FnMut(Moment),
) -> anyhow::Result<()> {
    let mut context = ContextManager::new(*policy, &history.preamble);
    let mut next_id = ResultId(1);
    let mut summaries = 0;
    for entry in &history.entries {
        match entry {
            Entry::Edit(edit) => context.add(Input::Edit(edit.clone()))?,
            Entry::Message(message) => {
                let shorter = policy.admit_message(&message.text, next_id);
                next_id.0 += u32::from(shorter.is_some());
                let text = shorter.unwrap_or_else(|| message.text.clone());
                context.add(Input::Message(Message {
                    text,
                    ..message.clone()
                }))?;
            }
            Entry::Turn(reply, results) => {
                let summarize = |_: &Policy, entries| {
                    summaries += 1;
                    Edit::Summarize {
                        entries,
                        text: format!("[summary {summaries}]"),
                        tokens: SUMMARY_TOKENS,
                    }
                };
                // Where a live run would be stuck, the record goes on, so the request is shown as
                // it is.
                context.prepare(summarize, |conversation, edit| {
                    visit(Moment::Edit(conversation, edit))
                })?;
                visit(Moment::Request(context.conversation(), reply));
                context.add(Input::Reply {
                    reply: reply.clone(),
                    reported: None,
                })?;
                for RecordedResult { id, info, text } in results {
                    visit(Moment::Result(text));
                    let id = id.unwrap_or(next_id);
                    next_id = ResultId(id.0 + 1);
                    let result = ToolResult {
                        id,
                        info: info.clone(),
                        text: text.clone(),
                        ..ToolResult::default()
                    };
                    context.add(Input::Result(context.admit(result)))?;
                }
            }
        }
    }
    Ok(())
}

/// Follows the requests of one conversation, and says how much of each repeats the one before.
#[derive(Default)]
pub struct Prefix(Vec<(String, usize)>);

impl Prefix {
    /// The number of leading messages that are unchanged.
    pub fn advance(&mut self, view: &[coppice_context::Shown]) -> usize {
        let calls = |shown: &coppice_context::Shown| match shown {
            coppice_context::Shown::Assistant { calls, .. } => calls
                .iter()
                .map(|call| call.id.len() + call.arguments.len() + 1)
                .sum(),
            _ => 0,
        };
        let kept = self
            .0
            .iter()
            .zip(view)
            .take_while(|((text, size), shown)| text == shown.text() && *size == calls(shown))
            .count();
        self.0.truncate(kept);
        self.0.extend(
            view[kept..]
                .iter()
                .map(|shown| (shown.text().into(), calls(shown))),
        );
        kept
    }
}
