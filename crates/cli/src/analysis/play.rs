//! Runs a policy over a recorded history, exactly as a live run would, except that nobody writes the summaries.

use coppice_context::{Conversation, Decision, Edit, Message, Policy, Reply, ResultId, ToolResult};
use coppice_journal::transcript::{Entry, History};

/// The size that a summary is taken to have.
pub const SUMMARY_TOKENS: usize = 2_000;

pub enum Moment<'a> {
    /// The edit is about to be made.
    Edit(&'a Conversation, &'a Edit),
    /// The request, and the reply that was recorded for it.
    Request(&'a Conversation, &'a Reply),
    Result(&'a str),
}

pub fn play(history: &History, policy: &Policy, mut visit: impl FnMut(Moment)) -> anyhow::Result<()> {
    let (mut conversation, mut ids, mut summaries) = (Conversation::default(), 1.., 0);
    for entry in &history.entries {
        let (reply, results) = match entry {
            Entry::Turn(reply, results) => (reply, results),
            Entry::Message(message) => {
                let shorter = policy.admit_message(&message.text, ResultId(ids.start));
                ids.start += u32::from(shorter.is_some());
                let text = shorter.unwrap_or_else(|| message.text.clone());
                conversation.push_message(Message { text, ..message.clone() })?;
                continue;
            }
        };
        loop {
            let edit = match policy.next(&conversation) {
                // A live run would stop. The record goes on, so the request is shown as it is.
                Decision::Ready | Decision::Stuck(_) => break,
                Decision::Edit(edit) => edit,
                Decision::Summarize(entries) => {
                    summaries += 1;
                    Edit::Summarize { entries, text: format!("[summary {summaries}]"), tokens: SUMMARY_TOKENS }
                }
            };
            visit(Moment::Edit(&conversation, &edit));
            conversation.apply(edit)?;
        }
        visit(Moment::Request(&conversation, reply));
        conversation.push_reply(reply.clone(), None)?;
        for ((info, text), id) in results.iter().zip(&mut ids) {
            visit(Moment::Result(text));
            let result =
                ToolResult { id: ResultId(id), info: info.clone(), text: text.clone(), ..ToolResult::default() };
            conversation.push_result(policy.admit(&conversation, result))?;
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
            coppice_context::Shown::Assistant { calls, .. } => {
                calls.iter().map(|call| call.id.len() + call.arguments.len() + 1).sum()
            }
            _ => 0,
        };
        let kept = self
            .0
            .iter()
            .zip(view)
            .take_while(|((text, size), shown)| text == shown.text() && *size == calls(shown))
            .count();
        self.0.truncate(kept);
        self.0.extend(view[kept..].iter().map(|shown| (shown.text().into(), calls(shown))));
        kept
    }
}
