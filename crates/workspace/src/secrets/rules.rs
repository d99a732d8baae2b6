//! Finds the keys and tokens that have a known shape, wherever they are.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};

const SHORTEST_TOKEN: usize = 16;
const PRIVATE_KEY: &str = "PRIVATE_KEY";

struct Rule {
    id: &'static str,
    pattern: &'static str,
    /// It is tried only on a line that has one of these.
    keywords: &'static [&'static str],
    /// In bits a byte. A placeholder such as `xxxx` has less.
    least_entropy: f64,
    /// Patterns of well-known examples.
    exceptions: &'static [&'static str],
}

const RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

/// A rule's pattern and its exceptions.
type Compiled = (Regex, Vec<Regex>);

/// Each is compiled when a line first needs it.
static COMPILED: [OnceLock<Option<Compiled>>; RULES.len()] =
    [const { OnceLock::new() }; RULES.len()];

/// The searcher for all keywords, and the rule that each belongs to.
static KEYWORDS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let rules = RULES.iter().enumerate();
    let pairs = rules.flat_map(|(place, rule)| rule.keywords.iter().map(move |it| (*it, place)));
    let (keywords, places): (Vec<_>, _) = pairs.unzip();
    let searcher = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(keywords);
    (searcher.expect("short strings can be searched for"), places)
});

impl Rule {
    fn compile(&self) -> Option<Compiled> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).unicode(false).build().ok();
        let exceptions = self.exceptions.iter().filter_map(|it| compile(it));
        Some((compile(self.pattern)?, exceptions.collect()))
    }
}

/// Each secret's place in the text and its mask's name, in order. None spans two lines.
pub fn find(text: &str) -> Vec<(Range<usize>, &'static str)> {
    let mut found = private_keys(text);
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if has_token(line.as_bytes()) {
            let shifted = |(at, id): (Range<usize>, _)| (start + at.start..start + at.end, id);
            found.extend(in_line(line).into_iter().map(shifted));
        }
        start += line.len();
    }
    found.retain(|(at, _)| text.get(at.clone()).is_some());
    found.sort_by_key(|(at, _)| (at.start, usize::MAX - at.end));
    found
}

/// Whether a line has a long word that could be generated. Most have none, and need no rule.
fn has_token(line: &[u8]) -> bool {
    let is_gap = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_-+/.=~".contains(byte);
    line.split(is_gap).any(|word| {
        let capitals = || word.iter().filter(|it| it.is_ascii_uppercase()).count();
        word.len() >= SHORTEST_TOKEN && (word.iter().any(u8::is_ascii_digit) || capitals() >= 8)
    })
}

fn in_line(line: &str) -> Vec<(Range<usize>, &'static str)> {
    let (searcher, places) = &*KEYWORDS;
    let keywords = searcher.find_overlapping_iter(line);
    let candidates: BTreeSet<usize> = keywords.map(|it| places[it.pattern()]).collect();
    let mut found = Vec::new();
    for place in candidates {
        let rule = &RULES[place];
        let Some((pattern, exceptions)) = COMPILED[place].get_or_init(|| rule.compile()) else {
            continue;
        };
        for groups in pattern.captures_iter(line.as_bytes()) {
            let is_token = |group: &regex::bytes::Match| group.len() >= SHORTEST_TOKEN;
            let inner = groups.iter().skip(1).flatten().find(is_token);
            let secret = inner.unwrap_or(groups.get_match());
            let bytes = secret.as_bytes();
            if entropy(bytes) > rule.least_entropy.max(2.0)
                && has_token(bytes)
                && !exceptions.iter().any(|it| it.is_match(bytes))
            {
                found.push((
                    secret.start()..secret.start() + bytes.trim_ascii_end().len(),
                    rule.id,
                ));
            }
        }
    }
    found
}

fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0_u32; 256];
    bytes
        .iter()
        .for_each(|byte| counts[usize::from(*byte)] += 1);
    let shares = counts.iter().filter(|count| **count > 0);
    let shares = shares.map(|count| f64::from(*count) / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

/// The lines of each private key in PEM form. A certificate is public, and code that only names the
/// markers has no such lines.
pub fn private_keys(text: &str) -> Vec<(Range<usize>, &'static str)> {
    static BASE64: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Za-z0-9+/]{16,}={0,2}").expect("a valid built-in pattern"));
    const LONGEST_KEY: usize = 16 << 10;
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    for start in memchr::memmem::find_iter(bytes, "-----BEGIN ") {
        let block = &bytes[start..bytes.len().min(start + LONGEST_KEY)];
        let header = block.split(|byte| *byte == b'-').nth(5).unwrap_or_default();
        if memchr::memmem::find(header, b"PRIVATE KEY").is_none() {
            continue;
        }
        let end = memchr::memmem::find(block, b"-----END").unwrap_or(block.len());
        // The first line follows the marker at once, or a few headers.
        let lines = BASE64.find_iter(&block[..end]);
        let mut last = 0;
        for line in
            lines.take_while(|line| line.start() < std::mem::replace(&mut last, line.end()) + 200)
        {
            if entropy(line.as_bytes()) > 2.0 && line.as_bytes().iter().any(u8::is_ascii_digit) {
                found.push((start + line.start()..start + line.end(), PRIVATE_KEY));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles() {
        let broken = RULES.iter().filter(|rule| rule.compile().is_none());
        let broken: Vec<_> = broken.map(|rule| rule.id).collect();
        assert!(RULES.len() > 150 && broken.is_empty(), "{broken:?}");
    }

    #[test]
    fn tokens_are_found_and_their_lookalikes_are_not() {
        let random = "u8Jq2ZxV5nKc7RbT1mWe4YhA9sLd3GfP6oXi";
        for prefix in ["ghp_", "npm_", "sk_live_"] {
            let text = format!("a\nuse(\"{prefix}{random}\")\n");
            let found = find(&text);
            assert_eq!(text[found[0].0.clone()], format!("{prefix}{random}"));
        }
        let harmless = [
            format!("ghp_{}", "x".repeat(36)),
            "key = \"3f786850e387550fdab836ed7e6dc881de23001b\"".into(),
            "integrity sha512-u8Jq2ZxV5nKc7RbT1mWe4YhA9sLd3GfP6oXi==".into(),
            "if line == \"-----BEGIN PRIVATE KEY-----\" { return parsePrivateKeyBlock(x) }".into(),
        ];
        for text in harmless {
            assert_eq!(find(&text), [], "{text}");
        }
    }
}
