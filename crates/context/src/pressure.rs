//! Rungs 2 to 4: what goes when the dead results are not enough.

use crate::{
    Conversation, Edit, Liveness, Pin, Policy, Rule, Rung,
    step::{Entry, Step, StoredResult},
    tombstone,
};

/// Whose steps a collapse or a summary leaves alone.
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

    /// Rung 3: collapses steps until `wanted` is freed. Bulk and age both count, so old writes go
    /// before small calls.
    pub(crate) fn collapse(
        &self,
        conversation: &Conversation,
        mut wanted: usize,
        spared: Spared,
    ) -> Option<Edit> {
        let now = conversation.replies();
        let held = self.held_steps(conversation, spared);
        let mut steps: Vec<(usize, &Step)> = conversation
            .shown_steps()
            .filter(|(_, step)| !step.shown_results().is_empty() && !held.contains(&step.number))
            .filter(|(_, step)| tombstone::collapse_gain(step) > 0)
            .collect();
        let weight = |step: &Step| {
            (tombstone::collapse_gain(step) as f64).sqrt() * (now - step.number) as f64
        };
        steps.sort_by(|a, b| weight(b.1).total_cmp(&weight(a.1)));
        steps.retain(|(_, step)| {
            let is_needed = wanted > 0;
            wanted = wanted.saturating_sub(tombstone::collapse_gain(step));
            is_needed
        });
        tombstone::collapse(conversation, false, steps)
    }

    /// Rung 4: the oldest third of what a summary may replace, or nothing if that is too little to
    /// be worth it.
    pub(crate) fn oldest_third(
        &self,
        conversation: &Conversation,
        at_least: usize,
    ) -> Option<Vec<usize>> {
        let held = self.held_steps(
            conversation,
            if self.mode == crate::Mode::Off {
                Spared::OnlyPinned
            } else {
                Spared::Live
            },
        );
        let surplus = self.surplus_messages(conversation);
        let newest = conversation.steps.last().copied();
        let older = conversation
            .shown()
            .take_while(|(number, _)| Some(*number) != newest);
        let loose = older.filter(|&(number, entry)| match entry {
            Entry::Message(_) => !conversation.is_pinned(number) || surplus.contains(&number),
            Entry::Step(step) => !held.contains(&step.number),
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

    /// Lifts the oldest pins by id, and of notes, if their steps take up more than `most`. Half of
    /// that is left.
    pub(crate) fn release_pins(&self, conversation: &Conversation, most: usize) -> Option<Edit> {
        let mut held = 0;
        let mut ids = Vec::new();
        for (entry, step) in conversation.shown_steps().rev().skip(1) {
            let results = step.shown_results().iter().rev().map(StoredResult::id);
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

    /// The steps that must stay as they are: the newest, and those with a result that is `spared`.
    pub(crate) fn held_steps(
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
            .map(|it| it.stored.step)
            .chain([conversation.replies()])
            .collect()
    }
}
