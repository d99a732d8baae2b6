//! A log together with its state. The log is written first, so the state is never ahead of it.
//!
//! Each record is masked here. Requests are made from the state alone, so they are masked too.

use std::{ops::Deref, path::Path, sync::Arc};

use coppice_context::ResultId;
use coppice_journal::{ConversationId, Log, Reader, RunFolder, pieces};
use coppice_workspace::{Masked, Secrets, Source};

use crate::{
    ConversationState, Error, Result,
    record::{Joined, Opening, Record, ResultRecord, RunRecord},
    state::RunState,
};

/// A shorter text stays in the log too, where it is easier to find.
const SHORTEST_LEFT_OUT: usize = 500;

/// The run's folder as the drivers hold it. Its ways of writing take the place of [`RunFolder`]'s,
/// so that no text gets there unmasked.
#[derive(Clone)]
pub(crate) struct MaskedFolder {
    folder: RunFolder,
    secrets: Arc<Secrets>,
}

impl MaskedFolder {
    pub fn new(folder: RunFolder, secrets: Arc<Secrets>) -> Self {
        Self { folder, secrets }
    }

    /// Stores a whole output. The caller masks it, since what the log holds is cut from it.
    pub fn set_output(&self, id: ResultId, text: Masked<&str>) -> Result<()> {
        Ok(self.folder.set_output(id, &text)?)
    }

    /// Masks a text, and replaces a file with it.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let text = self.secrets.mask(text.to_owned(), Source::Words);
        self.write_exact(name, text.as_bytes())
    }

    /// Writes what is free of secrets already and must not change: a copy of a text in a log, or a
    /// packed worktree.
    pub fn write_exact(&self, name: &str, bytes: &[u8]) -> Result<()> {
        Ok(self.folder.write(name, bytes)?)
    }
}

impl Deref for MaskedFolder {
    type Target = RunFolder;

    fn deref(&self) -> &RunFolder {
        &self.folder
    }
}

/// The run's own log, open for writing.
pub(crate) struct RunLog {
    pub log: Log,
    pub state: RunState,
    pub secrets: Arc<Secrets>,
}

impl RunLog {
    /// Goes on after the last whole line of a log that is locked. `logs` is the folder that holds
    /// it.
    pub fn resume(mut log: Log, logs: &Path, secrets: Arc<Secrets>) -> Result<Self> {
        let mut reader = Reader::open(&logs.join(ConversationId::default().log_name()))?;
        let mut state = RunState::default();
        while let Some(line) = reader.read()? {
            state
                .apply(line.record)
                .map_err(|error| reader.damaged(error))?;
        }
        log.continue_from(&reader)?;
        Ok(Self {
            log,
            state,
            secrets,
        })
    }

    pub fn record(&mut self, record: RunRecord) -> Result<()> {
        let record = self.secrets.mask(record, Source::Words).into_inner();
        self.log.append(&record)?;
        self.state.apply(record)
    }

    /// The id of the conversation that starts next.
    pub fn next_id(&self) -> ConversationId {
        ConversationId::default().child(self.state.started + 1)
    }
}

/// A conversation's log, open for writing.
pub(crate) struct ConversationLog {
    pub log: Log,
    pub state: ConversationState,
    /// The last request that was not for a summary.
    last_request: String,
    secrets: Arc<Secrets>,
}

impl ConversationLog {
    pub fn create(
        logs: &Path,
        id: ConversationId,
        opening: Opening,
        secrets: Arc<Secrets>,
    ) -> Result<Self> {
        let opening = secrets.mask(opening, Source::Words).into_inner();
        let mut log = Log::lock(&logs.join(id.log_name()))?;
        log.clear()?;
        log.append(&Record::Opened(opening.clone().into()))?;
        Ok(Self {
            log,
            state: ConversationState::open(id, opening)?,
            last_request: String::new(),
            secrets,
        })
    }

    /// Goes on after the last whole line.
    pub fn resume(folder: &MaskedFolder, id: ConversationId) -> Result<Self> {
        let mut log = Log::lock(&folder.path().join(id.log_name()))?;
        let (mut reader, _) = ConversationReader::open(folder.path(), id)?;
        while let Some(mut record) = reader.read()? {
            if let Record::Result(record) = &mut record
                && restore_text(folder, record).is_err()
            {
                // The work can go on without it, which `log verify` will report.
                record.result.text = "[this output was lost]".into();
                record.result.repeats.clear();
            }
            reader.join_request(&record)?;
            reader.apply(record)?;
        }
        log.continue_from(&reader.lines)?;
        Ok(Self {
            log,
            state: reader.state,
            last_request: reader.last_request,
            secrets: folder.secrets.clone(),
        })
    }

    pub fn record(&mut self, record: Record) -> Result<()> {
        let mut record = self.secrets.mask(record, Source::Words).into_inner();
        let mut left_out = String::new();
        if let Record::Result(ResultRecord {
            result,
            stored,
            text_is_stored,
            ..
        }) = &mut record
            && result.text.len() >= SHORTEST_LEFT_OUT
            && crate::hash(&result.text) == *stored
        {
            *text_is_stored = true;
            left_out = std::mem::take(&mut result.text);
        }
        self.log.append(&record)?;
        if let Record::Result(ResultRecord {
            result,
            text_is_stored: true,
            ..
        }) = &mut record
        {
            result.text = left_out;
        }
        self.state.apply(record)
    }

    /// Logs a request's bytes. `summarizes` holds the entries that a request for a summary is
    /// about.
    pub fn record_request(&mut self, body: &str, summarizes: Option<Vec<usize>>) -> Result<()> {
        let is_summary = summarizes.is_some();
        let pieces = pieces::split(&self.last_request, body);
        self.record(Record::Request {
            hash: crate::hash(body),
            pieces,
            summarizes,
        })?;
        if !is_summary {
            body.clone_into(&mut self.last_request);
        }
        Ok(())
    }

    /// The id of the subagent that starts this many places after the next.
    pub fn child_id(&self, places: usize) -> ConversationId {
        self.state
            .id
            .child(self.state.subagents.started + 1 + places)
    }

    /// What the parent is to record, once this conversation has ended.
    pub fn joined(&self) -> Result<Box<Joined>> {
        self.state.joined(self.log.head()).map(Box::new)
    }
}

/// Reads a conversation's log, and folds it.
pub(crate) struct ConversationReader {
    pub lines: Reader,
    pub state: ConversationState,
    last_request: String,
    last_summary_request: String,
}

impl ConversationReader {
    /// Reads the first line, which is returned too.
    pub fn open(logs: &Path, id: ConversationId) -> Result<(Self, Record)> {
        let mut lines = Reader::open(&logs.join(id.log_name()))?;
        let Some(Record::Opened(opening)) = lines.read()?.map(|line| line.record) else {
            return Err(lines.damaged("the log lacks its opening").into());
        };
        let state = ConversationState::open(id, (*opening).clone())
            .map_err(|error| lines.damaged(error))?;
        let reader = Self {
            lines,
            state,
            last_request: String::new(),
            last_summary_request: String::new(),
        };
        Ok((reader, Record::Opened(opening)))
    }

    pub fn read(&mut self) -> Result<Option<Record>> {
        Ok(self.lines.read()?.map(|line| line.record))
    }

    /// Joins a request's bytes, for [`Self::body`]. It must be called for each request in turn.
    pub fn join_request(&mut self, record: &Record) -> Result<()> {
        let Record::Request {
            pieces, summarizes, ..
        } = record
        else {
            return Ok(());
        };
        let body = pieces::join(&self.last_request, pieces);
        let body = body.ok_or_else(|| {
            self.lines
                .damaged("this request does not rebuild from the one before it")
        })?;
        match summarizes {
            Some(_) => self.last_summary_request = body,
            None => self.last_request = body,
        }
        Ok(())
    }

    /// The bytes of the request that was joined last, if that is this record.
    pub fn body(&self, record: &Record) -> Option<&str> {
        match record {
            Record::Request {
                summarizes: Some(_),
                ..
            } => Some(&self.last_summary_request),
            Record::Request {
                summarizes: None, ..
            } => Some(&self.last_request),
            _ => None,
        }
    }

    pub fn apply(&mut self, record: Record) -> Result<()> {
        Ok(self
            .state
            .apply(record)
            .map_err(|error| self.lines.damaged(error))?)
    }
}

/// A result's whole output, checked against the log.
pub(crate) fn stored_output(folder: &RunFolder, record: &ResultRecord) -> Result<String> {
    let id = record.result.id;
    let text = folder
        .stored(&id.to_string())
        .and_then(|path| std::fs::read_to_string(path).ok());
    text.filter(|text| crate::hash(text) == record.stored)
        .ok_or_else(|| Error::Altered(format!("outputs/{id}.txt")))
}

/// Puts back the text that a result's line leaves out.
pub(crate) fn restore_text(folder: &RunFolder, record: &mut ResultRecord) -> Result<()> {
    if record.text_is_stored {
        record.result.text = stored_output(folder, record)?;
    }
    Ok(())
}
