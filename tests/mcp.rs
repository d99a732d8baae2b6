//! MCP servers, and their configuration. `sdks.rs` has those that the official SDKs make.

use crate::support::*;

fn mcp_server(mode: &str) -> Value {
    json!({"command": "python3", "args": [test_file("fixtures/mcp_server.py"), mode], "timeout_s": 3})
}

fn listening(project: &Project) -> Listening {
    let script = test_file("fixtures/mcp_server.py");
    Listening::start(project.command("python3").args([&script, "http"]))
}

#[test]
fn an_mcp_server_that_hangs_or_dies_gives_a_clear_result() {
    let project = project();
    let servers = json!({"mcpServers": {"s": mcp_server("works"), "mute": mcp_server("mute"), "gone": {"command": "no-such-program"}}});
    project.write("../home/.config/coppice/mcp.json", servers.to_string());
    let tool = |name: &str| {
        call(
            &format!("mcp__s__{name}"),
            json!({"text": "hello ".repeat(200)}),
        )
    };
    let server = Server::playing([
        tool("echo"),
        tool("hang"),
        tool("die"),
        tool("echo"),
        shell("true"),
        shell("true"),
        done(),
    ]);
    project
        .run_on(&server, &["exec", "-p", "go", "--policy", "eager"])
        .exits(0)
        .says("`mute` did not start")
        .says("`gone` did not start");
    for (request, wanted) in server.requests()[1..].iter().zip([
        "HELLO HELLO",
        "`s` gave no answer in 3 s",
        "`s` failed",
        "HELLO HELLO",
    ]) {
        holds(request.last(), wanted);
    }
    holds(server.last().results()[0], "[pruned r1: mcp__s__echo");
}

#[test]
fn a_server_over_http_gets_its_headers_after_a_redirect_too() {
    let project = project();
    let web = listening(&project);
    for path in ["mcp", "moved"] {
        project.write(USER_CONFIG, format!("[mcpServers.web]\nurl = '{}/{path}'\nheaders = {{ Authorization = 'Bearer ${{WEB_TOKEN}}' }}", web.url));
        let calls = vec![call("mcp__web__echo", json!({"text": "hi"}))];
        assert_eq!(
            results_with(&project, &[], &[("WEB_TOKEN", "letmein")], calls),
            ["HI"]
        );
    }
}

#[test]
fn a_server_that_cannot_be_used_says_why_in_plain_words() {
    let project = project();
    let web = listening(&project);
    let script = "echo \"bad token $API_TOKEN\" >&2; exit 1";
    add_servers(
        &project,
        json!({
            "away": {"url": format!("{}/away?key=in-the-address", web.url), "oauth": false, "headers": {"X-Key": "k"}},
            "locked": {"url": format!("{}/mcp", web.url)},
            "old": {"type": "sse", "url": format!("{}/sse", web.url)},
            "dies": {"command": "sh", "args": ["-c", script], "env": {"API_TOKEN": "made-up-4711-value"}},
            "lost": {"command": "true", "cwd": "nowhere"},
        }),
    );
    let ran = project
        .run_on(&Server::playing([done()]), &["exec", "-p", "go"])
        .exits(0)
        .says("redirects to another host")
        .says("agent mcp login locked")
        .says("501")
        .says("bad token")
        .says("nowhere, is no folder");
    lacks(&ran.err, "rmcp");
    lacks(&ran.err, "in-the-address");
    lacks(&ran.err, "made-up-4711-value");
}

#[test]
fn a_server_gets_its_folder_and_numbers_and_the_model_its_instructions() {
    let project = project();
    let mut config = mcp_server("works");
    config["cwd"] = "${workspaceFolder}/sub".into();
    config["env"] = json!({"PORT": 3000});
    config["autoApprove"] = json!(["echo"]);
    add_servers(project.write("sub/a", ""), json!({"s": config}));
    let server = Server::playing([call("mcp__s__where", json!({})), done()]);
    project
        .run_on(&server, &["exec", "-p", "go"])
        .exits(0)
        .says("have no effect: autoApprove");
    holds(server.last().last(), "project/sub 3000");
    assert!(server.last().has("Shout only when asked."));
    assert!(server.last().raw.contains("Give these arguments: x; or y."));
}

#[test]
fn a_broken_file_that_is_not_trusted_stops_nothing() {
    project()
        .write(".mcp.json", r#"{"mcpServers": {"a": {"command": ["x"]}}}"#)
        .run_on(&Server::playing([done()]), &["exec", "-p", "go"])
        .exits(0)
        .says("The file is ignored");
}

#[test]
fn damaged_tokens_are_named_and_kept() {
    let project = project();
    let web = listening(&project);
    let url = format!("{}/mcp", web.url);
    add_servers(&project, json!({"web": {"url": url}}));
    let name = format!("{}.json", blake3::hash(url.as_bytes()).to_hex());
    let file = format!("../home/.local/state/coppice/logins/{name}");
    let ran = project
        .write(&file, "\"made-up-token\"")
        .run_on(&Server::playing([done()]), &["exec", "-p", "go"])
        .exits(0)
        .says(&format!("{name} is damaged"));
    lacks(&ran.err, "made-up-token");
    assert_eq!(project.read(&file), "\"made-up-token\"");
}

#[test]
fn a_server_that_keeps_crashing_is_given_up_and_the_list_says_so() {
    let project = project();
    add_servers(&project, json!({"s": mcp_server("works")}));
    let crash = |number: usize| call("mcp__s__die", json!({"number": number}));
    let script = [crash(0), say("Once.")]
        .into_iter()
        .chain((1..5).map(crash));
    let server = Server::playing(Vec::from_iter(script.chain([say("Often.")])));
    let ran = chat(&project, &server, &[], "go\n/mcp\ngo\n/mcp\n");
    ran.says("s: it has stopped, and its next call starts it again")
        .says("s: it has stopped\n");
    holds(server.last().last(), "is not running");
}

#[test]
fn many_tools_are_loaded_on_demand_and_a_changed_list_is_followed() {
    let project = project();
    add_servers(&project, json!({"s": mcp_server("many")}));
    let server = Server::playing([
        call("load_tools", json!({"names": ["mcp__s__tool7"]})),
        call("mcp__s__grow", json!({"text": "a"})),
        shell("true"),
        call("mcp__s__sprout", json!({"text": "new"})),
        done(),
    ]);
    project
        .run_on(&server, &["exec", "-p", "go", "--window", "16000"])
        .exits(0);
    let requests = server.requests();
    assert!(requests[0].raw.contains("mcp__s__tool7") && !requests[0].raw.contains("About tool"));
    assert!(requests[1].raw.contains("About tool7") && !requests[1].raw.contains("About tool8"));
    assert!(requests[3].raw.contains("mcp__s__sprout"));
    holds(server.last().last(), "NEW");
    project.run(&["log", "verify"]).exits(0);
}
