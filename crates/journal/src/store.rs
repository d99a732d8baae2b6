//! The folder that holds a user's runs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};

use crate::{At, Error, Meta, Result, RunFolder, files::if_present};

/// The folder that holds a user's runs, and links to those that are kept elsewhere.
pub struct Store {
    root: PathBuf,
}

/// What a store holds.
#[derive(Default)]
pub struct Listing {
    /// The runs that can be read, newest first. Those that are marked as unlisted are among them.
    pub runs: Vec<(RunFolder, Meta)>,
    /// The other runs. Each may belong to any workspace.
    pub unreadable: Vec<Unreadable>,
}

/// A run whose `run.json` is damaged, missing or of a newer format.
pub struct Unreadable {
    /// When its entry in the store last changed, which is no earlier than its start.
    pub changed: Timestamp,
    /// Why it cannot be read.
    pub error: Error,
}

impl Store {
    /// The folder is created with its first run.
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// Makes the folder of a new run, under a name of its own.
    pub fn create(&self, meta: &Meta) -> Result<RunFolder> {
        let unique =
            blake3::hash(format!("{} {}", meta.started, std::process::id()).as_bytes()).to_hex();
        RunFolder::create(
            &self.root.join(format!(
                "{}-{}",
                meta.started.strftime("%Y%m%d-%H%M%S"),
                &unique[..4]
            )),
            meta,
        )
    }

    /// Enters a run that lives elsewhere in the register, so that it is listed and
    /// [known](Self::knows).
    pub fn register(&self, folder: &RunFolder) -> Result<()> {
        let now = Some(Timestamp::now());
        let link = self.link(folder, now);
        fs::create_dir_all(&self.root).at(&self.root)?;
        std::os::unix::fs::symlink(folder.path(), &link).at(&link)?;
        folder.change_meta(|meta| meta.registered = now)
    }

    /// Whether the run last went on here, as opposed to on another machine.
    pub fn knows(&self, folder: &RunFolder) -> Result<bool> {
        const TIME_TO_REGISTER: SignedDuration = SignedDuration::from_secs(10);
        if self.owns(folder) {
            return Ok(true);
        }
        let meta = folder.meta()?;
        let link = self.link(folder, meta.registered);
        let Some(made) = if_present(changed(&link)).at(&link)? else {
            return Ok(false);
        };
        // Earlier versions named a link by the path alone. Such a link stands only for the run that
        // began as it was made.
        Ok(meta.registered.is_some() || made.duration_since(meta.started).abs() < TIME_TO_REGISTER)
    }

    fn link(&self, folder: &RunFolder, registered: Option<Timestamp>) -> PathBuf {
        let mut name = blake3::Hasher::new();
        name.update(folder.path().as_os_str().as_encoded_bytes());
        if let Some(time) = registered {
            name.update(time.to_string().as_bytes());
        }
        self.root
            .join(format!("link-{}", &name.finalize().to_hex()[..12]))
    }

    /// Deletes a run of the store, unless it is being written. One in a folder that the user named
    /// is left alone.
    pub fn remove(&self, folder: &RunFolder) -> Result<bool> {
        if !self.owns(folder) {
            return Ok(false);
        }
        let _lock = match folder.lock() {
            Err(Error::Refused(_)) => return Ok(false),
            lock => lock?,
        };
        fs::remove_dir_all(folder.path()).at(folder.path())?;
        Ok(true)
    }

    /// Whether the run's folder is in the store, as opposed to one that the user named.
    pub fn owns(&self, folder: &RunFolder) -> bool {
        folder.path().parent() == self.root.canonicalize().ok().as_deref()
    }

    /// Reads the `run.json` of every run. One that cannot be read does not hide the others.
    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        let entries = if_present(fs::read_dir(&self.root)).at(&self.root)?;
        for entry in entries.into_iter().flatten() {
            let path = entry.at(&self.root)?.path();
            match read_entry(&path) {
                Ok(run) => listing.runs.extend(run),
                Err(error) => {
                    // Another process may have deleted the run meanwhile.
                    let changed = if_present(changed(&path)).at(&path)?;
                    let run = changed.map(|changed| Unreadable { changed, error });
                    listing.unreadable.extend(run);
                }
            }
        }
        let runs = &mut listing.runs;
        runs.sort_by(|a, b| (b.1.started, b.0.path()).cmp(&(a.1.started, a.0.path())));
        runs.dedup_by(|a, b| a.0.path() == b.0.path());
        Ok(listing)
    }

    /// The run in the store's own folder with this id, if there is one.
    pub fn open(&self, id: &str) -> Result<Option<RunFolder>> {
        Ok(read_entry(&self.root.join(id))?.map(|(folder, _)| folder))
    }
}

/// The run behind an entry of the store. There is none once its folder has been deleted, or while
/// that is still being made.
fn read_entry(path: &Path) -> Result<Option<(RunFolder, Meta)>> {
    let has = |name: &str| {
        let file = path.join(name);
        if_present(file.symlink_metadata()).at(&file)
    };
    if has("run.json")?.is_none() && has("context.jsonl")?.is_none() {
        return Ok(None);
    }
    let folder = RunFolder::open(&path.canonicalize().at(path)?)?;
    let meta = folder.meta()?;
    Ok(Some((folder, meta)))
}

/// When a folder or a link itself last changed.
fn changed(path: &Path) -> std::io::Result<Timestamp> {
    let time = path.symlink_metadata()?.modified()?;
    Timestamp::try_from(time).map_err(std::io::Error::other)
}
