//! What stands in for a pruned result or a collapsed turn: what it was, and an index of what only
//! it showed.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Collapsed, Conversation, Edit, Kind, Pruned, ResultId, ResultInfo, Rule, Rung, errors,
    exact::{self, Hashes, mark},
    tokens,
    turn::{Entry, StoredResult, Turn},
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
    let mut known = lasting_names(conversation, |_| false);
    // A name that another result still shows is indexed when that one goes.
    known.extend(
        conversation
            .whole()
            .filter(|stored| !going.contains(&stored.id()))
            .flat_map(StoredResult::marks),
    );
    let results = chosen.into_iter().map(|(stored, rule)| {
        let id = stored.id();
        let info = &stored.result.info;
        let mut tombstone = format!(
            "[pruned {id}: {}, {} tokens",
            label(&info.label),
            tokens::short(stored.tokens())
        );
        if info.failed {
            tombstone += "; failed";
            if let Some(line) = errors::first_error(&stored.result.text) {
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

pub(crate) fn collapse(
    conversation: &Conversation,
    mut chosen: Vec<(usize, &Turn)>,
) -> Option<Edit> {
    chosen.sort_by_key(|(entry, _)| *entry);
    let mut known = lasting_names(conversation, |entry| {
        chosen.binary_search_by_key(&entry, |(at, _)| *at).is_ok()
    });
    let turns = chosen.iter().map(|&(entry, turn)| {
        let ran = turn.results.iter().map(|stored| {
            let failed = if stored.result.info.failed {
                " (failed)"
            } else {
                ""
            };
            format!("{} {}{failed}", stored.id(), described(&stored.result.info))
        });
        let mut held = exact::argument_text(&turn.reply);
        held.extend(turn.results.iter().flat_map(|stored| [&stored.shown, "\n"]));
        let names = index(&held, record_index_room(turn), &mut known);
        Collapsed {
            entry,
            record: format!("[pruned {}{names}]", ran.collect::<Vec<_>>().join("; ")),
        }
    });
    (!chosen.is_empty()).then(|| Edit::Collapse {
        turns: turns.collect(),
    })
}

/// What a result was, in words. A record stands where calls stood, so a model imitates one that
/// looks like a call.
fn described(info: &ResultInfo) -> String {
    let what = match info.kind {
        Kind::Read if info.command.is_none() => "text of",
        Kind::Search if info.command.is_none() => "search for",
        Kind::Edit | Kind::Write => "change to",
        Kind::Recall => "copy of",
        Kind::Read | Kind::Search | Kind::Command => "output of",
        Kind::Other => return format!("result of {}", shorten(&info.label, RECORD_LABEL_BYTES)),
    };
    let subject = info
        .label
        .split_once(' ')
        .map_or(info.label.as_str(), |(_, subject)| subject);
    format!(
        "{what} {}",
        shorten(subject, RECORD_LABEL_BYTES - what.len())
    )
}

/// A turn's calls hold names that the model made up, which no file or `recall` would lead it back
/// to.
fn record_index_room(turn: &Turn) -> usize {
    (turn.call_tokens() + turn.result_tokens()) * 3 / 10
}

/// About how many tokens collapsing would free.
pub(crate) fn collapse_gain(turn: &Turn) -> usize {
    const RECORD_PER_CALL: usize = 20;
    let reasoning = turn
        .reply
        .reasoning
        .as_ref()
        .map_or(0, |reasoning| reasoning.tokens);
    let record = RECORD_PER_CALL * turn.results.len() + record_index_room(turn);
    (reasoning + turn.call_tokens() + turn.result_tokens()).saturating_sub(record)
}

/// The names in everything that outlasts results: messages, calls, tombstones and records.
fn lasting_names(conversation: &Conversation, is_collapsing: impl Fn(usize) -> bool) -> Hashes {
    let mut known = Hashes::default();
    let mut add = |text: &str| known.extend(exact::names(text).map(mark));
    for (number, entry) in conversation.shown() {
        match entry {
            Entry::Message(said) => add(&said.message.text),
            Entry::Turn(turn) if is_collapsing(number) => add(&turn.reply.text),
            Entry::Turn(turn) => {
                add(&turn.reply.text);
                add(turn.record.as_deref().unwrap_or_default());
                turn.reply
                    .calls
                    .iter()
                    .for_each(|call| add(&call.arguments));
                turn.results
                    .iter()
                    .filter(|stored| stored.pruned)
                    .for_each(|stored| add(&stored.shown));
            }
        }
    }
    known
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
