//! A run outlasts its provider's limits, and says how it stands.

use rustix::process::Signal;

use crate::support::*;

fn status(project: &Project) -> Value {
    let ran = project.run(&["status", "--json"]);
    serde_json::from_str(&ran.out).unwrap_or_default()
}

fn add_notifier(project: &Project) {
    let agent = env!("CARGO_BIN_EXE_agent");
    let script = format!(
        "{{ cat; {agent} -C ../project status; cat .local/state/coppice/runs/*/summary.md; }} >> notified"
    );
    let hook = json!({"type": "command", "command": script});
    let settings = json!({"hooks": {"Notification": [{"hooks": [hook]}]}});
    project.write("../home/.claude/settings.json", settings.to_string());
}

fn models_of(server: &Server) -> Vec<Value> {
    Vec::from_iter(
        server
            .requests()
            .iter()
            .map(|it| it.body()["model"].clone()),
    )
}

#[test]
fn a_limit_beyond_the_patience_stops_at_once_with_the_time_to_come_back() {
    let of_usage = json!({"error": {"type": "usage_limit_reached", "resets_in_seconds": 90_000}});
    for (answer, flags) in [
        (limit("10800"), &["--patience", "70s"][..]),
        (limit("90000"), &[]),
        (Answer::error(429, &of_usage), &[]),
        (Answer::events(std::slice::from_ref(&of_usage)), &[]),
    ] {
        let (project, server) = (project(), Server::playing([answer]));
        project
            .run_on(&server, &[&["exec", "-p", "go"], flags].concat())
            .exits(5)
            .says("the provider is unavailable until 20");
        assert_eq!(server.count(), 1);
        assert_eq!(status(&project)["exit"], 5);
    }
}

#[test]
fn a_long_wait_is_shared_shown_and_notified_once() {
    let project = project();
    add_notifier(&project);
    let plan = plan_of(2).replace("Do work", "Depends on: none\n\nDo work");
    project.write("plan.md", plan).commit();
    let late = Answer::Late(std::time::Duration::from_secs(1), read("plan.md").into());
    let server = Server::playing([late, limit("10800")]);
    let child = start(&project, &server, &["exec", "plan.md", "--jobs", "2"]);
    until("both phases wait", || {
        let status = status(&project);
        let is_asking = |at: usize| status["conversations"][at]["doing"] == "asking the model";
        status["state"] == "waiting"
            && status["spend"]["steps"] == 1
            && is_asking(0)
            && is_asking(1)
    });
    until("the hook has run", || project.has("../home/notified"));
    project
        .run(&["status"])
        .says("waiting until 20")
        .says("Usage limit reached.");
    signal(&child, Signal::INT);
    ending_of(child).exits(130).says("waiting until 20");
    assert_eq!(server.count(), 2);
    assert_eq!(
        project
            .read("../home/notified")
            .matches("provider_wait")
            .count(),
        1
    );
}

#[test]
fn the_end_of_a_run_is_notified_with_its_reason() {
    for (answer, kind, words) in [
        (done(), "agent_completed", "is done"),
        (
            finish("BLOCKED_PREREQ", "Which licence?"),
            "agent_needs_input",
            "Which licence?",
        ),
        (limit("90000"), "agent_completed", "Usage limit"),
        (
            Answer::error(401, "Wrong key"),
            "agent_completed",
            "Wrong key",
        ),
    ] {
        let project = project();
        add_notifier(&project);
        project.run_on(&Server::playing([answer]), &["exec", "-p", "go"]);
        for text in [kind, words, "ended with exit", "## Coppice: "] {
            holds(&project.read("../home/notified"), text);
        }
    }
}

#[test]
fn the_fallback_takes_over_and_the_first_model_is_tried_again_at_the_next_phase() {
    let project = project();
    project.write("plan.md", plan_of(2));
    let server = Server::playing([
        shell("true"),
        Answer::error(503, "down"),
        shell("true"),
        done(),
        done(),
    ]);
    let flags = [
        "exec",
        "plan.md",
        "--fallback-model",
        "spare",
        "--patience",
        "0s",
    ];
    project
        .run_on(&server, &flags)
        .exits(0)
        .says("spare takes over");
    let models = ["scripted", "scripted", "spare", "spare", "scripted"];
    assert_eq!(models_of(&server), models);
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_fallback_of_another_provider_has_its_own_window_and_prices() {
    let spare = Server::playing([done(), done()]);
    let project = project();
    let provider = format!(
        "[providers.spare]\nbase_url = \"{}\"\napi = \"messages\"\nprices = {{ input = 1000, output = 1000, cache_read = 1000, cache_write = 1000 }}\n",
        spare.url
    );
    project
        .write("plan.md", plan_of(2))
        .write(USER_CONFIG, provider);
    let server = Server::playing([limit("10800")]);
    let flags = ["exec", "plan.md", "--fallback-model", "spare/m", "--json"];
    let result = project.run_on(&server, &flags).exits(0).json();
    assert!(result["spend"]["cost"].as_f64().unwrap() > 1.0);
    // The first model has asked to be left alone.
    assert_eq!((server.count(), spare.count()), (1, 2));
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn two_models_that_fail_do_not_take_turns_forever() {
    let server = Server::playing([limit("90000"), limit("99000")]);
    project()
        .run_on(&server, &["exec", "-p", "go", "--fallback-model", "spare"])
        .exits(5);
    assert_eq!(models_of(&server), ["scripted", "spare"]);

    let server = Server::playing([Answer::error(401, "Wrong key")]);
    project()
        .run_on(&server, &["exec", "-p", "go", "--fallback-model", "spare"])
        .exits(1);
    assert_eq!(server.count(), 1);
}

#[test]
fn status_shows_the_work_in_hand_and_tells_a_killed_run_from_a_live_one() {
    let project = project();
    let check = "\nVerify: `true`\n\nVerify: `test -f go || sleep 28.5`\n";
    project.write("plan.md", plan_of(2) + check);
    let server = Server::playing([done(), shell("false"), done()]);
    let mut child = start(&project, &server, &["exec", "plan.md"]);
    let doing = || status(&project)["conversations"][0]["doing"].clone();
    until("the check runs", || {
        doing() == "checking test -f go || sleep 28.5"
    });
    project
        .run(&["status"])
        .says(": running")
        .says("Work 1 [DONE, unchecked]")
        .says("Work 2 [under way]")
        .says("shell false · failed")
        .says("check: true")
        .says("3 steps");
    holds(
        &project.read(project.last_run().join("summary.md")),
        "Work 1: DONE",
    );
    child.kill().and_then(|()| child.wait()).unwrap();
    until("it is dead", || status(&project)["state"] == "ended");
    project.run(&["status", "--follow"]).says("killed");

    project.write("go", "");
    project.run_on(&server, &["resume"]).exits(0);
    project.run(&["status"]).says("ended with exit 0: done");
}

#[test]
fn phases_side_by_side_have_a_live_line_each() {
    let project = project();
    let plan = plan_of(2).replace("Do work", "Depends on: none\n\nDo work");
    project.write("plan.md", plan).commit();
    let server = Server::playing([shell("sleep 27.5"), shell("sleep 27.5")]);
    let command = project.agent_on(&server, &["exec", "plan.md", "--jobs", "2"]);
    let terminal = coppice_testkit::Terminal::start(command);
    until("both lines are shown", || {
        let text = terminal.text();
        text.contains("Work 1: shell sleep") && text.contains("Work 2: shell sleep")
    });
}

#[test]
fn a_fallback_that_cannot_work_does_not_end_a_run_that_can_wait() {
    let server = Server::playing([limit("10800"), Answer::error(404, "No such model")]);
    let project = project();
    let child = start(
        &project,
        &server,
        &["exec", "-p", "go", "--fallback-model", "spare"],
    );
    until("it waits", || status(&project)["state"] == "waiting");
    signal(&child, Signal::INT);
    ending_of(child).exits(130).says("No such model");
    assert_eq!(models_of(&server), ["scripted", "spare"]);
}
