//! A request's bytes, stored as what it shares with the request before it and what is new.
//!
//! This knows nothing of any wire format, so a stored request never has to be written again.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// A match is looked for at the start of each JSON string that is a field's value.
const ANCHOR: &[u8] = br#"":""#;
/// How many bytes must agree there. A shorter match would save nothing.
const SHORTEST_MATCH: usize = 32;

/// A part of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Piece {
    /// Text that the previous request does not have.
    New(String),
    /// The bytes of the previous request from the first offset up to the second.
    Copy(usize, usize),
}

/// The pieces of `body`. Any two texts are split rightly, and JSON that mostly repeats is split
/// well.
pub fn split(previous: &str, body: &str) -> Vec<Piece> {
    let shared = body.floor_char_boundary(common_length(previous.as_bytes(), body.as_bytes()));
    let mut pieces = Vec::new();
    if shared > 0 {
        pieces.push(Piece::Copy(0, shared));
    }
    let mut known: HashMap<&[u8], usize> = HashMap::new();
    for (at, key) in anchors(previous, shared) {
        known.entry(key).or_insert(at);
    }
    let mut done = shared;
    // The last copy may have run on into the first bytes of another string.
    for (at, key) in anchors(body, shared.saturating_sub(SHORTEST_MATCH)) {
        let Some(&source) = known.get(key).filter(|_| at + SHORTEST_MATCH > done) else {
            continue;
        };
        let before = previous.as_bytes()[..source]
            .iter()
            .rev()
            .zip(body.as_bytes()[done.min(at)..at].iter().rev());
        let start = body
            .ceil_char_boundary(at - before.take_while(|(ours, theirs)| ours == theirs).count())
            .max(done);
        let end = body.floor_char_boundary(
            at + common_length(&previous.as_bytes()[source..], &body.as_bytes()[at..]),
        );
        if end <= start {
            continue;
        }
        if start > done {
            pieces.push(Piece::New(body[done..start].into()));
        }
        pieces.push(Piece::Copy(source + start - at, source + end - at));
        done = end;
    }
    if done < body.len() {
        pieces.push(Piece::New(body[done..].into()));
    }
    pieces
}

/// The text that was split. Nothing, if a piece does not lie within `previous`.
pub fn join(previous: &str, pieces: &[Piece]) -> Option<String> {
    let mut body = String::with_capacity(previous.len() + previous.len() / 8);
    for piece in pieces {
        body += match piece {
            Piece::New(text) => text,
            Piece::Copy(start, end) => previous.get(*start..*end)?,
        };
    }
    Some(body)
}

/// Each anchor from `from` on, with the bytes that start there.
fn anchors(text: &str, from: usize) -> impl Iterator<Item = (usize, &[u8])> {
    let places =
        memchr::memmem::find_iter(&text.as_bytes()[from..], ANCHOR).map(move |at| from + at);
    places.filter_map(|at| Some((at, text.as_bytes().get(at..at + SHORTEST_MATCH)?)))
}

fn common_length(first: &[u8], second: &[u8]) -> usize {
    // Whole blocks compare many times faster than single bytes.
    const BLOCK: usize = 256;
    let blocks = std::iter::zip(first.as_chunks::<BLOCK>().0, second.as_chunks::<BLOCK>().0);
    let whole = BLOCK * blocks.take_while(|(ours, theirs)| ours == theirs).count();
    whole
        + first[whole..]
            .iter()
            .zip(&second[whole..])
            .take_while(|(ours, theirs)| ours == theirs)
            .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_series_of_edits_joins_again_and_stores_only_what_is_new() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut message = |length| {
                let text: String = (0..length)
                    .map(|_| random.choice(['a', 'é', 'è', '한', '"']).unwrap())
                    .collect();
                serde_json::json!({"role": "tool", "content": text})
            };
            let mut messages: Vec<_> = (0..20).map(|_| message(400)).collect();
            let previous = serde_json::to_string(&messages).unwrap();
            messages[seed as usize % 20] = message(10);
            messages.remove(seed as usize % 7);
            messages.push(message(10));
            let body = serde_json::to_string(&messages).unwrap();

            let pieces = split(&previous, &body);
            assert_eq!(join(&previous, &pieces), Some(body), "seed {seed}");
            assert!(
                serde_json::to_string(&pieces).unwrap().len() < 300,
                "seed {seed}: {pieces:?}"
            );
        }
    }

    #[test]
    fn a_piece_outside_the_previous_request_is_refused() {
        assert_eq!(join("é", &[Piece::Copy(0, 3)]), None);
        assert_eq!(join("é", &[Piece::Copy(0, 1)]), None);
    }
}
