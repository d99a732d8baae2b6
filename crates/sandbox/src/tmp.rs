//! The run's own `/tmp`.
//!
//! What the user keeps in the real one can still be read once something names it: a folder is shown
//! read-only, and a file is copied in.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::{layout::within, lock, paths::below};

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
    folder: PathBuf,
    shared: Mutex<BTreeSet<PathBuf>>,
    /// When each copy was made. It follows its original until a command changes it.
    copies: Mutex<HashMap<PathBuf, SystemTime>>,
}

impl PrivateTmp {
    pub fn create(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir(&folder)?;
        Ok(Self {
            folder,
            shared: Mutex::default(),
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

    /// Brings in the entries of the real `/tmp` that a script or a variable names.
    pub fn admit_named_in(&self, text: &str) {
        let is_delimiter = |c: char| c.is_whitespace() || "/'\"`:;,|&<>()".contains(c);
        for rest in text.split("/tmp/").skip(1) {
            let name = rest.split(is_delimiter).next().unwrap_or_default();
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
        let modified = |path: &Path| path.symlink_metadata().ok()?.modified().ok();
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
