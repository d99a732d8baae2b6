//! The run's own `/tmp`.
//!
//! What the user keeps in the real one can still be read once something names it: a folder is shown
//! read-only, and a file is copied in.
//!
//! Programs put their scratch files in `$TMPDIR`, which ends with the run. A file in `/tmp` is there
//! because somebody chose that path, perhaps for the user. So it stays in the machine's temporary
//! folder, for the machine to clear like any other.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{Sandbox, layout::within, lock, paths::below};

pub(crate) const TMP: &str = "/tmp";
/// A larger file is shown read-only.
const LARGEST_COPY: u64 = 16 << 20;

/// `/tmp` as commands see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TmpView {
    /// The folder that takes its place.
    pub folder: PathBuf,
    /// The entries of the real one that show through.
    pub shared: Vec<PathBuf>,
}

impl TmpView {
    /// Where a path that a command uses is, seen from outside the sandbox.
    pub fn outside(&self, path: &Path) -> PathBuf {
        match below(TMP.as_ref(), path) {
            Some(rest) if within(&self.shared, path).is_none() => self.folder.join(rest),
            _ => path.into(),
        }
    }
}

pub(crate) struct PrivateTmp {
    /// It holds `folder` and the run's other temporary folders. No command can write it, so none can
    /// put a link in their place.
    scratch: TempDir,
    folder: PathBuf,
    shared: Mutex<BTreeSet<PathBuf>>,
    /// When each copy was made. It follows its original until a command changes it.
    copies: Mutex<HashMap<PathBuf, SystemTime>>,
    /// The names of the entries that outlast the run.
    kept: Mutex<BTreeSet<OsString>>,
}

impl Sandbox {
    /// Lets the files that have been left in [`Self::private_tmp`] outlast the run. Returns the
    /// entries of that folder that no earlier call has returned.
    pub fn keep_tmp(&self) -> Vec<PathBuf> {
        let mut kept = lock(&self.tmp.kept);
        let is_new = |entry: &PathBuf| entry.file_name().is_some_and(|it| kept.insert(it.into()));
        self.own_tmp().into_iter().filter(is_new).collect()
    }

    /// The entries of [`Self::private_tmp`] that hold the run's own files.
    pub fn own_tmp(&self) -> BTreeSet<PathBuf> {
        let entries = entries(&self.tmp.folder);
        entries.filter(|entry| self.tmp.is_own(entry)).collect()
    }

    /// Those of [`Self::own_tmp`] that a text names, as commands know them.
    pub fn own_tmp_named_in(&self, text: &str) -> BTreeSet<PathBuf> {
        let names = BTreeSet::from_iter(names_in(text));
        let entries = names.into_iter().map(|name| self.tmp.folder.join(name));
        entries.filter(|entry| self.tmp.is_own(entry)).collect()
    }
}

impl Drop for PrivateTmp {
    fn drop(&mut self) {
        let kept = std::mem::take(&mut *lock(&self.kept));
        let kept = Vec::from_iter(kept.iter().map(|name| self.folder.join(name)));
        if !kept.iter().any(|entry| entry.exists()) {
            return;
        }
        self.scratch.disable_cleanup(true);
        fs::set_permissions(self.scratch.path(), fs::Permissions::from_mode(0o700)).ok();
        for entry in entries(self.scratch.path()).chain(entries(&self.folder)) {
            if entry != self.folder && !kept.contains(&entry) {
                fs::remove_file(&entry)
                    .or_else(|_| fs::remove_dir_all(&entry))
                    .ok();
            }
        }
    }
}

impl PrivateTmp {
    pub fn create(scratch: TempDir) -> io::Result<Self> {
        let folder = scratch.path().join("tmp");
        fs::create_dir(&folder)?;
        Ok(Self {
            scratch,
            folder,
            shared: Mutex::default(),
            kept: Mutex::default(),
            copies: Mutex::default(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn view(&self) -> TmpView {
        TmpView {
            folder: self.folder.clone(),
            shared: lock(&self.shared).iter().cloned().collect(),
        }
    }

    /// Whether an entry of the folder holds files that the real `/tmp` does not have.
    fn is_own(&self, entry: &Path) -> bool {
        let original = Path::new(TMP).join(entry.file_name().unwrap_or_default());
        let is_shared = lock(&self.shared).contains(&original);
        !is_shared
            && holds_a_file(entry)
            && modified(entry) != lock(&self.copies).get(entry).copied()
    }

    /// Brings in the entries of the real `/tmp` that a script or a variable names.
    pub fn admit_named_in(&self, text: &str) {
        for name in names_in(text) {
            self.admit(&Path::new(TMP).join(name));
        }
    }

    /// Brings in the entry of the real `/tmp` that a path lies in, unless the run has its own.
    pub fn admit(&self, path: &Path) {
        let name = below(TMP.as_ref(), path).and_then(|rest| rest.components().next());
        let Some(std::path::Component::Normal(name)) = name else {
            return;
        };
        let original = Path::new(TMP).join(name);
        let own = self.folder.join(name);
        if lock(&self.shared).contains(&original) {
            return;
        }
        let Ok(found) = original.symlink_metadata() else {
            return;
        };
        let mut copies = lock(&self.copies);
        if modified(&own) != copies.get(&own).copied() {
            return;
        }
        if found.is_file() && found.len() <= LARGEST_COPY {
            if copy(&original, &own).is_ok() {
                copies.extend(modified(&own).map(|time| (own.clone(), time)));
            }
        } else if found.is_dir() || found.is_file() {
            lock(&self.shared).insert(original);
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The names that follow `/tmp/` in a text.
fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let is_delimiter = |c: char| c.is_whitespace() || "/'\"`:;,|&<>()".contains(c);
    let rests = text.split("/tmp/").skip(1);
    let names = rests.filter_map(move |rest| rest.split(is_delimiter).next());
    names.filter(|name| !["", ".", ".."].contains(name))
}

/// Whether a path is a regular file, or a folder with one at any depth. Sockets and empty folders
/// are what programs leave behind.
fn holds_a_file(path: &Path) -> bool {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_file() => return true,
            Ok(found) if found.is_dir() => pending.extend(entries(&path)),
            _ => {}
        }
    }
    false
}

/// It never writes through a link that a command has left at `to`.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = fs::File::open(from)?;
    let found = source.metadata()?;
    let mut copy = tempfile::NamedTempFile::new_in(to.with_file_name(""))?;
    io::copy(&mut source, &mut copy)?;
    copy.as_file().set_permissions(found.permissions())?;
    copy.as_file().set_modified(found.modified()?)?;
    copy.persist(to).map(drop).map_err(Into::into)
}
