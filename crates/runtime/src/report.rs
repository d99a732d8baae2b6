//! How a run ended, and what each phase did and cost.

use std::{fmt, sync::Arc};

use coppice_context::{Breakdown, KeptResult, Policy, Stuck};
use coppice_plan::{PhaseState, Status};
use coppice_provider::{ModelInfo, Usage};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

/// How often a subagent's `DONE` may fail its checks.
pub(crate) const MOST_FAILED_CHECKS: usize = 3;

/// How a turn or a job ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The model answered, or every phase is done.
    Done,
    /// The checks or the commit of the phase with this title kept failing.
    CheckFailed(String),
    /// A review that a person asked for has found something that must be fixed.
    MustFix,
    /// It cannot go on without a person, for this reason.
    NeedsPerson(String),
    /// A limit stands in the way.
    Limit(Limit),
    /// It was cancelled.
    Interrupted,
}

/// A limit that was reached.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Limit {
    /// This many requests.
    Steps(usize),
    /// The cost, in US dollars.
    Cost {
        /// What was spent.
        spent: f64,
        /// What may be.
        limit: f64,
    },
    /// This many tokens.
    Tokens(usize),
    /// The phases with these labels wait for other machines.
    Spread(Vec<String>),
    /// The time for a job.
    Time,
    /// The window, which even what must stay does not fit.
    Context(Stuck),
    /// The patience for a provider that is down or over its own limit.
    Provider {
        /// What it said last.
        reason: String,
        /// When it will take requests again, if it has said.
        until: Option<Timestamp>,
    },
}

impl Ending {
    /// The exit code of `docs/ci.md`, which a run's folder records.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Done => 0,
            Self::CheckFailed(_) | Self::MustFix => 1,
            Self::NeedsPerson(_) => 3,
            Self::Limit(Limit::Provider { .. }) => 5,
            Self::Limit(_) => 4,
            Self::Interrupted => 130,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::CheckFailed(title) => {
                write!(
                    f,
                    "the checks or the commit of \"{title}\" failed {MOST_FAILED_CHECKS} times"
                )
            }
            Self::MustFix => f.write_str("the review has found something that must be fixed"),
            Self::NeedsPerson(why) => f.write_str(why),
            Self::Limit(Limit::Steps(steps)) => write!(f, "the limit of {steps} steps was reached"),
            Self::Limit(Limit::Cost { spent, limit }) => {
                write!(f, "${spent:.2} was spent, and the limit is ${limit}")
            }
            Self::Limit(Limit::Tokens(tokens)) => {
                write!(f, "the limit of {tokens} tokens was reached")
            }
            Self::Limit(Limit::Spread(labels)) => {
                write!(
                    f,
                    "these phases wait for other machines: {}",
                    labels.join(", ")
                )
            }
            Self::Limit(Limit::Time) => f.write_str("the time limit was reached"),
            Self::Limit(Limit::Context(stuck)) => stuck.fmt(f),
            Self::Limit(Limit::Provider { reason, until }) => match until {
                Some(until) => write!(
                    f,
                    "the provider is unavailable until {}: {reason}",
                    local_time(*until)
                ),
                None => write!(f, "the provider is unavailable: {reason}"),
            },
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

/// A time as this machine's clock shows it.
pub fn local_time(time: Timestamp) -> String {
    let local = time.to_zoned_datetime(TimeZone::system());
    local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// What some work has cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spend {
    /// Requests that were answered.
    pub steps: usize,
    /// The tokens of the requests that were answered.
    #[serde(flatten)]
    pub usage: Usage,
    /// US dollars, unless a price or a count was unknown.
    pub cost: Option<f64>,
}

/// The project's own tests, as a plan found them.
#[derive(Clone, Debug, Serialize)]
pub struct ProjectTests {
    /// What runs them.
    pub command: String,
    /// Whether they passed before the first phase. If not, the plan is not held to them.
    pub passed_before: bool,
}

/// What became of one phase.
#[derive(Clone, Debug, Serialize)]
pub struct PhaseReport {
    /// The phase's title, as the plan has it.
    pub title: String,
    /// Where it stands.
    #[serde(rename = "standing")]
    pub state: PhaseState,
    /// How its last subagent ended.
    pub status: Option<Status>,
    /// How many commands guard it. With none it is unchecked.
    pub checks: usize,
    /// Those commands.
    pub check_commands: Vec<String>,
    /// How many times a fresh subagent took over from one that had failed.
    pub retries: usize,
    /// Whether its changes are still in its worktree, and not in the checkout.
    pub is_unmerged: bool,
    /// What its last subagent said.
    pub summary: Option<String>,
    /// The name of that subagent's handoff file.
    pub handoff: Option<String>,
    /// The files that it changed, from the git root. Nothing, if that is not known.
    pub changed: Option<Vec<String>>,
    /// The changed files that are tests or check files, and were there before the phase.
    pub changed_checks: Vec<String>,
    /// The lines of its change that are worth a look.
    pub hints: Vec<crate::Hint>,
    /// Steps that the plan leaves to a person.
    pub outstanding: Vec<String>,
    /// What the sandbox denied it.
    pub denied: Vec<String>,
    /// The message of its commit.
    pub commit: Option<String>,
    /// Changed by the phase and not committed, because they had changes from before the run.
    pub uncommitted: Vec<String>,
    /// What it cost, over all of its subagents.
    pub spend: Spend,
}

/// Where a run stands.
#[derive(Clone, Debug)]
pub struct Overview {
    /// The model in use.
    pub model: ModelInfo,
    /// The context policy in use.
    pub policy: Policy,
    /// How freely the model works.
    pub mode: crate::WorkMode,
    /// What the whole run has cost.
    pub spend: Spend,
    /// The kind of its latest job.
    pub job: Option<crate::JobKind>,
    /// That job's phases.
    pub phases: Vec<PhaseReport>,
    /// The run of every check on the final tree, unless the last phase's own checks were all.
    pub gate: Option<PhaseReport>,
    /// What the job's reviews came to, or the one that a person has asked for since.
    pub review: Option<crate::ReviewReport>,
    /// The project's own tests, if the plan has run them.
    pub tests: Option<ProjectTests>,
    /// Which phases wait for which, if an advocate and a critic were asked.
    pub tracks: Option<coppice_plan::Verdict>,
    /// All that an unattended run has changed.
    pub change: Option<Arc<crate::NetChange>>,
    /// What the user's own conversation holds, once anything has been said in it.
    pub context: Option<ContextUsage>,
    /// The messages in it that the user can go back to: each one's number, and its first line.
    pub messages: Vec<(usize, String)>,
    /// The MCP servers.
    pub servers: Vec<coppice_tools::ServerStatus>,
}

/// What the next request of a conversation holds.
#[derive(Clone, Debug, Default)]
pub struct ContextUsage {
    /// Its size.
    pub tokens: usize,
    /// What that is spent on.
    pub breakdown: Breakdown,
    /// The results that are shown whole, and why.
    pub results: Vec<KeptResult>,
}
