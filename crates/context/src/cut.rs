//! Cuts oversized text to its head, its tail and its error lines.

use std::{borrow::Cow, collections::BTreeSet};

use crate::{Numbered, ResultId, errors, numbering::advance, tokens};

/// A failure's reason often follows the line that announces it.
const PIECES_AFTER_ERROR: usize = 3;
const TOKENS_PER_MARK: usize = 26;
/// A longer line is kept or left out in pieces of this many bytes.
const PIECE: usize = 400;

/// `text` in at most about `limit` tokens. Each gap says which lines of `id` it stands for.
pub fn cut(text: &str, limit: usize, id: ResultId) -> Cow<'_, str> {
    if tokens::fits(text, limit) {
        return text.into();
    }
    let numbered = Numbered::of(text);
    let text = numbered.body.trim_end_matches('\n');
    let mut kept = KeptPieces {
        text,
        starts: piece_starts(text, PIECE.min(limit / 4).max(16)),
        pieces: BTreeSet::new(),
    };
    let errors = errors::error_lines(text.as_bytes())
        .map(|line| kept.starts.partition_point(|&start| start <= line.start) - 1);
    let errors: Vec<usize> = errors.collect();
    let last = kept.starts.len() - 1;

    let mut room = limit.saturating_sub(2 * TOKENS_PER_MARK + tokens::count(numbered.header));
    room -= kept.take(0..=last, room / 8);
    room -= kept.take((0..=last).rev(), room / 4);
    let with_reasons = errors
        .iter()
        .flat_map(|&piece| piece..=last.min(piece + PIECES_AFTER_ERROR));
    room -= kept.take(with_reasons, room / 2);
    room -= kept.take(errors.iter().rev().copied(), room / 2);
    room -= kept.take((0..=last).rev(), room / 3);
    kept.take(0..=last, room);
    kept.render(numbered, id).into()
}

fn piece_starts(text: &str, longest: usize) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
        starts.push(start);
        // A line that is only a little too long stays in one piece.
        while end - start > longest + PIECE / 2 {
            start = text.floor_char_boundary(start + longest);
            starts.push(start);
        }
        start = end + 1;
    }
    starts
}

struct KeptPieces<'a> {
    text: &'a str,
    starts: Vec<usize>,
    pieces: BTreeSet<usize>,
}

impl KeptPieces<'_> {
    fn between(&self, first: usize, end: usize) -> &str {
        let offset = |piece: usize| self.starts.get(piece).copied().unwrap_or(self.text.len());
        &self.text[offset(first)..offset(end)]
    }

    /// Keeps pieces in the given order while they fit in `room`, and returns the tokens used.
    fn take(&mut self, order: impl Iterator<Item = usize>, room: usize) -> usize {
        let mut used = 0;
        for piece in order {
            if self.pieces.contains(&piece) {
                continue;
            }
            let joins = piece == 0
                || piece + 1 == self.starts.len()
                || [piece - 1, piece + 1]
                    .iter()
                    .any(|next| self.pieces.contains(next));
            // Our vocabulary packs runs of white space far more tightly than others do.
            let text = self.between(piece, piece + 1);
            let cost =
                tokens::count(text).max(text.len() / 10) + if joins { 0 } else { TOKENS_PER_MARK };
            if used + cost > room {
                break;
            }
            used += cost;
            self.pieces.insert(piece);
        }
        used
    }

    fn render(&self, numbered: Numbered, id: ResultId) -> String {
        let total = numbered
            .total
            .unwrap_or_else(|| advance(numbered.first, self.text, id));
        let mut shown = numbered.header.to_owned();
        let mut next = 0;
        let mut line = numbered.first;
        for &piece in self.pieces.iter().chain([&self.starts.len()]) {
            let gap = self.between(next.min(piece), piece);
            let kept = self.between(piece, piece + 1);
            if !gap.is_empty() {
                let last = advance(line, gap, id) - usize::from(gap.ends_with('\n'));
                let is_whole = (shown.is_empty() || shown.ends_with('\n'))
                    && (gap.ends_with('\n') || piece == self.starts.len());
                let part = if is_whole {
                    String::new()
                } else {
                    format!("{} bytes in ", gap.len())
                };
                shown += if shown.is_empty() || shown.ends_with('\n') {
                    ""
                } else {
                    "\n"
                };
                shown +=
                    &format!("[cut: {part}lines {line}-{last} of {total}; recall {id} has them]\n");
            }
            shown += kept;
            (next, line) = (piece + 1, advance(advance(line, gap, id), kept, id));
        }
        shown.truncate(shown.trim_end_matches('\n').len());
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_name_the_files_own_lines_however_often_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let first = random.usize(1..5_000);
            let last = first + random.usize(400..900);
            let rows: String = (first..=last).map(|line| format!("row {line}\n")).collect();
            let mut text = format!("[lines {first}-{last} of 9000]\n{rows}");
            for limit in [random.usize(600..1_200), random.usize(200..400)] {
                text = cut(&text, limit, ResultId(4)).into();
                let mut expected = first;
                for line in text.lines().skip(1) {
                    match line.strip_prefix(&format!("[cut: lines {expected}-")) {
                        Some(rest) => {
                            expected = rest.split_once(" of 9000;").unwrap().0.parse().unwrap()
                        }
                        None => assert_eq!(line, format!("row {expected}")),
                    }
                    expected += 1;
                }
                assert_eq!(expected, last + 1);
            }
        }
    }
}
