//! The helper that keeps a run's namespaces alive until Coppice closes its input. It also makes
//! sockets in their network for Coppice, which cannot enter it.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::Mutex,
};

use nix::sched::{CloneFlags, unshare};
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, send, socket, socket_with};

use super::{Abilities, descriptors, label_error, mounts, supervisor};
use crate::{caches::Cache, lock};

/// The exit code of a trial in which commands could be confined, but not supervised.
const UNSUPERVISED: i32 = 3;

/// The sockets that can be asked for, by their place here.
const SOCKETS: [(AddressFamily, SocketType); 3] = [
    (AddressFamily::INET, SocketType::STREAM),
    (AddressFamily::INET6, SocketType::STREAM),
    (AddressFamily::INET, SocketType::DGRAM),
];

/// The network that commands are in.
pub(super) enum InnerNetwork {
    /// A namespace, whose holder answers on this channel.
    Private(Mutex<UnixStream>),
    Machine,
}

impl InnerNetwork {
    /// A new TCP socket in it, of this address's family.
    pub fn tcp(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        self.socket(address.is_ipv6().into())
    }

    /// A new UDP socket in it.
    pub fn udp(&self) -> io::Result<OwnedFd> {
        self.socket(2)
    }

    fn socket(&self, kind: u8) -> io::Result<OwnedFd> {
        let Self::Private(channel) = self else {
            let (family, kind) = SOCKETS[usize::from(kind)];
            return Ok(socket_with(family, kind, SocketFlags::CLOEXEC, None)?);
        };
        let mut channel = lock(channel);
        channel.write_all(&[kind])?;
        descriptors::receive(&*channel)
    }
}

pub(super) fn hold(caches: &str) -> io::Result<i32> {
    let mut caches: Vec<Cache> = serde_json::from_str(caches)?;
    let shared = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC;
    label_error("creating a user namespace", unshare(shared))?;
    println!();
    io::stdin().read_line(&mut String::new())?;
    label_error("using a user namespace", mounts::detach())?;
    label_error("starting the loopback network", raise_loopback())?;
    for cache in &mut caches {
        cache.is_layered = cache
            .original
            .as_ref()
            .is_some_and(|original| mounts::layer(original, &cache.own).is_ok());
    }
    // Whatever a command's helper will need is tried now, so that a refusal comes before the run
    // and not inside it.
    let trial = super::enter::in_own_processes(|| {
        mounts::own_proc()?;
        mounts::freeze("/proc".as_ref(), true)?;
        // A process can have only one supervisor, and some containers and WSL have their own.
        Ok(if supervisor::is_possible() {
            0
        } else {
            UNSUPERVISED
        })
    })?;
    if trial != 0 && trial != UNSUPERVISED {
        return Ok(1);
    }
    let supervises = trial == 0;
    println!(
        "{}",
        serde_json::to_string(&Abilities { caches, supervises })?
    );
    for kind in io::stdin().lock().bytes() {
        let (family, kind) = SOCKETS[usize::from(kind?)];
        descriptors::send(io::stdin(), socket(family, kind, None).ok())?;
    }
    Ok(0)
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
