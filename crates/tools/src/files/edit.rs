//! `edit_file`. The model sees every file with line feeds, so matching ignores the kind of line end.

use std::{collections::HashSet, ops::Range};

use coppice_context::Kind;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    around, cannot,
    write::{check_new_text, diff, encode, replace_file, round_trips, with_line_ends_of},
};
use crate::{
    Output,
    output::{Attempt, refuse},
    text,
    toolbox::Desk,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

pub fn edit_file(desk: &Desk, EditFile { path, old, new, all }: EditFile) -> Attempt {
    let path = desk.workspace.writable(&path)?;
    let name = desk.workspace.name(&path);
    let before = text::read_bytes(&path, text::LARGEST_FILE).map_err(|error| cannot(desk, "edit", &path, &error))?;
    if text::is_binary(&before) {
        return refuse(format!("{name} is a binary file."));
    } else if old.is_empty() {
        return refuse("`old` is empty. Give the text to replace, or use write_file.");
    }
    let file = text::decode(&before);
    check_new_text(desk, &new, &file.text)?;
    if let Some(mask) = desk.workspace.secrets.mask_in(&old).filter(|mask| !file.text.contains(mask)) {
        return refuse(format!("`old` holds {mask}, which stands for a secret. Match the text beside it instead."));
    }
    let (plain, old) = (text::with_line_feeds(&file.text), old.replace("\r\n", "\n"));
    let found: Vec<usize> = plain.match_indices(&old).map(|(at, _)| at).collect();
    let line_of = |&at: &usize| (plain[..at].matches('\n').count() + 1).to_string();
    let lines = found.iter().take(10).map(line_of).collect::<Vec<_>>().join(", ");
    let overlaps = |at: usize| plain[plain.ceil_char_boundary(at + 1)..].contains(&old);
    match found[..] {
        [] => {
            return refuse(format!(
                "`old` is not in {name}.{}",
                candidates(&desk.workspace.secrets.mask(&*plain), &old)
            ));
        }
        [first, ..] if all != Some(true) && overlaps(first) => {
            return refuse(format!(
                "`old` matches more than once in {name} (line {lines}). Add context, or set `all`."
            ));
        }
        _ => {}
    }
    let ranges = in_original(&file.text, found.iter().map(|&at| at..at + old.len()));
    let after = splice(&before, &file, &ranges, &new)?;
    replace_file(&path, &after).map_err(|error| cannot(desk, "write", &path, &error))?;
    desk.seen.edited(&path, &before, &after);
    let text = match found.len() {
        1 => format!("Edited {name} at line {lines}."),
        count => format!("Edited {name} in {count} places."),
    };
    Ok(Output {
        diff: Some(diff(&file.text, &text::decode(&after).text)),
        ..Output::new(Kind::Edit, text).about(&name)
    })
}

/// Maps ranges of the text with line feeds to ranges of the text as it is.
fn in_original(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let shortened: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
    let map = |at: usize| at + shortened.partition_point(|&line_end| line_end < at);
    ranges.map(|range| map(range.start)..map(range.end)).collect()
}

/// Replaces ranges of the text. Every byte outside them stays as it was, even one that cannot be decoded.
fn splice(bytes: &[u8], file: &text::Decoded, ranges: &[Range<usize>], new: &str) -> Attempt<Vec<u8>> {
    let is_exact = round_trips(bytes, file);
    let lost = || "Nothing was written: the match cannot be told apart from bytes that cannot be decoded.".to_owned();
    let usual = with_line_ends_of(&file.text, new);
    let mut after = Vec::with_capacity(bytes.len());
    let (mut copied, mut at_byte, mut at_text) = (0, text::bom(bytes).len(), 0);
    for range in ranges {
        let matched = &file.text[range.clone()];
        let old = encode(matched, file).map_err(|_| lost())?;
        at_byte += match is_exact {
            true => encode(&file.text[at_text..range.start], file)?.len(),
            false if memchr::memmem::find_iter(bytes, &old).count() != ranges.len() => return refuse(lost()),
            false => memchr::memmem::find(&bytes[at_byte..], &old).ok_or_else(lost)?,
        };
        after.extend(&bytes[copied..at_byte]);
        after.extend(encode(
            &if matched.contains('\n') { with_line_ends_of(matched, new) } else { usual.clone() },
            file,
        )?);
        at_byte += old.len();
        (copied, at_text) = (at_byte, range.end);
    }
    after.extend(&bytes[copied..]);
    Ok(after)
}

/// The places that look most like `old`, with their exact text.
fn candidates(file: &str, old: &str) -> String {
    const LONGEST_SHOWN: usize = 30;
    let words = |line: &'_ str| -> Vec<String> {
        line.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let wanted: HashSet<String> = words(old).into_iter().collect();
    let wanted_lines: HashSet<&str> = old.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let lines: Vec<&str> = file.lines().collect();
    let likeness = |line: &&str| {
        let words = words(line);
        let shared = words.iter().filter(|word| wanted.contains(*word)).count() as f64;
        shared * shared / words.len().max(1) as f64 + f64::from(u8::from(wanted_lines.contains(line.trim())))
    };
    let scores: Vec<f64> = lines.iter().map(likeness).collect();
    let height = old.lines().count().clamp(1, LONGEST_SHOWN).min(lines.len().max(1));
    let mut places: Vec<(f64, usize)> = scores.windows(height).map(|window| window.iter().sum()).zip(0..).collect();
    places.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut shown: Vec<usize> = Vec::new();
    for &(score, start) in &places {
        if shown.len() < 3
            && score > 0.0
            && score >= places[0].0 * 0.8
            && shown.iter().all(|other| other.abs_diff(start) >= height)
        {
            shown.push(start);
        }
    }
    let show = |start: usize| {
        let text: Vec<_> = lines[start..start + height].iter().map(|line| around(line, 0)).collect();
        format!("\nNearest, from line {}:\n{}", start + 1, text.join("\n"))
    };
    shown.into_iter().map(show).collect()
}
