//! A server for the length of a run: it is started again if it ends, and its tools can change.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use coppice_sandbox::lock;
use coppice_workspace::{Source, Workspace};
use rmcp::{ServiceError, model::CallToolRequestParams};
use serde_json::Value;

use super::{Connection, ServerConfig, describe, tool::McpTool};
use crate::{DynTool, Registry};

const START_LIMIT_S: u64 = 30;
const CALL_LIMIT_S: u64 = 120;
/// How often it is started again without having answered a call in between.
const MOST_RESTARTS: usize = 3;

pub(super) struct Server {
    pub name: String,
    pub config: ServerConfig,
    workspace: Workspace,
    logins: PathBuf,
    /// The error says why it is not running.
    connection: Mutex<Result<Arc<Connection>, String>>,
    restarts: AtomicUsize,
    /// Whether its tools may differ from those in the registry.
    has_changed: Arc<AtomicBool>,
    /// Those that it has in the registry: what the model calls each, and what it does itself.
    tools: Mutex<Vec<(String, String)>>,
}

impl Server {
    pub fn new(
        name: &str,
        config: &ServerConfig,
        workspace: &Workspace,
        logins: PathBuf,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            config: config.clone(),
            workspace: workspace.clone(),
            logins,
            connection: Mutex::new(Err("it is disabled".into())),
            restarts: AtomicUsize::default(),
            has_changed: Arc::default(),
            tools: Mutex::default(),
        })
    }

    fn limit(&self, usual_s: u64) -> Duration {
        Duration::from_secs(self.config.timeout_s.unwrap_or(usual_s))
    }

    /// The error says why it did not start.
    pub async fn start(&self) -> Result<Arc<Connection>, String> {
        let Self {
            name,
            config,
            workspace,
            logins,
            has_changed,
            ..
        } = self;
        let limit = self.limit(START_LIMIT_S);
        let opened = Connection::open(workspace, name, config, logins, limit, has_changed).await;
        let opened = opened
            .map(Arc::new)
            .map_err(|why| workspace.secrets.mask(why, Source::Words).into_inner());
        *lock(&self.connection) = opened
            .clone()
            .map_err(|why| format!("it did not start: {why}"));
        opened
    }

    /// Its connection, or why it has none.
    fn running(&self) -> Result<Arc<Connection>, String> {
        let connection = lock(&self.connection).clone()?;
        if connection.client.is_transport_closed() {
            return Err("it has stopped".into());
        }
        Ok(connection)
    }

    fn may_restart(&self) -> bool {
        self.restarts.load(Ordering::Relaxed) < MOST_RESTARTS && !lock(&self.tools).is_empty()
    }

    /// The names of its tools, or why none can be called.
    pub fn status(&self) -> Result<Vec<String>, String> {
        match self.running() {
            Ok(_) => Ok(lock(&self.tools).iter().map(|it| it.1.clone()).collect()),
            Err(why) if self.may_restart() => {
                Err(format!("{why}, and its next call starts it again"))
            }
            Err(why) => Err(why),
        }
    }

    /// Puts these tools in the place of those that it had. They go in the order of their names, so
    /// that a server's own order never breaks the cache.
    pub fn register(self: &Arc<Self>, mut tools: Vec<rmcp::model::Tool>, registry: &Registry) {
        let known = &mut *lock(&self.tools);
        known.drain(..).for_each(|(name, _)| registry.remove(&name));
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.dedup_by(|a, b| a.name == b.name);
        for listed in tools {
            let own_name = listed.name.to_string();
            let tool = McpTool::new(self.clone(), listed);
            known.push((tool.spec().name.clone(), own_name));
            registry.add_dyn(Arc::new(tool));
        }
    }

    /// Lists its tools again if they may have changed. Says whether it did.
    pub async fn refresh(self: &Arc<Self>, registry: &Registry) -> bool {
        let Ok(connection) = self.running() else {
            return false;
        };
        if !self.has_changed.swap(false, Ordering::Relaxed) {
            return false;
        }
        let listed = tokio::time::timeout(
            self.limit(START_LIMIT_S),
            Connection::list(&connection.client),
        );
        let tools = listed.await.ok().and_then(Result::ok);
        tools.map(|tools| self.register(tools, registry)).is_some()
    }

    /// A call that was under way when the server ended is not made again, since it may have taken
    /// effect.
    pub async fn call(&self, request: CallToolRequestParams) -> Result<Value, String> {
        let complaint = |problem: String| format!("The MCP server `{}` {problem}", self.name);
        let mut connection = self.running();
        if connection.is_err() && self.may_restart() {
            self.restarts.fetch_add(1, Ordering::Relaxed);
            self.has_changed.store(true, Ordering::Relaxed);
            connection = self.start().await;
        }
        let connection = connection.map_err(|why| complaint(format!("is not running: {why}.")))?;
        let limit = self.limit(CALL_LIMIT_S);
        let problem = match tokio::time::timeout(limit, connection.client.call_tool(request)).await
        {
            Ok(Ok(answer)) => {
                self.restarts.store(0, Ordering::Relaxed);
                return Ok(serde_json::to_value(answer).unwrap_or_default());
            }
            Ok(Err(ServiceError::McpError(error))) => format!("failed: {error}."),
            Ok(Err(error)) => {
                if matches!(error, ServiceError::TransportClosed) {
                    *lock(&self.connection) = Err("it has stopped".into());
                }
                format!(
                    "failed: {}.{}",
                    describe(&error),
                    connection.error_output().await
                )
            }
            Err(_) => format!("gave no answer in {} s.", limit.as_secs()),
        };
        Err(complaint(problem))
    }
}
