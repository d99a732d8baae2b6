//! Tools that MCP servers provide.

use std::{collections::BTreeMap, process::Stdio, sync::Arc, time::Duration};

use coppice_context::{Call, Image, Kind, ToolSpec};
use coppice_sandbox::ServerProcess;
use coppice_workspace::{Workspace, is_secret_name};
use futures_util::future::{BoxFuture, join_all};
use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use crate::{DynTool, Effects, Normalized, Output, Registry, ToolContext, output::Attempt};

const START_LIMIT: Duration = Duration::from_secs(30);
const CALL_LIMIT_S: u64 = 120;
/// The longest tool name that every provider takes.
const LONGEST_NAME: usize = 64;

/// An entry of `mcpServers`. Other clients' fields are passed over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerConfig {
    /// The program that serves on its standard streams.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Environment variables to give it.
    pub env: BTreeMap<String, String>,
    /// The address of a server that speaks HTTP instead.
    pub url: Option<String>,
    /// Headers to send to that address.
    pub headers: BTreeMap<String, String>,
    /// How many seconds to wait for it.
    pub timeout_s: Option<u64>,
    /// Whether to leave it out.
    pub disabled: bool,
}

struct Server {
    name: String,
    client: RunningService<RoleClient, ()>,
    limit: Duration,
    _process: Option<ServerProcess>,
}

struct McpTool {
    server: Arc<Server>,
    spec: ToolSpec,
    /// What the server calls it.
    own_name: String,
}

/// Starts MCP servers side by side, and adds their tools. One that fails is left out, and a line
/// says why.
pub async fn start_servers(
    workspace: &Workspace,
    configs: &BTreeMap<String, ServerConfig>,
    registry: &mut Registry,
) -> Vec<String> {
    let start = async |name: &String, config: &ServerConfig| {
        let limit = config.timeout_s.map_or(START_LIMIT, Duration::from_secs);
        let outcome = timeout(limit, connect(workspace, name, config)).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(format!("no answer in {} s", limit.as_secs()).into()));
        outcome.map_err(|error| {
            format!("The MCP server `{name}` did not start, so its tools are missing: {error}")
        })
    };
    let mut starting = Vec::new();
    for (name, config) in configs.iter().filter(|(_, config)| !config.disabled) {
        starting.push(start(name, config));
    }
    let mut problems = Vec::new();
    for outcome in join_all(starting).await {
        match outcome {
            Ok(tools) => tools
                .into_iter()
                .for_each(|tool| registry.add_dyn(Arc::new(tool))),
            Err(problem) => problems.push(problem),
        }
    }
    problems
}

impl DynTool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effects(&self) -> Effects {
        Effects::Writes
    }

    /// A server's schema is its own affair.
    fn normalize(&self, call: &Call) -> Result<Normalized, String> {
        Ok(Normalized {
            call: call.clone(),
            ignored: Vec::new(),
        })
    }

    fn call<'a>(&'a self, call: &'a Call, _: &'a ToolContext) -> BoxFuture<'a, Attempt> {
        Box::pin(async move {
            let arguments = serde_json::from_str(if call.arguments.trim().is_empty() {
                "{}"
            } else {
                &call.arguments
            });
            let arguments = arguments
                .map_err(|error| format!("Bad arguments: {error}. Give a JSON object."))?;
            let request =
                CallToolRequestParams::new(self.own_name.clone()).with_arguments(arguments);
            let Server {
                name,
                client,
                limit,
                ..
            } = &*self.server;
            let answer = timeout(*limit, client.call_tool(request)).await;
            let answer = answer.map_err(|_| {
                format!(
                    "The MCP server `{name}` gave no answer in {} s.",
                    limit.as_secs()
                )
            })?;
            let answer =
                answer.map_err(|error| format!("The MCP server `{name}` failed: {error}."))?;
            Ok(output(&serde_json::to_value(answer).unwrap_or_default()))
        })
    }
}

/// Replaces `${NAME}` and `${NAME:-default}` from the environment.
fn expand(text: &str) -> String {
    let variable = regex::Regex::new(r"\$\{([A-Za-z0-9_]+)(?::-([^}]*))?\}")
        .expect("a valid built-in pattern");
    let value = |found: &regex::Captures| {
        std::env::var(&found[1])
            .unwrap_or_else(|_| found.get(2).map_or("", |default| default.as_str()).into())
    };
    variable.replace_all(text, value).into()
}

async fn connect(
    workspace: &Workspace,
    name: &str,
    config: &ServerConfig,
) -> Result<Vec<McpTool>, Box<dyn std::error::Error + Send + Sync>> {
    for (name, value) in config.env.iter().chain(&config.headers) {
        if is_secret_name(name) || name.eq_ignore_ascii_case("authorization") {
            workspace
                .secrets
                .add(name, expand(value).rsplit(' ').next().unwrap_or_default());
        }
    }
    let (client, process) = match (&config.command, &config.url) {
        (Some(program), _) => {
            let mut command = workspace.launcher().command(&expand(program));
            command.args(config.args.iter().map(|word| expand(word)));
            command
                .envs(config.env.iter().map(|(name, value)| (name, expand(value))))
                .stderr(Stdio::null());
            let (process, pipes) =
                ServerProcess::spawn(command).map_err(|error| format!("{program}: {error}"))?;
            (().serve(pipes).await?, Some(process))
        }
        (None, Some(url)) => {
            let mut headers = std::collections::HashMap::new();
            for (name, value) in &config.headers {
                headers.insert(name.parse()?, expand(value).parse()?);
            }
            let http = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .build()?;
            let settings =
                StreamableHttpClientTransportConfig::with_uri(expand(url)).custom_headers(headers);
            (
                ().serve(StreamableHttpClientTransport::with_client(http, settings))
                    .await?,
                None,
            )
        }
        (None, None) => return Err("it has neither a `command` nor a `url`".into()),
    };
    let mut tools = client.list_all_tools().await?;
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    let limit = Duration::from_secs(config.timeout_s.unwrap_or(CALL_LIMIT_S));
    let server = Arc::new(Server {
        name: name.into(),
        client,
        limit,
        _process: process,
    });
    let offered = tools.into_iter().map(|tool| McpTool {
        server: server.clone(),
        spec: ToolSpec {
            name: public_name(name, &tool.name),
            description: tool.description.unwrap_or_default().into(),
            parameters: (*tool.input_schema).clone().into(),
        },
        own_name: tool.name.into_owned(),
    });
    Ok(offered.collect())
}

fn public_name(server: &str, tool: &str) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain == whole && plain.len() <= LONGEST_NAME {
        return plain;
    }
    format!(
        "{}_{}",
        &plain[..plain.len().min(LONGEST_NAME - 7)],
        &blake3::hash(whole.as_bytes()).to_hex()[..6]
    )
}

fn output(answer: &Value) -> Output {
    let mut output = Output::new(Kind::Other, "");
    let mut texts = Vec::new();
    for block in answer["content"].as_array().into_iter().flatten() {
        match (
            block["text"]
                .as_str()
                .or(block["resource"]["text"].as_str()),
            block["mimeType"].as_str(),
            block["data"].as_str(),
        ) {
            (Some(text), ..) => texts.push(text.to_owned()),
            (
                _,
                Some(kind @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")),
                Some(data),
            ) if output.image.is_none() => {
                output.image = Some(Image {
                    media_type: kind.into(),
                    base64: data.into(),
                });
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
    output.text = coppice_sandbox::without_escapes(texts.join("\n"));
    output.info.failed = answer["isError"] == true;
    output
}
