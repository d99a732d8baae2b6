//! Judges a change to an autorun file by its content.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use coppice_sandbox::paths::real_path;

use crate::{
    autorun::Autorun,
    classifier::Classifier,
    git::{
        config::{self, Owner},
        metadata::Metadata,
        refs::Refs,
    },
    text,
    tree::{Change, Digest, FileType, Node, TreeStore},
};

const LARGEST_CONFIG: u64 = 1 << 20;

pub(super) struct Vetting<'a> {
    pub store: &'a TreeStore,
    /// Gives the workspace's branches as they were before any command moved them.
    pub history: &'a dyn Fn() -> Refs,
    /// What autorun files have held before a command changed them, and so was the user's.
    pub earlier: &'a HashSet<Digest>,
}

impl Vetting<'_> {
    /// Whether a change that has been made may stay.
    pub fn accepts(&self, change: &Change) -> bool {
        self.is_harmless(change).unwrap_or(false)
    }

    /// What takes the place of a change that may not stay. A rebase only loses its commands, so
    /// that it can go on.
    pub fn replacement(&self, change: &Change) -> io::Result<Option<Node>> {
        match change.after {
            Some(node)
                if change.path.ends_with("git-rebase-todo") && node.form != FileType::Link =>
            {
                let todo = self.content(Some(node)).unwrap_or_default();
                let todo = String::from_utf8_lossy(&todo);
                let kept = todo
                    .split_inclusive('\n')
                    .filter(|line| !runs_a_command(line));
                self.store
                    .put(kept.collect::<String>().as_bytes())
                    .map(Some)
            }
            // What was too large to keep cannot come back, but the new content must not stay.
            _ => Ok(change.before.filter(|node| node.form != FileType::Unkept)),
        }
    }

    fn content(&self, node: Option<Node>) -> io::Result<Vec<u8>> {
        node.map_or(Ok(Vec::new()), |node| self.store.content(node))
    }

    fn is_harmless(&self, change: &Change) -> io::Result<bool> {
        let classifier = &self.store.classifier;
        let path = classifier.root.join(&change.path);
        let [before, after] = [change.before, change.after].map(|node| {
            node.filter(|it| !matches!(it.form, FileType::Folder | FileType::Unwatched))
        });
        let autorun = match (Autorun::of(classifier, &path), after) {
            (None, _) => return Ok(true),
            (Some(Autorun::Settings(settings)), _) => {
                let is_nested = classifier.around(&path).repository.root != classifier.root;
                let is_in_root = settings.parent() == Some(&classifier.root);
                return match (before, after) {
                    // Another repository's own files came with it, and show as that repository.
                    (None, Some(_)) if is_nested && !is_obeyed_by_git(classifier, &path) => {
                        Ok(true)
                    }
                    (_, Some(new)) if self.earlier.contains(&new.digest) => Ok(true),
                    (_, Some(new)) => self.is_committed(&path, new, true),
                    // Git can bring it back, as from a stash.
                    (Some(old), None) if is_in_root => self.is_committed(&path, old, false),
                    (_, None) => Ok(true),
                };
            }
            (Some(_), None) => return Ok(true),
            (Some(autorun), Some(node)) if node.form == FileType::Link => {
                let moved = self.earlier.contains(&node.digest);
                return Ok(moved && matches!(autorun, Autorun::Git(_)));
            }
            (Some(autorun), Some(_)) if autorun.is_data() => return Ok(true),
            (Some(autorun), Some(_)) => autorun,
        };
        let is_moved = after.is_some_and(|node| self.earlier.contains(&node.digest));
        let new = self.content(after)?;
        let text = String::from_utf8_lossy(&new);
        Ok(match autorun {
            Autorun::Git(inside) => match inside.kind {
                Metadata::CommonDir => text.trim_end() == "../..",
                Metadata::RebaseTodo => !text.lines().any(runs_a_command),
                _ if is_moved => true,
                Metadata::Config => {
                    is_harmless_config(classifier, &path, &self.content(before)?, &new)
                }
                _ => false,
            },
            Autorun::GitLink => leads_to_guarded_folder(classifier, &path, &text),
            _ => {
                before.is_some()
                    || is_moved
                    || is_harmless_repository(classifier, &path.with_file_name(""))
            }
        })
    }

    /// Whether the project's history had this version of the file, before the run or now.
    fn is_committed(&self, path: &Path, node: Node, before_the_run: bool) -> io::Result<bool> {
        let repository = self.store.classifier.around(path).repository.clone();
        let folder = repository.root.join(".git");
        let name = path
            .strip_prefix(&repository.root)
            .map_err(io::Error::other)?;
        let history = if before_the_run && repository.root == self.store.classifier.root {
            (self.history)()
        } else {
            Refs::read(&folder)
        };
        let content = self.content(Some(node))?;
        // Git may have changed its line ends on the way out.
        let as_stored = String::from_utf8_lossy(&content).replace("\r\n", "\n");
        Ok(history.have_version(&folder, name, &content)?
            || history.have_version(&folder, name, as_stored.as_bytes())?)
    }
}

fn is_obeyed_by_git(classifier: &Classifier, path: &Path) -> bool {
    let configs = [
        classifier.around(path).repository.config(),
        classifier.own().config(),
    ];
    let mut obeyed = configs.iter().flat_map(|config| &config.obeyed);
    obeyed.any(|it| path.starts_with(it))
}

fn runs_a_command(line: &str) -> bool {
    matches!(line.split_whitespace().next(), Some("exec" | "x"))
}

/// Whether the configuration file at `path` may change from `old` to `new`.
fn is_harmless_config(classifier: &Classifier, path: &Path, old: &[u8], new: &[u8]) -> bool {
    let folder = path.with_file_name("");
    let is_work_tree = |value: &str| {
        let tree = real_path(&folder.join(value));
        let is_plain = |tree: &Path| Autorun::of(classifier, &tree.join("file")).is_none();
        !value.starts_with('~')
            && tree.is_ok_and(|tree| classifier.contains(&tree) && is_plain(&tree))
    };
    let owner = Owner {
        is_workspace: classifier.own_git_folder() == Some(&folder),
        is_work_tree: &is_work_tree,
    };
    match (config::parse(old), config::parse(new)) {
        (Ok(old), Ok(new)) => config::is_harmless(&old, &new, &owner),
        _ => false,
    }
}

/// The text of a configuration file. One that is missing is empty.
fn read_config(path: &Path) -> io::Result<Vec<u8>> {
    match text::read_bytes(path, LARGEST_CONFIG) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other,
    }
}

/// Whether a `.git` file leads to a submodule's or a work tree's place in a git folder around it.
fn leads_to_guarded_folder(classifier: &Classifier, link: &Path, text: &str) -> bool {
    let Some(target) = text.trim_end().strip_prefix("gitdir: ") else {
        // Git does not follow it.
        return true;
    };
    let written = link.with_file_name("").join(target);
    // A link on the way could later be turned elsewhere.
    if written.ancestors().any(Path::is_symlink) {
        return false;
    }
    let Ok(target) = real_path(&written) else {
        return false;
    };
    let around = link.ancestors().skip(2).map(|folder| folder.join(".git"));
    let mut guarded = around
        .filter(|folder| classifier.contains(folder))
        .chain(classifier.own_git_folder().map(PathBuf::from));
    guarded.any(|folder| {
        target.strip_prefix(folder).is_ok_and(|inner| {
            (inner.starts_with("modules") || inner.starts_with("worktrees"))
                && !inner.iter().any(|name| name == "refs")
        })
    })
}

/// Whether git would run nothing in this folder, if it took it for a repository.
fn is_harmless_repository(classifier: &Classifier, folder: &Path) -> bool {
    let is_plain = |name: &str| {
        let path = folder.join(name);
        path.is_dir()
            || (!path.is_symlink()
                && read_config(&path)
                    .is_ok_and(|it| is_harmless_config(classifier, &path, b"", &it)))
    };
    let hooks = folder.join("hooks");
    let mut names = fs::read_dir(&hooks).into_iter().flatten().flatten();
    is_plain("config")
        && is_plain("config.worktree")
        && folder.join("commondir").symlink_metadata().is_err()
        && !hooks.is_symlink()
        && names.all(|hook| hook.file_name().to_string_lossy().contains('.'))
}
