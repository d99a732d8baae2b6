//! Finds where two runs first part.

use coppice_journal::{ConversationId, Reader};
use serde::Deserialize;
use serde_json::Value;

use super::StoredRun;
use crate::{Result, logs::restore_text, record::ResultRecord};

/// The first line in which two runs differ.
#[derive(Debug)]
pub struct Divergence {
    /// The log that holds it.
    pub log: String,
    /// Its number there, from 1.
    pub line: usize,
    /// The first run's record. Nothing, if its log has ended.
    pub ours: Option<Value>,
    /// The second run's.
    pub theirs: Option<Value>,
}

impl StoredRun {
    /// How many requests two runs have in common, and where they then part, if they do.
    pub fn compare(&self, other: &Self) -> Result<(usize, Option<Divergence>)> {
        let mut requests = 0;
        let divergence = self.compare_logs(other, &ConversationId::default(), &mut requests)?;
        Ok((requests, divergence))
    }

    fn compare_logs(
        &self,
        other: &Self,
        id: &ConversationId,
        requests: &mut usize,
    ) -> Result<Option<Divergence>> {
        let log = id.log_name();
        let mut our_lines = Reader::open(&self.logs().join(&log))?;
        let mut their_lines = Reader::open(&other.logs().join(&log))?;
        let mut started = 0;
        for line in 1.. {
            let ours = our_lines.read::<Value>()?.map(|line| line.record);
            let theirs = their_lines.read::<Value>()?.map(|line| line.record);
            if ours != theirs {
                let ours = ours.map(|record| self.with_text(record));
                let theirs = theirs.map(|record| other.with_text(record));
                return Ok(Some(Divergence {
                    log,
                    line,
                    ours,
                    theirs,
                }));
            }
            let Some(record) = ours else { break };
            *requests += usize::from(record.get("request").is_some());
            let children = record
                .get("started")
                .map_or(0, |start| start["ids"].as_array().map_or(1, Vec::len));
            for _ in 0..children {
                started += 1;
                if let Some(divergence) = self.compare_logs(other, &id.child(started), requests)? {
                    return Ok(Some(divergence));
                }
            }
        }
        Ok(None)
    }

    /// A record with the text that its line leaves out, which says more than a hash.
    fn with_text(&self, mut record: Value) -> Value {
        if let Ok(mut result) = ResultRecord::deserialize(&record["result"])
            && restore_text(&self.folder, &mut result).is_ok()
        {
            record["result"]["result"]["text"] = result.result.text.into();
        }
        record
    }
}
