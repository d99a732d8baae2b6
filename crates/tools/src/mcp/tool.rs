//! One of a server's tools, as the model sees it.

use std::sync::Arc;

use coppice_context::{Call, Image, Kind, ToolSpec};
use futures_util::future::BoxFuture;
use rmcp::model::CallToolRequestParams;
use serde_json::Value;

use super::{Server, schema};
use crate::{DynTool, Effects, Hint, Normalized, Output, ToolContext, output::Attempt};

/// The longest tool name that every provider takes.
const LONGEST_NAME: usize = 64;

pub(super) struct McpTool {
    server: Arc<Server>,
    spec: ToolSpec,
    /// What the server calls it.
    own_name: String,
    /// What the user's rules call it, which is never shortened.
    rule_name: String,
    hint: Hint,
}

impl McpTool {
    pub fn new(server: Arc<Server>, tool: rmcp::model::Tool) -> Self {
        let (parameters, rule) = schema::portable(&tool.input_schema);
        let description = tool.description.map(String::from).into_iter().chain(rule);
        let said = tool.annotations.unwrap_or_default();
        let hint = match (said.read_only_hint, said.destructive_hint) {
            (Some(true), _) => Hint::OnlyReads,
            (_, Some(true)) if !server.config.trust => Hint::Destructive,
            _ => Hint::None,
        };
        Self {
            hint,
            spec: ToolSpec {
                name: public_name(&server.name, &tool.name),
                description: description.collect::<Vec<_>>().join("\n"),
                parameters,
            },
            rule_name: plain(&format!("mcp__{}__{}", server.name, tool.name)),
            own_name: tool.name.into_owned(),
            server,
        }
    }
}

impl DynTool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effects(&self) -> Effects {
        Effects::Writes
    }

    fn rule_name(&self) -> &str {
        &self.rule_name
    }

    fn hint(&self, _: &Call) -> Hint {
        self.hint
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
            Ok(output(&self.server.call(request).await?))
        })
    }
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn public_name(server: &str, tool: &str) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let plain = plain(&whole);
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
