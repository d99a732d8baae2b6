//! Rungs 2 to 4: what goes when the dead results are not enough.

use crate::{
    Conversation, Edit, Liveness, Pin, Policy, Rule, Rung, tombstone,
    turn::{Entry, StoredResult, Turn},
};

/// Whose turns a collapse or a summary leaves alone.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spared {
    Live,
    OnlyPinned,
}

impl Policy {
    /// Rung 2: prunes live results, the most spent first, until `wanted` is freed or only `reserve`
    /// is left whole.
    pub(crate) fn prune_live(
        &self,
        conversation: &Conversation,
        wanted: usize,
        reserve: usize,
    ) -> Option<Edit> {
        let mut assessed = self.assess(conversation);
        let pointed_at = tombstone::pointed_at(assessed.iter().map(|it| it.stored));
        assessed.retain(|it| !it.is_protected());
        let whole: usize = assessed
            .iter()
            .map(|it| tombstone::gain(it.stored, &pointed_at))
            .sum();
        let mut wanted = wanted.min(whole.saturating_sub(reserve));
        // The last K results go later than their age alone would have it.
        let rank = |it: &crate::liveness::Assessment| {
            if it.why == Liveness::Recent {
                it.spent * 0.3
            } else {
                it.spent
            }
        };
        assessed.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        let mut chosen = Vec::new();
        for it in assessed {
            let gain = tombstone::gain(it.stored, &pointed_at);
            if wanted > 0 && gain > 0 {
                wanted = wanted.saturating_sub(gain);
                chosen.push((
                    it.stored,
                    if let Liveness::Dead(rule) = it.why {
                        rule
                    } else {
                        Rule::Pressure
                    },
                ));
            }
        }
        tombstone::prune(conversation, Rung::PruneLive, chosen)
    }

    /// Rung 3: collapses turns until `wanted` is freed. Bulk and age both count, so old writes go
    /// before small calls.
    pub(crate) fn collapse(
        &self,
        conversation: &Conversation,
        mut wanted: usize,
        spared: Spared,
    ) -> Option<Edit> {
        let now = conversation.replies();
        let held = self.held_turns(conversation, spared);
        let mut turns: Vec<(usize, &Turn)> = conversation
            .shown_turns()
            .filter(|(_, turn)| !turn.shown_results().is_empty() && !held.contains(&turn.number))
            .filter(|(_, turn)| tombstone::collapse_gain(turn) > 0)
            .collect();
        let weight = |turn: &Turn| {
            (tombstone::collapse_gain(turn) as f64).sqrt() * (now - turn.number) as f64
        };
        turns.sort_by(|a, b| weight(b.1).total_cmp(&weight(a.1)));
        turns.retain(|(_, turn)| {
            let is_needed = wanted > 0;
            wanted = wanted.saturating_sub(tombstone::collapse_gain(turn));
            is_needed
        });
        tombstone::collapse(conversation, false, turns)
    }

    /// Rung 4: the oldest third of what a summary may replace, or nothing if that is too little to
    /// be worth it.
    pub(crate) fn oldest_third(
        &self,
        conversation: &Conversation,
        at_least: usize,
    ) -> Option<Vec<usize>> {
        let held = self.held_turns(
            conversation,
            if self.mode == crate::Mode::Off {
                Spared::OnlyPinned
            } else {
                Spared::Live
            },
        );
        let surplus = self.surplus_messages(conversation);
        let newest = conversation.turns.last().copied();
        let older = conversation
            .shown()
            .take_while(|(number, _)| Some(*number) != newest);
        let loose = older.filter(|&(number, entry)| match entry {
            Entry::Message(_) => !conversation.is_pinned(number) || surplus.contains(&number),
            Entry::Turn(turn) => !held.contains(&turn.number),
        });
        // After a change to a smaller window, a third could be more than the summarizer can read.
        let third = ((conversation.tokens() - conversation.preamble_tokens()) / 3)
            .min(self.budget(conversation) / 2);
        let mut entries = Vec::new();
        let mut tokens = 0;
        let mut unsummarized = 0;
        for (number, entry) in loose {
            if tokens >= third && unsummarized >= at_least {
                break;
            }
            entries.push(number);
            tokens += entry.tokens();
            unsummarized += if matches!(entry, Entry::Message(said) if said.is_summary) {
                0
            } else {
                entry.tokens()
            };
        }
        (newest.is_some() && unsummarized >= at_least).then_some(entries)
    }

    /// Lifts the oldest pins by id, and of notes, if their turns take up more than `most`. Half of
    /// that is left.
    pub(crate) fn release_pins(&self, conversation: &Conversation, most: usize) -> Option<Edit> {
        let mut held = 0;
        let mut ids = Vec::new();
        for (entry, turn) in conversation.shown_turns().rev().skip(1) {
            let results = turn.shown_results().iter().rev().map(StoredResult::id);
            let kept: Vec<_> = results
                .filter(|id| conversation.pins.of(*id) == Some(Pin::Kept))
                .collect();
            if !kept.is_empty() {
                held += conversation.tokens_of(&[entry]);
            }
            ids.extend(kept.into_iter().filter(|_| held > most / 2));
        }
        ids.reverse();
        (held > most).then_some(Edit::Release { ids })
    }

    /// The turns that must stay as they are: the newest, and those with a result that is `spared`.
    pub(crate) fn held_turns(
        &self,
        conversation: &Conversation,
        spared: Spared,
    ) -> rustc_hash::FxHashSet<usize> {
        let none = Default::default();
        let holds = |it: &crate::liveness::Assessment| match it.why {
            Liveness::Unseen | Liveness::Pinned(_) => true,
            Liveness::Dead(_) => false,
            Liveness::Recent => spared == Spared::Live,
            _ => spared == Spared::Live && tombstone::gain(it.stored, &none) > 0,
        };
        let assessed = self.assess(conversation).into_iter().filter(holds);
        assessed
            .map(|it| it.stored.turn)
            .chain([conversation.replies()])
            .collect()
    }
}
