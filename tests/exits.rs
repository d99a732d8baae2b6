//! Every way that a run can end, with standard input closed and with it an open, silent pipe.

use std::{os::unix::process::CommandExt, process::Stdio, time::Duration};

use rustix::process::Signal;

use crate::support::*;

#[track_caller]
fn ends(flags: &[&str], script: &[Answer], signal_to_send: Option<Signal>, code: i32, says: &str) {
    for is_open in [false, true] {
        let project = project();
        let server = Server::playing(script.to_vec());
        let mut command = project
            .write("plan.md", plan_of(2))
            .agent_on(&server, &[&["exec"], flags].concat());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _input = child.stdin.take().filter(|_| is_open);
        if let Some(kind) = signal_to_send {
            until("a request is under way", || server.count() == 1);
            signal(&child, kind);
        }
        Ran::from(child.wait_with_output().unwrap())
            .exits(code)
            .says(says);
        if signal_to_send.is_some() {
            project.run(&["resume"]).exits(0);
        }
    }
}

fn never() -> Answer {
    Answer::Late(Duration::from_secs(3_600), done().into())
}

#[test]
fn done_is_0() {
    ends(&["-p", "go"], &[say("The answer.")], None, 0, "The answer.");
    ends(&["plan.md"], &[done(), done()], None, 0, "DONE");
}

#[test]
fn a_failure_is_1() {
    ends(
        &["-p", "go"],
        &[Answer::error(401, "bad key")],
        None,
        1,
        "HTTP 401: bad key",
    );
    ends(
        &["-p", "go", "--verify", "false", "--tries", "1"],
        &[say("a"), say("b"), say("c")],
        None,
        1,
        "failed 3 times",
    );
    ends(
        &["-p", "go", "--run-dir", "plan.md/run"],
        &[],
        None,
        1,
        "Not a directory",
    );
}

#[test]
fn wrong_usage_is_2() {
    ends(&["missing.md"], &[], None, 2, "missing.md: No such file");
    ends(&["-p", " "], &[], None, 2, "the task is empty");
    ends(
        &["-p", "go", "--max-cost", "1"],
        &[],
        None,
        2,
        "price of scripted is unknown",
    );
    ends(
        &["-p", "go", "--policy", "best"],
        &[],
        None,
        2,
        "cached, eager or off",
    );
    ends(
        &["-p", "go", "--run-dir", "."],
        &[],
        None,
        2,
        "is not empty",
    );
    project()
        .run(&["exec", "-p", "go"])
        .exits(2)
        .says("--model PROVIDER/NAME");
    project()
        .run(&["exec", "-p", "go", "--model", "openai/gpt-5"])
        .exits(2)
        .says("set OPENAI_API_KEY");
}

#[test]
fn needing_a_person_is_3() {
    ends(
        &["plan.md"],
        &[finish("BLOCKED_PREREQ", "Log in first.")],
        None,
        3,
        "Log in first.",
    );
    ends(
        &["plan.md"],
        &[finish("PARTIAL_RESUMABLE", "x")],
        None,
        3,
        "loop guard",
    );
}

#[test]
fn a_cut_reply_an_empty_reply_and_a_denial_are_never_a_silent_0() {
    ends(&["-p", "go"], &[say(""), say("")], None, 3, "no progress");
    ends(
        &["-p", "go"],
        &vec![say("Half").cut_short(); 3],
        None,
        3,
        "cut off at the output limit",
    );
    ends(
        &["-p", "go"],
        &[write("../outside/x", ""), say("Done.")],
        None,
        3,
        "The sandbox denied writing",
    );
    ends(
        &["-p", "go"],
        &[write("../outside/x", ""), done()],
        None,
        0,
        "denied by the sandbox: writing",
    );
    let project = project();
    let server = Server::playing([write("half", "x").cut_short(), done()]);
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    assert!(!project.has("half") && server.last().has("no call in it was run"));
}

#[test]
fn a_limit_is_4_and_adds_up_across_subagents() {
    ends(
        &["plan.md", "--max-steps", "2"],
        &[done(), shell("true")],
        None,
        4,
        "limit of 2 steps",
    );
    ends(
        &["plan.md", "--max-cost", "2", "--prices", "1000,1000"],
        &[done(), shell("true")],
        None,
        4,
        "--max-cost",
    );
    ends(
        &["-p", "go", "--max-time", "0.2s"],
        &[never()],
        None,
        4,
        "--max-time",
    );
    ends(
        &["-p", &"word ".repeat(3_000), "--window", "2000"],
        &[],
        None,
        4,
        "what cannot be pruned: the task",
    );
}

#[test]
fn a_signal_is_130_or_143_and_can_be_resumed() {
    ends(
        &["-p", "go"],
        &[never(), done()],
        Some(Signal::INT),
        130,
        "interrupted",
    );
    ends(
        &["-p", "go"],
        &[never(), done()],
        Some(Signal::TERM),
        143,
        "terminated",
    );
}

#[test]
#[allow(unsafe_code)]
fn a_hangup_ends_a_run_cleanly_unless_it_is_under_nohup() {
    for (wrapper, code) in [("env", 129), ("nohup", 0)] {
        let project = project();
        let wait = shell("touch started; until [ -e go ]; do sleep 0.02; done");
        let server = Server::playing([wait, done()]);
        let agent = project.agent_on(&server, &["exec", "-p", "go", "--json"]);
        let mut command = project.command(wrapper);
        // The tests may themselves run under `nohup`, and a child inherits an ignored signal.
        // SAFETY: `signal` is safe to call between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            });
        }
        let child = command
            .arg(agent.get_program())
            .args(agent.get_args())
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        until("the command runs", || project.has("started"));
        signal(&child, rustix::process::Signal::HUP);
        if code == 0 {
            project.write("go", "");
        }
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        holds(
            &String::from_utf8_lossy(&output.stdout),
            "\"event\":\"finished\"",
        );
        project.run(&["undo"]).exits(0);
        assert!(!project.has("started"));
    }
}

#[test]
fn a_command_of_several_lines_is_marked_as_cut() {
    let server = Server::playing([shell("ls\nrm -f a\nrm -f b"), done()]);
    project()
        .run_on(&server, &["exec", "-p", "go"])
        .exits(0)
        .says("shell ls … (2 more lines)");
}
