//! The agent loop and the phase driver.
//!
//! A run is a list of [`Record`]s, and its [`State`] is their fold. A [`Session`] asks the state what comes next,
//! does it, and records the outcome, so a resumed run needs nothing but its log. A front end implements [`Front`]:
//! it is told [`Event`]s, and is asked for approvals and typed text.

mod audit;
mod briefing;
mod calls;
mod chat;
mod check_files;
mod constrained;
mod control;
mod event;
mod frame;
mod handoff;
mod moves;
mod phases;
mod record;
mod repetition;
mod report;
mod request;
mod rerun;
mod session;
mod state;
mod text_calls;
mod transcript;
mod tree;

pub use audit::{Audit, Verified, verify};
pub use event::{Approval, Event, Front};
pub use frame::Frame;
pub use record::{Cause, Changed, Effect, Finish, Job, JobKind, Purpose, Record, Settings, Summarize};
pub use report::{Ending, PhaseReport, Spend};
pub use rerun::{Difference, rerun};
pub use session::{Budget, Model, Parts, Session};
pub use state::State;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Journal(#[from] coppice_journal::Error),
    #[error(transparent)]
    Provider(#[from] coppice_provider::Fault),
    #[error("the history is inconsistent: {0}")]
    HistoryError(String),
    #[error("{0}")]
    Other(String),
}

impl From<coppice_context::HistoryError> for Error {
    fn from(misfit: coppice_context::HistoryError) -> Self {
        Self::HistoryError(misfit.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// The text of a file in `prompts/`.
macro_rules! prompt {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/prompts/", $name, ".md")).trim_end()
    };
}
pub(crate) use prompt;

/// How the log names a request body or an output.
pub fn hash(bytes: &str) -> String {
    blake3::hash(bytes.as_bytes()).to_hex()[..32].into()
}
