//! How a caller follows a command's changes to files as it makes them.

use std::path::{Path, PathBuf};

/// What a command is about to do to a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileOperation<'a> {
    /// Create it, or open it for writing.
    Write,
    /// Change its permissions.
    SetMode,
    /// Make a folder there.
    MakeFolder,
    /// Remove the file or the empty folder.
    Remove,
    /// Make a symbolic link there.
    Symlink,
    /// Give this file a second name there.
    HardLink(&'a Path),
    /// Move this file or folder there.
    Rename(&'a Path),
}

/// A change that a command waits to make.
pub struct FileChange<'a> {
    /// What it is.
    pub operation: FileOperation<'a>,
    /// The real path that it changes.
    pub path: &'a Path,
    /// Gives the command line of the process that makes it.
    pub arguments: &'a dyn Fn() -> Vec<String>,
}

/// What becomes of a change.
#[derive(Debug, PartialEq)]
pub enum Ruling {
    /// It goes ahead, unless the limits forbid it.
    Allow,
    /// The observer has made it itself.
    Done,
    /// It fails. To allow writing at this path would let it through.
    Refuse(PathBuf),
}

/// Hears of each change in a writable folder before it is made. Only a sandbox that
/// [supervises](crate::Sandbox::supervises) calls it.
pub trait Observer: Send + Sync {
    /// The command waits for the answer.
    fn before(&self, change: &FileChange) -> Ruling;
}
