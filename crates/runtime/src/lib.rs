//! Coppice as a library.
//!
//! An [`Agent`] is a workspace with its [`Config`], a model and tools. It starts and resumes runs,
//! and gives a [`Session`] for each. A front end sends the session [`Operation`]s and receives
//! [`Event`]s, and that is all that a front end does. A run that has ended is found through
//! [`Runs`], read as a [`StoredRun`], and taken back through an [`UndoHistory`].
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! Inside, a run is a tree of conversations, each with a log of its own. A log's state is the fold
//! of its records, and a pure function of that state says what comes next. The drivers do it and
//! record the outcome, so a resumed run needs nothing but its logs.

#![warn(missing_docs)]

mod activity;
mod agent;
mod briefing;
mod changes;
mod check_files;
pub mod config;
mod constrained;
mod dispatch;
mod driver;
mod error;
mod format1;
mod handoff;
mod hints;
mod job;
mod logs;
mod net_change;
mod permissions;
mod protocol;
mod purpose;
pub mod record;
mod report;
mod review;
mod session;
mod state;
mod stored;
mod tracker;
mod transcript;

pub use agent::{
    Agent, AgentBuilder, Connection, Diagnosis, Export, Logins, RerunDifference, RerunOutcome,
    Runs, Setup, UndoHistory, Undone,
};
pub use changes::FileDiff;
pub use config::Config;
pub use coppice_context::{Kind, ResultId};
pub use coppice_journal::{ConversationId, Meta, RunFolder, Wait};
pub use coppice_provider as provider;
pub use coppice_sandbox::{Denial, Grant, HostPattern, Level, Limits, lock, run_as_helper};
pub use coppice_tools::{
    ChangesBy, Effects, Finding, Output, Question, Requirement, Review, ServerConfig, ServerStatus,
    Tool, ToolContext, ToolError, schema::nearest, todo_item,
};
pub use error::{Error, Result, UsageError, Warning};
pub use hints::{Hint, HintKind};
pub use job::{Job, JobKind, JobRequest, Selection, Share, read_plan, read_plan_text};
pub use net_change::{Commit, NetChange};
pub use permissions::{Hook, HookEvent, HookGroup};
pub use protocol::{Approval, Event, Operation, PermissionRequest, Preview, Response, WorkMode};
pub use report::{
    ContextUsage, Ending, Limit, Overview, PhaseReport, ProjectTests, Spend, local_time,
};
pub use review::{ReviewReport, ReviewRequest, ReviewState, ReviewTime};
pub use session::{Session, SessionSender};
pub use state::ConversationState;
pub use stored::{
    CallOutcome, ConversationStatus, Divergence, Liveness, Past, Retrospect, RunStatus,
    StoredAttempt, StoredPhase, StoredRun, Verified, Visit,
};

/// The text of a file in `prompts/`.
macro_rules! prompt {
    ($name:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../prompts/",
            $name,
            ".md"
        ))
        .trim_end()
    };
}
pub(crate) use prompt;

/// How the logs name a request body or an output.
pub(crate) fn hash(bytes: &str) -> String {
    blake3::hash(bytes.as_bytes()).to_hex()[..32].into()
}
