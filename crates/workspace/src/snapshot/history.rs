//! The list of a workspace's changesets: those that can be undone, and those that have been.

use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{
    Restoration, Snapshots, format1,
    log::{ChangeLog, LOG_PREFIX},
};
use crate::tree::{Change, damaged, read_json};

const HISTORY_FILE: &str = "history.json";
const PARTS_KEPT: usize = 200;

/// The changes of a turn, or of one subagent's work on a phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Part {
    /// Tells runs apart, wherever their folders are moved.
    pub run: String,
    /// Parts of one run with the same name and turn are undone together.
    pub name: String,
    /// The number of the user's message that led to it, or 0.
    #[serde(default)]
    pub turn: usize,
    pub log: String,
    /// Whether it is under way, or was killed.
    pub is_open: bool,
    /// The log of the undo that took it back.
    pub undone: Option<String>,
    /// Whether that log has at least one line, as those of format 2 need not have.
    #[serde(default)]
    pub has_closed_undo: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    /// Oldest first.
    #[serde(rename = "steps")]
    pub parts: Vec<Part>,
    /// The run and name of the last turn or phase, if that changed nothing.
    pub idle: Option<(String, String)>,
}

/// Which way to go through the changesets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// Take back the newest changeset.
    Undo,
    /// Take back the last undo.
    Redo,
}

/// What a turn or a phase has changed. It is next to be undone or redone.
#[derive(Clone, Debug)]
pub struct Changeset {
    /// The run that it belongs to.
    pub run: String,
    /// Its name for people.
    pub name: String,
    /// The number of the user's message that led to it, or 0.
    pub turn: usize,
    /// Whether it is under way, or was killed.
    pub is_open: bool,
    /// The later turn or phase that an undo passes over, since that changed nothing.
    pub passes_over: Option<String>,
    direction: Direction,
    /// Oldest first.
    parts: Vec<Part>,
}

impl Snapshots {
    pub(super) fn history(&self) -> io::Result<History> {
        if !self.folder().exists() {
            return Ok(History::default());
        }
        self.change_history(|history| history.clone())
    }

    pub(super) fn change_history<T>(
        &self,
        change: impl FnOnce(&mut History) -> T,
    ) -> io::Result<T> {
        let lock = fs::File::open(self.folder())?;
        lock.lock()?;
        let stored = self.stored_history()?;
        let mut history = stored.clone();
        history.parts.extend(format1::parts(self)?);
        let outcome = change(&mut history);
        let surplus = history.parts.len().saturating_sub(PARTS_KEPT);
        // The newest run's change as a whole is made up of its parts.
        let newest = history.parts.last().map(|part| &part.run);
        let first = history
            .parts
            .iter()
            .position(|part| Some(&part.run) == newest);
        history.parts.drain(..surplus.min(first.unwrap_or(0)));
        if history != stored {
            let json = serde_json::to_vec(&history)?;
            self.store.objects.write(HISTORY_FILE, &json)?;
            format1::forget(self)?;
        }
        Ok(outcome)
    }

    fn stored_history(&self) -> io::Result<History> {
        let path = self.folder().join(HISTORY_FILE);
        if let Some(history) = read_json(&path)? {
            return Ok(history);
        }
        // A log gets its first entry only once the list names it.
        let has_entries = |file: fs::DirEntry| {
            file.file_name().to_string_lossy().starts_with(LOG_PREFIX)
                && file.metadata().is_ok_and(|it| it.len() > 0)
        };
        if !format1::is_there(self) && fs::read_dir(self.folder())?.flatten().any(has_entries) {
            return Err(damaged(&path, "it is missing"));
        }
        Ok(History::default())
    }

    /// The next changeset in this direction, of one run or of any.
    pub fn next_changeset(
        &self,
        direction: Direction,
        run: Option<&str>,
    ) -> io::Result<Option<Changeset>> {
        let History { mut parts, idle } = self.history()?;
        parts.retain(|part| run.is_none_or(|run| part.run == run));
        let undone = match direction {
            Direction::Undo => None,
            Direction::Redo => parts.iter().filter_map(|part| part.undone.clone()).max(),
        };
        parts.retain(|part| {
            part.undone == undone && undone.is_some() == (direction == Direction::Redo)
        });
        let Some(last) = parts.last().cloned() else {
            return Ok(None);
        };
        parts.retain(|part| part.run == last.run);
        let others = parts
            .iter()
            .rposition(|part| part.name != last.name || part.turn != last.turn);
        let passes_over = idle
            .filter(|(idle_run, _)| run.is_none_or(|run| run == idle_run))
            .filter(|(run, name)| (run, name) != (&last.run, &last.name))
            .filter(|_| direction == Direction::Undo);
        Ok(Some(Changeset {
            parts: parts.split_off(others.map_or(0, |at| at + 1)),
            passes_over: passes_over.map(|(_, name)| name),
            direction,
            run: last.run,
            name: last.name,
            turn: last.turn,
            is_open: last.is_open,
        }))
    }

    /// All the changesets of a run that have not been undone, as one, for [`Self::files_of`].
    pub fn whole_run(&self, run: &str) -> io::Result<Option<Changeset>> {
        let mut parts = self.history()?.parts;
        parts.retain(|part| part.run == run && part.undone.is_none());
        let last = self.next_changeset(Direction::Undo, Some(run))?;
        Ok(last.map(|last| Changeset { parts, ..last }))
    }

    fn log_of(&self, changeset: &Changeset) -> io::Result<ChangeLog> {
        let mut log = ChangeLog::default();
        match &changeset.parts[0].undone {
            Some(undo) => log.read(
                &self.folder().join(undo),
                changeset.parts[0].has_closed_undo,
            )?,
            None => {
                for part in &changeset.parts {
                    log.read(&self.folder().join(&part.log), !part.is_open)?;
                }
            }
        }
        Ok(log)
    }

    /// The changes of files in a changeset.
    pub fn files_of(&self, changeset: &Changeset) -> io::Result<Vec<Change>> {
        let log = self.log_of(changeset)?;
        let counts = |change: &Change| self.is_work_tree_file(change) && !change.is_empty();
        Ok(log.net_changes().filter(counts).collect())
    }

    /// Undoes or redoes a changeset, unless that conflicts with what has been changed since.
    pub fn go_through(&self, changeset: &Changeset) -> io::Result<Restoration> {
        let _in_use = self.store.open()?;
        let (restoration, log) = self.revert(&self.log_of(changeset)?, changeset.direction)?;
        if restoration.conflicts.is_empty() {
            let undone = log.filter(|_| changeset.direction == Direction::Undo);
            self.change_history(|history| {
                history.idle = None;
                for part in &mut history.parts {
                    if changeset.parts.contains(part) {
                        part.undone = undone.clone();
                        part.has_closed_undo = true;
                    }
                }
            })?;
        }
        Ok(restoration)
    }

    /// The names of a run's turns and phases that have been undone.
    pub fn undone_in(&self, run: &str) -> io::Result<Vec<String>> {
        let parts = self.history()?.parts.into_iter();
        let undone = parts.filter(|part| part.run == run && part.undone.is_some());
        let mut names = Vec::from_iter(undone.map(|part| part.name));
        names.dedup();
        Ok(names)
    }
}
