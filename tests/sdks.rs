//! Checks against the vendors' own SDKs. `scripts/sdk-check.sh` installs those, and runs these.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// A path in the folder that the script has installed into.
fn installed(path: &str) -> String {
    format!(
        "{}/{path}",
        std::env::var("SDK_FOLDER").expect("scripts/sdk-check.sh sets it")
    )
}

fn python_server() -> [String; 2] {
    [installed("bin/python"), test_file("sdks/server.py")]
}

fn listen(project: &Project, [program, script]: &[String; 2], mode: &str) -> Listening {
    Listening::start(project.command(program).args([script, mode]))
}

#[track_caller]
fn assert_adds(project: &Project, config: &Value) {
    add_servers(project, json!({"s": config}));
    let server = Server::playing([call("mcp__s__add", json!({"a": 2, "b": 40})), done()]);
    let ran = project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    assert!(
        server.last().last().ends_with("\n42"),
        "{config}: {}",
        ran.err
    );
    assert!(server.last().has("Use add for sums."), "{config}");
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn requests_fit_the_vendors_types() {
    let project = project();
    add_sources(project.write("shot.png", b"\x89PNG\r\n\x1a\n"));
    for (model, api) in [
        ("anthropic/claude-sonnet-5-6", "messages"),
        ("openai/gpt-6.2-sol", "responses"),
        ("openai/gpt-5.4", "chat"),
    ] {
        // OpenAI's Chat Completions returns no reasoning.
        let rules = Rules {
            window: 16_000,
            thinks: api != "chat",
            ..Rules::default()
        };
        let script = [read("shot.png").and("ls", json!({}))]
            .into_iter()
            .chain(long_run(0..40));
        let server = Server::playing_by(
            rules,
            script.chain(crate::context::talk(1..21)).chain([done()]),
        );
        let words = format!(
            "exec -p go --model {model} --api {api} --window 16k --effort high --max-output 4k"
        );
        project
            .run_on(&server, &words.split(' ').collect::<Vec<_>>())
            .exits(0);

        let bodies: Vec<_> = server.requests().into_iter().map(|it| it.raw).collect();
        let bodies = bodies.join("\n");
        for part in ["iVBORw0KGgo=", "[pruned r"] {
            holds(&bodies, part);
        }
        project.write("../bodies.jsonl", bodies);
        let script = test_file("sdks/validate.py");
        let mut validate = project.command(installed("bin/python"));
        Ran::of(validate.args([&script, api, "../bodies.jsonl"])).exits(0);
    }
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_python_sdks_servers_work() {
    let project = project();
    let [python, script] = python_server();
    assert_adds(
        &project,
        &json!({"command": python, "args": [script, "stdio"]}),
    );
    let web = listen(&project, &python_server(), "http");
    // It redirects the address with the slash.
    for path in ["mcp", "mcp/"] {
        assert_adds(
            &project,
            &json!({"type": "http", "url": format!("{}/{path}", web.url)}),
        );
    }
    let old = listen(&project, &python_server(), "sse");
    assert_adds(
        &project,
        &json!({"type": "sse", "url": format!("{}/sse", old.url)}),
    );
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_typescript_sdks_servers_work_in_both_generations() {
    let project = project();
    // Node looks for packages beside the script.
    let script = installed("server.mjs");
    std::fs::copy(test_file("sdks/server.mjs"), &script).unwrap();
    for generation in ["both", "newest"] {
        assert_adds(
            &project,
            &json!({"command": "node", "args": [script, format!("stdio-{generation}")]}),
        );
        let web = listen(
            &project,
            &["node".into(), script.clone()],
            &format!("http-{generation}"),
        );
        assert_adds(&project, &json!({"url": web.url}));
    }
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn a_login_is_kept_renewed_and_hidden_from_commands() {
    log_in_as(json!({}), "");
    let known = json!({"clientId": "known", "clientSecret": "between-us", "scopes": "read", "callbackPort": 18731});
    log_in_as(known, "scope=read");
}

/// `asked` is a part of the address that the user is to open.
fn log_in_as(client: Value, asked: &str) {
    let project = project();
    let web = listen(&project, &python_server(), "oauth");
    let config = json!({"url": format!("{}/mcp", web.url), "oauth": client});
    let is_asked_to_sign_in = || {
        let ran = project.run_on(&Server::playing([done()]), &["exec", "-p", "go"]);
        ran.exits(0).says("agent mcp login s");
    };
    add_servers(&project, json!({"s": config}));
    is_asked_to_sign_in();

    let mut login = project.agent(&["mcp", "login", "s"]);
    let mut login = login.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(login.stdout.take().unwrap()).lines();
    let address = lines.nth(1).unwrap().unwrap();
    holds(&address, asked);
    let browse = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])";
    Ran::of(project.command("python3").args(["-c", browse, &address])).exits(0);
    assert!(login.wait().unwrap().success());

    // A call makes the server forget its access token, so the second run needs a new one.
    assert_adds(&project, &config);
    assert_adds(&project, &config);
    let logins = "~/.local/state/coppice/logins/*.json";
    holds(
        &project.sh(&format!("ls -l {logins}; cat {logins}")),
        "-rw-------",
    );
    lacks(
        &results(&project, vec![shell(&format!("cat {logins}"))])[0],
        "refresh_token",
    );

    project.run(&["mcp", "logout", "s"]).exits(0);
    is_asked_to_sign_in();
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_official_acp_client_edits_is_asked_cancels_and_loads() {
    let project = project();
    project.write("a.txt", "old\n").write("plan.md", plan_of(1));
    let thinking = Answer::events(&[
        delta(json!({"reasoning_content": "Hm.", "content": "Done."})),
        stop("stop"),
    ]);
    let server = Server::playing([
        call("todo", json!({"items": ["Change it"]})),
        edit("a.txt", "old", "new"),
        thinking,
        shell("sleep 7405"),
        call("task", json!({"prompt": "Look."})),
        done(),
        shell("echo early; python3 -c 'import time; time.sleep(0.3)'"),
        done(),
    ]);
    let agent = project.agent_on(&server, &["acp", "--prices", "1,2"]);
    let mut client = project.command("node");
    client
        .env("SDK_FOLDER", installed(""))
        .arg(test_file("sdks/client.mjs"));
    let seen = Ran::of(client.arg(agent.get_program()).args(agent.get_args()))
        .exits(0)
        .json();
    assert_eq!(seen["invalid"], json!([]));
    assert_eq!(seen["stops"], json!(["end_turn", "cancelled", "end_turn"]));
    assert_eq!(
        (&seen["permissions"], project.read("a.txt")),
        (&json!(1), "new\n".into())
    );
    for kind in [
        "user_message_chunk",
        "agent_thought_chunk",
        "tool_call_update",
        "plan",
        "usage_update",
        "config_option_update",
    ] {
        holds(&seen["updates"].to_string(), kind);
    }
}

#[test]
#[ignore = "needs Harbor"]
fn harbor_accepts_an_export_and_loads_the_agent() {
    let project = project();
    project.write(
        "trajectory.json",
        crate::export::of_a_long_plan(&project).to_string(),
    );
    let python = || project.command(installed("harbor/bin/python"));
    Ran::of(python().args(["-m", "harbor.utils.trajectory_validator", "trajectory.json"])).exits(0);
    let script = "from pathlib import Path
from harbor.agents.factory import AgentFactory
from harbor.models.agent.context import AgentContext
agent = AgentFactory.create_agent_from_import_path('harbor_agent:Coppice', logs_dir=Path(), model_name='a/b', binary='x')
agent.populate_context_post_run(context := AgentContext())
print(agent.name(), context.cost_usd > 0)";
    let evals = test_file("../evals");
    let ran = Ran::of(python().env("PYTHONPATH", evals).args(["-B", "-c", script])).exits(0);
    assert_eq!(ran.out, "coppice True\n");
}
