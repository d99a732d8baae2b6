//! Tools that MCP servers provide.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use coppice_context::{Call, Image, Kind, ToolSpec};
use coppice_sandbox::ServerProcess;
use coppice_workspace::{Workspace, is_secret_name};
use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use crate::{Output, output::Attempt};

const START_LIMIT: Duration = Duration::from_secs(30);
const CALL_LIMIT_S: u64 = 120;
/// The longest tool name that every provider takes.
const LONGEST_NAME: usize = 64;

/// An entry of `mcpServers`. Other clients' fields are passed over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerConfig {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub timeout_s: Option<u64>,
    pub disabled: bool,
}

struct Connection {
    name: String,
    client: RunningService<RoleClient, ()>,
    limit: Duration,
    /// Each tool as the model knows it, and its name on the server.
    tools: Vec<(ToolSpec, String)>,
    _process: Option<ServerProcess>,
}

#[derive(Default)]
pub struct Servers(Vec<Connection>);

impl Servers {
    /// Starts them side by side. One that fails is left out, and named in the second value.
    pub async fn start(workspace: &Workspace, configs: &BTreeMap<String, ServerConfig>) -> (Self, Vec<String>) {
        let started = configs.iter().filter(|(_, config)| !config.disabled).map(|(name, config)| async move {
            let limit = config.timeout_s.map_or(START_LIMIT, Duration::from_secs);
            let outcome = timeout(limit, connect(workspace, name, config)).await;
            let outcome = outcome.unwrap_or_else(|_| Err(format!("no answer in {} s", limit.as_secs()).into()));
            outcome.map_err(|error| format!("The MCP server `{name}` did not start, so its tools are missing: {error}"))
        });
        let (mut servers, mut problems) = (Self::default(), Vec::new());
        for outcome in futures_util::future::join_all(started).await {
            outcome.map_or_else(|problem| problems.push(problem), |server| servers.0.push(server));
        }
        (servers, problems)
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.0.iter().flat_map(|server| &server.tools).map(|(spec, _)| spec.clone())
    }

    pub(crate) async fn call(&self, call: &Call) -> Attempt {
        let mut tools = self.0.iter().flat_map(|server| server.tools.iter().map(move |tool| (server, tool)));
        let found = tools.find(|(_, (spec, _))| spec.name == call.name);
        let (server, (_, tool)) = found.ok_or_else(|| format!("The server of `{}` is not running.", call.name))?;
        let arguments = serde_json::from_str(if call.arguments.trim().is_empty() { "{}" } else { &call.arguments });
        let arguments = arguments.map_err(|error| format!("Bad arguments: {error}. Give a JSON object."))?;
        let request = CallToolRequestParams::new(tool.clone()).with_arguments(arguments);
        let (name, limit) = (&server.name, server.limit);
        let answer = timeout(limit, server.client.call_tool(request)).await;
        let answer = answer.map_err(|_| format!("The MCP server `{name}` gave no answer in {} s.", limit.as_secs()))?;
        let answer = answer.map_err(|error| format!("The MCP server `{name}` failed: {error}."))?;
        Ok(output(&serde_json::to_value(answer).unwrap_or_default()))
    }
}

/// Replaces `${NAME}` and `${NAME:-default}` from the environment.
fn expand(text: &str) -> String {
    let variable = regex::Regex::new(r"\$\{([A-Za-z0-9_]+)(?::-([^}]*))?\}").expect("a valid built-in pattern");
    let value = |found: &regex::Captures| {
        std::env::var(&found[1]).unwrap_or_else(|_| found.get(2).map_or("", |default| default.as_str()).into())
    };
    variable.replace_all(text, value).into()
}

async fn connect(
    workspace: &Workspace,
    name: &str,
    config: &ServerConfig,
) -> Result<Connection, Box<dyn std::error::Error>> {
    for (name, value) in config.env.iter().chain(&config.headers) {
        if is_secret_name(name) || name.eq_ignore_ascii_case("authorization") {
            workspace.secrets.add(name, expand(value).rsplit(' ').next().unwrap_or_default());
        }
    }
    let (client, process) = match (&config.command, &config.url) {
        (Some(program), _) => {
            let mut command = workspace.launcher().command(&expand(program));
            command.args(config.args.iter().map(|word| expand(word)));
            command.envs(config.env.iter().map(|(name, value)| (name, expand(value)))).stderr(Stdio::null());
            let (process, pipes) = ServerProcess::spawn(command).map_err(|error| format!("{program}: {error}"))?;
            (().serve(pipes).await?, Some(process))
        }
        (None, Some(url)) => {
            let mut headers = std::collections::HashMap::new();
            for (name, value) in &config.headers {
                headers.insert(name.parse()?, expand(value).parse()?);
            }
            let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
            let settings = StreamableHttpClientTransportConfig::with_uri(expand(url)).custom_headers(headers);
            (().serve(StreamableHttpClientTransport::with_client(http, settings)).await?, None)
        }
        (None, None) => return Err("it has neither a `command` nor a `url`".into()),
    };
    let mut tools: Vec<_> = client
        .list_all_tools()
        .await?
        .into_iter()
        .map(|tool| {
            let (description, parameters) =
                (tool.description.unwrap_or_default().into(), (*tool.input_schema).clone().into());
            (ToolSpec { name: public_name(name, &tool.name), description, parameters }, tool.name.into_owned())
        })
        .collect();
    tools.sort_by(|a, b| a.1.cmp(&b.1));
    let limit = Duration::from_secs(config.timeout_s.unwrap_or(CALL_LIMIT_S));
    Ok(Connection { name: name.into(), client, limit, tools, _process: process })
}

/// Whether a tool's name is that of an MCP server's.
pub fn is_tool(name: &str) -> bool {
    name.starts_with("mcp__")
}

fn public_name(server: &str, tool: &str) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain == whole && plain.len() <= LONGEST_NAME {
        return plain;
    }
    format!("{}_{}", &plain[..plain.len().min(LONGEST_NAME - 7)], &blake3::hash(whole.as_bytes()).to_hex()[..6])
}

fn output(answer: &Value) -> Output {
    let mut output = Output::new(Kind::Other, "");
    let mut texts = Vec::new();
    for block in answer["content"].as_array().into_iter().flatten() {
        match (
            block["text"].as_str().or(block["resource"]["text"].as_str()),
            block["mimeType"].as_str(),
            block["data"].as_str(),
        ) {
            (Some(text), ..) => texts.push(text.to_owned()),
            (_, Some(kind @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")), Some(data))
                if output.image.is_none() =>
            {
                output.image = Some(Image { media_type: kind.into(), base64: data.into() });
            }
            _ => texts.push(format!(
                "[{} content that cannot be shown {}]",
                block["type"],
                block["uri"].as_str().unwrap_or_default()
            )),
        }
    }
    if texts.is_empty() {
        texts.extend(answer.get("structuredContent").map(Value::to_string));
    }
    (output.text, output.info.failed) = (texts.join("\n"), answer["isError"] == true);
    output
}
