//! The tools that Coppice gives to a model.
//!
//! A [`Tool`] has a schema, says what kind of [`Effects`] it has, and runs in a [`ToolContext`].
//! Every call gives an [`Output`]. A mistake or a refusal is an output too, worded so that the
//! model can mend the call. A [`Registry`] holds the tools of a run.
//!
//! To add a built-in tool, write it in a file of its own and add its line to `builtin.rs`.

#![warn(missing_docs)]

mod arguments;
mod builtin;
mod context;
mod control;
mod files;
mod marks;
mod mcp;
mod memory;
mod output;
mod process;
mod registry;
mod review;
pub mod schema;
mod tool;
mod tracks;

pub use arguments::{Normalized, is_argument};
pub use context::{Archive, OutputBudget, ToolContext, ToolState};
pub use control::{Finish, Question, TaskRequest};
pub use files::shown_text;
pub use mcp::{
    LoadTools, Login, OAuthConfig, ServerConfig, ServerStatus, Servers, StartedServers,
    start_servers,
};
pub use memory::todo_item;
pub use output::{Directive, Output};
pub use process::{Check, Commit, test_command};
pub use registry::Registry;
pub use review::{Finding, Report, Requirement, Review};
pub use tool::{ChangesBy, DynTool, Effects, Hint, RawArguments, Tool, ToolError, erase};

/// The text of a file in `prompts/tools/`.
macro_rules! description {
    ($name:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../prompts/tools/",
            $name,
            ".md"
        ))
    };
}
pub(crate) use description;
