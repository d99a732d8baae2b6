//! What a run's commands have made among the things that they share with the rest of the machine.
//! They may use those, and nobody else's.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::caller::Caller;
use crate::{linux::SHARED_FOLDERS, lock, paths::below};

#[derive(Default)]
pub(crate) struct Owned {
    /// Entries at the top of the shared folders.
    entries: Mutex<HashSet<PathBuf>>,
    /// The inodes of the sockets that they listen on.
    listeners: Mutex<HashSet<u64>>,
}

impl Owned {
    /// Whether a path is in a shared folder and is the run's own. What does not exist yet becomes
    /// so.
    pub(super) fn claim(&self, path: &Path) -> bool {
        let top = SHARED_FOLDERS
            .iter()
            .map(Path::new)
            .find_map(|folder| Some(folder.join(below(folder, path)?.components().next()?)));
        top.is_some_and(|top| {
            let mut entries = lock(&self.entries);
            entries.contains(&top) || (top.symlink_metadata().is_err() && entries.insert(top))
        })
    }

    /// Somebody else may take a name that the run has given up.
    pub(super) fn forget_removed(&self) {
        lock(&self.entries).retain(|entry| entry.symlink_metadata().is_ok());
    }

    pub(super) fn note_listener(&self, inode: u64) {
        lock(&self.listeners).insert(inode);
    }

    /// Whether there are some listeners, and all of them are the run's.
    pub(super) fn has_listeners(&self, inodes: &[u64]) -> bool {
        let own = lock(&self.listeners);
        !inodes.is_empty() && inodes.iter().all(|inode| own.contains(inode))
    }
}

/// The inodes of the sockets that listen on a TCP port of the machine. This takes milliseconds.
pub(super) fn listeners_on(port: u16) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let ending = format!(":{port:04X}");
    let mut inodes = Vec::new();
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(File::open);
    for table in tables.into_iter().flatten() {
        // The listeners come first.
        for line in BufReader::new(table).lines().skip(1).map_while(Result::ok) {
            match Vec::from_iter(line.split_whitespace())[..] {
                [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
                    inodes.extend(
                        inode
                            .parse::<u64>()
                            .ok()
                            .filter(|_| local.ends_with(&ending)),
                    );
                }
                _ => break,
            }
        }
    }
    inodes
}

/// The inodes of the sockets that listen under an abstract name, in the caller's network.
pub(super) fn listeners_named(caller: Caller, name: &[u8]) -> Vec<u64> {
    const ACCEPTING: &[u8] = b"00010000";
    // The table shows each zero byte of a name as `@`.
    let shown = Vec::from_iter(
        name.iter()
            .map(|byte| if *byte == 0 { b'@' } else { *byte }),
    );
    let table = fs::read(caller.entry("net/unix")).unwrap_or_default();
    let inode = |line: &[u8]| {
        let start = line.strip_suffix(&shown[..])?.strip_suffix(b" ")?;
        let fields = start
            .split(u8::is_ascii_whitespace)
            .filter(|it| !it.is_empty());
        match Vec::from_iter(fields)[..] {
            [_, _, _, ACCEPTING, _, _, inode] => str::from_utf8(inode).ok()?.parse().ok(),
            _ => None,
        }
    };
    table
        .split(|byte| *byte == b'\n')
        .filter_map(inode)
        .collect()
}
