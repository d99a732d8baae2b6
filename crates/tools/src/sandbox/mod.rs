//! What commands and file tools may touch, and the operating system's enforcement of it.

mod caches;
mod denial;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::Protection;
pub use denial::{Denial, Grant};
pub(crate) use denial::{in_output, protected_in_output};
pub(crate) use layout::{Layout, git_folders};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;
pub use system::run_as_helper;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    ReadOnly,
    #[default]
    Workspace,
    Off,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Level {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut levels = [Self::ReadOnly, Self::Workspace, Self::Off].into_iter();
        levels.find(|level| level.to_string().eq_ignore_ascii_case(name)).ok_or("expected read-only, workspace or off")
    }
}

/// What the user has allowed.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub level: Level,
    pub network: bool,
    /// Writable besides the workspace.
    pub writable: Vec<PathBuf>,
    /// Coppice's own files, which a command may read and not change.
    pub protected: Vec<PathBuf>,
    /// The user's files that nothing may change.
    pub protection: Option<Arc<Protection>>,
    /// Those of them that exist, for the command that is about to run. No other limit lifts this one.
    pub frozen: Vec<PathBuf>,
    /// Coppice's own files, which a command may not read.
    pub hidden: Vec<PathBuf>,
}

impl Limits {
    pub(crate) fn widen(&mut self, grant: &Grant) {
        match grant {
            Grant::Network => self.network = true,
            Grant::Write(path) => self.writable.push(path.clone()),
            Grant::Unconfined => self.level = Level::Off,
            Grant::Everything => {
                self.level = Level::Off;
                self.protection = None;
            }
        }
    }
}

/// What a run's commands share: a temporary folder, build caches and a private loopback network.
pub struct Sandbox {
    /// The error says why this machine cannot confine commands.
    jail: Result<system::Jail, String>,
    caches: Vec<caches::Cache>,
    temporary: tempfile::TempDir,
}

impl Sandbox {
    /// `store` keeps this workspace's build caches between runs.
    pub fn start(root: &Path, limits: &Limits, store: &Path) -> io::Result<Self> {
        let temporary = tempfile::Builder::new().prefix("coppice-").tempdir_in(std::env::temp_dir().canonicalize()?)?;
        let store = fs::create_dir_all(store).and_then(|()| store.canonicalize());
        let store = store.unwrap_or_else(|_| temporary.path().join(".caches"));
        let in_use: Vec<&Path> = limits.writable.iter().map(PathBuf::as_path).chain([root, temporary.path()]).collect();
        let mut caches = caches::find(&store, &in_use);
        let jail = system::Jail::start(&mut caches).map_err(|error| error.to_string());
        Ok(Self { jail, caches, temporary })
    }

    /// Why commands cannot be confined, if they cannot.
    pub fn problem(&self) -> Option<&str> {
        self.jail.as_ref().err().map(String::as_str)
    }

    pub(crate) fn temporary(&self) -> &Path {
        self.temporary.path()
    }

    pub(crate) fn layout(&self, root: &Path, limits: &Limits) -> Layout {
        let own = self.caches.iter().map(|cache| cache.writable().to_owned());
        Layout::new(root, limits, self.temporary(), own.collect())
    }

    /// The program and arguments that run the rest of a command line inside the sandbox.
    pub(crate) fn launcher(&self, root: &Path, limits: &Limits) -> io::Result<Vec<String>> {
        self.jail.as_ref().map_err(|problem| io::Error::other(problem.clone()))?.launcher(self.layout(root, limits))
    }

    /// The variables that point programs at the folders that they may write.
    pub(crate) fn variables(&self, limits: &Limits) -> impl Iterator<Item = (&'static str, &Path)> {
        let caches = self.caches.iter().filter_map(|cache| cache.redirection(limits.network));
        caches.chain([("TMPDIR", self.temporary())])
    }
}
