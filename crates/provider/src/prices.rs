//! What tokens cost.

use coppice_context::CachePrices;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// For input that is neither read from the cache nor written to it.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input that is read from the cache.
    pub cache_read: f64,
    /// For input that is written to it.
    pub cache_write: f64,
    /// How a long request costs more, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long: Option<Surcharge>,
}

/// What every token of a long request costs, as a multiple of its usual price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    /// A request is long if its prompt has more tokens than this.
    pub above: usize,
    /// The factor for input, cached or not.
    pub input: f64,
    /// The factor for output.
    pub output: f64,
}

impl Prices {
    /// Whether each of them is a number, and not below zero.
    pub fn are_valid(&self) -> bool {
        let factors = self.long.iter().flat_map(|long| [long.input, long.output]);
        [self.input, self.output, self.cache_read, self.cache_write]
            .into_iter()
            .chain(factors)
            .all(|price| price.is_finite() && price >= 0.0)
    }

    /// What one request costs, in US dollars.
    pub fn cost(&self, usage: Usage) -> f64 {
        let long = self.long.filter(|long| usage.input > long.above);
        let (input_factor, output_factor) = long.map_or((1.0, 1.0), |it| (it.input, it.output));
        let uncached = usage
            .input
            .saturating_sub(usage.cache_read + usage.cache_write);
        let parts = [
            (uncached, self.input * input_factor),
            (usage.cache_read, self.cache_read * input_factor),
            (usage.cache_write, self.cache_write * input_factor),
            (usage.output, self.output * output_factor),
        ];
        parts
            .iter()
            .map(|&(tokens, price)| tokens as f64 * price)
            .sum::<f64>()
            / 1e6
    }

    /// A free model still spends time on an uncached prompt, so it is treated like a common paid
    /// one.
    pub fn of_cache(&self) -> CachePrices {
        if self.input > 0.0 {
            CachePrices {
                read: self.cache_read / self.input,
                write: self.cache_write / self.input,
            }
        } else {
            CachePrices::default()
        }
    }
}

impl std::str::FromStr for Prices {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]] in dollars for a million tokens";
        let numbers = list.split(',').map(|text| text.trim().parse());
        let numbers: Vec<f64> = numbers.collect::<Result<_, _>>().or(Err(EXPECTED))?;
        let (input, output, cache_read, cache_write) = match numbers[..] {
            [input, output] => (input, output, input, input),
            [input, output, read] => (input, output, read, input),
            [input, output, read, write] => (input, output, read, write),
            _ => return Err(EXPECTED),
        };
        let prices = Self {
            input,
            output,
            cache_read,
            cache_write,
            long: None,
        };
        prices.are_valid().then_some(prices).ok_or(EXPECTED)
    }
}
