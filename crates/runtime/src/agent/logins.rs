//! The providers' keys that the user has saved, and their sign-ins to MCP servers.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use coppice_tools::{Login, ServerConfig};
use coppice_workspace::replace_private_file;

use super::Agent;
use crate::{
    Config, Error, Result, UsageError, Warning,
    error::{IoContext, invalid},
};

const KEYS_FILE: &str = "keys.json";

/// The user's saved keys and MCP tokens. A saved key serves programs that start without their
/// shell's variables.
pub struct Logins {
    folder: PathBuf,
    config: Config,
}

impl Agent {
    /// The keys and tokens for this agent's provider and MCP servers.
    pub fn logins(&self) -> Result<Logins> {
        Ok(Logins {
            folder: self.places.logins(),
            config: self.config()?,
        })
    }

    /// The saved keys, by the variable that each stands in for. A damaged file is named and passed
    /// over, since the work may need no saved key.
    pub(super) fn saved_keys(&self) -> BTreeMap<String, String> {
        read_keys(&self.places.logins().join(KEYS_FILE)).unwrap_or_else(|error| {
            (self.warn)(Warning::Unread(error.to_string()));
            BTreeMap::new()
        })
    }
}

fn read_keys(path: &Path) -> Result<BTreeMap<String, String>> {
    let Some(text) = coppice_journal::read_text(path)? else {
        return Ok(BTreeMap::new());
    };
    serde_json::from_str(&text).map_err(|error| {
        // The parser's own words can quote a key.
        let (line, column) = (error.line(), error.column());
        let problem =
            format!("it is not a JSON object of names and keys, at line {line} column {column}");
        coppice_journal::Error::invalid(path, problem).into()
    })
}

impl Logins {
    /// The variable that the key of the model's provider comes from, unless it needs none.
    pub fn key_variable(&self) -> Result<Option<String>> {
        let model = self.config.model.as_ref().ok_or(UsageError::NoModel)?;
        let provider = model.split('/').next().unwrap_or_default().to_lowercase();
        let preset = self.config.presets().remove(&provider);
        Ok(preset
            .filter(|it| it.local.is_none())
            .and_then(|it| it.key_variable))
    }

    /// Saves the key to use where a variable is not set, or with no key forgets it. Returns the
    /// file, which only the user can read. A damaged file is an error, and stays as it is.
    pub fn save_key(&self, variable: &str, key: Option<&str>) -> Result<PathBuf> {
        let path = self.folder.join(KEYS_FILE);
        let mut keys = read_keys(&path)?;
        match key {
            Some(key) => keys.insert(variable.into(), key.into()),
            None => keys.remove(variable),
        };
        let bytes = serde_json::to_vec(&keys).or_else(invalid)?;
        replace_private_file(&path, &bytes).about(path.display())?;
        Ok(path)
    }

    /// Signs in to an MCP server with OAuth. `show` gets the address that the user is to open.
    pub async fn log_in(&self, server: &str, show: impl Fn(&str)) -> Result<()> {
        let (login, config) = self.of_server(server)?;
        login.sign_in(config, show).await.map_err(Error::SignIn)
    }

    /// Deletes an MCP server's tokens.
    pub fn log_out(&self, server: &str) -> Result<()> {
        let (login, _) = self.of_server(server)?;
        login.forget().about(self.folder.display())
    }

    fn of_server(&self, server: &str) -> Result<(Login, &ServerConfig)> {
        let Some(config) = self.config.mcp_servers.get(server) else {
            return invalid(format!("no MCP server is called `{server}`"));
        };
        match Login::of(config, &self.folder) {
            Some(login) => Ok((login, config)),
            None => invalid(format!(
                "the MCP server `{server}` has no `url` to sign in at"
            )),
        }
    }
}
