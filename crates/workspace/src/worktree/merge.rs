//! Brings a worktree's changes into the checkout.
//!
//! The outcome is worked out and stored first, and only then written. So after a kill or a full
//! disk, the merge goes on where it stopped.
//!
//! Each conflict leaves something in the checkout: markers in the file, or a file beside it. The
//! conflict is open for as long as that is there.

use std::{collections::BTreeSet, io, path::PathBuf};

use coppice_sandbox::quote;
use serde::{Deserialize, Serialize};

use super::{Worktree, work_in};
use crate::{
    tree::{
        Change, Conflict, ConflictKind, Keeping, Tree, TreePath, TreeStore, about, apply, diff,
        read_json, subtree,
    },
    workspace::Workspace,
    write::replace_file,
};

/// A path that could not be merged by rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenConflict {
    /// From the root.
    pub path: TreePath,
    /// What has become of it, and how to decide it.
    pub what: String,
    /// The file that stands beside it until it is decided. Without one, it has conflict markers.
    #[serde(default)]
    beside: Option<TreePath>,
}

impl OpenConflict {
    /// A shell script that fails, and says why, for as long as any of these is open. `root` is the
    /// way from its folder to the root.
    pub fn check(conflicts: &[Self], root: &str) -> String {
        let (marked, others): (Vec<_>, Vec<_>) =
            conflicts.iter().partition(|it| it.beside.is_none());
        let tests = [
            (
                marked,
                r#"grep -qs '^<<<<<<< ours' "$f""#,
                "still has markers",
            ),
            (others, r#"[ -e "$f" ] || [ -L "$f" ]"#, "is still there"),
        ];
        let loops = tests.iter().filter(|(conflicts, ..)| !conflicts.is_empty());
        let loops = loops.map(|(conflicts, is_open, why)| {
            let words = conflicts.iter().map(|it| format!("{root}/{}", it.word()));
            let words = Vec::from_iter(words).join(" ");
            format!(r#"for f in {words}; do if {is_open}; then printf 'A conflict is open: %s {why}.\n' "$f"; exit 1; fi; done"#)
        });
        Vec::from_iter(loops).join("; ")
    }

    /// The file that shows it to be open, as a word for the shell. A script is text, so `printf`
    /// spells out the bytes that are not.
    fn word(&self) -> String {
        let path = self.beside.as_ref().unwrap_or(&self.path);
        let spelled = path.as_bytes().utf8_chunks().map(|chunk| {
            let bytes = chunk
                .invalid()
                .iter()
                .map(|byte| format!(r#""$(printf '\{byte:o}')""#));
            quote(chunk.valid()) + &String::from_iter(bytes)
        });
        spelled.collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Outcome {
    /// What is to be written in the checkout. A merge that format 2 left unfinished lacks this.
    changes: Option<Vec<Change>>,
    conflicts: Vec<OpenConflict>,
    is_applied: bool,
    /// Whether the worktree has no new file that git ignores, which would be lost with it.
    #[serde(default)]
    takes_all: bool,
}

impl Worktree {
    /// Merges it into the workspace, once. Later calls only return the conflicts again. Planning
    /// can take long, so `is_wanted` is asked just before any file is written.
    pub fn merge_into(
        &self,
        workspace: &Workspace,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Vec<OpenConflict>> {
        let checkout = self.store_for(&self.source, &workspace.store.excluded);
        let mut outcome = self.stored_outcome()?;
        if outcome.is_applied {
            return Ok(outcome.conflicts);
        }
        let changes = match outcome.changes.take() {
            // The user may have changed these files since the first try.
            Some(unfinished) => {
                let (mut base, mut theirs) = (Tree::new(), Tree::new());
                apply(&mut base, unfinished.iter().map(Change::reversed));
                apply(&mut theirs, unfinished);
                plan(
                    &checkout,
                    &base,
                    &theirs,
                    Vec::new(),
                    &mut outcome.conflicts,
                )?
            }
            None => {
                outcome.conflicts.clear();
                let base = self.base()?;
                let now = self.now(&base)?;
                outcome.takes_all = !self.has_other_files(&base, &now);
                let (base, mut theirs) = (work_in(base), work_in(now));
                let repositories = self.take_out_repositories(&base, &mut theirs);
                plan(
                    &checkout,
                    &base,
                    &theirs,
                    repositories,
                    &mut outcome.conflicts,
                )?
            }
        };
        outcome.changes = Some(changes.clone());
        self.save_outcome(&outcome)?;
        workspace.apply(&changes, || {
            if !is_wanted() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            checkout.restore(&changes)?;
            outcome.is_applied = true;
            self.save_outcome(&outcome)
        })?;
        Ok(outcome.conflicts)
    }

    /// Merges another worktree's changes into this one's files, and into the `base` that stands for
    /// them. It does nothing, and returns false, if they conflict.
    pub(super) fn take_work_of(&self, leader: &Self, base: &mut Tree) -> io::Result<bool> {
        let here = leader.store_for(&self.root(), &[]);
        let (before, mut theirs) = leader.work()?;
        let repositories = leader.take_out_repositories(&before, &mut theirs);
        let mut conflicts = Vec::new();
        let changes = plan(&here, &before, &theirs, repositories, &mut conflicts)?;
        if !conflicts.is_empty() {
            return Ok(false);
        }
        here.restore(&changes)?;
        // The leader's store goes with the leader.
        let own = self.store_for(&self.root(), &[]);
        for Change { path, .. } in changes {
            match own.look(&path, Keeping::Required)? {
                Some(node) => base.insert(path, node),
                None => base.remove(&path),
            };
        }
        Ok(true)
    }

    /// The files that can be merged, as they were at the start and as they are now.
    pub(super) fn work(&self) -> io::Result<(Tree, Tree)> {
        let base = self.base()?;
        let now = self.now(&base)?;
        Ok((work_in(base), work_in(now)))
    }

    /// Takes back the changes in folders that the phase has made repositories, and names those.
    fn take_out_repositories(&self, base: &Tree, theirs: &mut Tree) -> Vec<TreePath> {
        let changes = diff(base, theirs);
        let folders = changes
            .iter()
            .flat_map(|it| it.path.folders().chain([it.path.clone()]));
        let mut repositories = BTreeSet::from_iter(folders);
        repositories.retain(|folder| self.root().join(folder).join(".git").exists());
        let is_inside =
            |change: &&Change| repositories.iter().any(|it| change.path.starts_with(it));
        apply(
            theirs,
            changes.iter().filter(is_inside).map(Change::reversed),
        );
        repositories.into_iter().collect()
    }

    /// Whether its changes are in the checkout.
    pub fn is_merged(&self) -> io::Result<bool> {
        Ok(self.stored_outcome()?.is_applied)
    }

    pub(super) fn is_wholly_merged(&self) -> io::Result<bool> {
        let outcome = self.stored_outcome()?;
        Ok(outcome.is_applied && outcome.takes_all && outcome.conflicts.is_empty())
    }

    fn outcome_file(&self) -> PathBuf {
        self.folder.join("merge.json")
    }

    fn stored_outcome(&self) -> io::Result<Outcome> {
        Ok(read_json(&self.outcome_file())?.unwrap_or_default())
    }

    fn save_outcome(&self, outcome: &Outcome) -> io::Result<()> {
        let path = self.outcome_file();
        replace_file(&path, &serde_json::to_vec(outcome)?).map_err(about(&path))
    }
}

/// The changes that bring `theirs` into the checkout. The conflicts are added to `open`.
fn plan(
    checkout: &TreeStore,
    base: &Tree,
    theirs: &Tree,
    repositories: Vec<TreePath>,
    open: &mut Vec<OpenConflict>,
) -> io::Result<Vec<Change>> {
    let changes = diff(base, theirs);
    let paths = || changes.iter().map(|it| (&it.path, Keeping::Required));
    let mut ours = base.clone();
    checkout.refresh(&mut ours, paths())?;
    // Only a file that has gone can have been renamed, and only then is the whole checkout read.
    let is_gone =
        |it: &Change| it.is_of_file() && it.before.is_some() && !ours.contains_key(&it.path);
    if changes.iter().any(is_gone) {
        ours.extend(work_in(checkout.read_project()?));
    }

    let mut merge = checkout.merge(base, &ours, theirs)?;
    for conflict in merge.conflicts {
        open.push(mark(checkout, &mut merge.tree, conflict)?);
    }
    for path in repositories {
        let what = "this phase made it a repository, which cannot be merged. Add it here again";
        open.push(leave_note(checkout, &mut merge.tree, path, what)?);
    }
    Ok(diff(&ours, &merge.tree))
}

/// Puts the phase's side of a conflict into `tree`, beside the checkout's.
fn mark(checkout: &TreeStore, tree: &mut Tree, conflict: Conflict) -> io::Result<OpenConflict> {
    let Conflict { path, kind, theirs } = conflict;
    let cause = match kind {
        ConflictKind::Lines => {
            let what = "it has conflict markers; `theirs` is this phase".into();
            return Ok(OpenConflict {
                path,
                what,
                beside: None,
            });
        }
        _ if theirs.is_empty() => {
            let what = "this phase removed it, and somebody else changed or renamed it. Remove it or keep it";
            return leave_note(checkout, tree, path, what);
        }
        ConflictKind::NotText => "both sides changed it, and it is no text",
        ConflictKind::FileAndFolder => "one side has a file there, and the other a folder",
        ConflictKind::RemovedByUs | ConflictKind::RemovedByThem => {
            "this phase changed or renamed it, and somebody else removed or renamed it"
        }
    };
    let beside = free_name(checkout, tree, &path, ".theirs");
    for (inner, node) in subtree(&theirs, &path) {
        let rest = &inner.as_bytes()[path.as_bytes().len()..];
        tree.insert(beside.with_suffix(rest), *node);
    }
    let what =
        format!("{cause}. This phase's version is {beside}: move it into place, or remove it");
    Ok(OpenConflict {
        path,
        what,
        beside: Some(beside),
    })
}

/// Marks a conflict in which the phase has no version to offer.
fn leave_note(
    checkout: &TreeStore,
    tree: &mut Tree,
    path: TreePath,
    what: &str,
) -> io::Result<OpenConflict> {
    let note = free_name(checkout, tree, &path, ".conflict");
    let what = format!("{what}, and then remove {note}");
    tree.insert(
        note.clone(),
        checkout.put(format!("{path}: {what}.\n").as_bytes())?,
    );
    Ok(OpenConflict {
        path,
        what,
        beside: Some(note),
    })
}

fn free_name(checkout: &TreeStore, tree: &Tree, path: &TreePath, suffix: &str) -> TreePath {
    let mut name = path.with_suffix(suffix.as_bytes());
    while tree.contains_key(&name) || checkout.root().join(&name).symlink_metadata().is_ok() {
        name = name.with_suffix(b"~");
    }
    name
}
