//! The order in which the rungs are tried.

use crate::{
    Conversation, Edit, Liveness, Mode, Pin, Policy, Rule, Rung, cut, payback,
    policy::{UNSHOWN, unshown},
    pressure::Spared,
    step::Entry,
    tokens, tombstone,
};

// Shares of the budget.
/// What the rungs aim for, once the window is full.
const GOAL: f64 = 0.4;
/// Below this the next rung is not worth what it loses.
const ROOMY: f64 = 0.55;
/// Above this the window would be full again within a few steps, so a summary is cheaper than more
/// edits.
const CROWDED: f64 = 0.9;
/// Rung 2 leaves this much of the live results whole.
const RESERVE: f64 = 0.125;
/// Notes and pins by id may take up this much of a crowded window.
const MOST_PINNED: f64 = 0.5;

/// What has to happen before the next request.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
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
    pub(crate) fn next(&self, conversation: &Conversation) -> Decision {
        let budget = self.budget(conversation);
        // While nothing can be dead or over the budget, nothing is counted, and so nobody waits for
        // the tokenizer.
        if conversation.results().nth(self.keep_last).is_none()
            && conversation.since_reply.first_edit.is_none()
            && conversation.most_tokens() <= budget
        {
            return Decision::Ready;
        }
        if let Some(edit) =
            calibration(conversation).or_else(|| self.unbound_reasoning(conversation))
        {
            return Decision::Edit(edit);
        }
        let size = conversation.tokens();
        match conversation.since_reply.rung {
            Rung::Unforced if size <= budget => self
                .unforced_edit(conversation)
                .map_or(Decision::Ready, Decision::Edit),
            _ => self.climb(conversation, size, budget),
        }
    }

    /// Once the window is full, the rungs aim well below it: freeing a little would rewrite the
    /// cache at every step.
    fn climb(&self, conversation: &Conversation, size: usize, budget: usize) -> Decision {
        let share = |share: f64| (budget as f64 * share) as usize;
        let done = conversation.since_reply.rung;
        let prunes = self.mode != Mode::Off;
        let excess = size.saturating_sub(share(GOAL));

        let dead = || {
            let dead = payback::dead(&self.assess(conversation));
            tombstone::prune(
                conversation,
                Rung::PruneDead,
                dead.iter().map(|dead| (dead.stored, dead.rule)).collect(),
            )
        };
        let mut edit = (prunes && done < Rung::PruneDead).then(dead).flatten();
        if edit.is_none() && prunes && done < Rung::PruneLive && size > share(ROOMY) {
            edit = self.prune_live(conversation, excess, share(RESERVE));
        }
        if edit.is_none() && prunes && done < Rung::Collapse && size > share(ROOMY) {
            edit = self.collapse(conversation, excess, Spared::Live);
        }
        let crowded = size > share(CROWDED);
        if edit.is_none() && crowded {
            edit = self.release_pins(conversation, share(MOST_PINNED));
        }
        if edit.is_none() && done == Rung::Summarize {
            edit = self.shorten_message(conversation);
        }
        if edit.is_none() && prunes && done < Rung::Summarize && crowded {
            edit = self.prune_live(conversation, excess, share(RESERVE / 2.0));
        }
        if let Some(edit) = edit {
            return Decision::Edit(edit);
        }
        if (size > budget || (done < Rung::Summarize && crowded))
            && let Some(entries) = self.oldest_third(conversation, self.summary_room())
        {
            return Decision::Summarize(entries);
        }
        if size <= budget {
            return Decision::Ready;
        }
        let newest = conversation
            .last_step()
            .map_or(0, |it| it.call_tokens() + it.result_tokens());
        let would_fit_without_newest = size - newest + UNSHOWN <= budget;
        let last_resort = || {
            self.prune_live(conversation, excess, 0)
                .or_else(|| self.collapse(conversation, excess, Spared::OnlyPinned))
        };
        let edit = prunes
            .then(last_resort)
            .flatten()
            .or_else(|| self.shorten_message(conversation))
            .or_else(|| shorten_unseen(conversation, size - budget + budget / 8))
            .or_else(|| self.release_pins(conversation, 0))
            .or_else(|| hide_unseen(conversation).filter(|_| would_fit_without_newest))
            .or_else(|| {
                tombstone::collapse_newest(conversation).filter(|_| would_fit_without_newest)
            });
        edit.map_or_else(
            || Decision::Stuck(self.stuck(conversation, budget)),
            Decision::Edit,
        )
    }

    /// Prunes every dead result now, whatever that costs.
    pub fn prune_now(&self, conversation: &Conversation) -> Option<Edit> {
        let eager = Self {
            mode: Mode::Eager,
            keep_last: Mode::Eager.keep_last(),
            ..*self
        };
        let dead = payback::dead(&eager.assess(conversation));
        tombstone::prune(
            conversation,
            Rung::Unforced,
            dead.iter()
                .map(|dead| (dead.stored, Rule::Requested))
                .collect(),
        )
    }

    /// Prunes one result, if it is shown whole.
    pub fn prune_one(&self, conversation: &Conversation, id: crate::ResultId) -> Option<Edit> {
        let chosen = conversation
            .whole()
            .filter(|stored| stored.id() == id)
            .map(|stored| (stored, Rule::Requested));
        tombstone::prune(conversation, Rung::Unforced, chosen.collect())
    }

    /// Reasoning that is bound to its prefix is void from the first edit on.
    fn unbound_reasoning(&self, conversation: &Conversation) -> Option<Edit> {
        let since = &conversation.since_reply;
        let after_edit = conversation
            .window
            .get(since.first_edit.filter(|_| self.bound_reasoning)?..)?;
        let mut entries = conversation.with_reasoning();
        // A step's reasoning comes before its own results, so pruning those leaves it valid.
        entries.retain(|entry| after_edit[1..].contains(entry) && *entry < since.edited_before);
        (!entries.is_empty()).then_some(Edit::DropReasoning { entries })
    }

    fn stuck(&self, conversation: &Conversation, budget: usize) -> Stuck {
        let mut held = vec![(
            conversation.breakdown().instructions,
            "the instructions and tools".to_owned(),
        )];
        for kept in self.kept_results(conversation) {
            if matches!(kept.why, Liveness::Unseen | Liveness::Pinned(_)) {
                held.push((kept.tokens, format!("{} ({})", kept.id, kept.why)));
            }
        }
        for (number, entry) in conversation.shown() {
            match entry {
                Entry::Message(said)
                    if said.message.role != crate::Role::System
                        && conversation.is_pinned(number) =>
                {
                    held.push((entry.tokens(), "the task".to_owned()));
                }
                Entry::Step(step)
                    if conversation.is_pinned(number) || step.number == conversation.replies() =>
                {
                    held.push((
                        step.text_tokens() + step.call_tokens(),
                        format!("reply {}", step.number),
                    ));
                }
                _ => {}
            }
        }
        held.sort_by_key(|(tokens, _)| std::cmp::Reverse(*tokens));
        let held = held
            .iter()
            .take(8)
            .map(|(size, name)| format!("{name} {}", tokens::short(*size)))
            .collect();
        Stuck {
            tokens: conversation.tokens(),
            budget,
            held,
        }
    }
}

/// A result was admitted to a budget that a server's refusal has since lowered, so it is cut
/// further.
fn shorten_unseen(conversation: &Conversation, wanted: usize) -> Option<Edit> {
    const LEAST: usize = 200;
    let unseen = conversation
        .last_step()?
        .shown_results()
        .iter()
        .filter(|stored| !stored.pruned && conversation.pins.of(stored.id()) != Some(Pin::Kept));
    let stored = unseen
        .max_by_key(|stored| stored.tokens())
        .filter(|stored| stored.tokens() > 2 * LEAST)?;
    let room = stored
        .tokens()
        .saturating_sub(wanted)
        .clamp(LEAST, stored.tokens() * 3 / 4);
    Some(Edit::Shorten {
        id: stored.id(),
        text: cut(&stored.result.text, room, stored.id()).into(),
    })
}

/// The last of the newest results that is larger than a pointer to it gives way to one.
fn hide_unseen(conversation: &Conversation) -> Option<Edit> {
    let mut unseen = conversation.last_step()?.shown_results().iter();
    let stored = unseen.rfind(|it| !it.pruned && it.tokens() > 2 * UNSHOWN)?;
    Some(Edit::Shorten {
        id: stored.id(),
        text: unshown(stored.id()),
    })
}

/// Compares the server's count of the last request with ours.
fn calibration(conversation: &Conversation) -> Option<Edit> {
    const NOISE: usize = 2;
    let reported = conversation.since_reply.reported?;
    let newest = *conversation.steps.last()?;
    let sent = conversation
        .shown()
        .take_while(|(number, _)| *number != newest);
    let ours =
        conversation.preamble_tokens() + sent.map(|(_, entry)| entry.tokens()).sum::<usize>();
    // A low count can mean that the server dropped part of the request, so it never buys more room.
    let percent = (reported * 100).div_ceil(ours.max(1)).clamp(100, 300);
    (percent.abs_diff(conversation.percent.unwrap_or(100)) > NOISE)
        .then_some(Edit::Calibrate { percent })
}
