//! What a conversation takes over from its parent, and hands back when it ends.

use coppice_context::{Message, cut};
use coppice_provider::{ModelInfo, ToolCalls};
use serde::{Deserialize, Serialize};

/// This many bytes of the user's messages are handed on. No window gives them more room.
const MOST_SAID: usize = 128 << 10;
const PASTE_START: usize = 2_000;

/// A conversation's counters, what the user has said, and what the run has learned of the model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inheritance {
    /// The numbers of results.
    pub(crate) results: Sequence,
    /// The numbers of `task` subagents.
    pub(crate) tasks: Sequence,
    /// How often the user has spoken, which names their turns for undo.
    pub(crate) user_messages: usize,
    /// The user's messages, which hold for the phases of a plan too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) said: Vec<Message>,
    /// The last message in the run's folder that has been taken up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) told: Option<usize>,
    #[serde(rename = "lessons")]
    pub(crate) quirks: ModelQuirks,
}

impl Inheritance {
    pub(crate) fn add_user_message(&mut self, message: &Message) {
        self.user_messages += 1;
        self.said.push(message.clone());
        // Long pastes give way first, then the oldest messages after the first.
        while self.said.iter().map(|it| it.text.len()).sum::<usize>() > MOST_SAID {
            let pastes = self
                .said
                .iter_mut()
                .filter(|it| it.text.len() > 2 * PASTE_START);
            match pastes
                .filter_map(|it| Some((it.kept?, it)))
                .max_by_key(|(_, it)| it.text.len())
            {
                Some((id, paste)) => paste.text = cut(&paste.text, PASTE_START / 10, id).into(),
                None => drop(self.said.remove(1.min(self.said.len() - 1))),
            }
        }
    }

    /// The number of the next message to look for in the run's folder.
    pub(crate) fn next_told(&self) -> usize {
        self.told.unwrap_or(0) + 1
    }

    /// The share of the one at `place`, among `count` conversations that run side by side.
    pub(crate) fn share(&self, place: u32, count: u32) -> Self {
        Self {
            results: self.results.share(place, count),
            tasks: self.tasks.share(place, count),
            said: Vec::new(),
            ..self.clone()
        }
    }

    /// The share of the phase at `place`, among `count` that run side by side. It includes the
    /// user's messages, which hold for phases too.
    pub(crate) fn share_with_words(&self, place: u32, count: u32) -> Self {
        Self {
            said: self.said.clone(),
            ..self.share(place, count)
        }
    }

    /// Takes back what another conversation used up and learned.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.results.merge(other.results);
        self.tasks.merge(other.tasks);
        self.told = self.told.max(other.told);
        if other.user_messages > self.user_messages {
            self.user_messages = other.user_messages;
            self.said = other.said.clone();
        }
        self.quirks.merge(&other.quirks);
    }

    /// Merges `other` into a conversation that goes on. What was learned about a different model is
    /// left out.
    pub(crate) fn join(&mut self, other: &Self) {
        let own = self.quirks.clone();
        self.merge(other);
        if !own.is_about_same_model(&other.quirks) {
            self.quirks = own;
        }
    }
}

/// Numbers that only one conversation gives out.
///
/// Three conversations that run side by side each take every third number. So no number is used
/// twice in a run, and none depends on which conversation is faster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequence {
    next: u32,
    stride: u32,
}

impl Default for Sequence {
    fn default() -> Self {
        Self { next: 1, stride: 1 }
    }
}

impl Sequence {
    /// The number that comes this many places after the next.
    pub fn ahead(self, places: u32) -> u32 {
        self.next.saturating_add(places.saturating_mul(self.stride))
    }

    /// Goes on after a number that has been used.
    pub fn pass(&mut self, used: u32) {
        if used >= self.next {
            self.next = self.ahead((used - self.next) / self.stride.max(1) + 1);
        }
    }

    fn share(self, place: u32, count: u32) -> Self {
        Self {
            next: self.ahead(place),
            stride: self.stride.saturating_mul(count),
        }
    }

    fn merge(&mut self, other: Self) {
        self.pass(other.next.saturating_sub(other.stride));
    }
}

/// What a run has learned about its model. It holds for later conversations too, until the model
/// changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ModelQuirks {
    origin: String,
    window: usize,
    /// The most that its server takes, where that is less than the window.
    pub ceiling: Option<usize>,
    /// It has made a call by itself.
    pub makes_calls: bool,
    /// It has shown that its calls must be constrained.
    pub needs_constraint: bool,
}

impl ModelQuirks {
    /// Forgets what does not hold for this model.
    pub fn apply_to(&mut self, model: &ModelInfo) {
        if self.origin != model.origin {
            *self = Self {
                origin: model.origin.clone(),
                ..Self::default()
            };
        }
        if self.window != model.window {
            self.window = model.window;
            self.ceiling = None;
        }
    }

    /// Whether this model's calls are to be constrained.
    pub fn constrains(&self, model: &ModelInfo) -> bool {
        match model.tool_calls {
            ToolCalls::Auto => self.needs_constraint && self.origin == model.origin,
            ToolCalls::Native => false,
            ToolCalls::Constrained => true,
        }
    }

    fn is_about_same_model(&self, other: &Self) -> bool {
        self.origin == other.origin && self.window == other.window
    }

    fn merge(&mut self, other: &Self) {
        if !self.is_about_same_model(other) {
            *self = other.clone();
        }
        self.ceiling = self.ceiling.into_iter().chain(other.ceiling).min();
        self.makes_calls |= other.makes_calls;
        self.needs_constraint |= other.needs_constraint;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives out numbers, some of them through conversations that run side by side.
    fn work(sequence: &mut Sequence, depth: u32, random: &mut fastrand::Rng, given: &mut Vec<u32>) {
        for _ in 0..random.u32(0..4) {
            if depth == 0 || random.bool() {
                given.push(sequence.ahead(0));
                sequence.pass(sequence.ahead(0));
                continue;
            }
            let count = random.u32(1..4);
            let children: Vec<_> = (0..count)
                .map(|place| sequence.share(place, count))
                .collect();
            for mut child in children {
                work(&mut child, depth - 1, random, given);
                sequence.merge(child);
            }
        }
    }

    #[test]
    fn no_number_is_given_out_twice() {
        for seed in 0..500 {
            let mut given = Vec::new();
            work(
                &mut Sequence::default(),
                3,
                &mut fastrand::Rng::with_seed(seed),
                &mut given,
            );
            let distinct: std::collections::HashSet<_> = given.iter().collect();
            assert_eq!(distinct.len(), given.len(), "seed {seed}");
        }
    }
}
