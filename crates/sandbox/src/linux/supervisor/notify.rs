//! The kernel's side of supervision, as seccomp_unotify(2) describes it. No maintained crate wraps
//! this without a C library.

#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use rustix::io::Errno;
use seccompiler::SeccompAction;

use crate::linux::filter;

/// Makes these system calls wait for an answer, in this process and all that it starts.
pub(super) fn install(rules: filter::Rules) -> io::Result<OwnedFd> {
    // seccompiler has no action for this, so another stands in until the program is built.
    let mut program = filter::build(rules, SeccompAction::Trace(0)).map_err(io::Error::other)?;
    for instruction in &mut program {
        if u32::from(instruction.code) == libc::BPF_RET && instruction.k == libc::SECCOMP_RET_TRACE
        {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let header = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr().cast(),
    };
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // The second flag, from Linux 5.19, keeps signals from interrupting a call that waits.
    for flags in [
        listener | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        listener,
    ] {
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: `header` and the program that it points to outlive the call, which copies them.
        let descriptor =
            unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const header) };
        if descriptor >= 0 {
            // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
            return Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) });
        }
    }
    Err(io::Error::last_os_error())
}

/// A system call that waits for an answer.
#[derive(Clone, Copy)]
pub(super) struct Call {
    id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub(super) enum Answer {
    /// The kernel carries it out, within the sandbox's limits.
    Proceed,
    /// It returns this without being carried out.
    Return(Result<(), Errno>),
}

pub(super) struct Listener(OwnedFd);

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        // From Linux 6.6, caller and supervisor can take turns on one core, which is much faster.
        const SYNC_WAKE_UP: u64 = 1;
        let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
        // SAFETY: this request takes its argument by value.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), request, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// Nothing, if the caller has been killed meanwhile.
    pub fn receive(&self) -> Option<Call> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut found: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        // SAFETY: this request writes one such structure.
        let outcome = unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut found) };
        let (number, arguments) = filter::as_native(&found.data);
        (outcome == 0).then_some(Call {
            id: found.id,
            thread: found.pid,
            number,
            arguments,
        })
    }

    /// Puts one of our descriptors in the place of the caller's with this number.
    pub fn replace_descriptor(
        &self,
        call: &Call,
        own: &OwnedFd,
        number: i32,
        flags: i32,
    ) -> Result<(), Errno> {
        let order = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: own.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: flags as u32,
        };
        let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
        // SAFETY: this request reads one such structure.
        let outcome = unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw const order) };
        (outcome >= 0).then_some(()).ok_or(Errno::BADF)
    }

    /// This fails only if the caller no longer waits.
    pub fn answer(&self, call: &Call, answer: Answer) {
        let (flags, error) = match answer {
            Answer::Proceed => (libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32, 0),
            Answer::Return(Ok(())) => (0, 0),
            Answer::Return(Err(error)) => (0, -error.raw_os_error()),
        };
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags,
        };
        let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
        // SAFETY: this request reads one such structure.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut response) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
