//! What a front end sends to a session, and what it gets back.

mod sink;

use std::{path::PathBuf, sync::Arc};

use coppice_context::{Edit, ResultId};
use coppice_journal::ConversationId;
use coppice_plan::Status;
use coppice_provider::Usage;
use coppice_sandbox::Denial;
use coppice_tools::Question;
use serde::{Deserialize, Serialize};

use crate::{Ending, Overview, PhaseReport, Result, ReviewRequest, Selection, Spend, Undone};
pub(crate) use sink::EventSink;

/// Something for a session to do.
///
/// `Steer`, `Answer`, `Reply`, `SetMode` and `Cancel` act at once. Every other operation waits its
/// turn, and ends with one [`Event::Idle`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operation {
    /// The user's message, which the model then answers.
    Prompt {
        /// What they said.
        text: String,
        /// Files and folders to show with it. The user chose them, so the sandbox does not apply.
        /// `#L10-20` after a file chooses lines.
        attachments: Vec<String>,
    },
    /// Runs the user's own command outside the sandbox, and shows it to the model.
    Command(String),
    /// Runs a plan from within the conversation. One that has stopped goes on where it was.
    RunPlan {
        /// The plan's file, from the working folder. Without one, it is the plan in the model's
        /// last reply, or else the plan that has stopped.
        file: Option<PathBuf>,
        /// What to run of it.
        selection: Selection,
    },
    /// Has a fresh conversation review changes, and tells the model what it found.
    Review(ReviewRequest),
    /// Shows the model a stored result or handoff again.
    Recall(String),
    /// Keeps a result, recalling it first if it was pruned.
    Pin(ResultId),
    /// Lets a pinned result go.
    Unpin(ResultId),
    /// Prunes one result, or all that are stale.
    Prune(Option<ResultId>),
    /// Has the model write a handoff, and goes on from it in a fresh context.
    HandOff,
    /// Makes room: by pruning, or by a handoff if that leaves over a quarter of the window full.
    /// With a text that says what to keep, it is always a handoff.
    Compact(String),
    /// Goes back to before one of [`Overview::messages`].
    Rewind {
        /// Its number.
        message: usize,
        /// Whether the changes to files since then are undone too.
        with_files: bool,
    },
    /// Gives what the last turn or phase changed.
    Diff {
        /// Whether to give what all of them changed.
        of_whole_run: bool,
    },
    /// Says what an undo would do, if that is not to take back the last turn or phase.
    PreviewUndo,
    /// Puts back the last turn or phase that changed anything, and tells the model.
    Undo,
    /// Takes back the last undo, and tells the model.
    Redo,
    /// Goes on with another model.
    ChangeModel(String),
    /// A message that joins the turn in hand at its next step, which [`Event::Steered`] confirms.
    /// If the turn ends first, it is dropped.
    Steer {
        /// What the user said.
        text: String,
        /// The message's attachments, in the form that [`Self::Prompt`] takes.
        attachments: Vec<String>,
    },
    /// Answers an [`Event::Permission`].
    Answer {
        /// The call that was asked about.
        call: ResultId,
        /// The user's decision.
        approval: Approval,
    },
    /// Answers an [`Event::Question`].
    Reply {
        /// The call that asked.
        call: ResultId,
        /// What the user says, if anything.
        text: Option<String>,
    },
    /// Changes the mode from the next call on.
    SetMode(WorkMode),
    /// Stops the work in hand at once. Nothing is lost.
    Cancel,
}

/// How freely the model works in the user's conversation.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum WorkMode {
    /// Whatever the sandbox allows is done unasked.
    #[default]
    Auto,
    /// The user is asked before each edit and each command.
    Ask,
    /// The model can only read, and writes a plan.
    Plan,
}

impl WorkMode {
    /// Every mode, in the order in which a front end offers them.
    pub const ALL: [Self; 3] = [Self::Auto, Self::Ask, Self::Plan];

    /// What it means, in a sentence for the user.
    pub fn description(self) -> &'static str {
        match self {
            Self::Auto => "Edits and commands run within the sandbox, without a question.",
            Self::Ask => "You are asked before each edit and each command.",
            Self::Plan => "The model can only read, and writes a plan that /exec runs.",
        }
    }
}

/// The user's decision on a call that they were asked about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approval {
    /// The denial stands.
    No,
    /// Run it again with what it lacked.
    Once,
    /// Run the command again with what it lacked, and allow that for the rest of the session: a
    /// host or a port for every command, and anything else for this one.
    Always,
    /// Where a host or a port was denied, run it again with the whole network.
    WholeNetwork,
}

/// Asks whether to run a call, or to run a denied one again with more allowed.
#[derive(Clone, Debug)]
pub struct PermissionRequest {
    /// The call, by the id that its result will have.
    pub call: ResultId,
    /// The call in a few words, or a command in full, since every line of it would run.
    pub subject: String,
    /// What was denied, and what would allow it.
    pub denial: Denial,
    /// What the call would do, where its subject does not say.
    pub preview: Option<Preview>,
}

/// What a call would do.
#[derive(Clone, Debug)]
pub enum Preview {
    /// The hunks of a unified diff.
    Diff(String),
    /// Its arguments, as JSON.
    Arguments(String),
}

/// What an operation came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Response {
    /// The turn or job ended like this. An operation with nothing to tell is [`Ending::Done`].
    Ended(Ending),
    /// There was nothing to prune.
    NothingToPrune,
    /// Pruning has made room.
    Compacted {
        /// The tokens in the context before pruning.
        before: usize,
        /// The tokens in the context after pruning.
        after: usize,
    },
    /// The conversation is back where it was before this message.
    Rewound(String),
    /// The conversation goes on from this handoff file.
    HandedOff(PathBuf),
    /// The last turn or phase and its changes, if it made any.
    Diff(Option<String>),
    /// What a person should know before an undo, if anything.
    UndoPreview(Option<String>),
    /// What was put back.
    Undone(Undone),
}

/// Something that has happened. Those that can be serialized are the JSON events of `docs/ci.md`.
#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A subagent starts.
    Started {
        /// Its phase, or its question.
        title: String,
        /// From 1.
        attempt: usize,
        /// False for one that the `task` tool started.
        is_phase: bool,
        /// Its conversation.
        conversation: ConversationId,
    },
    /// A subagent ends.
    Ended {
        /// The title that the subagent started with.
        title: String,
        /// How it ended.
        status: Status,
        /// What it said.
        summary: String,
        /// The name of its handoff file.
        handoff: String,
        /// Its conversation.
        conversation: ConversationId,
    },
    /// A request is about to be sent.
    Request {
        /// Its place among the run's requests, in the order of sending.
        number: usize,
        /// Whether it asks for a summary.
        is_summary: bool,
        /// The conversation that makes it.
        conversation: ConversationId,
    },
    /// The request failed and will be sent again. Its text so far is void.
    Retry {
        /// What went wrong.
        reason: String,
        /// How many seconds it is until then.
        wait_s: f64,
    },
    /// A reply is complete.
    Reply {
        /// All of its text.
        text: String,
        /// What the server counted.
        usage: Option<Usage>,
        /// What the whole run has spent, with this reply.
        spend: Spend,
        /// The conversation that it belongs to.
        conversation: ConversationId,
    },
    /// A call is taken up. Every [`Event::Result`] has one before it.
    Call {
        /// The id that its result will have.
        id: ResultId,
        /// The tool.
        tool: String,
        /// The call in a few words.
        label: String,
        /// The call's arguments as the model wrote them.
        arguments: String,
        /// The call's arguments in the form that its tool takes.
        #[serde(skip)]
        normalized: String,
        /// False where the runtime answers by itself: a report, a task, a mistake or an
        /// interruption.
        #[serde(skip)]
        runs: bool,
        /// The conversation that makes it.
        conversation: ConversationId,
    },
    /// A call has its result.
    Result {
        /// The result's id.
        id: ResultId,
        /// The call in a few words.
        label: String,
        /// Whether it failed.
        failed: bool,
        /// What the model is shown.
        text: String,
        /// What it changed, as the hunks of a unified diff.
        diff: Option<String>,
        /// How a command ended, such as "643 passed" or "exit 1". Other calls have none.
        #[serde(skip)]
        verdict: Option<String>,
    },
    /// The context was edited.
    Context(Edit),
    /// The server is made to generate only valid calls from here on.
    Constrained {
        /// What showed the need.
        reason: String,
    },
    /// One of a phase's checks has run.
    Check {
        /// The check.
        command: String,
        /// What it printed, if it failed.
        failure: Option<String>,
    },
    /// A phase's commit was tried.
    Commit {
        /// Its message.
        message: String,
        /// How many files it holds.
        files: usize,
        /// What git printed, if it failed.
        failure: Option<String>,
    },
    /// Something that the user should know.
    Notice {
        /// In a sentence.
        text: String,
    },
    /// A piece of the reply that is arriving. Subagents of `task` send none, since they may speak
    /// at once.
    #[serde(skip)]
    Text(String),
    /// A piece of the model's thinking, as it arrives.
    #[serde(skip)]
    Thinking(String),
    /// A command is still running. This comes only in a conversation with a person.
    #[serde(skip)]
    Printed {
        /// Its call.
        id: ResultId,
        /// The last lines of its output so far.
        tail: String,
    },
    /// The phase with this title is not run, since the plan marks it as done.
    #[serde(skip)]
    Skipped(String),
    /// Phases of a plan are about to be worked on, and all of them stand like this.
    #[serde(skip)]
    Phases(Vec<PhaseReport>),
    /// An [`Operation::Steer`] has reached the model.
    #[serde(skip)]
    Steered(String),
    /// The session waits for an [`Operation::Answer`].
    #[serde(skip)]
    Permission(PermissionRequest),
    /// The session waits for an [`Operation::Reply`].
    #[serde(skip)]
    Question {
        /// The call that asks.
        call: ResultId,
        /// What the model wants to know.
        question: Question,
    },
    /// The session has changed the mode to this, to run a plan.
    #[serde(skip)]
    Mode(WorkMode),
    /// An operation has ended.
    #[serde(skip)]
    Idle {
        /// What it came to.
        response: Result<Response>,
        /// Where the run stands now.
        overview: Arc<Overview>,
    },
}
