//! The credential stores that the sandbox hides, such as `~/.aws`. One is read only if the limits
//! let a tool or a command read it too.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    env, fs,
    path::{Path, PathBuf},
};

use coppice_sandbox::{CREDENTIAL_STORES, Level, Limits};

use super::files::Kind;
use crate::fingerprint::{Stamp, stamp};

/// How many entries of one store are looked at, and how many of its bytes are read.
const MOST_ENTRIES: usize = 200;
const MOST_BYTES: u64 = 512 << 10;
/// These can be large, and hold no logins.
const BULK: &str = "
    authorized_keys bin cliextensions commands discovery http http-cache known_hosts
    known_hosts.old logs telemetry virtenv
";

fn stamp_of(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| stamp(&file))
}

#[derive(Default)]
pub struct Stores {
    is_unconfined: bool,
    /// What the user has allowed by name, and the workspace.
    allowed: BTreeSet<PathBuf>,
    /// Whether `shown` has every store that those two lead to.
    is_current: bool,
    /// Each store that can be read, with how it and its own entries were when it was last searched.
    shown: BTreeMap<PathBuf, Vec<(PathBuf, Option<Stamp>)>>,
}

impl Stores {
    /// Takes note of limits that a tool may work within. It reads nothing yet.
    pub fn cover(&mut self, root: &Path, limits: &Limits) {
        self.is_unconfined |= limits.level == Level::Off;
        let named = limits.readable.iter().chain(&limits.writable).cloned();
        self.allowed.extend(named.chain([root.into()]));
        self.is_current = false;
    }

    /// The files of the stores that have been shown or changed since the last call.
    pub fn changed_files(&mut self) -> Vec<PathBuf> {
        if !std::mem::replace(&mut self.is_current, true) {
            self.find_shown();
        }
        let mut files = Vec::new();
        for (store, stamps) in &mut self.shown {
            if stamps.is_empty() || stamps.iter().any(|(path, old)| stamp_of(path) != *old) {
                *stamps = search(store, &mut files);
            }
        }
        files
    }

    /// Whether a path is in a store that can be read.
    pub fn hold(&self, path: &Path) -> bool {
        self.shown.keys().any(|store| path.starts_with(store))
    }

    fn find_shown(&mut self) {
        let home = env::home_dir().unwrap_or_default();
        let home = home.canonicalize().unwrap_or(home);
        let real = self.allowed.iter().filter_map(|it| it.canonicalize().ok());
        let allowed = Vec::from_iter(real.chain(self.allowed.iter().cloned()));
        for store in CREDENTIAL_STORES.split_whitespace().map(|it| home.join(it)) {
            // To allow a folder above a store does not show it.
            let is_named = |store: &Path| allowed.iter().any(|it| it.starts_with(store));
            if self.is_unconfined
                || is_named(&store)
                || store.canonicalize().is_ok_and(|real| is_named(&real))
            {
                self.shown.entry(store).or_default();
            }
        }
    }
}

/// Adds a store's files to `files`, those nearest its top first. Returns the stamps of the store and
/// of its own entries.
fn search(store: &Path, files: &mut Vec<PathBuf>) -> Vec<(PathBuf, Option<Stamp>)> {
    let mut stamps = Vec::new();
    let mut queue = VecDeque::from([store.to_owned()]);
    let (mut entries_left, mut bytes_left) = (MOST_ENTRIES, MOST_BYTES);
    while let Some(path) = queue.pop_front() {
        let found = fs::metadata(&path).ok();
        if path == store || path.parent() == Some(store) {
            stamps.push((path.clone(), found.as_ref().map(stamp)));
        }
        match found {
            Some(folder) if folder.is_dir() => {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                let paths = entries.map(|it| it.path()).filter(|it| !is_bulk(it));
                let paths = BTreeSet::from_iter(paths.take(entries_left));
                entries_left -= paths.len();
                queue.extend(paths);
            }
            Some(file) if file.is_file() && file.len() <= bytes_left => {
                bytes_left -= file.len();
                files.push(path);
            }
            _ => {}
        }
    }
    stamps
}

fn is_bulk(path: &Path) -> bool {
    BULK.split_whitespace().any(|name| path.ends_with(name))
        || path
            .extension()
            .is_some_and(|it| ["gpg", "kbx", "log", "pub"].iter().any(|end| it == *end))
}

/// How to read a store's file. Most hold ordinary settings too, such as a region or a host, and to
/// mask those would garble a project's own files.
pub fn kind_of(path: &Path, text: &str) -> Kind {
    let is_one_word = !text.trim().contains(char::is_whitespace) && !text.starts_with(['{', '[']);
    // GnuPG and PuTTY have formats of their own.
    let is_private_key = text.contains("private-key (") || text.starts_with("PuTTY-User-Key-File");
    match Kind::of_path(path) {
        _ if path.ends_with("etc/shadow") => Kind::Table { column: 1, of: 9 },
        _ if is_private_key => Kind::Credentials,
        None if is_one_word => Kind::Key,
        kind => kind.unwrap_or(Kind::Settings),
    }
}
