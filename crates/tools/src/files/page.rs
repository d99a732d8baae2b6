//! Shows a range of lines within a token limit, and says how to get the rest.

use std::{borrow::Cow, ops::RangeInclusive};

use coppice_context::{Numbered, tokens};

use crate::output::{Attempt, refuse};

const DEFAULT_LINES: usize = 2_000;

pub struct Page {
    pub text: String,
    /// The lines shown in full, from 1.
    pub lines: RangeInclusive<usize>,
    pub total: usize,
}

/// Which lines to show, and how.
#[derive(Clone, Copy, Default)]
pub struct Paging<'a> {
    /// The first line. A negative one counts from the end.
    pub offset: Option<i64>,
    pub limit: Option<usize>,
    /// In tokens.
    pub room: usize,
    pub line_numbers: bool,
    /// Something to say about the text, in its header.
    pub remark: Option<&'a str>,
}

impl Page {
    pub fn of(text: Numbered, paging: Paging) -> Attempt<Self> {
        let count = count_lines(text.body);
        let end = text.first + count - 1;
        let total = text.total.unwrap_or(end);
        let first = match paging.offset.unwrap_or(1) {
            back @ ..0 => (end + 1).saturating_sub(back.unsigned_abs() as usize),
            line => line as usize,
        };
        let first = first.max(text.first);
        if first > end.max(text.first) {
            return refuse(format!(
                "Offset {first} is past the end: the last line is {end}."
            ));
        }
        let (body, shown, clipped) = fill(
            text.body.split_inclusive('\n').skip(first - text.first),
            first,
            paging,
        );
        let last = first + shown - 1;
        let remark = paging
            .remark
            .map(|remark| format!("; {remark}"))
            .unwrap_or_default();
        let text = if count == 0 {
            "[empty]".into()
        } else if shown == total && remark.is_empty() {
            body
        } else if last == end || paging.limit == Some(shown) {
            format!("[lines {first}-{last} of {total}{remark}]\n{body}")
        } else {
            format!(
                "[lines {first}-{last} of {total}{remark}; go on with offset {}]\n{body}",
                last + 1
            )
        };
        Ok(Self {
            text,
            lines: first..=last - usize::from(clipped),
            total,
        })
    }
}

pub(super) fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
        + usize::from(!text.is_empty() && !text.ends_with('\n'))
}

/// Returns the lines that fit, their number, and whether the only one had to be clipped. They are
/// numbered from `first`.
pub(super) fn fill<'a>(
    lines: impl Iterator<Item = &'a str>,
    first: usize,
    paging: Paging,
) -> (String, usize, bool) {
    const HEADER: usize = 40;
    let room = paging.room.saturating_sub(HEADER).max(HEADER);
    let shown = |(line, number): (&'a str, usize)| {
        if paging.line_numbers {
            Cow::from(format!("{number}\t{line}"))
        } else {
            Cow::from(line)
        }
    };
    let lines: Vec<Cow<str>> = lines
        .zip(first..)
        .take(paging.limit.unwrap_or(DEFAULT_LINES).max(1))
        .map(shown)
        .collect();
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
            (
                format!(
                    "{}\n[cut: {rest} more bytes in this line; search it with a pattern]",
                    &line[..end]
                ),
                1,
                true,
            )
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
    format!(
        "…{}…",
        &line[start..line.floor_char_boundary(start + LONGEST)]
    )
    .into()
}
