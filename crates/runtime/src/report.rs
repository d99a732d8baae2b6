//! How a run ended, and what each phase did and cost.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use coppice_plan::{PhaseState, Status};
use coppice_provider::{Prices, Usage};
use serde::Serialize;

use crate::{State, check_files::FileRole, record::Changed};

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Done,
    /// With the phase's title.
    CheckFailed(String),
    NeedsPerson(String),
    Limit(String),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::CheckFailed(title) => {
                write!(f, "the checks or the commit of \"{title}\" failed {} times", crate::moves::MOST_FAILED_CHECKS)
            }
            Self::NeedsPerson(why) | Self::Limit(why) => f.write_str(why),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spend {
    /// Requests that were answered.
    pub steps: usize,
    #[serde(flatten)]
    pub usage: Usage,
    /// US dollars, unless a price or a count was unknown.
    pub cost: Option<f64>,
    /// The part of the cost that is known.
    #[serde(skip)]
    pub known_cost: f64,
}

impl Default for Spend {
    fn default() -> Self {
        Self { steps: 0, usage: Usage::default(), cost: Some(0.0), known_cost: 0.0 }
    }
}

impl Spend {
    pub(crate) fn add(&mut self, usage: Option<Usage>, prices: Option<Prices>) {
        let cost = prices.zip(usage).map(|(prices, usage)| prices.cost(usage));
        self.steps += 1;
        self.usage += usage.unwrap_or_default();
        self.known_cost += cost.unwrap_or_default();
        self.cost = self.cost.and(cost).map(|_| self.known_cost);
    }
}

/// What the runtime saw of one phase, over all of its subagents.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    pub spend: Spend,
    pub status: Option<Status>,
    pub handoff: Option<String>,
    pub changed: BTreeMap<String, Changed>,
    pub are_changes_incomplete: bool,
    pub denied: BTreeSet<String>,
    pub has_failed_checks: bool,
    pub is_committed: bool,
    pub commit: Option<String>,
    pub left: Vec<String>,
}

impl Notes {
    /// Without the files that it made and removed again.
    pub fn net_changes(&self) -> impl Iterator<Item = &Changed> {
        self.changed.values().filter(|change| change.before.is_some() || change.after.is_some())
    }

    pub fn add_change(&mut self, change: Changed) {
        let after = change.after;
        self.changed.entry(change.path.clone()).or_insert(change).after = after;
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PhaseReport {
    pub title: String,
    pub standing: PhaseState,
    pub status: Option<Status>,
    /// How many commands guard it. With none it is unchecked.
    pub checks: usize,
    pub summary: Option<String>,
    pub handoff: Option<String>,
    /// The files that it changed, from the git root. Nothing, if that is not known.
    pub changed: Option<Vec<String>>,
    /// Those of them that are tests or check files, and were there before it.
    pub changed_checks: Vec<String>,
    /// Steps that the plan leaves to a person.
    pub outstanding: Vec<String>,
    pub denied: Vec<String>,
    pub commit: Option<String>,
    /// Changed by the phase and not committed, because they had changes from before the run.
    pub uncommitted: Vec<String>,
    pub spend: Spend,
}

impl State {
    pub fn phases(&self) -> Vec<PhaseReport> {
        let shared_checks = self.job.as_ref().map_or(&[][..], |job| &job.verify);
        // A phase may change the script of a later one's check.
        let own_checks = self.orchestrator.phases().flat_map(|(phase, ..)| &phase.checks);
        let all_checks: Vec<String> = own_checks.chain(shared_checks).cloned().collect();
        let report = |(phase, standing, summary): (&coppice_plan::Phase, PhaseState, Option<&str>)| {
            let notes = self.notes.get(&phase.title).cloned().unwrap_or_default();
            let is_open = self.phase_title() == Some(&phase.title);
            let changed = notes.net_changes().map(|change| change.path.clone()).collect();
            let is_check = |change: &&Changed| {
                change.before.is_some() && FileRole::of(&change.path, &all_checks).judges_the_work()
            };
            PhaseReport {
                changed: Some(changed).filter(|_| !notes.are_changes_incomplete),
                changed_checks: notes.net_changes().filter(is_check).map(|change| change.path.clone()).collect(),
                title: phase.title.clone(),
                standing: if is_open { PhaseState::Unfinished } else { standing },
                status: notes.status,
                checks: phase.checks.len() + shared_checks.len(),
                summary: summary.map(Into::into),
                handoff: notes.handoff,
                outstanding: phase.manual.clone(),
                denied: notes.denied.into_iter().collect(),
                commit: notes.commit,
                uncommitted: notes.left,
                spend: notes.spend,
            }
        };
        self.orchestrator.phases().map(report).collect()
    }

    /// A handoff file's text.
    pub fn handoff(&self, name: &str) -> Option<&str> {
        self.handoffs.get(name).map(String::as_str)
    }
}
