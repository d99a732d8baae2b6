//! The helper that keeps a run's namespaces alive until Coppice closes its input.

use std::io;

use nix::sched::{CloneFlags, unshare};
use rustix::net::{AddressFamily, SendFlags, SocketType, send, socket};

use super::{mounts, step};
use crate::caches::Cache;

pub(super) fn hold(caches: &str) -> io::Result<i32> {
    let mut caches: Vec<Cache> = serde_json::from_str(caches)?;
    let shared = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC;
    step("creating a user namespace", unshare(shared))?;
    println!();
    io::stdin().read_line(&mut String::new())?;
    step("using a user namespace", mounts::detach())?;
    step("starting the loopback network", raise_loopback())?;
    for cache in &mut caches {
        cache.is_layered = cache
            .original
            .as_ref()
            .is_some_and(|original| mounts::layer(original, &cache.own).is_ok());
    }
    // Whatever a command's helper will need is tried now, so that a refusal comes before the run
    // and not inside it.
    if super::enter::in_own_processes(|| {
        mounts::own_proc()
            .and_then(|()| mounts::freeze("/proc".as_ref(), true))
            .map(|()| 0)
    })? != 0
    {
        return Ok(1);
    }
    println!("{}", serde_json::to_string(&caches)?);
    io::copy(&mut io::stdin(), &mut io::sink()).map(|_| 0)
}

/// `ip link set lo up`: a netlink header and an `ifinfomsg`, as in rtnetlink(7).
fn raise_loopback() -> rustix::io::Result<usize> {
    const LENGTH: u32 = 32;
    const LOOPBACK: i32 = 1;
    let up = libc::IFF_UP.to_ne_bytes();
    let request = (libc::NLM_F_REQUEST as u16).to_ne_bytes();
    let header = [
        &LENGTH.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &request,
        &[0; 8],
    ]
    .concat();
    let message = [&header[..], &[0; 4], &LOOPBACK.to_ne_bytes(), &up, &up].concat();
    send(
        socket(AddressFamily::NETLINK, SocketType::RAW, None)?,
        &message,
        SendFlags::empty(),
    )
}
