//! When a phase's subagent worked, and what it changed. This lies beside the logs, which hold no
//! times and no file's content.

use coppice_journal::{ConversationId, RunFolder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Activity {
    /// The start and the end of each stretch of work.
    pub spans: Vec<(Timestamp, Timestamp)>,
    pub diff: String,
}

impl Activity {
    fn name(id: &ConversationId) -> String {
        format!("work-{id}.json")
    }

    /// It is empty where none was kept, as after a kill.
    pub fn read(folder: &RunFolder, id: &ConversationId) -> coppice_journal::Result<Self> {
        Ok(coppice_journal::read_json(&folder.path().join(Self::name(id)))?.unwrap_or_default())
    }

    /// It is only for people, so the run goes on if this fails.
    pub fn write(&self, folder: &RunFolder, id: &ConversationId) {
        if let Ok(json) = serde_json::to_vec(self) {
            folder.write(&Self::name(id), &json).ok();
        }
    }
}
