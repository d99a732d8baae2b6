//! The helper that runs one command. It is the first process of a namespace, so everything ends
//! when it does.

use std::{
    env,
    fs::File,
    io,
    process::Command,
    time::{Duration, Instant},
};

use nix::{
    sched::{CloneFlags, setns, unshare},
    sys::wait::{WaitPidFlag, WaitStatus, wait, waitpid},
    unistd::{ForkResult, Pid, fork},
};

use super::{Order, descriptors, label_error, mounts, restrict, supervisor};
use crate::child::LEFT_RUNNING;

pub(super) fn enter(order: &str, command: &[String]) -> io::Result<i32> {
    let Order {
        holder,
        layout,
        is_supervised,
        resolver,
    } = serde_json::from_str(order)?;
    let folder = env::current_dir()?;
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    for kind in ["user", "ipc", "net", "mnt"]
        .into_iter()
        .filter(|kind| *kind != "net" || !layout.network.is_open)
    {
        let namespace = label_error(
            "finding the sandbox",
            File::open(format!("/proc/{holder}/ns/{kind}")),
        )?;
        label_error(
            "entering the sandbox",
            setns(namespace, CloneFlags::empty()),
        )?;
    }
    in_own_processes(|| {
        mounts::arrange(&layout, resolver)?;
        env::set_current_dir(&folder)?;
        restrict::restrict(&layout)?;
        if is_supervised {
            let listener = label_error("supervising the command", supervisor::install())?;
            descriptors::send(io::stdin(), Some(listener))?;
        }
        // The command could otherwise take the channel from this process.
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let shell = label_error(program, Command::new(program).args(arguments).spawn())?;
        let code = exit_code_of(Pid::from_raw(shell.id() as i32))?;
        if has_lasting_children() {
            eprintln!("{LEFT_RUNNING}");
        }
        Ok(code)
    })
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
        std::thread::sleep(Duration::from_millis(1));
    }
    false
}

/// Runs `work` as the first process of new process and mount namespaces, and returns its exit code.
pub(super) fn in_own_processes(work: impl FnOnce() -> io::Result<i32>) -> io::Result<i32> {
    label_error(
        "creating a process namespace",
        unshare(CloneFlags::CLONE_NEWPID),
    )?;
    // SAFETY: a helper never starts a thread, so the child inherits no lock that another holds.
    #[allow(unsafe_code)]
    match unsafe { fork() }? {
        ForkResult::Parent { child } => exit_code_of(child),
        ForkResult::Child => {
            label_error(
                "creating a mount namespace",
                unshare(CloneFlags::CLONE_NEWNS),
            )?;
            std::process::exit(work()?)
        }
    }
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
