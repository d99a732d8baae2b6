//! A private copy of the workspace, for a phase that runs beside others.
//!
//! It is a repository of its own, so nothing that a command does in it reaches the user's refs or
//! index. The merge needs the files as they were at its start, and those are in the checkout's store.

mod carry;
mod installed;
mod merge;
mod repository;
mod trash;

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use ignore::WalkBuilder;

pub use merge::OpenConflict;

use crate::{
    fingerprint::CLOCK_LAG,
    generated::{self, Content},
    git::GitCommand,
    snapshot::Snapshots,
    tree::{
        Change, FileType, Keeping, LOAN_PREFIX, Node, Tree, TreePath, TreeStore, about, apply,
        damaged, diff, is_same, read_json,
    },
    write::{remove_folder, replace_file},
};

/// The worktree of one phase, whether or not it has been made.
#[derive(Clone)]
pub struct Worktree {
    /// The root of the user's checkout.
    source: PathBuf,
    /// The checkout's store.
    checkout: Arc<TreeStore>,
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
    pub fn new(checkout: Arc<TreeStore>, folder: PathBuf) -> Self {
        Self {
            source: checkout.root().into(),
            checkout,
            folder,
        }
    }

    /// The undo history of the work in it.
    pub fn snapshots(&self) -> io::Result<Snapshots> {
        let folder = self
            .folder
            .join("snapshots")
            .join(TreeStore::name_for(&self.root()));
        let store = TreeStore::new(&self.root(), folder, Vec::new());
        let store = store.above(self.checkout.objects.folder.clone());
        Ok(Snapshots {
            store: store.filled_with(self.base()?, self.made()?).into(),
        })
    }

    /// When it was made, by the clock that its files have their times from.
    fn made(&self) -> io::Result<SystemTime> {
        self.ready_mark().metadata()?.modified()
    }

    /// While this link to its base exists, the checkout's store keeps those contents.
    fn loan(&self) -> PathBuf {
        let name = TreeStore::name_for(&self.folder);
        self.checkout
            .objects
            .folder
            .join(format!("{LOAN_PREFIX}{name}"))
    }

    /// Where the phase works.
    pub fn root(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// The worktree's store, for the files below `root`.
    fn store_for(&self, root: &Path, excluded: &[PathBuf]) -> TreeStore {
        TreeStore::new(root, self.folder.join("store"), excluded.into())
            .above(self.checkout.objects.folder.clone())
    }

    fn ready_mark(&self) -> PathBuf {
        self.folder.join("ready")
    }

    /// Whether it has been made whole.
    pub fn exists(&self) -> bool {
        self.ready_mark().exists()
    }

    /// Copies the checkout as it is now, and adds the work of the `leaders` in their order. Git's
    /// ignored files stay behind, except for the `needed` ones, those that `.worktreeinclude` names
    /// and installed dependencies. It is not made if the leaders' changes conflict.
    pub fn create(&self, needed: &[PathBuf], leaders: &[Self]) -> io::Result<()> {
        // Without the mark, nobody has worked in it.
        self.discard()?;
        if !leaders.iter().all(Self::exists) {
            return Ok(());
        }
        let own = self.store_for(&self.root(), &[]);
        own.objects.create()?;
        let _in_use = self.checkout.open()?;
        if !self.loan().is_symlink() {
            symlink(self.base_file(), self.loan())?;
        }
        let began = SystemTime::now() - CLOCK_LAG;
        let (made, originals) = std::thread::scope(|scope| {
            let making = scope.spawn(|| self.make_repository());
            let originals = self.originals(needed);
            (
                making
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                originals,
            )
        });
        let (mut base, installed) = made.and(originals)?;
        own.fill(&mut base, &self.source, began)?;
        for leader in leaders {
            if !self.take_work_of(leader, &mut base)? {
                return self.discard();
            }
        }
        self.save_base(&base)?;
        self.link_dependencies(&installed)?;
        replace_file(&self.ready_mark(), self.tips()?.as_bytes())
    }

    /// Deletes it, whatever it holds.
    pub fn discard(&self) -> io::Result<()> {
        fs::remove_file(self.ready_mark()).ok();
        if self.folder.exists() {
            remove_folder(&self.folder).map_err(about(&self.folder))?;
        }
        Ok(())
    }

    /// Takes over what has changed in the checkout since, in the files that the phase has not
    /// touched. That may be what a blocked phase has asked for.
    pub fn catch_up(&self, needed: &[PathBuf]) -> io::Result<()> {
        let own = self.store_for(&self.root(), &[]);
        let mut base = self.base()?;
        let (originals, installed) = self.originals(needed)?;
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
    fn originals(&self, needed: &[PathBuf]) -> io::Result<(Tree, Vec<TreePath>)> {
        let checkout = &self.checkout;
        checkout.warm_up()?;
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
        for path in self.included(needed)? {
            if !tree.contains_key(&path) {
                let node = checkout.look(&path, Keeping::Required)?;
                let node = node.filter(|it| it.is_kept() && !it.is_folder());
                tree.extend(node.map(|node| {
                    (
                        path,
                        Node {
                            ignored: true,
                            ..node
                        },
                    )
                }));
            }
        }
        Ok((tree, installed))
    }

    /// The files that it gets even if git ignores them. `needed` are from the root, and may be folders.
    fn included(&self, needed: &[PathBuf]) -> io::Result<Vec<TreePath>> {
        let mut paths = Vec::new();
        for path in needed {
            let mut walk = WalkBuilder::new(self.source.join(path));
            // Claude Code keeps whole checkouts among its settings.
            walk.standard_filters(false)
                .filter_entry(|it| !it.path().join(".git").exists());
            paths.extend(
                walk.build()
                    .flatten()
                    .map(|it| self.checkout.classifier.name(it.path())),
            );
        }
        if self.source.join(".worktreeinclude").exists() {
            let options = ["--others", "--ignored", "--exclude-from=.worktreeinclude"];
            let list = GitCommand::new(["ls-files", "-z"]).args(options);
            let listing = list.output_in(&self.source.join(".git"))?;
            paths.extend(listing.split(|byte| *byte == 0).map(TreePath::from_bytes));
        }
        Ok(paths)
    }

    /// How each of these files differs in the checkout from the version that it began with.
    pub fn changed_in_checkout(&self, paths: Vec<TreePath>) -> io::Result<Vec<Change>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let base = work_in(self.base()?);
        let mut changes = Vec::new();
        for path in paths {
            if let Some(before) = base.get(&path).copied() {
                let after = self.checkout.current(&path)?;
                changes.push(Change {
                    path,
                    before: Some(before),
                    after,
                });
            }
        }
        changes.retain(|it| !it.is_empty());
        Ok(changes)
    }

    /// A store that has the contents of [`Self::changed_in_checkout`].
    pub fn store(&self) -> TreeStore {
        self.store_for(&self.source, &[])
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
        let own = self
            .store_for(&self.root(), &[])
            .filled_with(base.clone(), self.made()?);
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
        // What it began with is no longer read, whether or not it stays.
        fs::remove_file(self.loan()).ok();
        if !self.is_wholly_merged()? || self.has_other_commits()? {
            return Ok(false);
        }
        self.move_to_trash().or_else(|_| self.discard())?;
        Ok(true)
    }

    /// Whether it has ignored files that the phase has made or changed.
    fn has_other_files(&self, base: &Tree, now: &Tree) -> bool {
        let is_other = |(path, node): (&TreePath, &Node)| {
            node.ignored
                && !is_same(base.get(path).copied(), Some(*node))
                && !self.is_generated(path)
                && !self.holds_only(path, base)
        };
        now.iter().any(is_other)
    }

    fn is_generated(&self, path: &TreePath) -> bool {
        let path = self.root().join(path);
        let is_cache = generated::content_of(&path) == Some(Content::Cache);
        path.is_dir() && (is_cache || generated::looks_generated(&path))
    }

    /// Whether a path holds nothing but caches and the files in `known`.
    fn holds_only(&self, folder: &TreePath, known: &Tree) -> bool {
        let root = self.root();
        let is_known = |entry: ignore::DirEntry| {
            let name = entry.path().strip_prefix(&root).map(TreePath::new);
            entry.path().is_dir()
                || generated::is_cache_file(entry.path())
                || (entry.depth() > 0 && name.is_ok_and(|it| known.contains_key(&it)))
        };
        let mut entries = WalkBuilder::new(root.join(folder))
            .standard_filters(false)
            .build();
        entries.all(|entry| entry.is_ok_and(is_known))
    }
}
