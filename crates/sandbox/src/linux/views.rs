//! Covers `/tmp` and the home folder, and brings back the parts of them that a command may see.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use super::mounts::{bind, fresh, held};
use crate::{Home, TmpView, tmp::TMP};

/// A folder that can still be reached once something is mounted over it.
struct Covered<'a> {
    path: &'a Path,
    handle: File,
}

impl<'a> Covered<'a> {
    fn new(path: &'a Path) -> io::Result<Self> {
        let handle = File::open(path)?;
        Ok(Self { path, handle })
    }

    /// Shows what was at `path` in its place again. What has gone meanwhile is passed over.
    fn bring_back(&self, path: &Path) -> io::Result<()> {
        let inner = path.strip_prefix(self.path).map_err(io::Error::other)?;
        let source = PathBuf::from(held(&self.handle)).join(inner);
        let Ok(found) = source.symlink_metadata() else {
            return Ok(());
        };
        fs::create_dir_all(path.with_file_name(""))?;
        if found.is_symlink() {
            return symlink(source.read_link()?, path);
        }
        // An earlier command may have made the place already.
        if found.is_dir() {
            fs::create_dir(path).ok();
        } else {
            File::create_new(path).ok();
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let place = File::from(rustix::fs::open(path, flags, 0.into())?);
        bind(&source, held(&place).as_ref())
    }
}

pub(super) fn cover_tmp(view: &TmpView) -> io::Result<()> {
    let real = Covered::new(TMP.as_ref())?;
    bind(&view.folder, TMP.as_ref())?;
    view.shared
        .iter()
        .try_for_each(|path| real.bring_back(path))
}

pub(super) fn cover_home(home: &Home) -> io::Result<()> {
    let Ok(entries) = fs::read_dir(&home.folder) else {
        return Ok(());
    };
    let mut visible: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    visible.retain(|path| !home.hides(path) && !home.shown.contains(path));
    let real = Covered::new(&home.folder)?;
    fresh("tmpfs", &home.folder, "mode=755")?;
    for path in home.shown.iter().chain(&visible) {
        real.bring_back(path)?;
    }
    for (name, target) in home.links.iter().filter(|(name, _)| home.hides(name)) {
        if name.symlink_metadata().is_err() && name.ancestors().all(|up| !up.is_symlink()) {
            fs::create_dir_all(name.with_file_name(""))?;
            symlink(target, name)?;
        }
    }
    Ok(())
}
