//! Where the tools work, and within which limits.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use coppice_sandbox::{
    Denial, DenialReader, Grant, Launcher, Layout, Level, Limits, Sandbox,
    paths::{below, real_path},
};
use unicode_normalization::UnicodeNormalization;

use crate::{Protection, Secrets};

/// Why a path cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// The sandbox's limits forbid it. The user could allow it.
    #[error("{}", .0.notice())]
    Denied(Denial),
    /// The user has protected the file with this name.
    #[error("{0} is protected by the user, and cannot be changed.")]
    Protected(String),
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
    /// What tools and commands may do.
    pub limits: Limits,
    /// The files that nothing may change.
    pub protection: Option<Arc<Protection>>,
    /// What must be masked in anything that leaves it.
    pub secrets: Arc<Secrets>,
    sandbox: Option<Arc<Sandbox>>,
    pub(crate) caches: PathBuf,
}

impl Workspace {
    /// `folder` must be a real path. `caches` keeps the sandbox's build caches between runs.
    pub fn new(folder: &Path, limits: Limits, caches: &Path) -> io::Result<Self> {
        let root = Self::root_of(folder);
        let caches = caches.join(crate::snapshot::store_name(root));
        let sandbox = (limits.level != Level::Off)
            .then(|| Sandbox::start(root, &limits, &caches))
            .transpose()?;
        Ok(Self {
            folder: folder.into(),
            root: root.into(),
            test_command: None,
            passed_variables: Vec::new(),
            limits,
            protection: None,
            secrets: Secrets::gather(root, folder).into(),
            sandbox: sandbox.map(Arc::new),
            caches,
        })
    }

    /// The same workspace for commands that must change nothing. That takes a sandbox, even if the
    /// run has none.
    pub fn read_only(&self) -> io::Result<Self> {
        let mut workspace = self.clone();
        workspace.limits.level = Level::ReadOnly;
        workspace.limits.writable.clear();
        workspace.limits.network = false;
        if workspace.sandbox.is_none() {
            workspace.sandbox =
                Some(Sandbox::start(&self.root, &workspace.limits, &self.caches)?.into());
        }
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
        self.sandbox
            .as_deref()
            .filter(|_| self.limits.level != Level::Off)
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

    /// The limits as real paths, unless nothing is confined.
    pub fn layout(&self) -> Option<Layout> {
        Some(self.sandbox()?.layout(&self.root, &self.limits))
    }

    /// The same workspace, with what the user has granted for one call.
    pub fn widened(self: &Arc<Self>, grants: &[Grant]) -> Arc<Self> {
        let mut workspace = self.clone();
        for grant in grants {
            let widened = Arc::make_mut(&mut workspace);
            widened.limits.widen(grant);
            if *grant == Grant::Everything {
                widened.protection = None;
            }
        }
        workspace
    }

    /// Starts commands in the working folder, within the limits and without secrets in their
    /// environment.
    pub fn launcher(&self) -> Launcher<'_> {
        let is_withheld = |name: &str, value: &str| {
            self.secrets.withholds(name, value)
                && !self.passed_variables.iter().any(|passed| passed == name)
        };
        let withheld = std::env::vars_os()
            .filter(|(name, value)| is_withheld(&name.to_string_lossy(), &value.to_string_lossy()))
            .map(|(name, _)| name)
            .collect();
        Launcher {
            folder: &self.folder,
            root: &self.root,
            withheld,
            sandbox: self.sandbox(),
            limits: &self.limits,
        }
    }

    /// The limit that a command's output says it ran into.
    pub fn refusal_in(&self, command: &str, output: &str, failed: bool) -> Option<AccessError> {
        let name = |path: &Path| self.name(path);
        let reader = DenialReader {
            layout: &self.layout()?,
            folder: &self.folder,
            name: &name,
        };
        if let Some(protection) = &self.protection
            && let Some(path) = reader
                .unchangeable(output)
                .find(|path| protection.covers(path))
        {
            return Some(AccessError::Protected(self.name(&path)));
        }
        reader
            .denial(command, output, failed)
            .map(AccessError::Denied)
    }

    fn locate(&self, path: &str) -> Result<PathBuf, AccessError> {
        let expanded = match (
            path.strip_prefix("$TMPDIR/"),
            path.strip_prefix("~/").zip(std::env::home_dir()),
        ) {
            (Some(rest), _) => self.temporary().join(rest),
            (_, Some((rest, home))) => home.join(rest),
            _ => self.folder.join(path),
        };
        real_path(&as_stored(&expanded))
            .map_err(|error| AccessError::Unresolved(path.into(), error))
    }

    /// The real path behind a tool's argument, if it may be read.
    pub fn readable(&self, path: &str) -> Result<PathBuf, AccessError> {
        let path = self.locate(path)?;
        if self.layout().is_some_and(|layout| layout.hides(&path)) {
            return Err(AccessError::Denied(Denial::of_reading(&self.name(&path))));
        }
        self.secrets.refresh([path.clone()].into_iter());
        Ok(path)
    }

    /// The real path behind a tool's argument, if it may be written.
    pub fn writable(&self, path: &str) -> Result<PathBuf, AccessError> {
        let path = self.locate(path)?;
        if self
            .protection
            .as_ref()
            .is_some_and(|protection| protection.covers(&path))
        {
            return Err(AccessError::Protected(self.name(&path)));
        }
        let Some(sandbox) = self.sandbox() else {
            return Ok(path);
        };
        // A command's writes to a build cache land in its own layer. Ours would land in the user's.
        let layout = Layout::new(&self.root, &self.limits, sandbox.temporary(), Vec::new());
        match layout.bars(&path).map(Path::to_owned) {
            Some(barred) => Err(AccessError::Denied(Denial {
                what: format!("writing {}", self.name(&path)),
                grant: Grant::Write(barred),
            })),
            None => Ok(path),
        }
    }

    /// A path as results name it: relative wherever it is inside the workspace, so that requests
    /// match across machines.
    pub fn name(&self, path: &Path) -> String {
        if let Some(name) = below(&self.folder, path).filter(|name| !name.as_os_str().is_empty()) {
            return name.to_string_lossy().into();
        }
        let inside = self.folders_upwards().enumerate();
        let mut relative = inside.filter_map(|(up, folder)| {
            Some("../".repeat(up) + &below(folder, path)?.to_string_lossy())
        });
        match (
            relative.next(),
            self.sandbox()
                .and_then(|sandbox| path.strip_prefix(sandbox.temporary()).ok()),
        ) {
            (Some(name), _) if name.is_empty() => ".".into(),
            (Some(name), _) => name,
            (None, Some(rest)) => format!("$TMPDIR/{}", rest.display()),
            (None, None) => path.to_string_lossy().into(),
        }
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
    upwards.enumerate().find_map(|(steps, folder)| {
        let is_environment = |name: &&str| folder.join(name).join("bin/python").exists();
        let name = [".venv", "venv", "env", ".env"]
            .into_iter()
            .find(is_environment)?;
        Some(PathBuf::from("../".repeat(steps)).join(name))
    })
}
