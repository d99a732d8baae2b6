//! Git's plumbing, run outside the sandbox.
//!
//! Only commands that leave the work tree's files alone belong here, since those start no filter.
//! Hooks, the file monitor and every transport are switched off.

use std::{
    io::{self, Write},
    path::Path,
    process::{Command, Stdio},
};

/// These would lead git to another repository than the one that is named.
const LOCATIONS: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
];

pub fn forget_locations(command: &mut Command) -> &mut Command {
    LOCATIONS
        .iter()
        .fold(command, |command, name| command.env_remove(name))
}

/// Git as it is configured, for reading that configuration. `folder` is a git folder, or a `.git`
/// file that leads to one.
pub fn as_configured(folder: &Path) -> Command {
    let mut command = Command::new("git");
    forget_locations(&mut command)
        .current_dir(folder.parent().unwrap_or(folder))
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_OPTIONAL_LOCKS", "0")
        .arg("--git-dir")
        .arg(folder);
    command
}

pub fn git(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = as_configured(folder);
    for setting in [
        "core.hooksPath=/dev/null",
        "core.fsmonitor=false",
        "log.showSignature=false",
    ] {
        command.args(["-c", setting]);
    }
    command.args(arguments);
    command
}

/// What a command prints for this input. The error is what it said.
pub fn output(command: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(said.trim().to_owned()))
}

/// What a command that takes no input prints, without the last line's end.
pub fn text(folder: &Path, arguments: &[&str]) -> io::Result<String> {
    let bytes = output(&mut git(folder, arguments), b"")?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}
