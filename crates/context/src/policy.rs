//! The settings, and the decisions that are made as things enter.

use serde::{Deserialize, Serialize};

use crate::{
    Conversation, Edit, Kind, Lines, Liveness, ResultId, ToolResult, cut, repeats, tokens,
};

/// When results are pruned.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Mode {
    /// In batches, when that pays.
    #[default]
    Cached,
    /// Before every request.
    Eager,
    /// Never: a full window leads straight to a summary.
    Off,
}

impl Mode {
    /// How many of the newest results are live by default.
    pub fn keep_last(self) -> usize {
        if self == Self::Eager { 3 } else { 10 }
    }
}

/// What the prompt cache charges, as multiples of the input price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CachePrices {
    pub read: f64,
    pub write: f64,
}

impl Default for CachePrices {
    fn default() -> Self {
        Self {
            read: 0.1,
            write: 1.25,
        }
    }
}

/// Everything that a decision depends on, besides the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// When results are pruned.
    pub mode: Mode,
    /// The model's window, in its own tokens.
    pub window: usize,
    /// The part of the window that is left for the reply.
    pub reply_room: usize,
    /// How many of the newest results are live.
    pub keep_last: usize,
    /// What an edit costs.
    pub prices: CachePrices,
    /// Whether an edit voids the reasoning behind it. If so, only a full window causes one.
    pub bound_reasoning: bool,
}

impl Policy {
    /// The default settings for a window: a tenth of it is left for the reply.
    pub fn new(mode: Mode, window: usize) -> Self {
        let keep_last = mode.keep_last();
        let prices = CachePrices::default();
        Self {
            mode,
            window,
            reply_room: window / 10,
            keep_last,
            prices,
            bound_reasoning: false,
        }
    }

    /// The most that a request may hold, by our count.
    pub fn budget(&self, conversation: &Conversation) -> usize {
        let budget =
            self.window.saturating_sub(self.reply_room) * 100 / conversation.percent.unwrap_or(100);
        conversation
            .ceiling
            .map_or(budget, |ceiling| ceiling.min(budget))
    }

    /// The most that the next result of this kind may hold.
    pub fn result_room(&self, conversation: &Conversation, kind: Kind) -> usize {
        let budget = self.budget(conversation);
        match kind {
            Kind::Read | Kind::Recall => (budget / 5).min(25_000),
            _ => (budget / 14).min(8_000),
        }
    }

    /// Shapes a result as it enters: cut if it is oversized, with pointers where it repeats the
    /// context.
    pub(crate) fn admit(&self, conversation: &Conversation, mut result: ToolResult) -> ToolResult {
        let least = self.budget(conversation) / 48;
        if result.text.len() > least {
            // The results of one turn are all unseen at once, so together they must fit beside the
            // pins.
            let later_calls = conversation.unanswered().len().saturating_sub(1);
            let needed = conversation.most_tokens()
                + result.text.len()
                + later_calls * least
                + self.summary_room();
            let is_roomy = needed <= self.budget(conversation) * 9 / 10;
            let left = if is_roomy {
                usize::MAX
            } else {
                self.unclaimed(conversation)
                    .saturating_sub(later_calls * least)
                    .max(least)
            };
            let room = self.result_room(conversation, result.info.kind);
            // The two ends of a file that is many times too large say no more than those of a log.
            let is_hopeless = result.text.len() > 16 * room;
            let room = if is_hopeless {
                self.result_room(conversation, Kind::Command)
            } else {
                room
            }
            .min(left);
            if let std::borrow::Cow::Owned(shorter) = cut(&result.text, room, result.id) {
                result.text = shorter;
                if result.info.kind == Kind::Read {
                    result.info.lines = Lines::Unknown;
                }
            }
        }
        if self.mode != Mode::Off {
            result.repeats = repeats::find(conversation, &result);
        }
        result
    }

    fn unclaimed(&self, conversation: &Conversation) -> usize {
        let newest = conversation.turns.last().copied();
        let held = conversation
            .shown()
            .filter(|(number, _)| Some(*number) == newest || conversation.is_pinned(*number));
        let claimed =
            conversation.preamble_tokens() + held.map(|(_, entry)| entry.tokens()).sum::<usize>();
        self.budget(conversation)
            .saturating_sub(claimed + self.summary_room())
            * 9
            / 10
    }

    /// A message over a quarter of the window, cut. `id` is where the caller will keep the whole of
    /// it.
    pub fn admit_message(&self, text: &str, id: ResultId) -> Option<String> {
        (!tokens::fits(text, self.window / 4)).then(|| cut(text, self.window / 5, id).into_owned())
    }

    /// The most that a summary may hold.
    pub fn summary_room(&self) -> usize {
        (self.window / 14).min(4_000)
    }

    /// The edit that puts a model's summary in the place of `entries`.
    pub fn summary(&self, entries: Vec<usize>, summary: &str, id: ResultId) -> Edit {
        let text = format!(
            "[summary of earlier turns]\n{}",
            cut(summary.trim(), self.summary_room() * 9 / 10, id)
        );
        Edit::Summarize {
            entries,
            tokens: tokens::count(&text),
            text,
        }
    }

    /// The edit that answers a server's refusal of a request as too large, given its figures where
    /// it named them.
    pub fn overflow(
        &self,
        conversation: &Conversation,
        counted: Option<usize>,
        limit: Option<usize>,
    ) -> Edit {
        let ours = conversation.tokens();
        let share = match (counted, limit) {
            (Some(counted), Some(limit)) if limit < counted => 0.9 * limit as f64 / counted as f64,
            (None, Some(limit)) if limit < ours => 0.8 * limit as f64 / ours as f64,
            _ => 0.8,
        };
        Edit::Ceiling {
            tokens: (ours as f64 * share) as usize,
        }
    }

    /// Places in [`Conversation::view`] after which a cache entry is worth having, besides the
    /// system prompt and the newest message: before the edit that was just made, and before the
    /// place where the next will begin.
    pub fn cache_marks(&self, conversation: &Conversation) -> Vec<usize> {
        let assessed = if self.mode == Mode::Off {
            Vec::new()
        } else {
            self.assess(conversation)
        };
        let none = Default::default();
        let next = assessed.iter().find(|it| {
            !matches!(it.why, Liveness::Pinned(_)) && crate::tombstone::gain(it.stored, &none) > 0
        });
        let next = next.and_then(|it| {
            conversation
                .window
                .iter()
                .position(|&entry| entry == conversation.turns[it.stored.turn - 1])
        });
        let places = [conversation.since_reply.first_edit, next]
            .into_iter()
            .flatten();
        let mut marks: Vec<usize> = places
            .filter_map(|place| {
                conversation
                    .view_of(&conversation.window[..place])
                    .len()
                    .checked_sub(1)
            })
            .collect();
        marks.sort_unstable();
        marks.dedup();
        marks
    }
}
