//! Goes through the records of all of a run's conversations, in one order.

use std::{collections::BTreeMap, ops::ControlFlow};

use coppice_journal::{ConversationId, Reader};

use super::{
    StoredRun,
    retrospect::{Attempt, phases_of_job},
};
use crate::{
    ConversationState, Error, PhaseReport, ProjectTests, Result, ReviewReport,
    logs::{ConversationReader, restore_text},
    record::{Joined, Record, RunRecord, Tally, Work},
    state::RunState,
};

/// One record of a conversation.
pub struct Visit<'a> {
    /// The record.
    pub record: &'a Record,
    /// Its conversation just before it. For the opening record, that is just after it.
    pub state: &'a ConversationState,
    /// For a request: its number in the run, from 1, and its exact bytes.
    pub request: Option<(usize, &'a str)>,
    pub(super) lines: &'a Reader,
}

/// What is left when a whole run has been read.
pub(super) struct Walked {
    pub tally: Tally,
    /// What each handoff file must hold.
    pub handoffs: BTreeMap<String, String>,
    pub phases: Vec<(PhaseReport, Vec<Attempt>)>,
    pub reviews: Vec<(ReviewReport, Vec<ConversationId>)>,
    pub tests: Option<ProjectTests>,
}

impl StoredRun {
    /// Hands each record to `visit`, until it breaks off. Returns what the run, or that much of it,
    /// cost.
    ///
    /// The order is that of the work, except that subagents which ran side by side come one after
    /// the other.
    pub fn walk(&self, mut visit: impl FnMut(Visit) -> Result<ControlFlow<()>>) -> Result<Tally> {
        Ok(self.walk_all(&mut visit)?.tally)
    }

    /// The exact bytes of a request, counted from 1. If there is none, the error is how many there
    /// are.
    pub fn request(&self, wanted: usize) -> Result<std::result::Result<String, usize>> {
        let mut found = Err(0);
        self.walk(|visit| {
            match visit.request {
                Some((number, body)) if number == wanted => found = Ok(body.to_owned()),
                Some((number, _)) => found = Err(number),
                None => {}
            }
            Ok(if found.is_ok() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        Ok(found)
    }

    /// What each handoff file must hold.
    pub(crate) fn handoffs(&self) -> Result<BTreeMap<String, String>> {
        Ok(self
            .walk_all(&mut |_| Ok(ControlFlow::Continue(())))?
            .handoffs)
    }

    pub(super) fn walk_all(&self, visit: Visitor) -> Result<Walked> {
        let mut walk = Walk {
            run: self,
            visit,
            is_over: false,
            requests: 0,
            ends: BTreeMap::new(),
            attempts: Vec::new(),
            reviewers: Vec::new(),
            walked: Walked {
                tally: Tally::default(),
                handoffs: BTreeMap::new(),
                phases: Vec::new(),
                reviews: Vec::new(),
                tests: None,
            },
        };
        walk.run_log()?;
        Ok(walk.walked)
    }
}

type Visitor<'a> = &'a mut dyn FnMut(Visit) -> Result<ControlFlow<()>>;

struct Walk<'a, 'b> {
    run: &'a StoredRun,
    visit: Visitor<'b>,
    is_over: bool,
    requests: usize,
    /// The conversations that have been read to their end and not joined: the last hash and the
    /// work of each.
    ends: BTreeMap<ConversationId, (String, Work)>,
    /// The subagents of the job in hand.
    attempts: Vec<Attempt>,
    reviewers: Vec<ConversationId>,
    walked: Walked,
}

/// A conversation that is being read.
struct Cursor {
    reader: ConversationReader,
    /// A record that has been read, and has to wait for a job's phases.
    waiting: Option<Record>,
}

impl Walk<'_, '_> {
    fn run_log(&mut self) -> Result<()> {
        let mut lines = Reader::open(&self.run.logs().join(ConversationId::default().log_name()))?;
        let mut state = RunState::default();
        // The user's conversation is read up to each job's end, and goes on after that job's
        // phases.
        let mut chat: Option<Cursor> = None;
        while let Some(line) = lines.read::<RunRecord>()?.filter(|_| !self.is_over) {
            match &line.record {
                RunRecord::Started { id, purpose } => {
                    self.attempts.extend(purpose.phase().map(|order| Attempt {
                        id: id.clone(),
                        phase: order.assignment.id,
                        label: purpose.label(),
                        handoff_name: purpose.handoff_name(),
                    }));
                    self.reviewers
                        .extend(purpose.is_review().then(|| id.clone()));
                    let mut cursor = self.open(id)?;
                    self.read_to_job_end(&mut cursor)?;
                    if purpose.is_chat() {
                        chat = Some(cursor);
                    } else {
                        self.finish(cursor)?;
                    }
                }
                RunRecord::JobEnded {} => {
                    if let Some(chat) = &mut chat {
                        self.read_to_job_end(chat)?;
                    }
                }
                RunRecord::Joined(joined) => {
                    if let Some(chat) = chat.take_if(|chat| chat.reader.state.id == joined.id) {
                        self.finish(chat)?;
                    }
                    self.check_join(joined)?;
                }
                RunRecord::Job { job, .. } if !job.revises => self.close_job(&state),
                RunRecord::Job { .. } if state.reviews.request.is_none() => {}
                RunRecord::Job { .. } | RunRecord::Review(_) => self.close_reviews(&state),
                RunRecord::Uncommitted { .. } | RunRecord::Tracks(_) => {}
            }
            state
                .apply(line.record)
                .map_err(|error| lines.damaged(error))?;
        }
        if let Some(chat) = chat {
            self.finish(chat)?;
        }
        self.close_job(&state);
        self.walked.tests = state.project_tests();
        self.walked.tally = state.tally;
        for (_, work) in self.ends.values() {
            self.walked.tally += work.tally;
        }
        Ok(())
    }

    fn close_job(&mut self, state: &RunState) {
        let attempts = std::mem::take(&mut self.attempts);
        let phases = phases_of_job(state, attempts, |id| Some(&self.ends.get(id)?.1));
        self.walked.phases.extend(phases);
        self.close_reviews(state);
    }

    fn close_reviews(&mut self, state: &RunState) {
        let reviewers = std::mem::take(&mut self.reviewers);
        let report = state.review_report().filter(|_| !reviewers.is_empty());
        self.walked.reviews.extend(report.map(|it| (it, reviewers)));
    }

    fn open(&mut self, id: &ConversationId) -> Result<Cursor> {
        let (reader, opening) = ConversationReader::open(self.run.logs(), id.clone())?;
        self.show(&reader, &opening)?;
        Ok(Cursor {
            reader,
            waiting: None,
        })
    }

    /// Reads on until the log ends, or its next record tells of a job's end.
    fn read_to_job_end(&mut self, cursor: &mut Cursor) -> Result<()> {
        if let Some(record) = cursor.waiting.take() {
            self.take(&mut cursor.reader, record)?;
        }
        while !self.is_over {
            match cursor.reader.read()? {
                None => break,
                Some(record @ Record::JobEnded { .. }) => {
                    cursor.waiting = Some(record);
                    break;
                }
                Some(record) => self.take(&mut cursor.reader, record)?,
            }
        }
        Ok(())
    }

    /// Reads the rest.
    fn finish(&mut self, mut cursor: Cursor) -> Result<()> {
        self.read_to_job_end(&mut cursor)?;
        while cursor.waiting.is_some() {
            self.read_to_job_end(&mut cursor)?;
        }
        let state = cursor.reader.state;
        if let Some(text) = state.handoff {
            self.walked
                .handoffs
                .insert(state.purpose.handoff_name(), text);
        }
        self.ends
            .insert(state.id, (cursor.reader.lines.head(), state.work));
        Ok(())
    }

    fn take(&mut self, reader: &mut ConversationReader, mut record: Record) -> Result<()> {
        if let Record::Result(record) = &mut record {
            restore_text(&self.run.folder, record)?;
        }
        reader.join_request(&record)?;
        self.show(reader, &record)?;
        match &record {
            Record::Started { ids } => {
                for (place, id) in ids.iter().enumerate() {
                    // Any other id could lead back to a log that is being read.
                    if *id
                        != reader
                            .state
                            .id
                            .child(reader.state.subagents.started + 1 + place)
                    {
                        return Err(reader
                            .lines
                            .damaged("this is not the id of its next subagent")
                            .into());
                    }
                    let cursor = self.open(id)?;
                    self.finish(cursor)?;
                }
            }
            Record::Joined(joined) => self.check_join(joined)?,
            _ => {}
        }
        reader.apply(record)
    }

    fn show(&mut self, reader: &ConversationReader, record: &Record) -> Result<()> {
        if self.is_over {
            return Ok(());
        }
        let body = reader.body(record);
        self.requests += usize::from(body.is_some());
        let request = body.map(|body| (self.requests, body));
        self.is_over = (self.visit)(Visit {
            record,
            state: &reader.state,
            request,
            lines: &reader.lines,
        })?
        .is_break();
        Ok(())
    }

    /// A parent vouches for the whole of a conversation's log by its last hash.
    fn check_join(&mut self, joined: &Joined) -> Result<()> {
        let end = self.ends.remove(&joined.id);
        if self.is_over || end.is_some_and(|(hash, _)| hash == joined.hash) {
            return Ok(());
        }
        Err(Error::Altered(format!(
            "the end of {}",
            joined.id.log_name()
        )))
    }
}
