//! Takes single files into the store.

use std::{
    collections::BTreeSet,
    fs::{self, File, Metadata},
    io,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::SystemTime,
};

use coppice_sandbox::paths::real_path;
use ignore::WalkBuilder;

use super::{
    Digest, FileType, Node, Tree, TreePath,
    objects::{LARGEST_IN_MEMORY, Objects, about},
    scan::Cache,
};
use crate::{classifier::Classifier, git::GitCommand, text};

const LARGEST_FILE: u64 = LARGEST_IN_MEMORY;
const LARGEST_IGNORED_FILE: u64 = 256 << 10;
/// Whoever stores contents that no log names yet holds a shared lock on this file.
const IN_USE_FILE: &str = "in-use";

/// The stored versions of one folder's files.
pub struct TreeStore {
    pub(crate) classifier: Arc<Classifier>,
    /// Folders inside the root that are Coppice's own.
    pub(crate) excluded: Vec<PathBuf>,
    pub(crate) objects: Objects,
    pub(super) cache: Mutex<Option<Cache>>,
    /// The files that the folder was filled with, each with its inode, and the time after that.
    pub(super) filled: Option<(Tree, SystemTime)>,
    pub(super) made: SystemTime,
    /// The first snapshot since then.
    pub(crate) first_snapshot: OnceLock<Digest>,
    /// The files that have changed since then, until somebody takes the list. No comparison shows
    /// a change that came before the first snapshot had read the file.
    pub(crate) changed_early: Mutex<Option<Vec<TreePath>>>,
}

/// How much it is worth to keep a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    /// It is kept at any size, and it is an error if it cannot be.
    Required,
    /// It is kept unless it is very large.
    Usual,
    /// Git ignores it, so it is kept only if it is small.
    IfSmall,
    /// Git ignores it, but it matters as much as any other.
    Anyway,
    /// It is one of git's objects, which is kept if a hard link will do.
    Linked,
    /// It is one of git's objects, and is copied if it cannot be linked.
    LinkedOrCopied,
    /// It is not read. Only its size and time are noted.
    Nothing,
}

impl Keeping {
    /// How to look at a path so that the result can be compared with `known`.
    pub fn like(known: Option<Node>) -> Self {
        match known {
            Some(node) if node.form == FileType::Unkept => Self::Nothing,
            Some(node) if node.ignored => Self::Anyway,
            _ => Self::Usual,
        }
    }
}

impl TreeStore {
    /// The store in `folder`, for the files below `root` but those in the `excluded` folders.
    pub fn new(root: &Path, folder: PathBuf, excluded: Vec<PathBuf>) -> Self {
        Self {
            classifier: Classifier::new(root).into(),
            excluded,
            objects: Objects::new(folder),
            cache: Mutex::default(),
            filled: None,
            made: SystemTime::now(),
            first_snapshot: OnceLock::new(),
            changed_early: Some(Vec::new()).into(),
        }
    }

    /// The same, which leaves to the store in `lower` the contents that it has.
    pub fn above(mut self, lower: PathBuf) -> Self {
        self.objects.lower = Some(Objects::new(lower).into());
        self
    }

    /// The same, which does not read the files that are still as [`Self::fill`] made them before
    /// this time.
    pub(crate) fn filled_with(mut self, tree: Tree, time: SystemTime) -> Self {
        self.filled = Some((tree, time));
        self
    }

    /// The name of a workspace's folder among those of others.
    pub fn name_for(root: &Path) -> String {
        Digest::of(root.as_os_str().as_encoded_bytes()).to_string()
    }

    pub(crate) fn root(&self) -> &Path {
        &self.classifier.root
    }

    pub(crate) fn in_use_file(&self) -> io::Result<File> {
        self.objects.create()?;
        let path = self.objects.folder.join(IN_USE_FILE);
        File::create(&path).map_err(about(&path))
    }

    /// Makes the store's folder. Nothing in it is deleted until the returned file is dropped.
    pub fn open(&self) -> io::Result<File> {
        let file = self.in_use_file()?;
        file.lock_shared()?;
        Ok(file)
    }

    /// Stores what is at a path, and describes it. `put` takes a content that fits in memory.
    pub(crate) fn keep(
        &self,
        path: &Path,
        file: &Metadata,
        keeping: Keeping,
        put: impl FnOnce(&[u8]) -> io::Result<Digest>,
    ) -> io::Result<Node> {
        let mode = file.mode() & 0o7777;
        if file.is_dir() {
            return Ok(Node {
                folder_mode: Some(mode),
                ..Node::of(FileType::Folder)
            });
        }
        let node = |form, digest| Node {
            ignored: !matches!(
                keeping,
                Keeping::Required | Keeping::Usual | Keeping::Nothing
            ),
            inode: Some(file.ino()),
            ..Node::new(form, digest)
        };
        let unkept = || {
            let facts = (file.ino(), file.len(), file.modified().ok(), mode);
            Node {
                length: Some(file.len()),
                ..node(
                    FileType::Unkept,
                    Digest::of(format!("{facts:?}").as_bytes()),
                )
            }
        };
        let largest = match keeping {
            Keeping::Nothing => return Ok(unkept()),
            Keeping::Linked | Keeping::LinkedOrCopied if file.is_file() => {
                let digest = Digest::of(format!("{} {}", path.display(), file.len()).as_bytes());
                let kept = self.objects.path(digest);
                let is_kept = kept.exists()
                    || fs::hard_link(path, &kept).is_ok()
                    || (keeping == Keeping::LinkedOrCopied && Objects::copy(path, &kept).is_ok());
                let form = [FileType::Unkept, FileType::GitObject][usize::from(is_kept)];
                return Ok(node(form, digest));
            }
            Keeping::IfSmall => LARGEST_IGNORED_FILE,
            _ => LARGEST_FILE,
        };
        let (form, content) = if file.is_symlink() {
            let target = path.read_link().map(|it| it.into_os_string().into_vec());
            (FileType::Link, target)
        } else if file.is_file() && file.len() <= largest {
            (FileType::File { mode }, fs::read(path))
        } else if file.is_file() && keeping == Keeping::Required {
            let digest = self.objects.put_file(path).map_err(about(path))?;
            return Ok(node(FileType::File { mode }, digest));
        } else {
            return Ok(unkept());
        };
        match content {
            Ok(bytes) => Ok(node(form, put(&bytes)?)),
            Err(error) if keeping == Keeping::Required => Err(about(path)(error)),
            Err(_) => Ok(unkept()),
        }
    }

    /// Stores and describes what a path holds now. A path behind a link holds nothing, since the
    /// link could lead anywhere.
    pub(crate) fn look(&self, name: &TreePath, keeping: Keeping) -> io::Result<Option<Node>> {
        use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        let path = self.root().join(name);
        let put = |bytes: &[u8]| self.objects.put(bytes);
        match path.symlink_metadata() {
            Ok(file) if is_in_real_folder(&path) => self.keep(&path, &file, keeping, put).map(Some),
            Ok(_) => Ok(None),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            Err(error) if error.kind() == PermissionDenied && keeping != Keeping::Required => {
                Ok(Some(Node::of(FileType::Unkept)))
            }
            Err(_) if path.ancestors().skip(1).any(Path::is_symlink) => Ok(None),
            Err(error) => Err(about(&path)(error)),
        }
    }

    /// What a path holds now.
    pub fn current(&self, name: &TreePath) -> io::Result<Option<Node>> {
        self.objects.create()?;
        self.look(name, Keeping::Usual)
    }

    /// The store lacks what a file held before if the run began on another machine. It is then taken
    /// from the commit that the run began at.
    pub fn or_at_commit(&self, node: Node, commit: Option<&str>, name: &TreePath) -> Node {
        if node.is_folder() || self.objects.holds(node.digest) {
            return node;
        }
        match commit.and_then(|commit| self.at_commit(commit, name).ok()) {
            Some(digest) => Node { digest, ..node },
            None => Node::new(FileType::Unkept, node.digest),
        }
    }

    fn at_commit(&self, commit: &str, name: &TreePath) -> io::Result<Digest> {
        let mut object = std::ffi::OsString::from(format!("{commit}:"));
        object.push(name.as_os_str());
        let read = GitCommand::new(["cat-file", "blob", "--end-of-options"]).args([object]);
        self.objects
            .put(&read.output_in(&self.root().join(".git"))?)
    }

    /// Brings `tree` up to date at these paths. So that a merge sees what is in their way, it also
    /// gets the folders above them, and the names in those that are folders.
    pub(crate) fn refresh<'a>(
        &self,
        tree: &mut Tree,
        paths: impl IntoIterator<Item = (&'a TreePath, Keeping)>,
    ) -> io::Result<()> {
        let paths = Vec::from_iter(paths);
        let mut around = BTreeSet::new();
        for (path, keeping) in &paths {
            around.extend(path.folders());
            let Some(node) = self.look(path, *keeping)? else {
                tree.remove(*path);
                continue;
            };
            tree.insert((*path).clone(), node);
            if node.is_folder() {
                let entries = fs::read_dir(self.root().join(path)).into_iter().flatten();
                let inside = entries.flatten().map(|it| path.child(it.file_name()));
                around.extend(inside.filter(|it| !tree.contains_key(it)));
            }
        }
        for (path, _) in paths {
            around.remove(path);
        }
        for path in around {
            match self.look(&path, Keeping::Nothing)? {
                Some(node) => tree.insert(path, node),
                None => tree.remove(&path),
            };
        }
        Ok(())
    }

    /// Stores all that is below a folder, whether or not git ignores it.
    pub(crate) fn read_folder(&self, folder: &Path) -> io::Result<Tree> {
        let mut tree = Tree::new();
        for entry in WalkBuilder::new(folder).standard_filters(false).build() {
            let path = self
                .classifier
                .name(entry.map_err(io::Error::other)?.path());
            let node = self
                .look(&path, Keeping::Required)?
                .filter(|node| node.is_kept());
            tree.extend(node.map(|node| (path, node)));
        }
        tree.remove(&TreePath::default());
        Ok(tree)
    }

    /// Stores the content of an ordinary file.
    pub(crate) fn put(&self, bytes: &[u8]) -> io::Result<Node> {
        let form = FileType::File { mode: 0o644 };
        Ok(Node::new(form, self.objects.put(bytes)?))
    }

    /// The bytes of a file or a link that was kept.
    pub(crate) fn content(&self, node: Node) -> io::Result<Vec<u8>> {
        self.objects.get(node.digest)
    }

    /// A content as text, unless it is binary or was not kept.
    pub fn text(&self, content: Digest) -> Option<String> {
        let bytes = self.objects.get(content).ok()?;
        (!text::is_binary(&bytes)).then(|| text::decode(&bytes).text.into_owned())
    }
}

pub(super) fn is_in_real_folder(path: &Path) -> bool {
    is_real(path.parent().unwrap_or(path))
}

pub(super) fn is_real(path: &Path) -> bool {
    real_path(path).is_ok_and(|real| real == path)
}
