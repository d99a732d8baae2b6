//! Holds one command to the user's rules about files.
//!
//! The sandbox makes the protected files that exist read-only. It cannot forbid a name that is not
//! there yet, and a run may have no sandbox, so whatever it does not cover is compared afterwards
//! and put back.
//!
//! For a file that may not be read, the sandbox shows a stand-in with the same size and time, so
//! that git takes it for unchanged. If it were gone, `git commit -a` would delete it.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use coppice_sandbox::{Launcher, Level, Limits, git_folders};

use crate::{
    autorun::Vetted,
    git::GitCommand,
    policy::{Access, all_below},
    tree::{Change, Keeping, Tree, TreePath, diff},
    workspace::Workspace,
};

/// Each takes a mount, and room on the sandbox's command line.
const MOST_MOUNTS: usize = 300;
const MOST_SAVED_BYTES: u64 = 256 << 20;

/// Dropping it puts the files back too, so an interruption changes nothing.
pub struct Guard {
    workspace: Workspace,
    limits: Limits,
    /// The protected files that the sandbox does not cover, as they were.
    saved: Tree,
    /// It is held until the files have been put back for the last time.
    store_in_use: Option<File>,
}

/// The entries that can be mounted. A link's target is among the entries already.
fn mountable(entries: &BTreeSet<PathBuf>) -> impl Iterator<Item = PathBuf> {
    entries.iter().filter(|path| !path.is_symlink()).cloned()
}

impl Guard {
    /// Guards a command of the model's, or a check.
    pub fn start(workspace: &Workspace) -> io::Result<Self> {
        let mut guard = Self::against_writes(workspace)?;
        if workspace.sandbox().is_some() {
            let unreadable = workspace.policy.ruled_entries(Access::Read);
            guard.limits.masked = mountable(&unreadable).take(MOST_MOUNTS).collect();
        }
        Ok(guard)
    }

    /// Guards a command that has to read every file, as a commit does.
    pub(crate) fn against_writes(workspace: &Workspace) -> io::Result<Self> {
        let mut guard = Self {
            workspace: workspace.clone(),
            limits: workspace.command_limits(),
            saved: Tree::new(),
            store_in_use: None,
        };
        if workspace
            .policy
            .command_rules(Access::Write)
            .next()
            .is_none()
        {
            return Ok(guard);
        }
        let protected = workspace.policy.ruled_entries(Access::Write);
        if workspace.sandbox().is_some() {
            guard.limits.frozen = mountable(&protected).take(MOST_MOUNTS).collect();
        }
        let paths = guard.unmounted(protected);
        let size = |path: &TreePath| {
            workspace
                .root
                .join(path)
                .symlink_metadata()
                .map_or(0, |it| it.len())
        };
        if paths.iter().map(size).sum::<u64>() > MOST_SAVED_BYTES {
            return Err(io::Error::other(
                "to protect these files would take copies of over 256 MiB",
            ));
        }
        let store_in_use = workspace.store.open()?;
        guard.saved = guard.read(paths)?;
        guard.store_in_use = Some(store_in_use);
        Ok(guard)
    }

    /// What rules cannot keep commands from reading here, in words.
    pub fn unenforced(workspace: &Workspace) -> Option<String> {
        workspace.policy.command_rules(Access::Read).next()?;
        if workspace.sandbox().is_none() || workspace.sandbox_problem().is_some() {
            return Some("`Read` rules for commands, without a sandbox".into());
        }
        let count = mountable(&workspace.policy.ruled_entries(Access::Read)).count();
        (count > MOST_MOUNTS).then(|| {
            format!("`Read` rules for commands, beyond {MOST_MOUNTS} files or whole folders")
        })
    }

    /// Starts the command.
    pub fn launcher(&self) -> Launcher<'_> {
        self.workspace.launcher_within(self.limits.clone(), false)
    }

    /// Starts the command as a background command. The caller keeps `life` until that has ended.
    pub fn background_launcher(&self, life: &Arc<()>) -> Launcher<'_> {
        let Workspace {
            policy, recorder, ..
        } = &self.workspace;
        if let Some(recorder) = recorder {
            recorder.note_background(policy.confinement(Vetted::Late), Arc::downgrade(life));
        }
        let limits = Limits {
            protected: policy.command_limits(Vetted::Late).protected,
            ..self.limits.clone()
        };
        self.workspace.launcher_within(limits, true)
    }

    fn unmounted(&self, mut entries: BTreeSet<PathBuf>) -> BTreeSet<TreePath> {
        for mounted in &self.limits.frozen {
            entries.remove(mounted);
        }
        let name = |path: PathBuf| self.workspace.store.classifier.name(&path);
        all_below(entries).into_iter().map(name).collect()
    }

    fn read(&self, paths: BTreeSet<TreePath>) -> io::Result<Tree> {
        let mut tree = Tree::new();
        for path in paths {
            let node = self.workspace.store.look(&path, Keeping::Required)?;
            tree.extend(node.filter(|node| node.is_kept()).map(|node| (path, node)));
        }
        Ok(tree)
    }

    /// Puts the files back for the last time.
    pub fn finish(mut self) -> Option<String> {
        let notice = self.put_back();
        self.store_in_use = None;
        notice
    }

    /// Undoes every change so far. The line that tells the model, if there were any.
    pub fn put_back(&self) -> Option<String> {
        self.store_in_use.as_ref()?;
        match self.restore() {
            Ok(names) if names.is_empty() => None,
            Ok(names) => Some(format!(
                "[protected by the user, and put back as before: {}]",
                names.join(", ")
            )),
            Err(error) => Some(format!(
                "[files that are protected by the user could not be put back: {error}]"
            )),
        }
    }

    fn restore(&self) -> io::Result<Vec<String>> {
        let Workspace { store, root, .. } = &self.workspace;
        let mut paths = self.unmounted(self.workspace.policy.ruled_entries(Access::Write));
        paths.extend(self.saved.keys().cloned());
        // A command may have put a file or a link in the place of a folder above them.
        let folders = BTreeSet::from_iter(self.saved.keys().flat_map(TreePath::folders));
        let is_replaced = |folder: &TreePath| {
            root.join(folder)
                .symlink_metadata()
                .is_ok_and(|it| !it.is_dir())
        };
        paths.extend(folders.into_iter().filter(is_replaced));

        let changes = diff(&self.saved, &self.read(paths)?);
        store.set_aside(&changes, &self.workspace.caches)?;
        store.restore(&Vec::from_iter(changes.iter().map(Change::reversed)))?;
        let files = changes.iter().filter(|change| change.is_of_file());
        Ok(files
            .map(|it| self.workspace.name(&root.join(&it.path)))
            .collect())
    }

    /// Spares git the need to read a masked file, which would fail.
    ///
    /// Git reads any file that is as new as its index, to the second. So after a fresh checkout,
    /// this waits for that second to pass and has the index written again. To forge the index's
    /// time would save the wait, but git would then miss changes to other files.
    pub async fn refresh_index(&self) {
        let workspace = &self.workspace;
        let time = |path: &Path| path.symlink_metadata().map_or(0, |found| found.mtime());
        let repository = workspace.store.classifier.own();
        let tracked = self
            .limits
            .masked
            .iter()
            .filter(|path| repository.tracks(path));
        let files = all_below(tracked.cloned())
            .into_iter()
            .filter(|path| !path.is_dir());
        let Some(newest) = files.map(|path| time(&path)).max() else {
            return;
        };
        let index = git_folders(&workspace.root)
            .first()
            .map(|folder| time(&folder.join("index")));
        if index.is_none_or(|index| newest < index) || self.limits.level != Level::Workspace {
            return;
        }
        // A file system's clock lags a little.
        let second = Duration::from_millis(1_020);
        let passed = SystemTime::UNIX_EPOCH + Duration::from_secs(newest.unsigned_abs()) + second;
        let wait = passed.duration_since(SystemTime::now()).unwrap_or_default();
        if wait <= second {
            tokio::time::sleep(wait).await;
        }
        let refresh = GitCommand::new(["update-index", "-q", "--refresh", "--force-write-index"]);
        // If this fails, so does the command's own call of git, which says why.
        refresh
            .confined(workspace.launcher(), &workspace.temporary())
            .await
            .ok();
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.put_back();
    }
}
