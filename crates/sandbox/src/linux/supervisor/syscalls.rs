//! The system calls that are supervised, and what their arguments mean.

use std::collections::BTreeMap;

use libc::{AT_FDCWD, O_ACCMODE, O_CREAT, O_EXCL, O_NOFOLLOW, O_RDWR, O_TRUNC, O_WRONLY};
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use crate::linux::{Order, landlock};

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
    /// A change of permissions, owner, times or extended attributes.
    SetAttribute(PathArgument),
    /// A new folder or symbolic link.
    Make(PathArgument),
    Remove(PathArgument),

    HardLink(PathArgument, PathArgument),
    Rename(PathArgument, PathArgument),
    /// The socket, and the place and length of the address.
    Connect(i32, u64, usize),
    /// The socket, and the place and length of the address.
    Bind(i32, u64, usize),
    Listen(i32),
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
        libc::SYS_fchmod => Syscall::SetAttribute(path(int(0), 0)),
        libc::SYS_fchmodat | SYS_FCHMODAT2 => Syscall::SetAttribute(following(at(0), true)),
        libc::SYS_mkdirat => Syscall::Make(at(0)),
        libc::SYS_unlinkat => Syscall::Remove(at(0)),
        libc::SYS_symlinkat => Syscall::Make(at(1)),
        libc::SYS_linkat => {
            let follows = int(4) & libc::AT_SYMLINK_FOLLOW != 0;
            Syscall::HardLink(following(at(0), follows), at(2))
        }
        libc::SYS_renameat | libc::SYS_renameat2 => Syscall::Rename(at(0), at(2)),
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

        // Newer architectures have only the forms above.
        #[cfg(target_arch = "x86_64")]
        older => match older {
            libc::SYS_open => Syscall::Open(plain(0), int(1)),
            libc::SYS_creat => Syscall::Open(plain(0), O_CREAT),
            libc::SYS_mknod => Syscall::Open(plain(0), O_CREAT | O_EXCL),
            libc::SYS_chmod => Syscall::SetAttribute(following(plain(0), true)),
            libc::SYS_chown => Syscall::SetAttribute(following(plain(0), true)),
            libc::SYS_lchown => Syscall::SetAttribute(plain(0)),

            libc::SYS_mkdir => Syscall::Make(plain(0)),
            libc::SYS_unlink | libc::SYS_rmdir => Syscall::Remove(plain(0)),
            libc::SYS_symlink => Syscall::Make(plain(1)),
            libc::SYS_link => Syscall::HardLink(plain(0), plain(1)),
            libc::SYS_rename => Syscall::Rename(plain(0), plain(1)),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

/// The filter that stops those calls that neither mounts nor Landlock can decide. A stopped call is
/// slow, and a signal can make it fail with `EINTR`, so there are as few as the order allows.
pub(super) fn rules(
    order: &Order,
) -> Result<BTreeMap<i64, Vec<SeccompRule>>, seccompiler::BackendError> {
    let has_mounts = order.holder.is_some();
    let checks_files = !has_mounts && landlock::needs_help(&order.layout);
    let checks_truncation = !has_mounts && !landlock::guards_truncation();
    let is_stopped = |number: &i64| match decode(*number, [0; 6]) {
        None => false,
        Some(Syscall::Connect(..) | Syscall::Listen(_)) => true,
        Some(Syscall::Bind(..) | Syscall::SetAttribute(_)) => !has_mounts,
        Some(_) if [libc::SYS_truncate, libc::SYS_openat2].contains(number) => {
            checks_files || checks_truncation
        }
        Some(_) => checks_files,
    };
    let stopped = (0..=SYS_REMOVEXATTRAT).filter(is_stopped);
    let mut rules: BTreeMap<_, _> = stopped.map(|number| (number, Vec::new())).collect();
    if !has_mounts {
        // Programs that copy or unpack set the times of each file that they have opened.
        let by_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
        rules.insert(libc::SYS_utimensat, vec![SeccompRule::new(vec![by_path])?]);
    }
    if checks_truncation && !checks_files {
        // Linux empties even a file that is opened only for reading, if it is told to.
        let empties = |place| {
            let flags = SeccompCmpOp::MaskedEq((O_ACCMODE | O_TRUNC) as u64);
            let test = SeccompCondition::new(place, SeccompCmpArgLen::Dword, flags, O_TRUNC as u64);
            SeccompRule::new(vec![test?])
        };
        rules.insert(libc::SYS_openat, vec![empties(2)?]);
        #[cfg(target_arch = "x86_64")]
        rules.insert(libc::SYS_open, vec![empties(1)?]);
    }
    Ok(rules)
}
