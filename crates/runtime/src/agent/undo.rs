//! Puts back what the last turn or phase changed, and takes that back.

use std::fmt;

use coppice_journal::RunFolder;
use coppice_workspace::snapshot::{Direction, Recorder, Restoration, Snapshots};

use super::Agent;
use crate::{Error, Result, UsageError, error::IoContext, handoff::listed};

/// What an undo or a redo did.
#[derive(Clone, Debug)]
pub struct Undone {
    /// The turn or phase.
    pub name: String,
    /// Which of the two it was.
    pub direction: Direction,
    /// What became of its files.
    pub files: Restoration,
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.direction {
            Direction::Undo => write!(f, "Undid \"{}\".", self.name)?,
            Direction::Redo => write!(f, "Redid \"{}\".", self.name)?,
        }
        for (label, paths) in [
            ("Restored", &self.files.restored),
            ("Restored in git", &self.files.history),
            (
                "Not restored (the branch, index or merge has changed since; see `git status`)",
                &self.files.checkouts_left,
            ),
            (
                "Not restored (too large, or an ignored folder)",
                &self.files.beyond_reach,
            ),
            (
                "Left for you to check (it may be your own change, or the only copy of something)",
                &self.files.kept,
            ),
        ] {
            if !paths.is_empty() {
                write!(f, "\n{label}: {}", paths.join(", "))?;
            }
        }
        if let Some(folder) = &self.files.set_aside {
            let folder = folder.display();
            write!(
                f,
                "\nIf you saved one of these files while a command ran, your version is in {folder}"
            )?;
        }
        Ok(())
    }
}

/// The turns and phases that can be undone or redone. The run that one belongs to must have
/// stopped.
pub struct UndoHistory<'a> {
    agent: &'a Agent,
    run: Option<RunFolder>,
}

impl Agent {
    /// The names of a run's turns and phases that have been undone on this machine.
    pub fn undone_in(&self, folder: &RunFolder) -> Result<Vec<String>> {
        let meta = folder.meta()?;
        let snapshots = Snapshots::new(&meta.workspace, &self.places.snapshots(), Vec::new());
        snapshots
            .undone_in(&meta.started.to_string())
            .about("the snapshots")
    }

    /// The undo history of one run, or of all runs in this workspace.
    pub fn undo_history(&self, run: Option<RunFolder>) -> UndoHistory<'_> {
        UndoHistory { agent: self, run }
    }
}

impl UndoHistory<'_> {
    /// What a person should know before [`Self::undo`], if that will not take back the last turn or
    /// phase.
    pub fn preview(&self) -> Result<Option<String>> {
        self.with_stopped_run(Direction::Undo, preview_undo)
    }

    /// Undoes the newest turn or phase that changed anything.
    pub fn undo(&self) -> Result<Undone> {
        self.with_stopped_run(Direction::Undo, |snapshots, run| {
            go_through(snapshots, Direction::Undo, run)
        })
    }

    /// Takes back the last undo.
    pub fn redo(&self) -> Result<Undone> {
        self.with_stopped_run(Direction::Redo, |snapshots, run| {
            go_through(snapshots, Direction::Redo, run)
        })
    }

    /// Locks the run that the next changeset belongs to, and ends that changeset if a kill has left
    /// it open.
    fn with_stopped_run<T>(
        &self,
        direction: Direction,
        work: impl FnOnce(&Snapshots, Option<&str>) -> Result<T>,
    ) -> Result<T> {
        let wanted = self.run.as_ref().map(RunFolder::meta).transpose()?;
        let wanted = wanted.map(|meta| meta.started.to_string());
        let next = self
            .agent
            .snapshots(None)
            .next_changeset(direction, wanted.as_deref());
        let owner = next.about("the snapshots")?.map(|changeset| changeset.run);
        let runs = self.agent.runs().of_workspace()?;
        let found = runs
            .iter()
            .find(|(_, meta)| Some(meta.started.to_string()) == owner);
        let folder = found.map(|(folder, _)| folder);
        let _lock = folder.map(RunFolder::lock).transpose()?;
        let recorder = Recorder::new(self.agent.snapshots(folder), owner.unwrap_or_default());
        if let Some(folder) = folder {
            recorder.end_killed(folder.last_alive()?);
        }
        work(&recorder.snapshots, wanted.as_deref())
    }
}

pub(crate) fn preview_undo(snapshots: &Snapshots, run: Option<&str>) -> Result<Option<String>> {
    let next = snapshots
        .next_changeset(Direction::Undo, run)
        .about("the snapshots")?;
    let Some((changeset, idle)) =
        next.and_then(|changeset| Some((changeset.clone(), changeset.passes_over?)))
    else {
        return Ok(None);
    };
    let changes = snapshots.files_of(&changeset).about("the snapshots")?;
    let files: Vec<String> = changes
        .into_iter()
        .map(|change| change.path.to_string())
        .collect();
    let mut text = format!(
        "\"{idle}\" changed nothing, so undo goes back to \"{}\"",
        changeset.name
    );
    if !files.is_empty() {
        text += &format!(", which changed {}", listed(&files));
    }
    Ok(Some(text + "."))
}

pub(crate) fn go_through(
    snapshots: &Snapshots,
    direction: Direction,
    run: Option<&str>,
) -> Result<Undone> {
    let next = snapshots
        .next_changeset(direction, run)
        .about("the snapshots")?;
    let changeset = next.ok_or(match direction {
        Direction::Undo => UsageError::NothingToUndo,
        Direction::Redo => UsageError::NothingToRedo,
    })?;
    if changeset.is_open {
        return Err(Error::UndoUnfinished(changeset.name));
    }
    let files = snapshots.go_through(&changeset).about("undo")?;
    if !files.conflicts.is_empty() {
        return Err(Error::UndoConflict {
            name: changeset.name,
            direction,
            files: files.conflicts,
        });
    }
    Ok(Undone {
        name: changeset.name,
        direction,
        files,
    })
}
