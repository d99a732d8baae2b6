//! `agent doctor`: what is in effect, and whether a real tool call works.

use anyhow::anyhow;
use coppice_runtime::{
    Connection, Diagnosis, Level, Limits,
    provider::{Prices, Surcharge, ToolCalls},
};

use crate::{app::App, errors, exit::Exit, terminal};

const WITHOUT_NAMESPACES: &str = "none, so Landlock confines commands. /tmp and localhost are the \
machine's, and commands change or reach only what they made there. They have no UDP, and they see \
other processes and the names of hidden files. See docs/security.md";

pub async fn doctor(app: &App) -> anyhow::Result<Exit> {
    let Diagnosis {
        workspace,
        sandbox_problem,
        server_problems,
        server_warnings,
        unsupported,
        model,
    } = Diagnosis::of(&app.agent).await?;
    let sandbox = match sandbox_problem {
        Some(problem) => Err(anyhow!(problem)),
        None => Ok(limits(workspace.policy.limits())),
    };
    let mut findings = vec![
        ("workspace", Ok(workspace.root.display().to_string())),
        ("sandbox", sandbox),
    ];
    let is_weaker = workspace
        .sandbox()
        .is_some_and(|it| it.problem().is_none() && !it.has_namespaces());
    if is_weaker && cfg!(target_os = "linux") {
        findings.push(("namespaces", Ok(WITHOUT_NAMESPACES.into())));
    }
    findings.extend(
        server_problems
            .into_iter()
            .map(|problem| ("MCP", Err(anyhow!(problem)))),
    );
    findings.extend(server_warnings.into_iter().map(|text| ("MCP", Ok(text))));
    if !unsupported.is_empty() {
        findings.push(("unsupported", Ok(unsupported.join("; "))));
    }
    match model {
        Err(error) => findings.push(("model", Err(error.into()))),
        Ok((connection, call)) => {
            findings.extend(described(&connection).map(|(name, text)| (name, Ok(text))));
            findings.push((
                "tool call",
                call.map(|how| worked(how).into()).map_err(Into::into),
            ));
        }
    }
    let first_error = findings
        .iter()
        .find_map(|(_, finding)| finding.as_ref().err());
    let exit = first_error.map_or(Exit::DONE, Exit::of_error);
    let findings = findings.into_iter().map(|(name, finding)| {
        let text = finding.unwrap_or_else(|error| format!("FAILED: {}", errors::describe(&error)));
        (
            name,
            workspace
                .secrets
                .mask(text, coppice_workspace::Source::Words)
                .into_inner(),
        )
    });
    if app.json {
        terminal::print_json(&findings.collect::<serde_json::Value>());
    } else {
        let rows: Vec<_> = findings
            .map(|(name, text)| vec![name.into(), text])
            .collect();
        terminal::print(&terminal::table(&rows, 2));
    }
    Ok(exit)
}

fn limits(limits: &Limits) -> String {
    let network = match limits.network.exceptions() {
        _ if limits.network.is_open || limits.level == Level::Off => "allowed".into(),
        allowed if allowed.is_empty() => "denied".into(),
        allowed => format!("denied but for {}", allowed.join(", ")),
    };
    format!("{}, network {network}", limits.level)
}

fn worked(how: ToolCalls) -> &'static str {
    match how {
        ToolCalls::Constrained => {
            "works when constrained: the server made the model call ls, and took its result"
        }
        ToolCalls::Auto | ToolCalls::Native => "works: the model called ls, and took its result",
    }
}

fn described(connection: &Connection) -> [(&'static str, String); 4] {
    let model = connection.model();
    let server = connection
        .server
        .as_ref()
        .map(|(api, address)| format!(" on {api} at {address}"));
    let key = connection
        .key_source
        .as_ref()
        .map(|name| format!("from {name}"));
    [
        ("model", model.name.clone() + &server.unwrap_or_default()),
        ("key", key.unwrap_or("none is sent".into())),
        (
            "window",
            format!(
                "{} tokens, policy {}",
                model.window,
                connection.policy().mode
            ),
        ),
        ("prices", model.prices.map_or("unknown".into(), prices)),
    ]
}

fn prices(prices: Prices) -> String {
    let Prices {
        input,
        output,
        cache_read,
        cache_write,
        long,
    } = prices;
    let long = long.map(
        |Surcharge {
             above,
             input,
             output,
         }| {
            format!("; above {above} tokens, {input} times that for input and {output} for output")
        },
    );
    format!(
        "${input} in, ${output} out, ${cache_read} cache read, ${cache_write} cache write, for a million tokens{}",
        long.unwrap_or_default()
    )
}
