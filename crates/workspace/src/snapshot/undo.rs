//! The workspace's turns and phases, each as a pair of snapshots, and the way back across one.

use std::{
    fs, io,
    os::unix::{
        ffi::OsStringExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{Change, Digest, FileType, Node, Snapshots};
use crate::text;

const STEPS_FILE: &str = "steps.json";
const STEPS_KEPT: usize = 200;

/// A turn of the REPL, or one subagent's work on a phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UndoStep {
    /// Tells runs apart, wherever their folders are moved.
    pub run: String,
    /// Steps of one run with the same name are undone together.
    pub name: String,
    /// The snapshot at its start.
    pub before: Digest,
    /// Nothing while it is under way, or if it was killed.
    pub after: Option<Digest>,
    /// What changed between a kill and `after`, and so is somebody else's work.
    #[serde(default)]
    pub foreign: Vec<String>,
}

/// What an undo did to the files.
#[derive(Clone, Debug, Default)]
pub struct Restoration {
    /// The files that were put back.
    pub restored: Vec<String>,
    /// Changed, but too large to have been kept or inside an ignored folder.
    pub beyond_reach: Vec<String>,
    /// Left as they are, because undoing them could destroy the only copy of something.
    pub kept: Vec<String>,
    /// Changed again since. If there are any, nothing was restored.
    pub conflicts: Vec<String>,
}

fn content(node: Option<Node>) -> Option<(FileType, Digest)> {
    node.filter(|node| node.form != FileType::Folder)
        .map(|node| (node.form, node.digest))
}

impl Snapshots {
    /// Oldest first.
    pub fn steps(&self) -> Vec<UndoStep> {
        let stored = fs::read(self.objects.folder.join(STEPS_FILE)).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    /// Rewrites the list of undo steps.
    pub fn change_steps(&self, change: impl FnOnce(&mut Vec<UndoStep>)) -> io::Result<()> {
        let lock = fs::File::open(&self.objects.folder)?;
        lock.lock()?;
        let mut steps = self.steps();
        change(&mut steps);
        steps.retain(|step| step.after != Some(step.before));
        self.objects.write(
            STEPS_FILE,
            &serde_json::to_vec(&steps[steps.len().saturating_sub(STEPS_KEPT)..])?,
        )
    }

    /// Deletes the folders in `stores` that belong to none of these workspaces.
    pub fn clear_others(stores: &Path, workspaces: &[PathBuf]) -> io::Result<()> {
        for store in fs::read_dir(stores).into_iter().flatten().flatten() {
            if !workspaces
                .iter()
                .any(|root| store.file_name() == *super::store_name(root))
            {
                // Go and overlayfs leave folders that their owner may not write.
                std::process::Command::new("chmod")
                    .args(["-R", "u+rwX"])
                    .arg(store.path())
                    .status()?;
                fs::remove_dir_all(store.path())?;
            }
        }
        Ok(())
    }

    /// Ends the step that a killed run left open, and returns the changes that are the run's own:
    /// those made while it was `alive`.
    pub fn end_killed(&self, run: &str, alive: SystemTime) -> io::Result<Vec<Change>> {
        let Some(step) = self
            .steps()
            .into_iter()
            .rfind(|step| step.run == run && step.after.is_none())
        else {
            return Ok(Vec::new());
        };
        // A file that is gone has no time, but its folder has.
        let is_later = |change: &Change| {
            let file = self
                .root
                .join(&change.path)
                .ancestors()
                .find_map(|path| path.symlink_metadata().ok());
            file.is_some_and(|file| {
                SystemTime::UNIX_EPOCH
                    + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
                    > alive
            })
        };
        let after = self.take()?;
        let (foreign, own): (Vec<_>, Vec<_>) = self
            .changes(step.before, after)?
            .into_iter()
            .partition(is_later);
        let ended = UndoStep {
            after: Some(after),
            foreign: foreign.into_iter().map(|change| change.path).collect(),
            ..step.clone()
        };
        self.change_steps(|steps| {
            steps
                .iter_mut()
                .filter(|known| **known == step)
                .for_each(|known| *known = ended.clone())
        })?;
        Ok(own)
    }

    /// The newest step, of one run or of any, joined with the like-named ones just before it.
    pub fn last_step(&self, run: Option<&str>) -> Option<(UndoStep, Vec<UndoStep>)> {
        let steps = self.steps();
        let mut own = steps
            .into_iter()
            .rev()
            .filter(|step| run.is_none_or(|run| step.run == run));
        let mut whole = own.next()?;
        let mut parts = vec![whole.clone()];
        for step in own {
            if (&step.run, &step.name, step.after) != (&whole.run, &whole.name, Some(whole.before))
            {
                break;
            }
            whole.before = step.before;
            whole.foreign.extend(step.foreign.clone());
            parts.push(step);
        }
        Some((whole, parts))
    }

    /// Puts back what changed between two snapshots, unless one of those files has changed since.
    pub fn undo(&self, step: &UndoStep) -> io::Result<Restoration> {
        let before = step.before;
        let after = step.after.ok_or(io::ErrorKind::InvalidInput)?;
        let now = self.take()?;
        let mut undone = Restoration::default();
        let mut wanted = Vec::new();
        let changes = self.changes(before, after)?;
        let since: std::collections::HashMap<String, Option<Node>> = self
            .changes(after, now)?
            .into_iter()
            .map(|change| (change.path, change.after))
            .collect();
        let is_kept = |node: Option<Node>| {
            node.is_none_or(|node| !matches!(node.form, FileType::Unkept | FileType::Unwatched))
        };
        // What cannot be restored may only have been moved, and then a new file is the last copy of
        // it.
        let may_have_moved = changes
            .iter()
            .any(|change| !is_kept(change.before) && change.after.is_none());
        for change in changes {
            match since.get(&change.path) {
                Some(&current) if content(current) == content(change.before) => {}
                _ if !is_kept(change.before)
                    || change
                        .after
                        .is_some_and(|node| node.form == FileType::Unwatched) =>
                {
                    undone.beyond_reach.push(change.path);
                }
                _ if !is_kept(change.after)
                    || (may_have_moved && change.before.is_none())
                    || step.foreign.contains(&change.path) =>
                {
                    undone.kept.push(change.path);
                }
                Some(_) => undone.conflicts.push(change.path),
                None => wanted.push(change),
            }
        }
        if !undone.conflicts.is_empty() {
            return Ok(undone);
        }
        // Removals go first and deepest first, so that a file can take a folder's place and no link
        // is followed.
        for Change {
            path,
            before: old,
            after: new,
        } in wanted.iter().rev()
        {
            let is_file = |node: &Option<Node>| {
                matches!(
                    node,
                    Some(Node {
                        form: FileType::File { .. },
                        ..
                    })
                )
            };
            // To set its mode would also change that of the file's other names.
            let is_linked = || {
                self.root
                    .join(path)
                    .metadata()
                    .is_ok_and(|file| file.nlink() > 1)
            };
            if new.is_some() && (!is_file(old) || !is_file(new) || is_linked()) {
                fs::remove_file(self.root.join(path))?;
                for (end, _) in path.rmatch_indices('/') {
                    if self.find(before, &path[..end])?.is_none() {
                        fs::remove_dir(self.root.join(&path[..end])).ok();
                    }
                }
            }
        }
        for change in wanted {
            if let Some(node) = change.before {
                self.restore(&change.path, node)?;
            }
            undone.restored.push(change.path);
        }
        Ok(undone)
    }

    fn restore(&self, name: &str, node: Node) -> io::Result<()> {
        let path = self.root.join(name);
        let bytes = self.objects.get(node.digest)?;
        let folder = path.parent().unwrap_or(&self.root);
        if coppice_sandbox::paths::real_path(folder)? != folder {
            return Err(io::Error::other(format!(
                "a folder above {name} has become a link"
            )));
        }
        fs::create_dir_all(folder)?;
        fs::remove_dir(&path).ok();
        let FileType::File { mode } = node.form else {
            return symlink(std::ffi::OsString::from_vec(bytes), path);
        };
        fs::set_permissions(&path, fs::Permissions::from_mode(mode | 0o200)).ok();
        crate::replace_file(&path, &bytes)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))
    }

    /// A unified diff, for reading.
    pub fn diff(&self, before: Digest, after: Digest) -> io::Result<String> {
        let mut diff = String::new();
        for Change {
            path,
            before,
            after,
        } in self.changes(before, after)?
        {
            let read = |node: Option<Node>| match node {
                None => Some(Vec::new()),
                Some(node) => self
                    .objects
                    .get(node.digest)
                    .ok()
                    .filter(|bytes| !text::is_binary(bytes)),
            };
            diff += &match read(before).zip(read(after)) {
                Some((old, new)) => {
                    let hunks = crate::diff(&text::decode(&old).text, &text::decode(&new).text);
                    format!("--- a/{path}\n+++ b/{path}\n{hunks}")
                }
                None => format!("{path} has changed (binary, large or ignored)\n"),
            };
        }
        Ok(diff)
    }
}
