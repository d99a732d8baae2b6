//! The log of one changeset. A file's earlier state is written here before the file changes, so a
//! kill loses nothing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use crate::{
    generated,
    git::refs::RefMove,
    tree::{Change, Digest, FileType, Node, TreePath, about, damaged, is_same},
};

pub const LOG_PREFIX: &str = "log-";

/// What is known of a change before it is made.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Touch {
    /// Whether it is to an autorun file, and must be vetted.
    pub is_guarded: bool,
    /// Whether the file is kept even in a folder that is not watched.
    pub is_kept_anyway: bool,

    /// Whether a program other than git removes or overwrites one of git's files.
    pub is_by_other_than_git: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// A path is about to change, and holds this.
    Touched(TreePath, Option<Node>, Touch),
    /// A command is about to run on this snapshot. Its changes are vetted or not.
    Scanned(Digest, bool),
    /// A git folder's refs are about to change, and are stored under this hash.
    RefsRead(TreePath, Digest),
    Changed(Change),
    /// A ref of this git folder has moved.
    Moved(TreePath, RefMove),
    /// A path changed after the run was killed, so its change may be somebody else's.
    Doubted(TreePath),
    /// This content was moved in from a place that undo cannot restore.
    MovedIn(Digest),
    /// A file that was not kept has been removed, so a new file may be the last copy of it.
    Lost,
    /// A file of this length that was not kept has been changed or removed.
    Destroyed(u64),
    /// The changes that were announced have all been logged.
    #[serde(rename = "Settled")]
    Reconciled,
}

/// The changes that have been announced and not yet looked at.
#[derive(Default)]
pub struct Pending {
    pub touched: BTreeMap<TreePath, (Option<Node>, Touch)>,
    pub scan: Option<(Digest, bool)>,
    pub refs: BTreeMap<TreePath, Digest>,
}

/// What a log comes to.
#[derive(Default)]
pub struct ChangeLog {
    /// Each path's changes, in order. Between two of them, somebody else has changed it.
    pub changes: BTreeMap<TreePath, Vec<Change>>,
    pub moves: Vec<(TreePath, RefMove)>,
    pub doubted: BTreeSet<TreePath>,
    /// The paths whose changes are known only from two snapshots.
    pub by_commands: HashSet<TreePath>,
    /// The contents that were moved in, and their later versions.
    pub moved_in: HashSet<Digest>,
    pub has_lost_a_file: bool,
    pub destroyed_lengths: HashSet<u64>,
    pub pending: Pending,
}

impl ChangeLog {
    /// Adds a stored log to this one. `is_closed` says that its writer finished it.
    pub fn read(&mut self, path: &Path, is_closed: bool) -> io::Result<()> {
        let text = fs::read(path).map_err(about(path))?;
        if is_closed && !text.ends_with(b"\n") {
            return Err(damaged(path, "its end is missing"));
        }
        for line in text.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(entry) => self.apply(entry),
                // A kill can leave half a line, whose change was then never made.
                Err(error) if error.is_eof() => {}
                Err(error) => return Err(damaged(path, error)),
            }
        }
        Ok(())
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Touched(path, before, touch) => {
                self.pending.touched.insert(path, (before, touch));
            }
            Entry::Scanned(snapshot, is_guarded) => {
                self.pending.scan = Some((snapshot, is_guarded));
            }
            Entry::RefsRead(folder, refs) => drop(self.pending.refs.insert(folder, refs)),
            Entry::Changed(change) => {
                if change
                    .before
                    .is_some_and(|it| self.moved_in.contains(&it.digest))
                {
                    let edited = change.after.filter(|node| node.is_file());
                    self.moved_in.extend(edited.map(|node| node.digest));
                }
                self.destroyed_lengths
                    .extend(change.before.and_then(|node| node.length));
                if self.pending.scan.is_some() {
                    self.by_commands.insert(change.path.clone());
                }
                let changes = self.changes.entry(change.path.clone()).or_default();
                let follows = |last: &Change| {
                    is_same(last.after, change.before)
                        || (is_unwatched(last.after) && is_unwatched(change.before))
                };
                match changes.last_mut() {
                    Some(last) if follows(last) => last.after = change.after,
                    _ => changes.push(change),
                }
            }
            Entry::Moved(folder, moved) => self.moves.push((folder, moved)),
            Entry::Doubted(path) => drop(self.doubted.insert(path)),
            Entry::MovedIn(content) => {
                self.moved_in.insert(content);
                self.has_lost_a_file = true;
            }
            Entry::Destroyed(length) => drop(self.destroyed_lengths.insert(length)),
            Entry::Lost => self.has_lost_a_file = true,
            Entry::Reconciled => self.pending = Pending::default(),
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
    pub fn net_moves(&self) -> Vec<(TreePath, RefMove)> {
        let mut net: Vec<(TreePath, RefMove)> = Vec::new();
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
        let is_rebuilding = |change: &Change| {
            is_unwatched(change.before)
                && is_unwatched(change.after)
                && generated::content_of(&change.path).is_some()
        };
        let is_loss = |(_, moved): &(_, RefMove)| moved.is_loss && moved.before.is_some();
        let mut changes = self.changes.values().flatten();
        changes.any(|it| !it.is_empty() && !is_rebuilding(it))
            || self.net_moves().iter().any(is_loss)
    }
}

pub fn is_unwatched(node: Option<Node>) -> bool {
    node.is_some_and(|node| node.form == FileType::Unwatched)
}

/// A log that is being written.
pub struct LogWriter {
    pub name: String,
    pub log: ChangeLog,
    file: File,
}

impl LogWriter {
    /// Logs' names sort by the time at which they were made.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let prefix = format!("{LOG_PREFIX}{:020}-", time.as_nanos());
        let (file, path) = tempfile::NamedTempFile::with_prefix_in(prefix, folder)?.keep()?;
        Ok(Self {
            name: path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            log: ChangeLog::default(),
            file,
        })
    }

    pub fn reopen(folder: &Path, name: &str) -> io::Result<Self> {
        let path = folder.join(name);
        let mut log = ChangeLog::default();
        log.read(&path, false)?;
        let mut file = File::options().append(true).open(path)?;
        file.write_all(b"\n")?;
        let name = name.into();
        Ok(Self { name, log, file })
    }

    /// When the log was made, as its name says.
    pub fn began(&self) -> SystemTime {
        let nanoseconds = self.name.split('-').nth(1).and_then(|it| it.parse().ok());
        SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds.unwrap_or_default())
    }

    pub fn add(&mut self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, &entry)?;
            lines.push(b'\n');
            self.log.apply(entry);
        }
        self.file
            .write_all(&lines)
            .map_err(about(self.name.as_ref()))
    }
}
