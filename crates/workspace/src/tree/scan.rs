//! Snapshots of the whole tree. Only files whose size or times have changed are read.
//!
//! A snapshot stores a folder as a list of its entries' hashes, so it costs only what
//! has changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use coppice_sandbox::lock;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Change, Digest, FileType, Keeping, Node, Tree, TreePath, TreeStore, about, packs::PackLookup,
};
use crate::{
    autorun::may_be_autorun,
    classifier::{Coverage, Folder},
    fingerprint::{Stamp, change_time, stamp},
    generated::is_rebuilt,
    git::metadata::Metadata as GitMetadata,
    write::is_temporary,
};

pub const CACHE_FILE: &str = "cache";
/// How much one snapshot may add to the store.
const MOST_NEW_BYTES: u64 = 2 << 30;
const MOST_ENTRIES: u64 = 1_000_000;
/// No more of the ignored folders are listed, once they have had this many entries.
const MOST_IGNORED_ENTRIES: u64 = 50_000;
/// A file could change again within one tick of the file system's clock and keep its times.
const RACY_PERIOD: Duration = Duration::from_millis(50);
/// The cache on disk only saves work, so it is rewritten once this many files have had to be read.
const READS_WORTH_SAVING: u64 = 200;

/// A folder as it was last seen. The ignore rules are part of it, because they decide which entries
/// it has.
#[derive(Default, Serialize, Deserialize)]
pub struct Cache {
    rules: Digest,
    digest: Digest,
    entries: HashMap<TreePath, Cached>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_without_packs: bool,
}

#[derive(Serialize, Deserialize)]
struct Cached(Option<Stamp>, Node, Option<Box<Cache>>);

/// A version of the whole tree.
pub struct Snapshot {
    pub digest: Digest,
    /// The git folders that it holds, each with the hash of its part of the snapshot.
    pub repositories: BTreeMap<PathBuf, Digest>,
}

/// What a scan is for.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// It keeps what undo can restore, git's folders too, and notices changes to the rest.
    Undo,
    /// It keeps every file that git does not ignore, and nothing else.
    Project,
}

/// Where a scan is.
#[derive(Clone, Copy)]
enum Region<'a> {
    WorkTree(&'a Folder),
    /// An ignored folder, whose files are listed and not read.
    Ignored,
    GitFolder,
}

struct Scan<'a> {
    store: &'a TreeStore,
    scope: Scope,
    /// Only a first snapshot has one, since later ones read few files.
    packs: Option<PackLookup<'a>>,
    /// For the project: it has the contents of the files that have not changed since.
    last_snapshot: Option<&'a Cache>,
    racy_since: SystemTime,
    entries: AtomicU64,
    ignored_entries: AtomicU64,
    reads: AtomicU64,
    bytes: AtomicU64,
    /// Counted apart, so that a long history leaves room for the work tree.
    copied_objects: AtomicU64,
    repositories: Mutex<BTreeMap<PathBuf, Digest>>,
}

impl Cache {
    fn find(&self, path: &Path) -> Option<&Cached> {
        let mut folder = self;
        for name in path.parent()? {
            folder = folder.entries.get(&TreePath::new(name))?.2.as_ref()?;
        }
        folder.entries.get(&TreePath::new(path.file_name()?))
    }

    fn flatten(&self, at: &TreePath, into: &mut Tree) {
        for (name, Cached(_, node, inside)) in &self.entries {
            let path = at.child(name);
            if let Some(inside) = inside {
                inside.flatten(&path, into);
            }
            into.insert(path, without_listing(*node));
        }
    }
}

/// Outside a snapshot, a folder does not differ because its files do.
fn without_listing(node: Node) -> Node {
    match node.form {
        FileType::Folder => Node {
            digest: Digest::default(),
            ..node
        },
        _ => node,
    }
}

/// The hash of the listing of a node of this form, if it has one.
fn listing_of(node: Option<Node>, form: FileType) -> Option<Digest> {
    let node = node.filter(|it| it.form == form && it.digest != Digest::default());
    node.map(|node| node.digest)
}

impl TreeStore {
    /// A cache that cannot be read only costs time, so it counts as none.
    fn stored_cache(&self) -> Option<Cache> {
        let bytes = fs::read(self.objects.folder.join(CACHE_FILE)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// The snapshot that the cache on disk belongs to.
    pub(crate) fn cached_snapshot(&self) -> Option<Digest> {
        self.stored_cache().map(|cache| cache.digest)
    }

    /// Stores the whole tree as it is now, for undo.
    pub(crate) fn snapshot(&self) -> io::Result<Snapshot> {
        let objects = &self.objects;
        objects.create()?;
        let mut cache = lock(&self.cache);
        let known = cache.take().or_else(|| self.stored_cache());
        // Once a pack has proved damaged, every file that relied on the packs is read again.
        objects.packs.check()?;
        let is_without_packs = objects.packs.are_damaged();
        let is_usable =
            |it: &Cache| objects.has(it.digest) && it.is_without_packs == is_without_packs;
        let known = known.filter(is_usable).unwrap_or_default();
        let mut scan = Scan::new(self, Scope::Undo);
        if known.entries.is_empty() && objects.lower.is_none() {
            scan.packs = objects.packs.link_from(self.root());
        }
        let now = Cache {
            is_without_packs,
            ..scan.root(known)?
        };
        scan.packs.iter().try_for_each(PackLookup::finish)?;

        if scan.reads.load(Relaxed) >= READS_WORTH_SAVING {
            objects.write(CACHE_FILE, &serde_json::to_vec(&now)?)?;
        }
        self.first_snapshot.get_or_init(|| now.digest);
        Ok(Snapshot {
            digest: cache.insert(now).digest,
            repositories: std::mem::take(&mut lock(&scan.repositories)),
        })
    }

    /// Takes a snapshot unless this process has, since a first one leaves to git's packs what they
    /// hold.
    pub(crate) fn warm_up(&self) -> io::Result<()> {
        if lock(&self.cache).is_none() {
            self.snapshot()?;
        }
        Ok(())
    }

    /// Stores every file that git does not ignore, at any size. What it ignores is only named.
    pub(crate) fn read_project(&self) -> io::Result<Tree> {
        self.objects.create()?;
        let mut tree = Tree::new();
        let last = lock(&self.cache);
        let mut scan = Scan::new(self, Scope::Project);
        scan.last_snapshot = last.as_ref();
        scan.root(Cache::default())?
            .flatten(&TreePath::default(), &mut tree);
        Ok(tree)
    }

    fn listing(&self, folder: Option<Digest>) -> io::Result<Tree> {
        folder.map_or(Ok(Tree::new()), |folder| {
            Ok(serde_json::from_slice(&self.objects.get(folder)?)?)
        })
    }

    /// Adds the hashes of all that a snapshot refers to.
    pub(crate) fn reach(&self, folder: Digest, reached: &mut HashSet<Digest>) -> io::Result<()> {
        reached.insert(folder);
        for node in self.listing(Some(folder))?.into_values() {
            match listing_of(Some(node), node.form).filter(|_| node.is_folder()) {
                Some(listing) => self.reach(listing, reached)?,
                None => drop(reached.insert(node.digest)),
            }
        }
        Ok(())
    }

    /// The paths that differ between two snapshots. An ignored folder counts as one path.
    pub(crate) fn diff_snapshots(&self, before: Digest, after: Digest) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.compare(
            &TreePath::default(),
            [Some(before), Some(after)],
            &mut changes,
        )?;
        Ok(changes)
    }

    /// What is in the folders that were not followed in one snapshot, and are in a later one.
    pub(crate) fn newly_followed(&self, before: Digest, after: Digest) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut waiting = vec![(TreePath::default(), [Some(before), Some(after)])];
        while let Some((at, [before, after])) = waiting.pop() {
            if before == after {
                continue;
            }
            let before = self.listing(before)?;
            for (name, node) in self.listing(after)? {
                let old = before.get(&name).copied();
                let new = listing_of(Some(node), FileType::Folder);
                if old.is_some_and(|it| it.form == FileType::Unwatched)
                    || (old.is_none() && is_rebuilt(&self.root().join(at.child(&name))))
                {
                    self.compare(&at.child(name), [None, new], &mut changes)?;
                } else if new.is_some() {
                    waiting.push((at.child(name), [listing_of(old, FileType::Folder), new]));
                }
            }
        }
        Ok(changes)
    }

    /// The paths that differ within an ignored folder that a comparison of snapshots has named.
    pub(crate) fn diff_ignored(&self, folder: &Change) -> io::Result<Vec<Change>> {
        let listings = [folder.before, folder.after].map(|it| listing_of(it, FileType::Unwatched));
        let mut changes = Vec::new();
        self.compare(&folder.path, listings, &mut changes)?;
        Ok(changes)
    }

    fn compare(
        &self,
        at: &TreePath,
        [before, after]: [Option<Digest>; 2],
        into: &mut Vec<Change>,
    ) -> io::Result<()> {
        if before == after {
            return Ok(());
        }
        let (before, after) = (self.listing(before)?, self.listing(after)?);
        for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let nodes = [before.get(name).copied(), after.get(name).copied()];
            // A folder that has only become ignored, or stopped being so, has neither lost nor
            // gained its files.
            let listed_as = |node: Node| (node.form, node.digest == Digest::default());
            if let [Some(old), Some(new)] = nodes
                && (old == new
                    || (old.is_folder() && new.is_folder() && listed_as(old) != listed_as(new)))
            {
                continue;
            }
            let change = Change {
                path: at.child(name),
                before: nodes[0].map(without_listing),
                after: nodes[1].map(without_listing),
            };
            let path = change.path.clone();
            into.extend(Some(change).filter(|change| !change.is_empty()));
            let listings = nodes.map(|node| listing_of(node, FileType::Folder));
            self.compare(&path, listings, into)?;
        }
        Ok(())
    }
}

impl<'a> Scan<'a> {
    fn new(store: &'a TreeStore, scope: Scope) -> Self {
        Self {
            store,
            scope,
            packs: None,
            last_snapshot: None,
            racy_since: SystemTime::now() - RACY_PERIOD,
            entries: 0.into(),
            ignored_entries: 0.into(),
            reads: 0.into(),
            bytes: 0.into(),
            copied_objects: 0.into(),
            repositories: Mutex::default(),
        }
    }

    fn root(&self, known: Cache) -> io::Result<Cache> {
        let top = self.store.classifier.top();
        self.folder(self.store.root(), Region::WorkTree(&top), known)
    }

    fn entries(&self, path: &Path, region: Region) -> io::Result<Vec<(TreePath, Metadata)>> {
        let mut entries = Vec::from_iter(fs::read_dir(path).map_err(about(path))?.flatten());
        if let Region::WorkTree(folder) = region
            && folder.unwatched.as_deref().is_some_and(is_rebuilt)
        {
            entries.retain(|it| it.file_name() == ".git" || folder.repository.tracks(&it.path()));
        }
        let count = entries.len() as u64;
        if matches!(region, Region::Ignored) {
            self.ignored_entries.fetch_add(count, Relaxed);
        } else if self.entries.fetch_add(count, Relaxed) > MOST_ENTRIES {
            return Err(io::Error::other(format!(
                "the workspace has more than {MOST_ENTRIES} files that are not ignored"
            )));
        }
        let mut described = Vec::with_capacity(entries.len());
        for entry in entries {
            let name = entry.file_name();
            if is_temporary(&name) || (name == ".git" && self.scope == Scope::Project) {
                continue;
            }
            match entry.metadata() {
                Ok(file) => described.push((TreePath::new(name), file)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(about(&entry.path())(error)),
            }
        }
        // A linked work tree has its git folder elsewhere.
        if let Some(own) = self.store.classifier.own_git_folder()
            && self.scope == Scope::Undo
            && path == self.store.root()
            && !own.starts_with(path)
        {
            described.extend(own.metadata().map(|file| (TreePath::new(own), file)));
        }
        Ok(described)
    }

    fn folder(&self, path: &Path, region: Region, mut cache: Cache) -> io::Result<Cache> {
        let entries = match self.entries(path, region) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            // The files of a folder that has been locked are not gone.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return if self.scope == Scope::Undo {
                    Ok(cache)
                } else {
                    Err(error)
                };
            }
            entries => entries?,
        };
        let mut known = std::mem::take(&mut cache.entries);
        let mut changed = cache.digest == Digest::default();
        let rules = match region {
            Region::WorkTree(folder) => folder.rules.digest,
            Region::Ignored | Region::GitFolder => Digest::default(),
        };
        let same_rules = cache.rules == rules;
        let still_holds = |name: &TreePath, file: &Metadata, old: &Cached| {
            let is_tracked_now = || match region {
                Region::WorkTree(folder) => folder.repository.tracks(&path.join(name)),
                Region::Ignored | Region::GitFolder => false,
            };
            same_rules && old.0 == Some(stamp(file)) && !(old.1.ignored && is_tracked_now())
        };
        let mut pending = Vec::new();
        cache.entries.reserve(entries.len());
        for (name, file) in entries {
            match known.remove(&name) {
                Some(old) if still_holds(&name, &file, &old) => {
                    drop(cache.entries.insert(name, old))
                }
                old => pending.push((name, file, old)),
            }
        }
        let looked_at = pending.into_par_iter().map(|(name, file, old)| {
            let before = old.as_ref().map(|old| old.1);
            let path = path.join(&name);
            let new = if file.is_dir() {
                self.subfolder(&path, &file, region, old.and_then(|old| old.2))?
            } else {
                self.file(&path, &file, region)?
            };
            Ok((name, before != new.as_ref().map(|new| new.1), new))
        });
        for (name, differs, new) in looked_at.collect::<io::Result<Vec<_>>>()? {
            changed |= differs;
            cache.entries.extend(new.map(|new| (name, new)));
        }
        if self.scope == Scope::Undo && (changed || !known.is_empty()) {
            let nodes = cache.entries.iter().map(|(name, entry)| (name, entry.1));
            let listing = serde_json::to_vec(&BTreeMap::from_iter(nodes))?;
            cache.digest = self.store.objects.put(&listing)?;
        }
        let has = |name| cache.entries.contains_key(&TreePath::new(name));
        if matches!(region, Region::GitFolder) && has("HEAD") && has("objects") {
            lock(&self.repositories).insert(path.into(), cache.digest);
        }
        Ok(Cache { rules, ..cache })
    }

    fn subfolder(
        &self,
        path: &Path,
        file: &Metadata,
        outer: Region,
        known: Option<Box<Cache>>,
    ) -> io::Result<Option<Cached>> {
        if self.store.excluded.iter().any(|it| it == path) {
            return Ok(None);
        }
        let mut node = self
            .store
            .keep(path, file, Keeping::Nothing, |_| Ok(Digest::default()))?;
        let classifier = &self.store.classifier;
        let is_git_folder = path.ends_with(".git") || classifier.own_git_folder() == Some(path);
        let folder = match outer {
            Region::WorkTree(outer) if !is_git_folder => Some(classifier.enter(outer, path)),
            _ => None,
        };
        let is_followed = |it: &Folder| {
            it.unwatched.is_none() || it.repository.root == path || it.repository.tracks(path)
        };
        let region = match (&folder, outer) {
            (Some(folder), _) if is_followed(folder) => Region::WorkTree(folder),
            (Some(_), _) => {
                node = Node::of(FileType::Unwatched);
                Region::Ignored
            }
            (None, Region::Ignored) if !is_git_folder => Region::Ignored,
            (None, _) => Region::GitFolder,
        };
        let is_listed = || {
            let has_room = self.ignored_entries.load(Relaxed) < MOST_IGNORED_ENTRIES;
            self.scope == Scope::Undo
                && ((has_room && !is_rebuilt(path)) || may_be_autorun(classifier, path))
        };
        if matches!(region, Region::Ignored) && !is_listed() {
            return Ok(Some(Cached(None, Node::of(FileType::Unwatched), None)));
        }
        let inside = self.folder(path, region, known.map(|it| *it).unwrap_or_default())?;
        node.digest = inside.digest;
        // Git adds and removes objects but never changes one, so their folder's times tell all.
        let is_object = |entry: &Cached| entry.1.form == FileType::GitObject;
        let holds_only_objects =
            !inside.entries.is_empty() && inside.entries.values().all(is_object);
        let stamp = self.reliable_stamp(file).filter(|_| holds_only_objects);
        Ok(Some(Cached(stamp, node, Some(inside.into()))))
    }

    fn file(&self, path: &Path, file: &Metadata, region: Region) -> io::Result<Option<Cached>> {
        let coverage = match region {
            Region::WorkTree(folder) => Some(folder.coverage(path)),
            Region::Ignored | Region::GitFolder => None,
        };
        let is_ignored = coverage != Some(Coverage::Full);
        let keeping = match (coverage, region) {
            (Some(Coverage::Full), _) if self.scope == Scope::Project => Keeping::Required,
            _ if self.scope == Scope::Project => Keeping::Nothing,
            (Some(Coverage::Full), _) if self.bytes.load(Relaxed) > MOST_NEW_BYTES => {
                Keeping::Nothing
            }
            (Some(Coverage::Full), _) => Keeping::Usual,
            (Some(Coverage::Ignored), _) => Keeping::IfSmall,
            (_, Region::GitFolder) => {
                match self.store.classifier.git_path(path).map(|it| it.kind) {
                    Some(GitMetadata::Transient) => return Ok(None),
                    Some(GitMetadata::Object)
                        if self.copied_objects.load(Relaxed) + file.len() > MOST_NEW_BYTES =>
                    {
                        Keeping::Linked
                    }
                    Some(GitMetadata::Object) => Keeping::LinkedOrCopied,
                    _ => Keeping::Anyway,
                }
            }
            _ if may_be_autorun(&self.store.classifier, path) => Keeping::IfSmall,
            _ => Keeping::Nothing,
        };
        self.reads.fetch_add(1, Relaxed);
        if change_time(file) > self.store.made
            && let Some(early) = &mut *lock(&self.store.changed_early)
        {
            early.push(self.store.classifier.name(path));
        }
        let put = |bytes: &[u8]| {
            let objects = &self.store.objects;
            let packed = match &self.packs {
                _ if !matches!(keeping, Keeping::Usual | Keeping::Required) => None,
                Some(packs) => packs.find(bytes),
                None => Some(Digest::of(bytes)).filter(|it| objects.packs.hold(*it)),
            };
            packed.map_or_else(|| objects.put(bytes), Ok)
        };
        let known =
            matches!(keeping, Keeping::Usual | Keeping::Required).then(|| self.known(path, file));
        let mut node = match known.flatten() {
            Some(node) => node,
            None => self.store.keep(path, file, keeping, put)?,
        };
        node.ignored = is_ignored;
        // An object that has one name was copied, since the store is on another file system.
        let was_copied = || path.metadata().is_ok_and(|it| it.nlink() == 1);
        if node.form == FileType::GitObject && was_copied() {
            self.copied_objects.fetch_add(file.len(), Relaxed);
        } else if matches!(node.form, FileType::File { .. }) {
            self.bytes.fetch_add(file.len(), Relaxed);
        }
        Ok(Some(Cached(self.reliable_stamp(file), node, None)))
    }

    /// What a file holds, if that is stored and need not be read again.
    fn known(&self, path: &Path, file: &Metadata) -> Option<Node> {
        let name = || path.strip_prefix(self.store.root()).ok();
        let node = match (&self.store.filled, self.last_snapshot) {
            (Some((tree, time)), _) if change_time(file) < *time => tree
                .get(&TreePath::new(name()?))
                .filter(|it| it.inode == Some(file.ino())),
            (_, Some(cache)) => cache
                .find(name()?)
                .filter(|it| it.0 == Some(stamp(file)))
                .map(|it| &it.1),
            _ => None,
        };
        node.copied().filter(|it| it.is_file())
    }

    fn reliable_stamp(&self, file: &Metadata) -> Option<Stamp> {
        (change_time(file) < self.racy_since).then(|| stamp(file))
    }
}
