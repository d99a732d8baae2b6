//! Makes the files on the disk match stored versions.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{self, Permissions},
    io,
    os::unix::{
        ffi::OsStringExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;

use super::{
    Change, Digest, FileType, Node, Tree, TreePath, TreeStore,
    objects::{Objects, about},
    store::{is_in_real_folder, is_real},
};
use crate::{fingerprint::change_time, write::replace_with};

/// What an owner needs in order to change a folder's entries.
const OWNERS_ACCESS: u32 = 0o700;

impl TreeStore {
    /// Gives each path its `after` version. The changes must be sorted by path. A folder that is to
    /// go stays if it still holds something. After an error or a kill, the call can be repeated.
    pub(crate) fn restore(&self, changes: &[Change]) -> io::Result<()> {
        // A content that is missing or damaged must be found before anything is removed.
        let wanted = changes.par_iter().filter_map(|change| change.after);
        wanted.try_for_each(|node| match node.form {
            FileType::Folder => Ok(()),
            FileType::GitObject if self.objects.has(node.digest) => Ok(()),
            _ => self.objects.open(node.digest).map(drop),
        })?;
        let folders = BTreeSet::from_iter(changes.iter().flat_map(|it| it.path.folders()));
        let mut modes = self.unlock(&folders);
        let outcome = self.write_all(changes, &folders);
        for change in changes {
            let mode = change.after.and_then(|node| node.folder_mode);
            modes.extend(mode.map(|mode| (self.root().join(&change.path), mode)));
        }
        for (folder, mode) in modes.into_iter().rev() {
            if folder.is_dir() && is_real(&folder) {
                set_mode(&folder, mode).map_err(about(&folder))?;
            }
        }
        outcome
    }

    /// Writes a tree into a folder that nobody uses yet, and gives each file's node its new inode.
    /// The tree was read from `source` after the time `since`. This is quicker than
    /// [`Self::restore`], and a kill may leave half a file.
    pub(crate) fn fill(&self, tree: &mut Tree, source: &Path, since: SystemTime) -> io::Result<()> {
        let (files, others): (Vec<_>, Vec<_>) =
            tree.iter_mut().partition(|(_, node)| node.is_file());
        let folders = BTreeSet::from_iter(files.iter().filter_map(|(path, _)| path.parent()));
        folders
            .par_iter()
            .try_for_each(|folder| fs::create_dir_all(self.root().join(folder)))?;
        files.into_par_iter().try_for_each(|(name, node)| {
            node.inode = copy_unless_changed(&source.join(name), &self.root().join(name), since);
            match node.inode {
                Some(_) => Ok(()),
                None => self.restore_one(name, Some(*node)),
            }
        })?;
        let creation = |(path, node): (&TreePath, &mut Node)| Change {
            path: path.clone(),
            before: None,
            after: Some(*node),
        };
        self.restore(&Vec::from_iter(others.into_iter().map(creation)))
    }

    /// Restores a single path, whatever it holds now.
    pub(crate) fn restore_one(&self, path: &TreePath, node: Option<Node>) -> io::Result<()> {
        self.restore(&[Change {
            path: path.clone(),
            before: self.look(path, super::Keeping::Nothing)?,
            after: node,
        }])
    }

    /// Makes read-only folders writable, and returns the modes that they had.
    fn unlock(&self, folders: &BTreeSet<TreePath>) -> BTreeMap<PathBuf, u32> {
        let unlock = |folder: &TreePath| {
            let folder = self.root().join(folder);
            let mode = folder
                .symlink_metadata()
                .ok()
                .filter(|it| it.is_dir())?
                .mode();
            let is_locked = mode & OWNERS_ACCESS != OWNERS_ACCESS && is_real(&folder);
            // If this fails, so does the write, which names the file.
            (is_locked && set_mode(&folder, mode | OWNERS_ACCESS).is_ok()).then_some((folder, mode))
        };
        let inside = folders.iter().filter(|folder| folder.is_relative());
        inside.filter_map(unlock).collect()
    }

    fn write_all(&self, changes: &[Change], folders: &BTreeSet<TreePath>) -> io::Result<()> {
        // Removals go first and deepest first, so that a file can take a folder's place.
        for change in changes.iter().rev().filter(|it| it.before.is_some()) {
            let path = self.root().join(&change.path);
            make_room(&path, change.after).map_err(about(&path))?;
        }
        let wanted = changes.iter().filter_map(|it| Some((&it.path, it.after?)));
        let (new_folders, files): (Vec<_>, Vec<_>) = wanted.partition(|(_, it)| it.is_folder());
        let is_link = |folder: &&TreePath| self.root().join(folder).is_symlink();
        let mut links = BTreeSet::from_iter(folders.iter().filter(is_link));
        links.extend(files.iter().map(|(name, _)| *name));
        let write = |&(name, node): &(&TreePath, Node)| {
            let path = self.root().join(name);
            let outcome = if name.folders().any(|folder| links.contains(&folder)) {
                Err(io::Error::other(
                    "what should be a folder above it is a link or a file",
                ))
            } else {
                self.write(&path, node)
            };
            outcome.map_err(about(&path))
        };
        new_folders.iter().try_for_each(write)?;
        files.par_iter().try_for_each(write)
    }

    fn write(&self, path: &Path, node: Node) -> io::Result<()> {
        match node.form {
            FileType::Folder => fs::DirBuilder::new()
                .recursive(true)
                .mode(node.folder_mode.unwrap_or(0o777) | OWNERS_ACCESS)
                .create(path),
            FileType::File { mode } => {
                let content = self.objects.open(node.digest)?;
                replace_with(path, content, Some(Permissions::from_mode(mode)))
            }
            FileType::Link => {
                fs::create_dir_all(path.with_file_name(""))?;
                make_room(path, Some(node))?;
                symlink(OsString::from_vec(self.content(node)?), path)
            }
            FileType::GitObject => {
                let kept = self.objects.path(node.digest);
                fs::create_dir_all(path.with_file_name(""))?;
                fs::hard_link(&kept, path).or_else(|_| Objects::copy(&kept, path))
            }
            FileType::Unkept | FileType::Unwatched => Err(io::Error::other("it was not kept")),
        }
    }

    /// Copies what these changes have written, before they are taken back, since it may have been a
    /// person's. It returns the new folder within `folder` that holds the copies, if there are any.
    pub(crate) fn set_aside<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a Change>,
        folder: &Path,
    ) -> io::Result<Option<PathBuf>> {
        let written = |change: &'a Change| {
            let node = change.after.filter(|it| it.is_kept() && !it.is_folder())?;
            Some((&change.path, node))
        };
        let files = Vec::from_iter(changes.into_iter().filter_map(written));
        if files.is_empty() {
            return Ok(None);
        }
        // The same files need only one copy, however often they are taken back.
        let contents = Vec::from_iter(files.iter().map(|(name, node)| (name, node.digest)));
        let name = Digest::of(&serde_json::to_vec(&contents)?).to_string();
        let folder = folder.join("set-aside").join(&name[..12]);
        files.par_iter().try_for_each(|(name, node)| {
            // No program is to obey the copy of a git folder's file.
            let parts = name.iter().filter(|part| *part != "/");
            let parts = parts.map(|part| if part == ".git" { "git".as_ref() } else { part });
            let path = folder.join(PathBuf::from_iter(parts));
            self.write(&path, *node).map_err(about(&path))
        })?;
        Ok(Some(folder))
    }
}

/// Removes what is at a path, unless `wanted` can take its place directly.
fn make_room(path: &Path, wanted: Option<Node>) -> io::Result<()> {
    let found = path.symlink_metadata().ok();
    let Some(found) = found.filter(|_| is_in_real_folder(path)) else {
        return Ok(());
    };
    match wanted {
        Some(node) if found.is_dir() && node.is_folder() => Ok(()),
        Some(node) if !found.is_dir() && node.is_file() => Ok(()),
        _ if !found.is_dir() => fs::remove_file(path),
        Some(_) => fs::remove_dir(path),
        None => fs::remove_dir(path).or_else(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => Ok(()),
            _ => Err(error),
        }),
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Returns the copy's inode. A file that somebody has saved meanwhile is not what its node says.
fn copy_unless_changed(from: &Path, to: &Path, since: SystemTime) -> Option<u64> {
    let (mut original, mut copy) = (fs::File::open(from).ok()?, fs::File::create_new(to).ok()?);
    io::copy(&mut original, &mut copy).ok()?;
    let old = original
        .metadata()
        .ok()
        .filter(|it| change_time(it) < since)?;
    let new = copy.metadata().ok()?;
    if new.mode() != old.mode() {
        copy.set_permissions(old.permissions()).ok()?;
    }
    Some(new.ino())
}
