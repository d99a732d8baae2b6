//! All that a run has changed: from each file as the run first found it, to that file as the run
//! last left it. It lies beside the logs, so that it can be shown on any machine.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    io,
};

use coppice_journal::RunFolder;
use coppice_workspace::{
    Workspace,
    tree::{Change, Node, TreePath, TreeStore},
};
use serde::{Deserialize, Serialize};

use crate::{
    FileDiff, Hint, Result,
    changes::{LONGEST_TEXT, TextReader, Versions},
    check_files::FileRole,
    error::IoContext,
    hints,
};

const FILE: &str = "change.json";
/// After this many bytes of hunks, only the files that a reader is sent to get theirs.
const LONGEST_DIFF: usize = 2 << 20;

/// What a run had changed when it last stopped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetChange {
    /// The changed tests and checks, then the other files that are worth a look, then the rest.
    pub files: Vec<FileDiff>,
    /// The tests and check files among them that were there before the run.
    pub changed_checks: Vec<String>,
    /// The lines that are worth a look.
    pub hints: Vec<Hint>,
    /// The commits since the run began, oldest first.
    pub commits: Vec<Commit>,
    /// How the run found each of those files, for the next process, which may be on another machine.
    #[serde(default)]
    pub(crate) found: BTreeMap<TreePath, Option<Node>>,
}

/// A git commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    /// Its abbreviated id.
    pub id: String,
    /// The first line of its message.
    pub subject: String,
}

/// What the run's log knows that bears on its change.
pub(crate) struct Bearings {
    /// The commit that the run began at.
    pub commit: Option<String>,
    /// The commands that guard the work.
    pub checks: Vec<String>,
    /// The files in which a reviewer has found something.
    pub criticized: HashSet<String>,
}

impl NetChange {
    /// There is none if the run has never come to a stop, or was written before these were kept.
    pub fn read(folder: &RunFolder) -> Result<Option<Self>> {
        Ok(coppice_journal::read_json(&folder.path().join(FILE))?)
    }

    pub(crate) fn write(&self, folder: &RunFolder) -> Result<()> {
        let json = serde_json::to_vec(self)
            .map_err(io::Error::from)
            .about(FILE)?;
        Ok(folder.write(FILE, &json)?)
    }

    /// Compares the files as they were `found` with the files as they are now.
    pub(crate) fn until_now(
        found: BTreeMap<TreePath, Option<Node>>,
        bearings: &Bearings,
        store: &TreeStore,
        workspace: &Workspace,
    ) -> io::Result<Self> {
        let mut net = Self::default();
        let mut changes = Vec::new();
        for (path, before) in found {
            let after = store.current(&path)?;
            let mut change = Change {
                path,
                before,
                after,
            };
            if !change.is_empty() {
                net.found.insert(change.path.clone(), before);
                change.before = before
                    .map(|node| store.or_at_commit(node, bearings.commit.as_deref(), &change.path));
                changes.push(change);
            }
        }
        if !changes.is_empty() {
            let reader = TextReader::new(net.found.keys().cloned(), store, workspace);
            net.describe(Versions::of(&changes, store)?, bearings, &reader);
        }
        Ok(net)
    }

    fn describe(&mut self, mut files: Vec<Versions>, bearings: &Bearings, reader: &TextReader) {
        let is_changed_check = |file: &Versions| {
            let role = FileRole::of(&file.old_path, &bearings.checks);
            file.before.is_some() && role.judges_the_work()
        };
        let checks = files.iter().filter(|it| is_changed_check(it));
        self.changed_checks = checks.map(|it| it.path.clone()).collect();
        self.hints = hints::of(
            files
                .iter()
                .filter_map(|file| Some((&*file.path, reader.texts(file, LONGEST_TEXT)?))),
        );

        let checks = HashSet::<_>::from_iter(&self.changed_checks);
        let hinted = HashSet::<_>::from_iter(self.hints.iter().map(|it| &it.path));
        let is_cited = |path: &String| hinted.contains(path) || bearings.criticized.contains(path);
        files.sort_by_key(|it| (!checks.contains(&it.path), !is_cited(&it.path)));
        let mut size = 0;
        for file in &files {
            let is_needed = checks.contains(&file.path) || is_cited(&file.path);
            let longest = if is_needed { usize::MAX } else { LONGEST_TEXT };
            let mut diff = file.diff(&reader.texts(file, longest));
            if !is_needed && size + diff.hunks.len() > LONGEST_DIFF {
                diff.hunks = String::new();
                diff.notes.push("lines left out for size".into());
            }
            size += diff.hunks.len();
            self.files.push(diff);
        }
        // Among many like changes to tests, the one that does more must stand out.
        self.files[..checks.len()]
            .sort_by_key(|it| (!is_cited(&it.path), Reverse(it.added + it.removed)));
    }
}
