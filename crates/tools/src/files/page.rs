//! Shows a range of lines within a token limit, and says how to get the rest.

use std::{borrow::Cow, ops::RangeInclusive};

use coppice_context::tokens;

use crate::output::{Attempt, refuse};

const DEFAULT_LINES: usize = 2_000;

pub struct Page {
    pub text: String,
    /// The lines shown in full, from 1.
    pub lines: RangeInclusive<usize>,
    pub total: usize,
}

impl Page {
    /// A negative `offset` counts from the end.
    pub fn of(text: &str, offset: Option<i64>, limit: Option<usize>, room: usize) -> Attempt<Self> {
        let total = memchr::memchr_iter(b'\n', text.as_bytes()).count()
            + usize::from(!text.is_empty() && !text.ends_with('\n'));
        let skip = match offset.unwrap_or(1) {
            back @ ..0 => total.saturating_sub(back.unsigned_abs() as usize),
            line => (line as usize).saturating_sub(1),
        };
        if skip >= total.max(1) {
            return refuse(format!("Offset {} is past the end: there are {total} lines.", skip + 1));
        }
        let (body, shown, clipped) = fill(text.split_inclusive('\n').skip(skip), limit, room);
        let (first, last) = (skip + 1, skip + shown);
        let text = match () {
            () if total == 0 => "[empty]".into(),
            () if shown == total => body,
            () if last == total || limit == Some(shown) => format!("[lines {first}-{last} of {total}]\n{body}"),
            () => format!("[lines {first}-{last} of {total}; go on with offset {}]\n{body}", last + 1),
        };
        Ok(Self { text, lines: first..=last - usize::from(clipped), total })
    }
}

/// As many lines as fit, their number, and whether the only one had to be clipped.
pub(super) fn fill<'a>(
    lines: impl Iterator<Item = &'a str>,
    limit: Option<usize>,
    room: usize,
) -> (String, usize, bool) {
    const HEADER: usize = 40;
    let room = room.saturating_sub(HEADER).max(HEADER);
    let lines: Vec<&str> = lines.take(limit.unwrap_or(DEFAULT_LINES).max(1)).collect();
    let mut bytes = 0;
    let plausible = lines.iter().take_while(|line| {
        bytes += line.len();
        bytes <= room * 8
    });
    let plausible = &lines[..plausible.count()];
    let all = plausible.concat();
    if !all.is_empty() && tokens::fits(&all, room) {
        return (all, plausible.len(), false);
    }
    match (tokens::leading(plausible.iter(), room), lines.first()) {
        (0, Some(line)) => {
            let end = line.floor_char_boundary(room);
            let rest = line.len() - end;
            (format!("{}\n[cut: {rest} more bytes in this line; search it with a pattern]", &line[..end]), 1, true)
        }
        (fitting, _) => (plausible[..fitting].concat(), fitting, false),
    }
}

/// A line, or the part of a very long one that surrounds the byte `at`.
pub fn around(line: &str, at: usize) -> Cow<'_, str> {
    const LONGEST: usize = 400;
    if line.len() <= LONGEST {
        return line.into();
    }
    let start = line.floor_char_boundary(at.saturating_sub(LONGEST / 4));
    format!("…{}…", &line[start..line.floor_char_boundary(start + LONGEST)]).into()
}
