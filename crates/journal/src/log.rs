//! `context.jsonl`. Each line is `{"hash":H,"record":R}`, where H covers the previous H and the bytes of R.

use std::{
    fs::{File, TryLockError},
    io::{BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{At, Error, Result};

const OPENING: &[u8] = br#"{"hash":""#;
const HASH_LENGTH: usize = 32;
const MIDDLE: &[u8] = br#"","record":"#;
const CLOSING: &[u8] = b"}\n";

type Hash = [u8; HASH_LENGTH];

fn link(previous: &Hash, record: &[u8]) -> Hash {
    let hex = blake3::Hasher::new().update(previous).update(record).finalize().to_hex();
    std::array::from_fn(|at| hex.as_bytes()[at])
}

/// The writing end. Only one process has it.
pub struct Log {
    file: File,
    path: PathBuf,
    head: Hash,
    length: u64,
}

impl Log {
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path).at(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Self { file, path: path.into(), head: [0; HASH_LENGTH], length: 0 }),
            Err(TryLockError::WouldBlock) => {
                Err(Error::Refused(format!("another process is writing {}", path.display())))
            }
            Err(TryLockError::Error(error)) => Err(error).at(path),
        }
    }

    /// Goes on after the last whole line that `reader` read. A torn line behind it is dropped.
    pub fn continue_from(&mut self, reader: &Reader) -> Result<()> {
        (self.head, self.length) = (reader.head, reader.length);
        self.file.set_len(self.length).at(&self.path)
    }

    pub fn append(&mut self, record: &impl Serialize) -> Result<()> {
        let record = serde_json::to_vec(record).map_err(Into::into).at(&self.path)?;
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

    /// Says that this process is alive for a little longer, in the one way that a kill leaves behind.
    pub fn stay_alive(&self, period: std::time::Duration) {
        self.file.set_modified(std::time::SystemTime::now() + period).ok();
    }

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

pub struct Line<R> {
    /// From 1.
    pub number: usize,
    pub record: R,
}

impl Reader {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = BufReader::with_capacity(1 << 18, File::open(path).at(path)?);
        Ok(Self { file, path: path.into(), head: [0; HASH_LENGTH], length: 0, number: 0, buffer: Vec::new() })
    }

    /// The next record, or nothing at the end or at a torn last line.
    pub fn read<R: DeserializeOwned>(&mut self) -> Result<Option<Line<R>>> {
        self.buffer.clear();
        self.file.read_until(b'\n', &mut self.buffer).at(&self.path)?;
        if !self.buffer.ends_with(b"\n") {
            return Ok(None);
        }
        self.number += 1;
        let line = self.buffer.trim_ascii_end().strip_suffix(b"}");
        let parts = line.and_then(|line| line.strip_prefix(OPENING)?.split_at_checked(HASH_LENGTH));
        let parts = parts.and_then(|(hash, rest)| Some((hash, rest.strip_prefix(MIDDLE)?)));
        let (hash, record) = parts.ok_or_else(|| self.damaged("this is not a line of a run's log"))?;
        self.head = link(&self.head, record);
        if self.head != hash {
            return Err(self.damaged("the hash chain is broken: this line was changed, or one before it was removed"));
        }
        self.length += self.buffer.len() as u64;
        let record = serde_json::from_slice(record).map_err(|error| self.damaged(error))?;
        Ok(Some(Line { number: self.number, record }))
    }

    /// An error about the line that was read last.
    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), line: self.number, problem: problem.to_string() }
    }
}
