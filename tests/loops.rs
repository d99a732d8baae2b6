//! Models that go round in circles, and replies that never end.

use crate::support::*;

fn cycling(answers: Vec<Answer>) -> Server {
    Server::playing(answers.into_iter().cycle().take(100))
}

#[test]
fn the_same_call_gets_one_nudge_and_then_stops_every_front_end() {
    let project = project();
    project.write("a", "1\n").write("plan.md", plan_of(2));
    for front_end in [
        &["exec", "-p", "go", "--tries", "1"][..],
        &["exec", "plan.md", "--tries", "1"],
        &[],
    ] {
        let server = cycling(vec![edit("a", "absent", "x")]);
        chat(&project, &server, front_end, "go\n")
            .exits(3)
            .says("loop guard: the model made the same calls");
        assert_eq!(server.count(), 6);
        holds(server.requests()[3].last(), "the same calls three times");
        assert_eq!(server.last().raw.matches("three times").count(), 1);
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn a_cycle_is_stopped_although_it_changes_files_and_its_tests_vary_in_time() {
    let project = project();
    project.write("a", "1\n");
    let test = call(
        "test",
        json!({"command": "echo \"1 failed in 0.$(od -An -N2 -tu2 /dev/urandom | tr -d ' ')s\"; exit 1"}),
    );
    let server = cycling(vec![
        edit("a", "1", "2"),
        test.clone(),
        edit("a", "2", "1"),
        test,
    ]);
    project
        .run_on(&server, &["exec", "-p", "go", "--tries", "1"])
        .exits(3);
    assert!(server.count() <= 20, "{}", server.count());
    project
        .run_on(&Server::playing([done()]), &["resume"])
        .exits(0);
}

#[test]
fn polling_whose_output_changes_is_no_loop() {
    let poll = shell("echo >> ticks; echo \"up for $(wc -l < ticks) s\"");
    let server = Server::playing(vec![poll; 12].into_iter().chain([done()]));
    project().run_on(&server, &["exec", "-p", "go"]).exits(0);
    assert!(!server.last().has("three times"));
}

#[test]
fn the_users_next_message_goes_on_after_a_loop() {
    let server = Server::playing(
        vec![read("missing"); 7]
            .into_iter()
            .chain([say("It is not there.")]),
    );
    chat(&project(), &server, &[], "go\ntry once more\n").says("It is not there.");
}

#[test]
fn a_task_subagent_that_loops_ends_alone() {
    let looping = vec![read("missing"); 6];
    let server = Server::playing(
        [call("task", json!({"prompt": "Look"}))]
            .into_iter()
            .chain(looping)
            .chain([done()]),
    );
    project().run_on(&server, &["exec", "-p", "go"]).exits(0);
    holds(server.last().last(), "It was stopped: loop guard");
}

fn for_ever(events: &[Value]) -> Answer {
    Answer::Endless(
        events
            .iter()
            .map(|event| format!("data: {event}\n\n"))
            .collect(),
    )
}

#[test]
fn a_reply_without_end_is_cut_off_paid_for_and_asked_again() {
    let words = "and so on ".repeat(100);
    let block = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}});
    for (api, events) in [
        (
            "chat",
            vec![json!({"choices": [{"delta": {"content": words}}]})],
        ),
        (
            "chat",
            vec![json!({"choices": [{"delta": {"reasoning_content": words}}]})],
        ),
        (
            "responses",
            vec![json!({"type": "response.function_call_arguments.delta", "delta": words})],
        ),
        (
            "messages",
            vec![
                block,
                json!({"type": "content_block_delta", "index": 0, "delta": {"text": words}}),
            ],
        ),
    ] {
        let server = cycling(vec![for_ever(&events)]);
        let flags = [
            "exec", "-p", "go", "--api", api, "--window", "8000", "--json",
        ];
        let ran = project().run_on(&server, &flags).exits(3).says("cut off");
        assert_eq!((server.count(), server.refusals()), (3, vec![]));
        assert!(ran.json()["spend"]["output"].as_u64().unwrap() > 3 * 8_000);
    }
}

#[test]
fn keep_alives_alone_do_not_hold_a_run_for_ever() {
    for (api, keep_alive) in [
        ("chat", Answer::Endless(": still here\n\n".into())),
        (
            "chat",
            for_ever(&[json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]})]),
        ),
        ("messages", for_ever(&[json!({"type": "ping"})])),
    ] {
        let server = cycling(vec![keep_alive]);
        let flags = ["exec", "-p", "go", "--api", api, "--stall", "0.5s"];
        project()
            .run_on(&server, &flags)
            .exits(1)
            .says("only keep-alives");
        assert!(server.count() <= 3);
    }
}

#[test]
fn a_new_number_for_a_job_or_a_subagent_is_no_new_result() {
    let job = call(
        "shell",
        json!({"command": "exit 7", "background": true, "timeout_s": 30}),
    );
    for answers in [
        vec![job],
        vec![call("task", json!({"prompt": "Look"})), say("Nothing.")],
    ] {
        project()
            .run_on(&cycling(answers), &["exec", "-p", "go"])
            .exits(3)
            .says("loop guard");
    }
}
