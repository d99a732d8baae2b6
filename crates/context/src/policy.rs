//! The settings, and the decisions that are made as things enter.

use serde::{Deserialize, Serialize};

use crate::{
    Conversation, Edit, Kind, Lines, Liveness, ResultId, ResultInfo, ToolResult, cut, repeats,
    tokens,
};

/// The size of a result that there is no room to show.
pub(crate) const UNSHOWN: usize = 30;
/// Up to this many results of one reply each get some room, however full the window is.
const FEW_CALLS: usize = 12;

pub(crate) fn unshown(id: ResultId) -> String {
    format!("[not shown: too many results at once; recall {id} has it]")
}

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
    /// Whether an edit voids the reasoning behind it. If so, that is part of its price.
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
        let left = self.room_in_step(conversation, result.text.len());
        let least = self.budget(conversation) / 48;
        if left < least && !tokens::fits(&result.text, left.max(UNSHOWN)) {
            return ToolResult {
                text: unshown(result.id),
                image: None,
                info: ResultInfo {
                    lines: Lines::Unknown,
                    ..result.info
                },
                ..result
            };
        }
        if result.text.len() > least {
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

    /// The most that a result may hold beside the others of its step, which are all unseen at once
    /// and so must fit together beside the pins.
    fn room_in_step(&self, conversation: &Conversation, bytes: usize) -> usize {
        let budget = self.budget(conversation);
        let least = budget / 48;
        let later_calls = conversation.unanswered().len().saturating_sub(1);
        let needed = conversation.most_tokens() + bytes + later_calls * least + self.summary_room();
        if needed <= budget * 9 / 10 {
            return usize::MAX;
        }
        let unclaimed = self.unclaimed(conversation);
        let is_few = conversation
            .last_step()
            .is_none_or(|it| it.reply.calls.len() <= FEW_CALLS);
        match unclaimed.checked_sub((later_calls + 1) * least) {
            Some(spare) => least + spare,
            None if is_few => least,
            // A sliver of each would be of no use, so the first ones get the room.
            None => unclaimed.saturating_sub(later_calls * UNSHOWN),
        }
    }

    fn unclaimed(&self, conversation: &Conversation) -> usize {
        let newest = conversation.steps.last().copied();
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

    /// The edit that answers a refusal of a request of `bytes` as too many, if its pictures are to
    /// blame. The older half of them goes.
    pub fn fewer_images(&self, conversation: &Conversation, bytes: usize) -> Option<Edit> {
        let sized = conversation
            .with_images()
            .filter_map(|it| Some((it.id, it.image.as_ref()?.base64.len())));
        let (mut ids, sizes): (Vec<_>, Vec<_>) = sized.unzip();
        ids.truncate(ids.len().div_ceil(2));
        (!ids.is_empty() && sizes.iter().sum::<usize>() >= bytes / 4)
            .then_some(Edit::DropImages { ids })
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
                .position(|&entry| entry == conversation.steps[it.stored.step - 1])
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
