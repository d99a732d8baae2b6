//! Decisions, in the form in which they are stored. Each carries its own text, so applying one
//! needs no policy.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ResultId;

/// A change to what the model sees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum Edit {
    /// Results become tombstones.
    Prune {
        /// How hard the window pressed.
        rung: Rung,
        /// The results, oldest first.
        results: Vec<Pruned>,
    },
    /// A result that the server would not take gets a shorter text, and loses its picture.
    Shorten {
        /// The result.
        id: ResultId,
        /// Its text from now on.
        text: String,
    },
    /// Results lose their pictures and keep their text.
    DropImages {
        /// The results, oldest first.
        ids: Vec<ResultId>,
    },
    /// A long message of the user's gets a shorter text.
    ShortenMessage {
        /// The message's entry number.
        entry: usize,
        /// Its text from now on.
        text: String,
    },
    /// Steps lose their calls and results.
    Collapse {
        /// Whether it was worth its price, as opposed to being needed to make room.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_unforced: bool,
        /// The collapsed steps, oldest first. Logs and JSON events call them `turns`.
        turns: Vec<Collapsed>,
    },
    /// A summary takes the place of entries.
    Summarize {
        /// The entries' numbers.
        entries: Vec<usize>,
        /// The message that stands for them.
        text: String,
        /// The room to allow for it.
        tokens: usize,
    },
    /// Steps lose reasoning that the provider would refuse.
    DropReasoning {
        /// The steps' entry numbers.
        entries: Vec<usize>,
    },
    /// The user goes back to before one of their messages.
    Rewind {
        /// The message's entry number.
        entry: usize,
    },
    /// The server counts tokens differently from us.
    Calibrate {
        /// Its count for 100 of ours.
        percent: usize,
    },
    /// The server refused a request as too large.
    Ceiling {
        /// The most that a request may hold from now on, by our count.
        tokens: usize,
    },
    /// So long has passed since the last request that the provider has dropped its cache.
    CacheExpired {},
    /// The oldest pins are lifted, since together they fill the window.
    Release {
        /// The results, oldest first.
        ids: Vec<ResultId>,
    },
    /// The user or the model pins or unpins a result.
    Pin {
        /// The result.
        id: ResultId,
        /// False to unpin.
        pinned: bool,
    },
}

/// The measures against a full window, in the order in which they are taken. They are stored by
/// number.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::FromRepr,
)]
#[serde(into = "u8", try_from = "u8")]
#[repr(u8)]
pub enum Rung {
    /// The window is not full.
    #[default]
    Unforced,
    /// Dead results become tombstones.
    PruneDead,
    /// Live results do too.
    PruneLive,
    /// Old steps lose their calls and results.
    Collapse,
    /// A model summarizes the oldest third.
    Summarize,
}

impl From<Rung> for u8 {
    fn from(rung: Rung) -> Self {
        rung as Self
    }
}

impl TryFrom<u8> for Rung {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        Self::from_repr(number).ok_or("no such rung")
    }
}

/// One result that became a tombstone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pruned {
    /// The result.
    pub id: ResultId,
    /// Why it went.
    pub rule: Rule,
    /// Its size before.
    pub tokens: usize,
    /// What stands in its place.
    pub tombstone: String,
}

/// One step that lost its calls and results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collapsed {
    /// The step's entry number.
    pub entry: usize,
    /// What ran.
    pub record: String,
}

/// Why a result was pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Nothing has referred to it for longer than its lifetime.
    Stale,
    /// A later read or write replaces it, or its tests have passed since.
    Superseded,
    /// It was live, but the window was full.
    Pressure,
    /// The user asked.
    Requested,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stale => "stale",
            Self::Superseded => "superseded",
            Self::Pressure => "window full",
            Self::Requested => "requested",
        })
    }
}
