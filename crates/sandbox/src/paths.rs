//! Real paths, which every limit is stated in.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

/// The rest of a real path after a folder. Unlike `Path::strip_prefix` it parses nothing, so large
/// listings are fast.
pub fn below<'a>(folder: &Path, path: &'a Path) -> Option<&'a Path> {
    let folder = folder.as_os_str().as_bytes();
    match path
        .as_os_str()
        .as_bytes()
        .strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?
    {
        [] => Some(Path::new("")),
        [b'/', rest @ ..] => Some(OsStr::from_bytes(rest).as_ref()),
        _ => None,
    }
}

/// Whether a path is absolute and has no link and no `..` in it. To ask about each of its names would
/// take most of the time of a step, since the limits have many paths.
#[cfg(target_os = "linux")]
fn is_plain(path: &Path) -> bool {
    use rustix::fs::{CWD, OFlags, ResolveFlags, openat2};
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let open = || openat2(CWD, path, flags, 0.into(), ResolveFlags::NO_SYMLINKS);
    path.is_absolute()
        && !path.components().any(|it| it == Component::ParentDir)
        && matches!(open(), Ok(_) | Err(rustix::io::Errno::NOENT))
}

/// Where a path really leads, through links and `..`, even if its end does not exist yet.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    #[cfg(target_os = "linux")]
    if is_plain(path) {
        return Ok(path.components().collect());
    }
    match (
        path.canonicalize(),
        path.parent(),
        path.components().next_back(),
    ) {
        (Err(error), Some(parent), Some(Component::Normal(name)))
            if error.kind() == io::ErrorKind::NotFound =>
        {
            let path = real_path(parent)?.join(name);
            // A link to a missing file: writing would create its target. A loop of links fails
            // above instead.
            path.read_link().map_or(Ok(path.clone()), |target| {
                real_path(&path.with_file_name("").join(target))
            })
        }
        (real, ..) => real,
    }
}

/// The place that a path means if it starts at `~`.
pub fn in_home(path: &Path) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path.strip_prefix("~").ok()?))
}
