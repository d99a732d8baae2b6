//! Takes from a command the privileges and system calls by which it could leave the sandbox.

use std::io;

use rustix::{
    io::Errno,
    thread::{self, CapabilitySet, CapabilitySets},
};
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::{Order, filter, label_error, landlock};

/// What root needs for ordinary work on files and processes. None of it gets past a mount or
/// Landlock.
const HARMLESS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub(super) fn restrict(order: &Order) -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    let enforced = match order.holder {
        Some(_) => landlock::add_to_mounts(&order.layout),
        None => landlock::replace_mounts(&order.layout),
    };
    label_error("applying Landlock", enforced)?;
    label_error(
        "applying seccomp",
        answer_with(libc::EACCES, refused_calls(order)),
    )?;
    if order.holder.is_none() {
        // `ssh-agent` and `gpg` hide their memory, and the supervisor could then allow them nothing.
        let hides_memory = vec![(0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)];
        label_error(
            "applying seccomp",
            answer_with(0, vec![(libc::SYS_prctl, vec![hides_memory])]),
        )?;
    }

    let mut kept = HARMLESS;
    // Root would read a stand-in's zeroes, and take them for the file.
    kept.set(CapabilitySet::DAC_OVERRIDE, order.layout.masked.is_empty());
    kept &= thread::capabilities(None)?.permitted;
    let all = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in all.filter(|it| !kept.contains(*it)) {
        match thread::remove_capability_from_bounding_set(capability) {
            // A process that may not shrink this set gains nothing from it either, once it can have
            // no new privileges.
            Err(Errno::INVAL | Errno::PERM) => break,
            outcome => outcome?,
        }
    }
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(thread::set_capabilities(None, sets)?)
}

/// A test of one argument of a system call, by its place.
type Condition = (u8, SeccompCmpOp, i32);

fn family(family: i32) -> Condition {
    (0, SeccompCmpOp::Eq, family)
}

/// The other bits of a socket's type are flags.
fn socket_type(kind: i32) -> Condition {
    (1, SeccompCmpOp::MaskedEq(0xf), kind)
}

/// System calls, each with the cases in which it is meant, or with none if it always is.
type Calls = Vec<(i64, Vec<Vec<Condition>>)>;

fn refused_calls(order: &Order) -> Calls {
    // io_uring would open sockets unseen, and the kernel's keyrings are a credential store.
    let mut calls = vec![
        (libc::SYS_io_uring_setup, vec![]),
        (libc::SYS_keyctl, vec![]),
    ];
    // No filter can see the arguments of this one.
    calls.push((filter::SOCKETCALL, vec![]));
    let mut sockets = vec![vec![family(libc::AF_VSOCK)]];

    if !order.kernel_guards_sockets() {
        // A datagram goes to any address without a connection, so the supervisor would not see it.
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW];
        let datagrams = datagrams.map(|kind| vec![family(libc::AF_UNIX), socket_type(kind)]);
        calls.push((libc::SYS_socketpair, datagrams.to_vec()));
        sockets.extend(datagrams);
        sockets.extend((!order.is_supervised).then(|| vec![family(libc::AF_UNIX)]));
    }

    if order.holder.is_none() {
        // `chattr` changes a file that is open only for reading, which Landlock does not see.
        const FS_IOC_FSSETXATTR: i32 = 0x401c_5820;
        const SYS_FILE_SETATTR: i64 = 469;
        let requests = [libc::FS_IOC_SETFLAGS as i32, FS_IOC_FSSETXATTR];
        calls.push((
            libc::SYS_ioctl,
            requests.map(|it| vec![(1, SeccompCmpOp::Eq, it)]).to_vec(),
        ));
        calls.push((SYS_FILE_SETATTR, vec![]));
    }

    if order.holder.is_none() && !order.layout.network.is_open {
        // On the machine's own network, only TCP is left, and only by way of `connect`.
        let known = [
            libc::AF_UNIX,
            libc::AF_INET,
            libc::AF_INET6,
            libc::AF_NETLINK,
        ];
        sockets.push(known.map(|family| (0, SeccompCmpOp::Ne, family)).to_vec());
        for internet in [libc::AF_INET, libc::AF_INET6].map(family) {
            let other_types = (0..=0xf).filter(|kind| *kind != libc::SOCK_STREAM);
            sockets.extend(other_types.map(|kind| vec![internet.clone(), socket_type(kind)]));
            let other_protocol = [0, libc::IPPROTO_TCP].map(|it| (2, SeccompCmpOp::Ne, it));
            sockets.push([&[internet][..], &other_protocol].concat());
        }
        let senders = [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ];
        for (call, flags) in senders {
            let has_flag = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64);
            calls.push((call, vec![vec![(flags, has_flag, libc::MSG_FASTOPEN)]]));
        }
    }
    calls.push((libc::SYS_socket, sockets));
    calls
}

/// Has these calls do nothing, and return this error number, or succeed for 0.
fn answer_with(error: i32, calls: Calls) -> Result<(), seccompiler::Error> {
    let condition = |(place, operator, value): Condition| {
        SeccompCondition::new(place, SeccompCmpArgLen::Dword, operator, value as u64)
    };
    let rule = |case: Vec<Condition>| {
        SeccompRule::new(case.into_iter().map(condition).collect::<Result<_, _>>()?)
    };
    let mut rules = filter::Rules::new();
    for (call, cases) in calls {
        rules.insert(call, cases.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let refuse = SeccompAction::Errno(error as u32);
    seccompiler::apply_filter(&filter::build(rules, refuse)?)
}
