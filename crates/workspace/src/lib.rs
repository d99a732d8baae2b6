//! A project's files, git state, snapshots and secrets: what changed, and how to put it back.
//!
//! A [`Workspace`] is the folder that an agent works in, with the limits on it. It says which paths
//! may be read and written, and starts commands within those limits. [`snapshot`] follows what they
//! change, and [`Secrets`] keeps keys out of what they print.

#![warn(missing_docs)]

mod controls;
mod editor;
pub mod git;
pub mod instructions;
mod protect;
mod refusals;
mod secrets;
mod sight;
pub mod snapshot;
pub mod text;
mod workspace;
mod worktree;
mod write;

pub use editor::{Buffer, Buffers, Contents, Editor, Origin};
pub use protect::{Guard, Protection, glob_covers};
pub use refusals::Explanation;
pub use secrets::{
    Maskable, Masked, Secrets, Source, credential_files_in, is_credential_file, is_secret_name,
};
pub use workspace::{AccessError, OnceAllowed, Workspace, virtual_environment};
pub use worktree::{Conflict, Worktree};
pub use write::{diff, file_diff, replace_file, replace_private_file};
