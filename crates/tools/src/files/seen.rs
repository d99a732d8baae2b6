//! Which lines of which files the model has seen, so that it never replaces text unseen.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use coppice_context::ResultId;

#[derive(Default)]
pub struct Seen(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    files: HashMap<PathBuf, Version>,
    /// How many replies the model has made.
    replies: usize,
}

struct Version {
    hash: blake3::Hash,
    reads: Vec<Read>,
    lines: usize,
}

struct Read {
    /// Nothing for text that the model wrote itself.
    id: Option<ResultId>,
    lines: RangeInclusive<usize>,
    /// The model knows these lines from this reply on.
    known_from: usize,
}

impl Version {
    fn is_covered_at(&self, reply: usize) -> bool {
        let mut ranges: Vec<_> = self
            .reads
            .iter()
            .filter(|read| read.known_from <= reply)
            .map(|it| &it.lines)
            .collect();
        ranges.sort_by_key(|range| range.start());
        let mut reached = 0;
        for range in ranges {
            if *range.start() <= reached + 1 {
                reached = reached.max(*range.end());
            }
        }
        reached >= self.lines
    }
}

impl Seen {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a read of some of a file's `total` lines. It counts once the model has replied to it.
    pub fn read(
        &self,
        path: &Path,
        bytes: &[u8],
        id: ResultId,
        lines: RangeInclusive<usize>,
        total: usize,
    ) {
        let hash = blake3::hash(bytes);
        let mut ledger = self.ledger();
        let known = ledger
            .files
            .remove(path)
            .filter(|version| version.hash == hash);
        let mut version = known.unwrap_or(Version {
            hash,
            reads: Vec::new(),
            lines: total,
        });
        version.reads.push(Read {
            id: Some(id),
            lines,
            known_from: ledger.replies + 1,
        });
        ledger.files.insert(path.into(), version);
    }

    /// The model has replied, so it has received every result so far.
    pub fn replied(&self) {
        self.ledger().replies += 1;
    }

    pub fn forget(&self, path: &Path) {
        self.ledger().files.remove(path);
    }

    /// The model knows every line of these bytes, because it wrote them.
    pub fn wrote(&self, path: &Path, bytes: &[u8]) {
        let all = Read {
            id: None,
            lines: 1..=usize::MAX - 1,
            known_from: 0,
        };
        self.ledger().files.insert(
            path.into(),
            Version {
                hash: blake3::hash(bytes),
                reads: vec![all],
                lines: 1,
            },
        );
    }

    /// Whoever knows all of a file, and their own edit of it, knows all of the outcome.
    pub fn edited(&self, path: &Path, before: &[u8], after: &[u8]) {
        let hash = blake3::hash(before);
        if let Some(version) = self.ledger().files.get_mut(path)
            && version.hash == hash
            && version.is_covered_at(usize::MAX)
        {
            version.hash = blake3::hash(after);
        }
    }

    /// Whether this result was a read of the file.
    pub fn was_read_as(&self, path: &Path, id: ResultId) -> bool {
        self.ledger()
            .files
            .get(path)
            .is_some_and(|version| version.reads.iter().any(|read| read.id == Some(id)))
    }

    /// Why the model does not know all of these bytes, if it does not.
    pub fn gap(&self, path: &Path, bytes: &[u8]) -> Option<&'static str> {
        let ledger = self.ledger();
        match ledger.files.get(path) {
            _ if bytes.is_empty() => None,
            None => Some("you have not read it"),
            Some(version) if version.hash != blake3::hash(bytes) => {
                Some("it has changed since you read it")
            }
            Some(version) if version.is_covered_at(ledger.replies) => None,
            Some(version) if version.is_covered_at(usize::MAX) => {
                Some("you wrote this before its text reached you")
            }
            Some(_) => Some("you have read only part of it"),
        }
    }
}
