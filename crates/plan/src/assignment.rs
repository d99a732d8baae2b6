//! What a subagent is given to do, and what came of it. Both are logged.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a phase for the whole of a run, however it is retitled or moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PhaseId(pub usize);

/// How a subagent says that it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// The work is complete.
    Done,
    /// It is too large for one context, and smaller parts are proposed.
    SplitNeeded,
    /// A fresh subagent can go on with it.
    PartialResumable,
    /// A person must act first.
    BlockedPrereq,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A smaller phase that a subagent proposes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Its name, for people.
    pub title: String,
    /// What is to be done.
    pub body: String,
}

/// What the runtime saw a subagent achieve, whatever it claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// It left nothing behind.
    None,
    /// It only wrote checkpoints.
    Checkpoints,
    /// It changed a file.
    ChangedTree,
}

/// What came of an [`Assignment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// How the subagent ended.
    pub status: Status,
    /// What it said, in a few lines.
    pub summary: String,
    /// The parts that it proposes, if it asks for a split.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// What the runtime saw it achieve.
    pub progress: Progress,
    /// The subject that it proposes for the phase's commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// Where a subagent works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    /// In the user's checkout.
    #[default]
    Checkout,
    /// In the phase's own worktree, beside other phases.
    Worktree,
    /// In the checkout, into which the finished worktree is merged first. The model is asked only
    /// if that goes wrong.
    Merge,
    /// In the checkout, after a merge of the phase's worktree was left unfinished.
    Repair,
    /// In the checkout, before the first phase. The project's tests run, and no model is asked.
    Baseline,
    /// In the checkout, after the last phase. Every check runs, and the model is asked only if one
    /// fails.
    Gate,
    /// In the checkout, after a review has found something that must be fixed.
    Fix,
}

impl Site {
    /// Whether the phase has no worktree.
    pub fn is_checkout(&self) -> bool {
        matches!(
            self,
            Self::Checkout | Self::Baseline | Self::Gate | Self::Fix
        )
    }

    /// Whether it is for the whole plan, and starts by running checks.
    pub fn is_of_plan(self) -> bool {
        matches!(self, Self::Baseline | Self::Gate)
    }

    fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the phase's worktree is merged before the subagent starts.
    pub fn merges(self) -> bool {
        matches!(self, Self::Merge | Self::Repair)
    }
}

/// The work of one subagent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// The phase.
    pub id: PhaseId,
    /// Its place in the plan, from 0.
    pub phase: usize,
    /// `2` for a phase, `2.1` for a part of it. It names the handoff file.
    pub label: String,
    /// The title of the phase or part.
    pub title: String,
    /// What is to be done.
    pub body: String,
    /// How many subagents have tried it before.
    pub attempt: usize,
    /// Whether finishing it finishes the phase, so that the phase's checks are due.
    pub completes_phase: bool,
    /// Where it is done.
    #[serde(default, skip_serializing_if = "Site::is_default")]
    pub site: Site,
    /// Unless it begins at once: the phases that start with it and that it builds on, in the order
    /// in which their work is merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<Vec<PhaseId>>,
}
