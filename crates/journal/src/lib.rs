//! The run folder, and other agents' transcripts.
//!
//! A [`RunFolder`] holds append-only, hash-chained [`Log`]s: one for the run, and one for each of
//! its conversations. Beside them are the full outputs and the handoff files. A log takes any
//! record type, so this crate knows neither providers nor the loop. [`pieces`] store requests in
//! little room.

mod folder;
mod log;
pub mod pieces;
mod store;
pub mod transcript;

use std::path::{Path, PathBuf};

pub use folder::{Meta, RunFolder};
pub use log::{ConversationId, Heartbeat, Line, Log, Reader};
pub use store::Store;

/// The version of the run folder's layout and of the records in its log.
pub const FORMAT_VERSION: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", .path.display())]
    Io {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{}, line {line}: {problem}", .path.display())]
    Damaged {
        path: PathBuf,
        line: usize,
        problem: String,
    },
    /// The request cannot be met, and nothing was changed.
    #[error("{0}")]
    Refused(String),
}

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
