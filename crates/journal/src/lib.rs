//! The run folder, and other agents' transcripts.
//!
//! A [`RunFolder`] holds append-only, hash-chained [`Log`]s: one for the run, and one for each of
//! its conversations. Beside them are the full outputs and the handoff files. A log takes any
//! record type, so this crate knows neither providers nor the loop. [`pieces`] store requests in
//! little room.

#![warn(missing_docs)]

mod files;
mod folder;
mod log;
pub mod pieces;
mod store;
pub mod transcript;

use std::path::{Path, PathBuf};

pub use files::{read_json, read_text};
pub use folder::{Meta, RunFolder, Wait};
pub use log::{ConversationId, Heartbeat, Line, Log, Reader};
pub use store::{Listing, Store, Unreadable};

/// The version of the run folder's layout and of the records in its log.
pub const FORMAT_VERSION: u32 = 2;

/// Why a run's folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read or written.
    #[error("{}: {cause}", .path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A file does not hold what it should, and is left as it is.
    #[error("{} is damaged: {problem}", .path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A line of a log or a transcript does not hold what it should.
    #[error("{}, line {line}: {problem}", .path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// The request cannot be met, and nothing was changed.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// The error for a file that does not hold what it should.
    pub fn invalid(path: &Path, problem: impl ToString) -> Self {
        Self::Invalid {
            path: path.into(),
            problem: problem.to_string(),
        }
    }
}

/// The outcome of anything that can fail here.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for std::io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            path: path.into(),
            cause,
        })
    }
}
