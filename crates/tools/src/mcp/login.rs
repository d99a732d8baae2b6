//! OAuth for MCP servers. rmcp speaks the protocol; this keeps its tokens and takes the redirect.

use std::{
    fs::{self, File},
    io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use coppice_workspace::{Secrets, replace_private_file, text::read_document};
use futures_util::{StreamExt, stream::FuturesUnordered};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, CredentialRefreshGuard, CredentialStore,
    OAuthClientConfig, OAuthState, StoredCredentials,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::{Failure, ServerConfig, describe};

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(10 * 60);
const LONGEST_REQUEST: u64 = 64 << 10;
const PAGE: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n\
                    You can close this page. The terminal says whether you are signed in.\n";

/// The tokens for one server. They are kept by its address, so that no other gets them by its name.
#[derive(Clone)]
pub struct Login {
    url: String,
    file: PathBuf,
    /// Is told of each token, the renewed ones too.
    secrets: Option<Arc<Secrets>>,
}

impl Login {
    /// Nothing, if the server has no address. `folder` holds the logins of all servers.
    pub fn of(config: &ServerConfig, folder: &Path) -> Option<Self> {
        let url = config.address()?;
        let file = folder.join(format!("{}.json", blake3::hash(url.as_bytes()).to_hex()));
        Some(Self {
            url,
            file,
            secrets: None,
        })
    }

    /// Shows the user an address to open, and waits for their browser to come back.
    pub async fn sign_in(&self, config: &ServerConfig, show: impl Fn(&str)) -> Result<(), String> {
        let outcome = tokio::time::timeout(TIME_TO_SIGN_IN, self.authorize(config, show)).await;
        let outcome = outcome.unwrap_or_else(|_| Err("nobody signed in for 10 minutes".into()));
        outcome.map_err(|error| describe(&*error))
    }

    /// Deletes the tokens, if there are any.
    pub fn forget(&self) -> io::Result<()> {
        match fs::remove_file(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    /// What gives and renews the token, if the user has signed in.
    pub(super) async fn resume(
        mut self,
        config: &ServerConfig,
        secrets: Arc<Secrets>,
    ) -> Result<Option<AuthorizationManager>, AuthError> {
        let client = config.oauth.clone().unwrap_or_default();
        client
            .secret()
            .iter()
            .for_each(|it| secrets.add("MCP client secret", it));
        self.secrets = Some(secrets);
        if self.read()?.is_none() {
            return Ok(None);
        }
        let mut manager = self.manager().await?;
        let is_signed_in = manager.initialize_from_store().await?;
        // The secret is not stored with the tokens, and it takes both to renew them.
        if let (true, Some(secret), Some(id)) = (is_signed_in, client.secret(), client.client_id) {
            manager.configure_client(
                OAuthClientConfig::new(id, &self.url).with_client_secret(secret),
            )?;
        }
        Ok(is_signed_in.then_some(manager))
    }

    async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = AuthorizationManager::new(&self.url).await?;
        manager.set_credential_store(self.clone());
        Ok(manager)
    }

    async fn authorize(&self, config: &ServerConfig, show: impl Fn(&str)) -> Result<(), Failure> {
        let client = config.oauth.clone().unwrap_or_default();
        let port = client.callback_port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let origin = format!("http://localhost:{}", listener.local_addr()?.port());
        let mut request =
            AuthorizationRequest::new(format!("{origin}/callback")).with_client_name("Coppice");
        request.client_secret = client.secret();
        request.scopes = client.scope_names();
        request.client_id = client.client_id;

        let mut state = OAuthState::Unauthorized(self.manager().await?);
        state.start_authorization(request).await?;
        show(&state.get_authorization_url().await?);
        let redirect = reqwest::Url::parse(&(origin + &redirect_path(&listener).await?))?;
        if let Some((_, error)) = redirect.query_pairs().find(|(key, _)| key == "error") {
            return Err(format!("the server answered `{error}`").into());
        }
        Ok(state.handle_callback_url(redirect.as_str()).await?)
    }

    fn mask(&self, credentials: &StoredCredentials) {
        let tokens = serde_json::to_value(&credentials.token_response).unwrap_or_default();
        for name in ["access_token", "refresh_token"] {
            if let Some((secrets, token)) = self.secrets.as_ref().zip(tokens[name].as_str()) {
                secrets.add("MCP token", token);
            }
        }
    }

    fn read(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let damaged = |problem: String| {
            store_error(format!(
                "{} is damaged: {problem}; `agent mcp logout` deletes it",
                self.file.display()
            ))
        };
        let json = match read_document(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            json => json.map_err(|error| damaged(error.to_string()))?,
        };
        // The parser's own words can quote a token.
        let credentials = serde_json::from_str(&json)
            .map_err(|error| damaged(format!("line {} is not as it was saved", error.line())))?;
        self.mask(&credentials);
        Ok(Some(credentials))
    }

    fn write(&self, credentials: &StoredCredentials) -> io::Result<()> {
        replace_private_file(&self.file, &serde_json::to_vec(credentials)?)
    }
}

/// Browsers open connections that they never use, so all are read side by side.
async fn redirect_path(listener: &TcpListener) -> io::Result<String> {
    let mut reading = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => reading.push(answer(accepted?.0)),
            Some(path) = reading.next() => {
                if let Some(path) = path {
                    return Ok(path);
                }
            }
        }
    }
}

async fn answer(mut stream: TcpStream) -> Option<String> {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let path = request.split(' ').nth(1)?;
    path.starts_with("/callback?").then_some(())?;
    stream.write_all(PAGE.as_bytes()).await.ok();
    Some(path.into())
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait::async_trait]
impl CredentialStore for Login {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        self.read()
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.mask(&credentials);
        self.write(&credentials).map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.forget().map_err(store_error)
    }

    /// A refresh token is often good only once, and two runs may hold the same.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let file = File::create(self.file.with_extension("lock")).map_err(store_error)?;
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
        let file = locked.map_err(store_error)?.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(file)))
    }
}
