//! What can go wrong, in types that a front end can word for its own users.

use std::{fmt, io, path::PathBuf};

use coppice_workspace::snapshot::Direction;

/// The outcome of anything that can fail here.
pub type Result<T> = std::result::Result<T, Error>;

/// Why something could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request or the configuration is wrong, and nothing was run.
    #[error(transparent)]
    Usage(#[from] UsageError),
    /// A run's folder cannot be read or written.
    #[error(transparent)]
    Journal(#[from] coppice_journal::Error),
    /// The model's server failed.
    #[error(transparent)]
    Provider(#[from] coppice_provider::Fault),
    /// Another file cannot be read or written.
    #[error("{what}: {cause}")]
    Io {
        /// What was being done, or to which file.
        what: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A log's records do not fit together.
    #[error("the history is inconsistent: {0}")]
    Inconsistent(String),
    /// A file of a run's folder is not what the log says.
    #[error("{0} is missing or was changed")]
    Altered(String),
    /// The window is full, and the summary that would make room failed in this way.
    #[error("the request for a summary {0}")]
    Summary(String),
    /// The conversation has no result or handoff with this name.
    #[error("there is no `{0}` in this conversation")]
    UnknownResult(String),
    /// The model was asked for a handoff, and its turn ended like this instead.
    #[error("no handoff was written: {0}")]
    NoHandoff(crate::Ending),
    /// The model was asked to call a tool, and said this instead.
    #[error("the model did not call the tool; it said: {0}")]
    NoCall(String),
    /// An MCP server gave no token, for this reason.
    #[error("the sign-in failed: {0}")]
    SignIn(String),
    /// A git command failed, with these words.
    #[error("{0}")]
    Git(String),
    /// The turn or phase with this name has no end to go back from.
    #[error("\"{0}\" is still under way, or its run was killed and is gone")]
    UndoUnfinished(String),
    /// Undo would destroy later changes, so it did nothing.
    #[error(
        "nothing was {} of \"{name}\", since somebody else has changed these too: {}",
        if *.direction == Direction::Undo { "undone" } else { "redone" },
        .files.join(", ")
    )]
    UndoConflict {
        /// The turn or phase.
        name: String,
        /// Whether it was an undo or a redo.
        direction: Direction,
        /// The files that have changed since.
        files: Vec<String>,
    },
    /// Another error, whose message held a secret. This is that message, masked.
    #[error("{0}")]
    Masked(String),
    /// The session has ended, or its task has crashed.
    #[error("the session has ended")]
    Closed,
}

impl Error {
    pub(crate) fn git(error: io::Error) -> Self {
        Self::Git(error.to_string())
    }

    /// Whether it is the user's to mend, and nothing was changed.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Usage(_) | Self::Journal(coppice_journal::Error::Refused(_))
        )
    }
}

impl From<coppice_context::HistoryError> for Error {
    fn from(error: coppice_context::HistoryError) -> Self {
        Self::Inconsistent(error.to_string())
    }
}

/// Names what an I/O error is about.
pub(crate) trait IoContext<T> {
    fn about(self, what: impl fmt::Display) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn about(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::Io {
            what: what.to_string(),
            cause,
        })
    }
}

/// A request or a configuration that cannot be followed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UsageError {
    /// A setting, a file or a path is wrong, as this says.
    #[error("{0}")]
    Invalid(String),
    /// No model is configured.
    #[error("no model is set")]
    NoModel,
    /// The model's provider needs a key. This says where it is looked for.
    #[error("{0}")]
    NoKey(String),
    /// A cost limit was set for this model, whose price is unknown.
    #[error("the price of {0} is unknown")]
    UnknownPrice(String),
    /// A cost limit was set, and the price of this model for subagents is unknown.
    #[error("the price of {0} is unknown")]
    UnknownSubagentPrice(String),
    /// Constrained calls were asked for on an API that has none.
    #[error("constrained tool calls need the chat API")]
    CannotConstrain,
    /// To write in this workspace would be to write all over the home folder.
    #[error("{} holds your whole home folder", .0.display())]
    HomeFolder(PathBuf),
    /// Commands cannot be confined, for this reason, and nobody can be asked.
    #[error("there is no sandbox on this machine ({0})")]
    NoSandbox(String),
    /// The run's address must be given again.
    #[error("this run's address was not saved, since it may hold a password")]
    AddressWithheld,
    /// The user's key would go to this address, which they never gave.
    #[error("the address {0} came with the run, so your key is not sent there")]
    ForeignAddress(String),
    /// Files that finished phases changed are as they were before the run.
    #[error("{} lacks the work of the finished phases: {}", .root.display(), crate::handoff::listed(.files))]
    MissingWork {
        /// The workspace.
        root: PathBuf,
        /// The files.
        files: Vec<String>,
    },
    /// One of the checks for every phase is empty.
    #[error("a check is empty, and an empty check would always pass")]
    EmptyCheck,
    /// The plan has no phase with this name.
    #[error("the plan has no phase `{0}`")]
    UnknownPhase(String),
    /// Commits were asked for in this folder, which is in no repository.
    #[error("committing needs a git repository, and {} is not in one", .0.display())]
    NoRepository(PathBuf),
    /// Commits were asked for in a read-only sandbox.
    #[error("nothing can be committed in a read-only sandbox")]
    ReadOnlyCommit,
    /// Phases are to run side by side, and cannot be kept apart.
    #[error(
        "phases can run side by side only in a git repository, with the sandbox set to `workspace`"
    )]
    CannotIsolate,
    /// This mode was asked for in an unattended run.
    #[error("the {0} mode needs a conversation")]
    NeedsConversation(crate::WorkMode),
    /// A message was sent to the run with this name, which no process is writing.
    #[error("the run {0} is not under way")]
    NotRunning(String),
    /// The run has no job to go on with.
    #[error("this run was stopped before it began")]
    NeverBegan,
    /// The run's files cannot be set up again or compared.
    #[error("this run did not begin at a git commit, and this command needs one to start from")]
    NoStartingCommit,
    /// Single hosts or ports were allowed, which takes a sandbox that supervises commands.
    #[error("this machine's sandbox cannot allow single hosts or ports")]
    NoSingleHosts,
    /// Commits are to be made and signed, and git said this when it tried to sign one.
    #[error("git is set to sign commits, and cannot: {0}")]
    CannotSign(String),
    /// No turn or phase has changed a file.
    #[error("there is nothing to undo")]
    NothingToUndo,
    /// Nothing has been undone.
    #[error("there is nothing to redo")]
    NothingToRedo,
}

pub(crate) fn invalid<T>(why: impl fmt::Display) -> Result<T> {
    Err(UsageError::Invalid(why.to_string()).into())
}

/// Something that the user should know, and that stops nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// A project's file sets what it may not.
    #[error("{} is not trusted, so these are ignored: {}.", .path.display(), .keys.join(", "))]
    Untrusted {
        /// The file.
        path: PathBuf,
        /// The settings that were ignored.
        keys: Vec<String>,
    },
    /// A file that the work can do without cannot be read. This names it, and says why.
    #[error("{0}. The file is ignored.")]
    Unread(String),
    /// A run cannot be read. This names its file, and says why.
    #[error("{0}. That run is left out, and left as it is.")]
    UnreadableRun(String),
    /// Runs were deleted while others could not be read.
    #[error(
        "The undo history and all caches are kept, since a run that cannot be read may need them."
    )]
    ChangesetsKept,
    /// A run in a folder that the user named could not be entered in the register, for this reason.
    #[error(
        "This run will not be listed, and a resume will treat it as one from another machine: {0}."
    )]
    NotRegistered(String),
    /// Another agent's set-up has these parts, which have no effect here.
    #[error("Coppice does not support these parts of your set-up: {0}.")]
    Unsupported(String),
    /// This model's window had to be guessed.
    #[error("The window of {0} is unknown, so {window} tokens are assumed.", window = crate::config::DEFAULT_WINDOW)]
    UnknownWindow(String),
    /// An earlier run has found that this model needs its calls constrained.
    #[error(
        "{0} could not make tool calls by itself in an earlier run, so its calls are constrained."
    )]
    Constrained(String),
    /// A rule forbids this command, which would run the project's tests around a plan.
    #[error("A rule keeps `{0}` from running, so the plan is not held to the project's tests.")]
    TestsDenied(String),
    /// These rules cover too much for the sandbox to hold commands to all of it.
    #[error(
        "These rules hold for the file tools, but commands are not kept from all that they cover: {0}."
    )]
    PartlyHeld(String),
    /// This protected glob may be misspelled.
    #[error("The protected glob `{0}` matches no file now, so it only forbids new ones.")]
    GlobMatchesNothing(String),
    /// A run of an older format was opened for writing.
    #[error("This run was upgraded to the present format, which older versions cannot open.")]
    Upgraded,
}
