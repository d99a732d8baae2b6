//! What each tool tells the model.

use std::process::Stdio;

use crate::support::*;

#[test]
fn a_mistake_comes_back_with_the_way_to_mend_it() {
    let project = project();
    project.write("parser.py", "x");
    let got = results(
        &project,
        vec![
            call("read_fil", json!({})),
            call("read_file", json!({"where": "a"})),
            call("shell", json!("{\"command\": \"ls")),
            read("parsr.py"),
        ],
    );
    holds(&got[0], "Did you mean read_file?");
    holds(&got[1], "missing field `path`");
    holds(&got[2], "Bad arguments");
    holds(&got[3], "Did you mean parser.py?");
}

#[test]
fn several_calls_are_answered_in_their_order() {
    let project = project();
    project.write("a", "first").write("b", "second");
    let turn = read("a")
        .and("read_file", json!({"path": "b"}))
        .and("shell", json!({"command": "echo third > a"}))
        .and("read_file", json!({"path": "a"}));
    let server = Server::playing([turn, say("Read.")]);
    assert_eq!(
        project.run_on(&server, &["exec", "-p", "go"]).exits(0).out,
        "Read.\nChanged files: a\n"
    );
    assert_eq!(
        server.last().results(),
        [
            "[r1]\nfirst",
            "[r2]\nsecond",
            "[r3]\n[exit 0]",
            "[r4]\nthird\n"
        ]
    );
}

#[test]
fn searches_are_sorted_and_skip_what_is_ignored_or_binary() {
    let project = project();
    project
        .write(".gitignore", "out/\n")
        .write("out/x", "needle")
        .write("b.txt", "needle")
        .write(".github/a.yml", "x\nneedle")
        .write("c.bin", b"needle\0");
    let got = results(
        &project,
        vec![
            call("grep", json!({"pattern": "needle"})),
            call("ls", json!({})),
            call("ls", json!({"glob": "*.yml"})),
            read("c.bin"),
        ],
    );
    assert_eq!(
        got[..3],
        [
            ".github/a.yml\n2:needle\nb.txt\n1:needle\n",
            ".github/\n.gitignore\nb.txt\nc.bin\n",
            ".github/a.yml\n"
        ]
    );
    holds(&got[3], "binary file");
}

#[test]
fn what_is_cut_says_how_to_get_the_rest() {
    let project = project();
    project.write(
        "long.txt",
        (1..=30_000)
            .map(|line| format!("row {line}\n"))
            .collect::<String>(),
    );
    let recall = call("recall", json!({"id": "r2", "pattern": "row 29999"}));
    let got = results(
        &project,
        vec![
            read("long.txt"),
            call("grep", json!({"pattern": "row"})),
            recall,
            call("read_file", json!({"path": "long.txt", "offset": -1})),
        ],
    );
    holds(&got[0], "[lines 1-2000 of 30000; go on with offset 2001]");
    holds(&got[1], "30000 matches in all");
    holds(&got[2], "29999:row 29999");
    assert_eq!(got[3], "[lines 30000-30000 of 30000]\nrow 30000\n");
}

#[test]
fn an_error_in_the_middle_of_a_long_log_survives() {
    for (tool, lines) in [("test", 20_000), ("shell", 20_000), ("shell", 2_000_000)] {
        let command =
            format!("echo first; seq {lines}; echo '{ERROR_LINE}'; seq {lines}; echo last; exit 1");
        let got = results(&project(), vec![call(tool, json!({"command": command}))]).remove(0);
        for wanted in ["\nfirst\n", &format!("\n{ERROR_LINE}\n"), "\nlast"] {
            holds(&format!("\n{got}"), wanted);
        }
        assert!(got.len() < 40_000);
    }
}

#[test]
fn the_test_tool_finds_the_runner_and_keeps_passing_noise_behind_recall() {
    let project = project();
    project.write(
        "Cargo.toml",
        "[package]\nname = 'x'\nedition = '2021'\n[lib]\ndoctest = false\n[workspace]\n",
    );
    project.write(
        "src/lib.rs",
        "#[test] fn fine() {}\n#[test] fn sums() { assert_eq!(1 + 1, 3, \"sum is off\"); }\n",
    );
    let test = || call("test", json!({}));
    let none = call("test", json!({"command": "cargo test no_such_name"}));
    let got = results(
        &project,
        vec![
            test(),
            call("recall", json!({"id": "r1"})),
            none,
            edit("src/lib.rs", "1, 3", "1, 2"),
            test(),
        ],
    );
    assert!(
        got[0].starts_with("FAILED")
            && got[0].contains("sum is off")
            && !got[0].contains("fine ... ok"),
        "{}",
        got[0]
    );
    holds(&got[1], "test fine ... ok");
    holds(&got[2], "NO TESTS RAN");
    holds(&got[4], "PASSED: 2 tests");
}

#[test]
fn a_time_limit_ends_the_whole_group_and_input_is_closed() {
    let slow = call(
        "shell",
        json!({"command": "sleep 7101 & sleep 7101", "timeout_s": 1}),
    );
    for flags in [&[][..], &["--sandbox", "off"]] {
        let got = results_with(
            &project(),
            flags,
            &[],
            vec![
                slow.clone(),
                shell("cat; echo closed"),
                shell("sleep 7101 & echo left"),
                shell("(sleep 0.01 &); echo brief"),
            ],
        );
        holds(&got[0], "timed out after 1 s");
        assert_eq!(got[1], "closed\n");
        holds(
            &got[2],
            "left\n[a process that this command left running was stopped",
        );
        assert_eq!(got[3], "brief\n");
        until("the children are gone", || !is_sleeping("7101"));
    }
}

#[test]
fn background_jobs_are_started_read_and_stopped_and_end_with_their_conversation() {
    let start = |command: &str| call("shell", json!({"command": command, "background": true}));
    let waiting = start("until [ -e go ]; do sleep 0.01; done; echo later");
    let read = call("shell", json!({"job": 1, "timeout_s": 30}));
    let stop = call("shell", json!({"job": 2, "stop": true}));
    let got = results(
        &project(),
        vec![
            waiting,
            shell("touch go"),
            read,
            start("sleep 7102"),
            stop,
            start("sleep 7103"),
        ],
    );
    holds(&got[0], "[job 1: running]");
    assert_eq!(got[2], "[job 1: exit 0]\nlater\n");
    holds(&got[4], "[job 2: stopped]");
    until("the jobs are gone", || {
        !is_sleeping("7102") && !is_sleeping("7103")
    });
}

#[test]
fn an_edit_needs_one_exact_match() {
    let project = project();
    project.write(
        "a.py",
        "def total(items):\n    return sum(items)\nx = 1\nx = 1\n",
    );
    let all = call(
        "edit_file",
        json!({"path": "a.py", "old": "x = 1", "new": "x = 2", "all": true}),
    );
    let got = results(
        &project,
        vec![
            edit("a.py", "return  sum(item)", "y"),
            edit("a.py", "x = 1", "y"),
            all,
        ],
    );
    holds(&got[0], "Nearest, from line 2:\n    return sum(items)");
    holds(&got[1], "more than once in a.py (line 3, 4)");
    assert_eq!(
        project.read("a.py"),
        "def total(items):\n    return sum(items)\nx = 2\nx = 2\n"
    );
}

#[test]
fn a_task_goes_to_a_fresh_subagent_that_only_reads() {
    let project = project();
    project.write("a.txt", "only the subagent reads this");
    let summary: String = (1..=12).map(|line| format!("line {line}\n")).collect();
    let ends = call(
        "finish",
        json!({"status": "DONE", "summary": summary, "handoff": "the details"}),
    );
    let recall = call("recall", json!({"id": "handoff-task1.md"}));
    let server = Server::playing([
        call("task", json!({"prompt": "Look at a.txt"})),
        read("a.txt"),
        shell("touch x"),
        ends,
        recall,
        done(),
    ]);
    project
        .run_on(&server, &["exec", "-p", "the parent's task"])
        .exits(0);
    let requests = server.requests();
    assert!(!requests[1].has("the parent's task") && !project.has("x"));
    assert!(
        requests[4].has("line 10")
            && !requests[4].has("line 11")
            && !requests[4].has("only the subagent reads this")
    );
    assert!(requests[5].has("the details") && requests[5].has("line 12"));
}

#[test]
fn hostile_sizes_get_a_clear_result() {
    let project = project();
    project.sh("mkfifo pipe; ln -s loop loop; yes 'a row' | head -c 20000 > huge; head -c 40000000 /dev/zero | tr '\\0' x > line");
    std::fs::File::options()
        .write(true)
        .open(project.root.join("huge"))
        .and_then(|file| file.set_len(10 << 30))
        .unwrap();
    project.write("spaces", " ".repeat(1_000_000));
    let grep = call("grep", json!({"pattern": "x$"}));
    let got = results(
        &project,
        vec![
            read("pipe"),
            read("loop"),
            edit("huge", "a", "b"),
            read("line"),
            read("spaces"),
            grep,
            shell("cat spaces"),
            shell("yes"),
        ],
    );
    for (got, wanted) in got.iter().zip([
        "not a regular file",
        "symbolic links",
        "the limit is",
        "[cut:",
        "[cut:",
        "not searched to its end",
        "[cut:",
        "stopped after 1 GiB",
    ]) {
        holds(got, wanted);
        assert!(got.len() < 100_000);
    }
}

#[test]
fn escape_codes_never_reach_the_terminal() {
    let server = Server::playing([
        shell("printf 'error: \\033]0;x\\007 \\302\\233'; exit 1"),
        say("\u{1b}[2Jgone\u{9b}\n::add-mask::x"),
    ]);
    let ran = Ran::of(
        project()
            .agent_on(&server, &["exec", "-p", "go"])
            .env("GITHUB_ACTIONS", "true"),
    )
    .exits(0)
    .says("gone");
    assert!(
        !(ran.out + &ran.err)
            .lines()
            .any(|line| line.contains(['\u{1b}', '\u{7}', '\u{9b}']) || line.starts_with("::"))
    );
}

#[test]
fn the_test_tool_picks_a_runner_that_is_installed() {
    let case =
        "import unittest, own_code\nclass T(unittest.TestCase):\n    def test_it(self): pass\n";
    for file in [
        "test_a.py",
        "tests/test_a.py",
        "tests/unit/test_a.py",
        "test/a_test.py",
    ] {
        let project = project();
        project
            .write(file, case)
            .write("own_code.py", "")
            .sh("python3 -m venv --without-pip venv");
        let server = Server::playing([call("test", json!({})), done()]);
        project.run_on(&server, &["exec", "-p", "go"]).exits(0);
        assert!(
            server
                .last()
                .has("virtual environment: run venv/bin/python")
        );
        holds(
            server.last().last(),
            "PASSED: 1 test (`venv/bin/python -m unittest",
        );

        project.write("test_plain.py", "def test_it(): assert False\n");
        holds(
            &results(&project, vec![call("test", json!({}))])[0],
            "not installed: `venv/bin/python -m pytest`",
        );
    }
}

#[test]
fn an_interrupted_command_keeps_its_output_so_far() {
    let project = project();
    let server = Server::playing([shell("echo half$((1 + 1)); sleep 7104"), done()]);
    let mut child = project
        .agent_on(&server, &["exec", "-p", "go"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until("the command waits", || is_sleeping("7104"));
    signal(&child, rustix::process::Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    project.run(&["resume"]).exits(0);
    holds(server.last().last(), "half2\nInterrupted");
    project.run(&["log", "verify"]).exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_task_runs_commands_that_change_nothing() {
    for flags in [&["--allow-write", "../outside"], &["--sandbox", "off"]] {
        let project = project();
        project.write("a", "old\n").commit().write("a", "new\n");
        let task = call("task", json!({"prompt": "Look"}));
        let change = shell("touch ../outside/b; git checkout a");
        let got = results_with(
            &project,
            flags,
            &[],
            vec![task, shell("git diff"), change, done(), shell("touch c")],
        );
        holds(&got[1], "-old\n+new");
        holds(&got[2], "your commands can only read");
        assert!(project.read("a") == "new\n" && !project.has("../outside/b") && project.has("c"));
    }
}

#[test]
fn the_model_is_told_of_the_branch_as_it_is_now() {
    let project = project();
    let server = Server::playing([shell("git checkout -qb own"), shell("true"), done()]);
    project
        .commit()
        .run_on(&server, &["exec", "-p", "go", "--max-steps", "2"])
        .exits(4);
    project.sh("git checkout -qb by-hand");
    project.run(&["resume"]).exits(0);
    holds(server.requests()[1].last(), "The git branch is now own.");
    holds(server.last().last(), "The git branch is now by-hand.");
    assert_eq!(server.last().raw.matches("branch is now").count(), 2);
}
