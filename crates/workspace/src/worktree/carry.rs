//! A worktree's changes as one file, which takes them to another machine.
//!
//! It holds each file before and after, since the checkout there may be further on than the one
//! that the worktree began from.

use std::{
    fs, io,
    path::{Component, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Worktree,
    files::{self, Content},
};
use crate::{Secrets, secrets::is_env_file, snapshot::Digest};

#[derive(Default, Serialize, Deserialize)]
struct Carried {
    changes: Vec<FileChange>,
    /// The changed files that are left out, since they hold a secret.
    withheld: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileChange {
    pub path: PathBuf,
    pub before: Option<Content>,
    pub after: Option<Content>,
}

impl Worktree {
    /// What the phase has changed so far.
    pub(super) fn changes(&self) -> io::Result<Vec<FileChange>> {
        let (base, root) = (self.base(), self.root());
        let mut changes = Vec::new();
        for path in self.known_files()? {
            let (before, after) = (files::read(&base, &path)?, files::read(&root, &path)?);
            if before != after {
                changes.push(FileChange {
                    path,
                    before,
                    after,
                });
            }
        }
        Ok(changes)
    }

    /// The changes, for [`Self::unpack`].
    pub fn pack(&self, secrets: &Secrets) -> io::Result<Vec<u8>> {
        let mut carried = Carried::default();
        for change in self.changes()? {
            let is_secret = |content: &Content| matches!(content, Content::File { bytes, .. } if secrets.are_in(bytes));
            let is_env = change
                .path
                .iter()
                .any(|name| is_env_file(&name.to_string_lossy()));
            if is_env || change.before.iter().chain(&change.after).any(is_secret) {
                carried.withheld.push(change.path);
            } else {
                carried.changes.push(change);
            }
        }
        let packed = serde_json::to_vec(&carried)?;
        self.note_carried(&packed)?;
        Ok(packed)
    }

    /// Takes in what another worktree has packed, unless that is here already. Returns the changed
    /// files that it lacks.
    pub fn unpack(&self, packed: &[u8]) -> io::Result<Vec<PathBuf>> {
        let known = fs::read_to_string(self.folder.join("carried")).unwrap_or_default();
        if known == Digest::of(packed).to_string() {
            return Ok(Vec::new());
        }
        let carried: Carried = serde_json::from_slice(packed)?;
        for FileChange {
            path,
            before,
            after,
        } in carried.changes
        {
            let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
            for (root, content) in [(self.base(), before), (self.root(), after)] {
                if !path.components().all(is_plain) || !files::is_direct(&root, &path) {
                    return Err(io::Error::other(format!(
                        "{} is no file of the project",
                        path.display()
                    )));
                }
                files::set(&root.join(&path), content.as_ref())?;
            }
        }
        self.note_carried(packed)?;
        Ok(carried.withheld)
    }

    fn note_carried(&self, packed: &[u8]) -> io::Result<()> {
        fs::write(self.folder.join("carried"), Digest::of(packed).to_string())
    }
}
