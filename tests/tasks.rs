//! Several `task` calls in one reply.

use std::{process::Stdio, time::Duration};

use crate::support::*;

const TOPICS: [&str; 3] = ["apples", "pears", "plums"];

fn three_tasks() -> Answer {
    TOPICS.iter().fold(say(""), |reply, topic| {
        reply.and("task", json!({"prompt": format!("Count the {topic}.")}))
    })
}

/// The topic of a subagent's request.
fn topic_of(request: &Request) -> Option<&'static str> {
    let is_asked = |topic: &&str| {
        request
            .blocks
            .iter()
            .any(|block| block.text.ends_with(&format!("Count the {topic}.")))
    };
    TOPICS.into_iter().find(is_asked)
}

/// Each subagent runs `command` with its topic as `$0`, and then reports.
fn model(request: &Request, command: &str) -> Answer {
    match (topic_of(request), request.results().len()) {
        (None, 0) => three_tasks(),
        (None, _) => done(),
        (Some(topic), 0) => shell(&format!("sh -c '{command}' {topic}")),
        (Some(topic), _) => finish("DONE", &format!("Many {topic}.")),
    }
}

#[test]
fn they_run_side_by_side_and_the_logs_do_not_depend_on_which_ends_first() {
    let run = |order: [&'static str; 3]| {
        let project = project();
        let server = Server::start(Rules::default(), |request| {
            model(request, "until [ -e ../outside/$0 ]; do sleep 0.01; done")
        });
        let mut child = project
            .agent_on(&server, &["exec", "-p", "go", "--run-dir", "../run"])
            .stderr(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // None can end before it is let go, so in turn they would never all have been asked.
        until("all three are asked", || server.count() == 4);
        for (ended, topic) in order.iter().enumerate() {
            project.write(project.outside.join(topic), "");
            until("it ends", || {
                logs_of(&project.base.join("run"))
                    .matches("{\"closed\"")
                    .count()
                    > ended
            });
        }
        assert!(child.wait().unwrap().success());
        project.run(&["log", "verify"]).exits(0);
        for (result, topic) in server.last().results().iter().zip(TOPICS) {
            holds(result, &format!("Many {topic}."));
        }
        logs_of(&project.last_run())
    };
    assert!(run(TOPICS) == run(["plums", "apples", "pears"]));
}

#[test]
fn every_result_has_its_own_id_and_a_call_before_it() {
    let server = Server::start(Rules::default(), |request| model(request, "echo $0"));
    let project = project();
    let printed = project
        .run_on(&server, &["exec", "-p", "go", "--json"])
        .exits(0)
        .out;
    let events: Vec<Value> = printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let mut ids = Vec::new();
    for (at, result) in events
        .iter()
        .enumerate()
        .filter(|(_, event)| event["event"] == "result")
    {
        assert!(!ids.contains(&&result["id"]), "{result}");
        ids.push(&result["id"]);
        if let Some(topic) = TOPICS
            .iter()
            .find(|topic| result["text"] == format!("{topic}\n"))
        {
            assert!(
                events[..at]
                    .iter()
                    .any(|call| call["event"] == "call" && call["id"] == result["id"])
            );
            assert_eq!(
                project
                    .read(
                        project
                            .last_run()
                            .join(format!("outputs/r{}.txt", result["id"]))
                    )
                    .trim(),
                *topic
            );
        }
    }
    assert_eq!(ids.len(), 10);
    let started = events.iter().filter(|event| event["event"] == "started");
    assert_eq!(
        Vec::from_iter(started.map(|event| &event["conversation"])),
        ["1", "1.1", "1.2", "1.3"]
    );
}

#[test]
fn after_a_kill_only_those_that_had_not_ended_go_on() {
    let mut hangs = true;
    let server = Server::start(Rules::default(), move |request| {
        let answer = model(request, "echo $0");
        if topic_of(request) == Some("pears") && std::mem::take(&mut hangs) {
            return Answer::Late(Duration::from_secs(600), answer.into());
        }
        answer
    });
    let project = project();
    let mut child = project
        .agent_on(&server, &["exec", "-p", "go", "--run-dir", "../run"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until("two have ended", || {
        logs_of(&project.base.join("run"))
            .matches("{\"closed\"")
            .count()
            == 2
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    let before = server.count();
    project.run(&["resume"]).exits(0);
    let asked = Vec::from_iter(server.requests()[before..].iter().map(topic_of));
    assert_eq!(asked, [Some("pears"), Some("pears"), None]);
    assert!(
        TOPICS
            .iter()
            .all(|topic| server.last().has(&format!("Many {topic}.")))
    );
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn the_step_limit_holds_over_all_of_them() {
    let server = Server::start(Rules::default(), |request| model(request, "echo $0"));
    let project = project();
    project
        .run_on(&server, &["exec", "-p", "go", "--max-steps", "3"])
        .exits(4);
    assert_eq!(server.count(), 3);
    project.run(&["resume", "--max-steps", "9"]).exits(0);
    assert_eq!(server.count(), 8);
}

#[test]
fn the_failure_of_one_is_not_hidden_by_the_limit_of_another() {
    let server = Server::start(Rules::default(), |request| match topic_of(request) {
        None => three_tasks(),
        Some("plums") => Answer::error(400, "No plums today"),
        Some(_) => shell(&format!("echo {}", request.results().len())),
    });
    project()
        .run_on(&server, &["exec", "-p", "go", "--max-steps", "8"])
        .exits(1)
        .says("\"Count the plums.\" failed: HTTP 400: No plums today");
}

#[test]
fn a_subagent_is_told_that_its_writes_do_not_last() {
    for sandbox in ["workspace", "off"] {
        let server = Server::playing([call("task", json!({"prompt": "Look."})), done(), done()]);
        let flags = ["exec", "-p", "go", "--sandbox", sandbox];
        project().run_on(&server, &flags).exits(0);
        let requests = server.requests();
        let words = "nothing that you write in the workspace lasts";
        assert!(!requests[0].has(words) && requests[1].has(words));
        assert!(!requests[1].has("outside the workspace and $TMPDIR"));
    }
}

#[test]
fn a_subagent_that_only_reads_can_keep_a_cache_and_changes_nothing() {
    let project = project();
    project.write("a", "kept").commit();
    let lint = "cache=${RUFF_CACHE_DIR:?}; mkdir $cache && echo by a variable; mkdir .cache && echo in place; echo x > a; rm -r .git";
    let server = Server::playing([
        call("task", json!({"prompt": "Lint it."})),
        shell(lint),
        done(),
        done(),
    ]);
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    let requests = server.requests();
    holds(requests[2].last(), "by a variable");
    assert_eq!(requests[2].last().contains("in place"), has_namespaces());
    assert_eq!(project.sh("cat a; git status --short --ignored"), "kept");
}
