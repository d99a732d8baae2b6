//! Adds up what conversations cost.

use std::ops::AddAssign;

use coppice_provider::{Prices, Usage};
use serde::{Deserialize, Serialize};

use crate::Spend;

/// Counts that add up over conversations.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub(crate) records: usize,
    pub(crate) requests: usize,
    /// Requests that were answered.
    pub(crate) steps: usize,
    usage: Usage,
    /// US dollars, for the steps whose price and counts are known.
    pub(crate) known_cost: f64,
    pub(crate) unpriced_steps: usize,
}

impl Tally {
    pub(crate) fn pay(&mut self, usage: Option<Usage>, prices: Option<Prices>) {
        self.steps += 1;
        self.usage += usage.unwrap_or_default();
        match prices.zip(usage) {
            Some((prices, usage)) => self.known_cost += prices.cost(usage),
            None => self.unpriced_steps += 1,
        }
    }

    /// Its tokens. One that was read from the cache counts a tenth, which is about its price.
    pub(crate) fn tokens(&self) -> usize {
        let Usage {
            input,
            cache_read,
            output,
            ..
        } = self.usage;
        input.saturating_sub(cache_read) + cache_read / 10 + output
    }

    /// Returns the tally in the form that a front end shows.
    pub fn spend(&self) -> Spend {
        Spend {
            steps: self.steps,
            usage: self.usage,
            cost: (self.unpriced_steps == 0).then_some(self.known_cost),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.requests += other.requests;
        self.steps += other.steps;
        self.usage += other.usage;
        self.known_cost += other.known_cost;
        self.unpriced_steps += other.unpriced_steps;
    }
}
