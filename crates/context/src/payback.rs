//! Edits without pressure: prunes dead results and collapses old steps only where that beats the
//! price, which is the cache behind them and, on some models, the reasoning.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Conversation, Edit, Liveness, Mode, Policy, ResultId, Rule, Rung,
    liveness::Assessment,
    step::{Entry, Step, StoredResult},
    tombstone::{self, gain, pointed_at},
};

/// For how many requests an edit is taken to save. Half of the time that a result has been dead is
/// added: the longer it has been carried for nothing, the longer it is likely to be.
const HORIZON: f64 = 6.0;
/// For how many requests an edit at a user's message is taken to save. The next such chance may be
/// far off.
const HORIZON_AT_MESSAGE: f64 = 18.0;
/// Reasoning that is discarded may have to be done again, at the price of output.
const OUTPUT_PRICE: f64 = 5.0;
/// A reply's reasoning is priced as at least this many tokens, since not every server says.
const LEAST_REASONING: usize = 600;

pub(crate) struct Dead<'a> {
    pub stored: &'a StoredResult,
    pub rule: Rule,
    pub gain: usize,
    dead_for: f64,
}

/// The results that are not live and that are larger than their tombstones, oldest first.
pub(crate) fn dead<'a>(assessed: &[Assessment<'a>]) -> Vec<Dead<'a>> {
    let pointed_at = pointed_at(
        assessed
            .iter()
            .filter(|it| !matches!(it.why, Liveness::Dead(_)))
            .map(|it| it.stored),
    );
    let dead = assessed.iter().filter_map(|it| match it.why {
        Liveness::Dead(rule) => Some(Dead {
            stored: it.stored,
            rule,
            gain: gain(it.stored, &pointed_at),
            dead_for: it.dead_for,
        }),
        _ => None,
    });
    dead.filter(|dead| dead.gain > 0).collect()
}

impl Policy {
    /// The next edit that pays, if any does.
    pub(crate) fn unforced_edit(&self, conversation: &Conversation) -> Option<Edit> {
        if self.mode == Mode::Off {
            return None;
        }
        let dead = dead(&self.assess(conversation));
        let mut old = Vec::new();
        if self.mode == Mode::Cached && conversation.since_reply.has_user_spoken {
            old = self.old_steps(conversation);
        }
        let mut steps = conversation.shown_steps();
        let is_free =
            steps.all(|(entry, step)| self.reasoning_price(conversation, entry, step) == 0.0);
        let from = if self.mode == Mode::Eager && is_free {
            0
        } else {
            self.best_cut(conversation, &dead, &old)?
        };
        // The results that are left then go in a second edit, for which nothing more is rewritten.
        old.retain(|(_, step)| step.number >= from);
        tombstone::collapse(conversation, true, old).or_else(|| {
            let chosen = dead.iter().filter(|dead| dead.stored.step >= from);
            let chosen = chosen.map(|dead| (dead.stored, dead.rule)).collect();
            tombstone::prune(conversation, Rung::Unforced, chosen)
        })
    }

    /// What it costs, in input tokens, that an edit before this step discards its reasoning. That
    /// of the user's earlier requests has done its work, and so has all of it at a milestone.
    fn reasoning_price(&self, conversation: &Conversation, entry: usize, step: &Step) -> f64 {
        let is_at_stake = self.bound_reasoning
            && entry > conversation.latest_message
            && !conversation.since_reply.is_milestone;
        let Some(reasoning) = step.reply.reasoning.as_ref().filter(|_| is_at_stake) else {
            return 0.0;
        };
        reasoning.tokens.max(LEAST_REASONING) as f64 * OUTPUT_PRICE
    }

    /// The number of the step from which on it pays best to edit.
    fn best_cut(
        &self,
        conversation: &Conversation,
        dead: &[Dead],
        old: &[(usize, &Step)],
    ) -> Option<usize> {
        let since = &conversation.since_reply;
        let dead: FxHashMap<ResultId, &Dead> = dead.iter().map(|it| (it.stored.id(), it)).collect();
        let old: FxHashSet<usize> = old.iter().map(|(entry, _)| *entry).collect();
        let horizon = if since.has_user_spoken {
            HORIZON_AT_MESSAGE
        } else {
            HORIZON
        };
        let window = &conversation.window;
        // The newest step and what follows it are not cached yet, and neither is what follows an
        // edit.
        let newest = window
            .iter()
            .rposition(|it| Some(it) == conversation.steps.last())?;
        let cached = if since.is_cache_expired {
            0
        } else {
            since.first_edit.unwrap_or(newest).min(newest)
        };
        let rewriting = self.prices.write - self.prices.read;
        let mut profit = 0.0;
        let mut best = (0.0, None);
        for (place, &number) in window.iter().enumerate().take(newest + 1).rev() {
            let entry = &conversation.entries[number];
            let price = |tokens: usize| {
                if place < cached {
                    rewriting * tokens as f64
                } else {
                    0.0
                }
            };
            let Entry::Step(step) = entry else {
                profit -= price(entry.tokens());
                continue;
            };
            let mut freed = 0;
            for dead in step
                .shown_results()
                .iter()
                .filter_map(|it| dead.get(&it.id()))
            {
                freed += dead.gain;
                profit += self.prices.read * dead.gain as f64 * (horizon + dead.dead_for / 2.0);
            }
            if old.contains(&number) {
                let more = tombstone::collapse_gain(step).saturating_sub(freed);
                freed += more;
                profit += self.prices.read * more as f64 * horizon;
            }
            // An edit of a step's results leaves the reply before them as it is.
            let left = entry.tokens().saturating_sub(freed);
            let reply = (step.text_tokens() + step.call_tokens()).min(left);
            let reply = if old.contains(&number) { 0 } else { reply };
            profit -= price(left - reply);
            if freed > 0 && profit > best.0 {
                best = (profit, Some(step.number));
            }
            profit -= price(reply) + self.reasoning_price(conversation, number, step);
        }
        best.1
    }
}
