//! Enforces a layout with Landlock.
//!
//! With namespaces, mounts do most of that, and Landlock adds what they cannot: a read-only mount
//! still lets a program write to a named pipe, or connect to a socket. Without namespaces, Landlock
//! decides all reading and writing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use super::DEVICES;
use crate::{Layout, layout::within};

fn kernel_has(access: AccessFs) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(access).is_ok()
}

/// Whether this kernel's Landlock is of any use. Its first version forbids every rename between
/// folders, which breaks most builds.
pub(super) fn is_usable() -> bool {
    kernel_has(AccessFs::Refer)
}

/// Whether this kernel's Landlock can tell the Unix sockets in one folder from those in another.
pub(super) fn guards_sockets() -> bool {
    kernel_has(AccessFs::ResolveUnix)
}

/// Whether this kernel's Landlock can keep a file from being cut short.
pub(super) fn guards_truncation() -> bool {
    kernel_has(AccessFs::Truncate)
}

pub(super) fn add_to_mounts(layout: &Layout) -> Result<(), RulesetError> {
    if !is_usable() {
        return Ok(());
    }
    let access = AccessFs::WriteFile | AccessFs::Refer | AccessFs::ResolveUnix;
    let own_tmp = layout.tmp.as_ref().map(|tmp| tmp.folder.as_path());
    let writable = layout.writable.iter().map(PathBuf::as_path);
    let inside = writable
        .filter(|path| Some(*path) != own_tmp)
        .chain(["/dev", "/proc"].map(Path::new));
    // What shows through from the real `/tmp` may hold the user's sockets, so the supervisor makes
    // the connections there.
    let in_tmp = access & !AccessFs::ResolveUnix;
    Ruleset::default()
        .handle_access(access)?
        .scope(Scope::AbstractUnixSocket)?
        .create()?
        .add_rules(path_beneath_rules(inside, access))?
        .add_rules(path_beneath_rules(own_tmp, in_tmp))?
        .restrict_self()
        .map(drop)
}

pub(super) fn replace_mounts(layout: &Layout) -> Result<(), RulesetError> {
    let writing = AccessFs::from_write(ABI::V3);
    let in_folders = writing & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    // Another program's socket could otherwise be moved to where the command may connect.
    let in_shared = (in_folders & !AccessFs::Refer) | AccessFs::ReadFile;
    let devices = DEVICES.iter().chain(&["ptmx", "pts"]);
    let mut devices = Vec::from_iter(devices.map(|name| Path::new("/dev").join(name)));
    devices.extend(
        layout
            .writable
            .iter()
            .filter(|it| it.starts_with("/dev"))
            .cloned(),
    );
    Ruleset::default()
        .handle_access(writing | AccessFs::ReadFile)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(readable(layout), AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(&layout.writable, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(&layout.writable, in_folders))?
        .add_rules(path_beneath_rules(&layout.shared, in_shared))?
        .add_rules(path_beneath_rules(
            devices,
            AccessFs::ReadFile | AccessFs::WriteFile,
        ))?
        .restrict_self()
        .map(drop)
}

/// Whether something that may not be read or changed lies in a writable folder. Landlock cannot take
/// a right away below a folder that has it, so the supervisor then has to look at every use of a file.
pub(super) fn needs_help(layout: &Layout) -> bool {
    let home = layout.home.iter().map(|home| &home.folder);
    let guarded = layout.hidden.iter().chain(home).chain(&layout.read_only);
    let mut guarded = guarded.filter(|path| path.exists());
    !layout.masked.is_empty() || guarded.any(|path| within(&layout.writable, path).is_some())
}

/// The largest files and folders that hold nothing hidden. Together they are all that may be read,
/// apart from devices.
fn readable(layout: &Layout) -> Vec<PathBuf> {
    let home = layout.home.as_ref();
    let mut hidden = Vec::from_iter(layout.hidden.iter().filter(|path| path.exists()));
    hidden.extend(home.map(|home| &home.folder));
    let mut waiting = vec![PathBuf::from("/")];
    waiting.extend(home.iter().flat_map(|home| home.shown.clone()));
    let mut found = Vec::new();
    while let Some(path) = waiting.pop() {
        // Root could otherwise read the disks themselves. Landlock hides other processes' memory
        // and environment by itself.
        if path == Path::new("/dev") || (layout.hides(&path) && path != Path::new("/proc")) {
            continue;
        } else if path.parent().is_some() && !hidden.iter().any(|it| it.starts_with(&path)) {
            found.push(path);
            continue;
        }
        // A rule for a link would be one for its target.
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let entries = entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink()));
        waiting.extend(entries.map(|entry| entry.path()));
        // A folder may be passed through although it cannot be listed, as `/home` often is.
        let ways = hidden
            .iter()
            .copied()
            .chain(&layout.writable)
            .flat_map(|it| it.ancestors());
        let ways = ways.filter(|way| way.parent() == Some(&path));
        if fs::read_dir(&path).is_err() {
            waiting.extend(ways.map(Path::to_owned));
        }
    }
    found
}
