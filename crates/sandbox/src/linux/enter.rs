//! The helper that confines one command, runs it, and ends whatever it leaves running.

use std::{
    env,
    fs::{self, File},
    io::{self, Read},
    os::unix::process::CommandExt,
    process::{self, Command},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sched::{CloneFlags, setns, unshare},
    sys::wait::{WaitPidFlag, WaitStatus, wait, waitpid},
    unistd::{ForkResult, Pid, fork},
};
use rustix::process::{Signal, getpgrp, getpid, kill_process, set_child_subreaper, setpgid};

use super::{Order, descriptors, label_error, mounts, restrict, supervisor};
use crate::child::LEFT_RUNNING;

pub(super) fn enter(order: &str, command: &[String]) -> io::Result<i32> {
    let mut order: Order = serde_json::from_str(order)?;
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    let Some(holder) = order.holder else {
        return as_reaper(|| {
            confine(&order)?;
            label_error(program, Err(command.exec()))
        });
    };

    let folder = env::current_dir()?;
    let kinds = ["user", "ipc", "net", "mnt"].into_iter();
    for kind in kinds.filter(|kind| *kind != "net" || !order.layout.network.is_open) {
        let namespace = File::open(format!("/proc/{holder}/ns/{kind}"));
        let namespace = label_error("finding the sandbox", namespace)?;
        label_error(
            "entering the sandbox",
            setns(namespace, CloneFlags::empty()),
        )?;
    }
    in_own_processes(|| {
        mounts::arrange(&mut order.layout, order.resolver)?;
        env::set_current_dir(&folder)?;
        confine(&order)?;
        let shell = label_error(program, command.spawn())?;
        wait_for_command(Pid::from_raw(shell.id() as i32))
    })
}

fn confine(order: &Order) -> io::Result<()> {
    restrict::restrict(order)?;
    if order.is_supervised {
        let listener = label_error("supervising the command", supervisor::install(order))?;
        descriptors::send(io::stdin(), Some(listener))?;
    }
    // The command could otherwise take the channel from this process.
    Ok(rustix::stdio::dup2_stdin(File::open("/dev/null")?)?)
}

/// Runs `work` in a new process, which exits with what it returns.
fn start_process(work: impl FnOnce() -> io::Result<i32>) -> io::Result<Pid> {
    // SAFETY: a helper forks only before it starts a thread, so the child inherits no held lock.
    #[allow(unsafe_code)]
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => process::exit(work()?),
    }
}

/// Runs `work` as the first process of new process and mount namespaces, and returns its exit code.
/// The kernel ends all other processes there when that one ends.
pub(super) fn in_own_processes(work: impl FnOnce() -> io::Result<i32>) -> io::Result<i32> {
    label_error(
        "creating a process namespace",
        unshare(CloneFlags::CLONE_NEWPID),
    )?;
    exit_code_of(start_process(|| {
        label_error(
            "creating a mount namespace",
            unshare(CloneFlags::CLONE_NEWNS),
        )?;
        work()
    })?)
}

/// Runs `work` below a process that adopts and ends whatever it leaves, as the first process of a
/// namespace would. That process leaves the group, so that it outlives the group's killing.
fn as_reaper(work: impl FnOnce() -> io::Result<i32>) -> io::Result<i32> {
    let group = getpgrp();
    exit_code_of(start_process(|| {
        setpgid(None, None)?;
        set_child_subreaper(Some(getpid()))?;
        let command = start_process(|| {
            setpgid(None, Some(group))?;
            work()
        })?;
        // Coppice holds the other end of the input until it stops the command, or is killed.
        thread::spawn(|| {
            io::stdin().read_exact(&mut [0]).ok();
            loop {
                kill_children();
            }
        });
        let code = wait_for_command(command);
        while has_children() {
            kill_children();
        }
        code
    })?)
}

/// Kills this process's children, and gives theirs a moment to take their place.
fn kill_children() {
    let own = process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read(entry.path().join("stat")).ok()?;
        // The program's name stands in brackets, and the state and the parent follow it.
        let fields = status.rsplit(|byte| *byte == b')').next()?;
        let parent = fields.split(|byte| *byte == b' ').nth(2)?;
        rustix::process::Pid::from_raw(id).filter(|_| parent == own.as_bytes())
    };
    for child in fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(child)
    {
        kill_process(child, Signal::KILL).ok();
    }
    thread::sleep(Duration::from_millis(1));
}

fn wait_for_command(shell: Pid) -> io::Result<i32> {
    let code = exit_code_of(shell)?;
    if has_lasting_children() {
        // This fails if Coppice has gone, and the children must still be ended.
        io::Write::write_all(&mut io::stderr(), format!("{LEFT_RUNNING}\n").as_bytes()).ok();
    }
    Ok(code)
}

/// Some programs leave a process that ends at once, as `git commit` does for its upkeep. Whether
/// that is still there is a race, which must not reach the output.
fn has_lasting_children() -> bool {
    const GRACE: Duration = Duration::from_millis(500);
    let start = Instant::now();
    while has_children() {
        if start.elapsed() > GRACE {
            return true;
        }
        thread::sleep(Duration::from_millis(1));
    }
    false
}

/// Whatever the command leaves running becomes a child of this process.
fn has_children() -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// Reaps orphans while it waits.
fn exit_code_of(child: Pid) -> io::Result<i32> {
    loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid == child => return Ok(code),
            WaitStatus::Signaled(pid, signal, _) if pid == child => return Ok(128 + signal as i32),
            _ => {}
        }
    }
}
