//! The lines of the logs. Nothing here may differ between two runs that got the same replies and
//! outputs.

mod texts;

use std::collections::{BTreeMap, BTreeSet};

use coppice_context::{Call, Edit, Message, Policy, Reply, ResultId, ToolResult, ToolSpec};
use coppice_journal::{ConversationId, pieces::Piece};
use coppice_plan::{Opinion, Outcome, PhaseId, Verdict};
use coppice_provider::{ModelInfo, Usage};
use coppice_tools::{Finish, Review};
use coppice_workspace::tree::Digest;
use serde::{Deserialize, Serialize};

pub use crate::purpose::{Adviser, PhaseOrder, Purpose, Tries};
pub use crate::review::{DiffPlace, ReviewOrder, Subject};
pub use crate::state::{Inheritance, Tally};
use crate::{Hint, HookEvent, Job, ReviewRequest};

/// A line of `context.jsonl`, the run's own log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunRecord {
    /// A job is taken up, or a person's revision of it.
    Job {
        /// The job.
        job: Job,
        /// Which phase each of its plan's is.
        phases: Vec<PhaseId>,
    },
    /// A person asks for a review, which runs as a job does. Its base is a commit.
    Review(ReviewRequest),
    /// Which phases wait for which, from here on.
    Tracks(Verdict),
    /// The job has stopped, and the user's conversation goes on.
    JobEnded {},
    /// Files have uncommitted changes which the run did not make, and so are not its to commit.
    Uncommitted {
        /// From the git root.
        paths: Vec<String>,
    },
    /// A conversation starts. Its log exists by now.
    Started {
        /// Its id.
        id: ConversationId,
        /// What it is for.
        purpose: Purpose,
    },
    /// It has ended.
    Joined(Box<Joined>),
}

/// A line of a conversation's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(
    clippy::large_enum_variant,
    reason = "records are handled one at a time, and most are results"
)]
pub enum Record {
    /// The first line.
    Opened(Box<Opening>),
    /// The model or the policy changes.
    Settings(Settings),
    /// Something is said to the model.
    Message {
        /// What it is shown.
        message: Message,
        /// The output that holds the whole of a message that was cut.
        kept: Option<ResultId>,
        /// Its number among the messages that were left in the run's folder, if it is one of those.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        told: Option<usize>,
    },
    /// The work has reached a folder with an `AGENTS.md`.
    Instructions {
        /// The file.
        name: String,
        /// Its text.
        message: Message,
    },
    /// The git branch is no longer the one that the model was told of.
    Branch {
        /// The branch.
        name: String,
        /// What the model is told.
        message: Message,
    },
    /// Plan mode has begun or ended.
    Planning {
        /// Whether it holds from here on.
        is_on: bool,
        /// What the model is told.
        message: Message,
    },
    /// The hooks of an event outside any call have run. Those of a call are part of its result.
    Hooks {
        /// The event.
        event: HookEvent,
        /// Whether they stop the message, or keep the model from stopping.
        blocks: bool,
        /// What they say.
        message: Option<Message>,
    },
    /// A plan that the user's conversation started has stopped.
    JobEnded {
        /// How, for the model.
        message: Message,
        /// What its subagents used up and learned.
        inherited: Inheritance,
    },
    /// What the model sees is changed.
    Edit {
        /// Who decided on it.
        cause: Cause,
        /// The change.
        edit: Edit,
    },
    /// Written before the request is sent.
    Request {
        /// The hash of its bytes.
        hash: String,
        /// Its bytes. Copies are from the conversation's last request that was not for a summary.
        pieces: Vec<Piece>,
        /// The entries that it asks to have summarized, if it is for a summary.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summarizes: Option<Vec<usize>>,
    },
    /// Written before any of its calls runs.
    Reply {
        /// What the model said.
        reply: Reply,
        /// What the server counted.
        usage: Option<Usage>,
        /// Whether it was cut off, so that it has no calls.
        cut_short: bool,
    },
    /// The answer to a request for a summary.
    Summary {
        /// What it replaces. Nothing, if it was unusable.
        edit: Option<Edit>,
        /// The output that holds all of it.
        kept: ResultId,
        /// What the server counted.
        usage: Option<Usage>,
    },
    /// The model's calls are constrained from here on, for as long as it is the model. A reply that
    /// showed the need is withdrawn, since the model would follow its own example.
    Constrained {
        /// What showed the need.
        reason: String,
    },
    /// The conversation gets the tools and the system prompt for another way of making calls, or
    /// because its tools have changed.
    Rebriefed {
        /// Whether that way is constrained.
        constrained: bool,
        /// The tools from here on.
        tools: Vec<ToolSpec>,
        /// The system prompt from here on.
        system: Message,
    },
    /// Calls that the model did not make: the user's, or those that start a constrained model off.
    Attached {
        /// The calls.
        calls: Vec<Call>,
    },
    /// The answer to the first open call.
    Result(ResultRecord),
    /// Subagents start for the next `task` calls. Their logs exist by now.
    Started {
        /// In the order of the calls.
        ids: Vec<ConversationId>,
    },
    /// The first of them has ended.
    Joined(Box<Joined>),
    /// One of the checks that follow `DONE` has run.
    Check {
        /// The check.
        command: String,
        /// The output that holds what it printed.
        kept: ResultId,
        /// What the model is told, if it failed.
        failure: Option<Message>,
        /// What the sandbox denied it.
        denied: Option<String>,
        /// With the first check: the tests and check files that have changed, if nothing else has.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        only_changed: Vec<String>,
    },
    /// A phase that had to wait begins its work.
    Begun {
        /// The handoffs of the phases that it waited for.
        message: Option<Message>,
    },
    /// The phase's worktree was merged into the checkout.
    Merged {
        /// How the phase had ended, if that stands. It goes to the checks without the model.
        finish: Option<Finish>,
        /// What the model is told, in case it is asked.
        message: Message,
        /// A further check, which fails while conflict markers are left.
        check: Option<String>,
    },
    /// The checks passed with only their own files changed, so the work goes back to the model,
    /// once.
    Challenge {
        /// What it is told.
        message: Message,
    },
    /// The commit that follows the checks was tried.
    Commit {
        /// Its message.
        message: String,
        /// Its files.
        paths: Vec<String>,
        /// The files that were left out, because they had changes that the run did not make.
        left: Vec<String>,
        /// What the model is told, if it failed.
        failure: Option<Message>,
    },
    /// What the phase had changed was put back, if that could be done.
    StartedOver {
        /// What the model is told.
        message: Message,
        /// The files that were put back.
        changed: Vec<Changed>,
    },
    /// A process stops or starts in the middle of a phase.
    Paused {
        /// What the phase has changed since the last pause.
        changed: Vec<Changed>,
    },
    /// The last line.
    Closed(Closing),
}

impl Record {
    /// What this line says to the model, unless it is the opening or a result.
    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Message { message, .. }
            | Self::Instructions { message, .. }
            | Self::Branch { message, .. }
            | Self::Planning { message, .. }
            | Self::JobEnded { message, .. }
            | Self::Merged { message, .. }
            | Self::StartedOver { message, .. }
            | Self::Challenge { message } => Some(message),
            Self::Check { failure, .. } | Self::Commit { failure, .. } => failure.as_ref(),
            Self::Begun { message } => message.as_ref(),
            // A message that is blocked has no objection sent in its place.
            Self::Hooks {
                event,
                blocks,
                message,
            } => message
                .as_ref()
                .filter(|_| !blocks || *event == HookEvent::Stop),
            _ => None,
        }
    }
}

/// Everything that a conversation starts with, so that its log can be read alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    /// What it is for.
    pub purpose: Purpose,
    /// Its model and policy.
    pub settings: Settings,
    /// What it takes over from its parent.
    pub inherited: Inheritance,
    /// What the model may call.
    pub tools: Vec<ToolSpec>,
    /// The system prompt, and what follows it.
    pub messages: Vec<Message>,
    /// The instruction files that those hold.
    pub instructions: Vec<String>,
    /// The git branch that they name.
    pub branch: Option<String>,
    /// What earlier attempts wrote in its handoff file.
    pub handoff: Option<String>,
}

/// A call's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultRecord {
    /// What the model is shown.
    pub result: ToolResult,
    /// The hash of the file in `outputs/`.
    pub stored: String,
    /// Whether the line leaves out the result's text, because that file is exactly it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub text_is_stored: bool,
    /// A hash that is equal for two identical calls with identical results, timings aside.
    #[serde(default)]
    pub fingerprint: Option<String>,
    /// What the call does to the run. It is part of this line, so a kill leaves both or neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// Why a hook ends the work with this reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub halt: Option<String>,
    /// For a call that failed: whether it was cut off. Logs from before this field lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_interrupted: Option<bool>,
}

/// How a conversation ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closing {
    /// What it achieved.
    pub outcome: Outcome,
    /// What is added to its handoff file.
    pub handoff: String,
    /// What it has changed since the last pause.
    pub changed: Vec<Changed>,
    /// Whether snapshots failed, so that `changed` may lack files.
    #[serde(default)]
    pub is_incomplete: bool,
    /// The hints in all that its phase has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
    /// Why the runtime stopped it, if a fresh subagent would do no better.
    #[serde(default)]
    pub halt: Option<String>,
}

/// What a parent learns when a conversation has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Joined {
    /// The conversation.
    pub id: ConversationId,
    /// The hash of its log's last line.
    pub hash: String,
    /// What it achieved.
    pub outcome: Outcome,
    /// The name of its handoff file.
    pub handoff_name: String,
    /// The whole of that file.
    pub handoff: String,
    /// Why its job must stop, if it must.
    pub stop: Option<Stop>,
    /// What it did, with its own subagents.
    pub work: Work,
    /// What it used up and learned.
    pub inherited: Inheritance,
    /// The hints in all that its phase has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
    /// What it found, if it is a reviewer.
    #[serde(default, skip_serializing_if = "Review::is_empty")]
    pub review: Review,
    /// What it said, if it is an advocate or a critic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
}

/// Why a job stops although its last phase could be resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// Its checks or its commit kept failing.
    ChecksFailed,
    /// The model kept repeating itself, in this way.
    Stuck(String),
    /// The runtime or a hook stopped it, for this reason.
    Halted(String),
    /// It never began, since the phases that it waited for left nothing to build on.
    NotBegun,
    /// It was to review, which a model whose calls are constrained is not asked to do.
    Constrained,
}

/// What the runtime saw a conversation or a phase do, whatever the model says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// What it cost.
    pub tally: Tally,
    /// The files that it changed, by path.
    pub changed: BTreeMap<String, Changed>,
    /// Whether that may lack files.
    pub is_incomplete: bool,
    /// The files that it read, as its tools name them. A phase in the checkout lists none.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub read: BTreeSet<String>,
    /// What the sandbox denied it.
    pub denied: BTreeSet<String>,
    /// Its commit, once that has been made or found needless.
    pub commit: Option<Committed>,
}

/// A phase's commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Committed {
    /// Its subject. Nothing, if there was nothing to commit.
    pub message: Option<String>,
    /// The files that were left out, because they had changes from before the run.
    pub left: Vec<String>,
}

impl Work {
    /// Adds what was done after this.
    pub(crate) fn add(&mut self, later: &Self) {
        self.tally += later.tally;

        self.add_changes(later.changed.values().cloned());
        self.is_incomplete |= later.is_incomplete;
        self.read.extend(later.read.iter().cloned());
        self.denied.extend(later.denied.iter().cloned());
        if later.commit.is_some() {
            self.commit = later.commit.clone();
        }
    }

    pub(crate) fn add_changes(&mut self, changes: impl IntoIterator<Item = Changed>) {
        for change in changes {
            let known = self.changed.entry(change.path.clone());
            let known = known.or_insert(change.clone());
            known.after = change.after;
            known.is_shared |= change.is_shared;
        }
    }

    /// Without the files that it made and removed again.
    pub(crate) fn net_changes(&self) -> impl Iterator<Item = &Changed> {
        self.changed
            .values()
            .filter(|change| change.before.is_some() || change.after.is_some())
    }
}

/// A conversation's model and policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The version of the code that makes the policy's decisions.
    pub policy_version: u32,
    /// The policy.
    pub policy: Policy,
    /// The model.
    pub model: ModelInfo,
}

/// Who decided on an edit. Only the policy's can be derived again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The context policy.
    Policy,
    /// A server's refusal.
    Server,
    /// The user.
    User,
}

/// What a call does to the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It pins these results (true), or unpins them.
    Pins(Vec<(ResultId, bool)>),
    /// It adds this to the handoff file.
    Checkpoint(String),
    /// It adds this to the reviewer's verdict.
    Review(Review),
    /// It gives this opinion on which phases are independent.
    Opinion(Opinion),
    /// It asks for what the phase has changed to be put back.
    StartOver,
    /// It asks for the MCP tools with these names.
    LoadTools(Vec<String>),
    /// It ends the subagent, if the checks agree.
    Finish(Finish),
    /// The sandbox denied it this.
    Denied(String),
    /// A rule, a hook, the mode or the user kept it from running.
    Refused,
}

/// A file that a subagent changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changed {
    /// From the git root.
    pub path: String,
    /// The hash of its content before, if it was there.
    pub before: Option<Digest>,
    /// The hash of its content after, if it is there.
    pub after: Option<Digest>,
    /// Whether somebody else changed it meanwhile too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}
