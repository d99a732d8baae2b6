//! Token counts in the o200k vocabulary.

use std::sync::LazyLock;

/// Very long runs of one character are slow to encode, so the tokenizer only ever sees slices.
const SLICE: usize = 16 * 1024;

static TOKENIZER: LazyLock<&tiktoken::CoreBpe> = LazyLock::new(|| {
    tiktoken::get_encoding("o200k_base").expect("Cargo.toml turns this vocabulary on")
});

/// Loads the vocabulary, which takes about a tenth of a second. Call it on a spare thread to hide
/// that.
pub fn preload() {
    LazyLock::force(&TOKENIZER);
}

/// The number of tokens in `text`. Special tokens count as ordinary text.
pub fn count(mut text: &str) -> usize {
    let mut total = 0;
    while !text.is_empty() {
        let (slice, rest) = text.split_at(text.floor_char_boundary(SLICE));
        total += TOKENIZER.count(slice);
        text = rest;
    }
    total
}

/// Whether `text` has at most `limit` tokens. The work is bounded by `limit`, not by the text.
pub fn fits(text: &str, limit: usize) -> bool {
    // A token is at least one byte, and real text never averages this many.
    const MOST_BYTES_PER_TOKEN: usize = 16;
    text.len() <= limit || (text.len() / MOST_BYTES_PER_TOKEN <= limit && count(text) <= limit)
}

/// How many of the leading `lines` fit in `limit` tokens.
pub fn leading<S: AsRef<str>>(lines: impl Iterator<Item = S>, limit: usize) -> usize {
    let mut used = 0;
    lines
        .take_while(|line| {
            used += count(line.as_ref()) + 1;
            used <= limit
        })
        .count()
}

/// A count as people read it: `950`, `4.2k`, `1.3M`.
pub fn short(tokens: usize) -> String {
    match tokens {
        0..1_000 => tokens.to_string(),
        1_000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}
