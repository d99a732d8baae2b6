//! Runs a policy over a recorded history, exactly as a live run would, except that nobody writes
//! the summaries.

use coppice_context::{
    ContextManager, Conversation, Edit, Input, Message, Policy, Reasoning, Reply, ResultId, Role,
    ToolResult,
};
use coppice_journal::transcript::{Entry, RecordedResult};

use super::source::Stretch;

/// The size that a summary is taken to have.
pub const SUMMARY_TOKENS: usize = 2_000;

pub enum Moment<'a> {
    /// A conversation begins.
    Start(&'a Conversation),
    /// The edit is about to be made.
    Edit(&'a Conversation, &'a Edit),
    /// The request, and the reply that was recorded for it.
    Request(&'a Conversation, &'a Reply),
    /// A result as it was recorded, before the policy has shaped it.
    Result(&'a ToolResult),
    /// A message before the policy has shaped it, with the id that it gets if it is long.
    Message {
        whole: &'a Message,
        kept: Option<ResultId>,
    },
}

/// What a live run would know of its model.
#[derive(Clone, Copy)]
pub struct Setting {
    pub policy: Policy,
    pub cache_life_s: Option<u64>,
}

pub struct Player {
    setting: Setting,
    context: ContextManager,
    next_id: ResultId,
    summaries: usize,
}

impl Player {
    pub fn new(setting: Setting) -> Self {
        Self {
            setting,
            context: ContextManager::new(setting.policy, ""),
            next_id: ResultId(1),
            summaries: 0,
        }
    }

    pub fn play(&mut self, stretch: &Stretch, mut visit: impl FnMut(Moment)) -> anyhow::Result<()> {
        let Setting {
            policy,
            cache_life_s,
        } = self.setting;
        if let Some(preamble) = &stretch.opens {
            *self = Self {
                context: ContextManager::new(policy, preamble),
                ..Self::new(self.setting)
            };
            visit(Moment::Start(self.context.conversation()));
        }
        for entry in &stretch.entries {
            match entry {
                Entry::Edit(edit) => self.edit(edit.clone(), &mut visit)?,
                Entry::Pause(seconds) if cache_life_s.is_some_and(|life| *seconds > life) => {
                    self.edit(Edit::CacheExpired {}, &mut visit)?
                }
                Entry::Pause(_) => {}
                Entry::Message(message) => self.message(message, &mut visit)?,
                Entry::Step(reply, results) => self.step(reply, results, &mut visit)?,
            }
        }
        Ok(())
    }

    fn edit(&mut self, edit: Edit, visit: &mut impl FnMut(Moment)) -> anyhow::Result<()> {
        visit(Moment::Edit(self.context.conversation(), &edit));
        Ok(self.context.add(Input::Edit(edit))?)
    }

    fn message(&mut self, whole: &Message, visit: &mut impl FnMut(Moment)) -> anyhow::Result<()> {
        let mut message = whole.clone();
        if message.role == Role::User && !message.pinned {
            message = self.setting.policy.admit_message(message, self.next_id);
        }
        let kept = message.kept;
        self.next_id = kept.map_or(self.next_id, |id| ResultId(id.0 + 1));
        visit(Moment::Message { whole, kept });
        Ok(self.context.add(Input::Message(message))?)
    }

    fn step(
        &mut self,
        reply: &Reply,
        results: &[RecordedResult],
        visit: &mut impl FnMut(Moment),
    ) -> anyhow::Result<()> {
        let context = &mut self.context;
        let summarize = |_: &Policy, entries| {
            self.summaries += 1;
            Edit::Summarize {
                entries,
                text: format!("[summary {}]", self.summaries),
                tokens: SUMMARY_TOKENS,
            }
        };
        // Where a live run would be stuck, the record goes on, so the request is shown as it is.
        context.prepare(summarize, |conversation, edit| {
            visit(Moment::Edit(conversation, edit))
        })?;
        visit(Moment::Request(context.conversation(), reply));
        let mut reply = reply.clone();
        // Other agents' logs do not say how long it was, so it takes no room.
        if self.setting.policy.bound_reasoning {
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
            let id = id.unwrap_or(self.next_id);
            self.next_id = ResultId(id.0 + 1);
            let result = ToolResult {
                id,
                info: info.clone(),
                text: text.clone(),
                ..ToolResult::default()
            };
            visit(Moment::Result(&result));
            context.add(Input::Result(context.admit(result)))?;
        }
        Ok(())
    }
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
