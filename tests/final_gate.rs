//! Exit 0 means that every check of a plan passes on the final tree.

use crate::support::*;

const PLAN: &str =
    "## Phase 1: One\n\nVerify: `test -f a`\n\n## Phase 2: Two\n\nVerify: `test -f b`\n";
const UNCHECKED: &str = "## Phase 1: One\nFirst.\n\n## Phase 2: Two\nSecond.\n";

fn with_plan(plan: &str) -> Project {
    let project = project();
    project.write("plan.md", plan).commit();
    project
}

/// The second phase breaks the check of the first.
fn breaking(then: impl IntoIterator<Item = Answer>) -> Server {
    let phases = [shell("touch a"), done(), shell("rm a; touch b"), done()];
    Server::playing(Vec::from_iter(phases.into_iter().chain(then)))
}

#[test]
fn checks_that_still_pass_cost_no_request() {
    let project = with_plan(PLAN);
    let server = Server::playing([shell("touch a"), done(), shell("touch b"), done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--commit"])
        .exits(0)
        .says("Final gate [DONE, 2 checks passed]");
    assert_eq!(server.requests().len(), 4);
    assert_eq!(project.sh("git rev-list --count HEAD"), "3\n");
    project.run(&["log", "verify"]).exits(0);
    project.run(&["log", "rerun"]).exits(0);
}

#[test]
fn a_check_that_a_later_phase_broke_is_mended_and_committed() {
    let project = with_plan(PLAN);
    let server = breaking([shell("echo again > a"), done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--commit"])
        .exits(0);
    let opening = &server.requests()[4];
    for text in ["test -f a", "handoff-phase1.md", "handoff-phase2.md"] {
        assert!(opening.has(text), "{text}");
    }
    assert_eq!(project.sh("git status -s; git show HEAD:a"), "again\n");
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_gate_that_keeps_failing_fails_the_run_until_the_tree_is_mended() {
    let project = with_plan(PLAN);
    let server = breaking([done(), done(), done(), done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--tries", "1"])
        .exits(1)
        .says("\"Final gate\" failed 3 times");
    project.run(&["resume"]).exits(1);
    project.write("a", "by hand");
    project.run(&["resume"]).exits(0);
}

#[test]
fn a_fix_that_the_gate_had_made_before_it_stopped_is_committed() {
    let project = with_plan(PLAN);
    let server = breaking([
        shell("echo again > a"),
        finish("BLOCKED_PREREQ", "Is it right?"),
    ]);
    project
        .run_on(&server, &["exec", "plan.md", "--commit"])
        .exits(3);
    project.run(&["resume"]).exits(0);
    assert_eq!(project.sh("git status -s; git show HEAD:a"), "again\n");
}

#[test]
fn an_obsolete_check_is_for_a_person() {
    let project = with_plan(PLAN);
    let server = breaking([finish("BLOCKED_PREREQ", "Phase 2 removes the file.")]);
    project
        .run_on(&server, &["exec", "plan.md"])
        .exits(3)
        .says("Phase 2 removes the file.");
    project.write("plan.md", PLAN.replace("Verify: `test -f a`", "Make a."));
    project.run(&["resume"]).exits(0);
}

#[test]
fn the_gate_covers_the_chosen_phases_alone() {
    let server = Server::playing([shell("touch b"), done()]);
    with_plan(PLAN)
        .run_on(&server, &["exec", "plan.md", "--phase", "2"])
        .exits(0);
}

#[test]
fn a_kill_in_the_gate_does_not_pass_it() {
    let stop = "test ! -e b || test -e ../outside/go || sleep 60";
    let project = with_plan(&PLAN.replace(
        "test -f a",
        &format!("test ! -e b || touch reached; {stop}; test -f a"),
    ));
    let server = breaking([finish("BLOCKED_PREREQ", "It is gone.")]);
    let flags = ["exec", "plan.md", "--sandbox", "off"];
    let mut child = project.agent_on(&server, &flags).spawn().unwrap();
    until("the gate runs", || project.has("reached"));
    child.kill().and_then(|()| child.wait()).unwrap();
    project.write("../outside/go", "");
    project.run(&["resume"]).exits(3).says("It is gone.");
}

#[test]
fn the_projects_tests_must_pass_afterwards_if_they_did_before() {
    let ending = |at_start: &str, settings: &str| {
        let project = project();
        project
            .write("plan.md", UNCHECKED)
            .write("Makefile", "test:\n\tgrep -q good state\n")
            .write("state", at_start)
            .write("../home/.config/coppice/config.toml", settings)
            .commit();
        let shown = project.run(&["plan", "plan.md"]).exits(0).out;
        assert_eq!(shown.contains("make test"), settings.is_empty());
        let server = Server::playing([shell("echo bad > state"), done(), done(), done(), done()]);
        project.run_on(&server, &["exec", "plan.md", "--tries", "1"])
    };
    ending("good", "").exits(1);
    ending("broken", "")
        .exits(0)
        .says("(make test) did not pass before the plan");
    ending("good", "check_project_tests = false").exits(0);
}

#[test]
fn a_phase_knows_of_each_earlier_one_once() {
    let project = with_plan(&plan_of(8));
    let said = |number| finish("DONE", &format!("Choice {number}."));
    let retried = [
        checkpoint("Half of it."),
        finish("PARTIAL_RESUMABLE", "An older word."),
    ];
    let server = Server::playing(retried.into_iter().chain((1..=8).map(said)));
    project.run_on(&server, &["exec", "plan.md"]).exits(0);
    let last = server.last();
    for number in 1..8 {
        assert_eq!(last.raw.matches(&format!("Choice {number}.")).count(), 1);
    }
    assert!(!last.has("An older word.") && server.requests()[0].has("Phase 8"));
}

#[test]
fn stubs_and_weakened_tests_are_named_and_end_no_run() {
    let project = project();
    project
        .write("plan.md", UNCHECKED)
        .write(
            "test_sum.py",
            "def test_one():\n    assert 1\ndef test_two():\n    pass\n",
        )
        .commit();
    let server = Server::playing([
        shell("echo '# TODO: gone by the end' > a.py; echo 'raise NotImplementedError' > b.py"),
        finish("PARTIAL_RESUMABLE", "Half."),
        shell("echo 'pass' > a.py; sed -i 3,4d test_sum.py"),
        done(),
        done(),
    ]);
    let ran = project
        .run_on(&server, &["exec", "plan.md", "--json"])
        .exits(0);
    let hints = json!([
        {"kind": "test_removed", "path": "test_sum.py", "line": 3, "text": "test_two"},
        {"kind": "stub", "path": "b.py", "line": 1, "text": "raise NotImplementedError"},
    ]);
    assert_eq!(ran.json()["phases"][0]["hints"], hints);
    assert!(server.last().has("b.py:1: stub"));
    holds(
        &project.read(project.last_run().join("summary.md")),
        "test removed",
    );
    project
        .run(&["resume"])
        .exits(0)
        .says("b.py:1: stub: raise");
}

#[test]
fn phases_that_were_done_before_commit_was_given_are_committed_too() {
    let project = with_plan(PLAN);
    let server = Server::playing([shell("touch a"), done(), shell("touch b"), done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--phase", "1"])
        .exits(0);
    project.write("mine", "a draft");
    project.run(&["resume", "--commit"]).exits(0);
    assert_eq!(project.sh("git status -s"), "?? mine\n");
}
