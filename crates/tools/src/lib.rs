//! The tools that Coppice gives to a model, and the view of the workspace that they share.
//!
//! A [`Toolbox`] serves one conversation. Every call gives an [`Output`], which says what it is through
//! [`coppice_context::ResultInfo`]; a mistake or a refusal is an output too, worded so that the model can mend the call.

pub mod arguments;
mod files;
mod marks;
mod mcp;
mod memory;
mod output;
mod process;
pub mod schema;
mod skill;
mod toolbox;

pub use files::shown_text;
pub use mcp::{ServerConfig, Servers};
pub use output::Output;
pub use toolbox::{Access, Archive, Kit, Room, Toolbox};
