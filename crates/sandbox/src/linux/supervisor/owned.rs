//! What a run's commands have made among the things that they share with the rest of the machine.
//! They may use those, and nobody else's.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use super::caller::Caller;
use crate::lock;

/// How far a file system's clock can be behind.
const CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Owned {
    /// Where they have made Unix sockets, and when.
    sockets: Mutex<HashMap<PathBuf, SystemTime>>,
    /// The inodes of the sockets that they listen on.
    listeners: Mutex<HashSet<u64>>,
}

impl Owned {
    pub(super) fn note_socket(&self, path: PathBuf) {
        lock(&self.sockets).insert(path, SystemTime::now() - CLOCK_LAG);
    }

    /// Whether a socket is the run's own. An older one has been moved into its place.
    pub(super) fn has_socket(&self, path: &Path) -> bool {
        let made = path
            .metadata()
            .and_then(|it| it.created().or(it.modified()));
        let sockets = lock(&self.sockets);
        made.is_ok_and(|made| sockets.get(path).is_some_and(|noted| made >= *noted))
    }

    /// Somebody else may take a name that the run has given up.
    pub(super) fn forget_removed(&self) {
        lock(&self.sockets).retain(|path, _| path.exists());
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
