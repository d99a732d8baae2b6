//! Rung 1 without pressure: prunes dead results only where that beats the cost of rewriting the
//! cache behind them.

use rustc_hash::FxHashMap;

use crate::{
    CachePrices, Conversation, Liveness, ResultId, Rule,
    liveness::Assessment,
    tombstone::{gain, pointed_at},
    turn::{Entry, StoredResult},
};

/// How many more requests a conversation is taken to last. Half of the time that a result has been
/// dead is added: the longer it has been carried for nothing, the longer it is likely to be.
const HORIZON: f64 = 12.0;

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

/// The tail of `dead` whose pruning pays best, which may be empty.
pub(crate) fn worth_pruning<'a, 'b>(
    conversation: &Conversation,
    dead: &'b [Dead<'a>],
    prices: CachePrices,
) -> &'b [Dead<'a>] {
    let places: FxHashMap<ResultId, usize> = dead
        .iter()
        .enumerate()
        .map(|(at, dead)| (dead.stored.id(), at))
        .collect();
    let mut rewritten = 0.0;
    let mut saved = 0.0;
    let mut best = 0.0;
    let mut from = dead.len();
    // The newest turn and what follows it are not cached yet, so an edit adds nothing to their
    // cost.
    let newest = conversation.turns.last().copied();
    for (_, entry) in conversation
        .shown()
        .rev()
        .skip_while(|(number, _)| Some(*number) != newest)
        .skip(1)
    {
        let Entry::Turn(turn) = entry else {
            rewritten += entry.tokens() as f64;
            continue;
        };
        for stored in turn.shown_results().iter().rev() {
            rewritten += stored.tokens() as f64;
            let Some(&at) = places.get(&stored.id()) else {
                continue;
            };
            let gain = dead[at].gain as f64;
            rewritten -= gain;
            saved += gain * (HORIZON + dead[at].dead_for / 2.0);
            let profit = prices.read * saved - (prices.write - prices.read) * rewritten;
            if profit > best {
                (best, from) = (profit, at);
            }
        }
        rewritten += (turn.text_tokens() + turn.call_tokens()) as f64;
    }
    &dead[from..]
}
