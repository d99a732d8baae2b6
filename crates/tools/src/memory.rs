//! `recall`, `note` and `todo`.

use std::path::PathBuf;

use coppice_context::{Kind, Numbered, Pin, ResultId};
use coppice_workspace::text;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Output,
    files::{Page, Paging, around},
    output::{Attempt, refuse},
    toolbox::Desk,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recall {
    /// Such as r17 or handoff-phase2.md
    id: String,
    /// Only lines that match this regex
    pattern: Option<String>,
    offset: Option<i64>,
    limit: Option<usize>,
}

fn locate(desk: &Desk, id: &str) -> Attempt<PathBuf> {
    let unknown = || format!("There is no `{id}`. Give a result's id, such as r17, or a handoff's file name.");
    Ok((desk.archive)(id).ok_or_else(unknown)?)
}

pub fn recall(desk: &Desk, Recall { id, pattern, offset, limit }: Recall) -> Attempt {
    let stored = text::read_bytes(&locate(desk, &id)?, text::LARGEST_FILE);
    let stored = stored.map_err(|error| format!("Cannot read {id}: {error}."))?;
    let stored = String::from_utf8_lossy(&stored);
    let stored = Numbered::of(&stored);
    let paging = Paging { offset, limit, room: desk.room.for_reading, ..Paging::default() };
    let page = match pattern {
        None => Page::of(stored, paging)?,
        Some(pattern) => Page::of(Numbered::whole(&matching_lines(stored, &pattern)?), paging)?,
    };
    Ok(Output::new(Kind::Recall, page.text))
}

fn matching_lines(text: Numbered, pattern: &str) -> Attempt<String> {
    let regex = regex::Regex::new(pattern).map_err(|error| format!("Bad pattern: {error}"))?;
    let numbered = text.body.lines().zip(text.first..);
    let found: String = numbered
        .filter_map(|(line, number)| Some(format!("{number}: {}\n", around(line, regex.find(line)?.start()))))
        .collect();
    Ok(if found.is_empty() { "No line matches.".into() } else { found })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    text: Option<String>,
    /// A result's id
    pin: Option<String>,
    /// A result's id, or a note's
    unpin: Option<String>,
}

pub fn note(desk: &Desk, Note { text, pin, unpin }: Note) -> Attempt {
    let given = |field: Option<String>| field.filter(|field| !field.trim().is_empty());
    let mut output = Output::new(Kind::Other, "Noted.");
    // The note itself is in the call, which stays as long as its result is pinned.
    output.info.pin = given(text).map(|_| Pin::Kept);
    for (id, pinned) in [(given(pin), true), (given(unpin), false)] {
        if let Some(id) = id {
            locate(desk, &id)?;
            output.pins.push((id.parse::<ResultId>()?, pinned));
        }
    }
    if output.info.pin.is_none() && output.pins.is_empty() {
        return refuse("Give `text`, `pin` or `unpin`.");
    }
    Ok(output)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Todo {
    /// Start finished items with [x]
    items: Vec<String>,
}

pub fn todo(Todo { items }: Todo) -> Output {
    let done =
        items.iter().filter(|item| item.trim_start_matches(['-', ' ']).to_lowercase().starts_with("[x]")).count();
    let mut output = Output::new(Kind::Other, format!("{done} of {} done.", items.len()));
    output.info.pin = Some(Pin::Todo);
    output
}
