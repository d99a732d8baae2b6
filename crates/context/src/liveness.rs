//! Whether something still refers to a result.

use std::fmt;

use serde::Serialize;

use crate::{
    Conversation, Facts, Kind, Mode, Pin, Policy, ResultId, Rule,
    exact::same_file,
    turn::{Slot, Turn},
};

/// Why a result is, or is not, live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    /// The model has not seen it yet.
    Unseen,
    /// A pin holds it.
    Pinned(Pin),
    /// It is one of the last K.
    Recent,
    /// It has not reached its lifetime.
    Young,
    /// A later message names its id.
    Cited,
    /// A later message uses one of its lines or names.
    Quoted,
    /// A later call works on its file.
    SameFile,
    /// It is not live, and goes with the next prune.
    Dead(Rule),
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unseen => "not seen yet",
            Self::Pinned(Pin::Kept) => "pinned",
            Self::Pinned(Pin::Todo) => "pinned: the todo list",
            Self::Pinned(Pin::FailedTests) => "pinned: failing tests",
            Self::Pinned(Pin::Failure) => "pinned: the latest failure",
            Self::Recent => "recent",
            Self::Young => "within its lifetime",
            Self::Cited => "cited",
            Self::Quoted => "quoted",
            Self::SameFile => "its file is in use",
            Self::Dead(rule) => return write!(f, "{rule}, not worth a prune yet"),
        })
    }
}

/// A result that is shown whole, and why.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Standing {
    pub id: ResultId,
    pub label: String,
    pub tokens: usize,
    pub why: Why,
}

/// How far the turns after a result have been searched for references to it, and what was found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scan {
    through: usize,
    used: usize,
    how: Why,
    /// Its file has been changed since, so the work is there.
    is_edited: bool,
    superseded: Option<usize>,
}

impl Scan {
    pub fn at(turn: usize) -> Self {
        Self { through: turn, used: turn, how: Why::Young, is_edited: false, superseded: None }
    }
}

pub(crate) struct Judged<'a> {
    pub slot: &'a Slot,
    pub why: Why,
    /// The share of its lifetime that has passed since it was last used.
    pub spent: f64,
    /// For how many requests it has been carried while dead.
    pub dead_for: f64,
}

impl Judged<'_> {
    pub fn is_protected(&self) -> bool {
        matches!(self.why, Why::Unseen | Why::Pinned(_))
    }
}

impl Policy {
    /// Every result that is shown whole, oldest first.
    pub fn standings(&self, conversation: &Conversation) -> Vec<Standing> {
        let standing = |Judged { slot, why, .. }| Standing {
            id: slot.id(),
            label: slot.result.facts.label.clone(),
            tokens: slot.tokens(),
            why,
        };
        self.judge(conversation).into_iter().map(standing).collect()
    }

    pub(crate) fn judge<'a>(&self, conversation: &'a Conversation) -> Vec<Judged<'a>> {
        let now = conversation.replies();
        let newest_first = conversation.slots().rev().enumerate().filter(|(_, slot)| !slot.pruned);
        let mut judged: Vec<Judged> = newest_first
            .map(|(newer, slot)| {
                let scan = scan(conversation, slot);
                let idle = (now - scan.used) as f64;
                let lifetime = self.lifetime(slot, scan);
                let dead_for = scan.superseded.map_or(idle - lifetime, |turn| (now - turn) as f64);
                let why = match conversation.pins.of(slot.id()) {
                    Some(pin) => Why::Pinned(pin),
                    None if slot.turn == now => Why::Unseen,
                    None if newer < self.keep_last => Why::Recent,
                    None if scan.superseded.is_some() => Why::Dead(Rule::Superseded),
                    None if dead_for >= 0.0 => Why::Dead(Rule::Stale),
                    None => scan.how,
                };
                let spent = if scan.superseded.is_some() { f64::MAX } else { idle / lifetime };
                Judged { slot, why, spent, dead_for: dead_for.min(newer as f64 - self.keep_last as f64) }
            })
            .collect();
        judged.reverse();
        judged
    }

    /// For how many turns a result stays live after it was last used.
    fn lifetime(&self, slot: &Slot, scan: Scan) -> f64 {
        const EAGER_LIFETIME: f64 = 3.0;
        if self.mode == Mode::Eager {
            return if scan.how == Why::Young { 1.0 } else { EAGER_LIFETIME };
        }
        let of_kind = match slot.result.facts.kind {
            Kind::Read if scan.is_edited => 30.0,
            Kind::Read | Kind::Recall => 20.0,
            Kind::Search | Kind::Other => 8.0,
            Kind::Command | Kind::Edit | Kind::Write => 4.0,
        };
        // Sixteen times the size halves it. Square roots, unlike powers, are exact on every machine.
        let by_size = (1_000.0 / slot.tokens() as f64).sqrt().sqrt();
        of_kind * by_size * if slot.fetched_again { 2.0 } else { 1.0 }
    }
}

fn scan(conversation: &Conversation, slot: &Slot) -> Scan {
    let mut scan = slot.scan.get();
    let later = conversation.turns[scan.through..].iter().filter_map(|&entry| conversation.entries[entry].as_turn());
    for turn in later {
        if let Some(how) = reference(turn, slot) {
            (scan.used, scan.how) = (turn.number, how);
        }
        let edits =
            |later: &Facts| matches!(later.kind, Kind::Edit | Kind::Write) && share_a_file(later, &slot.result.facts);
        scan.is_edited |= turn.slots.iter().any(|later| edits(&later.result.facts));
        if turn.slots.iter().any(|later| replaces(&later.result.facts, &slot.result.facts)) {
            scan.superseded.get_or_insert(turn.number);
        }
        // The newest turn may still be gaining results, so it is searched again next time.
        scan.through = turn.number - 1;
    }
    slot.scan.set(scan);
    scan
}

fn reference(turn: &Turn, slot: &Slot) -> Option<Why> {
    if turn.cited.contains(&slot.id()) {
        Some(Why::Cited)
    } else if turn.quotes.iter().any(|quote| slot.marks().contains(quote)) {
        Some(Why::Quoted)
    } else {
        turn.slots.iter().any(|later| share_a_file(&later.result.facts, &slot.result.facts)).then_some(Why::SameFile)
    }
}

fn share_a_file(a: &Facts, b: &Facts) -> bool {
    a.paths.iter().any(|ours| b.paths.iter().any(|theirs| same_file(ours, theirs)))
}

fn replaces(later: &Facts, earlier: &Facts) -> bool {
    if earlier.kind != Kind::Read || later.failed || !share_a_file(later, earlier) {
        return false;
    }
    let covers = match (later.lines, earlier.lines) {
        (None, _) => earlier.command.is_none(),
        (Some((0, _)), _) | (_, Some((0, _))) => later.command.is_some() && later.command == earlier.command,
        (Some(_), None) => false,
        (Some(later), Some(earlier)) => later.0 <= earlier.0 && earlier.1 <= later.1,
    };
    matches!(later.kind, Kind::Read | Kind::Write) && covers
}
