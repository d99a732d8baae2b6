//! Finds runs, and opens one as a session.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use agent_client_protocol::{Error, v1::schema::*};
use coppice_runtime::{Agent, AgentBuilder, RunFolder, Runs, ServerConfig, StoredRun, lock};

use super::{
    Connection, buffers::ClientBuffers, failure, invalid, not_found, session::OpenSession,
    updates::Updates,
};
use crate::{app, errors, flags::Flags};

pub const HOW_TO_SIGN_IN: &str = "Run `agent login` in a terminal, or give AGENT_MODEL and the provider's key, such as ANTHROPIC_API_KEY, in the editor's settings for this agent.";

pub enum Origin {
    New,
    /// The client wants to be shown its history.
    Loaded(SessionId),
    Resumed(SessionId),
}

impl Origin {
    pub fn id(&self) -> Option<&SessionId> {
        match self {
            Self::New => None,
            Self::Loaded(id) | Self::Resumed(id) => Some(id),
        }
    }
}

pub struct Opening {
    pub origin: Origin,
    pub flags: Flags,
    pub folder: PathBuf,
    pub servers: Vec<McpServer>,
    pub client: ClientCapabilities,
    pub connection: Connection,
}

/// A request that has been found sound.
pub struct Prepared {
    request: Opening,
    agent: Agent,
    folder: Option<RunFolder>,
    id: Arc<OnceLock<SessionId>>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Opening {
    pub fn prepare(self) -> Result<Prepared, Error> {
        if !self.folder.is_absolute() {
            return Err(invalid("`cwd` must be an absolute path"));
        }
        let id = Arc::new(OnceLock::new());
        let warnings = Arc::new(Mutex::new(Vec::new()));
        let noted = warnings.clone();
        let builder = self
            .builder(&id)
            .on_warning(move |warning| lock(&noted).push(errors::warning(&warning)));
        let mut agent = builder.build().map_err(failure)?;
        let mut folder = None;
        if let Some(id) = self.origin.id() {
            let found = agent
                .runs()
                .find(&id.0)
                .map_err(|error| not_found(error.to_string()))?;
            let meta = found.meta().map_err(|error| failure(error.into()))?;
            if meta.workspace != agent.root() && meta.workspace.is_dir() {
                return Err(invalid(format!(
                    "that session belongs to {}",
                    meta.workspace.display()
                )));
            }
            agent = agent.for_run(&found).map_err(failure)?;
            folder = Some(found);
        }
        if agent.needs_consent().map_err(failure)? {
            return Err(failure(
                coppice_runtime::UsageError::HomeFolder(agent.root().into()).into(),
            ));
        }
        Ok(Prepared {
            request: self,
            agent,
            folder,
            id,
            warnings,
        })
    }

    fn builder(&self, session: &Arc<OnceLock<SessionId>>) -> AgentBuilder {
        let mut builder = app::builder(self.flags.clone()).folder(&self.folder);
        for (name, server) in self.servers.iter().filter_map(server) {
            builder = builder.mcp_server(name, server);
        }
        if self.client.fs.read_text_file {
            builder = builder.editor(ClientBuffers {
                connection: self.connection.clone(),
                session: session.clone(),
                folder: self.folder.clone(),
                can_write: self.client.fs.write_text_file,
                runtime: tokio::runtime::Handle::current(),
            });
        }
        builder
    }
}

impl Prepared {
    /// That of the session which is opened again.
    pub fn id(&self) -> Option<&SessionId> {
        self.request.origin.id()
    }

    pub async fn open(self) -> Result<OpenSession, Error> {
        let Self {
            request,
            agent,
            folder,
            id,
            warnings,
        } = self;
        let session = agent.chat(folder).await.map_err(failure)?;
        let own_id = || SessionId::new(agent.runs().name_of(session.folder()));
        let id = id.get_or_init(|| request.origin.id().cloned().unwrap_or_else(own_id));
        let mut updates = Updates::new(request.connection, id.clone(), request.folder, &session);
        if let Origin::Loaded(_) = request.origin {
            let past = StoredRun::open(session.folder()).and_then(|run| run.past());
            updates.replay(past.map_err(failure)?);
        }
        let warnings = std::mem::take(&mut *lock(&warnings));
        let has_forms = request
            .client
            .elicitation
            .is_some_and(|it| it.form.is_some());
        let is_new = matches!(request.origin, Origin::New);
        Ok(OpenSession::new(
            session, updates, warnings, has_forms, is_new,
        ))
    }
}

fn server(server: &McpServer) -> Option<(String, ServerConfig)> {
    let remote = |url: &str, headers: &[HttpHeader], transport: &str| ServerConfig {
        transport: Some(transport.into()),
        url: Some(url.into()),
        headers: headers
            .iter()
            .map(|it| (it.name.clone(), it.value.clone()))
            .collect(),
        ..ServerConfig::default()
    };
    let (name, config) = match server {
        McpServer::Http(it) => (&it.name, remote(&it.url, &it.headers, "http")),
        McpServer::Sse(it) => (&it.name, remote(&it.url, &it.headers, "sse")),
        McpServer::Stdio(it) => {
            let config = ServerConfig {
                command: Some(it.command.to_string_lossy().into()),
                args: it.args.clone(),
                env: it
                    .env
                    .iter()
                    .map(|it| (it.name.clone(), it.value.clone()))
                    .collect(),
                ..ServerConfig::default()
            };
            (&it.name, config)
        }
        _ => return None,
    };
    Some((name.clone(), config))
}

/// There is nothing to sign in to, so this only looks whether a model and its key are there by now.
pub async fn check_key(flags: Flags) -> Result<AuthenticateResponse, Error> {
    let agent = app::builder(flags).build().map_err(failure)?;
    agent.connect().await.map_err(failure)?;
    Ok(AuthenticateResponse::new())
}

/// The conversations in a folder, or in any, newest first.
pub fn list(flags: Flags, folder: Option<PathBuf>) -> Result<ListSessionsResponse, Error> {
    let agent = app::builder(flags).build().map_err(failure)?;
    let real = folder
        .as_ref()
        .map(|it| it.canonicalize().unwrap_or_default());
    let mut sessions = Vec::new();
    for (run, meta) in agent.runs().of_all_workspaces().map_err(failure)? {
        let own: PathBuf = meta.workspace.join(&meta.subfolder).components().collect();
        if !Runs::is_chat(&meta) || real.as_ref().is_some_and(|real| *real != own) {
            continue;
        }
        let changed = run
            .last_alive()
            .ok()
            .and_then(|time| jiff::Timestamp::try_from(time).ok());
        let info = SessionInfo::new(agent.runs().name_of(&run), folder.clone().unwrap_or(own));
        sessions.push(
            info.title(meta.title)
                .updated_at(changed.map(|time| time.to_string())),
        );
    }
    Ok(ListSessionsResponse::new(sessions))
}
