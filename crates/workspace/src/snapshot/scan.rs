//! Takes a snapshot. Only files whose size or times have changed are read.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Digest, FileType, Node, Snapshots};

const LARGEST_FILE: u64 = 16 << 20;
const LARGEST_IGNORED_FILE: u64 = 256 << 10;
const MOST_NEW_BYTES: u64 = 2 << 30;
const MOST_ENTRIES: u64 = 1_000_000;
/// Installed or generated, whether or not a `.gitignore` says so.
pub const DEPENDENCY_FOLDERS: [&str; 6] = [
    "node_modules",
    ".venv",
    "venv",
    "__pycache__",
    ".pytest_cache",
    ".tox",
];
/// A file could change again within one tick of the file system's clock and keep its times.
const SETTLING: Duration = Duration::from_millis(50);
/// The cache on disk only saves work, so it is rewritten once this many files have had to be read.
const READS_WORTH_SAVING: u64 = 200;

/// A folder as it was last seen. The ignore rules are part of it, because they decide which entries
/// it has.
#[derive(Default, Serialize, Deserialize)]
pub struct Cache {
    rules: Digest,
    digest: Digest,
    entries: HashMap<String, Cached>,
}

#[derive(Serialize, Deserialize)]
struct Cached(Option<Stamp>, Node, Option<Box<Cache>>);

type Stamp = (u64, u64, i64, i64);

struct Scan<'a> {
    snapshots: &'a Snapshots,
    settled: (i64, i64),
    entries: AtomicU64,
    reads: AtomicU64,
    bytes: AtomicU64,
}

struct Rules<'a> {
    own: Gitignore,
    digest: Digest,
    outer: Option<&'a Rules<'a>>,
}

impl<'a> Rules<'a> {
    fn new(folder: &Path, file: &str, outer: Option<&'a Self>) -> Self {
        let bytes = crate::text::read_bytes(&folder.join(file), 1 << 20).unwrap_or_default();
        let mut builder = GitignoreBuilder::new(folder);
        for line in crate::text::decode(&bytes).text.lines() {
            // Git passes over a malformed pattern too.
            builder.add_line(None, line).ok();
        }
        let inherited = outer
            .map(|outer| outer.digest.to_string())
            .unwrap_or_default();
        let digest = Digest::of(&[inherited.as_bytes(), &bytes].concat());
        Self {
            own: builder.build().unwrap_or_else(|_| Gitignore::empty()),
            digest,
            outer,
        }
    }

    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let matches = std::iter::successors(Some(self), |rules| rules.outer)
            .map(|rules| rules.own.matched(path, is_folder));
        matches
            .into_iter()
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

pub fn take(snapshots: &Snapshots, cache: &mut Option<Cache>) -> io::Result<Digest> {
    let objects = &snapshots.objects;
    objects.create()?;
    let stored = || serde_json::from_slice(&fs::read(objects.folder.join("cache")).ok()?).ok();
    let known = cache
        .take()
        .or_else(stored)
        .filter(|known: &Cache| objects.has(known.digest))
        .unwrap_or_default();
    let settled = (SystemTime::now() - SETTLING)
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    let settled = (settled.as_secs() as i64, settled.subsec_nanos().into());
    let scan = Scan {
        snapshots,
        settled,
        entries: 0.into(),
        reads: 0.into(),
        bytes: 0.into(),
    };
    let now = scan.folder(
        &snapshots.root,
        &Rules::new(&snapshots.root, ".git/info/exclude", None),
        known,
    )?;
    if scan.reads.load(Relaxed) >= READS_WORTH_SAVING {
        objects.write("cache", &serde_json::to_vec(&now)?)?;
    }
    Ok(cache.insert(now).digest)
}

impl Scan<'_> {
    fn folder(&self, folder: &Path, outer: &Rules, mut cache: Cache) -> io::Result<Cache> {
        let entries: Vec<fs::DirEntry> = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        if self.entries.fetch_add(entries.len() as u64, Relaxed) > MOST_ENTRIES {
            return Err(io::Error::other(format!(
                "the workspace has more than {MOST_ENTRIES} files that are not ignored"
            )));
        }
        let entries = entries.into_iter().filter_map(|entry| {
            Some((
                entry.file_name().into_string().ok()?,
                entry.metadata().ok()?,
            ))
        });
        let entries: Vec<(String, Metadata)> = entries
            .filter(|(name, _)| name != ".git" && !name.starts_with(".coppice-"))
            .collect();
        let own = entries
            .iter()
            .any(|(name, _)| name == ".gitignore")
            .then(|| Rules::new(folder, ".gitignore", Some(outer)));
        let rules = own.as_ref().unwrap_or(outer);
        let mut known = std::mem::take(&mut cache.entries);
        let same_rules = cache.rules == rules.digest;
        let mut changed = cache.digest == Digest::default();

        let mut pending = Vec::new();
        cache.entries.reserve(entries.len());
        for (name, file) in entries {
            match known.remove(&name) {
                Some(old) if same_rules && !file.is_dir() && old.0 == Some(stamp(&file)) => {
                    drop(cache.entries.insert(name, old))
                }
                old => pending.push((name, file, old)),
            }
        }
        let looked_at = pending.into_par_iter().map(|(name, file, old)| {
            let before = old.as_ref().map(|old| old.1);
            let new = self.entry(&folder.join(&name), &file, rules, old.and_then(|old| old.2))?;
            Ok((name, before != new.as_ref().map(|new| new.1), new))
        });
        for (name, differs, new) in looked_at.collect::<io::Result<Vec<_>>>()? {
            changed |= differs;
            cache.entries.extend(new.map(|new| (name, new)));
        }
        if changed || !known.is_empty() {
            let listing: std::collections::BTreeMap<_, _> = cache
                .entries
                .iter()
                .map(|(name, entry)| (name, entry.1))
                .collect();
            cache.digest = self.snapshots.objects.put(&serde_json::to_vec(&listing)?)?;
        }
        Ok(Cache {
            rules: rules.digest,
            ..cache
        })
    }

    fn entry(
        &self,
        path: &Path,
        file: &Metadata,
        rules: &Rules,
        inside: Option<Box<Cache>>,
    ) -> io::Result<Option<Cached>> {
        let ignored = rules.ignore(path, file.is_dir());
        if file.is_dir() {
            if self
                .snapshots
                .excluded
                .iter()
                .any(|excluded| excluded == path)
            {
                return Ok(None);
            } else if ignored
                || DEPENDENCY_FOLDERS.iter().any(|name| path.ends_with(name))
                || path.join("CACHEDIR.TAG").exists()
            {
                return Ok(Some(Cached(
                    None,
                    Node {
                        form: FileType::Unwatched,
                        digest: Digest::default(),
                        ignored: true,
                    },
                    None,
                )));
            }
            let inside = self.folder(
                path,
                rules,
                inside.map(|inside| *inside).unwrap_or_default(),
            )?;
            return Ok(Some(Cached(
                None,
                Node {
                    form: FileType::Folder,
                    digest: inside.digest,
                    ignored,
                },
                Some(inside.into()),
            )));
        }
        self.reads.fetch_add(1, Relaxed);
        let is_small = file.len()
            <= if ignored {
                LARGEST_IGNORED_FILE
            } else {
                LARGEST_FILE
            };
        let content = if file.is_symlink() {
            path.read_link()
                .ok()
                .map(|target| (FileType::Link, target.into_os_string().into_encoded_bytes()))
        } else if file.is_file()
            && is_small
            && self.bytes.fetch_add(file.len(), Relaxed) < MOST_NEW_BYTES
        {
            fs::read(path).ok().map(|bytes| {
                (
                    FileType::File {
                        mode: file.mode() & 0o7777,
                    },
                    bytes,
                )
            })
        } else {
            None
        };
        let (form, digest) = match content {
            Some((form, bytes)) => (form, self.snapshots.objects.put(&bytes)?),
            None => (
                FileType::Unkept,
                Digest::of(format!("{:?}", stamp(file)).as_bytes()),
            ),
        };
        let is_settled = (file.ctime(), file.ctime_nsec()) < self.settled;
        Ok(Some(Cached(
            is_settled.then(|| stamp(file)),
            Node {
                form,
                digest,
                ignored,
            },
            None,
        )))
    }
}

/// The change time moves with every write and cannot be set back, unlike the modification time.
fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}
