//! A thread that waits in a system call, as seen from outside the sandbox.

use std::{
    ffi::OsString,
    fs,
    io::{self, IoSliceMut},
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Component, Path, PathBuf},
};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::{
    fs::{AtFlags, FileType, OFlags, ResolveFlags},
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use super::syscalls::PathArgument;

/// The most links that the kernel follows in one path.
const MOST_LINKS: usize = 40;
const PAGE: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Caller(pub u32);

impl Caller {
    pub fn entry(self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.0.to_string()).join(name)
    }

    pub fn read(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec {
            base: address as usize,
            len: length,
        };
        let thread = nix::unistd::Pid::from_raw(self.0 as i32);
        let read = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &[remote])?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// It reads a page at a time, since the one after the path may not exist.
    fn read_path(self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = self.read(address, (PAGE - address % PAGE) as usize)?;
        if !bytes.contains(&0) {
            bytes.extend(self.read(address + bytes.len() as u64, PAGE as usize)?);
        }
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        Ok(OsString::from_vec(bytes).into())
    }

    /// The id of its process.
    pub fn process(self) -> Option<u32> {
        let status = fs::read(self.entry("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?;
        id.trim().parse().ok()
    }

    /// A duplicate of one of its descriptors.
    pub fn descriptor(self, number: i32) -> Option<OwnedFd> {
        let process = Pid::from_raw(self.process()? as i32)?;
        let handle = pidfd_open(process, PidfdFlags::empty()).ok()?;
        pidfd_getfd(handle, number, PidfdGetfdFlags::empty()).ok()
    }
}

/// The file system as a command sees it.
pub(super) struct View {
    root: OwnedFd,
}

/// Where a path leads, and what is there.
pub(super) struct Place {
    pub path: PathBuf,
    pub found: Option<FileType>,
}

impl View {
    /// All of a command's processes share one, since none may mount.
    pub fn of(caller: Caller, has_namespaces: bool) -> io::Result<Self> {
        // The first process of the namespace is Coppice's helper, which never changes its root.
        let root = if has_namespaces {
            caller.entry("root/proc/1/root")
        } else {
            "/".into()
        };
        let root = rustix::fs::open(root, OFlags::PATH | OFlags::CLOEXEC, 0.into())?;
        Ok(Self { root })
    }

    /// A handle on what is at a real path. It fails if a link has been put in the way since.
    pub fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        let (flags, how) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        Ok(rustix::fs::openat2(
            &self.root,
            inner(path),
            flags,
            0.into(),
            how,
        )?)
    }

    /// The error is the one that the kernel would give, if the path leads nowhere.
    pub fn locate(&self, caller: Caller, argument: PathArgument) -> io::Result<Place> {
        let given = match argument.address {
            0 => PathBuf::new(),
            address => caller.read_path(address)?,
        };
        let start = match argument.start {
            _ if given.is_absolute() => "root".into(),
            libc::AT_FDCWD => "cwd".into(),
            descriptor => format!("fd/{descriptor}"),
        };
        let start = caller.entry(start).read_link()?;
        let path = start.join(given.strip_prefix("/").unwrap_or(&given));
        self.resolve(caller, &path, argument.follows)
    }

    /// Finds where a path leads from the caller's working folder.
    pub fn locate_path(&self, caller: Caller, path: &Path) -> io::Result<Place> {
        self.resolve(caller, &caller.entry("cwd").read_link()?.join(path), true)
    }

    fn resolve(&self, caller: Caller, path: &Path, follows: bool) -> io::Result<Place> {
        if let Some(place) = self.without_links(path) {
            return Ok(place);
        }
        let mut real = PathBuf::from("/");
        let mut waiting = reversed(path);
        let mut links = 0;
        while let Some(name) = waiting.pop() {
            if name == Path::new("..") {
                real.pop();
                continue;
            }
            real.push(name);
            let is_last = waiting.is_empty();
            match self.read_link(caller, &real) {
                Ok(target) if (follows || !is_last) && links < MOST_LINKS => {
                    links += 1;
                    real.pop();
                    waiting.extend(reversed(&target));
                }
                Err(error) if !is_last && error.kind() == io::ErrorKind::NotFound => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(Place {
            found: self.file_type(&real),
            path: real,
        })
    }

    /// The usual case, in two system calls.
    fn without_links(&self, path: &Path) -> Option<Place> {
        if path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let folder = rustix::fs::openat2(
            &self.root,
            inner(path.parent()?),
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            0.into(),
            ResolveFlags::NO_SYMLINKS,
        );
        let found = rustix::fs::statat(folder.ok()?, path.file_name()?, AtFlags::SYMLINK_NOFOLLOW);
        let found = found.ok().map(|file| FileType::from_raw_mode(file.st_mode));
        (found != Some(FileType::Symlink)).then(|| Place {
            path: path.components().collect(),
            found,
        })
    }

    fn file_type(&self, path: &Path) -> Option<FileType> {
        let file = rustix::fs::statat(&self.root, inner(path), AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(FileType::from_raw_mode(file.st_mode))
    }

    fn read_link(&self, caller: Caller, path: &Path) -> io::Result<PathBuf> {
        // These two mean whoever reads them.
        for own in ["/proc/self", "/proc/thread-self"] {
            if let Ok(rest) = path.strip_prefix(own) {
                return caller.entry(rest).read_link();
            }
        }
        let target = rustix::fs::readlinkat(&self.root, inner(path), Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }
}

fn inner(path: &Path) -> PathBuf {
    Path::new(".").join(path.strip_prefix("/").unwrap_or(path))
}

fn reversed(path: &Path) -> Vec<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.rev().map(|part| part.as_os_str().into()).collect()
}
