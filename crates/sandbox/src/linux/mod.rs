//! Confines commands with namespaces, by running this binary again as a helper.
//!
//! One helper, the holder, owns the user and network namespaces for the whole run, so that a later
//! command reaches an earlier one's server. Each command then enters them and adds mount and
//! process namespaces of its own.

mod enter;
mod hold;
mod mounts;
mod restrict;

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{self, Child, Command, Stdio},
};

use super::{Layout, caches::Cache};

const HOLD: &str = "--sandbox-hold";
const ENTER: &str = "--sandbox-enter";

/// If this process was started as a helper, does that job and exits. Call it first, before any
/// thread exists.
pub fn run_as_helper() {
    let arguments: Vec<String> = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into())
        .collect();
    let outcome = match &arguments[..] {
        [role, caches] if role == HOLD => hold::hold(caches),
        [role, holder, layout, command @ ..] if role == ENTER => {
            enter::enter(holder, layout, command)
        }
        _ => return,
    };
    process::exit(outcome.unwrap_or_else(|error| {
        eprintln!("the sandbox could not be set up: {error}");
        126
    }));
}

pub(super) struct Jail {
    holder: Child,
}

impl Drop for Jail {
    fn drop(&mut self) {
        self.holder.kill().ok();
    }
}

/// This binary, even if its file has been replaced since it started.
fn this_binary() -> String {
    format!("/proc/{}/exe", process::id())
}

impl Jail {
    /// Notes in `caches` which of them could be layered.
    pub fn start(caches: &mut Vec<Cache>) -> io::Result<Self> {
        let mut holder = Command::new(this_binary());
        holder
            .args([HOLD, &serde_json::to_string(caches)?])
            .env_clear()
            .process_group(0);
        let mut jail = Self {
            holder: holder
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?,
        };
        match jail.shake_hands() {
            Ok(layered) => *caches = layered,
            Err(error) => {
                drop(jail.holder.stdin.take());
                let said = jail
                    .holder
                    .stderr
                    .take()
                    .map(io::read_to_string)
                    .transpose()?
                    .unwrap_or_default();
                return Err(if said.is_empty() {
                    error
                } else {
                    io::Error::other(said.trim().to_owned())
                });
            }
        }
        Ok(jail)
    }

    fn shake_hands(&mut self) -> io::Result<Vec<Cache>> {
        let mut lines =
            BufReader::new(self.holder.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).lines();
        let mut next_line = || {
            lines
                .next()
                .unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
        };
        next_line()?;
        map_ids(self.holder.id())?;
        self.holder
            .stdin
            .as_mut()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .write_all(b"\n")?;
        Ok(serde_json::from_str(&next_line()?)?)
    }

    pub fn command_prefix(&self, layout: Layout) -> io::Result<Vec<String>> {
        Ok(vec![
            this_binary(),
            ENTER.into(),
            self.holder.id().to_string(),
            serde_json::to_string(&layout)?,
        ])
    }
}

/// Everyone keeps their own id. Root keeps all the others too, since a checkout in a container
/// often has another owner.
fn map_ids(holder: u32) -> io::Result<()> {
    let user = rustix::process::geteuid();
    let group = rustix::process::getegid();
    for (map, own) in [("uid_map", user.as_raw()), ("gid_map", group.as_raw())] {
        let known = fs::read_to_string(format!("/proc/self/{map}"))?;
        let ranges = known
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        let all: String = ranges
            .map(|range| format!("{0} {0} {1}\n", range[0], range[2]))
            .collect();
        let path = format!("/proc/{holder}/{map}");
        if !user.is_root() || fs::write(&path, all).is_err() {
            fs::write(format!("/proc/{holder}/setgroups"), "deny").ok();
            fs::write(&path, format!("{own} {own} 1"))?;
        }
    }
    Ok(())
}

/// Names the step that failed, which an errno alone does not.
fn step<T>(
    name: impl std::fmt::Display,
    outcome: Result<T, impl std::fmt::Display>,
) -> io::Result<T> {
    outcome.map_err(|error| io::Error::other(format!("{name}: {error}")))
}
