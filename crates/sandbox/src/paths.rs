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

/// Where a path really leads, through links and `..`, even if its end does not exist yet.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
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
