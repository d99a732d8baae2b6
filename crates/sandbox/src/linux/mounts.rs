//! The file system that a command sees. Read-only mounts also stop `chmod` and `touch`, which
//! Landlock does not.

use std::{
    ffi::CString,
    fs::{self, File},
    io,
    net::Ipv4Addr,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::symlink},
    },
    path::Path,
};

use nix::mount::{MntFlags, MsFlags, mount, umount2};

use super::{DEVICES, label_error, masks, views};
use crate::{Layout, layout::within, tmp::TMP};

const NONE: Option<&str> = None;

/// Keeps what follows from reaching the rest of the machine.
pub(super) fn detach() -> nix::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
}

/// Shows `original` with `own` on top, where all writes go.
pub(super) fn layer(original: &Path, own: &Path) -> io::Result<()> {
    let upper = own.with_extension("upper");
    let work = own.with_extension("work");
    fs::create_dir_all(&upper).and(fs::create_dir_all(&work))?;
    let [lower, upper, work] = [original, &upper, &work].map(|path| {
        path.to_string_lossy()
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace(':', r"\:")
    });
    fresh(
        "overlay",
        original,
        &format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr"),
    )
}

/// Covers a folder with a layer in memory, which takes all writes and ends with the command.
fn throwaway_layer(folder: &Path) -> io::Result<()> {
    fresh("tmpfs", masks::WORKSHOP.as_ref(), "")?;
    let layered = layer(folder, &Path::new(masks::WORKSHOP).join("layer"));
    umount2(masks::WORKSHOP, MntFlags::MNT_DETACH)?;
    layered
}

/// `resolver` is the address of the name server that the command is to ask.
pub(super) fn arrange(layout: &mut Layout, resolver: Option<Ipv4Addr>) -> io::Result<()> {
    let null = File::open("/dev/null")?;
    layout.tmp.iter().try_for_each(views::cover_tmp)?;
    layout.home.iter().try_for_each(views::cover_home)?;
    // Without its layer, the folder must not be writable.
    if let Some(folder) = layout.throwaway.clone()
        && throwaway_layer(&folder).is_err()
    {
        layout.writable.retain(|path| *path != folder);
    }
    let layout = &*layout;
    let writable = || layout.writable.iter().filter(|path| path.exists());
    // A folder that is mounted on itself cannot be renamed, which would carry a protected path out
    // from under us.
    let mut pinned = Vec::new();
    let guarded = layout
        .read_only
        .iter()
        .chain(&layout.hidden)
        .chain(&layout.masked)
        .filter(|path| path.exists());
    for path in guarded.filter(|path| within(&layout.writable, path).is_some()) {
        pinned.extend(
            path.ancestors()
                .skip(1)
                .take_while(|folder| within(&layout.writable, folder).is_some()),
        );
    }
    pinned.extend(writable().map(|path| path.as_path()));
    pinned.sort();
    pinned.dedup();
    if !layout.writable.iter().any(|path| path.parent().is_none()) {
        freeze("/".as_ref(), true)?;
    }
    if layout.tmp.is_some() {
        set_attributes(TMP.as_ref(), 0, libc::MOUNT_ATTR_RDONLY, 0)?;
    }
    for path in pinned.into_iter().filter(|path| path.parent().is_some()) {
        bind(path, path)?;
        // This fails for what was read-only before the sandbox, which then stays so.
        freeze(path, false).ok();
    }
    for path in layout.read_only.iter().filter(|path| path.exists()) {
        bind(path, path).and_then(|()| freeze(path, true))?;
    }
    masks::apply(&layout.masked)?;
    for path in &layout.hidden {
        if path.is_dir() {
            fresh("tmpfs", path, "mode=000").and_then(|()| freeze(path, true))?;
        } else if path.exists() {
            bind(held(&null).as_ref(), path)?;
            set_attributes(path, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, 0, 0)?;
        }
    }
    own_proc()?;
    // Root owns these files whatever its namespace, and they steer the kernel.
    for path in ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"].map(Path::new) {
        if path.exists() {
            bind(path, path).and_then(|()| freeze(path, true))?;
        }
    }
    own_devices(layout)?;
    resolver.map_or(Ok(()), own_resolver)
}

fn own_resolver(address: Ipv4Addr) -> io::Result<()> {
    let usual = Path::new("/etc/resolv.conf");
    let own = Path::new("/dev/.resolv.conf");
    if usual.exists() {
        fs::write(own, format!("nameserver {address}\nsearch .\n"))?;
        bind(own, usual)?;
    }
    Ok(())
}

pub(super) fn own_proc() -> io::Result<()> {
    fresh("proc", "/proc".as_ref(), "")
}

/// Root could otherwise read and write the disks themselves.
fn own_devices(layout: &Layout) -> io::Result<()> {
    let dev = Path::new("/dev");
    let allowed = layout
        .writable
        .iter()
        .filter(|path| path.starts_with(dev))
        .cloned();
    let open = |path: &Path| {
        rustix::fs::open(
            path,
            rustix::fs::OFlags::PATH | rustix::fs::OFlags::CLOEXEC,
            0.into(),
        )
    };
    let kept = DEVICES.iter().map(|name| dev.join(name)).chain(allowed);
    let kept: Vec<_> = kept
        .filter_map(|path| Some((File::from(open(&path).ok()?), path)))
        .collect();
    fresh("tmpfs", dev, "mode=755")?;
    fs::create_dir(dev.join("shm")).and(fs::create_dir(dev.join("pts")))?;
    fresh("devpts", &dev.join("pts"), "newinstance,ptmxmode=0666")?;
    for (source, path) in kept {
        if source.metadata()?.is_dir() {
            fs::create_dir_all(&path)
        } else {
            fs::write(&path, "")
        }?;
        bind(held(&source).as_ref(), &path)?;
    }
    let links = [
        ("fd", ""),
        ("stdin", "/0"),
        ("stdout", "/1"),
        ("stderr", "/2"),
    ];
    links
        .iter()
        .try_for_each(|(name, number)| symlink(format!("/proc/self/fd{number}"), dev.join(name)))?;
    symlink("pts/ptmx", dev.join("ptmx"))
}

pub(super) fn held(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

pub(super) fn fresh(kind: &str, at: &Path, options: &str) -> io::Result<()> {
    let flags = MsFlags::MS_NOSUID
        | if kind == "proc" {
            MsFlags::MS_NODEV | MsFlags::MS_NOEXEC
        } else {
            MsFlags::empty()
        };
    label_error(
        format_args!("mounting {}", at.display()),
        mount(Some(kind), at, Some(kind), flags, Some(options)),
    )
}

pub(super) fn bind(source: &Path, at: &Path) -> io::Result<()> {
    label_error(
        format_args!("mounting {}", at.display()),
        mount(
            Some(source),
            at,
            NONE,
            MsFlags::MS_BIND | MsFlags::MS_REC,
            NONE,
        ),
    )
}

/// Setting covers the mounts below `path`; clearing tries to.
pub(super) fn freeze(path: &Path, read_only: bool) -> io::Result<()> {
    let flag = libc::MOUNT_ATTR_RDONLY;
    if read_only {
        set_attributes(path, flag, 0, libc::AT_RECURSIVE)
    } else {
        set_attributes(path, 0, flag, libc::AT_RECURSIVE)
            .or_else(|_| set_attributes(path, 0, flag, 0))
    }
}

/// mount_setattr(2), which neither nix nor rustix wraps.
fn set_attributes(path: &Path, attr_set: u64, attr_clr: u64, flags: i32) -> io::Result<()> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    let attributes = libc::mount_attr {
        attr_set,
        attr_clr,
        propagation: 0,
        userns_fd: 0,
    };
    let pointer = &raw const attributes;
    let size = size_of_val(&attributes);
    // SAFETY: both pointers outlive the call, and `size` is that of what the second points to.
    #[allow(unsafe_code)]
    let worked = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            name.as_ptr(),
            flags,
            pointer,
            size,
        ) == 0
    };
    label_error(
        format_args!("protecting {}", path.display()),
        worked.then_some(()).ok_or_else(io::Error::last_os_error),
    )
}
