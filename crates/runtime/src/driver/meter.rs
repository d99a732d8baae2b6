//! What a turn or job has spent, and what it may.

use crate::{Limit, record::Tally};

/// Stands in for the limit on cost where a price is unknown. At $2 for a million, they agree.
const TOKENS_IF_UNPRICED: usize = 25_000_000;

/// What one turn or job may spend, over all of its subagents.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub steps: usize,
    /// For one subagent, which is then resumed in a fresh context.
    pub phase_steps: usize,
    /// US dollars. It holds only where prices are known.
    pub cost: f64,
    pub tokens: Option<usize>,
}

/// What the run has spent, with the conversations that run side by side.
#[derive(Default)]
pub(crate) struct Meter {
    pub total: Tally,
    /// The total when the turn or job began.
    before: Tally,
    /// Requests that have been sent and not answered.
    pub in_flight: usize,
}

impl Meter {
    /// Starts a turn or job.
    pub fn reset(&mut self, total: Tally) {
        *self = Self {
            total,
            before: total,
            in_flight: 0,
        };
    }

    pub fn limit_reached(&self, budget: Budget) -> Option<Limit> {
        let Self { total, before, .. } = self;
        if total.steps - before.steps + self.in_flight >= budget.steps {
            return Some(Limit::Steps(budget.steps));
        }
        let spent = total.known_cost - before.known_cost;
        if spent >= budget.cost {
            let limit = budget.cost;
            return Some(Limit::Cost { spent, limit });
        }
        let is_unpriced = total.unpriced_steps > before.unpriced_steps;
        let most = budget
            .tokens
            .or(is_unpriced.then_some(TOKENS_IF_UNPRICED))?;
        (total.tokens().saturating_sub(before.tokens()) >= most).then_some(Limit::Tokens(most))
    }
}
