//! A private copy of the workspace, for a phase that runs beside others.
//!
//! It is a repository of its own, so nothing that a command does in it reaches the user's refs or
//! index. A tree store beside it keeps the files as they were at its start, for the merge.

mod carry;
mod installed;
mod merge;
mod repository;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;

pub use merge::OpenConflict;

use crate::{
    generated::{self, Content},
    git::GitCommand,
    tree::{
        FileType, Keeping, Node, Tree, TreePath, TreeStore, about, apply, damaged, diff, is_same,
        read_json,
    },
    write::{remove_folder, replace_file},
};

/// The worktree of one phase, whether or not it has been made.
#[derive(Clone)]
pub struct Worktree {
    /// The root of the user's checkout.
    source: PathBuf,
    /// Holds the copy, and whatever else belongs to this worktree alone.
    pub folder: PathBuf,
}

/// Whether a node is part of the work that a merge is about.
fn is_work(node: &Node) -> bool {
    node.is_kept() && !node.ignored
}

fn work_in(mut tree: Tree) -> Tree {
    tree.retain(|_, node| is_work(node));
    tree
}

impl Worktree {
    /// `folder` must be a real path.
    pub fn new(source: &Path, folder: PathBuf) -> Self {
        Self {
            source: source.into(),
            folder,
        }
    }

    /// Where the phase works.
    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// The worktree's store, for the files below `root`.
    fn store_for(&self, root: &Path, excluded: &[PathBuf]) -> TreeStore {
        TreeStore::new(root, self.folder.join("store"), excluded.into())
    }

    fn ready_mark(&self) -> PathBuf {
        self.folder.join("ready")
    }

    /// Whether it has been made whole.
    pub fn exists(&self) -> bool {
        self.ready_mark().exists()
    }

    /// Copies the checkout as it is now, without the `excluded` folders. Git's ignored files stay
    /// behind, except for those that `.worktreeinclude` names and for installed dependencies.
    pub fn create(&self, excluded: &[PathBuf]) -> io::Result<()> {
        // Without the mark, nobody has worked in it.
        if self.folder.exists() {
            remove_folder(&self.folder).map_err(about(&self.folder))?;
        }
        let own = self.store_for(&self.root(), &[]);
        own.objects.create()?;
        let (cloned, originals) =
            rayon::join(|| self.clone_repository(), || self.originals(excluded));
        let (base, installed) = cloned.and(originals)?;
        own.fill(&base)?;
        self.save_base(&base)?;
        self.link_dependencies(&installed)?;
        replace_file(&self.ready_mark(), self.tips()?.as_bytes())
    }

    /// Takes over what has changed in the checkout since, in the files that the phase has not
    /// touched. That may be what a blocked phase has asked for.
    pub fn catch_up(&self, excluded: &[PathBuf]) -> io::Result<()> {
        let own = self.store_for(&self.root(), &[]);
        let mut base = self.base()?;
        let (originals, installed) = self.originals(excluded)?;
        let mut news = diff(&base, &originals);
        let mut ours = base.clone();
        own.refresh(
            &mut ours,
            news.iter().map(|it| (&it.path, Keeping::Required)),
        )?;
        news.retain(|change| is_same(change.before, ours.get(&change.path).copied()));

        let mut theirs = base.clone();
        apply(&mut theirs, news.clone());
        let merged = own.merge(&base, &ours, &theirs)?.tree;
        news.retain(|change| is_same(change.after, merged.get(&change.path).copied()));
        // In this order, a kill in between leaves a change that merges as nothing.
        own.restore(&diff(&ours, &merged))?;
        apply(&mut base, news);
        self.save_base(&base)?;
        self.link_dependencies(&installed)
    }

    /// What a worktree gets of the checkout: files, and folders of dependencies. The files that are
    /// marked as ignored are never merged back.
    fn originals(&self, excluded: &[PathBuf]) -> io::Result<(Tree, Vec<TreePath>)> {
        let checkout = self.store_for(&self.source, excluded);
        let all = checkout.read_project()?;
        let is_installed = |(path, node): &(&TreePath, &Node)| {
            !is_work(node)
                && generated::content_of(path) == Some(Content::Dependencies)
                && self.source.join(path).is_dir()
        };
        let installed = all
            .iter()
            .filter(is_installed)
            .map(|it| it.0.clone())
            .collect();
        let mut tree = work_in(all);
        if self.source.join(".worktreeinclude").exists() {
            let options = ["--others", "--ignored", "--exclude-from=.worktreeinclude"];
            let list = GitCommand::new(["ls-files", "-z"]).args(options);
            for name in list
                .output_in(&self.source.join(".git"))?
                .split(|byte| *byte == 0)
            {
                let path = TreePath::from_bytes(name);
                let node = checkout.look(&path, Keeping::Required)?;
                if let Some(node) = node.filter(|it| it.is_kept() && !it.is_folder()) {
                    tree.entry(path).or_insert(Node {
                        ignored: true,
                        ..node
                    });
                }
            }
        }
        Ok((tree, installed))
    }

    fn base_file(&self) -> PathBuf {
        self.folder.join("base.json")
    }

    fn save_base(&self, base: &Tree) -> io::Result<()> {
        let path = self.base_file();
        replace_file(&path, &serde_json::to_vec(base)?).map_err(about(&path))
    }

    /// The files that it began with.
    fn base(&self) -> io::Result<Tree> {
        match read_json(&self.base_file())? {
            Some(base) => Ok(base),
            None if self.folder.join("base").is_dir() => self.base_of_format_2(),
            None => Err(damaged(&self.base_file(), "it is missing")),
        }
    }

    /// Format 2 kept those files as plain copies, in two folders.
    fn base_of_format_2(&self) -> io::Result<Tree> {
        let mut base = Tree::new();
        for (name, ignored) in [("included", true), ("base", false)] {
            let copies = self.store_for(&self.folder.join(name), &[]);
            copies.objects.create()?;
            let files = copies.read_folder(copies.root())?.into_iter();
            base.extend(files.map(|(path, node)| (path, Node { ignored, ..node })));
        }
        self.save_base(&base)?;
        Ok(base)
    }

    /// The worktree's files now. One that it began with counts as it did then, even if git has come
    /// to ignore it.
    fn now(&self, base: &Tree) -> io::Result<Tree> {
        let own = self.store_for(&self.root(), &[]);
        let mut now = own.read_project()?;
        // A new `node_modules` that git does not ignore may be a test's data.
        let is_new_work = |(path, node): &(&TreePath, &Node)| {
            let folder = own.root().join(path);
            node.form == FileType::Unwatched
                && generated::content_of(path) == Some(Content::Dependencies)
                && !own.classifier.ignores_folder(&folder)
                && ![generated::LINKS_MARK, "pyvenv.cfg"]
                    .iter()
                    .any(|it| folder.join(it).exists())
        };
        for folder in Vec::from_iter(
            now.iter()
                .filter(is_new_work)
                .map(|it| own.root().join(it.0)),
        ) {
            now.extend(own.read_folder(&folder)?);
        }
        for (path, before) in base {
            if !now.get(path).is_some_and(is_work) || before.ignored {
                let node = own.look(path, Keeping::Required)?.filter(|it| it.is_kept());
                let ignored = before.ignored;
                now.extend(node.map(|node| (path.clone(), Node { ignored, ..node })));
            }
        }
        Ok(now)
    }

    /// Deletes it after its merge, unless it holds something that the merge did not take. Returns
    /// whether it is gone.
    pub fn remove(&self) -> io::Result<bool> {
        if !self.exists() {
            return Ok(true);
        }
        if !self.merged_cleanly()? || self.has_other_files()? || self.has_other_commits()? {
            return Ok(false);
        }
        fs::remove_file(self.ready_mark())?;
        remove_folder(&self.folder)?;
        Ok(true)
    }

    /// Whether it has ignored files that the phase has made or changed.
    fn has_other_files(&self) -> io::Result<bool> {
        let base = self.base()?;
        let is_other = |(path, node): (TreePath, Node)| {
            let is_generated = node.form == FileType::Unwatched
                && generated::looks_generated(&self.root().join(&path));
            let is_as_given = is_same(base.get(&path).copied(), Some(node));
            node.ignored && !is_generated && !is_as_given && !self.holds_only(&path, &base)
        };
        Ok(self.now(&base)?.into_iter().any(is_other))
    }

    /// Whether a path is a folder with no file but those in `known`.
    fn holds_only(&self, folder: &TreePath, known: &Tree) -> bool {
        let root = self.root();
        let is_known = |entry: ignore::DirEntry| {
            let name = entry.path().strip_prefix(&root).map(TreePath::new);
            entry.path().is_dir()
                || (entry.depth() > 0 && name.is_ok_and(|it| known.contains_key(&it)))
        };
        let mut entries = WalkBuilder::new(root.join(folder))
            .standard_filters(false)
            .build();
        entries.all(|entry| entry.is_ok_and(is_known))
    }
}
