//! Brings a worktree's changes into the checkout.
//!
//! The outcome is worked out and stored first, and only then written. So after a kill, to do it
//! again gives the same files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Worktree,
    carry::FileChange,
    files::{self, Content},
};
use crate::Workspace;

/// A file that could not be merged by rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflict {
    /// From the root.
    pub path: PathBuf,
    /// What has become of it.
    pub what: String,
}

/// What is to be done, besides writing the files of the `merged` folder.
#[derive(Default, Serialize, Deserialize)]
struct Outcome {
    removed: Vec<PathBuf>,
    conflicts: Vec<Conflict>,
    is_applied: bool,
}

impl Worktree {
    /// Merges it into the workspace, once. Later calls only return the conflicts again.
    pub fn merge_into(&self, workspace: &Workspace) -> io::Result<Vec<Conflict>> {
        let mut outcome = match self.stored_outcome()? {
            Some(outcome) => outcome,
            None => self.work_out()?,
        };
        if !outcome.is_applied {
            self.store(&outcome)?;
            self.apply(workspace, &mut outcome)?;
            outcome.is_applied = true;
            self.store(&outcome)?;
        }
        Ok(outcome.conflicts)
    }

    /// Whether its changes are in the checkout.
    pub fn is_merged(&self) -> bool {
        self.stored_outcome()
            .is_ok_and(|outcome| outcome.is_some_and(|it| it.is_applied))
    }

    pub(super) fn merged_cleanly(&self) -> io::Result<bool> {
        let outcome = self.stored_outcome()?;
        Ok(outcome.is_some_and(|it| it.is_applied && it.conflicts.is_empty()))
    }

    fn merged(&self) -> PathBuf {
        self.folder.join("merged")
    }

    fn stored_outcome(&self) -> io::Result<Option<Outcome>> {
        match fs::read(self.folder.join("merge.json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            json => Ok(serde_json::from_slice(&json?)?),
        }
    }

    fn store(&self, outcome: &Outcome) -> io::Result<()> {
        crate::replace_file(
            &self.folder.join("merge.json"),
            &serde_json::to_vec(outcome)?,
        )
    }

    fn work_out(&self) -> io::Result<Outcome> {
        let merged = self.merged();
        fs::remove_dir_all(&merged).ok();
        fs::create_dir(&merged)?;
        let mut outcome = Outcome::default();
        for FileChange {
            path,
            before,
            after,
        } in self.changes()?
        {
            let is_repository = |folder: &&Path| {
                folder.file_name().is_some() && self.root().join(folder).join(".git").exists()
            };
            if let Some(folder) = path.ancestors().find(is_repository) {
                if outcome
                    .conflicts
                    .last()
                    .is_none_or(|last| last.path != folder)
                {
                    let what = "this phase made it a repository, which cannot be merged; add it here again";
                    outcome.conflicts.push(Conflict {
                        path: folder.into(),
                        what: what.into(),
                    });
                }
                continue;
            }
            let ours = files::read(&self.source, &path)?;
            let (content, conflict) = three_way(before, ours.clone(), after);
            match content {
                _ if content == ours => {}
                Some(content) => files::write(&merged.join(&path), &content)?,
                None => outcome.removed.push(path.clone()),
            }
            outcome.conflicts.extend(conflict.map(|what| Conflict {
                path,
                what: what.into(),
            }));
        }
        Ok(outcome)
    }

    fn apply(&self, workspace: &Workspace, outcome: &mut Outcome) -> io::Result<()> {
        let merged = self.merged();
        for path in outcome.removed.iter().cloned().chain(files::all(&merged)?) {
            if let Err(error) = self.put(workspace, &path, files::read(&merged, &path)?) {
                let what = format!("it could not be written: {error}");
                outcome.conflicts.push(Conflict { path, what });
            }
        }
        Ok(())
    }

    fn put(&self, workspace: &Workspace, path: &Path, content: Option<Content>) -> io::Result<()> {
        if !files::is_direct(&self.source, path) {
            return Err(io::Error::other("one of its folders is now a link"));
        }
        let file = self.source.join(path);
        workspace.before_writing(&file).map_err(io::Error::other)?;
        files::set(&file, content.as_ref())?;
        // The folders that the phase removed go too, as far as they are empty.
        for folder in path
            .ancestors()
            .skip(1)
            .take_while(|it| !self.root().join(it).is_dir())
        {
            let folder = self.source.join(folder);
            if workspace.before_writing(&folder).is_ok() {
                fs::remove_dir(folder).ok();
            }
        }
        Ok(())
    }
}

/// What a path is to hold, and what is in conflict there. `theirs` is the phase's.
fn three_way(
    before: Option<Content>,
    ours: Option<Content>,
    theirs: Option<Content>,
) -> (Option<Content>, Option<&'static str>) {
    if ours == before || ours == theirs {
        return (theirs, None);
    }
    let (ours, theirs) = match (ours, theirs) {
        (Some(ours), Some(theirs)) => (ours, theirs),
        (None, theirs) => {
            return (
                theirs,
                Some("this phase changed it and another removed it; it is back"),
            );
        }
        (ours, None) => {
            return (
                ours,
                Some("this phase removed it and another changed it; it stays"),
            );
        }
    };
    let (before, mode_before) = match before {
        Some(Content::File { bytes, mode }) => (bytes, Some(mode)),
        _ => (Vec::new(), None),
    };
    match (&ours, &theirs) {
        (
            Content::File {
                bytes: ours,
                mode: our_mode,
            },
            Content::File {
                bytes: theirs,
                mode: their_mode,
            },
        ) if !ours.contains(&0) && !theirs.contains(&0) => {
            let mode = if mode_before == Some(*our_mode) {
                *their_mode
            } else {
                *our_mode
            };
            let merged = diffy::merge_bytes(&before, ours, theirs);
            let conflict = merged
                .is_err()
                .then_some("it has conflict markers; `theirs` is this phase");
            // A marker must start a line, so each version needs its last line feed.
            let bytes = merged.unwrap_or_else(|_| {
                let [before, ours, theirs] =
                    [&before, ours, theirs].map(|text| match text.last() {
                        None | Some(b'\n') => text.clone(),
                        Some(_) => [text, &b"\n"[..]].concat(),
                    });
                diffy::merge_bytes(&before, &ours, &theirs).unwrap_or_else(|marked| marked)
            });
            (Some(Content::File { bytes, mode }), conflict)
        }
        _ => (
            Some(ours),
            Some("it is no text, and this phase's version of it was not taken"),
        ),
    }
}
