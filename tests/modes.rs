//! Plan mode, ask mode, and the questions that the user is asked.

use coppice_testkit::Terminal;

use crate::support::*;

fn mcp_server(trust: bool) -> Value {
    let script = test_file("fixtures/mcp_server.py");
    json!({"s": {"command": "python3", "args": [script, "works"], "trust": trust}})
}

fn mcp(tool: &str) -> Answer {
    call(&format!("mcp__s__{tool}"), json!({"text": "it ran"}))
}

#[test]
fn in_plan_mode_nothing_changes_and_the_plan_goes_straight_to_exec() {
    let project = project();
    add_servers(&project, mcp_server(true));
    let server = Server::playing([
        write("a", "x"),
        shell("cat notes; echo x > a"),
        mcp("echo"),
        mcp("peek"),
        say(&format!("```md\n{}```", plan_of(2))),
        write("a", "by the phase"),
        done(),
        done(),
        say("Over."),
    ]);
    project.write("notes", "noted").commit();
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal
        .enter("/exec")
        .shows("the last reply is not a plan");
    terminal
        .enter("/plan add a file")
        .shows("Do work 2.")
        .prompt()
        .shows("\nplan>");
    assert!(!project.has("a"));
    let requests = server.requests();
    holds(requests[0].last(), "Plan mode is on");
    holds(
        requests[0].last(),
        "nothing that they write in the workspace lasts",
    );
    holds(requests[1].last(), "you can only read");
    holds(requests[2].last(), "noted");
    lacks(requests[3].last(), "IT RAN");
    holds(requests[4].last(), "IT RAN");

    terminal
        .enter("/exec")
        .shows("Mode: auto.")
        .shows("Work 2 [DONE");
    terminal.enter("and?").shows("Over.").quit();
    assert_eq!(project.read("a"), "by the phase");
    assert!(server.requests()[5].has("add a file") && !server.requests()[5].has("Run the plan"));
    holds(server.last().last(), "Plan mode is off");
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn ask_mode_shows_each_diff_first_and_passes_on_what_the_user_says() {
    let (project, server, mut terminal) = repl(vec![
        edit("a.txt", "absent", "x"),
        edit("a.txt", "old", "wrong"),
        edit("a.txt", "old", "new"),
        shell("touch b"),
        say("Over."),
    ]);
    project.write("a.txt", "old\n").commit();
    terminal
        .prompt()
        .press("go\x1b[Z")
        .shows("ask> go")
        .press("\r");
    terminal
        .shows("-old\n    +wrong\nAsk mode is on. Run it?")
        .shows("[y] once");
    assert_eq!(project.read("a.txt"), "old\n");
    terminal
        .press("call it new\r")
        .shows("+new\nAsk mode")
        .shows("[y] once")
        .press("y\r");
    terminal
        .shows("touch b\nAsk mode")
        .shows("[y] once")
        .press("n\r")
        .shows("Over.")
        .quit();
    assert_eq!(server.requests()[2].last(), "call it new");
    assert!(project.read("a.txt") == "new\n" && !project.has("b"));
    assert_eq!(terminal.text().matches("+new").count(), 1);
    Terminal::start(project.agent(&["resume"]))
        .shows("Mode: ask.")
        .quit();
}

#[test]
fn a_rerun_leaves_out_what_was_refused() {
    let project = project();
    project.write("a", "").commit();
    let server = Server::playing([shell("touch b"), shell("ls"), say("Over.")]);
    chat(&project, &server, &["--mode", "ask"], "go\n").exits(0);
    project.run(&["log", "rerun"]).exits(0);
    project
        .run_on(&server, &["exec", "-p", "go", "--mode", "plan"])
        .exits(2)
        .says("needs a conversation");
}

#[test]
fn the_mode_changes_during_a_turn_and_claude_codes_default_holds() {
    let project = project();
    project.write(
        ".claude/settings.json",
        r#"{"permissions": {"defaultMode": "plan"}}"#,
    );
    let wait = shell("until ls | grep -qx go; do sleep 0.01; done");
    let server = Server::playing([wait, write("a", "x"), say("Over.")]);
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal
        .shows("Mode: plan.")
        .enter("go")
        .shows("shell until");
    terminal.press("\x1b[Z").shows("Mode: auto.");
    project.write("go", "");
    terminal
        .shows("Over.")
        .enter("/mode ASK")
        .shows("Mode: ask.");
    terminal
        .enter("/mode fast")
        .shows("expected auto, ask or plan")
        .quit();
    assert!(project.has("a"));
}

#[test]
fn the_model_asks_the_user() {
    let ask = || {
        call(
            "ask_user",
            json!({"question": "Which store?", "choices": ["SQLite", "Redis"]}),
        )
    };
    let (project, server, mut terminal) = repl(vec![
        ask(),
        ask(),
        say("Over."),
        ask(),
        say("Alone."),
        done(),
    ]);
    terminal
        .enter("go")
        .shows("Which store?\n  1. SQLite\n  2. Redis")
        .shows("A number")
        .press("2\r");
    terminal
        .shows("> Redis")
        .shows("A number")
        .press("neither\r")
        .shows("Over.")
        .quit();
    holds(server.requests()[1].last(), "The user says: Redis");
    holds(server.requests()[2].last(), "The user says: neither");
    chat(&project, &server, &[], "go\n").exits(0);
    holds(server.last().last(), "No answer was given");
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    assert!(!server.last().has("ask_user"));
}

#[test]
fn a_destructive_mcp_tool_is_asked_about_unless_its_server_is_trusted() {
    let project = project();
    add_servers(&project, mcp_server(false));
    holds(
        &results(&project, vec![mcp("wipe")])[0],
        "destructive, and nobody is there",
    );
    let server = Server::playing([mcp("wipe"), say("Over.")]);
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal
        .enter("go")
        .shows(r#"{"text":"it ran"}"#)
        .shows("[y] once")
        .press("y\r");
    terminal.shows("Over.").quit();
    holds(server.last().last(), "IT RAN");
    add_servers(&project, mcp_server(true));
    assert_eq!(results(&project, vec![mcp("wipe")]), ["IT RAN"]);
}
