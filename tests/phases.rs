//! Layer 2: subagents, handoffs, statuses, the loop guard and checks.

use crate::support::*;

fn split(titles: &[&str]) -> Answer {
    let phases: Vec<Value> = titles
        .iter()
        .map(|title| json!({"title": title, "body": format!("Do {title}.")}))
        .collect();
    call(
        "finish",
        json!({"status": "SPLIT_NEEDED", "summary": "Too large.", "phases": phases}),
    )
}

fn partial() -> Answer {
    finish("PARTIAL_RESUMABLE", "More to do.")
}

fn play(plan: &str, flags: &[&str], script: Vec<Answer>) -> (Ran, Vec<Request>, Project) {
    let project = project();
    let length = script.len();
    let server = Server::playing(script);
    let ran = project.write("plan.md", plan).run_on(
        &server,
        &[&["exec", "plan.md", "--tries", "1"], flags].concat(),
    );
    assert_eq!(server.count(), length, "{ran:?}");
    (ran, server.requests(), project)
}

#[test]
fn three_phases_fix_a_real_failing_test() {
    let project = project();
    project.sh(&format!(
        "cp {}/../../plans/ledger/* .",
        env!("CARGO_MANIFEST_DIR")
    ));
    project
        .write("AGENTS.md", "Indent by four.")
        .commit()
        .write("notes.txt", "");
    let found = call(
        "finish",
        json!({"status": "DONE", "summary": "Two faults.", "handoff": "Rounding, and refunds."}),
    );
    let fix = edit(
        "ledger.sh",
        "int($4 * 100)",
        "int($4 * 100 + 0.5) * ($3 == \"refund\" ? -1 : 1)",
    );
    let test = || call("test", json!({}));
    let server = Server::playing([
        test(),
        shell("echo seen only in phase one"),
        checkpoint("A first look."),
        found,
        fix,
        test(),
        done(),
        shell("echo Refunds >> README.md"),
        done(),
    ]);
    project
        .run_on(&server, &["exec", "plan.md"])
        .exits(0)
        .says("fail [DONE, unchecked]")
        .says("Fix the totals [DONE, 1 check passed]");
    project.sh("sh test.sh");
    let requests = server.requests();
    assert!(requests.iter().all(|request| request.has("Indent by four.")
        && request.has("Branch: main")
        && request.has("notes.txt")));
    for request in &requests[4..7] {
        assert!(
            !request.has("seen only in phase one")
                && !request.has("[r1]")
                && !request.has("## Phase 3: Document")
        );
        assert!(
            request.has("A first look.")
                && request.has("Rounding, and refunds.")
                && request.has("expected 1999, got 1998")
        );
    }
    assert!(requests[7].has("Changed files: ledger.sh") && requests[7].has("Two faults."));
    holds(
        &project.read(project.last_run().join("handoff-phase2.md")),
        "## Result: DONE",
    );
}

#[test]
fn a_summary_is_held_to_ten_lines_and_the_rest_goes_to_the_handoff() {
    let long: String = (1..=15).map(|line| format!("line {line}.\n")).collect();
    let (ran, _, project) = play(&plan_of(2), &[], vec![finish("DONE", &long), done()]);
    lacks(&ran.exits(0).says("line 10.").out, "line 11.");
    holds(
        &project.read(project.last_run().join("handoff-phase1.md")),
        "line 15.",
    );
}

#[test]
fn a_split_runs_its_parts_and_then_the_check() {
    let plan = plan_of(2).replace("Do work 1.", "Do work 1.\n\nVerify: `test -e b`");
    let (ran, requests, _) = play(
        &plan,
        &[],
        vec![
            split(&["part a", "part b"]),
            done(),
            write("b", ""),
            done(),
            done(),
        ],
    );
    ran.exits(0);
    assert!(
        requests[1].has("Do part a.")
            && requests[2].has("Do part b.")
            && requests[4].has("Do work 2.")
    );
}

#[test]
fn a_partial_phase_goes_on_from_its_checkpoints() {
    let (ran, requests, _) = play(
        &plan_of(2),
        &[],
        vec![
            shell("echo private"),
            checkpoint("step one is done"),
            partial(),
            done(),
            done(),
        ],
    );
    ran.exits(0);
    assert!(
        requests[3].has("step one is done")
            && requests[3].has("Do work 1.")
            && !requests[3].has("private")
    );
}

#[test]
fn a_blocked_phase_tells_the_person() {
    play(
        &plan_of(2),
        &[],
        vec![finish("BLOCKED_PREREQ", "Start the database.")],
    )
    .0
    .exits(3)
    .says("blocked: Start the database.")
    .says("[not started]");
}

#[test]
fn a_silent_subagent_is_reminded_once_and_then_counts_as_partial() {
    play(&plan_of(2), &[], vec![say("Hm."), done(), done()])
        .0
        .exits(0);
    play(
        &plan_of(2),
        &[],
        vec![write("a", "x"), say("Hm."), say("Hm."), done(), done()],
    )
    .0
    .exits(0)
    .says("PARTIAL_RESUMABLE");
    play(&plan_of(2), &[], vec![say("Hm."), say("Hm.")])
        .0
        .exits(3)
        .says("no progress");
}

#[test]
fn a_subagent_at_its_step_limit_counts_as_partial() {
    play(
        &plan_of(2),
        &["--max-phase-steps", "2"],
        vec![write("a", "x"), read("a"), done(), done()],
    )
    .0
    .exits(0)
    .says("attempt 2");
}

#[test]
fn the_loop_guard_stops_a_third_split() {
    let script = vec![
        split(&["a", "b"]),
        write("1", ""),
        split(&["c", "d"]),
        write("2", ""),
        split(&["e", "f"]),
    ];
    play(&plan_of(2), &[], script)
        .0
        .exits(3)
        .says("split a third time");
}

#[test]
fn the_loop_guard_stops_work_without_progress() {
    play(&plan_of(2), &[], vec![partial()])
        .0
        .exits(3)
        .says("no progress");
    play(
        &plan_of(2),
        &[],
        vec![split(&["a", "b"]), split(&["c", "d"])],
    )
    .0
    .exits(3)
    .says("no progress");
    play(
        &plan_of(2),
        &[],
        vec![checkpoint("a"), partial(), checkpoint("b"), partial()],
    )
    .0
    .exits(3)
    .says("no progress");
    let endless = (0..6).flat_map(|round| [write(&round.to_string(), ""), partial()]);
    play(&plan_of(2), &[], endless.collect())
        .0
        .exits(3)
        .says("after 5 resumes");
}

#[test]
fn a_failed_check_goes_back_and_cannot_be_edited_away() {
    let plan = plan_of(2).replace(
        "Do work 1.",
        "검증: `cat made`\n\nManual: look at it on a phone",
    );
    let (ran, requests, _) = play(
        &plan,
        &[],
        vec![
            shell("echo > plan.md"),
            done(),
            write("made", ""),
            done(),
            done(),
        ],
    );
    ran.exits(0)
        .says("outstanding, for a person: look at it on a phone");
    holds(requests[2].last(), "made: No such file");
    play(&plan, &[], vec![done(), done(), done()])
        .0
        .exits(1)
        .says("failed 3 times");
}

#[test]
fn done_does_not_count_beside_a_call_that_failed() {
    let hasty = shell("false").and("finish", json!({"status": "DONE", "summary": "ok"}));
    let (ran, requests, _) = play(
        "Do it.",
        &[],
        vec![hasty, finish("BLOCKED_PREREQ", "It fails.")],
    );
    ran.exits(3);
    holds(requests[1].last(), "Not finished");
}

#[test]
fn phases_are_chosen_or_skipped_visibly() {
    let plan = plan_of(4).replace("Work 3", "Work 3 ✅");
    let (ran, requests, _) = play(&plan, &["--from", "2"], vec![done(), done()]);
    ran.exits(0)
        .says("Work 1 [not chosen]")
        .says("[skipped, marked done in the plan]");
    assert!(requests[0].has("Do work 2.") && requests[1].has("Do work 4."));
    assert!(play(&plan, &["--phase", "3"], vec![done()]).1[0].has("Do work 3."));
    play(&plan, &["--phase", "9"], vec![])
        .0
        .exits(2)
        .says("no phase `9`");
}

#[test]
fn the_hundredth_phase_starts_nearly_as_small_as_the_second() {
    let wordy = |phase: usize| {
        let lines = |count| {
            (0..count)
                .map(|line| {
                    format!(
                        "Finding {phase}.{line}: {}\n",
                        "some more words ".repeat(12)
                    )
                })
                .collect::<String>()
        };
        call(
            "finish",
            json!({"status": "DONE", "summary": lines(10), "handoff": lines(100)}),
        )
    };
    let recall = call(
        "recall",
        json!({"id": "handoff-phase2.md", "pattern": "Finding 2.99"}),
    );
    let (ran, requests, _) = play(
        &plan_of(100),
        &[],
        [done()]
            .into_iter()
            .chain((2..100).map(wordy))
            .chain([recall, done()])
            .collect(),
    );
    ran.exits(0);
    assert!(
        requests[99].tokens <= requests[1].tokens + 3_000,
        "{} against {}",
        requests[99].tokens,
        requests[1].tokens
    );
    holds(requests[100].last(), "Finding 2.99");
}

#[test]
fn a_ci_job_gets_events_and_a_summary_in_which_text_stays_text() {
    let project = project();
    let server = Server::playing([
        shell("true"),
        finish("DONE", "<img src=x> | [a](b)"),
        done(),
    ]);
    let mut command = project
        .write("plan.md", plan_of(2))
        .agent_on(&server, &["exec", "plan.md", "--json", "--prices", "1,2"]);
    let ran = Ran::of(command.env("GITHUB_STEP_SUMMARY", project.outside.join("summary"))).exits(0);
    let events: Vec<Value> = ran
        .out
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let names: Vec<&str> = events
        .iter()
        .map(|event| event["event"].as_str().unwrap())
        .filter(|name| *name != "context")
        .collect();
    assert_eq!(
        names[..9],
        [
            "run", "started", "request", "reply", "call", "result", "request", "reply", "result"
        ]
    );
    assert_eq!(
        (&ran.json()["exit"], &ran.json()["spend"]["steps"]),
        (&json!(0), &json!(3))
    );
    let summary = project.read("../outside/summary");
    holds(&summary, "### Phase 1: Work 1: DONE, unchecked\n");
    holds(&summary, "- `<img` `src=x>` `|` `[a](b)`\n");
}

#[test]
fn every_command_of_a_check_must_pass() {
    let block = |lines: &str| format!("Do it.\n\nVerify:\n```sh\n{lines}\n```\n");
    for failing in [
        "false && echo built\ntrue",
        "! true\ntrue",
        "false; true\ntrue",
        "false | cat",
        "pytest() { echo '0 passed'; }; pytest",
    ] {
        play(&block(failing), &[], vec![done(); 3]).0.exits(1);
    }
    let passing = "# it's a comment\ncd .\nwant='a $b'\nfor x in 1 2; do\n  true &&\n  true\ndone\ngrep -qF \\\n  \"$want\" <<'END'\na $b\nEND\n! false";
    play(&block(passing), &[], vec![done()]).0.exits(0);
}
