//! Tools that MCP servers provide.

mod config;
mod connection;
mod error_output;
mod failure;
mod loading;
mod login;
mod schema;
mod server;
mod sse;
mod tool;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use coppice_workspace::Workspace;
use futures_util::future::join_all;

pub use config::{OAuthConfig, ServerConfig};
use connection::Connection;
use failure::{Failure, describe, is_refusal};
pub use loading::LoadTools;
pub use login::Login;
use server::Server;

use crate::Registry;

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
    /// The servers themselves.
    pub servers: Servers,
}

/// The servers of a run.
#[derive(Default)]
pub struct Servers {
    all: Vec<Arc<Server>>,
    changes: AtomicUsize,
}

impl Servers {
    /// How each stands now.
    pub fn statuses(&self) -> Vec<ServerStatus> {
        let status = |server: &Arc<Server>| ServerStatus {
            name: server.name.clone(),
            tools: server.status(),
        };
        self.all.iter().map(status).collect()
    }

    /// Brings the registry up to date with the servers that say that their tools have changed.
    /// Returns how often that has happened in all.
    pub async fn refresh(&self, registry: &Registry) -> usize {
        for server in &self.all {
            let has_changed = server.refresh(registry).await;
            self.changes
                .fetch_add(has_changed.into(), Ordering::Relaxed);
        }
        self.changes.load(Ordering::Relaxed)
    }
}

/// How one server stands.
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
    registry: &Registry,
) -> StartedServers {
    let mut started = StartedServers::default();
    let server = |(name, config): (&String, _)| Server::new(name, config, workspace, logins.into());
    let all = Vec::from_iter(configs.iter().map(server));
    let (mut enabled, mut opening) = (Vec::new(), Vec::new());
    for server in all.iter().filter(|it| !it.config.disabled) {
        enabled.push(server);
        opening.push(server.start());
    }
    for (server, outcome) in enabled.into_iter().zip(join_all(opening).await) {
        let name = &server.name;
        let unsupported = server.config.unsupported_fields().join(", ");
        if !unsupported.is_empty() {
            started.warnings.push(format!(
                "These settings of the MCP server `{name}` are not supported, and have no effect: {unsupported}."
            ));
        }
        match outcome {
            Ok(connection) => {
                let said = instructions(&connection).map(|text| (name.clone(), text));
                started.instructions.extend(said);
                registry.add(LoadTools);
                server.register(connection.tools.clone(), registry);
            }
            Err(why) => started.problems.push(format!(
                "The MCP server `{name}` did not start, so its tools are missing: {why}"
            )),
        }
    }
    started.servers.all = all;
    started
}

fn instructions(connection: &Connection) -> Option<String> {
    let about = connection.client.peer_info()?;
    let text = about.instructions.as_deref()?.trim();
    let text = &text[..text.floor_char_boundary(LONGEST_INSTRUCTIONS)];
    (!text.is_empty()).then(|| text.into())
}
