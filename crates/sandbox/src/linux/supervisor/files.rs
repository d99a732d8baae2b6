//! Guards the files that Landlock cannot, where there are no mounts to do it.

use std::{io, path::Path};

use rustix::{fs::FileType, io::Errno};

use super::{
    Supervisor,
    caller::{Caller, Place, View},
    notify::Answer,
    syscalls::{PathArgument, Syscall, open_follows, opens_for_writing},
};
use crate::layout::within;

impl Supervisor {
    pub(super) fn on_file_call(&mut self, caller: Caller, syscall: Syscall) -> Answer {
        match self.objection(caller, syscall) {
            Ok(Some(error)) => Answer::Return(Err(error)),
            // A change that cannot be looked at must not be made unseen.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Answer::Return(Err(Errno::ACCESS))
            }
            Ok(None) | Err(_) => Answer::Proceed,
        }
    }

    pub(super) fn view(&mut self, caller: Caller) -> io::Result<&View> {
        Ok(match &mut self.view {
            Some(view) => view,
            none => none.insert(View::of(caller, self.has_namespaces)?),
        })
    }

    fn is_barred(&self, path: &Path) -> bool {
        is_on_disk(path) && !path.starts_with("/dev/pts") && self.layout.bars(path).is_some()
    }

    fn is_masked(&self, path: &Path) -> bool {
        within(&self.layout.masked, path).is_some()
    }

    fn locate(&mut self, caller: Caller, argument: PathArgument) -> io::Result<Place> {
        self.view(caller)?.locate(caller, argument)
    }

    /// The error that a call gets, if it may not be made. One that would fail anyway, as to make a
    /// folder that exists, gets its usual error from the kernel.
    fn objection(&mut self, caller: Caller, syscall: Syscall) -> io::Result<Option<Errno>> {
        let (place, must_exist) = match syscall {
            Syscall::OpenIndirect(path, address) => {
                let flags = caller.read(address, size_of::<u64>())?;
                let flags = u64::from_ne_bytes(flags.try_into().unwrap_or_default());
                return self.objection(caller, Syscall::Open(path, flags as i32));
            }
            Syscall::Open(path, flags) => {
                let follows = open_follows(flags);
                let place = self.locate(caller, PathArgument { follows, ..path })?;
                if !opens_for_writing(flags) {
                    let is_hidden = is_on_disk(&place.path) && self.layout.hides(&place.path);
                    let is_barred = place.found == Some(FileType::RegularFile)
                        && (is_hidden || self.is_masked(&place.path));
                    return Ok(is_barred.then_some(Errno::ACCESS));
                }
                let is_file = |found| matches!(found, FileType::RegularFile | FileType::Fifo);
                if !place.found.is_none_or(is_file) {
                    return Ok(None);
                }
                let must_exist = match (flags & libc::O_CREAT, flags & libc::O_EXCL) {
                    (0, _) => Some(true),
                    (_, 0) => None,
                    _ => Some(false),
                };
                (place, must_exist)
            }
            Syscall::SetAttribute(path) | Syscall::Remove(path) => {
                (self.locate(caller, path)?, Some(true))
            }
            Syscall::Make(path) => (self.locate(caller, path)?, Some(false)),
            Syscall::HardLink(from, to) => {
                let from = self.locate(caller, from)?;
                // Programs copy a file that cannot be linked, as between two mounts.
                let is_barred = self.is_masked(&from.path) || self.is_barred(&from.path);
                if from.found.is_some() && is_barred {
                    return Ok(Some(Errno::XDEV));
                }
                (self.locate(caller, to)?, Some(false))
            }
            Syscall::Rename(from, to) => {
                let places = [self.locate(caller, from)?, self.locate(caller, to)?];
                let objection = || places.iter().find_map(|it| self.against_moving(&it.path));
                return Ok(places[0].found.and_then(|_| objection()));
            }
            Syscall::Connect(..) | Syscall::Bind(..) | Syscall::Listen(_) => return Ok(None),
        };
        let would_fail = must_exist.is_some_and(|wanted| wanted != place.found.is_some());
        Ok((!would_fail)
            .then(|| self.against_changing(&place.path))
            .flatten())
    }

    fn against_changing(&self, path: &Path) -> Option<Errno> {
        if self.is_masked(path) {
            return Some(Errno::ACCESS);
        }
        self.is_barred(path).then_some(Errno::ROFS)
    }

    /// A folder would carry what is guarded in it out from under the limits.
    fn against_moving(&self, path: &Path) -> Option<Errno> {
        let layout = &self.layout;
        // With namespaces, a mask is a mount, which cannot be moved either.
        if self.is_masked(path) || layout.masked.iter().any(|it| it.starts_with(path)) {
            return Some(Errno::BUSY);
        }
        let mut guarded = layout.read_only.iter().chain(&layout.hidden);
        let holds_guarded = guarded.any(|it| it.starts_with(path) && it.exists());
        (holds_guarded || self.is_barred(path)).then_some(Errno::ROFS)
    }
}

/// A pipe has no path, or one in `/proc`, where Landlock decides.
fn is_on_disk(path: &Path) -> bool {
    let is_in_memory = path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
    path.is_absolute() && !path.starts_with("/proc") && !is_in_memory
}
