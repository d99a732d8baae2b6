//! Cuts oversized text to its head, its tail and its error lines.

use std::{borrow::Cow, collections::BTreeMap};

use crate::{ResultId, errors, tokens};

/// A failure's reason often follows the line that announces it.
const LINES_AFTER_ERROR: usize = 3;
const TOKENS_PER_MARK: usize = 22;

/// `text` in at most about `limit` tokens. Each gap says which lines of `id` it stands for.
pub fn cut(text: &str, limit: usize, id: ResultId) -> Cow<'_, str> {
    if tokens::fits(text, limit) {
        return text.into();
    }
    let starts: Vec<usize> = std::iter::once(0)
        .chain(memchr::memchr_iter(b'\n', text.trim_end_matches('\n').as_bytes()).map(|at| at + 1))
        .collect();
    let mut kept = Selection { text, starts: &starts, longest: limit / 4, lines: BTreeMap::new() };
    let errors: Vec<usize> = errors::error_lines(text.as_bytes())
        .map(|range| starts.partition_point(|&start| start <= range.start) - 1)
        .collect();
    let last = starts.len() - 1;

    let mut room = limit.saturating_sub(2 * TOKENS_PER_MARK);
    room -= kept.take(0..=last, room / 8);
    room -= kept.take((0..=last).rev(), room / 4);
    let with_reasons = errors.iter().flat_map(|&line| line..=last.min(line + LINES_AFTER_ERROR));
    room -= kept.take(with_reasons, room / 2);
    room -= kept.take(errors.iter().rev().copied(), room / 2);
    room -= kept.take((0..=last).rev(), room / 3);
    kept.take(0..=last, room);

    let mut shown = String::new();
    let mut next = 0;
    for (number, line) in kept.lines.into_iter().chain([(last + 1, "".into())]) {
        if number > next {
            shown += &format!("[cut: lines {}-{number} of {}; recall {id} has them]\n", next + 1, last + 1);
        }
        shown.extend([&line, "\n"]);
        next = number + 1;
    }
    shown.truncate(shown.trim_end_matches('\n').len());
    shown.into()
}

struct Selection<'a> {
    text: &'a str,
    starts: &'a [usize],
    /// In bytes: one line never takes more than a part of the room.
    longest: usize,
    lines: BTreeMap<usize, Cow<'a, str>>,
}

impl Selection<'_> {
    /// Keeps lines in the given order while they fit in `room`, and returns the tokens used.
    fn take(&mut self, order: impl Iterator<Item = usize>, room: usize) -> usize {
        let mut used = 0;
        for number in order {
            if self.lines.contains_key(&number) {
                continue;
            }
            let end = self.starts.get(number + 1).copied().unwrap_or(self.text.len());
            let line = clip(self.text[self.starts[number]..end].trim_end_matches('\n'), self.longest.min(room * 2));
            let joins = number == 0
                || number + 1 == self.starts.len()
                || [number - 1, number + 1].iter().any(|neighbour| self.lines.contains_key(neighbour));
            let cost = tokens::count(&line) + 1 + if joins { 0 } else { TOKENS_PER_MARK };
            if used + cost > room {
                break;
            }
            used += cost;
            self.lines.insert(number, line);
        }
        used
    }
}

fn clip(line: &str, bytes: usize) -> Cow<'_, str> {
    const ORDINARY_LINE: usize = 200;
    let bytes = bytes.max(ORDINARY_LINE);
    if line.len() <= bytes {
        return line.into();
    }
    let (head, tail) = (line.floor_char_boundary(bytes * 3 / 4), line.ceil_char_boundary(line.len() - bytes / 4));
    format!("{}\n[cut: {} bytes of this line]\n{}", &line[..head], tail - head, &line[tail..]).into()
}
