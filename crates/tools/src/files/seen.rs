//! Which lines of which files the model has seen, so that it never replaces text unseen.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

#[derive(Default)]
pub struct Seen(Mutex<HashMap<PathBuf, Version>>);

struct Version {
    hash: blake3::Hash,
    ranges: Vec<RangeInclusive<usize>>,
    lines: usize,
}

impl Version {
    fn is_covered(&mut self) -> bool {
        self.ranges.sort_by_key(|range| *range.start());
        let reach = |reached: usize, range: &RangeInclusive<usize>| {
            if *range.start() <= reached + 1 { reached.max(*range.end()) } else { reached }
        };
        self.ranges.iter().fold(0, reach) >= self.lines
    }
}

impl Seen {
    fn files(&self) -> MutexGuard<'_, HashMap<PathBuf, Version>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, path: &Path, bytes: &[u8], range: RangeInclusive<usize>, lines: usize) {
        let (hash, mut files) = (blake3::hash(bytes), self.files());
        let mut version = files.remove(path).filter(|version| version.hash == hash);
        version.get_or_insert(Version { hash, ranges: Vec::new(), lines }).ranges.push(range);
        files.extend(version.map(|version| (path.into(), version)));
    }

    pub fn forget(&self, path: &Path) {
        self.files().remove(path);
    }

    /// The model knows every line of these bytes, because it wrote them.
    pub fn wrote(&self, path: &Path, bytes: &[u8]) {
        self.read(path, bytes, 1..=1, 0);
    }

    /// Why the model does not know all of these bytes, if it does not.
    pub fn gap(&self, path: &Path, bytes: &[u8]) -> Option<&'static str> {
        match self.files().get_mut(path) {
            _ if bytes.is_empty() => None,
            None => Some("you have not read it"),
            Some(version) if version.hash != blake3::hash(bytes) => Some("it has changed since you read it"),
            Some(version) => (!version.is_covered()).then_some("you have read only part of it"),
        }
    }
}
