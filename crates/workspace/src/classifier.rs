//! Which paths of a workspace are followed. What git ignores and what tools install is not, unless
//! git tracks it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use coppice_sandbox::{git_folders, lock, paths::below};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    fingerprint::Digest,
    generated::looks_generated,
    git::{
        metadata::{self, Metadata},
        repository::Repository,
    },
    text,
    tree_path::TreePath,
};

/// The ignore rules of a folder and of those above it.
pub struct Rules {
    own: Gitignore,
    pub digest: Digest,
    outer: Option<Arc<Rules>>,
}

impl Rules {
    fn read(folder: &Path, file: &str, outer: Option<Arc<Self>>) -> Arc<Self> {
        let bytes = text::read_bytes(&folder.join(file), 1 << 20).unwrap_or_default();
        if let Some(outer) = outer.as_ref().filter(|_| bytes.is_empty()) {
            return outer.clone();
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in text::decode(&bytes).text.lines() {
            // Git passes over a malformed pattern too.
            builder.add_line(None, line).ok();
        }
        let inherited = outer.as_ref().map(|outer| outer.digest.to_string());
        Arc::new(Self {
            own: builder.build().unwrap_or_else(|_| Gitignore::empty()),
            digest: Digest::of(&[inherited.unwrap_or_default().as_bytes(), &bytes].concat()),
            outer,
        })
    }

    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        std::iter::successors(Some(self), |rules| rules.outer.as_deref())
            .map(|rules| rules.own.matched(path, is_folder))
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

/// How far a file is followed.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    Full,
    /// Git ignores it, so it is kept only if it is small.
    Ignored,
    /// It is somewhere in this folder, whose contents are not looked at.
    Unwatched(PathBuf),
}

/// What holds for the entries of one folder.
pub struct Folder {
    pub rules: Arc<Rules>,
    /// The innermost that it is in.
    pub repository: Arc<Repository>,
    /// The outermost ignored or generated folder that it is in.
    pub unwatched: Option<PathBuf>,
    pub is_generated: bool,
}

impl Folder {
    pub fn coverage(&self, file: &Path) -> Coverage {
        let is_ignored = self.unwatched.is_some() || self.rules.ignore(file, false);
        match &self.unwatched {
            _ if !is_ignored || self.repository.tracks(file) => Coverage::Full,
            Some(folder) => Coverage::Unwatched(folder.clone()),
            None => Coverage::Ignored,
        }
    }
}

/// A path inside a git folder.
pub struct GitPath {
    /// The git folder whose history it belongs to, which may be a submodule's.
    pub folder: PathBuf,
    /// The git folder that holds its `HEAD`, which for a linked work tree is one of its own.
    pub checkout: PathBuf,
    pub kind: Metadata,
}

/// Says what each path of a workspace is to git: tracked, ignored, generated or git's own. It
/// remembers the folders and repositories that it has looked at.
pub struct Classifier {
    pub root: PathBuf,
    /// The workspace's own. Those of a linked work tree lie outside the root.
    git_folders: Vec<PathBuf>,
    repositories: Mutex<HashMap<PathBuf, Arc<Repository>>>,
    folders: Mutex<HashMap<PathBuf, Arc<Folder>>>,
}

impl Classifier {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            git_folders: git_folders(root),
            repositories: Mutex::default(),
            folders: Mutex::default(),
        }
    }

    /// Forgets what may have changed. Until then, ignore rules and tracked files stay as they were
    /// first seen, so that a command which changes them is judged by one set.
    pub fn refresh(&self) {
        lock(&self.folders).clear();
        lock(&self.repositories)
            .values()
            .for_each(|it| it.refresh());
    }

    /// The workspace's own repository.
    pub fn own(&self) -> Arc<Repository> {
        self.repository(&self.root)
    }

    fn repository(&self, root: &Path) -> Arc<Repository> {
        let mut repositories = lock(&self.repositories);
        let known = repositories.entry(root.into());
        known
            .or_insert_with(|| Repository::new(root).into())
            .clone()
    }

    /// The git folder that holds the workspace's branches.
    pub fn own_git_folder(&self) -> Option<&Path> {
        self.git_folders.last().map(PathBuf::as_path)
    }

    /// Whether a git folder holds the `HEAD` of another work tree of the workspace's repository.
    pub fn is_other_checkout(&self, folder: &Path) -> bool {
        let is_of_repository =
            |own: &Path| folder == own || folder.parent() == Some(&own.join("worktrees"));
        self.own_git_folder().is_some_and(is_of_repository) && self.git_folders[0] != folder
    }

    /// Whether a real path is part of the workspace.
    pub fn contains(&self, path: &Path) -> bool {
        let mut folders = [&self.root].into_iter().chain(&self.git_folders);
        *path != self.root && folders.any(|folder| below(folder, path).is_some())
    }

    /// A path as changes name it: from the root, unless it is outside.
    pub fn name(&self, path: &Path) -> TreePath {
        TreePath::new(below(&self.root, path).unwrap_or(path))
    }

    /// Whether git ignores a folder, as opposed to its only looking generated.
    pub fn ignores_folder(&self, path: &Path) -> bool {
        self.around(path).rules.ignore(path, true)
    }

    /// How far a file or a folder is followed.
    pub fn coverage(&self, path: &Path) -> Coverage {
        let around = self.around(path);
        if !path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            return around.coverage(path);
        }
        let folder = self.enter(&around, path);
        match folder.unwatched {
            Some(top) if !folder.repository.tracks(path) => Coverage::Unwatched(top),
            _ => Coverage::Full,
        }
    }

    pub fn top(&self) -> Folder {
        let excludes = Rules::read(&self.root, ".git/info/exclude", None);
        Folder {
            rules: Rules::read(&self.root, ".gitignore", Some(excludes)),
            repository: self.own(),
            unwatched: None,
            is_generated: false,
        }
    }

    pub fn enter(&self, outer: &Folder, path: &Path) -> Folder {
        let is_generated =
            outer.is_generated || (looks_generated(path) && !outer.repository.tracks(path));
        let unwatched = outer
            .unwatched
            .clone()
            .or_else(|| (is_generated || outer.rules.ignore(path, true)).then(|| path.to_owned()));
        let rules = match unwatched {
            Some(_) => outer.rules.clone(),
            None => Rules::read(path, ".gitignore", Some(outer.rules.clone())),
        };
        let repository = if !is_generated && path.join(".git").exists() {
            self.repository(path)
        } else {
            outer.repository.clone()
        };
        Folder {
            rules,
            repository,
            unwatched,
            is_generated,
        }
    }

    /// The folder that holds a path.
    pub fn around(&self, path: &Path) -> Arc<Folder> {
        let inside = path.parent().filter(|it| below(&self.root, it).is_some());
        let path = inside.unwrap_or(&self.root);
        if let Some(known) = lock(&self.folders).get(path) {
            return known.clone();
        }
        let folder = Arc::new(if path == self.root {
            self.top()
        } else {
            self.enter(&self.around(path), path)
        });
        lock(&self.folders).insert(path.into(), folder.clone());
        folder
    }

    /// What a path is to git, if it is inside a git folder.
    pub fn git_path(&self, path: &Path) -> Option<GitPath> {
        let own = self
            .own_git_folder()
            .filter(|own| below(own, path).is_some());
        let is_git = |up: &&Path| {
            up.file_name()
                .is_some_and(|it| it.eq_ignore_ascii_case(".git"))
        };
        let nested = || {
            let above = path.ancestors().skip(1);
            above
                .take_while(|up| *up != self.root)
                .filter(is_git)
                .last()
        };
        let outer = own.or_else(nested).or_else(|| bare_repository(path))?;
        let inner = below(outer, path)?.to_string_lossy();
        let names: Vec<&str> = inner.split('/').filter(|name| !name.is_empty()).collect();
        let mut checkout = outer.to_owned();
        checkout.extend(&names[..metadata::nesting(&names)]);
        let is_module = names.first() == Some(&"modules");
        (!names.is_empty()).then(|| GitPath {
            folder: if is_module { &checkout } else { outer }.into(),
            checkout,
            kind: metadata::classify(&names),
        })
    }
}

/// The bare repository whose settings or hooks this path would be. Git obeys one that it is run in.
fn bare_repository(path: &Path) -> Option<&Path> {
    let parent = path.parent()?;
    let settings = ["config", "config.worktree", "commondir", "hooks"];
    let folder = if settings.iter().any(|name| path.ends_with(name)) {
        parent
    } else {
        parent.parent().filter(|_| parent.ends_with("hooks"))?
    };
    folder.join("HEAD").is_file().then_some(folder)
}
