//! A log. Each line is `{"hash":H,"record":R}`, where H covers the previous H and the bytes of R.

use std::{
    fmt,
    fs::{File, TryLockError},
    io::{BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{At, Error, Result};

const BOM: &[u8] = "\u{feff}".as_bytes();
const OPENING: &[u8] = br#"{"hash":""#;
const HASH_LENGTH: usize = 32;
const MIDDLE: &[u8] = br#"","record":"#;
const CLOSING: &[u8] = b"}\n";

type Hash = [u8; HASH_LENGTH];

fn link(previous: &Hash, record: &[u8]) -> Hash {
    let hex = blake3::Hasher::new()
        .update(previous)
        .update(record)
        .finalize()
        .to_hex();
    std::array::from_fn(|at| hex.as_bytes()[at])
}

/// Names a conversation by its place in the run: `2` is the second, and `2.1` the first that it
/// started.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ConversationId(Vec<usize>);

impl ConversationId {
    /// The id of a conversation that this one starts, counted from 1. The default id is the run's
    /// own.
    pub fn child(&self, number: usize) -> Self {
        Self([&self.0[..], &[number]].concat())
    }

    /// The id of the conversation that started this one, unless the run did.
    pub fn parent(&self) -> Option<Self> {
        let (_, above) = self.0.split_last()?;
        (!above.is_empty()).then(|| Self(above.into()))
    }

    /// The name of its log within the run folder.
    pub fn log_name(&self) -> String {
        if self.0.is_empty() {
            "context.jsonl".into()
        } else {
            format!("conversations/{self}.jsonl")
        }
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(usize::to_string)
                .collect::<Vec<_>>()
                .join("."),
        )
    }
}

impl From<ConversationId> for String {
    fn from(id: ConversationId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ConversationId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        text.split('.')
            .map(str::parse)
            .collect::<std::result::Result<_, _>>()
            .map(Self)
    }
}

/// Says how long a process was alive, in the one way that a kill leaves behind: a log's time.
pub struct Heartbeat(File);

impl Heartbeat {
    /// The process counts as alive from now until this much later.
    pub fn beat(&self, period: Duration) {
        self.0.set_modified(SystemTime::now() + period).ok();
    }
}

/// The writing end. Only one process has it.
pub struct Log {
    file: File,
    path: PathBuf,
    head: Hash,
    length: u64,
}

impl Log {
    /// Takes a log for writing, unless another process has it. Call [`Self::continue_from`] or
    /// [`Self::clear`] before the first record.
    pub fn lock(path: &Path) -> Result<Self> {
        let folder = path.with_file_name("");
        // A folder from elsewhere could hold a link to any file.
        if path.is_symlink() || path.parent().is_some_and(Path::is_symlink) {
            return Err(Error::Refused(format!(
                "{} is a link, or is behind one",
                path.display()
            )));
        }
        std::fs::create_dir_all(&folder).at(&folder)?;
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
            .at(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Self {
                file,
                path: path.into(),
                head: [0; HASH_LENGTH],
                length: 0,
            }),
            Err(TryLockError::WouldBlock) => Err(Error::Refused(format!(
                "another process is writing {}",
                path.display()
            ))),
            Err(TryLockError::Error(error)) => Err(error).at(path),
        }
    }

    /// Goes on after the last whole line that `reader` read. A torn line behind it is dropped.
    pub fn continue_from(&mut self, reader: &Reader) -> Result<()> {
        (self.head, self.length) = (reader.head, reader.length);
        self.file.set_len(self.length).at(&self.path)
    }

    /// Writes one record as a line, chained to the one before.
    pub fn append(&mut self, record: &impl Serialize) -> Result<()> {
        let record = serde_json::to_vec(record)
            .map_err(Into::into)
            .at(&self.path)?;
        let hash = link(&self.head, &record);
        let line = [OPENING, &hash, MIDDLE, &record, CLOSING].concat();
        if let Err(error) = self.file.write_all(&line) {
            // Half a line must not end up in the middle, if the disk has room again later.
            self.file.set_len(self.length).ok();
            return Err(error).at(&self.path);
        }
        (self.head, self.length) = (hash, self.length + line.len() as u64);
        Ok(())
    }

    /// Starts from nothing. What is there was left by a process that was killed before it could use
    /// it.
    pub fn clear(&mut self) -> Result<()> {
        self.file.set_len(0).at(&self.path)
    }

    /// The hash of the last line, which covers the whole log.
    pub fn head(&self) -> String {
        String::from_utf8_lossy(&self.head).into()
    }

    /// A handle with which to say that this process is alive.
    pub fn heartbeat(&self) -> Result<Heartbeat> {
        self.file.try_clone().map(Heartbeat).at(&self.path)
    }

    /// Lets another process have the log, although a [`Heartbeat`] may still exist.
    pub fn unlock(&self) -> Result<()> {
        self.file.unlock().at(&self.path)
    }

    /// Makes what has been written survive a loss of power.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }
}

/// Reads a log line by line, checking the chain.
pub struct Reader {
    file: BufReader<File>,
    path: PathBuf,
    head: Hash,
    length: u64,
    number: usize,
    buffer: Vec<u8>,
}

/// A line whose hash has been checked.
pub struct Line<R> {
    /// From 1.
    pub number: usize,
    /// What it holds.
    pub record: R,
}

impl Reader {
    /// Starts at the first line.
    pub fn open(path: &Path) -> Result<Self> {
        let file = BufReader::with_capacity(1 << 18, File::open(path).at(path)?);
        Ok(Self {
            file,
            path: path.into(),
            head: [0; HASH_LENGTH],
            length: 0,
            number: 0,
            buffer: Vec::new(),
        })
    }

    /// The next record, or nothing at the end or at a torn last line.
    pub fn read<R: DeserializeOwned>(&mut self) -> Result<Option<Line<R>>> {
        self.buffer.clear();
        self.file
            .read_until(b'\n', &mut self.buffer)
            .at(&self.path)?;
        if !self.buffer.ends_with(b"\n") {
            return Ok(None);
        }
        self.number += 1;
        // An editor may have saved the log with a byte order mark, or with CRLF.
        let line = self.buffer.strip_prefix(BOM).unwrap_or(&self.buffer);
        let line = line.trim_ascii_end().strip_suffix(b"}");
        let parts = line.and_then(|line| line.strip_prefix(OPENING)?.split_at_checked(HASH_LENGTH));
        let parts = parts.and_then(|(hash, rest)| Some((hash, rest.strip_prefix(MIDDLE)?)));
        let (hash, record) =
            parts.ok_or_else(|| self.damaged("this is not a line of a run's log"))?;
        self.head = link(&self.head, record);
        if self.head != hash {
            return Err(self.damaged(
                "the hash chain is broken: this line was changed, or one before it was removed",
            ));
        }
        self.length += self.buffer.len() as u64;
        let record = serde_json::from_slice(record).map_err(|error| self.damaged(error))?;
        Ok(Some(Line {
            number: self.number,
            record,
        }))
    }

    /// The hash of the line that was read last.
    pub fn head(&self) -> String {
        String::from_utf8_lossy(&self.head).into()
    }

    /// An error about the line that was read last.
    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::Damaged {
            path: self.path.clone(),
            line: self.number,
            problem: problem.to_string(),
        }
    }
}
