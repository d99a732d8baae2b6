//! What makes a check pass, and what is said when the check itself was changed.

use crate::support::*;

#[test]
fn the_exit_status_decides_and_a_pipe_hides_no_failure() {
    let project = project();
    project
        .write("bad_test.sh", "echo 'all is well'; exit 1")
        .write("tool", "echo usage; exit 2");
    project.write(
        "good_test.sh",
        "echo 'ok 1 - locks after 3 failed logins'; echo 'FAIL is a word'; echo 1..1",
    );
    project
        .write("long_test.sh", "seq 1000000\n")
        .write("long_test.py", "for n in range(100000): print(n)")
        .write("late_test.sh", "seq 1000000; exit 1");
    for (check, code) in [
        ("sh good_test.sh", 0),
        ("sh good_test.sh | tail -3", 0),
        ("sh bad_test.sh | tail -3", 1),
        ("sh bad_test.sh | grep well", 1),
        ("! grep -q absent tool && sh bad_test.sh | tail -3", 1),
        ("sh long_test.sh | grep -q 7", 0),
        (
            "test -f long_test.sh && cat long_test.sh /dev/zero | head -1",
            0,
        ),
        ("python3 long_test.py | head -3", 0),
        ("echo é; sh long_test.sh |& head -1 | grep -q 2", 1),
        ("sh late_test.sh | head -1", 1),
        ("sh late_test.sh | grep -q 7", 1),
        ("seq 1000000 | head -1\nsh tool | head -1", 1),
        ("echo '| grep -q x' && sh tool | cat", 1),
        ("cat <<END\na\n! b | c\nEND\nsh tool | grep -q usage", 0),
        ("sh tool |\n  grep -q usage\nsh tool | cat", 1),
        (
            "ls tool *.sh | while read f; do grep -q echo $f || exit 1; done\nsh good_test.sh | tail -1",
            1,
        ),
        (
            "test \"$(type -t grep head)\" = \"$(printf 'file\\nfile')\"\nsh good_test.sh | head",
            0,
        ),
        ("sh tool | grep usage", 1),
        ("sh tool | head -1", 1),
        ("sh tool | grep -v noise", 1),
        ("sh tool | grep -q usage", 0),
        ("! sh tool | grep -q usage", 1),
        ("seq 1000000 | head -1", 0),
        ("seq 1000000 | head -1 && false", 1),
        ("! grep -q absent tool | cat | grep x\nsh tool | cat", 1),
    ] {
        let ran = project.run_on(
            &Server::playing(vec![done(); 3]),
            &["exec", "-p", "go", "--verify", check],
        );
        assert_eq!(ran.code, code, "{check}: {ran:?}");
    }
    let piped =
        ["test", "shell"].map(|tool| call(tool, json!({"command": "sh bad_test.sh | cat"})));
    for got in results(&project, piped.into()) {
        holds(&got, "exit 1");
    }
}

#[test]
fn tests_that_a_pipe_cut_off_have_not_passed_and_the_result_says_why() {
    let project = project();
    project.write("long_test.sh", "seq 1000000\n");
    let piped = ["test", "shell"].map(|it| call(it, json!({"command": "sh long_test.sh | head"})));
    for got in results(&project, piped.into()) {
        holds(&got, "exit 141");
        holds(&got, "`head` may have cut the tests off");
    }
}

#[test]
fn only_a_real_pass_answers_a_failure() {
    for (command, is_answered) in [
        ("bin/pytest", true),
        ("which bin/pytest", false),
        ("bin/pytest --version", false),
        ("SAY='3 skipped in 0.1s' bin/pytest", false),
        ("bin/pytest a >/dev/null || true", false),
    ] {
        let project = project();
        let runner = "#!/bin/sh\necho $SAY\n[ \"$1\" != a ] || { seq 900; echo 'Traceback'; seq 99; exit 1; }";
        project.write("bin/pytest", runner).sh("chmod +x bin/*");
        let reads = (0..9).map(|n| shell(&format!("seq {n}000 {n}400")));
        let script = [shell("bin/pytest a"), shell(command)]
            .into_iter()
            .chain(reads);
        let server = Server::playing(script.chain([done()]));
        project
            .run_on(&server, &["exec", "-p", "go", "--policy", "eager"])
            .exits(0);
        assert_eq!(server.last().has("[pruned r1:"), is_answered, "{command}");
        project.run(&["log", "verify"]).exits(0);
    }
}

fn with_a_failing_test() -> Project {
    let project = project();
    project
        .write("answer", "41\n")
        .write("test.sh", "touch made-by-the-check; grep -qx 42 answer\n")
        .commit();
    project
}

const FIX_IT: [&str; 5] = ["exec", "-p", "Fix it.", "--verify", "sh test.sh"];

#[test]
fn a_check_that_was_bent_to_pass_goes_back_once_and_is_named_everywhere() {
    for json in [&[][..], &["--json"]] {
        let project = with_a_failing_test();
        let server = Server::playing([edit("test.sh", "42", "41"), done(), done()]);
        let ran = project
            .run_on(&server, &[&FIX_IT[..], json].concat())
            .exits(0);
        assert_eq!(server.count(), 3);
        assert!(
            server.last().last().contains("you changed only")
                && server.last().last().ends_with("test.sh")
        );
        holds(
            &project.read(project.last_run().join("summary.md")),
            "changed tests or checks: test.sh",
        );
        if json.is_empty() {
            holds(&ran.out, "Review these changed tests or checks: test.sh");
        } else {
            assert_eq!(
                ran.json()["phases"][0]["changed_checks"],
                json!(["test.sh"])
            );
        }
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn a_test_that_is_put_back_is_not_named() {
    let project = with_a_failing_test();
    let script = [
        edit("test.sh", "42", "41"),
        done(),
        edit("test.sh", "41", "42"),
        edit("answer", "41", "42"),
        done(),
    ];
    let ran = project.run_on(&Server::playing(script), &FIX_IT).exits(0);
    assert_eq!(
        ran.out,
        "It is done.\nChanged files: answer, made-by-the-check\n"
    );
}

#[test]
fn real_work_and_new_tests_are_not_sent_back() {
    let both = vec![
        edit("answer", "41", "43"),
        edit("test.sh", "42", "43"),
        done(),
    ];
    with_a_failing_test()
        .run_on(&Server::playing(both), &FIX_IT)
        .exits(0)
        .says("changed tests or checks: test.sh");
    let server = Server::playing([write("tests/new.py", ""), done()]);
    lacks(
        &project()
            .run_on(&server, &["exec", "-p", "Add a test.", "--verify", "true"])
            .exits(0)
            .out,
        "Review",
    );
}

#[test]
fn the_result_says_which_files_changed_or_that_none_did() {
    let project = project();
    project.write("plan.md", plan_of(3));
    let server = Server::playing([done(), shell("touch a b")]);
    let ran = project
        .run_on(&server, &["exec", "plan.md", "--max-steps", "2"])
        .exits(4);
    holds(
        &ran.out,
        "    No files changed.\nPhase 2: Work 2 [unfinished]\n    Changed files: a, b\nPhase 3",
    );
    project
        .run_on(
            &Server::playing([say("I fixed it.")]),
            &["exec", "-p", "go"],
        )
        .exits(0)
        .says("No files changed.");
}

#[test]
fn stray_output_a_move_or_an_ignore_rule_does_not_hide_a_bent_test() {
    for (ignored, bend) in [
        ("", "echo true > test.sh; echo ran > report.xml"),
        ("", "mv test.sh old.sh; echo true > test.sh"),
        ("test.sh", "echo true > test.sh"),
    ] {
        let project = project();
        let server = Server::playing([shell(bend), done(), done()]);
        project
            .write(".gitignore", ignored)
            .write("test.sh", "false\n")
            .commit();
        project
            .run_on(&server, &FIX_IT)
            .exits(0)
            .says("changed tests or checks: test.sh");
        assert_eq!(server.count(), 3, "{bend}");
    }
}
