//! The one way in which a user's file is replaced, and how the change is shown.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown},
    path::Path,
    process::Command,
    time::Duration,
};

use crate::text;

/// Replaces a file atomically, and keeps its mode and owner. `path` must have no symbolic links
/// left in it.
///
/// A hard link is broken, since the file's other names may lie outside the sandbox, as in pnpm's
/// store.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let permissions = fs::metadata(path).ok().map(|file| file.permissions());
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(io::Error::other("it is read-only"));
    }
    replace_with(path, bytes, permissions)
}

/// Whether a name is that of a file which is still being written.
pub(crate) fn is_temporary(name: &OsStr) -> bool {
    let hash = name.as_encoded_bytes().strip_prefix(b".coppice-");
    hash.is_some_and(|hash| hash.len() == 12 && hash.iter().all(u8::is_ascii_hexdigit))
}

/// Replaces a file atomically. It gets these permissions, or else those of a new file.
pub(crate) fn replace_with(
    path: &Path,
    mut content: impl Read,
    permissions: Option<fs::Permissions>,
) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    // One name for each target, so that the next write clears away what a killed one left.
    let name = format!(
        ".coppice-{}",
        &blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..12]
    );
    fs::remove_file(folder.join(&name)).ok();
    let mode = permissions
        .clone()
        .unwrap_or(fs::Permissions::from_mode(0o666));
    let mut new = tempfile::Builder::new()
        .prefix(&name)
        .rand_bytes(0)
        .permissions(mode)
        .tempfile_in(folder)?;
    io::copy(&mut content, &mut new)?;
    if let Ok(old) = path.symlink_metadata() {
        // Only root may give a file away, and for anyone else it is theirs already.
        fchown(new.as_file(), Some(old.uid()), Some(old.gid())).ok();
    }
    if let Some(permissions) = permissions {
        new.as_file().set_permissions(permissions)?;
    }
    new.persist(path).map(drop).map_err(Into::into)
}

/// Replaces a file that holds keys atomically. Only its owner can read it, or list a folder that
/// is made for it.
pub fn replace_private_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    // A temporary file is readable by its owner alone.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}

/// Removes one of Coppice's own folders. Go, overlayfs and users leave folders in them that their
/// owner may not write.
pub(crate) fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        Command::new("chmod")
            .args(["-R", "u+rwX"])
            .arg(folder)
            .status()?;
        fs::remove_dir_all(folder)
    })
}

/// The hunks of a unified diff.
pub fn diff(old: &str, new: &str) -> String {
    let old = text::with_line_feeds(old);
    let new = text::with_line_feeds(new);
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_millis(200))
        .diff_lines(&*old, &*new);
    diff.unified_diff().context_radius(2).to_string()
}
