//! Finds runs of lines in a new result that the context already shows. Pointing at them edits no
//! prefix.

use rustc_hash::FxHashMap;

use crate::{
    Conversation, Kind, Lines, Numbered, Repeat, ToolResult,
    exact::{DISTINCTIVE_LINE, mark, split_gutter},
    numbering::advance,
    step::StoredResult,
};

/// In bytes. A pointer for less costs the reader more than it saves.
const SHORTEST_RUN: usize = 200;

/// The lines that a result shows, as opposed to those that it points at.
#[derive(Clone, Debug)]
pub(crate) struct LineIndex {
    /// Each line's byte range, or nothing where it is hidden.
    spans: Vec<Option<(u32, u32)>>,
    first: FxHashMap<u64, u32>,
}

impl LineIndex {
    pub fn of(result: &ToolResult) -> Self {
        let mut index = Self {
            spans: Vec::new(),
            first: FxHashMap::default(),
        };
        let mut start = 0;
        for (number, line) in result.text.split('\n').enumerate() {
            let shown = !result
                .repeats
                .iter()
                .any(|repeat| repeat.lines.contains(&number));
            index
                .spans
                .push(shown.then_some((start as u32, (start + line.len()) as u32)));
            if let Some(mark) = anchor(line).filter(|_| shown) {
                index.first.entry(mark).or_insert(number as u32);
            }
            start += line.len() + 1;
        }
        index
    }
}

fn anchor(line: &str) -> Option<u64> {
    let text = split_gutter(line).1;
    (text.trim().len() >= DISTINCTIVE_LINE).then(|| mark(text))
}

pub(crate) fn find(conversation: &Conversation, result: &ToolResult) -> Vec<Repeat> {
    let asked_again = conversation
        .whole()
        .rev()
        .find(|stored| stored.result.info.label == result.info.label);
    if result.text.len() < SHORTEST_RUN
        || result.info.kind == Kind::Recall
        || result.info.failed
        || asked_again.is_some_and(|stored| {
            !stored.result.repeats.is_empty() && stored.result.text == result.text
        })
    {
        return Vec::new();
    }
    let sources: Vec<&StoredResult> = conversation
        .whole()
        .filter(|stored| stored.result.text.len() >= SHORTEST_RUN)
        .collect();
    let lines: Vec<&str> = result.text.split('\n').collect();
    let mut repeats = Vec::new();
    let mut at = 0;
    while at < lines.len() {
        let longest = anchor(lines[at]).and_then(|mark| {
            let runs = sources.iter().filter_map(|source| {
                Some((
                    run_length(
                        &lines[at..],
                        source,
                        *source.lines().first.get(&mark)? as usize,
                    ),
                    source.id(),
                ))
            });
            runs.max()
        });
        let (length, source) = longest.unwrap_or_default();
        // The first and last line stay, so that the reader can find the place in the source.
        let hidden = at + 1..(at + length).saturating_sub(1).max(at + 1);
        if lines[hidden.clone()]
            .iter()
            .map(|line| line.len())
            .sum::<usize>()
            >= SHORTEST_RUN
        {
            let pointer = match line_in_file(result, &lines, hidden.start) {
                Some(first) => format!(
                    "[lines {first}-{} are the same as in {source}]",
                    first + hidden.len() - 1
                ),
                None => format!("[{} lines here are the same as in {source}]", hidden.len()),
            };
            repeats.push(Repeat {
                lines: hidden,
                source,
                pointer,
            });
            at += length;
        } else {
            at += 1;
        }
    }
    repeats
}

/// The file's own number for one of a read's `lines`. What a command printed has none that can be
/// known.
fn line_in_file(result: &ToolResult, lines: &[&str], at: usize) -> Option<usize> {
    let numbered = Numbered::of(&result.text);
    let is_whole_file = result.info.lines == Lines::All;
    if result.info.kind != Kind::Read || result.info.command.is_some() {
        None
    } else if is_listing(lines[at]) && !is_whole_file {
        split_gutter(lines[at]).0
    } else {
        let start = lines[at].as_ptr() as usize - result.text.as_ptr() as usize;
        let before = result.text.get(numbered.header.len()..start)?;
        (is_whole_file || !numbered.header.is_empty())
            .then(|| advance(numbered.first, before, result.id))
    }
}

/// How many of `lines` match the source from its line `from` on. Line numbers may differ if they
/// are consecutive.
fn run_length(lines: &[&str], source: &StoredResult, from: usize) -> usize {
    let first_number = split_gutter(lines[0]).0;
    let theirs = source.lines().spans[from..].iter().map_while(|span| {
        span.map(|(start, end)| &source.result.text[start as usize..end as usize])
    });
    let matches = |(offset, (ours, theirs)): &(usize, (&&str, &str))| {
        let (number, text) = split_gutter(ours);
        *ours == theirs
            || (number == first_number.map(|first| first + offset)
                && text == split_gutter(theirs).1
                && is_listing(ours)
                && is_listing(theirs))
    };
    lines
        .iter()
        .zip(theirs)
        .enumerate()
        .take_while(matches)
        .count()
}

/// In a file's own text, a leading `12:` is content, and must not be taken for a line number.
fn is_listing(line: &str) -> bool {
    let (number, text) = split_gutter(line);
    number.is_some() && line[..line.len() - text.len()].ends_with(['\t', '→'])
}
