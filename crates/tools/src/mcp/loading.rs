//! Where servers have many tools, the model gets only their names, and loads those that it wants.

use coppice_context::{Kind, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    ChangesBy, Directive, Effects, Output, Tool, ToolContext, description, output::Attempt,
};

/// The tool by which a model loads those of MCP servers.
pub struct LoadTools;

/// The arguments of [`LoadTools`].
#[derive(Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct LoadArguments {
    names: Vec<String>,
}

impl Tool for LoadTools {
    type Arguments = LoadArguments;

    const NAME: &'static str = "load_tools";
    const DESCRIPTION: &'static str = description!("load_tools");
    // It goes to the conversations that get the servers' tools.
    const EFFECTS: Effects = Effects::Writes;
    const CHANGES_BY: ChangesBy = ChangesBy::Paths;
    const IS_EXEMPT: bool = true;

    async fn run(&self, arguments: LoadArguments, _: &ToolContext) -> Attempt {
        Ok(Output {
            directive: Some(Directive::LoadTools(arguments.names)),
            ..Output::new(Kind::Other, "Those that exist are now among your tools.")
        })
    }
}

impl LoadTools {
    /// The tools to offer of all these: every one if the servers' take less than a tenth of the
    /// window, and else this tool, with those of the servers' that have been `loaded`.
    pub fn offer(mut tools: Vec<ToolSpec>, loaded: &[String], window: usize) -> Vec<ToolSpec> {
        const BYTES_PER_TOKEN: usize = 4;
        let is_servers = |tool: &ToolSpec| tool.name.starts_with("mcp__");
        let of_servers = Vec::from_iter(tools.iter().filter(|it| is_servers(it)));
        let bytes = serde_json::to_vec(&of_servers).map_or(0, |it| it.len());
        if bytes / BYTES_PER_TOKEN < window / 10 {
            tools.retain(|tool| tool.name != Self::NAME);
            return tools;
        }
        let names = String::from_iter(of_servers.iter().map(|it| format!(" {}", it.name)));
        tools.retain(|tool| !is_servers(tool) || loaded.contains(&tool.name));
        for own in tools.iter_mut().filter(|it| it.name == Self::NAME) {
            own.description += &names;
        }
        tools
    }
}
