//! A phase that keeps failing, or is stuck, gets another try in a fresh conversation.

use crate::support::*;

const PLAN: &str =
    "## Phase 1: One\nFirst.\n\n## Phase 2: Two\n\nVerify: `cat state; grep -q good state`\n";

fn with_plan() -> Project {
    let project = project();
    project
        .write("plan.md", PLAN)
        .write("state", "start\n")
        .commit();
    project
}

/// The first phase, and a first try at the second that fails.
fn failing(then: impl IntoIterator<Item = Answer>) -> Server {
    let first = [shell("echo kept > one"), done()];
    let second = [
        shell("echo poor > state; touch junk"),
        done(),
        shell("echo worse > state"),
        done(),
        done(),
    ];
    Server::playing(Vec::from_iter(first.into_iter().chain(second).chain(then)))
}

fn start_over() -> Answer {
    call("start_over", json!({"reason": "It is a mess."}))
}

#[test]
fn the_next_try_has_the_stronger_model_and_is_told_what_was_changed_and_how_it_failed() {
    let project = with_plan();
    let server = failing([shell("echo good > state"), done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--retry-model", "dear"])
        .exits(0);
    let requests = server.requests();
    for text in ["\"dear\"", "poor", "-start", "+worse", "start_over"] {
        assert!(requests[7].raw.contains(text), "{text}");
    }
    assert!(!requests[6].raw.contains("\"dear\"") && !requests[6].raw.contains("start_over"));
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn the_tries_are_counted() {
    let server = Server::start(Rules::default(), |_| done());
    let task = ["exec", "-p", "go", "--verify", "false", "--tries", "3"];
    project().run_on(&server, &task).exits(1);
    assert_eq!(server.requests().len(), 9);
}

#[test]
fn to_start_over_puts_back_that_phase_alone() {
    let project = with_plan();
    let fix = shell("cat one state; ls; echo good > state");
    let server = failing([start_over(), start_over(), fix, done()]);
    let ran = project
        .run_on(&server, &["exec", "plan.md", "--json"])
        .exits(0);
    holds(server.last().last(), "kept\nstart\none\nplan.md\nstate");
    assert_eq!(ran.json()["phases"][1]["changed"], json!(["state"]));
    project.run(&["log", "verify"]).exits(0);
    project.run(&["log", "rerun"]).exits(0);
    project.run(&["undo"]).exits(0);
    assert_eq!(project.sh("cat one state"), "kept\nstart\n");
}

#[test]
fn a_kill_after_starting_over_loses_nothing() {
    let project = with_plan();
    let server = failing([
        start_over(),
        shell("echo good > state"),
        shell("sleep 72.1"),
        done(),
    ]);
    let mut child = project
        .agent_on(&server, &["exec", "plan.md", "--commit"])
        .spawn()
        .unwrap();
    until("it waits", || is_sleeping("72.1"));
    child.kill().and_then(|()| child.wait()).unwrap();
    project.run(&["resume"]).exits(0);
    assert_eq!(
        project.sh("git status -s; git ls-files; git show HEAD:state"),
        "one\nplan.md\nstate\ngood\n"
    );
}

#[test]
fn a_loop_earns_another_try() {
    let server = Server::start(Rules::default(), |request| {
        if request.has("loop guard") {
            done()
        } else {
            read("state")
        }
    });
    with_plan().run_on(&server, &["exec", "-p", "go"]).exits(0);
}

#[test]
fn a_constrained_model_starts_over_and_is_sampled() {
    let reply = |name, arguments| {
        say(&json!({"thought": "", "name": name, "arguments": arguments}).to_string())
    };
    let check = "grep -q good state";
    let attempt = |word: &str| {
        let change = json!({"command": format!("echo {word} >> state")});
        [
            reply("shell", change),
            reply("test", json!({"command": check})),
        ]
    };
    let script = ["a", "b", "c", "d", "e", "f", "good"]
        .into_iter()
        .flat_map(attempt);
    let finish = reply("finish", json!({"status": "DONE", "summary": "Done."}));
    let server = Server::playing(Vec::from_iter(script.chain([finish])));
    let project = with_plan();
    let task = [
        "exec",
        "-p",
        "go",
        "--verify",
        check,
        "--tool-calls",
        "constrained",
    ];
    project.run_on(&server, &task).exits(0);
    assert_eq!(project.read("state"), "start\ngood\n");
    holds(&server.requests()[11].raw, "\"temperature\":0,");
    holds(&server.requests()[12].raw, "\"temperature\":0.8,\"seed\":1");
}
