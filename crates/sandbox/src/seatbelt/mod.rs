//! What Seatbelt, the sandbox of macOS, is told. Nothing here needs macOS, so every system tests it.

mod profile;
#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    process::Command,
};

use tempfile::TempDir;

use crate::Layout;
use profile::Profile;

pub(crate) const PROGRAM: &str = "/usr/bin/sandbox-exec";
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// What a run's commands share.
pub(crate) struct Seatbelt {
    /// The folder of scripts that stand in for the system's programs.
    shims: TempDir,
}

impl Seatbelt {
    pub fn new() -> io::Result<Self> {
        let shims = tempfile::Builder::new().prefix("coppice-").tempdir()?;
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o700)
            .open(shims.path().join("mktemp"))?
            .write_all(include_bytes!("mktemp.sh"))?;
        Ok(Self { shims })
    }

    /// Adds the words that run the rest of a command line inside the sandbox, and the variables that
    /// programs need there.
    pub fn confine(&self, command: &mut Command, mut layout: Layout) -> io::Result<()> {
        if let Some(home) = &mut layout.home {
            home.show(self.shims.path());
        }
        if let Some(path) = variable(command, "PATH") {
            command.env("PATH", with_shims(&path, self.shims.path())?);
        }
        // zsh ignores `TMPDIR`, and keeps here-documents in files whose paths start with this.
        if let Some(folder) = variable(command, "TMPDIR") {
            command.env("TMPPREFIX", Path::new(&folder).join("zsh"));
        }
        let options = java_options(command, &layout);
        command.env(JAVA_OPTIONS, options);
        command.arg(PROGRAM).args(Profile::new(&layout).arguments());
        Ok(())
    }
}

/// The value that a command will get, which is none if it is withheld.
fn variable(command: &Command, name: &str) -> Option<OsString> {
    match command.get_envs().find(|(changed, _)| *changed == name) {
        Some((_, value)) => value.map(Into::into),
        None => env::var_os(name),
    }
}

/// The shims go just before the system's programs, so a version that the user prefers still wins.
fn with_shims(path: &OsStr, shims: &Path) -> io::Result<OsString> {
    let mut folders: Vec<_> = env::split_paths(path).collect();
    if let Some(system) = folders.iter().position(|it| it == Path::new("/usr/bin")) {
        folders.insert(system, shims.into());
    }
    env::join_paths(folders).map_err(io::Error::other)
}

fn java_options(command: &Command, layout: &Layout) -> OsString {
    let mut options = Vec::new();
    // Java would connect to `::ffff:127.0.0.1`, which Seatbelt does not take for localhost.
    if !layout.network.is_open {
        options.push("-Djava.net.preferIPv4Stack=true".into());
    }
    // On macOS, Java ignores `TMPDIR`.
    if let Some(folder) = variable(command, "TMPDIR") {
        options.push(format!("-Djava.io.tmpdir=\"{}\"", folder.display()).into());
    }
    // The user's come last, where they win.
    options.extend(variable(command, JAVA_OPTIONS));
    options.join(OsStr::new(" "))
}
