//! Opens the undo history of format 1, in which each changeset is a pair of snapshots.

use std::{fs, io, path::PathBuf};

use serde::Deserialize;

use super::{
    Snapshots,
    history::Part,
    log::{Entry, LogWriter},
};
use crate::tree::{Digest, TreePath, about, read_json};

#[derive(Deserialize)]
struct Pair {
    run: String,
    name: String,
    before: Digest,
    after: Option<Digest>,
    #[serde(default)]
    foreign: Vec<TreePath>,
}

fn list_file(snapshots: &Snapshots) -> PathBuf {
    snapshots.folder().join("steps.json")
}

pub(super) fn is_there(snapshots: &Snapshots) -> bool {
    list_file(snapshots).exists()
}

pub(super) fn parts(snapshots: &Snapshots) -> io::Result<Vec<Part>> {
    let pairs: Option<Vec<Pair>> = read_json(&list_file(snapshots))?;
    let mut parts = Vec::new();
    for pair in pairs.into_iter().flatten() {
        let mut entries = Vec::from_iter(pair.foreign.into_iter().map(Entry::Doubted));
        match pair
            .after
            .map(|after| snapshots.store.diff_snapshots(pair.before, after))
        {
            Some(Ok(changes)) => {
                entries.extend(changes.into_iter().map(Entry::Changed));
                entries.push(Entry::Reconciled);
            }
            // Its snapshots are gone, so that version could not undo it either.
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => continue,
            Some(Err(error)) => return Err(error),
            None => entries.push(Entry::Scanned(pair.before, false)),
        }
        let mut writer = LogWriter::create(snapshots.folder())?;
        writer.add(entries)?;
        parts.push(Part {
            run: pair.run,
            name: pair.name,
            turn: 0,
            log: writer.name,
            is_open: pair.after.is_none(),
            undone: None,
            has_closed_undo: false,
        });
    }
    Ok(parts)
}

/// Removes the old list, once its changesets are stored in today's form.
pub(super) fn forget(snapshots: &Snapshots) -> io::Result<()> {
    let path = list_file(snapshots);
    if path.exists() {
        fs::remove_file(&path).map_err(about(&path))?;
    }
    Ok(())
}
