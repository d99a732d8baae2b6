//! The commit that follows a phase's checks.

use coppice_context::Kind;
use coppice_workspace::Git;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{ChangesBy, Effects, Output, Tool, ToolContext, output::Attempt};

/// Commits exactly some paths. The runtime calls it, and no model is offered it.
pub struct Commit;

/// The arguments of [`Commit`].
#[derive(Deserialize, JsonSchema)]
pub struct CommitArguments {
    message: String,
    paths: Vec<String>,
}

impl Tool for Commit {
    type Arguments = CommitArguments;

    const NAME: &'static str = "commit";
    const DESCRIPTION: &'static str = "Commit files.";
    const EFFECTS: Effects = Effects::RunsCommands;
    const IS_EXEMPT: bool = true;
    const CHANGES_BY: ChangesBy = ChangesBy::Commands;

    async fn run(&self, arguments: CommitArguments, context: &ToolContext) -> Attempt {
        Git(&context.workspace)
            .commit(&arguments.paths, &arguments.message)
            .await
            .map_err(|error| error.to_string())?;
        Ok(Output::new(Kind::Command, "Committed."))
    }
}
