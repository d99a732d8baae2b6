//! What stands in for a pruned result or a collapsed turn: what it was, and an index of what only it showed.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Collapsed, Conversation, Edit, Facts, Kind, Pruned, ResultId, Rule, errors,
    exact::{self, Marks, mark},
    tokens,
    turn::{Entry, Slot, Turn},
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

fn index_room(slot: &Slot) -> usize {
    25 + slot.tokens() * 8 / 100
}

/// About how many tokens pruning would free. Lines that a remaining result points at only move there.
pub(crate) fn gain(slot: &Slot, pointed_at: &FxHashMap<ResultId, usize>) -> usize {
    let moved = pointed_at.get(&slot.id()).map_or(0, |bytes| slot.tokens() * bytes / slot.shown.len());
    slot.tokens().saturating_sub(BARE + index_room(slot) + moved)
}

/// For each result, how many of its bytes the given results point at.
pub(crate) fn pointed_at<'a>(remaining: impl Iterator<Item = &'a Slot>) -> FxHashMap<ResultId, usize> {
    let mut bytes = FxHashMap::default();
    for slot in remaining.filter(|slot| !slot.result.repeats.is_empty()) {
        let hidden = slot.result.text.len().saturating_sub(slot.shown.len());
        let lines: usize = slot.result.repeats.iter().map(|repeat| repeat.lines.len()).sum();
        for repeat in &slot.result.repeats {
            *bytes.entry(repeat.source).or_default() += hidden * repeat.lines.len() / lines;
        }
    }
    bytes
}

pub(crate) fn prune(conversation: &Conversation, rung: u8, mut chosen: Vec<(&Slot, Rule)>) -> Option<Edit> {
    if chosen.is_empty() {
        return None;
    }
    chosen.sort_by_key(|(slot, _)| slot.id());
    let going: FxHashSet<ResultId> = chosen.iter().map(|(slot, _)| slot.id()).collect();
    let mut known = lasting_names(conversation, |_| false);
    // A name that another result still shows is indexed when that one goes.
    known.extend(conversation.whole().filter(|slot| !going.contains(&slot.id())).flat_map(Slot::marks));
    let results = chosen.into_iter().map(|(slot, rule)| {
        let (id, facts) = (slot.id(), &slot.result.facts);
        let mut tombstone = format!("[pruned {id}: {}, {} tokens", label(&facts.label), tokens::short(slot.tokens()));
        if facts.failed {
            tombstone += "; failed";
            if let Some(line) = errors::first_error(&slot.result.text) {
                tombstone.extend([": ", &line[..line.floor_char_boundary(ERROR_BYTES)]]);
            }
        }
        let room = (BARE + index_room(slot)).saturating_sub(tokens::count(&tombstone));
        tombstone.extend([&index(&slot.result.text, room, &mut known), "]"]);
        Pruned { id, rule, tokens: slot.tokens(), tombstone }
    });
    Some(Edit::Prune { rung, results: results.collect() })
}

pub(crate) fn collapse(conversation: &Conversation, mut chosen: Vec<(usize, &Turn)>) -> Option<Edit> {
    chosen.sort_by_key(|(entry, _)| *entry);
    let mut known = lasting_names(conversation, |entry| chosen.binary_search_by_key(&entry, |(at, _)| *at).is_ok());
    let turns = chosen.iter().map(|&(entry, turn)| {
        let ran = turn.slots.iter().map(|slot| {
            let failed = if slot.result.facts.failed { " (failed)" } else { "" };
            format!("{} {}{failed}", slot.id(), described(&slot.result.facts))
        });
        let mut held = exact::argument_text(&turn.reply);
        held.extend(turn.slots.iter().flat_map(|slot| [&slot.shown, "\n"]));
        let names = index(&held, record_index_room(turn), &mut known);
        Collapsed { entry, record: format!("[pruned {}{names}]", ran.collect::<Vec<_>>().join("; ")) }
    });
    (!chosen.is_empty()).then(|| Edit::Collapse { turns: turns.collect() })
}

/// What a result was, in words. A record stands where calls stood, so a model imitates one that looks like a call.
fn described(facts: &Facts) -> String {
    let what = match facts.kind {
        Kind::Read if facts.command.is_none() => "text of",
        Kind::Search if facts.command.is_none() => "search for",
        Kind::Edit | Kind::Write => "change to",
        Kind::Recall => "copy of",
        Kind::Read | Kind::Search | Kind::Command => "output of",
        Kind::Other => return format!("result of {}", shorten(&facts.label, RECORD_LABEL_BYTES)),
    };
    let subject = facts.label.split_once(' ').map_or(facts.label.as_str(), |(_, subject)| subject);
    format!("{what} {}", shorten(subject, RECORD_LABEL_BYTES - what.len()))
}

/// A turn's calls hold names that the model made up, which no file or `recall` would lead it back to.
fn record_index_room(turn: &Turn) -> usize {
    (turn.call_tokens() + turn.result_tokens()) * 3 / 10
}

/// About how many tokens collapsing would free.
pub(crate) fn collapse_gain(turn: &Turn) -> usize {
    const RECORD_PER_CALL: usize = 20;
    let reasoning = turn.reply.reasoning.as_ref().map_or(0, |reasoning| reasoning.tokens);
    let record = RECORD_PER_CALL * turn.slots.len() + record_index_room(turn);
    (reasoning + turn.call_tokens() + turn.result_tokens()).saturating_sub(record)
}

/// The names in everything that outlasts results: messages, calls, tombstones and records.
fn lasting_names(conversation: &Conversation, is_collapsing: impl Fn(usize) -> bool) -> Marks {
    let mut known = Marks::default();
    let mut add = |text: &str| known.extend(exact::names(text).map(mark));
    for (number, entry) in conversation.shown() {
        match entry {
            Entry::Said(said) => add(&said.message.text),
            Entry::Turn(turn) if is_collapsing(number) => add(&turn.reply.text),
            Entry::Turn(turn) => {
                add(&turn.reply.text);
                add(turn.record.as_deref().unwrap_or_default());
                turn.reply.calls.iter().for_each(|call| add(&call.arguments));
                turn.slots.iter().filter(|slot| slot.pruned).for_each(|slot| add(&slot.shown));
            }
        }
    }
    known
}

/// Names from `text` that are not `known`, in at most `room` tokens: those it defines, then those it uses most.
fn index(text: &str, room: usize, known: &mut Marks) -> String {
    let mut found: FxHashMap<&str, (f64, usize)> = FxHashMap::default();
    for (position, name) in exact::names(text).filter(|name| !known.contains(&mark(name))).enumerate() {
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
    let names: String = ranked.iter().flat_map(|&(_, _, name, _)| [" ", name]).collect();
    if names.is_empty() { names } else { format!("; names:{names}") }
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
    let (head, tail) = (line.floor_char_boundary(bytes * 2 / 5), line.ceil_char_boundary(line.len() - bytes * 3 / 5));
    format!("{}…{}", &line[..head], &line[tail..])
}
