//! What stands in for a pruned result or a collapsed step: what it was, and an index of what only
//! it showed.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Collapsed, Conversation, Edit, Kind, Pruned, ResultId, ResultInfo, Rule, Rung, errors,
    exact::{self, Hashes, mark},
    step::{Entry, Step, StoredResult},
    tokens,
};

/// The size of a tombstone with no index.
const BARE: usize = 30;
const LABEL_BYTES: usize = 64;
const RECORD_LABEL_BYTES: usize = 40;
const ERROR_BYTES: usize = 160;
const DEFINERS: [&str; 14] = [
    "fn",
    "def",
    "func",
    "function",
    "class",
    "struct",
    "enum",
    "trait",
    "interface",
    "type",
    "const",
    "static",
    "var",
    "mod",
];

fn index_room(stored: &StoredResult) -> usize {
    25 + stored.tokens() * 8 / 100
}

/// About how many tokens pruning would free. Lines that a remaining result points at only move
/// there.
pub(crate) fn gain(stored: &StoredResult, pointed_at: &FxHashMap<ResultId, usize>) -> usize {
    let moved = pointed_at
        .get(&stored.id())
        .map_or(0, |bytes| stored.tokens() * bytes / stored.shown.len());
    stored
        .tokens()
        .saturating_sub(BARE + index_room(stored) + moved)
}

/// For each result, how many of its bytes the given results point at.
pub(crate) fn pointed_at<'a>(
    remaining: impl Iterator<Item = &'a StoredResult>,
) -> FxHashMap<ResultId, usize> {
    let mut bytes = FxHashMap::default();
    for stored in remaining.filter(|stored| !stored.result.repeats.is_empty()) {
        let hidden = stored.result.text.len().saturating_sub(stored.shown.len());
        let lines: usize = stored
            .result
            .repeats
            .iter()
            .map(|repeat| repeat.lines.len())
            .sum();
        for repeat in &stored.result.repeats {
            *bytes.entry(repeat.source).or_default() += hidden * repeat.lines.len() / lines;
        }
    }
    bytes
}

pub(crate) fn prune(
    conversation: &Conversation,
    rung: Rung,
    mut chosen: Vec<(&StoredResult, Rule)>,
) -> Option<Edit> {
    if chosen.is_empty() {
        return None;
    }
    chosen.sort_by_key(|(stored, _)| stored.id());
    let going: FxHashSet<ResultId> = chosen.iter().map(|(stored, _)| stored.id()).collect();
    let marks = chosen.iter().flat_map(|(stored, _)| stored.marks());
    let candidates: Hashes = marks.copied().collect();
    let mut known = Hashes::default();
    lasting_names(
        conversation,
        |_| false,
        |names| known.extend(names.iter().filter(|it| candidates.contains(it))),
    );
    // A name that another result still shows is indexed when that one goes.
    for staying in conversation.whole().filter(|it| !going.contains(&it.id())) {
        known.extend(candidates.intersection(staying.marks()));
    }
    let results = chosen.into_iter().map(|(stored, rule)| {
        let id = stored.id();
        let info = &stored.result.info;
        let mut tombstone = format!(
            "[pruned {id}: {}, {} tokens",
            label(&info.label),
            tokens::short(stored.tokens())
        );
        if let Some(verdict) = verdict(conversation, stored) {
            tombstone.extend(["; ", &verdict]);
            let text = &stored.result.text;
            let line = if info.passed {
                info.pass_summary.as_deref()
            } else {
                errors::first_error(text)
            };
            if let Some(line) = line {
                tombstone.extend([": ", &line[..line.floor_char_boundary(ERROR_BYTES)]]);
            }
        }
        let room = (BARE + index_room(stored)).saturating_sub(tokens::count(&tombstone));
        tombstone.extend([&index(&stored.result.text, room, &mut known), "]"]);
        Pruned {
            id,
            rule,
            tokens: stored.tokens(),
            tombstone,
        }
    });
    Some(Edit::Prune {
        rung,
        results: results.collect(),
    })
}

/// Whether a call failed or its tests passed, in words.
fn verdict(conversation: &Conversation, stored: &StoredResult) -> Option<String> {
    let info = &stored.result.info;
    match conversation.pins.fixed_by(stored.id()) {
        Some(pass) => Some(format!("failed, but passed in {pass}")),
        None if info.failed => Some("failed".into()),
        None => info.passed.then(|| "passed".into()),
    }
}

pub(crate) fn collapse(
    conversation: &Conversation,
    is_unforced: bool,
    mut chosen: Vec<(usize, &Step)>,
) -> Option<Edit> {
    if chosen.is_empty() {
        return None;
    }
    chosen.sort_by_key(|(entry, _)| *entry);
    let mut known = Hashes::default();
    lasting_names(
        conversation,
        |entry| chosen.binary_search_by_key(&entry, |(at, _)| *at).is_ok(),
        |names| known.extend(names),
    );
    let records = conversation
        .shown_steps()
        .filter_map(|(_, step)| step.record.as_deref());
    let words = records.flat_map(|record| record.split([' ', ',', ';', ']']));
    let mut paths: FxHashSet<&str> = words.filter(|word| word.contains('/')).collect();
    let mut steps = Vec::new();
    for (entry, step) in chosen {
        let mut ran = Vec::new();
        for stored in &step.results {
            let what = described(&stored.result.info, &mut paths, is_unforced);
            let verdict = verdict(conversation, stored).map(|it| format!(" ({it})"));
            ran.push(format!(
                "{} {what}{}",
                stored.id(),
                verdict.unwrap_or_default()
            ));
        }
        let mut held = exact::argument_text(&step.reply);
        held.extend(step.results.iter().flat_map(|stored| [&stored.shown, "\n"]));
        let names = index(&held, record_index_room(step), &mut known);
        let record = format!("[pruned {}{names}]", ran.join("; "));
        steps.push(Collapsed { entry, record });
    }
    Some(Edit::Collapse {
        is_unforced,
        turns: steps,
    })
}

/// Collapses a reply whose calls alone are more than the window has room for.
pub(crate) fn collapse_newest(conversation: &Conversation) -> Option<Edit> {
    let results = conversation.last_step()?.shown_results();
    let record = format!(
        "[pruned {} to {}: those calls ran, but are too large to show; recall has their results]",
        results.first()?.id(),
        results.last()?.id()
    );
    let entry = *conversation.steps.last()?;
    Some(Edit::Collapse {
        is_unforced: false,
        turns: vec![Collapsed { entry, record }],
    })
}

/// What a result was, in words. A record stands where calls stood, so a model imitates one that
/// looks like a call. While there is room, a file has its whole path once among all records.
fn described<'a>(info: &'a ResultInfo, paths: &mut FxHashSet<&'a str>, has_room: bool) -> String {
    let what = match info.kind {
        Kind::Read if info.command.is_none() => "text of",
        Kind::Search if info.command.is_none() => "search for",
        Kind::Edit | Kind::Write => "change to",
        Kind::Recall => "copy of",
        Kind::Read | Kind::Search | Kind::Command => "output of",
        Kind::Other => return format!("result of {}", shorten(&info.label, RECORD_LABEL_BYTES)),
    };
    if info.command.is_none() && !info.paths.is_empty() && info.kind != Kind::Search {
        let name = |path: &'a String| match path.as_str() {
            whole if has_room && paths.insert(whole) => whole,
            _ => exact::file_name(path),
        };
        return format!(
            "{what} {}",
            Vec::from_iter(info.paths.iter().map(name)).join(", ")
        );
    }
    let subject = info
        .label
        .split_once(' ')
        .map_or(info.label.as_str(), |(_, subject)| subject);
    format!(
        "{what} {}",
        shorten(subject, RECORD_LABEL_BYTES - what.len())
    )
}

/// A step's calls hold names that the model made up, which no file or `recall` would lead it back
/// to.
fn record_index_room(step: &Step) -> usize {
    (step.call_tokens() + step.result_tokens()) * 3 / 10
}

/// About how many tokens collapsing would free.
pub(crate) fn collapse_gain(step: &Step) -> usize {
    const RECORD_PER_CALL: usize = 20;
    let reasoning = step
        .reply
        .reasoning
        .as_ref()
        .map_or(0, |reasoning| reasoning.tokens);
    // Most names are shown elsewhere too, so an index takes about half of its room.
    let record = RECORD_PER_CALL * step.results.len() + record_index_room(step) / 2;
    (reasoning + step.call_tokens() + step.result_tokens()).saturating_sub(record)
}

/// Gives `add` the names in everything that outlasts results: messages, calls, tombstones and
/// records.
fn lasting_names(
    conversation: &Conversation,
    is_collapsing: impl Fn(usize) -> bool,
    mut add: impl FnMut(&[u64]),
) {
    for (number, entry) in conversation.shown() {
        match entry {
            Entry::Message(said) => add(said.names()),
            Entry::Step(step) if is_collapsing(number) => {
                add(&Vec::from_iter(exact::name_marks(&step.reply.text)))
            }
            Entry::Step(step) => {
                add(step.own_names());
                step.results.iter().for_each(|it| add(it.tombstone_names()));
            }
        }
    }
}

/// Names from `text` that are not `known`, in at most `room` tokens: those it defines, then those
/// it uses most.
fn index(text: &str, room: usize, known: &mut Hashes) -> String {
    let mut found: FxHashMap<&str, (f64, usize)> = FxHashMap::default();
    for (position, name) in exact::names(text)
        .filter(|name| !known.contains(&mark(name)))
        .enumerate()
    {
        let before = text[..name.as_ptr() as usize - text.as_ptr() as usize].trim_end_matches(' ');
        let is_defined = DEFINERS.iter().any(|word| before.ends_with(word));
        found.entry(name).or_insert((0.0, position)).0 += if is_defined { 3.0 } else { 1.0 };
    }
    let mut ranked: Vec<(f64, usize, &str, usize)> = found
        .into_iter()
        .map(|(name, (weight, position))| {
            let cost = tokens::count(&format!(" {name}"));
            (weight / cost as f64, position, name, cost)
        })
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let mut used = 3;
    ranked.retain(|&(.., cost)| {
        used += cost;
        used <= room
    });
    ranked.sort_by_key(|&(_, position, ..)| position);
    known.extend(ranked.iter().map(|&(_, _, name, _)| mark(name)));
    let names: String = ranked
        .iter()
        .flat_map(|&(_, _, name, _)| [" ", name])
        .collect();
    if names.is_empty() {
        names
    } else {
        format!("; names:{names}")
    }
}

fn label(label: &str) -> String {
    shorten(label, LABEL_BYTES)
}

/// Keeps both ends, since a call begins with its tool and usually ends with its file.
fn shorten(label: &str, bytes: usize) -> String {
    let line = label.lines().next().unwrap_or_default();
    if line.len() <= bytes {
        return line.to_owned();
    }
    let head = line.floor_char_boundary(bytes * 2 / 5);
    let tail = line.ceil_char_boundary(line.len() - bytes * 3 / 5);
    format!("{}…{}", &line[..head], &line[tail..])
}
