//! Runs a command within limits that the operating system enforces, and reports what was denied.
//!
//! [`Limits`] say what the user has allowed, and a [`Layout`] is the same as lists of real paths. A
//! [`Sandbox`] holds what a run's commands share. A [`Launcher`] starts a command inside it, so
//! that nothing which the command starts can outlive it. Its output comes back in a [`Capture`]
//! with each connection that was [`Refused`].
//!
//! On Linux the sandbox runs the program's own binary again as a helper, so a program that uses
//! this crate must call [`run_as_helper`] first thing in `main`.

#![warn(missing_docs)]

mod caches;
mod capture;
mod child;
mod denial;
mod guess;
mod home;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod network;

pub mod paths;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod tmp;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

pub use capture::{Capture, SharedCapture, into_lines, without_escapes};
pub use child::{Child, ExitReason, LEFT_RUNNING, Launcher, ServerProcess, quote};
pub use denial::{Denial, Grant, Refused};
pub use guess::{DenialReader, has_complaint};
pub use home::Home;
pub use layout::{CREDENTIAL_STORES, Layout, git_folders};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;
pub use network::{HostPattern, Network};

pub use system::run_as_helper;
pub use tmp::TmpView;

/// Nothing in Coppice is left half changed by a panic, so a poisoned lock is used like any other.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
    /// Whether commands that are held to reading may write in the workspace all the same, where that
    /// can be thrown away. Linters and test runners need to write their caches.
    pub discards_writes: bool,
    /// What they may reach.
    pub network: Network,
    /// Readable, although it is hidden.
    pub readable: Vec<PathBuf>,
    /// Writable besides the workspace.
    pub writable: Vec<PathBuf>,
    /// Coppice's own files, which a command may read and not change.
    pub protected: Vec<PathBuf>,
    /// The user's protected files. No other limit lifts this one.
    pub frozen: Vec<PathBuf>,
    /// The user's files that a command may list, and not read.
    pub masked: Vec<PathBuf>,
    /// Coppice's own files, which a command may not read.
    pub hidden: Vec<PathBuf>,
}

impl Limits {
    /// Allows what the user has granted.
    pub fn widen(&mut self, grant: &Grant) {
        match grant {
            Grant::Network => self.network.is_open = true,
            Grant::Host(host) => self.network.hosts.push(host.clone()),
            Grant::Port(port) => self.network.ports.push(*port),
            Grant::Read(path) => self.readable.push(path.clone()),
            Grant::Write(path) => self.writable.push(path.clone()),
            Grant::Call => {}
            Grant::Unconfined | Grant::Everything => self.level = Level::Off,
        }
    }
}

/// What a run's commands share: temporary folders, build caches and a private loopback network.
pub struct Sandbox {
    /// The error says why this machine cannot confine commands.
    jail: Result<system::Jail, String>,
    caches: Vec<caches::Cache>,
    home: Option<Home>,
    /// What hidden files in the home folder are links to.
    dotfiles: Vec<PathBuf>,
    temporary: PathBuf,
    tmp: tmp::PrivateTmp,
}

impl Sandbox {
    /// `store` keeps this workspace's build caches between runs.
    pub fn start(root: &Path, limits: &Limits, store: &Path) -> io::Result<Self> {
        // The usual folder on macOS has so long a name that a socket's path in it would not fit.
        let parent = if cfg!(target_os = "macos") {
            tmp::TMP.into()
        } else {
            env::temp_dir()
        };
        let scratch = tempfile::Builder::new()
            .prefix("coppice-")
            .tempdir_in(parent.canonicalize()?)?;
        let temporary = scratch.path().join("own");
        fs::create_dir(&temporary)?;
        let store = fs::create_dir_all(store).and_then(|()| store.canonicalize());
        let store = store.unwrap_or_else(|_| temporary.join(".caches"));
        let in_use: Vec<&Path> = limits
            .writable
            .iter()
            .map(PathBuf::as_path)
            .chain([root, &temporary])
            .collect();
        let mut caches = caches::find(&store, &in_use);
        let jail = system::Jail::start(&mut caches).map_err(|error| error.to_string());
        let tmp = tmp::PrivateTmp::create(scratch)?;
        for (_, value) in env::vars_os() {
            tmp.admit_named_in(&value.to_string_lossy());
        }
        let home = Home::find();
        Ok(Self {
            jail,
            caches,
            dotfiles: home.iter().flat_map(Home::link_targets).collect(),
            home,
            temporary,
            tmp,
        })
    }

    /// Why commands cannot be confined, if they cannot.
    pub fn problem(&self) -> Option<&str> {
        self.jail.as_ref().err().map(String::as_str)
    }

    /// Whether it sees commands' connections. Without that, their denials are guesses, and no
    /// single host can be allowed.
    pub fn supervises(&self) -> bool {
        self.jail.as_ref().is_ok_and(system::Jail::supervises)
    }

    /// Whether commands have mounts, processes and a network of their own. Without that, `/tmp` and
    /// `localhost` are the machine's.
    pub fn has_namespaces(&self) -> bool {
        self.jail.as_ref().is_ok_and(system::Jail::has_namespaces)
    }

    /// Whether a path inside a writable folder can be made read-only at no cost to commands. Landlock
    /// alone cannot do that, so such paths are better compared afterwards.
    pub fn guards_inside(&self) -> bool {
        cfg!(target_os = "macos") || self.has_namespaces()
    }

    /// The folder that commands get as `TMPDIR`.
    pub fn temporary(&self) -> &Path {
        &self.temporary
    }

    /// The folder that commands know as `/tmp`.
    pub fn private_tmp(&self) -> &Path {
        self.tmp.folder()
    }

    /// Where a path is, that commands know by this name.
    pub fn locate(&self, root: &Path, limits: &Limits, path: &Path) -> PathBuf {
        if !self.has_namespaces() || !path.starts_with(tmp::TMP) || path.starts_with(root) {
            return path.into();
        }
        self.tmp.admit(path);
        self.layout(root, limits).outside(path)
    }

    /// The paths that these limits come to for a command in the workspace at `root`.
    pub fn layout(&self, root: &Path, limits: &Limits) -> Layout {
        let own = self.caches.iter().map(|cache| cache.writable().to_owned());
        // A layer over the home folder would not show what is mounted in it.
        let holds_home = self
            .home
            .as_ref()
            .is_some_and(|home| home.folder.starts_with(root));
        let is_layered = limits.discards_writes && self.has_namespaces() && !holds_home;
        let throwaway = is_layered.then(|| root.to_owned());
        Layout {
            throwaway: throwaway.clone(),
            ..Layout::new(root, limits, self, own.chain(throwaway).collect())
        }
    }

    /// The paths that these limits come to for a write from outside the sandbox. Build caches are
    /// left out, since such a write would miss their layers and land in the user's own.
    pub fn layout_without_caches(&self, root: &Path, limits: &Limits) -> Layout {
        Layout::new(root, limits, self, Vec::new())
    }

    pub(crate) fn jail(&self) -> io::Result<&system::Jail> {
        self.jail
            .as_ref()
            .map_err(|problem| io::Error::other(problem.clone()))
    }

    /// The variables that point a script's programs at the folders that they may write.
    pub(crate) fn variables(&self, script: &str, limits: &Limits) -> Vec<(&'static str, PathBuf)> {
        let mut variables = vec![("TMPDIR", self.temporary().to_owned())];
        // The user's own says where git and the compilers are, so no command may write it.
        if cfg!(target_os = "macos") {
            variables.push(("xcrun_db", self.temporary().join("xcrun_db")));
        }
        // Without a throw-away layer, these would fail on a tree that they cannot write.
        if limits.level == Level::ReadOnly {
            for name in ["MYPY_CACHE_DIR", "RUFF_CACHE_DIR", "COVERAGE_FILE"] {
                variables.push((name, self.temporary().join(name.to_lowercase())));
            }
        }
        for cache in &self.caches {
            let names = cache.variables(script, !limits.network.is_closed());
            variables.extend(
                names
                    .into_iter()
                    .map(|name| (name, cache.writable().into())),
            );
        }
        variables
    }
}
