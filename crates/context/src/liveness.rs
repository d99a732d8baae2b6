//! Whether something still refers to a result.

use std::fmt;

use serde::Serialize;

use crate::{
    Conversation, Kind, Lines, Mode, Pin, Policy, ResultId, ResultInfo, Rule,
    exact::same_file,
    step::{Step, StoredResult},
};

/// After this many steps with no change to a file, the work is taken to be reading.
const STEPS_OF_READING: usize = 30;

/// Why a result is, or is not, live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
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

impl fmt::Display for Liveness {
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
pub struct KeptResult {
    pub id: ResultId,
    pub label: String,
    pub tokens: usize,
    pub why: Liveness,
}

/// How far the steps after a result have been searched for references to it, and what was found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scan {
    through: usize,
    used: usize,
    how: Liveness,
    /// Its file has been changed since, so the work is there.
    is_edited: bool,
    superseded: Option<usize>,
}

impl Scan {
    pub fn at(step: usize) -> Self {
        Self {
            through: step,
            used: step,
            how: Liveness::Young,
            is_edited: false,
            superseded: None,
        }
    }
}

pub(crate) struct Assessment<'a> {
    pub stored: &'a StoredResult,
    pub why: Liveness,
    /// The share of its lifetime that has passed since it was last used.
    pub spent: f64,
    /// For how many requests it has been carried while dead.
    pub dead_for: f64,
}

impl Assessment<'_> {
    pub fn is_protected(&self) -> bool {
        matches!(self.why, Liveness::Unseen | Liveness::Pinned(_))
    }
}

impl Policy {
    /// Every result that is shown whole, oldest first.
    pub fn kept_results(&self, conversation: &Conversation) -> Vec<KeptResult> {
        let kept = |Assessment { stored, why, .. }| KeptResult {
            id: stored.id(),
            label: stored.result.info.label.clone(),
            tokens: stored.tokens(),
            why,
        };
        self.assess(conversation).into_iter().map(kept).collect()
    }

    pub(crate) fn assess<'a>(&self, conversation: &'a Conversation) -> Vec<Assessment<'a>> {
        let now = conversation.replies();
        let is_reading = now - conversation.last_change >= STEPS_OF_READING;
        let newest_first = conversation
            .results()
            .rev()
            .enumerate()
            .filter(|(_, stored)| !stored.pruned);
        let mut assessed: Vec<Assessment> = newest_first
            .map(|(newer, stored)| {
                let mut scan = scan(conversation, stored);
                if conversation.pins.fixed_by(stored.id()).is_some() {
                    scan.superseded.get_or_insert(now);
                }
                let idle = (now - scan.used) as f64;
                let lifetime = self.lifetime(stored, scan, is_reading);
                let dead_for = scan
                    .superseded
                    .map_or(idle - lifetime, |step| (now - step) as f64);
                let why = match conversation.pins.of(stored.id()) {
                    Some(pin) => Liveness::Pinned(pin),
                    None if stored.step == now => Liveness::Unseen,
                    None if newer < self.keep_last => Liveness::Recent,
                    None if scan.superseded.is_some() => Liveness::Dead(Rule::Superseded),
                    None if dead_for >= 0.0 => Liveness::Dead(Rule::Stale),
                    None => scan.how,
                };
                let spent = if scan.superseded.is_some() {
                    f64::MAX
                } else {
                    idle / lifetime
                };
                Assessment {
                    stored,
                    why,
                    spent,
                    dead_for: dead_for.min(newer as f64 - self.keep_last as f64),
                }
            })
            .collect();
        assessed.reverse();
        assessed
    }

    /// For how many steps a result stays live after it was last used.
    fn lifetime(&self, stored: &StoredResult, scan: Scan, is_reading: bool) -> f64 {
        const EAGER_LIFETIME: f64 = 3.0;
        if self.mode == Mode::Eager {
            return if scan.how == Liveness::Young {
                1.0
            } else {
                EAGER_LIFETIME
            };
        }
        let of_kind = match stored.result.info.kind {
            Kind::Read if scan.is_edited => 30.0,
            Kind::Read | Kind::Recall => 20.0,
            Kind::Search | Kind::Other => 8.0,
            Kind::Command | Kind::Edit | Kind::Write => 4.0,
        };
        // Sixteen times the size halves it. Square roots, unlike powers, are exact on every
        // machine.
        let by_size = (1_000.0 / stored.tokens() as f64).sqrt().sqrt();
        // Exact text is needed for edits above all.
        let is_used = scan.is_edited || scan.how == Liveness::Cited;
        let by_work = if is_reading && !is_used { 0.5 } else { 1.0 };
        of_kind * by_size * by_work * if stored.fetched_again { 2.0 } else { 1.0 }
    }
}

fn scan(conversation: &Conversation, stored: &StoredResult) -> Scan {
    let mut scan = stored.scan.get();
    let later = conversation.steps[scan.through..]
        .iter()
        .filter_map(|&entry| conversation.entries[entry].as_step());
    for step in later {
        if let Some(how) = reference(step, stored) {
            (scan.used, scan.how) = (step.number, how);
        }
        let edits = |later: &ResultInfo| {
            matches!(later.kind, Kind::Edit | Kind::Write)
                && share_a_file(later, &stored.result.info)
        };
        scan.is_edited |= step.results.iter().any(|later| edits(&later.result.info));
        if step
            .results
            .iter()
            .any(|later| replaces(&later.result.info, &stored.result.info))
        {
            scan.superseded.get_or_insert(step.number);
        }
        // The newest step may still be gaining results, so it is searched again next time.
        scan.through = step.number - 1;
    }
    stored.scan.set(scan);
    scan
}

fn reference(step: &Step, stored: &StoredResult) -> Option<Liveness> {
    if step.cited.contains(&stored.id()) {
        Some(Liveness::Cited)
    } else if step
        .quotes
        .iter()
        .any(|quote| stored.marks().contains(quote))
    {
        Some(Liveness::Quoted)
    } else {
        step.results
            .iter()
            .any(|later| share_a_file(&later.result.info, &stored.result.info))
            .then_some(Liveness::SameFile)
    }
}

fn share_a_file(a: &ResultInfo, b: &ResultInfo) -> bool {
    a.paths
        .iter()
        .any(|ours| b.paths.iter().any(|theirs| same_file(ours, theirs)))
}

fn replaces(later: &ResultInfo, earlier: &ResultInfo) -> bool {
    if earlier.kind != Kind::Read || later.failed || !share_a_file(later, earlier) {
        return false;
    }
    let covers = match (later.lines, earlier.lines) {
        (Lines::All, _) => earlier.command.is_none(),
        (Lines::Unknown, _) | (_, Lines::Unknown) => {
            later.command.is_some() && later.command == earlier.command
        }
        (Lines::Range(..), Lines::All) => false,
        (Lines::Range(first, last), Lines::Range(from, to)) => first <= from && to <= last,
    };
    matches!(later.kind, Kind::Read | Kind::Write) && covers
}
