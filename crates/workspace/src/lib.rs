//! A project's files, git state, undo history and secrets.
//!
//! A [`Workspace`] is the folder that an agent works in. Its [`PathPolicy`] says which paths may be
//! read and written, and it starts commands within those limits. [`snapshot`] records what they
//! change, in a [`tree`] store, and [`Secrets`] keeps keys out of what they print.
//!
//! The modules stand in floors, from the bottom up. Each uses only those that are listed before it.

#![warn(missing_docs)]

// Bytes, names and single files.
mod fingerprint;
pub mod generated;
pub mod text;
mod tree_path;

mod write;

// What git knows of them.
mod git;

mod classifier;

mod autorun;

// Versions of whole trees, and undo.
pub mod tree;

pub mod snapshot;

// What tools and commands may do.
mod editor;
mod policy;
mod secrets;

mod workspace;

// Work within those limits.
mod guard;
pub mod instructions;
mod worktree;

mod checkout;

pub use autorun::{Confinement, Vetted};
pub use checkout::{Git, GitStatus, Patch};
pub use editor::{Buffer, Buffers, Contents, Editor, Origin};
pub use git::GitCommand;
pub use guard::Guard;
pub use policy::{Access, Globs, PathPolicy, PathRule};
pub use secrets::{
    Maskable, Masked, Secrets, Source, credential_files_in, is_credential_file, is_secret_name,
};
pub use workspace::{AccessError, Explanation, Workspace, virtual_environment};
pub use worktree::{OpenConflict, Worktree};
pub use write::{diff, replace_file, replace_private_file};
