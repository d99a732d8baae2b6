//! Puts back what the last turn or phase changed.

use std::fmt;

use coppice_journal::RunFolder;
use coppice_workspace::snapshot::{Restoration, Snapshots};

use super::Agent;
use crate::{Error, Result, UsageError, error::IoContext};

/// What an undo did.
#[derive(Clone, Debug)]
pub struct Undone {
    /// The turn or phase.
    pub name: String,
    /// What became of its files.
    pub files: Restoration,
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Undid \"{}\".", self.name)?;
        for (label, paths) in [
            ("Restored", &self.files.restored),
            (
                "Not restored (too large, or an ignored folder)",
                &self.files.beyond_reach,
            ),
            (
                "Left as they are (changed after a kill, or perhaps the only copy of something)",
                &self.files.kept,
            ),
        ] {
            if !paths.is_empty() {
                write!(f, "\n{label}: {}", paths.join(", "))?;
            }
        }
        Ok(())
    }
}

impl Agent {
    /// Undoes the newest turn or phase of one run, or of any in this workspace. That run must have
    /// stopped.
    pub fn undo(&self, run: Option<&RunFolder>) -> Result<Undone> {
        let wanted = run
            .map(RunFolder::meta)
            .transpose()?
            .map(|meta| meta.started.to_string());
        let last = self
            .snapshots(None)
            .last_step(wanted.as_deref())
            .map(|(step, _)| step.run);
        let runs = self.runs();
        let owner = runs
            .iter()
            .find(|(_, meta)| Some(meta.started.to_string()) == last);
        let folder = owner.map(|(folder, _)| folder);
        let _lock = folder.map(RunFolder::lock).transpose()?;
        let snapshots = self.snapshots(folder);
        if let Some((run, folder)) = last.zip(folder) {
            snapshots
                .end_killed(&run, folder.last_alive()?)
                .about("the snapshots")?;
        }
        undo_last_step(&snapshots, wanted.as_deref())
    }
}

pub(crate) fn undo_last_step(snapshots: &Snapshots, run: Option<&str>) -> Result<Undone> {
    let (step, parts) = snapshots.last_step(run).ok_or(UsageError::NothingToUndo)?;
    if step.after.is_none() {
        return Err(Error::UndoUnfinished(step.name));
    }
    let files = snapshots.undo(&step).about("undo")?;
    if !files.conflicts.is_empty() {
        return Err(Error::UndoConflict {
            name: step.name,
            files: files.conflicts,
        });
    }
    snapshots
        .change_steps(|steps| steps.retain(|step| !parts.contains(step)))
        .about("the snapshots")?;
    Ok(Undone {
        name: step.name,
        files,
    })
}
