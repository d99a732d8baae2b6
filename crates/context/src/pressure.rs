//! Rungs 2 to 4: what goes when the dead results are not enough.

use crate::{
    Conversation, Edit, Policy, Rule, Why, tombstone,
    turn::{Entry, Turn},
};

impl Policy {
    /// Rung 2: prunes live results, the most spent first, until `wanted` is freed or only `reserve` is left whole.
    pub(crate) fn squeeze(&self, conversation: &Conversation, wanted: usize, reserve: usize) -> Option<Edit> {
        let mut judged = self.judge(conversation);
        let pointed_at = tombstone::pointed_at(judged.iter().map(|it| it.slot));
        judged.retain(|it| !it.is_protected());
        let whole: usize = judged.iter().map(|it| tombstone::gain(it.slot, &pointed_at)).sum();
        let mut wanted = wanted.min(whole.saturating_sub(reserve));
        // The last K results go later than their age alone would have it.
        let rank = |it: &crate::liveness::Judged| {
            if it.why == Why::Recent { it.spent * 0.3 } else { it.spent }
        };
        judged.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        let mut chosen = Vec::new();
        for it in judged {
            let gain = tombstone::gain(it.slot, &pointed_at);
            if wanted > 0 && gain > 0 {
                wanted = wanted.saturating_sub(gain);
                chosen.push((it.slot, if let Why::Dead(rule) = it.why { rule } else { Rule::Pressure }));
            }
        }
        tombstone::prune(conversation, 2, chosen)
    }

    /// Rung 3: collapses turns until `wanted` is freed. Bulk and age both count, so old writes go before small calls.
    pub(crate) fn collapse(&self, conversation: &Conversation, mut wanted: usize, desperate: bool) -> Option<Edit> {
        let now = conversation.replies();
        let held = self.held_turns(conversation, desperate);
        let mut turns: Vec<(usize, &Turn)> = conversation
            .shown_turns()
            .filter(|(_, turn)| !turn.shown_slots().is_empty() && !held.contains(&turn.number))
            .filter(|(_, turn)| tombstone::collapse_gain(turn) > 0)
            .collect();
        let weight = |turn: &Turn| (tombstone::collapse_gain(turn) as f64).sqrt() * (now - turn.number) as f64;
        turns.sort_by(|a, b| weight(b.1).total_cmp(&weight(a.1)));
        turns.retain(|(_, turn)| {
            let is_needed = wanted > 0;
            wanted = wanted.saturating_sub(tombstone::collapse_gain(turn));
            is_needed
        });
        tombstone::collapse(conversation, turns)
    }

    /// Rung 4: the oldest third of what a summary may replace, or nothing if that is too little to be worth it.
    pub(crate) fn oldest_third(&self, conversation: &Conversation, at_least: usize) -> Option<Vec<usize>> {
        let held = self.held_turns(conversation, self.mode == crate::Mode::Off);
        let newest = conversation.turns.last().copied();
        let older = conversation.shown().take_while(|(number, _)| Some(*number) != newest);
        let loose = older.filter(|&(number, entry)| match entry {
            Entry::Said(_) => !conversation.is_pinned(number),
            Entry::Turn(turn) => !held.contains(&turn.number),
        });
        // After a change to a smaller window, a third could be more than the summarizer can read.
        let third = ((conversation.tokens() - conversation.preamble_tokens()) / 3).min(self.budget(conversation) / 2);
        let (mut entries, mut tokens, mut unsummarized) = (Vec::new(), 0, 0);
        for (number, entry) in loose {
            if tokens >= third && unsummarized >= at_least {
                break;
            }
            entries.push(number);
            tokens += entry.tokens();
            unsummarized += if matches!(entry, Entry::Said(said) if said.is_summary) { 0 } else { entry.tokens() };
        }
        (newest.is_some() && unsummarized >= at_least).then_some(entries)
    }

    /// The turns that must stay as they are: the newest, and those with a pinned or (unless `desperate`) live result.
    fn held_turns(&self, conversation: &Conversation, desperate: bool) -> rustc_hash::FxHashSet<usize> {
        let none = Default::default();
        let holds = |it: &crate::liveness::Judged| match it.why {
            Why::Unseen | Why::Pinned(_) => true,
            Why::Dead(_) => false,
            Why::Recent => !desperate,
            _ => !desperate && tombstone::gain(it.slot, &none) > 0,
        };
        let judged = self.judge(conversation).into_iter().filter(holds);
        judged.map(|it| it.slot.turn).chain([conversation.replies()]).collect()
    }
}
