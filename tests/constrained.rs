//! A model whose calls the server has to force.

use crate::support::*;

const LOCAL: [&str; 2] = ["--model", "llamacpp/small"];

/// A reply as a server generates it under the schema.
fn forced(name: &str, arguments: Value) -> Answer {
    say(&json!({"thought": "A private thought.", "name": name, "arguments": arguments}).to_string())
}

fn forced_done() -> Answer {
    forced(
        "finish",
        json!({"status": "DONE", "summary": "It is done."}),
    )
}

/// The tools that a request allows, each with the schemas of its arguments.
fn allowed(request: &Request) -> serde_json::Map<String, Value> {
    let body = request.body();
    let choices = body["response_format"]["json_schema"]["schema"]["anyOf"]
        .as_array()
        .into_iter()
        .flatten();
    let choices = choices.map(|choice| &choice["properties"]);
    choices
        .map(|it| {
            (
                it["name"]["const"].as_str().unwrap().into(),
                it["arguments"]["properties"].clone(),
            )
        })
        .collect()
}

#[test]
fn a_call_written_as_text_switches_the_rest_of_the_run() {
    let project = project();
    project.write("plan.md", plan_of(2));
    let make = forced("write_file", json!({"path": "b", "content": "x"}));
    let server = Server::playing([
        shell("true"),
        say("[write_file b]"),
        make,
        forced_done(),
        forced_done(),
    ]);
    let first = [
        &["exec", "plan.md", "--json", "--max-steps", "3"],
        &LOCAL[..],
    ]
    .concat();
    project
        .run_on(&server, &first)
        .exits(4)
        .says(r#"{"event":"constrained","reason":"The model wrote a tool call"#);
    project.run(&["resume"]).exits(0);
    assert_eq!(project.read("b"), "x");
    let requests = server.requests();
    lacks(&requests[1].raw, "response_format");
    for (request, number) in requests.iter().zip(1..).skip(2) {
        assert!(request.body()["tools"].is_null() && allowed(request).contains_key("finish"));
        assert_eq!(request.body()["temperature"], 0);
        assert!(!request.has("[write_file b]") && !request.has("A private thought."));
        assert_eq!(
            project
                .run(&["log", "show", "--request", &number.to_string()])
                .out,
            request.raw
        );
    }
    assert!(requests[3].has(r#"{"name": "shell", "arguments": {"command":"true"}}"#));
    project.run(&["log", "verify"]).exits(0);
    project
        .run(&["log", "show"])
        .says("constrained to valid calls");
}

#[test]
fn only_a_model_that_shows_the_need_is_switched() {
    let no_tools = Answer::error(
        400,
        json!({"error": {"message": "small does not support tools"}}),
    );
    for (flags, script, is_switched) in [
        (&[][..], vec![say("Change line 2."), forced_done()], true),
        (&[], vec![no_tools, forced_done()], true),
        (&["--tool-calls", "constrained"], vec![forced_done()], true),
        (&[], vec![shell("true"), say("Nothing to do.")], false),
        (
            &["--tool-calls", "native"],
            vec![say("[shell ls]"), done()],
            false,
        ),
        (
            &["--api", "messages"],
            vec![say("[shell ls]"), done()],
            false,
        ),
    ] {
        let length = script.len();
        let server = Server::playing(script);
        project()
            .run_on(
                &server,
                &[&["exec", "-p", "go"], &LOCAL[..], flags].concat(),
            )
            .exits(0);
        assert_eq!(
            (server.count(), !allowed(&server.last()).is_empty()),
            (length, is_switched),
            "{flags:?}"
        );
    }
}

#[test]
fn a_server_that_ignores_the_constraint_does_not_end_as_done() {
    let server = Server::playing(vec![say("[shell ls]"); 9]);
    project()
        .run_on(&server, &[&["exec", "-p", "go"], &LOCAL[..]].concat())
        .exits(3)
        .says("as text");
}

#[test]
fn each_request_allows_only_the_calls_that_can_help() {
    let project = project();
    project
        .write("a.sh", "a=1\nb=0\nc=2\nb=0\n")
        .write("test.sh", ". ./a.sh; echo got $b; [ $b = 3 ]")
        .write("other", "");
    let change =
        |old: &str, new: &str| forced("edit_file", json!({"path": "a.sh", "old": old, "new": new}));
    let look = || forced("shell", json!({"command": "ls"}));
    let test = forced("test", json!({"command": "sh test.sh"}));
    let server = Server::playing([
        look(),
        look(),
        change("b = 0", "b=3"),
        change("c=2\nb=0", "b=3"),
        test,
        forced_done(),
    ]);
    let flags = [
        "exec",
        "-p",
        "test.sh fails; fix `a.sh`.",
        "--verify",
        "sh test.sh",
        "--tool-calls",
        "constrained",
    ];
    project
        .run_on(&server, &flags)
        .exits(0)
        .says("Changed files: a.sh");

    let requests = server.requests();
    let tools: Vec<_> = requests.iter().map(allowed).collect();
    assert!(requests[0].has("a=1\nb=0") && requests[0].has("got 0") && !requests[0].has("other"));
    assert_eq!(
        tools[0].keys().collect::<Vec<_>>(),
        ["read_file", "edit_file", "write_file", "shell", "finish"]
    );
    assert_eq!(tools[0]["edit_file"]["path"]["enum"], json!(["a.sh"]));
    assert!(
        tools[1].contains_key("shell")
            && !tools[2].contains_key("shell")
            && tools[3].contains_key("shell")
    );
    assert_eq!(
        tools[3]["edit_file"]["old"]["enum"],
        json!(["a=1", "a=1\nb=0", "c=2", "c=2\nb=0"])
    );
    assert_eq!(tools[4]["edit_file"]["old"], json!({"type": "string"}));
    assert_eq!(tools[4]["test"]["command"]["enum"], json!(["sh test.sh"]));
    holds(requests[4].last(), "It now reads:\na=1\nb=0\nb=3");
    holds(requests[5].last(), "call finish");
}

#[test]
fn the_repl_gets_answers_as_text_and_another_model_gets_its_tools_back() {
    let server = Server::playing([
        say("Hello."),
        say("[shell ls]"),
        forced("answer", json!({"text": "It is empty."})),
        say("Bye."),
    ]);
    let ran = chat(
        &project(),
        &server,
        &LOCAL,
        "hi\nlook\n/model llamacpp/large\nthanks\n",
    )
    .exits(0)
    .says("It is empty.");
    lacks(&ran.out, "thought");
    let requests = server.requests();
    assert!(allowed(&requests[1]).is_empty() && allowed(&requests[2]).contains_key("answer"));
    assert_eq!(requests[3].body()["tools"], requests[0].body()["tools"]);
    assert_eq!(requests[3].blocks[1], requests[0].blocks[1]);
}

#[test]
fn doctor_says_when_calls_work_only_under_a_constraint() {
    let server = Server::playing([say("ls"), forced("ls", json!({})), forced("ls", json!({}))]);
    project()
        .run_on(&server, &[&["doctor"], &LOCAL[..]].concat())
        .exits(0)
        .says("works when constrained");
}

#[test]
fn a_task_that_names_no_source_gets_a_listing_and_cannot_start_by_editing_its_test() {
    let project = project();
    let server = Server::playing([forced_done()]);
    project.write("a.sh", "").write("test.sh", "false");
    project.run_on(
        &server,
        &[
            "exec",
            "-p",
            "test.sh fails.",
            "--verify",
            "sh test.sh",
            "--tool-calls",
            "constrained",
        ],
    );
    let first = &server.requests()[0];
    assert!(first.has("a.sh\ntest.sh") && !allowed(first).contains_key("edit_file"));
}

#[test]
fn a_later_run_does_not_try_native_calls_again() {
    let server = Server::start(Rules::default(), move |request| {
        if request.raw.contains("json_schema") {
            forced_done()
        } else {
            say("I would fix it.")
        }
    });
    let project = project();
    let requests = |flags: &[&str]| {
        let before = server.requests().len();
        project
            .run_on(
                &server,
                &[&["exec", "-p", "go"], &LOCAL[..], flags].concat(),
            )
            .exits(0);
        server.requests().len() - before
    };
    // That may have been the answer to a question.
    assert_eq!(requests(&[]), 2);
    assert_eq!(requests(&["--verify", "true"]), 2);
    assert_eq!(requests(&[]), 1);
    assert_eq!(requests(&["--model", "llamacpp/another"]), 2);
    assert_eq!(requests(&["--tool-calls", "auto"]), 2);
    assert_eq!(requests(&[]), 2);
}
