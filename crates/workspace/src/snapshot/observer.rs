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

use super::{Recorder, Touch};
use crate::{
    autorun::{self, Autorun},
    classifier::{Classifier, Coverage},
    generated::is_rebuilt,
    git::metadata::{Metadata, is_link_probe},
};

/// The files that this run's commands have given a second name.
pub(crate) type Links = Mutex<HashSet<u64>>;

pub(crate) struct CommandObserver {
    pub classifier: Arc<Classifier>,
    pub recorder: Option<Arc<Recorder>>,
    pub links: Arc<Links>,
    /// The real paths that the user has allowed to be written.
    pub allowed: Vec<PathBuf>,
    /// A token that only a background command has, and that lives as long as the command.
    pub background: Option<Arc<()>>,
}

/// One path that a change affects.
struct Effect<'a> {
    operation: FileOperation<'a>,
    path: PathBuf,
    /// Whether it was an autorun file of the same kind before it moved here.
    is_carried: bool,
}

impl Observer for CommandObserver {
    fn before(&self, change: &FileChange) -> Ruling {
        let by_git = LazyCell::new(|| {
            let program = (change.arguments)().into_iter().next().unwrap_or_default();
            let name = program.rsplit('/').next().unwrap_or_default();
            name == "git" || name.starts_with("git-")
        });
        let mut effects = self.effects(change);
        let removes_allowed = |effect: &Effect| {
            let is_allowed = self.allowed.iter().any(|it| effect.path.starts_with(it));
            effect.operation == FileOperation::Remove && is_allowed && effect.path.is_file()
        };
        let outside = effects.extract_if(.., |effect| !self.classifier.contains(&effect.path));
        if let (1.., Some(recorder)) = (outside.filter(removes_allowed).count(), &self.recorder) {
            recorder.note_loss();
        }
        if let (FileOperation::Rename(from), Some(recorder)) = (change.operation, &self.recorder) {
            let is_followed = |path: &Path| {
                self.classifier.contains(path)
                    && !matches!(self.classifier.coverage(path), Coverage::Unwatched(_))
            };
            let is_old = || {
                from.symlink_metadata()
                    .and_then(|it| it.created())
                    .is_ok_and(|it| it < recorder.began())
            };
            if self.classifier.contains(from)
                && !is_followed(from)
                && is_followed(change.path)
                && is_old()
            {
                recorder.note_loss();
            }
        }
        let mut touches = Vec::new();
        for effect in &effects {
            let path = &*effect.path;
            let kind = Autorun::of(&self.classifier, path);
            let guard = kind
                .as_ref()
                .filter(|it| !it.is_lifted(path, &self.allowed));
            if let Some(kind) = guard {
                if let (Autorun::Git(inside), FileOperation::Rename(from)) =
                    (kind, effect.operation)
                    && inside.kind == Metadata::Config
                    && path == change.path
                    && (path.is_file() || path.ends_with("config.worktree"))
                {
                    return self.replace_config(path, from, change);
                } else if !self.may(effect, kind, &|| *by_git) {
                    return Ruling::Refuse(kind.barrier(path));
                }
            }
            let destroys = match effect.operation {
                FileOperation::Remove | FileOperation::Write => kind.is_some() && !*by_git,
                _ => false,
            };
            touches.push(Touch {
                is_guarded: guard.is_some_and(|it| !it.is_data()),
                is_kept_anyway: kind.is_some(),
                is_removal: effect.operation == FileOperation::Remove,
                is_by_other_than_git: destroys,
            });
        }
        if let FileOperation::HardLink(from) = change.operation {
            // Its other name would not be guarded.
            if let Some(kind) = Autorun::of(&self.classifier, from).filter(|it| !it.is_data()) {
                return Ruling::Refuse(kind.barrier(from));
            }
            // A file that had other names already stays one that is never written through.
            let only_name = from
                .symlink_metadata()
                .ok()
                .filter(|file| file.nlink() == 1);
            lock(&self.links).extend(only_name.map(|file| file.ino()));
        }
        for (effect, touch) in effects.iter().zip(touches) {
            let is_write = effect.operation == FileOperation::Write;
            if let Some(recorder) = &self.recorder {
                if self.reaches_other_names(effect) {
                    recorder.scan(false);
                }
                recorder.touch(
                    &effect.path,
                    touch,
                    self.background.as_ref().filter(|_| is_write),
                );
            }
            if is_write && self.unshare(&effect.path).is_err() {
                return Ruling::Refuse(effect.path.clone());
            }
        }
        Ruling::Allow
    }
}

impl CommandObserver {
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
                    Autorun::of(&self.classifier, &old),
                    Autorun::of(&self.classifier, &new),
                ) {
                    (Some(Autorun::Git(was)), Some(Autorun::Git(is))) => {
                        was.kind == is.kind && was.folder.starts_with(from)
                    }
                    (Some(Autorun::Settings(was)), Some(Autorun::Settings(_))) => {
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

    /// Whether a change to an autorun file may be made. If so, it is still vetted afterwards.
    fn may(&self, effect: &Effect, kind: &Autorun, by_git: &dyn Fn() -> bool) -> bool {
        let path = &*effect.path;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_folder = || path.symlink_metadata().is_ok_and(|file| file.is_dir());
        match (kind, effect.operation) {
            (_, FileOperation::MakeFolder) => true,
            _ if effect.is_carried => true,

            (Autorun::Git(inside), FileOperation::Remove) => {
                let is_of_operation = match inside.kind {
                    Metadata::State => name != "HEAD" && name != "index",
                    kind => kind == Metadata::Transient || kind == Metadata::RebaseTodo,
                };
                !inside.is_in_own || is_of_operation || name.ends_with(".lock") || by_git()
            }
            (Autorun::Git(_), FileOperation::Symlink) => is_link_probe(&name),
            (Autorun::GitLink, FileOperation::Symlink) => false,
            (Autorun::Git(inside), operation) => match inside.kind {
                Metadata::Unknown => is_folder(),
                Metadata::Config => operation == FileOperation::SetMode || !path.exists(),
                _ => true,
            },
            (Autorun::GitLink | Autorun::BareHead, _) => true,
            (Autorun::Settings(settings), FileOperation::Remove)
                if settings.parent() != Some(&self.classifier.root) =>
            {
                true
            }
            // Nothing would vet a background command's change until the next call.
            (Autorun::Settings(_), _) => self.background.is_none() && by_git(),
        }
    }

    /// Git writes its new configuration beside the old, and then renames it. The old is read-only
    /// to commands, so a harmless one is copied in from here.
    fn replace_config(&self, path: &Path, from: &Path, change: &FileChange) -> Ruling {
        let replace = || -> io::Result<bool> {
            let old = autorun::read_config(path)?;
            let new = autorun::read_config(from)?;
            // Hook managers set this again on each install, and stop gracefully only if that fails.
            let names_hooks = |word: &String| word.eq_ignore_ascii_case("core.hooksPath");
            if (change.arguments)().iter().any(names_hooks)
                || from.is_symlink()
                || path.is_symlink()
                || !autorun::is_harmless_config(&self.classifier, path, &old, &new)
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

    /// Whether a change shows under a file's other names too. Only a snapshot can find those.
    fn reaches_other_names(&self, effect: &Effect) -> bool {
        let is_shared = |file: fs::Metadata| {
            let stays_shared = match effect.operation {
                FileOperation::Write => lock(&self.links).contains(&file.ino()),
                operation => operation == FileOperation::SetMode,
            };
            file.is_file() && file.nlink() > 1 && stays_shared
        };
        effect.path.symlink_metadata().is_ok_and(is_shared)
            && self.classifier.git_path(&effect.path).is_none()
            && !self
                .classifier
                .around(&effect.path)
                .unwatched
                .as_deref()
                .is_some_and(is_rebuilt)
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
