//! What the model must still be told, and what it must not.

use crate::{context::talk, support::*};

#[test]
fn the_users_words_outlive_summaries_and_pastes_give_way_first() {
    let project = project();
    let paste: String = (0..300)
        .map(|line| format!("log{line} "))
        .collect::<Vec<_>>()
        .join("x y z ");
    let script = [say("A."), say("B."), say("C."), say("Shall I?")]
        .into_iter()
        .chain(talk(1..45))
        .chain([
            call("recall", json!({"id": "r1", "pattern": "log150 "})),
            say("Done."),
        ]);
    let server = Server::playing(script);
    let lines = format!("hello\nRename the billing module.\n{paste}\nNever touch vendor/.\nyes\n");
    chat(&project, &server, &["--window", "12000"], &lines).exits(0);
    let requests = server.requests();
    assert!(requests.iter().filter(|it| it.is_summary()).count() > 1);
    let last = server.last();
    let said: Vec<_> = last
        .blocks
        .iter()
        .filter(|it| it.kind == "user")
        .map(|it| &*it.text)
        .collect();
    let said = said.join("\n");
    for text in [
        "hello",
        "Rename the billing module.",
        "Never touch vendor/.",
        "log0 ",
        "log299",
        "recall r1 has them",
    ] {
        holds(&said, text);
    }
    lacks(&said, "log150 ");
    holds(last.last(), "log150 ");
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn what_the_user_said_reaches_every_phase() {
    let project = project();
    project.write("plan.md", plan_of(2));
    let server = Server::playing([say("Noted."), done(), done()]);
    chat(
        &project,
        &server,
        &[],
        "Use tabs everywhere.\n/exec plan.md\n",
    )
    .exits(0);
    let requests = server.requests();
    assert!(requests.len() == 3 && requests.iter().all(|it| it.has("Use tabs everywhere.")));
    assert!(!requests[1].has("Run the plan"));
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_pass_releases_the_failures_that_it_covers() {
    let project = project();
    add_sources(&project);
    let runner = "#!/bin/sh\n[ $# = 0 ] && echo '7 passed' && seq 900 && exit\necho \"Traceback of $1\"; seq 900; echo '1 failed'; exit 1";
    project
        .write("plan.md", plan_of(2))
        .write("bin/pytest", runner)
        .write("bin/go", runner)
        .sh("chmod +x bin/*");
    let runs = [
        "bin/go test ./store",
        "bin/pytest tests/a.py::one",
        "bin/pytest",
    ]
    .map(shell);
    let reads = (0..40).map(|file| read(&format!("src/m{file}.rs")));
    let server = Server::playing(runs.into_iter().chain(reads).chain([done(), done()]));
    project
        .run_on(&server, &["exec", "plan.md", "--window", "32000"])
        .exits(0);
    let [.., last_of_first, second] = &server.requests()[..] else {
        panic!()
    };
    for request in [last_of_first, second] {
        assert!(request.has("Traceback of test") && !request.has("Traceback of tests/a.py::one\n"));
    }
    assert!(
        last_of_first.has("failed, but passed in r3") && last_of_first.has("; passed: 7 passed")
    );
}

#[test]
fn progress_bars_and_passing_tests_are_left_to_recall() {
    let script = r"for n in $(seq 40); do printf '\033[32m%s%%\033[0m\r' $n; [ $n = 20 ] && printf 'error: retrying\r'; done; echo done
        for n in $(seq 60); do echo test case_$n ... ok; [ $n = 30 ] && echo 'warning: slow ... ok'; done; echo '60 passed'";
    let recall = call("recall", json!({"id": "r1", "pattern": "case_17 "}));
    let got = results(&project(), vec![shell(script), recall]);
    let kept: Vec<&str> = got[0]
        .lines()
        .filter(|line| !line.starts_with("[cut: "))
        .collect();
    assert_eq!(
        kept,
        [
            "20%",
            "error: retrying",
            "40%",
            "done",
            "test case_30 ... ok",
            "warning: slow ... ok",
            "test case_60 ... ok",
            "60 passed"
        ]
    );
    holds(
        &got[0],
        "[cut: lines 43-71 of 104, like the next; recall r1 has them]",
    );
    holds(&got[1], "59");
    holds(&got[1], "test case_17 ... ok");
}
