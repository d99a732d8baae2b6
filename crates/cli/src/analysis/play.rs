//! Runs a policy over a recorded history, exactly as a live run would, except that nobody writes
//! the summaries.

use coppice_context::{
    ContextManager, Conversation, Edit, Input, Policy, Reasoning, Reply, ResultId, Role, ToolResult,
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
    Message(Role),
}

/// What a live run would know of its model.
pub struct Setting {
    pub policy: Policy,
    pub cache_life_s: Option<u64>,
}

pub fn play(
    history: &History,
    Setting {
        policy,
        cache_life_s,
    }: &Setting,
    mut visit: impl FnMut(Moment),
) -> anyhow::Result<()> {
    let mut context = ContextManager::new(*policy, &history.preamble);
    let mut next_id = ResultId(1);
    let mut summaries = 0;
    for entry in &history.entries {
        match entry {
            Entry::Edit(edit) => {
                visit(Moment::Edit(context.conversation(), edit));
                context.add(Input::Edit(edit.clone()))?;
            }
            Entry::Pause(seconds) if cache_life_s.is_some_and(|life| *seconds > life) => {
                visit(Moment::Edit(context.conversation(), &Edit::CacheExpired {}));
                context.add(Input::Edit(Edit::CacheExpired {}))?;
            }
            Entry::Pause(_) => {}
            Entry::Message(message) => {
                let mut message = message.clone();
                if message.role == Role::User && !message.pinned {
                    message = policy.admit_message(message, next_id);
                }
                next_id = message.kept.map_or(next_id, |id| ResultId(id.0 + 1));
                visit(Moment::Message(message.role));
                context.add(Input::Message(message))?;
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
                let mut reply = reply.clone();
                // Other agents' logs do not say how long it was, so it takes no room.
                if policy.bound_reasoning {
                    reply.reasoning.get_or_insert(Reasoning {
                        origin: String::new(),
                        data: Default::default(),
                        tokens: 0,
                    });
                }
                context.add(Input::Reply {
                    reply,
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
    /// How many messages the last request had.
    pub fn messages(&self) -> usize {
        self.0.len()
    }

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
