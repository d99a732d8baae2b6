//! Contents, stored under their hash.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::{Digest, packs::Packs};
use crate::text;

/// A larger content is never held in memory whole.
pub const LARGEST_IN_MEMORY: u64 = 16 << 20;

/// Starts the name of a link to a tree, in JSON, whose contents a worktree reads from this store.
pub const LOAN_PREFIX: &str = "lent-to-";

/// Puts a file's name in front of an error about it.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn damaged(path: &Path, how: impl Display) -> io::Error {
    let text = format!("{} is damaged: {how}", path.display());
    io::Error::new(io::ErrorKind::InvalidData, text)
}

/// Reads a stored file, unless there is none. One that cannot be parsed is an error.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_str(&text::decode(&bytes.map_err(about(path))?).text)
            .map(Some)
            .map_err(|error| damaged(path, error)),
    }
}

pub struct Objects {
    pub folder: PathBuf,
    pub packs: Packs,
    /// Another store, whose contents this one reads and does not copy.
    pub lower: Option<Box<Self>>,
}

impl Objects {
    pub fn new(folder: PathBuf) -> Self {
        let packs = Packs::new(&folder);
        Self {
            folder,
            packs,
            lower: None,
        }
    }

    /// The store holds copies of files such as `.env`, so it is private.
    pub fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        let created = builder.recursive(true).mode(0o700).create(&self.folder);
        created.map_err(about(&self.folder))
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.path(digest).exists()
    }

    /// Whether it has a content, as a file of its own, in one of git's packs or in the lower store.
    pub fn holds(&self, digest: Digest) -> bool {
        self.has(digest) || self.packs.hold(digest) || self.lower_with(digest).is_some()
    }

    fn lower_with(&self, digest: Digest) -> Option<&Self> {
        self.lower.as_deref().filter(|lower| lower.holds(digest))
    }

    /// The store to read a content from.
    fn holder(&self, digest: Digest) -> &Self {
        let is_elsewhere = self.lower.is_some() && !self.has(digest);
        is_elsewhere
            .then(|| self.lower_with(digest))
            .flatten()
            .unwrap_or(self)
    }

    pub fn length(&self, digest: Digest) -> Option<u64> {
        self.path(digest).metadata().ok().map(|file| file.len())
    }

    pub fn is_large(&self, digest: Digest) -> bool {
        self.holder(digest).length(digest) > Some(LARGEST_IN_MEMORY)
    }

    fn check(&self, wanted: Digest, found: Digest) -> io::Result<()> {
        if wanted != found {
            return Err(damaged(&self.path(wanted), "its content has changed"));
        }
        Ok(())
    }

    pub fn get(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let holder = self.holder(digest);
        let path = holder.path(digest);
        match fs::read(&path) {
            Ok(bytes) => self.check(digest, Digest::of(&bytes)).map(|()| bytes),
            Err(error) => holder
                .packs
                .read(digest)
                .ok_or_else(|| about(&path)(error))?,
        }
    }

    /// Opens a content of any size, once it has proved whole.
    pub fn open(&self, digest: Digest) -> io::Result<Box<dyn Read>> {
        if !self.is_large(digest) {
            return Ok(Box::new(io::Cursor::new(self.get(digest)?)));
        }
        let path = self.holder(digest).path(digest);
        self.check(digest, Digest::of_reader(File::open(&path)?)?)?;
        Ok(Box::new(File::open(path)?))
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        // A loss of power can leave a file of the store empty.
        let is_whole_in = |it: &Self| it.length(digest) == Some(bytes.len() as u64);
        let is_below = self
            .lower
            .as_ref()
            .is_some_and(|it| is_whole_in(it) || it.packs.hold(digest));
        if !is_below && !is_whole_in(self) {
            self.write(&digest.to_string(), bytes)?;
        }
        Ok(digest)
    }

    /// Stores a file of any size.
    pub fn put_file(&self, path: &Path) -> io::Result<Digest> {
        let mut copy = NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut File::open(path)?, copy.as_file_mut())?;
        let digest = Digest::of_reader(copy.reopen()?)?;
        copy.persist(self.path(digest))?;
        Ok(digest)
    }

    /// Copies in a content that only git's packs hold, so that it no longer depends on them. One
    /// that is damaged is reported when somebody needs it.
    pub fn take_from_packs(&self, digest: Digest) -> io::Result<()> {
        let content = (!self.has(digest)).then(|| self.packs.read(digest));
        match content.flatten() {
            Some(Ok(bytes)) => self.put(&bytes).map(drop),
            Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes a copy that appears whole or not at all.
    pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
        let copy = NamedTempFile::new_in(to.with_file_name(""))?;
        fs::copy(from, &copy)?;
        copy.persist(to).map(drop).map_err(Into::into)
    }

    /// Replaces a file of the store in one step.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.folder.join(name);
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytes)?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().map_err(about(&path))
    }
}
