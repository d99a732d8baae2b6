//! Tries the sandbox, the MCP servers and one real tool call.

use std::{sync::Arc, time::Duration};

use coppice_context::{Reply, ResultId, Shown};
use coppice_provider::{Prompt, ToolCalls, constrained};
use coppice_tools::{Check, Output, OutputBudget, ToolState};
use coppice_workspace::{Workspace, instructions::Skills};
use serde_json::{Value, json};

use super::{Agent, Connection};
use crate::{
    Config, Error, Result,
    config::TimeSpan,
    dispatch::{Authority, Dispatcher, Invocation},
};

const BUDGET: OutputBudget = OutputBudget {
    id: ResultId(1),
    for_reading: 500,
    otherwise: 500,
};
const PATIENCE: Duration = Duration::from_secs(5);

/// What works, and what does not.
pub struct Diagnosis {
    /// The workspace, with the limits in effect.
    pub workspace: Arc<Workspace>,
    /// Why a command could not be run in the sandbox.
    pub sandbox_problem: Option<String>,
    /// Why MCP servers did not start.
    pub server_problems: Vec<String>,
    /// What has no effect in their configuration.
    pub server_warnings: Vec<String>,
    /// The parts of another agent's set-up that have no effect here.
    pub unsupported: Vec<String>,
    /// The model, and the way in which it made a call and took its result.
    pub model: Result<(Connection, Result<ToolCalls>)>,
}

impl Diagnosis {
    /// Tries everything that a run of this agent would depend on.
    pub async fn of(agent: &Agent) -> Result<Self> {
        let agent = agent.with_config(Config {
            patience: Some(TimeSpan(PATIENCE)),
            ..Config::default()
        })?;
        let workspace = Arc::new(agent.workspace(None)?);
        let skills = Skills::find(&workspace);
        let registry = agent.registry(&skills);
        let servers = agent.start_servers(&workspace, &registry).await?;
        let offered = crate::permissions::Offered::new(
            &registry,
            &skills,
            &coppice_workspace::instructions::Personas::find(&workspace),
        );
        let dispatcher = Dispatcher::new(workspace.clone(), registry);
        let sandbox_problem = match workspace.sandbox_problem() {
            Some(problem) => Some(format!("there is none on this machine ({problem})")),
            None => {
                let output = run(
                    &dispatcher,
                    &Invocation::internal(Check, json!({"command": "true"})),
                )
                .await?;
                output.info.failed.then_some(output.text)
            }
        };
        let model = match agent.connect().await {
            Ok(connection) => {
                let call = try_a_call(&connection, &dispatcher).await;
                Ok((connection, call))
            }
            Err(error) => Err(error),
        };
        Ok(Self {
            unsupported: agent.unsupported(&workspace, &offered)?,
            workspace,
            sandbox_problem,
            server_problems: servers.problems,
            server_warnings: servers.warnings,
            model,
        })
    }
}

async fn run(dispatcher: &Dispatcher, invocation: &Invocation) -> Result<Output> {
    dispatcher
        .run(
            invocation,
            Authority::Model,
            &ToolState::new(Arc::new(|_| None)),
            BUDGET,
        )
        .await
        .map(|output| output.into_inner())
}

/// The model calls `ls` as a run would have it: natively, and failing that under a constraint.
async fn try_a_call(connection: &Connection, dispatcher: &Dispatcher) -> Result<ToolCalls> {
    let how = connection.model().tool_calls;
    if how != ToolCalls::Constrained {
        match call_ls(connection, dispatcher, None).await {
            Ok(()) => return Ok(ToolCalls::Native),
            Err(error) if how == ToolCalls::Native => return Err(error),
            Err(_) => {}
        }
    }
    let no_arguments = json!({"type": "object", "properties": {}, "additionalProperties": false});
    call_ls(
        connection,
        dispatcher,
        Some(&constrained::reply_schema([("ls", no_arguments)])),
    )
    .await?;
    Ok(ToolCalls::Constrained)
}

async fn call_ls(
    connection: &Connection,
    dispatcher: &Dispatcher,
    schema: Option<&Value>,
) -> Result<()> {
    let model = &connection.choice.model;
    let tools = Vec::from_iter(
        dispatcher
            .registry
            .get("ls")
            .map(|tool| tool.spec().clone()),
    );
    let ask = async |messages: &[Shown<'_>]| -> Result<Reply> {
        let body = model.encode(&Prompt {
            seed: None,
            tools: &tools,
            messages,
            marks: &[],
            cache_key: "doctor",
            schema,
        });
        Ok(model.complete(&body, &|_| {}).await?.reply)
    };
    let mut messages = vec![
        Shown::System("You are testing a tool."),
        Shown::User("Call the ls tool once, with no arguments."),
    ];
    let mut reply = ask(&messages).await?;
    if schema.is_some() {
        reply = constrained::decode(reply, &connection.model().origin, "call_1".into());
    }
    let Some(invocation) = reply
        .calls
        .first()
        .and_then(|call| dispatcher.resolve(call, &tools).ok())
    else {
        return Err(Error::NoCall(reply.text));
    };
    let output = run(dispatcher, &invocation).await?;
    messages.push(Shown::Assistant {
        text: &reply.text,
        calls: &reply.calls,
        reasoning: reply.reasoning.as_ref(),
    });
    for call in &reply.calls {
        messages.push(Shown::Result {
            call_id: &call.id,
            text: &output.text,
            failed: output.info.failed,
            image: None,
        });
    }
    ask(&messages).await.map(drop)
}
