//! Two ways to tell whether a file has changed: by its content, and more cheaply by its metadata.

use std::{
    fmt,
    fs::Metadata,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

/// The hash by which a content is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(u128);

impl Digest {
    /// The hash of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self::shortened(blake3::hash(bytes))
    }

    /// The hash of a content that is too large to hold in memory.
    pub(crate) fn of_reader(reader: impl Read) -> io::Result<Self> {
        let hash = blake3::Hasher::new().update_reader(reader)?.finalize();
        Ok(Self::shortened(hash))
    }

    fn shortened(hash: blake3::Hash) -> Self {
        let start = std::array::from_fn(|at| hash.as_bytes()[at]);
        Self(u128::from_be_bytes(start))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(Self)
    }
}

/// The times that a file system gives its files lag behind the clock by up to this.
pub const CLOCK_LAG: Duration = Duration::from_millis(10);

/// A file's inode, length and change time.
pub type Stamp = (u64, u64, i64, i64);

/// The change time moves with every write and cannot be set back, unlike the modification time.
pub fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

pub fn change_time(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
}
