//! The system calls that are supervised, and what their arguments mean.

use std::collections::BTreeMap;

use libc::{AT_FDCWD, O_CREAT, O_EXCL, O_NOFOLLOW, O_RDWR, O_TRUNC, O_WRONLY};
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

// These have the same numbers on every architecture, but libc names them only on some.
const SYS_FCHMODAT2: i64 = 452;
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const WRITING: [i32; 4] = [O_WRONLY, O_RDWR, O_CREAT, O_TRUNC];

/// A path as a system call is given it.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    /// The descriptor that a relative path starts at, or `AT_FDCWD`.
    pub start: i32,
    /// Where the path is in the caller's memory. At 0, the descriptor itself is meant.
    pub address: u64,
    /// Whether a link at its end is followed.
    pub follows: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Syscall {
    Open(PathArgument, i32),
    /// `openat2`, whose flags are at this address.
    OpenIndirect(PathArgument, u64),
    SetMode(PathArgument),
    /// A change of owner, times or extended attributes.
    SetAttribute(PathArgument),
    MakeFolder(PathArgument),
    Remove(PathArgument),
    Symlink(PathArgument),
    HardLink(PathArgument, PathArgument),
    /// With the flags of `renameat2`.
    Rename(PathArgument, PathArgument, u32),
    /// The socket, and the place and length of the address.
    Connect(i32, u64, usize),
    /// The socket, and the place and length of the address.
    Bind(i32, u64, usize),
    Listen(i32),
    /// The process ends with a status other than 0.
    Fail,
}

pub(super) fn opens_for_writing(flags: i32) -> bool {
    WRITING.iter().any(|flag| flags & flag != 0)
}

/// Whether `open` with these flags follows a link at the end of its path.
pub(super) fn open_follows(flags: i32) -> bool {
    flags & (O_NOFOLLOW | O_EXCL) == 0
}

pub(super) fn decode(number: i64, arguments: [u64; 6]) -> Option<Syscall> {
    let int = |place: usize| arguments[place] as i32;
    let path = |start: i32, address: u64| PathArgument {
        start,
        address,
        follows: false,
    };
    let plain = |place: usize| path(AT_FDCWD, arguments[place]);
    let at = |place: usize| path(int(place), arguments[place + 1]);
    let following = |path: PathArgument, follows: bool| PathArgument { follows, ..path };
    let attribute_at = |flags: usize| {
        Syscall::SetAttribute(following(
            at(0),
            int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0,
        ))
    };
    Some(match number {
        libc::SYS_openat => Syscall::Open(at(0), int(2)),
        libc::SYS_openat2 => Syscall::OpenIndirect(at(0), arguments[2]),
        libc::SYS_truncate => Syscall::Open(plain(0), O_WRONLY),
        libc::SYS_mknodat => Syscall::Open(at(0), O_CREAT | O_EXCL),
        libc::SYS_fchmod => Syscall::SetMode(path(int(0), 0)),
        libc::SYS_fchmodat | SYS_FCHMODAT2 => Syscall::SetMode(following(at(0), true)),
        libc::SYS_mkdirat => Syscall::MakeFolder(at(0)),
        libc::SYS_unlinkat => Syscall::Remove(at(0)),
        libc::SYS_symlinkat => Syscall::Symlink(at(1)),
        libc::SYS_linkat => {
            let follows = int(4) & libc::AT_SYMLINK_FOLLOW != 0;
            Syscall::HardLink(following(at(0), follows), at(2))
        }
        libc::SYS_renameat => Syscall::Rename(at(0), at(2), 0),
        libc::SYS_renameat2 => Syscall::Rename(at(0), at(2), arguments[4] as u32),
        libc::SYS_connect => Syscall::Connect(int(0), arguments[1], arguments[2] as u32 as usize),
        libc::SYS_bind => Syscall::Bind(int(0), arguments[1], arguments[2] as u32 as usize),
        libc::SYS_utimensat => attribute_at(3),
        libc::SYS_fchownat => attribute_at(4),
        SYS_SETXATTRAT | SYS_REMOVEXATTRAT => attribute_at(2),
        libc::SYS_setxattr | libc::SYS_removexattr => {
            Syscall::SetAttribute(following(plain(0), true))
        }
        libc::SYS_lsetxattr | libc::SYS_lremovexattr => Syscall::SetAttribute(plain(0)),
        libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
            Syscall::SetAttribute(path(int(0), 0))
        }
        libc::SYS_listen => Syscall::Listen(int(0)),
        libc::SYS_exit_group => Syscall::Fail,
        // Newer architectures have only the forms above.
        #[cfg(target_arch = "x86_64")]
        older => match older {
            libc::SYS_open => Syscall::Open(plain(0), int(1)),
            libc::SYS_creat => Syscall::Open(plain(0), O_CREAT),
            libc::SYS_mknod => Syscall::Open(plain(0), O_CREAT | O_EXCL),
            libc::SYS_chmod => Syscall::SetMode(following(plain(0), true)),
            libc::SYS_chown | libc::SYS_utime | libc::SYS_utimes => {
                Syscall::SetAttribute(following(plain(0), true))
            }
            libc::SYS_lchown => Syscall::SetAttribute(plain(0)),
            libc::SYS_futimesat => Syscall::SetAttribute(following(at(0), true)),
            libc::SYS_mkdir => Syscall::MakeFolder(plain(0)),
            libc::SYS_unlink | libc::SYS_rmdir => Syscall::Remove(plain(0)),
            libc::SYS_symlink => Syscall::Symlink(plain(1)),
            libc::SYS_link => Syscall::HardLink(plain(0), plain(1)),
            libc::SYS_rename => Syscall::Rename(plain(0), plain(1), 0),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

/// The filter that stops the calls which [`decode`] knows. Opening to read and ending well are
/// by far the most common, and go by unseen.
pub(super) fn rules(
    has_namespaces: bool,
    checks_reads: bool,
) -> Result<BTreeMap<i64, Vec<SeccompRule>>, seccompiler::BackendError> {
    let rule = |place, operator, value: i32| {
        let length = SeccompCmpArgLen::Dword;
        SeccompRule::new(vec![SeccompCondition::new(
            place,
            length,
            operator,
            value as u64,
        )?])
    };
    let writes = |place| {
        let has = |flag: i32| rule(place, SeccompCmpOp::MaskedEq(flag as u64), flag);
        WRITING.into_iter().map(has).collect::<Result<_, _>>()
    };
    let known = (0..=SYS_REMOVEXATTRAT).filter(|number| match decode(*number, [0; 6]) {
        // Mounts see to these, and Landlock does not.
        Some(Syscall::SetAttribute(_) | Syscall::Bind(..)) => !has_namespaces,
        other => other.is_some(),
    });
    let mut rules: BTreeMap<_, _> = known.map(|number| (number, Vec::new())).collect();
    // Without mounts, only the supervisor can keep a command from reading a file in a writable folder.
    if has_namespaces || !checks_reads {
        rules.insert(libc::SYS_openat, writes(2)?);
        #[cfg(target_arch = "x86_64")]
        rules.insert(libc::SYS_open, writes(1)?);
    }
    rules.insert(libc::SYS_exit_group, vec![rule(0, SeccompCmpOp::Ne, 0)?]);
    Ok(rules)
}
