//! Finds the text that an edit replaces, or says how the nearest text differs from it.

use std::{collections::HashSet, ops::Range};

use super::around;
use crate::marks;

/// Where `old` is in a text.
#[derive(Debug, PartialEq)]
pub enum Found {
    Nowhere,
    Once(Range<usize>),
    /// Once, if trailing and invisible white space are disregarded.
    Loosely(Range<usize>),
    /// The matches that do not overlap. There may be only one of those.
    Repeatedly(Vec<Range<usize>>),
    /// In these places, none of them exact.
    LooselyRepeated(Vec<Range<usize>>),
}

/// Both texts have line feeds, and `old` is not empty.
pub fn find(text: &str, old: &str) -> Found {
    match occurrences(text, old) {
        (ranges, true) => Found::Repeatedly(ranges),
        (ranges, false) => ranges
            .into_iter()
            .next()
            .map_or_else(|| find_loosely(text, old), Found::Once),
    }
}

/// The matches, and whether there is more than one, counting those that overlap.
fn occurrences(text: &str, old: &str) -> (Vec<Range<usize>>, bool) {
    let ranges: Vec<_> = text
        .match_indices(old)
        .map(|(at, _)| at..at + old.len())
        .collect();
    let is_repeated = ranges
        .first()
        .is_some_and(|first| text[text.ceil_char_boundary(first.start + 1)..].contains(old));
    (ranges, is_repeated)
}

fn find_loosely(text: &str, old: &str) -> Found {
    let visible = Visible::of(text);
    let wanted = Visible::of(old).text;
    if wanted.trim().is_empty() {
        return Found::Nowhere;
    }
    let (ranges, is_repeated) = occurrences(&visible.text, &wanted);
    // Spaces at the end of `old` are trailing only where the file's line ends too.
    let must_end_line = old.ends_with(|c: char| c.is_whitespace() && c != '\n');
    let ends_line = |range: &Range<usize>| {
        visible.text[range.end..]
            .chars()
            .next()
            .is_none_or(|next| next == '\n')
    };
    let ranges = ranges
        .into_iter()
        .filter(|range| !must_end_line || ends_line(range));
    let mut ranges: Vec<_> = ranges.map(|range| visible.in_original(range)).collect();
    match ranges.len() {
        0 => Found::Nowhere,
        _ if is_repeated => Found::LooselyRepeated(ranges),
        _ => Found::Loosely(ranges.remove(0)),
    }
}

/// A text as a reader sees it: with no trailing white space, no characters without width, and one
/// kind of space.
struct Visible {
    text: String,
    /// Where each stretch that was copied unchanged starts: here, and in the original.
    stretches: Vec<(usize, usize)>,
    /// The original's length of each space that was replaced, by its place here.
    replaced: Vec<(usize, usize)>,
}

fn has_no_width(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
    )
}

impl Visible {
    fn of(original: &str) -> Self {
        let mut visible = Self {
            text: String::new(),
            stretches: vec![(0, 0)],
            replaced: Vec::new(),
        };
        let mut start = 0;
        for line in original.split_inclusive('\n') {
            let kept = line.trim_end_matches(|c: char| c.is_whitespace() || has_no_width(c));
            let line_feed = line.ends_with('\n').then_some((line.len() - 1, '\n'));
            for (at, c) in kept
                .char_indices()
                .filter(|(_, c)| !has_no_width(*c))
                .chain(line_feed)
            {
                visible.push(start + at, c);
            }
            start += line.len();
        }
        visible
    }

    fn push(&mut self, at: usize, c: char) {
        let here = self.text.len();
        if self
            .stretches
            .last()
            .is_some_and(|(ours, theirs)| theirs + (here - ours) != at)
        {
            self.stretches.push((here, at));
        }
        if c.is_whitespace() && !c.is_ascii() {
            self.replaced.push((here, c.len_utf8()));
            self.text.push(' ');
        } else {
            self.text.push(c);
        }
    }

    fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let (ours, theirs) =
                self.stretches[self.stretches.partition_point(|(ours, _)| *ours <= at) - 1];
            theirs + (at - ours)
        };
        let last = range.end - 1;
        let space = self.replaced.binary_search_by_key(&last, |(at, _)| *at);
        place(range.start)..place(last) + space.map_or(1, |found| self.replaced[found].1)
    }
}

/// How `old` differs from the most similar place in `file`, and the exact text of up to three such
/// places.
pub fn explain_miss(file: &str, old: &str) -> String {
    const LONGEST_SHOWN: usize = 30;
    let lines: Vec<&str> = file.lines().collect();
    let height = old
        .lines()
        .count()
        .clamp(1, LONGEST_SHOWN)
        .min(lines.len().max(1));
    let starts = nearest(&lines, old, height);
    let mut text = String::new();
    if marks::has_line_numbers(old) {
        text += " Leave out the line numbers, which are not part of the file.";
    } else if let Some(difference) = starts
        .first()
        .and_then(|&start| first_difference(&lines, start, old))
    {
        text += &format!(" {difference}");
    }
    for start in starts {
        let shown: Vec<_> = lines[start..start + height]
            .iter()
            .map(|line| around(line, 0))
            .collect();
        text += &format!("\nNearest, from line {}:\n{}", start + 1, shown.join("\n"));
    }
    text
}

fn words(line: &str) -> impl Iterator<Item = String> {
    line.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// Where the runs of `height` lines that look most like `old` start, best first.
fn nearest(lines: &[&str], old: &str, height: usize) -> Vec<usize> {
    let wanted: HashSet<String> = words(old).collect();
    let wanted_lines: HashSet<&str> = old
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let likeness = |line: &&str| {
        let shared = words(line).filter(|word| wanted.contains(word)).count() as f64;
        shared * shared / words(line).count().max(1) as f64
            + f64::from(u8::from(wanted_lines.contains(line.trim())))
    };
    let scores: Vec<f64> = lines.iter().map(likeness).collect();
    let mut places: Vec<(f64, usize)> = scores
        .windows(height)
        .map(|window| window.iter().sum())
        .zip(0..)
        .collect();
    places.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut starts: Vec<usize> = Vec::new();
    for &(_, start) in places
        .iter()
        .take_while(|(score, _)| *score > 0.0 && *score >= places[0].0 * 0.8)
    {
        if starts.len() < 3 && starts.iter().all(|other| other.abs_diff(start) >= height) {
            starts.push(start);
        }
    }
    starts
}

fn first_difference(lines: &[&str], start: usize, old: &str) -> Option<String> {
    let last = old.lines().count().saturating_sub(1);
    // `old` may begin and end in the middle of a line.
    let agrees = |at: usize, ours: &str, theirs: &str| match (at == 0, at == last) {
        (true, true) => ours.contains(theirs),
        (true, false) => ours.ends_with(theirs),
        (false, true) => ours.starts_with(theirs),
        (false, false) => ours == theirs,
    };
    let mut pairs = lines[start..]
        .iter()
        .map(|line| line.trim_end())
        .zip(old.lines().map(str::trim_end))
        .enumerate();
    let (at, (ours, theirs)) = pairs.find(|(at, (ours, theirs))| !agrees(*at, ours, theirs))?;
    let difference = if ours.trim_start() == theirs.trim_start() {
        format!(
            "is indented by {}, and `old` by {}",
            indentation(ours),
            indentation(theirs)
        )
    } else {
        let ours = ours.trim_start();
        let theirs = theirs.trim_start();
        let same: usize = ours
            .chars()
            .zip(theirs.chars())
            .take_while(|(a, b)| a == b)
            .map(|(c, _)| c.len_utf8())
            .sum();
        format!(
            "has {} where `old` has {}",
            excerpt(&ours[same..]),
            excerpt(&theirs[same..])
        )
    };
    Some(format!("Line {} {difference}.", start + at + 1))
}

fn indentation(line: &str) -> String {
    let leading = &line[..line.len() - line.trim_start().len()];
    let counts =
        [('\t', "tab"), (' ', "space")].map(|(c, name)| (leading.matches(c).count(), name));
    let present = counts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = present
        .map(|(count, name)| format!("{count} {name}{}", if *count == 1 { "" } else { "s" }))
        .collect();
    if parts.is_empty() {
        "nothing".into()
    } else {
        parts.join(" and ")
    }
}

/// The start of a text. A first character that has look-alikes is given by its code too.
fn excerpt(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(30)];
    match text.chars().next() {
        None => "nothing more".into(),
        Some(c) if c.is_ascii() && c != '\t' => format!("`{shown}`"),
        Some(c) => format!("`{shown}` (U+{:04X})", u32::from(c)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_match_covers_exactly_the_lines_that_were_meant() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let clean: Vec<String> = (0..8).map(|line| format!("  é{line} = ({line})")).collect();
            let mut disguise = |line: &String| {
                let space = random
                    .choice([" ", "\u{a0}", "\u{3000}", " \u{200b}"])
                    .unwrap();
                line.replace(' ', space) + random.choice(["", "  ", "\t", "\u{a0}"]).unwrap()
            };
            let text = clean
                .iter()
                .map(&mut disguise)
                .collect::<Vec<_>>()
                .join("\n");
            let first = random.usize(0..7);
            let old = clean[first..first + 2].join("\n");
            let (Found::Once(range) | Found::Loosely(range)) = find(&text, &old) else {
                panic!("{text:?}")
            };
            assert_eq!(Visible::of(&text[range.clone()]).text, old);
            assert_eq!(text[..range.start].matches('\n').count(), first);
            assert!(text[range].ends_with(')'));
        }
    }

    #[test]
    fn spaces_within_a_line_and_indentation_are_never_disregarded() {
        assert_eq!(find("let ab = 1\n", "let a "), Found::Nowhere);
        assert_eq!(find("    a()\nb()\n", "    a()\n    "), Found::Nowhere);
        assert_eq!(find("if a:\n\tb\n", "if a:\n    b"), Found::Nowhere);
        assert_eq!(
            find("a \nb\na\t\nb\n", "a\nb"),
            Found::LooselyRepeated(vec![0..4, 5..9])
        );
    }
}
