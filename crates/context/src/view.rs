//! What the model sees of a conversation, and how large that is.

use serde::Serialize;

use crate::{
    Call, Conversation, Image, Reasoning, ResultId, Role,
    step::{Entry, Step, StoredResult},
    tokens,
};

/// One message of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Shown<'a> {
    System(&'a str),
    User(&'a str),
    Assistant {
        text: &'a str,
        calls: &'a [Call],
        reasoning: Option<&'a Reasoning>,
    },
    Result {
        call_id: &'a str,
        text: &'a str,
        failed: bool,
        image: Option<&'a Image>,
    },
}

impl<'a> Shown<'a> {
    /// The message's text, without calls or pictures.
    pub fn text(&self) -> &'a str {
        match *self {
            Self::System(text)
            | Self::User(text)
            | Self::Assistant { text, .. }
            | Self::Result { text, .. } => text,
        }
    }
}

/// A request's tokens by what they are spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Breakdown {
    pub instructions: usize,
    pub user: usize,
    pub assistant: usize,
    pub calls: usize,
    pub results: usize,
    pub tombstones: usize,
    pub summaries: usize,
}

impl Conversation {
    /// The messages of the next request.
    pub fn view(&self) -> Vec<Shown<'_>> {
        self.view_of(&self.window)
    }

    /// The id of each result in [`Self::view`], in order.
    pub fn result_ids(&self) -> impl Iterator<Item = ResultId> {
        self.results().map(StoredResult::id)
    }

    /// The messages of the given entries, such as those that are to be summarized.
    pub fn view_of(&self, entries: &[usize]) -> Vec<Shown<'_>> {
        let mut view = Vec::with_capacity(2 * entries.len());
        for entry in entries.iter().filter_map(|&entry| self.entries.get(entry)) {
            match entry {
                Entry::Message(said) if said.message.role == Role::System => {
                    view.push(Shown::System(&said.message.text))
                }
                Entry::Message(said) => view.push(Shown::User(&said.message.text)),
                Entry::Step(step) => {
                    let text = step.reply.text.as_str();
                    let calls = step.reply.calls.as_slice();
                    if !text.is_empty() || !calls.is_empty() {
                        view.push(Shown::Assistant {
                            text,
                            calls,
                            reasoning: step.reply.reasoning.as_ref(),
                        });
                    }
                    view.extend(calls.iter().zip(&step.results).map(|(call, stored)| {
                        Shown::Result {
                            call_id: &call.id,
                            text: &stored.shown,
                            failed: stored.result.info.failed,
                            image: stored.result.image.as_ref(),
                        }
                    }));
                    view.extend(step.record.as_deref().map(Shown::User));
                }
            }
        }
        view
    }

    /// The size of the next request, by our count.
    pub fn tokens(&self) -> usize {
        self.preamble_tokens() + self.shown().map(|(_, entry)| entry.tokens()).sum::<usize>()
    }

    /// A size that no count of the next request exceeds, since a text has no more tokens than
    /// bytes.
    pub(crate) fn most_tokens(&self) -> usize {
        self.preamble.len()
            + self
                .shown()
                .map(|(_, entry)| entry.most_tokens())
                .sum::<usize>()
    }

    /// The size of the given entries.
    pub fn tokens_of(&self, entries: &[usize]) -> usize {
        entries
            .iter()
            .filter_map(|&entry| self.entries.get(entry))
            .map(Entry::tokens)
            .sum()
    }

    /// The size of the entries that lie wholly within the first `messages` of [`Self::view`], with
    /// the preamble.
    pub fn tokens_before(&self, messages: usize) -> usize {
        let mut seen = 0;
        let within = self.window.iter().take_while(|&&entry| {
            seen += self.entries[entry].as_step().map_or(1, Step::messages);
            seen <= messages
        });
        self.preamble_tokens() + self.tokens_of(&self.window[..within.count()])
    }

    pub(crate) fn preamble_tokens(&self) -> usize {
        *self
            .preamble_tokens
            .get_or_init(|| tokens::count(&self.preamble))
    }

    /// Where the tokens of the next request go.
    pub fn breakdown(&self) -> Breakdown {
        let mut parts = Breakdown {
            instructions: self.preamble_tokens(),
            ..Breakdown::default()
        };
        for (_, entry) in self.shown() {
            match entry {
                Entry::Message(said) if said.is_summary => parts.summaries += entry.tokens(),
                Entry::Message(said) if said.message.role == Role::System => {
                    parts.instructions += entry.tokens()
                }
                Entry::Message(_) => parts.user += entry.tokens(),
                Entry::Step(step) => {
                    let whole: usize = step
                        .shown_results()
                        .iter()
                        .filter(|stored| !stored.pruned)
                        .map(StoredResult::tokens)
                        .sum();
                    parts.assistant += step.text_tokens();
                    parts.calls += step.call_tokens();
                    parts.results += whole;
                    parts.tombstones += step.result_tokens() - whole;
                }
            }
        }
        parts
    }
}
