//! Follows one command's changes to the workspace as it makes them.

use std::{
    cell::LazyCell,
    collections::HashSet,
    fs, io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use coppice_sandbox::{FileChange, FileOperation, Observer, Ruling, lock};

use super::{Control, vet};
use crate::{
    git::metadata::{Metadata, is_link_probe},
    sight::Sight,
    snapshot::{Recorder, Touch},
};

/// The files that this run's commands have given a second name.
pub(crate) type Links = Mutex<HashSet<u64>>;

pub(crate) struct Watch {
    pub sight: Arc<Sight>,
    pub recorder: Option<Arc<Recorder>>,
    pub links: Arc<Links>,
    /// The real paths that the user has allowed to be written.
    pub allowed: Vec<PathBuf>,
    /// For a command in the background. It lives as long as that does.
    pub job: Option<Arc<()>>,
}

/// One path that a change affects.
struct Effect<'a> {
    operation: FileOperation<'a>,
    path: PathBuf,
    /// Whether it was a control of the same kind before it moved here.
    is_carried: bool,
}

impl Observer for Watch {
    fn before(&self, change: &FileChange) -> Ruling {
        let by_git = LazyCell::new(|| {
            let program = (change.arguments)().into_iter().next().unwrap_or_default();
            let name = program.rsplit('/').next().unwrap_or_default();
            name == "git" || name.starts_with("git-")
        });
        let mut effects = self.effects(change);
        effects.retain(|effect| self.sight.contains(&effect.path));
        let mut touches = Vec::new();
        for effect in &effects {
            let path = &*effect.path;
            let control = Control::of(&self.sight, path);
            let guard = control
                .as_ref()
                .filter(|it| !it.is_lifted(path, &self.allowed));
            if let Some(control) = guard {
                if let (Control::Git(inside), FileOperation::Rename(from)) =
                    (control, effect.operation)
                    && inside.kind == Metadata::Config
                    && path == change.path
                    && (path.is_file() || path.ends_with("config.worktree"))
                {
                    return self.replace_config(path, from, change);
                } else if !self.may(effect, control, &|| *by_git) {
                    return Ruling::Refuse(control.barrier(path));
                }
            }
            let destroys = match effect.operation {
                FileOperation::Remove | FileOperation::Write => control.is_some() && !*by_git,
                _ => false,
            };
            touches.push(Touch {
                is_guarded: guard.is_some_and(|it| !it.is_data()),
                is_kept_anyway: control.is_some(),
                is_removal: effect.operation == FileOperation::Remove,
                is_by_other_than_git: destroys,
            });
        }
        if let FileOperation::HardLink(from) = change.operation {
            // Its other name would not be guarded.
            if let Some(control) = Control::of(&self.sight, from).filter(|it| !it.is_data()) {
                return Ruling::Refuse(control.barrier(from));
            }
            lock(&self.links).extend(from.metadata().map(|file| file.ino()));
        }
        for (effect, touch) in effects.iter().zip(touches) {
            let is_write = effect.operation == FileOperation::Write;
            if let Some(recorder) = &self.recorder {
                recorder.touch(&effect.path, touch, self.job.as_ref().filter(|_| is_write));
            }
            if is_write && self.unshare(&effect.path).is_err() {
                return Ruling::Refuse(effect.path.clone());
            }
        }
        Ruling::Allow
    }
}

impl Watch {
    /// To move a folder is to remove each of its files and to make it elsewhere.
    fn effects<'a>(&self, change: &FileChange<'a>) -> Vec<Effect<'a>> {
        let effect = |operation, path: &Path| Effect {
            operation,
            path: path.into(),
            is_carried: false,
        };
        let FileOperation::Rename(from) = change.operation else {
            return vec![effect(change.operation, change.path)];
        };
        let mut effects = Vec::new();
        let mut waiting = vec![(from.to_owned(), change.path.to_owned())];
        while let Some((old, new)) = waiting.pop() {
            let Ok(file) = old.symlink_metadata() else {
                continue;
            };
            let operation = if file.is_dir() {
                let names = fs::read_dir(&old).into_iter().flatten().flatten();
                waiting.extend(names.map(|it| (it.path(), new.join(it.file_name()))));
                FileOperation::MakeFolder
            } else if file.is_symlink() {
                FileOperation::Symlink
            } else {
                change.operation
            };
            let is_carried = old != from
                && match (
                    Control::of(&self.sight, &old),
                    Control::of(&self.sight, &new),
                ) {
                    (Some(Control::Git(was)), Some(Control::Git(is))) => {
                        was.kind == is.kind && was.folder.starts_with(from)
                    }
                    (Some(Control::Settings(was)), Some(Control::Settings(_))) => {
                        was.starts_with(from) && was != from
                    }
                    _ => false,
                };
            effects.push(effect(FileOperation::Remove, &old));
            effects.push(Effect {
                is_carried,
                ..effect(operation, &new)
            });
        }
        effects
    }

    /// Whether a change to a control may be made. If so, it is still vetted afterwards.
    fn may(&self, effect: &Effect, control: &Control, by_git: &dyn Fn() -> bool) -> bool {
        let path = &*effect.path;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_folder = || path.symlink_metadata().is_ok_and(|file| file.is_dir());
        match (control, effect.operation) {
            (_, FileOperation::MakeFolder) => true,
            _ if effect.is_carried => true,
            // No change could name it.
            _ if path.to_str().is_none() => control.is_data(),
            (Control::Git(inside), FileOperation::Remove) => {
                let is_of_operation = match inside.kind {
                    Metadata::State => name != "HEAD" && name != "index",
                    kind => kind == Metadata::Transient || kind == Metadata::RebaseSteps,
                };
                !inside.is_in_own || is_of_operation || name.ends_with(".lock") || by_git()
            }
            (Control::Git(_), FileOperation::Symlink) => is_link_probe(&name),
            (Control::GitLink, FileOperation::Symlink) => false,
            (Control::Git(inside), operation) => match inside.kind {
                Metadata::Unknown => is_folder(),
                Metadata::Config => operation == FileOperation::SetMode || !path.exists(),
                _ => true,
            },
            (Control::GitLink | Control::BareHead, _) => true,
            (Control::Settings(settings), FileOperation::Remove)
                if settings.parent() != Some(&self.sight.root) =>
            {
                true
            }
            // Nothing would vet a job's change until the next call.
            (Control::Settings(_), _) => self.job.is_none() && by_git(),
        }
    }

    /// Git writes its new configuration beside the old, and then renames it. The old is read-only
    /// to commands, so a harmless one is copied in from here.
    fn replace_config(&self, path: &Path, from: &Path, change: &FileChange) -> Ruling {
        let replace = || -> io::Result<bool> {
            let old = vet::read_config(path)?;
            let new = vet::read_config(from)?;
            // Hook managers set this again on each install, and stop gracefully only if that fails.
            let names_hooks = |word: &String| word.eq_ignore_ascii_case("core.hooksPath");
            if (change.arguments)().iter().any(names_hooks)
                || from.is_symlink()
                || path.is_symlink()
                || !vet::is_harmless_config(&self.sight, path, &old, &new)
            {
                return Ok(false);
            }
            // A rename would take the file out from under its read-only mount.
            let file = fs::File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?;
            let write = |text: &[u8]| {
                file.write_all_at(text, 0)?;
                file.set_len(text.len() as u64)
            };
            write(&new).inspect_err(|_| drop(write(&old)))?;
            fs::remove_file(from).map(|()| true)
        };
        match replace() {
            Ok(true) => Ruling::Done,
            _ => Ruling::Refuse(path.into()),
        }
    }

    /// Gives a file that has other names a content of its own, since those may be outside the
    /// sandbox, as in pnpm's store.
    fn unshare(&self, path: &Path) -> io::Result<()> {
        let Ok(file) = path.symlink_metadata() else {
            return Ok(());
        };
        if file.nlink() == 1 || !file.is_file() || lock(&self.links).contains(&file.ino()) {
            return Ok(());
        }
        let copy = tempfile::NamedTempFile::with_prefix_in(".coppice-", path.with_file_name(""))?;
        fs::copy(path, &copy)?;
        std::os::unix::fs::chown(&copy, Some(file.uid()), Some(file.gid())).ok();
        copy.persist(path).map(drop).map_err(Into::into)
    }
}
