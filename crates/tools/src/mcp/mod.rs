//! Tools that MCP servers provide.

mod config;
mod connection;
mod error_output;
mod failure;
mod login;
mod schema;
mod sse;
mod tool;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use coppice_workspace::{Source, Workspace};
use futures_util::future::join_all;

pub use config::{OAuthConfig, ServerConfig};
use connection::Connection;
use failure::{Failure, describe, is_refusal};
pub use login::Login;
use tool::{McpTool, Server};

use crate::Registry;

const START_LIMIT_S: u64 = 30;
const CALL_LIMIT_S: u64 = 120;
/// In bytes. A server's instructions are paid for in every request.
const LONGEST_INSTRUCTIONS: usize = 4_000;

/// What came of starting the servers.
#[derive(Default)]
pub struct StartedServers {
    /// Why those that are left out did not start.
    pub problems: Vec<String>,
    /// What has no effect in their configuration.
    pub warnings: Vec<String>,
    /// Each server's name, and what it wants the model to know.
    pub instructions: Vec<(String, String)>,
    /// What became of each.
    pub statuses: Vec<ServerStatus>,
}

/// What became of one server at the start.
#[derive(Clone, Debug)]
pub struct ServerStatus {
    /// Its name.
    pub name: String,
    /// The names of its tools, or why it has none.
    pub tools: Result<Vec<String>, String>,
}

/// Starts MCP servers side by side, and adds their tools. `logins` is the folder of their tokens.
pub async fn start_servers(
    workspace: &Workspace,
    configs: &BTreeMap<String, ServerConfig>,
    logins: &Path,
    registry: &mut Registry,
) -> StartedServers {
    let enabled: Vec<_> = configs.iter().filter(|(_, it)| !it.disabled).collect();
    let limit =
        |config: &ServerConfig, usual| Duration::from_secs(config.timeout_s.unwrap_or(usual));
    let mut opening = Vec::new();
    for (name, config) in &enabled {
        let limit = limit(config, START_LIMIT_S);
        opening.push(Connection::open(workspace, name, config, logins, limit));
    }
    let mut started = StartedServers::default();
    for ((name, config), outcome) in enabled.into_iter().zip(join_all(opening).await) {
        let unsupported = config.unsupported_fields().join(", ");
        if !unsupported.is_empty() {
            started.warnings.push(format!(
                "These settings of the MCP server `{name}` are not supported, and have no effect: {unsupported}."
            ));
        }
        let tools = match &outcome {
            Ok(it) => Ok(it.tools.iter().map(|tool| tool.name.to_string()).collect()),
            Err(why) => Err(format!(
                "it did not start: {}",
                *workspace.secrets.mask(why.to_string(), Source::Words)
            )),
        };
        started.statuses.push(ServerStatus {
            name: name.clone(),
            tools,
        });
        match outcome {
            Ok(connection) => {
                let said = instructions(&connection).map(|text| (name.clone(), text));
                started.instructions.extend(said);
                let server = Server {
                    name: name.clone(),
                    connection,
                    limit: limit(config, CALL_LIMIT_S),
                    is_trusted: config.trust,
                };
                for tool in McpTool::all_of(server) {
                    registry.add_dyn(Arc::new(tool));
                }
            }
            Err(why) => started.problems.push(format!(
                "The MCP server `{name}` did not start, so its tools are missing: {why}"
            )),
        }
    }
    let disabled = configs.iter().filter(|(_, it)| it.disabled);
    started
        .statuses
        .extend(disabled.map(|(name, _)| ServerStatus {
            name: name.clone(),
            tools: Err("it is disabled".into()),
        }));
    started
}

fn instructions(connection: &Connection) -> Option<String> {
    let about = connection.client.peer_info()?;
    let text = about.instructions.as_deref()?.trim();
    let text = &text[..text.floor_char_boundary(LONGEST_INSTRUCTIONS)];
    (!text.is_empty()).then(|| text.into())
}
