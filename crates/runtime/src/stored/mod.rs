//! Reads a run back, with no model and no tools.

mod compare;
mod past;
mod retrospect;
mod status;
mod verify;
mod walk;

use std::path::Path;

use coppice_journal::RunFolder;
use tempfile::TempDir;

pub use compare::Divergence;
pub use past::Past;
pub use retrospect::{Retrospect, StoredAttempt, StoredPhase};
pub use status::{CallOutcome, ConversationStatus, Liveness, RunStatus};
pub use verify::Verified;
pub use walk::Visit;

use crate::{Result, format1};

/// A run's folder, open for reading. Nothing in the folder is ever changed.
pub struct StoredRun {
    folder: RunFolder,
    /// The logs in today's format, where the folder's own are in an older one.
    converted: Option<TempDir>,
}

impl StoredRun {
    /// Opens a run of any released format.
    pub fn open(folder: &RunFolder) -> Result<Self> {
        Ok(Self {
            folder: folder.clone(),
            converted: format1::convert_aside(folder)?,
        })
    }

    fn logs(&self) -> &Path {
        self.converted
            .as_ref()
            .map_or(self.folder.path(), TempDir::path)
    }
}
