//! Deletes what no undo or redo can reach.

use std::{
    collections::{BTreeMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Snapshots,
    log::{ChangeLog, LOG_PREFIX},
};
use crate::{
    tree::{CACHE_FILE, Digest, LOAN_PREFIX, Tree, TreeStore, read_json},
    write::remove_folder,
};

const COLLECTED_FILE: &str = "collected";
/// A store that holds a snapshot of the whole tree takes long to go through.
const PAUSE_WITH_SNAPSHOTS: Duration = Duration::from_secs(24 * 60 * 60);
/// The last snapshot only saves work, so it goes once it is this old.
const CACHE_LIFE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

impl Snapshots {
    fn age_of(&self, name: &str) -> Option<Duration> {
        let file = self.folder().join(name).metadata().ok()?;
        file.modified().ok()?.elapsed().ok()
    }

    pub(super) fn collect_if_due(&self) -> io::Result<()> {
        let is_recent = self
            .age_of(COLLECTED_FILE)
            .is_some_and(|age| age < PAUSE_WITH_SNAPSHOTS);
        match self.age_of(CACHE_FILE) {
            Some(_) if is_recent => Ok(()),
            age => self.collect(age.is_some_and(|age| age < CACHE_LIFE)),
        }
    }

    /// Forgets the changesets of runs that are gone, and deletes all that the others do not need.
    pub fn prune(&self, runs: &[String]) -> io::Result<()> {
        if !self.folder().exists() {
            return Ok(());
        }
        self.change_history(|history| history.parts.retain(|part| runs.contains(&part.run)))?;
        self.collect(false)
    }

    /// The contents that worktrees which are not merged yet began with.
    fn lent(&self) -> io::Result<HashSet<Digest>> {
        let mut contents = HashSet::new();
        for entry in fs::read_dir(self.folder())?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(LOAN_PREFIX) {
                match read_json::<Tree>(&entry.path())? {
                    Some(tree) => contents.extend(tree.into_values().map(|node| node.digest)),
                    None => fs::remove_file(entry.path())?,
                }
            }
        }
        Ok(contents)
    }

    /// It does nothing while another run uses the store.
    fn collect(&self, keeps_cache: bool) -> io::Result<()> {
        let in_use = self.store.in_use_file()?;
        if in_use.try_lock().is_err() {
            return Ok(());
        }
        let parts = self.history()?.parts;
        // Each log, and whether it is closed.
        let mut logs = BTreeMap::new();
        for part in &parts {
            logs.insert(&part.log, !part.is_open);
            logs.extend(part.undone.iter().map(|name| (name, part.has_closed_undo)));
        }
        let mut reached = self.lent()?;
        for (name, is_closed) in &logs {
            let mut log = ChangeLog::default();
            log.read(&self.folder().join(name), *is_closed)?;
            let ChangeLog {
                changes, pending, ..
            } = log;
            let nodes = changes
                .into_values()
                .flatten()
                .flat_map(|it| [it.before, it.after]);
            let touched = pending.touched.into_values().map(|(before, _)| before);
            reached.extend(nodes.chain(touched).flatten().map(|node| node.digest));
            reached.extend(pending.refs.into_values());
            if let Some((snapshot, _)) = pending.scan {
                self.store.reach(snapshot, &mut reached)?;
            }
        }
        let folder = self.folder();
        let cache = keeps_cache.then(|| self.store.cached_snapshot()).flatten();
        if cache.is_none_or(|cache| self.store.reach(cache, &mut reached).is_err()) {
            fs::remove_file(folder.join(CACHE_FILE)).ok();
            for content in &reached {
                self.store.objects.take_from_packs(*content)?;
            }
            self.store.objects.packs.clear()?;
        }
        for entry in fs::read_dir(folder)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_garbage = match Digest::try_from(name.clone()) {
                Ok(digest) => !reached.contains(&digest),
                Err(_) => name.starts_with(LOG_PREFIX) && !logs.contains_key(&name),
            };
            if is_garbage {
                fs::remove_file(entry.path())?;
            }
        }
        fs::write(folder.join(COLLECTED_FILE), "")
    }

    /// Deletes the folders in `stores` that belong to none of these workspaces.
    pub fn clear_others(stores: &Path, workspaces: &[PathBuf]) -> io::Result<()> {
        for store in fs::read_dir(stores).into_iter().flatten().flatten() {
            if !workspaces
                .iter()
                .any(|root| store.file_name() == *TreeStore::name_for(root))
            {
                remove_folder(&store.path())?;
            }
        }
        Ok(())
    }
}
