//! Checks that a run's folder is whole, and says what was sent.

use std::ops::ControlFlow;

use coppice_context::{Decision, POLICY_VERSION};

use super::{StoredRun, Visit};
use crate::{
    Error, Result,
    logs::stored_output,
    record::{Cause, Record},
};

/// What was checked.
#[derive(Debug)]
pub struct Verified {
    /// The lines of all the logs.
    pub records: usize,
    /// The requests among them.
    pub requests: usize,
    /// False if part of the run was made by another version of the policy, whose decisions are then
    /// taken as logged.
    pub decisions_derived: bool,
}

impl StoredRun {
    /// Checks the hash chains, every request, every decision of the policy, the outputs and the
    /// handoff files.
    pub fn verify(&self) -> Result<Verified> {
        let mut decisions_derived = true;
        let walked = self.walk_all(&mut |visit| {
            let is_our_policy = visit.state.settings.policy_version == POLICY_VERSION;
            decisions_derived &= is_our_policy;
            match (visit.record, visit.request) {
                (Record::Request { hash, .. }, Some((number, body)))
                    if crate::hash(body) != *hash =>
                {
                    let problem =
                        format!("request {number} does not rebuild to the bytes that were sent");
                    return Err(visit.lines.damaged(problem).into());
                }
                // One whose text is only there has been read already.
                (Record::Result(record), _) if !record.text_is_stored => {
                    drop(stored_output(&self.folder, record)?)
                }
                _ if is_our_policy && !policy_agrees(&visit) => {
                    return Err(visit
                        .lines
                        .damaged("the policy would have decided otherwise")
                        .into());
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let meta = self.folder.meta()?;
        // Converted logs have other lines, and were counted before they were converted.
        if meta.format == coppice_journal::FORMAT_VERSION && walked.tally.records < meta.records {
            return Err(Error::Altered(format!(
                "a log ends early: the last of {} lines",
                meta.records
            )));
        }
        // A killed run may not have got to writing its last handoff.
        for (name, text) in walked.handoffs.iter().filter(|_| meta.exit.is_some()) {
            let stored = self
                .folder
                .stored(name)
                .and_then(|path| std::fs::read_to_string(path).ok());
            if stored.as_ref() != Some(text) {
                return Err(Error::Altered(name.clone()));
            }
        }
        Ok(Verified {
            records: walked.tally.records,
            requests: walked.tally.requests,
            decisions_derived,
        })
    }
}

/// Whether the policy, asked afresh, makes the decision that the record holds.
fn policy_agrees(visit: &Visit) -> bool {
    let expected = match visit.record {
        Record::Edit {
            cause: Cause::Policy,
            edit,
        } => Decision::Edit(edit.clone()),
        Record::Request {
            summarizes: None, ..
        } => Decision::Ready,
        Record::Request {
            summarizes: Some(entries),
            ..
        } => Decision::Summarize(entries.clone()),
        _ => return true,
    };
    visit.state.context.decide() == expected
}
