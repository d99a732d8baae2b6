//! The tools that Coppice gives to a model, and the view of the workspace that they share.
//!
//! A [`Toolbox`] serves one conversation. Every call gives an [`Output`], which says what it is through
//! [`coppice_context::Facts`]; a mistake or a refusal is an output too, worded so that the model can mend the call.

pub mod arguments;
mod files;
pub mod git;
pub mod instructions;
mod marks;
mod mcp;
mod memory;
mod output;
mod process;
mod protect;
pub mod sandbox;
pub mod schema;
mod secrets;
pub mod snapshot;
pub mod text;
mod toolbox;
mod workspace;

pub use files::diff;
pub use mcp::{ServerConfig, Servers};
pub use output::Output;
pub use protect::Protection;
pub use secrets::Secrets;
pub use toolbox::{Access, Archive, Kit, Room, Toolbox};
pub use workspace::Workspace;
