//! Changes to git's hooks and configuration that no sandbox has vetted. They stay, so they are named,
//! and undo takes them back.

use std::{collections::BTreeSet, fs, io, path::Path};

use super::{
    Restoration, Snapshots,
    log::{ChangeLog, Entry, LogWriter},
    revert::is_kept,
};
use crate::{
    git::{
        GitCommand,
        config::{self, Owner, Setting},
        metadata::Metadata,
    },
    tree::{Change, FileType, Keeping, Node, Tree, TreePath, is_same},
};

/// A hook or a configuration file of git that a call has changed.
pub struct ControlChange {
    /// The file.
    pub path: TreePath,
    /// The names of the settings that differ, if it is a configuration file.
    pub settings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Control {
    Hook,
    Config,
}

fn values<'a>(settings: &'a [Setting], key: &str) -> Vec<&'a str> {
    let of_key = settings.iter().filter(|it| it.key == key);
    of_key.map(|it| &*it.value).collect()
}

fn differing_keys<'a>(one: &'a [Setting], other: &'a [Setting]) -> BTreeSet<&'a str> {
    let keys = one.iter().chain(other).map(|it| &*it.key);
    keys.filter(|key| values(one, key) != values(other, key))
        .collect()
}

impl Snapshots {
    /// Which of the two a path is, in a repository that still exists. Other files in a git folder
    /// that git does not know may be a tool's only copy of something, as git-annex's are.
    pub(super) fn control_at(&self, name: &TreePath) -> Option<Control> {
        let path = self.store.root().join(name);
        let inside = self.classifier().git_path(&path)?;
        let is_in_hooks = || path.starts_with(inside.checkout.join("hooks"));
        let control = match inside.kind {
            Metadata::Config => Control::Config,
            Metadata::Unknown if is_in_hooks() => Control::Hook,
            _ => return None,
        };
        inside.checkout.join("HEAD").exists().then_some(control)
    }

    /// Describes a change, if it is to a hook or a setting.
    ///
    /// Undo leaves a new repository where it is, and that needs its configuration. So a new
    /// configuration file counts as a change from its own harmless settings.
    pub(super) fn as_control_change(
        &self,
        change: &mut Change,
    ) -> io::Result<Option<ControlChange>> {
        let is_file = !change.is_empty() && change.is_of_file();
        let Some(control) = is_file.then(|| self.control_at(&change.path)).flatten() else {
            return Ok(None);
        };
        let mut settings = Vec::new();
        if control == Control::Config
            && let (Some(mut old), Some(new)) =
                (self.settings(change.before), self.settings(change.after))
        {
            if let (None, Some(file)) = (change.before, change.after) {
                let owner = Owner {
                    is_workspace: false,
                    is_work_tree: &|_| true,
                };
                old.clone_from(&new);
                old.retain(|it| config::is_harmless(&[], std::slice::from_ref(it), &owner));
                if old == new {
                    return Ok(None);
                }
                change.before = Some(self.with_settings(file, &new, &old)?);
            }
            settings.extend(differing_keys(&old, &new).into_iter().map(String::from));
        }
        let path = change.path.clone();
        Ok(Some(ControlChange { path, settings }))
    }

    /// The settings in a version of a configuration file. Nothing, if git cannot read it.
    fn settings(&self, version: Option<Node>) -> Option<Vec<Setting>> {
        match version {
            None => Some(Vec::new()),
            Some(node) if matches!(node.form, FileType::File { .. }) => {
                config::parse(&self.store.content(node).ok()?).ok()
            }
            Some(_) => None,
        }
    }

    /// A version of `file`, which `has` these settings, with the `wanted` ones instead. Git makes
    /// the edits, so the comments and the other lines stay.
    fn with_settings(&self, file: Node, has: &[Setting], wanted: &[Setting]) -> io::Result<Node> {
        let copy = tempfile::NamedTempFile::new_in(self.folder())?.into_temp_path();
        fs::write(&copy, self.store.content(file)?)?;
        let edit = |arguments: &[&str]| {
            GitCommand::new(["config", "--file"])
                .args([&*copy])
                .args(arguments)
                .output_in(Path::new("/"))
        };
        for key in differing_keys(has, wanted) {
            if !values(has, key).is_empty() {
                edit(&["--unset-all", "--", key])?;
            }
            for value in values(wanted, key) {
                edit(&["--add", "--", key, value])?;
            }
        }
        let edited = self.store.put(&fs::read(&copy)?)?;
        Ok(Node {
            form: file.form,
            ..edited
        })
    }

    /// Takes back the changes to these hooks and configuration files. What somebody else has
    /// changed again stays, and is named.
    pub(super) fn restore_controls(
        &self,
        log: &ChangeLog,
        paths: Vec<(TreePath, Control)>,
        writer: &mut LogWriter,
        outcome: &mut Restoration,
    ) -> io::Result<()> {
        let mut way_back = Vec::new();
        for (path, control) in paths {
            let now = self.store.look(&path, Keeping::Anyway)?;
            let (mut wanted, mut is_whole) = (now, true);
            for change in log.changes[&path].iter().rev() {
                if !is_kept(change.before) || !is_kept(wanted) {
                    is_whole = false;
                } else if is_same(wanted, change.after) {
                    wanted = change.before;
                } else if !is_same(wanted, change.before) {
                    is_whole &= match control {
                        Control::Hook => self.take_out_lines(change, &mut wanted)?,
                        Control::Config => self.take_out_settings(change, &mut wanted)?,
                    };
                }
            }
            outcome.kept.extend((!is_whole).then(|| path.to_string()));
            if !is_same(now, wanted) {
                outcome.history.push(path.to_string());
                way_back.push(Change {
                    path,
                    before: now,
                    after: wanted,
                });
            }
        }
        writer.add(way_back.iter().cloned().map(Entry::Changed))?;
        self.store.restore(&way_back)
    }

    /// Says whether the change could be taken out of `file`.
    fn take_out_lines(&self, change: &Change, file: &mut Option<Node>) -> io::Result<bool> {
        let name = TreePath::new("hook");
        let [base, ours, theirs] = [change.after, *file, change.before]
            .map(|node| Tree::from_iter(node.map(|node| (name.clone(), node))));
        let merge = self.store.merge(&base, &ours, &theirs)?;
        if merge.conflicts.is_empty() {
            *file = merge.tree.get(&name).copied();
        }
        Ok(merge.conflicts.is_empty())
    }

    /// Says whether all of the change could be taken out of `file`. Git adds each new section at the
    /// end, so a merge of lines would find a conflict between settings that have none.
    fn take_out_settings(&self, change: &Change, file: &mut Option<Node>) -> io::Result<bool> {
        let versions = [change.before, change.after, *file].map(|it| self.settings(it));
        let (Some(node), [Some(before), Some(after), Some(now)]) = (*file, versions) else {
            return Ok(false);
        };
        let (mut wanted, mut is_whole) = (now.clone(), true);
        for key in differing_keys(&before, &after) {
            if values(&now, key) == values(&after, key) {
                wanted.retain(|it| it.key != key);
                wanted.extend(before.iter().filter(|it| it.key == key).cloned());
            } else {
                is_whole &= values(&now, key) == values(&before, key);
            }
        }
        *file = Some(self.with_settings(node, &now, &wanted)?);
        Ok(is_whole)
    }
}
