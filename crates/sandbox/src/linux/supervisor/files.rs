//! Rules on a command's changes to files.

use std::{
    io,
    path::{Path, PathBuf},
};

use rustix::{fs::FileType, io::Errno};

use super::{
    Supervisor,
    caller::{Caller, Place, View},
    notify::Answer,
    syscalls::{PathArgument, Syscall, open_follows, opens_for_writing},
};
use crate::{FileChange, FileOperation, Refused, Ruling, layout::within};

impl Supervisor {
    pub(super) fn on_file_call(&mut self, caller: Caller, syscall: Syscall) -> Answer {
        match self.judge(caller, syscall) {
            Ok(answer) => answer,
            // A change that cannot be looked at must not be made unseen.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Answer::Return(Err(Errno::ACCESS))
            }
            Err(_) => Answer::Proceed,
        }
    }

    pub(super) fn view(&mut self, caller: Caller) -> io::Result<&View> {
        Ok(match &mut self.view {
            Some(view) => view,
            none => none.insert(View::of(caller, self.has_namespaces)?),
        })
    }

    /// Where writing would have to be allowed for a command to change a path, if it is not.
    pub(super) fn barrier(&self, path: &Path) -> Option<PathBuf> {
        // A namespace has a `/dev` of its own.
        let is_own = if self.has_namespaces {
            path.starts_with("/dev")
        } else {
            path.starts_with("/dev/pts") || self.owned.claim(path)
        };
        (!is_own && is_on_disk(path)).then(|| self.layout.barrier(path))?
    }

    fn is_masked(&self, path: &Path) -> bool {
        !self.has_namespaces && within(&self.layout.masked, path).is_some()
    }

    /// Refuses a call unless the command may change what is at this place.
    fn require(&mut self, caller: Caller, place: &Place) -> Option<Answer> {
        let barrier = place.found.and_then(|_| self.barrier(&place.path))?;
        Some(self.refuse(caller, &place.path, &barrier))
    }

    fn locate(&mut self, caller: Caller, argument: PathArgument) -> io::Result<Place> {
        let place = self.view(caller)?.locate(caller, argument)?;
        Ok(Place {
            path: self.layout.outside(&place.path),
            ..place
        })
    }

    /// A call that would fail anyway, as to make a folder that exists, is no change.
    fn judge(&mut self, caller: Caller, syscall: Syscall) -> io::Result<Answer> {
        let (operation, place, must_exist) = match syscall {
            Syscall::OpenIndirect(path, address) => {
                let flags = caller.read(address, size_of::<u64>())?;
                let flags = u64::from_ne_bytes(flags.try_into().unwrap_or_default());
                return self.judge(caller, Syscall::Open(path, flags as i32));
            }
            Syscall::Open(path, flags) if opens_for_writing(flags) => {
                let follows = open_follows(flags);
                let place = self.locate(caller, PathArgument { follows, ..path })?;
                let is_file = |found| matches!(found, FileType::RegularFile | FileType::Fifo);
                if !place.found.is_none_or(is_file) {
                    return Ok(Answer::Proceed);
                }
                let must_exist = match (flags & libc::O_CREAT, flags & libc::O_EXCL) {
                    (0, _) => Some(true),
                    (_, 0) => None,
                    _ => Some(false),
                };
                (FileOperation::Write, place, must_exist)
            }
            Syscall::Open(path, flags) if !self.has_namespaces => {
                let follows = open_follows(flags);
                let place = self.locate(caller, PathArgument { follows, ..path })?;
                let is_hidden = is_on_disk(&place.path) && self.layout.hides(&place.path);
                if place.found == Some(FileType::RegularFile)
                    && (is_hidden || self.is_masked(&place.path))
                {
                    return Ok(Answer::Return(Err(Errno::ACCESS)));
                }
                return Ok(Answer::Proceed);
            }
            Syscall::SetMode(path) => (
                FileOperation::SetMode,
                self.locate(caller, path)?,
                Some(true),
            ),
            Syscall::SetAttribute(path) => {
                let place = self.locate(caller, path)?;
                return Ok(self.require(caller, &place).unwrap_or(Answer::Proceed));
            }
            Syscall::Remove(path) => (
                FileOperation::Remove,
                self.locate(caller, path)?,
                Some(true),
            ),
            Syscall::MakeFolder(path) => (
                FileOperation::MakeFolder,
                self.locate(caller, path)?,
                Some(false),
            ),
            Syscall::Symlink(path) => (
                FileOperation::Symlink,
                self.locate(caller, path)?,
                Some(false),
            ),
            Syscall::HardLink(from, to) => {
                let from = self.locate(caller, from)?;
                let to = self.locate(caller, to)?;
                // Programs copy a file that cannot be linked, as between two mounts.
                let is_barred = self.is_masked(&from.path) || self.barrier(&from.path).is_some();
                if from.found.is_some() && is_barred {
                    return Ok(Answer::Return(Err(Errno::XDEV)));
                }
                return Ok(self.rule(caller, FileOperation::HardLink(&from.path), &to.path));
            }
            Syscall::Rename(from, to, flags) => return self.judge_rename(caller, from, to, flags),
            _ => return Ok(Answer::Proceed),
        };
        if must_exist.is_some_and(|wanted| wanted != place.found.is_some()) {
            return Ok(Answer::Proceed);
        }
        Ok(self.rule(caller, operation, &place.path))
    }

    fn judge_rename(
        &mut self,
        caller: Caller,
        from: PathArgument,
        to: PathArgument,
        flags: u32,
    ) -> io::Result<Answer> {
        let from = self.locate(caller, from)?;
        let to = self.locate(caller, to)?;
        let is_in_the_way = flags & libc::RENAME_NOREPLACE != 0 && to.found.is_some();
        if from.found.is_none() || is_in_the_way {
            return Ok(Answer::Proceed);
        }
        let moved = [
            Some(&from),
            (flags & libc::RENAME_EXCHANGE != 0).then_some(&to),
        ];
        for place in moved.into_iter().flatten() {
            if let Some(refusal) = self.require(caller, place) {
                return Ok(refusal);
            }
            // With namespaces, a mask is a mount, which cannot be moved either.
            let holds_mask = || {
                self.layout
                    .masked
                    .iter()
                    .any(|it| it.starts_with(&place.path))
            };
            if self.is_masked(&place.path) || (!self.has_namespaces && holds_mask()) {
                return Ok(Answer::Return(Err(Errno::BUSY)));
            }
            // A folder would carry what is guarded in it out from under the limits.
            let mut guarded = self.layout.read_only.iter().chain(&self.layout.hidden);
            if let Some(inside) = guarded.find(|it| it.starts_with(&place.path) && it.exists()) {
                return Ok(self.refuse(caller, &place.path, &inside.clone()));
            }
        }
        if flags & libc::RENAME_EXCHANGE != 0 {
            let back = self.rule(caller, FileOperation::Rename(&to.path), &from.path);
            if !matches!(back, Answer::Proceed) {
                return Ok(back);
            }
        }
        Ok(self.rule(caller, FileOperation::Rename(&from.path), &to.path))
    }

    fn rule(&mut self, caller: Caller, operation: FileOperation, path: &Path) -> Answer {
        if !is_on_disk(path) {
            return Answer::Proceed;
        } else if self.is_masked(path) {
            return Answer::Return(Err(Errno::ACCESS));
        }
        let change = FileChange {
            operation,
            path,
            arguments: &|| caller.arguments(),
        };
        let ruling = match &self.observer {
            Some(observer) if within(&self.layout.writable, path).is_some() => {
                observer.before(&change)
            }
            _ => Ruling::Allow,
        };
        match (ruling, self.barrier(path)) {
            (Ruling::Done, _) => Answer::Return(Ok(())),
            (_, Some(barrier)) | (Ruling::Refuse(barrier), _) => {
                self.refuse(caller, path, &barrier)
            }
            (Ruling::Allow, None) => {
                self.refusals.went_on(caller);
                Answer::Proceed
            }
        }
    }

    fn refuse(&mut self, caller: Caller, path: &Path, barrier: &Path) -> Answer {
        // Python tries to cache every module that it loads, and does without.
        if !path.iter().any(|name| name == "__pycache__") {
            let refused = Refused::Write {
                path: path.into(),
                barrier: barrier.into(),
            };
            self.refusals.add(Some(caller), refused);
        }
        Answer::Return(Err(Errno::ROFS))
    }
}

/// A pipe has no path, or one in `/proc`, where mounts or Landlock decide.
fn is_on_disk(path: &Path) -> bool {
    let is_in_memory = path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
    path.is_absolute() && !path.starts_with("/proc") && !is_in_memory
}
