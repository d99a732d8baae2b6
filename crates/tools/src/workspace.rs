//! Where the tools work, and within which limits.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use unicode_normalization::UnicodeNormalization;

use crate::{
    Secrets,
    output::Attempt,
    sandbox::{Denial, Grant, Layout, Level, Limits, Sandbox},
};

#[derive(Clone)]
pub struct Workspace {
    /// Relative paths and commands start here.
    pub folder: PathBuf,
    /// The git root, or `folder` outside a repository.
    pub root: PathBuf,
    pub test_command: Option<String>,
    /// Secret-looking variables that commands inherit all the same.
    pub passed_variables: Vec<String>,
    pub limits: Limits,
    pub secrets: Arc<Secrets>,
    sandbox: Option<Arc<Sandbox>>,
    pub(crate) caches: PathBuf,
}

impl Workspace {
    /// `folder` must be a real path. `caches` keeps the sandbox's build caches between runs.
    pub fn new(folder: &Path, limits: Limits, caches: &Path) -> io::Result<Self> {
        let root = Self::root_of(folder);
        let caches = caches.join(crate::snapshot::store_name(root));
        let sandbox = (limits.level != Level::Off).then(|| Sandbox::start(root, &limits, &caches)).transpose()?;
        Ok(Self {
            folder: folder.into(),
            root: root.into(),
            test_command: None,
            passed_variables: Vec::new(),
            limits,
            secrets: Secrets::gather(root, folder).into(),
            sandbox: sandbox.map(Arc::new),
            caches,
        })
    }

    /// The same workspace for commands that must change nothing. That takes a sandbox, even if the run has none.
    pub(crate) fn read_only(&self) -> io::Result<Self> {
        let mut workspace = self.clone();
        workspace.limits.level = Level::ReadOnly;
        workspace.limits.writable.clear();
        workspace.limits.network = false;
        if workspace.sandbox.is_none() {
            workspace.sandbox = Some(Sandbox::start(&self.root, &workspace.limits, &self.caches)?.into());
        }
        match workspace.sandbox_problem() {
            Some(problem) => Err(io::Error::other(problem.to_owned())),
            None => Ok(workspace),
        }
    }

    pub fn root_of(folder: &Path) -> &Path {
        folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder)
    }

    /// The working folder and those above it, up to the root.
    pub(crate) fn folders_upwards(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }

    /// The project's Python virtual environment, from the working folder.
    pub fn virtual_environment(&self) -> Option<PathBuf> {
        crate::process::virtual_environment(self.folders_upwards())
    }

    pub(crate) fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_deref().filter(|_| self.limits.level != Level::Off)
    }

    /// Why commands cannot be confined, if they should be and cannot.
    pub fn sandbox_problem(&self) -> Option<&str> {
        self.sandbox()?.problem()
    }

    /// The folder that commands know as `$TMPDIR`.
    pub fn temporary(&self) -> PathBuf {
        self.sandbox().map_or_else(std::env::temp_dir, |sandbox| sandbox.temporary().into())
    }

    pub(crate) fn layout(&self) -> Option<Layout> {
        Some(self.sandbox()?.layout(&self.root, &self.limits))
    }

    pub(crate) fn widened(self: &Arc<Self>, grants: &[Grant]) -> Arc<Self> {
        let mut workspace = self.clone();
        grants.iter().for_each(|grant| Arc::make_mut(&mut workspace).limits.widen(grant));
        workspace
    }

    fn locate(&self, path: &str) -> Attempt<PathBuf> {
        let expanded = match (path.strip_prefix("$TMPDIR/"), path.strip_prefix("~/").zip(std::env::home_dir())) {
            (Some(rest), _) => self.temporary().join(rest),
            (_, Some((rest, home))) => home.join(rest),
            _ => self.folder.join(path),
        };
        Ok(real_path(&as_stored(&expanded)).map_err(|error| format!("Cannot use {path}: {error}."))?)
    }

    pub(crate) fn readable(&self, path: &str) -> Attempt<PathBuf> {
        let path = self.locate(path)?;
        if self.layout().is_some_and(|layout| layout.hides(&path)) {
            return Err(Denial::of_reading(&self.name(&path)).into());
        }
        self.secrets.refresh([path.clone()].into_iter());
        Ok(path)
    }

    /// A small file's text as `read_file` shows it, if the model may read it.
    pub fn shown_text(&self, path: &str) -> Option<String> {
        let path = self.readable(path).ok()?;
        let text = crate::text::read_document(&path).ok()?;
        Some(self.secrets.mask(crate::files::as_shown(&path, &text)).into_owned())
    }

    pub(crate) fn writable(&self, path: &str) -> Attempt<PathBuf> {
        let path = self.locate(path)?;
        if self.limits.protection.as_ref().is_some_and(|protection| protection.covers(&path)) {
            return Err(format!("{} is protected by the user, and cannot be changed.", self.name(&path)).into());
        }
        let Some(sandbox) = self.sandbox() else { return Ok(path) };
        // A command's writes to a build cache land in its own layer. Ours would land in the user's.
        let layout = Layout::new(&self.root, &self.limits, sandbox.temporary(), Vec::new());
        match layout.bars(&path).map(Path::to_owned) {
            Some(barred) => {
                Err(Denial { what: format!("writing {}", self.name(&path)), grant: Grant::Write(barred) }.into())
            }
            None => Ok(path),
        }
    }

    /// A path as results name it: relative wherever it is inside the workspace, so that requests match across machines.
    pub fn name(&self, path: &Path) -> String {
        if let Some(name) = below(&self.folder, path).filter(|name| !name.as_os_str().is_empty()) {
            return name.to_string_lossy().into();
        }
        let inside = self.folders_upwards().enumerate();
        let mut relative =
            inside.filter_map(|(up, folder)| Some("../".repeat(up) + &below(folder, path)?.to_string_lossy()));
        match (relative.next(), self.sandbox().and_then(|sandbox| path.strip_prefix(sandbox.temporary()).ok())) {
            (Some(name), _) if name.is_empty() => ".".into(),
            (Some(name), _) => name,
            (None, Some(rest)) => format!("$TMPDIR/{}", rest.display()),
            (None, None) => path.to_string_lossy().into(),
        }
    }
}

/// The rest of a real path after a folder. Unlike `Path::strip_prefix` it parses nothing, so large listings are fast.
pub(crate) fn below<'a>(folder: &Path, path: &'a Path) -> Option<&'a Path> {
    let folder = folder.as_os_str().as_bytes();
    match path.as_os_str().as_bytes().strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))? {
        [] => Some(Path::new("")),
        [b'/', rest @ ..] => Some(OsStr::from_bytes(rest).as_ref()),
        _ => None,
    }
}

/// The path with each name spelled as the folder has it. A model cannot see, or type, whether `é` is one character.
fn as_stored(path: &Path) -> PathBuf {
    if path.as_os_str().is_ascii() || path.symlink_metadata().is_ok() {
        return path.into();
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return path.into() };
    let folder = as_stored(parent);
    let as_given = folder.join(name);
    if as_given.symlink_metadata().is_ok() {
        return as_given;
    }
    let is_same = |other: &std::ffi::OsString| other.to_string_lossy().nfc().eq(name.to_string_lossy().nfc());
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(is_same).min().map_or(as_given, |stored| folder.join(stored))
}

/// Where a path really leads, through links and `..`, even if its end does not exist yet.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.components().next_back()) {
        (Err(error), Some(parent), Some(Component::Normal(name))) if error.kind() == io::ErrorKind::NotFound => {
            let path = real_path(parent)?.join(name);
            // A link to a missing file: writing would create its target. A loop of links fails above instead.
            path.read_link().map_or(Ok(path.clone()), |target| real_path(&path.with_file_name("").join(target)))
        }
        (real, ..) => real,
    }
}
