//! Stand-ins that cannot be opened, with the names, sizes and times of the files that they cover.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use nix::mount::{MntFlags, umount2};

use super::mounts::{bind, freeze, fresh};

/// Where they are made. It is there on every machine, and is not needed meanwhile.
pub(super) const WORKSHOP: &str = "/sys";
/// The one permission that git records.
const EXECUTABLE: u32 = 0o100;

pub(super) fn apply(paths: &[PathBuf]) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    fresh("tmpfs", WORKSHOP.as_ref(), "")?;
    for (number, path) in paths.iter().enumerate().filter(|(_, path)| path.exists()) {
        let stand_in = Path::new(WORKSHOP).join(number.to_string());
        imitate(path, &stand_in)?;
        bind(&stand_in, path).and_then(|()| freeze(path, true))?;
    }
    Ok(umount2(WORKSHOP, MntFlags::MNT_DETACH)?)
}

fn imitate(original: &Path, stand_in: &Path) -> io::Result<()> {
    let found = original.symlink_metadata()?;
    if found.is_symlink() {
        return symlink(original.read_link()?, stand_in);
    }
    if found.is_dir() {
        fs::create_dir(stand_in)?;
        for entry in original.read_dir().into_iter().flatten().flatten() {
            // One that has gone meanwhile needs none.
            imitate(&entry.path(), &stand_in.join(entry.file_name())).ok();
        }
        return Ok(());
    }
    let mut options = File::options();
    let file = options
        .write(true)
        .create_new(true)
        .mode(found.mode() & EXECUTABLE)
        .open(stand_in)?;
    file.set_len(found.len())?;
    file.set_modified(found.modified()?)
}
