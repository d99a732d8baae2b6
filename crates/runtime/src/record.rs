//! The lines of `context.jsonl`. Nothing here may differ between two runs that got the same replies and outputs.

use coppice_context::{Call, Edit, Message, Policy, Reply, ResultId, ToolResult, ToolSpec};
use coppice_plan::{Assignment, Outcome, Part, Plan, Status};
use coppice_provider::{Prices, Usage, Wire};
use coppice_workspace::snapshot::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// Opens the log, and comes again whenever a setting changes.
    Settings(Settings),
    /// A plan is taken up, or a person's revision of it.
    Job(Job),
    /// The REPL's plan has stopped, and the conversation is told how.
    JobEnded {
        message: Message,
    },
    /// A conversation starts, on top of any that is waiting for it.
    Open {
        purpose: Purpose,
        tools: Vec<ToolSpec>,
        messages: Vec<Message>,
        instructions: Vec<String>,
        uncommitted: Vec<String>,
        /// The branch that the messages name.
        #[serde(default)]
        branch: Option<String>,
    },
    /// The branch is no longer the one that the conversation was told of.
    Branch {
        name: String,
        message: Message,
    },
    /// `kept` holds the whole of a message that was cut.
    Message {
        message: Message,
        kept: Option<ResultId>,
    },
    /// An `AGENTS.md` of a folder that the work has reached.
    Instructions {
        name: String,
        message: Message,
    },
    Edit {
        cause: Cause,
        edit: Edit,
    },
    /// Written before the request is sent.
    Request {
        number: usize,
        hash: String,
        marks: Vec<usize>,
        summarize: Option<Summarize>,
        /// The JSON schema that the reply must follow, in a conversation that is constrained.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        schema: Option<serde_json::Value>,
    },
    /// The model's calls are constrained from here on, for as long as it is the model. A reply that showed the need
    /// is withdrawn, since the model would follow its own example.
    Constrained {
        reason: String,
    },
    /// The open conversation gets the tools and the system prompt for constrained calls, or for native ones again.
    Rebrief {
        constrained: bool,
        tools: Vec<ToolSpec>,
        system: Message,
    },
    /// Written before any of its calls runs.
    Reply {
        reply: Reply,
        usage: Option<Usage>,
        cut_short: bool,
    },
    /// The answer to a request for a summary. Without an edit, it was unusable.
    Summary {
        edit: Option<Edit>,
        kept: ResultId,
        usage: Option<Usage>,
    },
    /// Calls that the model did not make: by `@path` or `!command`, or to start a constrained model off.
    Attached {
        calls: Vec<Call>,
    },
    /// `stored` is the hash of the file in `outputs/`.
    Result {
        result: ToolResult,
        stored: String,
        effect: Option<Effect>,
    },
    /// One of the checks that follow `DONE`. A failure is a message for the subagent.
    Check {
        command: String,
        kept: ResultId,
        failure: Option<Message>,
        denied: Option<String>,
        /// With the first check: the tests and check files that have changed, if nothing else has.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        only_changed: Vec<String>,
    },
    /// The checks passed with only their own files changed, so the work goes back to the subagent, once.
    Challenge {
        message: Message,
    },
    /// The commit that follows the checks. `left` had changes from before the run.
    Commit {
        message: String,
        paths: Vec<String>,
        left: Vec<String>,
        failure: Option<Message>,
    },
    /// A process stops or starts in the middle of a phase, which has changed these files so far.
    Paused {
        changed: Vec<Changed>,
        uncommitted: Vec<String>,
    },
    /// A subagent ends.
    Close {
        outcome: Outcome,
        handoff: String,
        changed: Vec<Changed>,
        /// Snapshots failed, so `changed` may lack files.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_incomplete: bool,
        /// Why the runtime stopped it, if a fresh subagent would do no better.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        halt: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub format: u32,
    pub policy_version: u32,
    pub policy: Policy,
    pub wire: Wire,
    pub prices: Option<Prices>,
}

impl Settings {
    pub fn new(policy: Policy, wire: Wire, prices: Option<Prices>) -> Self {
        let (format, policy_version) = (coppice_journal::FORMAT_VERSION, coppice_context::POLICY_VERSION);
        Self { format, policy_version, policy, wire, prices }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub kind: JobKind,
    pub plan: Plan,
    /// The phases to run. Without it, all that are not marked done.
    pub chosen: Option<Vec<usize>>,
    /// Checks for every phase, after its own.
    pub verify: Vec<String>,
    pub commit: bool,
    /// Whether it revises the job before it, whose finished phases then stay finished.
    pub revises: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Plan,
    /// `exec -p`: a reply without a call ends it.
    Task,
    /// `plan --write`: a task that only reads.
    Draft,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The REPL's own conversation. `number` counts them, since `/handoff` starts another.
    Chat {
        number: usize,
    },
    Phase(Assignment),
    /// A subagent that the `task` tool started.
    Exploration {
        number: usize,
        title: String,
    },
}

impl Purpose {
    pub fn handoff_name(&self) -> String {
        match self {
            Self::Chat { number } => format!("handoff-chat{number}.md"),
            Self::Phase(assignment) => format!("handoff-phase{}.md", assignment.label),
            Self::Exploration { number, .. } => format!("handoff-task{number}.md"),
        }
    }

    pub fn title(&self) -> &str {
        match self {
            Self::Chat { .. } => "conversation",
            Self::Phase(Assignment { title, .. }) | Self::Exploration { title, .. } => title,
        }
    }
}

/// Who decided on an edit. Only the policy's can be derived again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Policy,
    Server,
    User,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summarize {
    pub prompt: String,
    pub entries: Vec<usize>,
}

/// What a call does to the run. It is part of the result's line, so a kill leaves both or neither.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Pins(Vec<(ResultId, bool)>),
    Checkpoint(String),
    Finish(Finish),
    Denied(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub status: Status,
    pub summary: String,
    pub findings: String,
    pub parts: Vec<Part>,
}

impl Finish {
    pub fn new(status: Status, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into(), findings: String::new(), parts: Vec::new() }
    }
}

/// A file that a subagent changed, with the hashes of its contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changed {
    pub path: String,
    pub before: Option<Digest>,
    pub after: Option<Digest>,
}
