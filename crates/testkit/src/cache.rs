//! Bills each request twice: by a cache that hits only at breakpoints, and by an ideal prefix
//! cache.

use std::collections::{HashMap, HashSet};

use crate::{Api, Block};

const READ: f64 = 0.1;
const WRITE: f64 = 1.25;
/// Stands for five minutes: an entry that is not used for this many requests is gone.
const LIFETIME: usize = 20;
/// How many blocks Messages searches back from a mark.
const LOOKBACK: usize = 20;

#[derive(Default)]
pub(crate) struct Cache {
    sizes: HashMap<blake3::Hash, usize>,
    every_prefix: HashSet<blake3::Hash>,
    /// When each entry was last written or read.
    entries: HashMap<blake3::Hash, usize>,
    requests: usize,
    pub billed: f64,
    pub ideal: f64,
}

/// The hash and the size of the request up to and including each block.
pub(crate) type Prefixes = Vec<(blake3::Hash, usize)>;

impl Cache {
    pub fn prefixes(&mut self, blocks: &[Block]) -> Prefixes {
        let mut hasher = blake3::Hasher::new();
        let mut total = 0;
        let prefix = |block: &Block| {
            let own = blake3::hash(block.text.as_bytes());
            total += 2 + *self
                .sizes
                .entry(own)
                .or_insert_with(|| coppice_context::tokens::count(&block.text));
            (hasher.update(own.as_bytes()).finalize(), total)
        };
        blocks.iter().map(prefix).collect()
    }

    /// Returns the tokens that were read from the cache.
    pub fn bill(&mut self, api: Api, blocks: &[Block], prefixes: &Prefixes) -> usize {
        self.requests += 1;
        let total = prefixes.last().map_or(0, |last| last.1);
        let price = |hit: usize| hit as f64 * READ + (total - hit) as f64 * WRITE;
        let shared = prefixes
            .iter()
            .rfind(|(hash, _)| self.every_prefix.contains(hash))
            .map_or(0, |prefix| prefix.1);
        self.every_prefix
            .extend(prefixes.iter().map(|prefix| prefix.0));
        let is_mark =
            |at: &usize| blocks[*at].is_marked || (api != Api::Messages && at + 1 == blocks.len());
        let marks: Vec<usize> = (0..blocks.len()).filter(is_mark).collect();
        let is_hit = |at: &usize| {
            let is_searched = api != Api::Messages
                || marks.iter().any(|mark| (*at..at + LOOKBACK).contains(mark));
            is_searched
                && self
                    .entries
                    .get(&prefixes[*at].0)
                    .is_some_and(|used| used + LIFETIME >= self.requests)
        };
        let found = (0..blocks.len()).rfind(is_hit);
        self.entries.extend(
            marks
                .into_iter()
                .chain(found)
                .map(|at| (prefixes[at].0, self.requests)),
        );
        let hit = if api == Api::Chat {
            shared
        } else {
            found.map_or(0, |at| prefixes[at].1)
        };
        (self.billed, self.ideal) = (self.billed + price(hit), self.ideal + price(shared));
        hit
    }
}
