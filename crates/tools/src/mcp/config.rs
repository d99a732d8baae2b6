//! An entry of `mcpServers`, in the form that MCP clients share.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// How to reach one MCP server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerConfig {
    /// `sse` for the older HTTP transport. Otherwise `command` or `url` says which it is.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    /// The program that serves on its standard streams.
    pub command: Option<String>,
    /// Its arguments.
    #[serde(deserialize_with = "list_of_scalars")]
    pub args: Vec<String>,
    /// Environment variables to give it.
    #[serde(deserialize_with = "table_of_scalars")]
    pub env: BTreeMap<String, String>,
    /// The folder to start it in, from the working folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The address of a server that speaks HTTP instead.
    pub url: Option<String>,
    /// Headers to send to that address.
    #[serde(deserialize_with = "table_of_scalars")]
    pub headers: BTreeMap<String, String>,
    /// How to sign in there, if it does not register clients by itself.
    #[serde(
        deserialize_with = "table_or_switch",
        skip_serializing_if = "Option::is_none"
    )]
    pub oauth: Option<OAuthConfig>,
    /// How many seconds to wait for it.
    pub timeout_s: Option<u64>,
    /// Whether its tools run unasked, even those that it calls destructive.
    pub trust: bool,
    /// Whether to leave it out.
    pub disabled: bool,
    /// Other clients' fields, which have no effect.
    #[serde(flatten)]
    pub unsupported: BTreeMap<String, Value>,
}

/// A client that the server's owner has registered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthConfig {
    /// Its id.
    pub client_id: Option<String>,
    /// Its secret, if it has one. `${NAME}` takes it from the environment.
    pub client_secret: Option<String>,
    /// The scopes to ask for: a list, or one text with spaces between them.
    pub scopes: Option<Value>,
    /// The port of its redirect address on this machine.
    pub callback_port: Option<u16>,
    /// Other clients' fields, which have no effect.
    #[serde(flatten)]
    pub unsupported: BTreeMap<String, Value>,
}

impl OAuthConfig {
    pub(super) fn secret(&self) -> Option<String> {
        self.client_secret
            .as_deref()
            .map(expand)
            .filter(|it| !it.is_empty())
    }

    pub(super) fn scope_names(&self) -> Vec<String> {
        let given = match &self.scopes {
            Some(Value::Array(items)) => items,
            other => other.as_slice(),
        };
        let texts = given.iter().filter_map(Value::as_str);
        texts
            .flat_map(str::split_whitespace)
            .map(Into::into)
            .collect()
    }
}

impl ServerConfig {
    /// Its address, with the environment's values in it.
    pub fn address(&self) -> Option<String> {
        self.url.as_deref().map(expand)
    }

    pub(super) fn unsupported_fields(&self) -> Vec<String> {
        let of_oauth = self.oauth.iter().flat_map(|oauth| oauth.unsupported.keys());
        let own = self.unsupported.keys().cloned();
        own.chain(of_oauth.map(|key| format!("oauth.{key}")))
            .collect()
    }
}

/// People write a port or a switch without quotes.
fn scalar<E: de::Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(E::custom("expected a string, a number, true or false")),
    }
}

/// Some clients switch OAuth on or off here. Ours is on once the user has signed in.
fn table_or_switch<'de, D: Deserializer<'de>>(input: D) -> Result<Option<OAuthConfig>, D::Error> {
    match Value::deserialize(input)? {
        Value::Bool(_) => Ok(None),
        table => serde_json::from_value(table).map_err(de::Error::custom),
    }
}

fn list_of_scalars<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Vec::deserialize(input)?.into_iter().map(scalar).collect()
}

fn table_of_scalars<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    BTreeMap::deserialize(input)?
        .into_iter()
        .map(|(name, value)| Ok((name, scalar(value)?)))
        .collect()
}

/// Replaces `${NAME}` and `${NAME:-default}` from the environment.
pub(super) fn expand(text: &str) -> String {
    let variable = regex::Regex::new(r"\$\{([A-Za-z0-9_]+)(?::-([^}]*))?\}")
        .expect("a valid built-in pattern");
    let value = |found: &regex::Captures| {
        std::env::var(&found[1])
            .unwrap_or_else(|_| found.get(2).map_or("", |default| default.as_str()).into())
    };
    variable.replace_all(text, value).into()
}
