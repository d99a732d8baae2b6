//! Reaches a server, over any transport and in either generation of the protocol.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use coppice_sandbox::{ServerProcess, paths::in_home};
use coppice_workspace::{Workspace, is_secret_name};
use reqwest::{Url, header::HeaderMap, redirect};
use rmcp::{
    ClientHandler, ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::{ClientConfig, Implementation, PaginatedRequestParams, ProtocolVersion},
    service::{ClientInitializeError, NotificationContext, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, auth::AuthClient,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};

use super::{
    Failure, Login, ServerConfig, config::expand, describe, error_output::ErrorOutput, sse,
};

const MOST_REDIRECTS: usize = 5;

pub(super) type Client = RunningService<RoleClient, Listener>;

/// Notes when the server says that its tools have changed.
pub(super) struct Listener(Arc<AtomicBool>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut about = ClientConfig::default();
        about.client_info = Implementation::new("coppice", env!("CARGO_PKG_VERSION"));
        about
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) struct Connection {
    pub client: Client,
    pub tools: Vec<rmcp::model::Tool>,
    error_output: Option<ErrorOutput>,
    _process: Option<ServerProcess>,
}

impl Connection {
    /// The error says why in words for the user.
    pub async fn open(
        workspace: &Workspace,
        name: &str,
        config: &ServerConfig,
        logins: &Path,
        limit: Duration,
        has_changed: &Arc<AtomicBool>,
    ) -> Result<Self, String> {
        for (name, value) in config.env.iter().chain(&config.headers) {
            if is_secret_name(name) || name.eq_ignore_ascii_case("authorization") {
                let value = expand(value);
                let secret = value.rsplit(' ').next().unwrap_or_default();
                workspace.secrets.add(name, secret);
            } else if let Some(password) = Url::parse(&expand(value)).iter().find_map(Url::password)
            {
                workspace.secrets.add(name, password);
            }
        }
        let mut opener = Opener {
            workspace,
            config,
            logins,
            has_changed,
            process: None,
            error_output: None,
        };
        let error = match tokio::time::timeout(limit, opener.connect()).await {
            Ok(Ok((client, tools))) => {
                return Ok(Self {
                    client,
                    tools,
                    error_output: opener.error_output,
                    _process: opener.process,
                });
            }
            Ok(Err(error)) if needs_login(&error) => {
                format!(
                    "it needs you to sign in: run `agent mcp login {name}`, or give it a token in `headers`"
                )
            }
            Ok(Err(error)) => describe(&*error),
            Err(_) => format!("no answer in {} s", limit.as_secs()),
        };
        Err(error + &quoted(opener.error_output.as_ref()).await)
    }

    /// Every page of its tools. Some servers end on a cursor that they have given before.
    pub async fn list(client: &Client) -> Result<Vec<rmcp::model::Tool>, Failure> {
        let (mut tools, mut seen) = (Vec::new(), HashSet::new());
        let mut request = PaginatedRequestParams::default();
        loop {
            let page = client.list_tools(Some(request.clone())).await?;
            tools.extend(page.tools);
            request.cursor = page
                .next_cursor
                .filter(|it| !it.is_empty() && seen.insert(it.clone()));
            if request.cursor.is_none() {
                return Ok(tools);
            }
        }
    }

    pub async fn error_output(&self) -> String {
        quoted(self.error_output.as_ref()).await
    }
}

async fn quoted(output: Option<&ErrorOutput>) -> String {
    match output {
        Some(output) => output.quoted().await,
        None => String::new(),
    }
}

fn needs_login(error: &Failure) -> bool {
    let status = error.downcast_ref().and_then(reqwest::Error::status);
    let refusal = error.downcast_ref::<ClientInitializeError>();
    status.is_some_and(|status| status == 401)
        || refusal.is_some_and(ClientInitializeError::is_authorization_required)
}

struct Opener<'a> {
    workspace: &'a Workspace,
    config: &'a ServerConfig,
    logins: &'a Path,
    has_changed: &'a Arc<AtomicBool>,
    process: Option<ServerProcess>,
    error_output: Option<ErrorOutput>,
}

impl Opener<'_> {
    /// The older greeting comes first. Servers that know only it may ignore the newer one, or exit.
    async fn connect(&mut self) -> Result<(Client, Vec<rmcp::model::Tool>), Failure> {
        let client = match self.start(ClientLifecycleMode::Initialize).await {
            Err(error) if is_rejection(&error) => {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let newer = ClientLifecycleMode::Discover { preferred_versions };
                self.start(newer).await.or(Err(error))?
            }
            outcome => outcome?,
        };
        let tools = Connection::list(&client).await?;
        Ok((client, tools))
    }

    async fn start(&mut self, lifecycle: ClientLifecycleMode) -> Result<Client, Failure> {
        match (&self.config.command, self.config.address()) {
            (Some(program), _) => self.start_program(program, lifecycle).await,
            (None, Some(url)) => {
                let url = url
                    .parse()
                    .ok()
                    .filter(|url: &Url| url.scheme().starts_with("http"));
                let url = url.ok_or(
                    "its `url` is no http:// or https:// address, or a variable in it is not set",
                )?;
                self.start_http(url, lifecycle).await
            }
            (None, None) => Err("it has neither a `command` nor a `url`".into()),
        }
    }

    async fn start_program(
        &mut self,
        program: &str,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Client, Failure> {
        let config = self.config;
        let mut command = self.workspace.launcher().command(&expand(program));
        command.args(config.args.iter().map(|word| expand(word)));
        command.envs(config.env.iter().map(|(name, value)| (name, expand(value))));
        if let Some(folder) = &config.cwd {
            let folder = working_folder(self.workspace, folder);
            if !folder.is_dir() {
                return Err(format!("its `cwd`, {}, is no folder", folder.display()).into());
            }
            command.current_dir(folder);
        }
        let (error_output, stream) = ErrorOutput::collect()?;
        command.stderr(stream);
        let (process, pipes) =
            ServerProcess::spawn(command).map_err(|error| format!("{program}: {error}"))?;
        self.process = Some(process);
        self.error_output = Some(error_output);
        greet(self.has_changed, pipes, lifecycle).await
    }

    async fn start_http(
        &self,
        url: Url,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Client, Failure> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.config.headers {
            headers.insert(
                name.parse::<reqwest::header::HeaderName>()?,
                expand(value).parse()?,
            );
        }
        let login = Login::of(self.config, self.logins);
        let manager = match login.filter(|_| !headers.contains_key("authorization")) {
            Some(login) => {
                login
                    .resume(self.config, self.workspace.secrets.clone())
                    .await?
            }
            None => None,
        };
        if self
            .config
            .transport
            .as_deref()
            .is_some_and(|it| it.eq_ignore_ascii_case("sse"))
        {
            if let Some(manager) = &manager
                && let Ok(token) = manager.get_access_token().await
            {
                headers.insert("authorization", format!("Bearer {token}").parse()?);
            }
            return greet(
                self.has_changed,
                sse::open(http_client(&url, headers)?, &url).await?,
                lifecycle,
            )
            .await;
        }
        let http = http_client(&url, headers)?;
        let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        match manager {
            Some(manager) => {
                let http = AuthClient::new(http, manager);
                greet(
                    self.has_changed,
                    StreamableHttpClientTransport::with_client(http, settings),
                    lifecycle,
                )
                .await
            }
            None => {
                greet(
                    self.has_changed,
                    StreamableHttpClientTransport::with_client(http, settings),
                    lifecycle,
                )
                .await
            }
        }
    }
}

/// Other clients take `~` and `${workspaceFolder}` here.
fn working_folder(workspace: &Workspace, given: &str) -> PathBuf {
    let given = given.replace("${workspaceFolder}", &workspace.root.to_string_lossy());
    let given = PathBuf::from(expand(&given));
    in_home(&given).unwrap_or_else(|| workspace.folder.join(given))
}

/// Whether the server is there, and answered the greeting with an error.
fn is_rejection(error: &Failure) -> bool {
    use ClientInitializeError::{JsonRpcError, TransportError, UncorrelatedErrorResponse};
    match error.downcast_ref() {
        Some(JsonRpcError(_) | UncorrelatedErrorResponse { .. }) => true,
        Some(TransportError { error, .. }) => super::is_refusal(error),
        _ => false,
    }
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    has_changed: &Arc<AtomicBool>,
    transport: impl IntoTransport<RoleClient, E, A>,
    lifecycle: ClientLifecycleMode,
) -> Result<Client, Failure> {
    Ok(Listener(has_changed.clone())
        .serve_with_lifecycle(transport, lifecycle)
        .await?)
}

/// Headers and tokens are for the server's own origin, so no redirect leaves it.
fn http_client(url: &Url, headers: HeaderMap) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let policy = redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() != origin {
            attempt.error("it redirects to another host, where your headers are not sent")
        } else {
            redirect::Policy::limited(MOST_REDIRECTS).redirect(attempt)
        }
    });
    reqwest::Client::builder()
        .default_headers(headers)
        .redirect(policy)
        .build()
}
