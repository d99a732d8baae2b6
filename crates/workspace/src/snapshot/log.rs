//! The log of one step. A file's earlier state is written here before the file changes, so a kill
//! loses nothing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io::{self, Write},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{Change, Digest, FileType, Node, Snapshots, is_same};
use crate::git::refs::RefMove;

pub const LOG_PREFIX: &str = "log-";

/// What is known of a change before it is made.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Touch {
    /// Whether it is to a control, and must be vetted.
    pub is_guarded: bool,
    /// Whether the file is kept even in a folder that is not watched.
    pub is_kept_anyway: bool,
    pub is_removal: bool,
    /// Whether a program other than git removes or overwrites one of git's files.
    pub is_by_other_than_git: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// A path is about to change, and holds this.
    Touched(String, Option<Node>, Touch),
    /// A call is about to run unseen, on this snapshot. Its changes are vetted or not.
    Scanned(Digest, bool),
    /// A git folder's refs are about to change, and are stored under this hash.
    RefsRead(String, Digest),
    Changed(Change),
    /// A ref of this git folder has moved.
    Moved(String, RefMove),
    /// A path changed after the run was killed, so its change may be somebody else's.
    Doubted(String),
    /// The changes that were announced have all been logged.
    Settled,
}

/// The changes that have been announced and not yet looked at.
#[derive(Default)]
pub struct Pending {
    pub touched: BTreeMap<String, (Option<Node>, Touch)>,
    pub scan: Option<(Digest, bool)>,
    pub refs: BTreeMap<String, Digest>,
}

/// What a log comes to.
#[derive(Default)]
pub struct StepLog {
    /// Each path's changes, in order. Between two of them, somebody else may have changed it.
    pub changes: BTreeMap<String, Vec<Change>>,
    pub moves: Vec<(String, RefMove)>,
    pub doubted: BTreeSet<String>,
    pub pending: Pending,
}

impl StepLog {
    /// These logs, one after the other.
    pub fn read<'a>(
        snapshots: &Snapshots,
        names: impl IntoIterator<Item = &'a String>,
    ) -> io::Result<Self> {
        let mut log = Self::default();
        for name in names {
            let text = fs::read(snapshots.objects.folder.join(name))?;
            // A kill can leave half a line, whose change was then never made.
            let lines = text.split(|byte| *byte == b'\n');
            lines
                .filter_map(|line| serde_json::from_slice(line).ok())
                .for_each(|entry| log.apply(entry));
        }
        Ok(log)
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Touched(path, before, touch) => {
                self.pending.touched.insert(path, (before, touch));
            }
            Entry::Scanned(snapshot, is_guarded) => {
                self.pending.scan = Some((snapshot, is_guarded))
            }
            Entry::RefsRead(folder, refs) => drop(self.pending.refs.insert(folder, refs)),
            Entry::Changed(change) => {
                let changes = self.changes.entry(change.path.clone()).or_default();
                match changes.last_mut() {
                    Some(last) if is_same(last.after, change.before) => last.after = change.after,
                    _ => changes.push(change),
                }
            }
            Entry::Moved(folder, moved) => self.moves.push((folder, moved)),
            Entry::Doubted(path) => drop(self.doubted.insert(path)),
            Entry::Settled => self.pending = Pending::default(),
        }
    }

    /// Each path from its first state to its last.
    pub fn net_changes(&self) -> impl Iterator<Item = Change> {
        self.changes.values().filter_map(|changes| {
            let after = changes.last()?.after;
            let first = changes.first()?.clone();
            Some(Change { after, ..first })
        })
    }

    /// Each ref from its first state to its last, in the order in which they first moved.
    pub fn net_moves(&self) -> Vec<(String, RefMove)> {
        let mut net: Vec<(String, RefMove)> = Vec::new();
        let mut places = HashMap::new();
        for (folder, moved) in &self.moves {
            let place = *places.entry((folder, &moved.name)).or_insert(net.len());
            match net.get_mut(place) {
                Some((_, first)) => {
                    first.after = moved.after.clone();
                    first.is_loss |= moved.is_loss;
                }
                None => net.push((folder.clone(), moved.clone())),
            }
        }
        net
    }

    /// Whether there is anything to undo, or to say that it cannot be undone.
    pub fn has_changes(&self) -> bool {
        let is_unwatched =
            |node: Option<Node>| node.is_some_and(|it| it.form == FileType::Unwatched);
        let counts = |change: &Change| {
            let is_only_inside = is_unwatched(change.before) && is_unwatched(change.after);
            !is_only_inside && !is_same(change.before, change.after)
        };
        self.changes.values().flatten().any(counts)
            || self
                .net_moves()
                .iter()
                .any(|(_, it)| it.is_loss && it.before.is_some())
    }
}

/// A log that is being written.
pub struct LogWriter {
    pub name: String,
    pub log: StepLog,
    file: File,
}

impl LogWriter {
    /// Logs' names sort by the time at which they were made.
    pub fn create(snapshots: &Snapshots) -> io::Result<Self> {
        snapshots.objects.create()?;
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let prefix = format!("{LOG_PREFIX}{:020}-", time.as_nanos());
        let file = tempfile::NamedTempFile::with_prefix_in(prefix, &snapshots.objects.folder)?;
        let (file, path) = file.keep()?;
        Ok(Self {
            name: path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            log: StepLog::default(),
            file,
        })
    }

    pub fn reopen(snapshots: &Snapshots, name: &String) -> io::Result<Self> {
        let path = snapshots.objects.folder.join(name);
        let mut file = File::options().append(true).open(path)?;
        file.write_all(b"\n")?;
        Ok(Self {
            name: name.clone(),
            log: StepLog::read(snapshots, [name])?,
            file,
        })
    }

    pub fn add(&mut self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, &entry)?;
            lines.push(b'\n');
            self.log.apply(entry);
        }
        self.file.write_all(&lines)
    }
}
