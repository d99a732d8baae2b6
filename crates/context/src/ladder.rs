//! The order in which the rungs are tried.

use crate::{Conversation, Edit, Mode, Pin, Policy, Rule, Why, cut, payback, tokens, tombstone, turn::Entry};

// Shares of the budget.
/// What the rungs aim for, once the window is full.
const GOAL: f64 = 0.4;
/// Below this the next rung is not worth what it loses.
const ROOMY: f64 = 0.55;
/// Above this the window would be full again within a few steps, so a summary is cheaper than more edits.
const CROWDED: f64 = 0.9;
/// Rung 2 leaves this much of the live results whole.
const RESERVE: f64 = 0.125;

/// What has to happen before the next request.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Send it.
    Ready,
    /// Apply this, and ask again.
    Edit(Edit),
    /// Have these entries summarized, apply [`Policy::summary`], and ask again.
    Summarize(Vec<usize>),
    /// It cannot be made to fit.
    Stuck(Stuck),
}

/// Why a request cannot be made to fit.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the request needs {tokens} tokens and the window leaves {budget}; what cannot be pruned: {}", .held.join(", "))]
pub struct Stuck {
    /// The size of the request.
    pub tokens: usize,
    /// What it may be.
    pub budget: usize,
    /// The largest things that must stay.
    pub held: Vec<String>,
}

impl Policy {
    /// The next decision. The same conversation and policy always give the same one.
    pub fn next(&self, conversation: &Conversation) -> Step {
        let budget = self.budget(conversation);
        // While nothing can be dead or over the budget, nothing is counted, and so nobody waits for the tokenizer.
        if conversation.slots().nth(self.keep_last).is_none()
            && conversation.since_reply.first_edit.is_none()
            && conversation.most_tokens() <= budget
        {
            return Step::Ready;
        }
        if let Some(edit) = calibration(conversation).or_else(|| self.unbound_reasoning(conversation)) {
            return Step::Edit(edit);
        }
        let size = conversation.tokens();
        match conversation.since_reply.rung {
            0 if size <= budget => self.unforced_prune(conversation).map_or(Step::Ready, Step::Edit),
            _ => self.climb(conversation, size, budget),
        }
    }

    fn unforced_prune(&self, conversation: &Conversation) -> Option<Edit> {
        let voids_reasoning = self.bound_reasoning && !conversation.with_reasoning().is_empty();
        if self.mode == Mode::Off || voids_reasoning || conversation.since_reply.first_edit.is_some() {
            return None;
        }
        let dead = payback::dead(&self.judge(conversation));
        let chosen = match self.mode {
            Mode::Cached => payback::worth_pruning(conversation, &dead, self.prices),
            _ => &dead,
        };
        tombstone::prune(conversation, 0, chosen.iter().map(|dead| (dead.slot, dead.rule)).collect())
    }

    /// Once the window is full, the rungs aim well below it: freeing a little would rewrite the cache at every step.
    fn climb(&self, conversation: &Conversation, size: usize, budget: usize) -> Step {
        let share = |share: f64| (budget as f64 * share) as usize;
        let done = conversation.since_reply.rung;
        let prunes = self.mode != Mode::Off;
        let excess = size.saturating_sub(share(GOAL));

        let dead = || {
            let dead = payback::dead(&self.judge(conversation));
            tombstone::prune(conversation, 1, dead.iter().map(|dead| (dead.slot, dead.rule)).collect())
        };
        let mut edit = (prunes && done < 1).then(dead).flatten();
        if edit.is_none() && prunes && done < 2 && size > share(ROOMY) {
            edit = self.squeeze(conversation, excess, share(RESERVE));
        }
        if edit.is_none() && prunes && done < 3 && size > share(ROOMY) {
            edit = self.collapse(conversation, excess, false);
        }
        let crowded = size > share(CROWDED);
        if edit.is_none() && prunes && done < 4 && crowded {
            edit = self.squeeze(conversation, excess, share(RESERVE / 2.0));
        }
        if let Some(edit) = edit {
            return Step::Edit(edit);
        }
        if (size > budget || (done < 4 && crowded))
            && let Some(entries) = self.oldest_third(conversation, self.summary_room())
        {
            return Step::Summarize(entries);
        }
        if size <= budget {
            return Step::Ready;
        }
        let last_resort =
            || self.squeeze(conversation, excess, 0).or_else(|| self.collapse(conversation, excess, true));
        let edit =
            prunes.then(last_resort).flatten().or_else(|| shorten_unseen(conversation, size - budget + budget / 8));
        edit.map_or_else(|| Step::Stuck(self.stuck(conversation, budget)), Step::Edit)
    }

    /// Prunes every dead result now, whatever that costs.
    pub fn prune_now(&self, conversation: &Conversation) -> Option<Edit> {
        let eager = Self { mode: Mode::Eager, keep_last: Mode::Eager.keep_last(), ..*self };
        let dead = payback::dead(&eager.judge(conversation));
        tombstone::prune(conversation, 0, dead.iter().map(|dead| (dead.slot, Rule::Requested)).collect())
    }

    /// Prunes one result, if it is shown whole.
    pub fn prune_one(&self, conversation: &Conversation, id: crate::ResultId) -> Option<Edit> {
        let chosen = conversation.whole().filter(|slot| slot.id() == id).map(|slot| (slot, Rule::Requested));
        tombstone::prune(conversation, 0, chosen.collect())
    }

    /// Reasoning that is bound to its prefix is void from the first edit on.
    fn unbound_reasoning(&self, conversation: &Conversation) -> Option<Edit> {
        let since = &conversation.since_reply;
        let after_edit = conversation.window.get(since.first_edit.filter(|_| self.bound_reasoning)?..)?;
        let mut entries = conversation.with_reasoning();
        // A turn's reasoning comes before its own results, so pruning those leaves it valid.
        entries.retain(|entry| after_edit[1..].contains(entry) && *entry < since.edited_before);
        (!entries.is_empty()).then_some(Edit::DropReasoning { entries })
    }

    fn stuck(&self, conversation: &Conversation, budget: usize) -> Stuck {
        let mut held = vec![(conversation.breakdown().instructions, "the instructions and tools".to_owned())];
        for standing in self.standings(conversation) {
            if matches!(standing.why, Why::Unseen | Why::Pinned(_)) {
                held.push((standing.tokens, format!("{} ({})", standing.id, standing.why)));
            }
        }
        for (number, entry) in conversation.shown() {
            match entry {
                Entry::Said(said) if said.message.role != crate::Role::System && conversation.is_pinned(number) => {
                    held.push((entry.tokens(), "the task".to_owned()));
                }
                Entry::Turn(turn) if conversation.is_pinned(number) || turn.number == conversation.replies() => {
                    held.push((turn.text_tokens() + turn.call_tokens(), format!("reply {}", turn.number)));
                }
                _ => {}
            }
        }
        held.sort_by_key(|(tokens, _)| std::cmp::Reverse(*tokens));
        let held = held.iter().take(8).map(|(size, name)| format!("{name} {}", tokens::short(*size))).collect();
        Stuck { tokens: conversation.tokens(), budget, held }
    }
}

/// A result was admitted to a budget that a server's refusal has since lowered, so it is cut further.
fn shorten_unseen(conversation: &Conversation, wanted: usize) -> Option<Edit> {
    const LEAST: usize = 200;
    let unseen = conversation
        .last_turn()?
        .shown_slots()
        .iter()
        .filter(|slot| !slot.pruned && conversation.pins.of(slot.id()) != Some(Pin::Kept));
    let slot = unseen.max_by_key(|slot| slot.tokens()).filter(|slot| slot.tokens() > 2 * LEAST)?;
    let room = slot.tokens().saturating_sub(wanted).clamp(LEAST, slot.tokens() * 3 / 4);
    Some(Edit::Shorten { id: slot.id(), text: cut(&slot.result.text, room, slot.id()).into() })
}

/// Compares the server's count of the last request with ours.
fn calibration(conversation: &Conversation) -> Option<Edit> {
    const NOISE: usize = 2;
    let reported = conversation.since_reply.reported?;
    let newest = *conversation.turns.last()?;
    let sent = conversation.shown().take_while(|(number, _)| *number != newest);
    let ours = conversation.preamble_tokens() + sent.map(|(_, entry)| entry.tokens()).sum::<usize>();
    // A low count can mean that the server dropped part of the request, so it never buys more room.
    let percent = (reported * 100).div_ceil(ours.max(1)).clamp(100, 300);
    (percent.abs_diff(conversation.percent.unwrap_or(100)) > NOISE).then_some(Edit::Calibrate { percent })
}
