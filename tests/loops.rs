//! Models that go round in circles, and replies that never end.

use crate::support::*;

fn cycling(answers: Vec<Answer>) -> Server {
    Server::playing(answers.into_iter().cycle().take(100))
}

#[test]
fn the_same_call_gets_one_nudge_and_then_stops_every_front_end() {
    let project = project();
    project.write("a", "1\n").write("plan.md", plan_of(2));
    for front_end in [&["exec", "-p", "go"][..], &["exec", "plan.md"], &[]] {
        let server = cycling(vec![edit("a", "absent", "x")]);
        chat(&project, &server, front_end, "go\n").exits(3).says("loop guard: the model made the same calls");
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
    let test =
        call("test", json!({"command": "echo \"1 failed in 0.$(od -An -N2 -tu2 /dev/urandom | tr -d ' ')s\"; exit 1"}));
    let server = cycling(vec![edit("a", "1", "2"), test.clone(), edit("a", "2", "1"), test]);
    project.run_on(&server, &["exec", "-p", "go"]).exits(3);
    assert!(server.count() <= 20, "{}", server.count());
    project.run_on(&Server::playing([done()]), &["resume"]).exits(0);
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
    let server = Server::playing(vec![read("missing"); 7].into_iter().chain([say("It is not there.")]));
    chat(&project(), &server, &[], "go\ntry once more\n").says("It is not there.");
}

#[test]
fn a_task_subagent_that_loops_ends_alone() {
    let looping = vec![read("missing"); 6];
    let server = Server::playing([call("task", json!({"prompt": "Look"}))].into_iter().chain(looping).chain([done()]));
    project().run_on(&server, &["exec", "-p", "go"]).exits(0);
    holds(server.last().last(), "It was stopped: loop guard");
}
