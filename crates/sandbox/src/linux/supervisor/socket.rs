//! A command's socket, for the supervisor to connect.
//!
//! If the supervisor only checked the address and let the call proceed, another thread of the
//! command could change the address in between.

use std::{
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
};

use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType},
};

use super::{
    caller::Caller,
    notify::{Answer, Call, Listener},
};

pub(super) struct Socket {
    pub descriptor: OwnedFd,
    /// The number and flags of the command's socket, if this is a new one that is to replace it.
    replaces: Option<(i32, i32)>,
}

/// The family and type of one of the caller's sockets.
pub(super) fn kind_of(caller: Caller, number: i32) -> Option<(AddressFamily, SocketType)> {
    let mut name = [0; 32];
    let path = caller.entry(format!("fd/{number}"));
    let length = rustix::fs::getxattr(path, "system.sockprotoname", &mut name).ok()?;
    Some(match name[..length].strip_suffix(b"\0")? {
        b"TCP" => (AddressFamily::INET, SocketType::STREAM),
        b"TCPv6" => (AddressFamily::INET6, SocketType::STREAM),
        b"UDP" => (AddressFamily::INET, SocketType::DGRAM),
        b"UDPv6" => (AddressFamily::INET6, SocketType::DGRAM),
        b"UNIX-STREAM" => (AddressFamily::UNIX, SocketType::STREAM),
        b"UNIX" => (AddressFamily::UNIX, SocketType::SEQPACKET),
        _ => return None,
    })
}

impl Socket {
    /// Docker's default seccomp profile forbids taking another process's descriptor. There, this is
    /// a new socket of the same kind.
    pub fn of(caller: Caller, number: i32) -> io::Result<Self> {
        if let Some(descriptor) = caller.descriptor(number) {
            let replaces = None;
            return Ok(Self {
                descriptor,
                replaces,
            });
        }
        let (family, kind) = kind_of(caller, number).ok_or(Errno::NOTSOCK)?;
        let info = fs::read_to_string(caller.entry(format!("fdinfo/{number}")))?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
        let flags = flags.and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
        Ok(Self {
            descriptor: rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?,
            replaces: Some((number, flags.unwrap_or_default())),
        })
    }

    /// Connects it to a `sockaddr` of any family.
    pub fn connect(&self, address: &[u8]) -> Result<(), Errno> {
        let (socket, length) = (
            self.descriptor.as_raw_fd(),
            address.len() as libc::socklen_t,
        );
        // SAFETY: the kernel copies `length` bytes from the pointer, which has that many.
        #[allow(unsafe_code)]
        let failed = unsafe { libc::connect(socket, address.as_ptr().cast(), length) } != 0;
        if failed {
            return Err(errno_of(&io::Error::last_os_error()));
        }
        Ok(())
    }

    /// Lets the command go on, with this outcome of its `connect`.
    pub fn hand_back(self, listener: &Listener, call: &Call, outcome: Result<(), Errno>) {
        let outcome = outcome.and_then(|()| match self.replaces {
            Some((number, flags)) => {
                rustix::io::ioctl_fionbio(&self.descriptor, flags & libc::O_NONBLOCK != 0)?;
                listener.replace_descriptor(call, &self.descriptor, number, flags & libc::O_CLOEXEC)
            }
            None => Ok(()),
        });
        // The peer must see the end as soon as the command closes its own descriptor.
        drop(self.descriptor);
        listener.answer(call, Answer::Return(outcome));
    }
}

pub(super) fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::HOSTUNREACH)
}
