//! Confines commands on Linux, by running this binary again as a helper.
//!
//! One helper, the holder, owns the user and network namespaces for the whole run, so that a later
//! command reaches an earlier one's server. Each command then enters them and adds mount and
//! process namespaces of its own. A [`supervisor`] in this process sees where it connects.
//!
//! Where a process may not make namespaces, as in Docker and on Ubuntu 24.04, the same layout is
//! enforced by [`landlock`] and the supervisor.

mod descriptors;
mod enter;
mod filter;
mod hold;
mod landlock;
mod masks;
mod mounts;
mod restrict;
mod supervisor;
mod views;

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::Ipv4Addr,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{self, Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
};

use serde::{Deserialize, Serialize};

use super::{Launcher, Layout, SharedCapture, caches::Cache};
use hold::InnerNetwork;

const HOLD: &str = "--sandbox-hold";
const ENTER: &str = "--sandbox-enter";

/// The devices that any command may use.
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
/// If this process was started as a helper, does that work and exits. Call it first, before any
/// thread exists.
pub fn run_as_helper() {
    let arguments: Vec<String> = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into())
        .collect();
    let outcome = match &arguments[..] {
        [role, caches] if role == HOLD => hold::hold(caches),
        [role, order, command @ ..] if role == ENTER => enter::enter(order, command),
        _ => return,
    };
    process::exit(outcome.unwrap_or_else(|error| {
        eprintln!("the sandbox could not be set up: {error}");
        126
    }));
}

/// What the holder has found that this machine can do.
#[derive(Serialize, Deserialize)]
struct Abilities {
    caches: Vec<Cache>,
    supervises: bool,
}

/// What a command's helper is to set up.
#[derive(Serialize, Deserialize)]
struct Order {
    /// The process whose namespaces it enters, if there are any.
    holder: Option<u32>,
    layout: Layout,
    is_supervised: bool,
    /// The address of the command's own name server, in a network namespace.
    resolver: Option<Ipv4Addr>,
}

impl Order {
    /// Whether the kernel itself keeps the command from sockets outside the sandbox.
    fn kernel_guards_sockets(&self) -> bool {
        self.holder.is_some() && landlock::guards_sockets()
    }
}

pub(super) struct Jail {
    holder: Option<Child>,
    owned: Arc<supervisor::Owned>,
    network: Arc<InnerNetwork>,
    supervises: bool,
    commands: AtomicU16,
}

impl Drop for Jail {
    fn drop(&mut self) {
        if let Some(holder) = &mut self.holder {
            holder.kill().ok();
        }
    }
}

/// This binary, even if its file has been replaced since it started.
fn this_binary() -> String {
    format!("/proc/{}/exe", process::id())
}

impl Jail {
    /// Notes in `caches` which of them could be layered.
    pub fn start(caches: &mut Vec<Cache>) -> io::Result<Self> {
        Self::with_namespaces(caches).or_else(|first| {
            Self::without_namespaces().map_err(|second| {
                io::Error::other(format!("{first}; and without namespaces, {second}"))
            })
        })
    }

    fn without_namespaces() -> Result<Self, &'static str> {
        if !landlock::is_usable() {
            return Err("it takes Landlock, from Linux 5.19 on");
        }
        // Both of these stay with the thread that tries them.
        let trial = || rustix::thread::set_no_new_privs(true).is_ok() && supervisor::is_possible();
        // From level 2 on, Yama keeps a process from reading even its children's memory.
        let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        if yama.trim() > "1" || !std::thread::spawn(trial).join().unwrap_or(false) {
            return Err("Coppice must be able to watch system calls");
        }
        Ok(Self::new(None, InnerNetwork::Machine))
    }

    fn new(holder: Option<Child>, network: InnerNetwork) -> Self {
        Self {
            holder,
            owned: Arc::default(),
            network: network.into(),
            supervises: true,
            commands: 0.into(),
        }
    }

    fn with_namespaces(caches: &mut Vec<Cache>) -> io::Result<Self> {
        let mut holder = Command::new(this_binary());
        holder
            .args([HOLD, &serde_json::to_string(caches)?])
            .env_clear()
            .process_group(0);
        let (channel, holders_end) = UnixStream::pair()?;
        let child = holder
            .stdin(OwnedFd::from(holders_end))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        drop(holder);
        let mut jail = Self::new(
            Some(child),
            InnerNetwork::Private(channel.try_clone()?.into()),
        );
        let holder = jail.holder.as_mut().ok_or(io::ErrorKind::NotFound)?;
        match shake_hands(holder, &channel) {
            Ok(abilities) => {
                *caches = abilities.caches;
                jail.supervises = abilities.supervises;
                Ok(jail)
            }
            Err(error) => {
                channel.shutdown(std::net::Shutdown::Both).ok();
                let said = holder.stderr.take().map(io::read_to_string).transpose()?;
                let said = said.filter(|said| !said.is_empty());
                Err(said.map_or(error, |said| io::Error::other(said.trim().to_owned())))
            }
        }
    }

    pub fn has_namespaces(&self) -> bool {
        self.holder.is_some()
    }

    pub fn supervises(&self) -> bool {
        self.supervises
    }

    /// Adds the words that run the rest of a command line inside the sandbox, and starts its
    /// supervisor. `channel` leads to the command's standard input.
    pub fn confine(
        &self,
        command: &mut tokio::process::Command,
        layout: Layout,
        launcher: &Launcher,
        channel: &UnixStream,
        capture: &SharedCapture,
    ) -> io::Result<()> {
        // Each command asks at an address of its own, which tells whose lookup it is.
        let [high, low] = self.commands.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let has_resolver = self.supervises && !layout.network.is_open;
        let order = Order {
            holder: self.holder.as_ref().map(Child::id),
            layout,
            is_supervised: self.supervises,
            resolver: (has_resolver && self.has_namespaces())
                .then_some(Ipv4Addr::new(127, 53, high, low)),
        };
        command.args([&this_binary(), ENTER, &serde_json::to_string(&order)?]);
        if has_resolver {
            for name in supervisor::unreachable_proxies(&order.layout.network) {
                command.env_remove(name);
            }
        }
        if has_resolver && !self.has_namespaces() {
            // The C library then asks for names over TCP, which the supervisor sees.
            command.env("RES_OPTIONS", "use-vc");
        }
        if self.supervises {
            supervisor::start(order, self, launcher, channel, capture)?;
        }
        Ok(())
    }
}

fn shake_hands(holder: &mut Child, mut channel: &UnixStream) -> io::Result<Abilities> {
    let mut lines = BufReader::new(holder.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).lines();
    let mut next_line = || {
        lines
            .next()
            .unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
    };
    next_line()?;
    map_ids(holder.id())?;
    channel.write_all(b"\n")?;
    Ok(serde_json::from_str(&next_line()?)?)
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

/// Names the action that failed, which an errno alone does not.
fn label_error<T>(
    name: impl std::fmt::Display,
    outcome: Result<T, impl std::fmt::Display>,
) -> io::Result<T> {
    outcome.map_err(|error| io::Error::other(format!("{name}: {error}")))
}
