//! `agent doctor`: what is in effect, and whether a real tool call works.

use std::{rc::Rc, sync::Arc};

use anyhow::{anyhow, bail};
use coppice_context::{ResultId, Shown};
use coppice_provider::{Prompt, ToolCalls, constrained};
use coppice_runtime::Model;
use coppice_tools::Access;
use coppice_tools::Kit;
use coppice_tools::Room;
use coppice_tools::Servers;
use coppice_tools::Toolbox;
use coppice_workspace::Workspace;
use serde_json::Value;

use crate::{
    exit::Exit,
    launch::{self, Connection, Context},
    options::{Options, Span},
    terminal,
};

const ROOM: Room = Room { id: ResultId(1), for_reading: 500, otherwise: 500 };

pub async fn doctor(context: &Context) -> anyhow::Result<Exit> {
    let options = Options { patience: Some(Span(std::time::Duration::from_secs(5))), ..context.options()? };
    let workspace = context.workspace(&options, None)?;
    let (servers, problems) = Servers::start(&workspace, &options.mcp_servers).await;
    let kit = Rc::new(Kit::new(workspace, servers));
    let toolbox = Toolbox::new(kit.clone(), Arc::new(|_| None), Access::ReadWrite);
    let mut findings = vec![
        ("workspace", Ok(context.root().display().to_string())),
        ("sandbox", sandbox(&kit.workspace, &toolbox).await),
    ];
    findings.extend(problems.into_iter().map(|problem| ("MCP", Err(anyhow!(problem)))));
    match launch::connect(&options).await {
        Err(error) => findings.push(("model", Err(error))),
        Ok(connection) => {
            findings.extend(described(&connection).map(|(name, text)| (name, Ok(text))));
            findings.push(("tool call", try_a_call(&connection, &kit, &toolbox).await));
        }
    }
    let exit = findings.iter().find_map(|(_, finding)| finding.as_ref().err()).map_or(Exit::Done, Exit::of_error);
    let findings = findings.into_iter().map(|(name, finding)| {
        (name, kit.workspace.secrets.mask(finding.unwrap_or_else(|error| format!("FAILED: {error:#}"))).into_owned())
    });
    if context.json {
        terminal::print_json(&findings.collect::<serde_json::Value>());
    } else {
        terminal::print(&terminal::table(&findings.map(|(name, text)| vec![name.into(), text]).collect::<Vec<_>>(), 2));
    }
    Ok(exit)
}

async fn sandbox(workspace: &Workspace, toolbox: &Toolbox) -> anyhow::Result<String> {
    if let Some(problem) = workspace.sandbox_problem() {
        bail!("there is none on this machine ({problem})");
    }
    let output = toolbox.check("true", ROOM, &[]).await;
    let limits = &workspace.limits;
    let network = if limits.network || limits.level == coppice_sandbox::Level::Off { "allowed" } else { "denied" };
    if output.info.failed { bail!(output.text) } else { Ok(format!("{}, network {network}", limits.level)) }
}

fn described(Connection { settings, resolved, .. }: &Connection) -> [(&'static str, String); 4] {
    let (wire, resolved) = (&settings.wire, resolved.as_ref());
    let prices = settings.prices.map(|prices| {
        format!(
            "${} in, ${} out, ${} cache read, ${} cache write, for a million tokens",
            prices.input, prices.output, prices.cache_read, prices.cache_write
        )
    });
    [
        (
            "model",
            format!(
                "{} on {} at {}",
                wire.model,
                wire.api,
                resolved.map_or("", |resolved| &resolved.endpoint.base_url)
            ),
        ),
        (
            "key",
            resolved
                .and_then(|resolved| resolved.key_source.as_ref())
                .map_or("none is sent".into(), |name| format!("from {name}")),
        ),
        ("window", format!("{} tokens, policy {}", settings.policy.window, settings.policy.mode)),
        ("prices", prices.unwrap_or("unknown".into())),
    ]
}

/// The model calls `ls` as a run would have it: natively, and failing that under a constraint.
async fn try_a_call(connection: &Connection, kit: &Kit, toolbox: &Toolbox) -> anyhow::Result<String> {
    let how = connection.settings.wire.tool_calls();
    if how != ToolCalls::Constrained {
        match call_ls(connection, kit, toolbox, None).await {
            Ok(()) => return Ok("works: the model called ls, and took its result".into()),
            Err(error) if how == ToolCalls::Native => return Err(error),
            Err(_) => {}
        }
    }
    let no_arguments = serde_json::json!({"type": "object", "properties": {}, "additionalProperties": false});
    call_ls(connection, kit, toolbox, Some(&constrained::reply_schema([("ls", no_arguments)]))).await?;
    Ok("works when constrained: the server made the model call ls, and took its result".into())
}

async fn call_ls(connection: &Connection, kit: &Kit, toolbox: &Toolbox, schema: Option<&Value>) -> anyhow::Result<()> {
    let Model::Live(client) = &connection.model else { bail!("no model is connected") };
    let wire = &connection.settings.wire;
    let tools: Vec<_> = kit.specs().into_iter().filter(|tool| tool.name == "ls").collect();
    let ask = async |messages: &[Shown<'_>]| {
        let prompt = Prompt { tools: &tools, messages, marks: &[], cache_key: "doctor" };
        let body = schema.map_or_else(|| wire.body(&prompt), |schema| wire.constrained_body(&prompt, schema));
        client.complete(&body, connection.settings.policy.window, |_| {}).await
    };
    let mut messages =
        vec![Shown::System("You are testing a tool."), Shown::User("Call the ls tool once, with no arguments.")];
    let mut reply = ask(&messages).await?.reply;
    if schema.is_some() {
        reply = constrained::decode(reply, wire, "call_1".into());
    }
    let Some(call) = reply.calls.first().filter(|call| call.name == "ls") else {
        bail!("the model did not call the tool; it said: {}", reply.text)
    };
    let output = toolbox.run(call, ROOM, &[]).await;
    messages.push(Shown::Assistant { text: &reply.text, calls: &reply.calls, reasoning: reply.reasoning.as_ref() });
    messages.extend(reply.calls.iter().map(|call| Shown::Result {
        call_id: &call.id,
        text: &output.text,
        failed: output.info.failed,
        image: None,
    }));
    ask(&messages).await?;
    Ok(())
}
