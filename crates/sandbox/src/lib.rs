//! Runs a command within limits that the operating system enforces, and reports what was denied.
//!
//! [`Limits`] say what the user has allowed, and a [`Layout`] is the same as lists of real paths. A
//! [`Sandbox`] holds what a run's commands share. A [`Launcher`] starts a command inside it, so
//! that nothing which the command starts can outlive it.
//!
//! On Linux the sandbox runs the program's own binary again as a helper, so a program that uses
//! this crate must call [`run_as_helper`] first thing in `main`.

#![warn(missing_docs)]

mod caches;
mod capture;
mod child;
mod denial;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
pub mod paths;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

pub use capture::{Capture, SharedCapture, without_escapes};
pub use child::{Child, ExitReason, Launcher, ServerProcess, quote};
pub use denial::{Denial, DenialReader, Grant};
pub use layout::{Layout, git_folders};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;
pub use system::run_as_helper;

/// How far commands and tools are confined.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Level {
    /// They write only temporary files.
    ReadOnly,
    /// They write in the workspace too.
    #[default]
    Workspace,
    /// They are not confined.
    Off,
}

/// What the user has allowed.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// How far commands are confined.
    pub level: Level,
    /// Whether they may reach the network.
    pub network: bool,
    /// Writable besides the workspace.
    pub writable: Vec<PathBuf>,
    /// Coppice's own files, which a command may read and not change.
    pub protected: Vec<PathBuf>,
    /// The user's protected files. No other limit lifts this one.
    pub frozen: Vec<PathBuf>,
    /// Coppice's own files, which a command may not read.
    pub hidden: Vec<PathBuf>,
}

impl Limits {
    /// Allows what the user has granted.
    pub fn widen(&mut self, grant: &Grant) {
        match grant {
            Grant::Network => self.network = true,
            Grant::Write(path) => self.writable.push(path.clone()),
            Grant::Unconfined | Grant::Everything => self.level = Level::Off,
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
        let temporary = tempfile::Builder::new()
            .prefix("coppice-")
            .tempdir_in(std::env::temp_dir().canonicalize()?)?;
        let store = fs::create_dir_all(store).and_then(|()| store.canonicalize());
        let store = store.unwrap_or_else(|_| temporary.path().join(".caches"));
        let in_use: Vec<&Path> = limits
            .writable
            .iter()
            .map(PathBuf::as_path)
            .chain([root, temporary.path()])
            .collect();
        let mut caches = caches::find(&store, &in_use);
        let jail = system::Jail::start(&mut caches).map_err(|error| error.to_string());
        Ok(Self {
            jail,
            caches,
            temporary,
        })
    }

    /// Why commands cannot be confined, if they cannot.
    pub fn problem(&self) -> Option<&str> {
        self.jail.as_ref().err().map(String::as_str)
    }

    /// The folder that commands get as `TMPDIR`.
    pub fn temporary(&self) -> &Path {
        self.temporary.path()
    }

    /// The paths that these limits come to in the workspace at `root`.
    pub fn layout(&self, root: &Path, limits: &Limits) -> Layout {
        let own = self.caches.iter().map(|cache| cache.writable().to_owned());
        Layout::new(root, limits, self.temporary(), own.collect())
    }

    /// The program and arguments that run the rest of a command line inside the sandbox.
    pub(crate) fn command_prefix(&self, root: &Path, limits: &Limits) -> io::Result<Vec<String>> {
        self.jail
            .as_ref()
            .map_err(|problem| io::Error::other(problem.clone()))?
            .command_prefix(self.layout(root, limits))
    }

    /// The variables that point programs at the folders that they may write.
    pub(crate) fn variables(&self, limits: &Limits) -> impl Iterator<Item = (&'static str, &Path)> {
        let caches = self
            .caches
            .iter()
            .filter_map(|cache| cache.redirection(limits.network));
        caches.chain([("TMPDIR", self.temporary())])
    }
}
