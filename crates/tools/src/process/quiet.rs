//! Leaves out of a command's output what only repeats itself: the earlier states of a progress bar,
//! and long runs of passing tests.

use std::sync::LazyLock;

use coppice_context::{
    ResultId,
    errors::{self, pattern},
};
use regex::bytes::Regex;

/// Fewer lines than this say more than the mark would.
const SHORTEST_RUN: usize = 8;

/// One test that has passed, in the words of the common runners. No summary is among them.
static PASSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\.\.\. ok$|::\S.* PASSED( +\[ *\d+%\])?$|^ *(ok \d+ |PASS \[|--- PASS: |=== (RUN|PAUSE|CONT) |",
        r"✓ |✔ )"
    ))
});
static WARNING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\bwarn(ing)?s?\b|Warning\b|deprecat"));

/// The text with a mark for each such run, if it has any. The last line of a run stays. `redrawn`
/// holds the numbers, from 0, of the lines that were drawn over.
pub fn without_repetition(text: &str, redrawn: &[usize], id: ResultId) -> Option<String> {
    if redrawn.len() < SHORTEST_RUN && !PASSING.is_match(text.as_bytes()) {
        return None;
    }
    let is_dull = |(number, line): (usize, &str)| {
        let line = line.trim_end();
        (redrawn.binary_search(&number).is_ok() || PASSING.is_match(line.as_bytes()))
            && !WARNING.is_match(line.as_bytes())
            && errors::first_error(line).is_none()
    };
    let lines = text.split_inclusive('\n').enumerate();
    let lines: Vec<(&str, bool)> = lines.map(|it| (it.1, is_dull(it))).collect();
    let mut shown = String::new();
    let mut next = 1;
    for run in lines.chunk_by(|one, other| one.1 == other.1) {
        let hidden = if run[0].1 && run.len() >= SHORTEST_RUN {
            run.len() - 1
        } else {
            0
        };
        if hidden > 0 {
            let last = next + hidden - 1;
            let total = lines.len();
            shown += &format!(
                "[cut: lines {next}-{last} of {total}, like the next; recall {id} has them]\n"
            );
        }
        shown.extend(run[hidden..].iter().map(|(line, _)| *line));
        next += run.len();
    }
    (shown.len() < text.len()).then_some(shown)
}
