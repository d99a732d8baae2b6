//! The numbers by which a result's lines are known. For a part of a file, they are the file's own.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::{ResultId, errors::pattern};

static HEADER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A\[lines (\d+)-\d+ of (\d+)?[^\n]*\]\n"));
static CUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\[cut: (?:\d+ bytes in )?lines \d+-(\d+) of \d+(?:, like the next)?; recall r(\d+) has them\]\n?",
    )
});

/// A result's text, split from the header that says where in a file it starts: `[lines 40-90 of
/// 300]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbered<'a> {
    /// The header with its line feed, or nothing.
    pub header: &'a str,
    /// The lines themselves.
    pub body: &'a str,
    /// The number of the first of them.
    pub first: usize,
    /// How many lines the whole file has, if the header says so.
    pub total: Option<usize>,
}

impl<'a> Numbered<'a> {
    /// A text without a header starts at line 1.
    pub fn of(text: &'a str) -> Self {
        let Some(found) = text
            .starts_with("[lines ")
            .then(|| HEADER.captures(text.as_bytes()))
            .flatten()
        else {
            return Self::whole(text);
        };
        let (header, body) = text.split_at(found[0].len());
        Self {
            header,
            body,
            first: number(&found, 1).unwrap_or(1).max(1),
            total: number(&found, 2),
        }
    }

    /// A whole file, whatever its first line looks like.
    pub fn whole(text: &'a str) -> Self {
        Self {
            header: "",
            body: text,
            first: 1,
            total: None,
        }
    }
}

fn number(found: &regex::bytes::Captures, group: usize) -> Option<usize> {
    let number: u32 = str::from_utf8(found.get(group)?.as_bytes())
        .ok()?
        .parse()
        .ok()?;
    Some(number as usize)
}

/// The number of the line in which `text` ends, if it starts in `line`. A cut mark of `id` counts
/// for all its lines.
pub(crate) fn advance(line: usize, text: &str, id: ResultId) -> usize {
    let line_ends = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    if !text.contains("[cut: ") {
        return line + line_ends(text);
    }
    let marks = CUT
        .captures_iter(text.as_bytes())
        .filter(|mark| number(mark, 2) == Some(id.0 as usize));
    match marks.last() {
        Some(mark) => {
            let after = mark.get_match().start();
            number(&mark, 1).unwrap_or(line) + line_ends(&text[after..])
        }
        None => line + line_ends(text),
    }
}
