//! What mounts cannot do: keeps a command from undoing them, and from sockets and pipes that lead
//! outside.

use std::{
    fs, io,
    os::{fd::OwnedFd, unix::fs::FileTypeExt},
};

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::{
    fs::OFlags,
    thread::{self, CapabilitySet},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::label_error;
use crate::{Layout, TmpView, tmp::TMP};

/// What root needs for ordinary work on files and processes. None of it reaches past a mount.
const HARMLESS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub(super) fn restrict(layout: &Layout) -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    let scopes_sockets = landlock(layout, true).is_ok();
    if !scopes_sockets {
        label_error("applying Landlock", landlock(layout, false))?;
    }
    label_error("applying seccomp", seccomp(!scopes_sockets))?;
    let mut kept = HARMLESS;
    // Root would read a stand-in's zeroes, and take them for the file.
    kept.set(CapabilitySet::DAC_OVERRIDE, layout.masked.is_empty());
    for bit in (0..u64::BITS)
        .map(|bit| CapabilitySet::from_bits_retain(1 << bit))
        .filter(|bit| !kept.contains(*bit))
    {
        match thread::remove_capability_from_bounding_set(bit) {
            Err(rustix::io::Errno::INVAL) => break,
            outcome => outcome?,
        }
    }
    let effective = kept;
    let permitted = kept;
    let inheritable = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        thread::CapabilitySets {
            effective,
            permitted,
            inheritable,
        },
    )?)
}

/// A read-only mount still lets a program write to a named pipe, or connect to a socket.
fn landlock(layout: &Layout, with_sockets: bool) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default();
    let mut access = AccessFs::WriteFile | AccessFs::Refer;
    if with_sockets {
        access |= AccessFs::ResolveUnix;
        ruleset = ruleset
            .set_compatibility(CompatLevel::HardRequirement)
            .scope(Scope::AbstractUnixSocket)?;
    } else if Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(access)
        .is_err()
    {
        // The first version of Landlock forbids every rename between folders, which breaks most
        // builds.
        return Ok(());
    }
    let own_tmp = layout.tmp.as_ref().map(|tmp| tmp.folder.as_path());
    let inside = layout
        .writable
        .iter()
        .map(|path| path.as_path())
        .filter(|path| Some(*path) != own_tmp)
        .chain(["/dev".as_ref(), "/proc".as_ref()]);
    // What shows through from the real `/tmp` is below the run's own, and may hold the user's
    // sockets. So only the run's own entries get that right.
    let sockets = layout
        .tmp
        .iter()
        .filter(|_| with_sockets)
        .flat_map(own_entries);
    ruleset
        .handle_access(access)?
        .create()?
        .set_compatibility(CompatLevel::BestEffort)
        .add_rules(path_beneath_rules(inside, access))?
        .add_rules(path_beneath_rules(own_tmp, access & !AccessFs::ResolveUnix))?
        .add_rules(
            sockets.map(|it| Ok::<_, RulesetError>(PathBeneath::new(it, AccessFs::ResolveUnix))),
        )?
        .restrict_self()
        .map(drop)
}

/// The folders and sockets that earlier commands have made in `/tmp`.
fn own_entries(tmp: &TmpView) -> impl Iterator<Item = OwnedFd> {
    let entries = fs::read_dir(TMP).into_iter().flatten().flatten();
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    entries
        .filter(|entry| {
            entry
                .file_type()
                .is_ok_and(|it| it.is_dir() || it.is_socket())
        })
        .filter(|entry| !tmp.shared.contains(&entry.path()))
        .filter_map(move |entry| rustix::fs::open(entry.path(), flags, 0.into()).ok())
}

/// Where the kernel cannot tell inside sockets from outside ones, only connected pairs are left.
fn seccomp(deny_unix_sockets: bool) -> Result<(), seccompiler::Error> {
    let argument = |index, operator, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            operator,
            value as u64,
        )?])
    };
    let mut families = vec![argument(0, SeccompCmpOp::Eq, libc::AF_VSOCK)?];
    // io_uring would open sockets unseen, and the kernel's keyrings are a credential store.
    let mut rules = vec![
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
    ];
    if deny_unix_sockets {
        families.push(argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?);
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW]
            .map(|kind| argument(1, SeccompCmpOp::MaskedEq(0xf), kind));
        rules.push((
            libc::SYS_socketpair,
            datagrams.into_iter().collect::<Result<_, _>>()?,
        ));
    }
    rules.push((libc::SYS_socket, families));
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(
        rules.into_iter().collect(),
        SeccompAction::Allow,
        refuse,
        architecture,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
