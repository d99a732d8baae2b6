//! Branches, tags and stashes: how a command moved them, and how to bring back what that lost.

use std::{collections::HashMap, ffi::OsString, io, path::Path};

use serde::{Deserialize, Serialize};

use super::GitCommand;

const STASH: &str = "refs/stash";

/// Each name with its commit. A stash is named by its commit and has its message, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refs(Vec<(String, String)>);

/// A change of one branch, tag or stash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefMove {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Whether commits that it led to are no longer behind it.
    pub is_loss: bool,
}

impl Refs {
    /// A folder that is no repository has none.
    pub fn read(folder: &Path) -> Self {
        let format = "--format=%(if)%(symref)%(then)%(else)%(refname) %(objectname)%(end)";
        let listing = GitCommand::new(["for-each-ref", format])
            .text_in(folder)
            .unwrap_or_default();
        let mut refs = Vec::new();
        for (name, commit) in listing.lines().filter_map(|line| line.split_once(' ')) {
            if name != STASH {
                refs.push((name.into(), commit.into()));
                continue;
            }
            let entries =
                GitCommand::new(["log", "-g", "--format=%H %gs", STASH, "--"]).text_in(folder);
            for line in entries.unwrap_or_default().lines().rev() {
                let (commit, message) = line.split_once(' ').unwrap_or((line, ""));
                refs.push((format!("{STASH} {commit}"), message.into()));
            }
        }
        Self(refs)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| &**value)
    }

    /// What has become of them in `later`. What a remote has can be fetched again.
    pub fn moves_to(&self, later: &Self, folder: &Path) -> Vec<RefMove> {
        let old: HashMap<_, _> = self.0.iter().cloned().collect();
        let new: HashMap<_, _> = later.0.iter().cloned().collect();
        let added = later.0.iter().filter(|(name, _)| !old.contains_key(name));
        let is_own = |name: &str| {
            let kept = ["refs/heads/", "refs/tags/", "refs/notes/", STASH];
            kept.iter().any(|start| name.starts_with(start))
        };
        let moved = |name: &String| RefMove {
            name: name.clone(),
            before: old.get(name).cloned(),
            after: new.get(name).cloned(),
            is_loss: old
                .get(name)
                .is_some_and(|before| !contains(folder, new.get(name).map(|it| &**it), before)),
        };
        let names = self.0.iter().chain(added).map(|(name, _)| name);
        names
            .filter(|name| is_own(name) && old.get(*name) != new.get(*name))
            .map(moved)
            .collect()
    }

    /// Whether the history behind them has a version of the file at `path` with this content.
    pub fn have_version(&self, folder: &Path, path: &Path, content: &[u8]) -> io::Result<bool> {
        let hash = GitCommand::new(["hash-object", "--stdin", "--no-filters"]).input(content);
        let wanted = format!("--find-object={}", hash.text_in(folder)?);
        let mut tips = String::new();
        for (name, value) in &self.0 {
            tips += name.split_once(' ').map_or(value, |(_, commit)| commit);
            tips += "\n";
        }
        if tips.is_empty() {
            return Ok(false);
        }
        let mut literal = OsString::from(":(top,literal)");
        literal.push(path);
        let search = ["log", "-1", "--format=%H", "--full-history", "--no-renames"];
        let search = GitCommand::new(search).args(["--ignore-missing", "--stdin", &wanted, "--"]);
        Ok(!search
            .args([literal])
            .input(tips)
            .output_in(folder)?
            .is_empty())
    }
}

/// Whether `commit` is in the history of `tip`.
fn contains(folder: &Path, tip: Option<&str>, commit: &str) -> bool {
    tip.is_some_and(|tip| {
        let arguments = [
            "merge-base",
            "--is-ancestor",
            "--end-of-options",
            commit,
            tip,
        ];
        tip == commit || GitCommand::new(arguments).text_in(folder).is_ok()
    })
}

impl RefMove {
    /// Its name for people, such as `branch main`.
    pub fn label(&self) -> String {
        let kinds = [("refs/heads/", "branch "), ("refs/tags/", "tag ")];
        if self.name.starts_with(STASH) {
            return format!("stash \"{}\"", self.before.as_deref().unwrap_or_default());
        }
        let labelled = kinds
            .iter()
            .find_map(|(start, kind)| Some(format!("{kind}{}", self.name.strip_prefix(start)?)));
        labelled.unwrap_or(self.name.clone())
    }

    /// Brings back what it lost, if that is still lost, and returns the move that this took. `now`
    /// is what the repository has.
    pub fn recover(&self, folder: &Path, now: &Refs) -> io::Result<Option<Self>> {
        let current = now.get(&self.name);
        let Some(lost) = self.before.as_deref() else {
            return Ok(None);
        };
        if contains(folder, current, lost) {
            return Ok(None);
        }
        if let Some((_, commit)) = self.name.split_once(' ') {
            let store = ["update-ref", "--create-reflog", "-m", lost, STASH, commit];
            GitCommand::new(store).text_in(folder)?;
        } else if current.is_none() || current == self.after.as_deref() {
            self.set(folder, current, Some(lost))?;
        } else {
            // Somebody has gone on from there, so both lines are kept.
            let short = self.name.splitn(3, '/').last().unwrap_or_default();
            let beside = Self {
                name: format!("refs/heads/recovered/{short}-{lost:.7}"),
                after: None,
                ..self.clone()
            };
            return beside.recover(folder, now);
        }
        Ok(Some(Self {
            name: self.name.clone(),
            before: current.map(Into::into),
            after: Some(lost.into()),
            is_loss: false,
        }))
    }

    /// Takes back a recovery, unless somebody has gone on from it. A stash stays.
    pub fn take_back(&self, folder: &Path, now: &Refs) -> io::Result<bool> {
        let can = !self.name.starts_with(STASH) && now.get(&self.name) == self.after.as_deref();
        if can {
            self.set(folder, self.after.as_deref(), self.before.as_deref())?;
        }
        Ok(can)
    }

    fn set(&self, folder: &Path, old: Option<&str>, new: Option<&str>) -> io::Result<()> {
        let name = &*self.name;
        let expected = old.unwrap_or_default();
        match new {
            Some(new) => GitCommand::new(["update-ref", "-m", "undo", name, new, expected])
                .text_in(folder)?,
            None => GitCommand::new(["update-ref", "-d", name, expected]).text_in(folder)?,
        };
        let head = GitCommand::new(["symbolic-ref", "-q", "HEAD"]).text_in(folder);
        if let (Some(old), Some(new)) = (old, new)
            && head.is_ok_and(|head| head == name)
        {
            // The index follows the branch, unless that would lose something that is staged.
            GitCommand::new(["read-tree", "-i", "-m", old, new])
                .text_in(folder)
                .ok();
        }
        Ok(())
    }
}
