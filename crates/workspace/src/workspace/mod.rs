//! Where the tools work, and within which limits.

mod contents;
mod launch;
mod refusals;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use coppice_sandbox::{
    Denial, Grant, Level, Limits, Sandbox,
    paths::{below, in_home, real_path},
};
use unicode_normalization::UnicodeNormalization;

pub use refusals::Explanation;

use crate::{
    editor::Buffers,
    policy::{Access, Barrier, PathPolicy, PathRule},
    secrets::Secrets,
    snapshot::Recorder,
    tree::{Change, TreePath, TreeStore},
};

/// Why a path cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// The sandbox's limits forbid it. The user could allow it.
    #[error("{}", .0.notice())]
    Denied(Denial),
    /// The user has protected the file with this name.
    #[error("{0} is protected by the user, and cannot be changed.")]
    Protected(String),
    /// A rule of the user forbids reading the file with this name.
    #[error("A rule of the user forbids reading {0}.")]
    Unreadable(String),
    /// The path leads nowhere, as through a loop of links.
    #[error("Cannot use {0}: {1}.")]
    Unresolved(String, io::Error),
}

/// The folder that an agent works in, and the limits on it.
#[derive(Clone)]
pub struct Workspace {
    /// Relative paths and commands start here.
    pub folder: PathBuf,
    /// The git root, or `folder` outside a repository.
    pub root: PathBuf,
    /// What the `test` tool runs, if the user has said.
    pub test_command: Option<String>,
    /// Secret-looking variables that commands inherit all the same.
    pub passed_variables: Vec<String>,
    /// The variables that the settings give to commands.
    pub given_variables: BTreeMap<String, String>,
    /// The variables that hold the keys of model providers.
    pub provider_keys: Vec<String>,
    /// What tools and commands may do.
    pub policy: PathPolicy,
    /// The root of the user's checkout, if this is a worktree of it.
    pub checkout: Option<PathBuf>,
    /// The user's editor, if it shares its buffers.
    pub buffers: Option<Arc<Buffers>>,
    /// What must be masked in anything that leaves it.
    pub secrets: Arc<Secrets>,
    pub(crate) caches: PathBuf,
    /// The store of the recorder, or else one among the caches.
    pub(crate) store: Arc<TreeStore>,
    pub(crate) recorder: Option<Arc<Recorder>>,
}

impl Workspace {
    /// `folder` must be a real path. `caches` keeps the sandbox's build caches between runs.
    pub fn new(
        folder: &Path,
        limits: Limits,
        rules: Vec<PathRule>,
        caches: &Path,
    ) -> io::Result<Self> {
        let root = Self::root_of(folder);
        let caches = caches.join(TreeStore::name_for(root));
        let sandbox = (limits.level != Level::Off)
            .then(|| Sandbox::start(root, &limits, &caches))
            .transpose()?;
        let store = TreeStore::new(root, caches.join("versions"), Vec::new());
        let classifier = store.classifier.clone();
        let secrets = Secrets::gather(root, folder);
        secrets.cover(&limits);
        Ok(Self {
            folder: folder.into(),
            root: root.into(),
            test_command: None,
            passed_variables: Vec::new(),
            given_variables: BTreeMap::new(),
            provider_keys: Vec::new(),
            policy: PathPolicy::new(limits, rules, sandbox.map(Arc::new), classifier),
            checkout: None,
            buffers: None,
            secrets: secrets.into(),
            caches,
            store: store.into(),
            recorder: None,
        })
    }

    /// From now on, tells the recorder of each file that a tool is about to change.
    pub fn record_into(&mut self, recorder: Arc<Recorder>) {
        self.store = recorder.snapshots.store.clone();
        self.policy = self.policy.with_classifier(self.store.classifier.clone());
        self.recorder = Some(recorder);
    }

    /// Whether the sandbox sees where commands connect.
    pub fn is_supervised(&self) -> bool {
        self.sandbox().is_some_and(Sandbox::supervises)
    }

    /// This workspace for commands that must change nothing. It is an error if they cannot be confined.
    pub fn read_only(&self) -> io::Result<Self> {
        let workspace = Self {
            policy: self.policy.read_only(&self.caches)?,
            ..self.clone()
        };
        match workspace.sandbox_problem() {
            Some(problem) => Err(io::Error::other(problem.to_owned())),
            None => Ok(workspace),
        }
    }

    /// The git root above a folder, or that folder outside a repository.
    pub fn root_of(folder: &Path) -> &Path {
        folder
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .unwrap_or(folder)
    }

    /// The working folder and those above it, up to the root.
    pub fn folders_upwards(&self) -> impl Iterator<Item = &Path> {
        self.folder
            .ancestors()
            .take_while(|folder| folder.starts_with(&self.root))
    }

    /// The project's Python virtual environment, from the working folder.
    pub fn virtual_environment(&self) -> Option<PathBuf> {
        virtual_environment(self.folders_upwards())
    }

    /// The sandbox, if there is one on this machine and it is wanted.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.policy.sandbox()
    }

    /// Why commands cannot be confined, if they should be and cannot.
    pub fn sandbox_problem(&self) -> Option<&str> {
        self.sandbox()?.problem()
    }

    /// The folder that commands know as `$TMPDIR`.
    pub fn temporary(&self) -> PathBuf {
        self.sandbox()
            .map_or_else(std::env::temp_dir, |sandbox| sandbox.temporary().into())
    }

    /// This workspace, with what the user has granted for one call.
    pub fn widened(self: &Arc<Self>, grants: &[Grant]) -> Arc<Self> {
        let mut workspace = self.clone();
        for grant in grants {
            Arc::make_mut(&mut workspace).policy = workspace.policy.widened(grant);
            self.secrets.cover(workspace.policy.limits());
        }
        workspace
    }

    /// This workspace for the user's hooks, which may keep their data beside their settings.
    pub fn for_hooks(&self) -> Arc<Self> {
        Arc::new(Self {
            policy: self.policy.for_hooks(),
            ..self.clone()
        })
    }

    /// The real path behind a tool's argument.
    pub fn locate(&self, path: &str) -> Result<PathBuf, AccessError> {
        let named = TreePath::parse(path);
        let expanded = match named.strip_prefix("$TMPDIR") {
            Ok(rest) => self.temporary().join(rest),
            Err(_) => in_home(&named).unwrap_or_else(|| self.folder.join(&named)),
        };
        let expanded = match self.sandbox() {
            Some(sandbox) => sandbox.locate(&self.root, self.policy.limits(), &expanded),
            None => expanded,
        };
        real_path(&as_stored(&expanded))
            .map_err(|error| AccessError::Unresolved(path.into(), error))
    }

    /// Asks the policy about a real path. The secrets in a file are learned before it is used.
    fn check(&self, path: &Path, access: Access) -> Result<(), AccessError> {
        let name = || self.name(path);
        match (self.policy.decide(path, access), access) {
            (Ok(()), _) => {
                self.secrets.refresh([path.to_owned()].into_iter());
                Ok(())
            }
            (Err(Barrier::Rule), Access::Read) => Err(AccessError::Unreadable(name())),
            (Err(Barrier::Rule), Access::Write) => Err(AccessError::Protected(name())),
            (Err(Barrier::Sandbox(grant)), _) => {
                let doing = if access == Access::Read {
                    "reading"
                } else {
                    "writing"
                };
                Err(AccessError::Denied(Denial::new(
                    format!("{doing} {}", name()),
                    grant,
                )))
            }
        }
    }

    /// The real path behind a tool's argument, if it may be read.
    pub fn readable(&self, path: &str) -> Result<PathBuf, AccessError> {
        let path = self.locate(path)?;
        self.check(&path, Access::Read).map(|()| path)
    }

    /// The real path behind a tool's argument, if it may be written. The file is kept for undo, so
    /// call this before changing it.
    pub fn writable(&self, path: &str) -> Result<PathBuf, AccessError> {
        self.may_write(path)
            .inspect(|path| self.keep_for_undo(path))
    }

    /// The real path behind a tool's argument, if it may be written. The file is not kept for undo
    /// until [`Self::write_contents`] changes it.
    pub fn may_write(&self, path: &str) -> Result<PathBuf, AccessError> {
        let path = self.locate(path)?;
        self.check(&path, Access::Write).map(|()| path)
    }

    fn keep_for_undo(&self, path: &Path) {
        if let Some(recorder) = &self.recorder
            && self.store.classifier.contains(path)
        {
            recorder.before_write(path);
        }
    }

    /// Has `write` make these changes as the run's own, if the policy allows every one.
    pub(crate) fn apply(
        &self,
        changes: &[Change],
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        for change in changes.iter().filter(|change| change.is_of_file()) {
            let path = self.root.join(&change.path);
            self.check(&path, Access::Write).map_err(io::Error::other)?;
        }
        match &self.recorder {
            Some(recorder) => recorder.record(changes, write),
            None => write(),
        }
    }

    /// A path as results name it: relative wherever it is inside the workspace, so that requests
    /// match across machines.
    pub fn name(&self, path: &Path) -> String {
        let text = |path: &Path| TreePath::new(path).to_string();
        if let Some(name) = below(&self.folder, path).filter(|name| !name.as_os_str().is_empty()) {
            return text(name);
        }
        let inside = self.folders_upwards().enumerate();
        let mut relative =
            inside.filter_map(|(up, folder)| Some("../".repeat(up) + &text(below(folder, path)?)));
        if let Some(name) = relative.next() {
            return if name.is_empty() { ".".into() } else { name };
        }
        let own = self.sandbox().into_iter().flat_map(|sandbox| {
            [
                ("$TMPDIR", sandbox.temporary()),
                ("/tmp", sandbox.private_tmp()),
            ]
        });
        let named =
            own.filter_map(|(name, folder)| Some(Path::new(name).join(below(folder, path)?)));
        text(&named.last().unwrap_or(path.into()))
    }
}

/// The path with each name spelled as the folder has it. A model cannot see, or type, whether `é`
/// is one character.
fn as_stored(path: &Path) -> PathBuf {
    if path.as_os_str().is_ascii() || path.symlink_metadata().is_ok() {
        return path.into();
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return path.into();
    };
    let folder = as_stored(parent);
    let as_given = folder.join(name);
    if as_given.symlink_metadata().is_ok() {
        return as_given;
    }
    let is_same = |other: &std::ffi::OsString| {
        other
            .to_string_lossy()
            .nfc()
            .eq(name.to_string_lossy().nfc())
    };
    let names = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter(is_same)
        .min()
        .map_or(as_given, |stored| folder.join(stored))
}

/// The nearest Python virtual environment in a folder or those above it, as a path from the first.
pub fn virtual_environment<'a>(upwards: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    upwards.enumerate().find_map(|(levels, folder)| {
        let is_environment = |name: &&str| folder.join(name).join("bin/python").exists();
        let name = [".venv", "venv", "env", ".env"]
            .into_iter()
            .find(is_environment)?;
        Some(PathBuf::from("../".repeat(levels)).join(name))
    })
}
