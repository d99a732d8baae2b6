//! A fresh conversation reviews the work, and what it finds is fixed or ends the run.

use crate::support::*;

const PLAN: &str =
    "## Phase 1: One\nQuote the commas.\n\nVerify: `test -f a`\n\n## Phase 2: Two\nSecond.\n";

fn with_plan() -> Project {
    let project = project();
    project
        .write("plan.md", PLAN)
        .write("old", "one\ntwo\n")
        .commit();
    project
}

fn work(then: impl IntoIterator<Item = Answer>) -> Server {
    let phases = [
        shell("echo '# TODO' > a; echo three >> old # private musing"),
        finish("DONE", "A false claim."),
        done(),
    ];
    Server::playing(Vec::from_iter(phases.into_iter().chain(then)))
}

fn finding(path: &str, line: usize, must_fix: bool) -> Answer {
    let finding = json!({"path": path, "line": line, "problem": "It is a stub.", "evidence": "Look.", "must_fix": must_fix});
    call("report", json!({"findings": [finding]}))
}

fn objection() -> [Answer; 2] {
    [finding("a", 1, true), done()]
}

/// With the default time for a review.
fn exec(project: &Project, server: &Server, arguments: &[&str]) -> Ran {
    Ran::of(project.agent_on(server, arguments).env("AGENT_REVIEW", ""))
}

#[test]
fn the_reviewer_sees_the_change_and_no_claim_and_can_change_nothing() {
    let project = with_plan();
    let server = work([shell("rm a"), finding("old", 3, false), done()]);
    exec(&project, &server, &["exec", "plan.md", "--commit"])
        .exits(0)
        .says("Review [nothing must be fixed]")
        .says("old:3: minor: It is a stub.");
    let opening = &server.requests()[3];
    for text in ["Quote the commas", "+three", "a:1: new TODO", "test -f a"] {
        assert!(opening.has(text), "{text}");
    }
    for text in ["musing", "false claim", "[handoff-phase", "edit_file"] {
        assert!(!opening.has(text), "{text}");
    }
    assert!(project.has("a"));
    // A review that has passed is not paid for again.
    exec(&project, &server, &["resume"]).exits(0);
    assert_eq!(server.requests().len(), 6);
    project.run(&["log", "verify"]).exits(0);
    project.run(&["log", "rerun"]).exits(0);
    project
        .run(&["log", "report"])
        .says("nothing must be fixed");
}

#[test]
fn a_finding_is_fixed_checked_committed_and_reviewed_again() {
    let project = with_plan();
    let fix = [shell("rm a"), done(), shell("echo real > a"), done()];
    let server = work(objection().into_iter().chain(fix).chain([done()]));
    let ran = exec(
        &project,
        &server,
        &["exec", "plan.md", "--commit", "--json"],
    )
    .exits(0);
    assert_eq!(ran.json()["review"]["standing"], "passed");
    assert_eq!(ran.json()["review"]["spend"]["steps"], 3);
    assert!(server.requests()[5].has("a:1: must be fixed: It is a stub."));
    assert!(server.last().has("+real") && server.last().has("An earlier review found"));
    assert_eq!(project.sh("git status -s; git show HEAD:a"), "real\n");
}

#[test]
fn what_stays_open_needs_a_person_and_leads_the_result() {
    let project = with_plan();
    let unmet =
        json!({"requirements": [{"requirement": "Commas", "met": false, "evidence": "None."}]});
    let rounds = [objection(), objection()].map(|it| it.into_iter().chain([done()]));
    let last = [call("report", unmet), done(), done()];
    let server = work(rounds.into_iter().flatten().chain(last));
    let ran = exec(&project, &server, &["exec", "plan.md"]).exits(3);
    assert!(
        ran.out.starts_with("For a person\n    not met: Commas"),
        "{}",
        ran.out
    );
    ran.says("Review [MUST BE FIXED, 0 of 1 requirement met, after 2 rounds");
    holds(
        &project.read(project.last_run().join("summary.md")),
        "Commas",
    );
    project.write("a", "by hand\n");
    exec(&project, &server, &["resume"]).exits(0);
    assert!(server.last().has("+by hand"));
}

#[test]
fn a_fix_that_was_left_unfinished_is_committed_when_the_findings_are_accepted() {
    let project = with_plan();
    let fix = [
        shell("echo half > a"),
        finish("BLOCKED_PREREQ", "Which way?"),
    ];
    let server = work(objection().into_iter().chain(fix));
    exec(&project, &server, &["exec", "plan.md", "--commit"])
        .exits(3)
        .says("Which way?");
    project.run(&["resume", "--review", "off"]).exits(0);
    assert_eq!(project.sh("git status -s; git show HEAD:a"), "half\n");
}

#[test]
fn a_finding_whose_place_does_not_exist_is_dropped() {
    let nowhere = [("a", 2), ("b", 1), (".", 1), ("../home", 1)];
    let findings = nowhere.map(|(path, line)| finding(path, line, true));
    let server = work(findings.into_iter().chain([done()]));
    exec(&with_plan(), &server, &["exec", "plan.md"])
        .exits(0)
        .says("dropped, since there is no b:1");
    assert_eq!(
        server.last().raw.matches("were dropped").count(),
        nowhere.len()
    );
}

#[test]
fn a_reviewer_that_never_finishes_is_no_pass() {
    let server = work([0; 4].map(|_| say("This is broken.")));
    exec(&with_plan(), &server, &["exec", "plan.md"])
        .exits(3)
        .says("the review did not come to its end");
}

#[test]
fn each_phase_can_be_reviewed_before_the_next() {
    let project = with_plan();
    let first = [shell("echo stub > a"), done()]
        .into_iter()
        .chain(objection());
    let rest = [
        shell("echo real > a"),
        done(),
        done(),
        shell("echo next > b"),
        done(),
        done(),
    ];
    let server = Server::playing(Vec::from_iter(first.chain(rest)));
    exec(
        &project,
        &server,
        &["exec", "plan.md", "--review", "phase", "--commit"],
    )
    .exits(0);
    assert!(server.requests()[6].has("+real"));
    assert!(server.last().has("+next") && !server.last().has("+real"));
    assert_eq!(
        project.sh("git status -s; git rev-list --count HEAD"),
        "4\n"
    );
}

#[test]
fn a_kill_in_a_review_or_a_fix_loses_no_finding() {
    let project = with_plan();
    let wait = |seconds| shell(&format!("sleep {seconds}"));
    let review = [finding("a", 1, true), wait("71.1"), done()];
    let fix = [
        shell("echo real > a"),
        wait("71.2"),
        done(),
        wait("71.3"),
        done(),
    ];
    let server = work(
        review
            .into_iter()
            .chain(fix)
            .chain([finish("BLOCKED_PREREQ", "It is gone.")]),
    );
    let start = ["exec", "plan.md", "--commit"];
    for (arguments, seconds) in [
        (&start[..], "71.1"),
        (&["resume"], "71.2"),
        (&["resume"], "71.3"),
    ] {
        let mut agent = project.agent_on(&server, arguments);
        let mut child = agent.env("AGENT_REVIEW", "end").spawn().unwrap();
        until("it waits", || is_sleeping(seconds));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    assert_eq!(project.sh("git status -s; git show HEAD:a"), "real\n");
    // The checks had passed before the last reviewer began.
    project.sh("rm a; touch c");
    exec(&project, &server, &["resume", "--force"])
        .exits(3)
        .says("It is gone.");
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_run_from_another_machine_is_reviewed_whole() {
    let project = with_plan();
    let server = work([done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--phase", "1"])
        .exits(0);
    project.sh("rm -r ../home/.local/state/coppice/snapshots");
    project.run(&["resume", "--review", "end"]).exits(0);
    assert!(server.last().has(" two\n+three"));
}

#[test]
fn a_branch_is_reviewed_in_parts_and_nothing_is_fixed() {
    let project = with_plan();
    let server = Server::start(Rules::default(), |request| {
        if request.has("+row 3000") && !request.has("Saved.") {
            finding("old", 2, true)
        } else {
            done()
        }
    });
    project
        .run_on(&server, &["review"])
        .exits(2)
        .says("nothing to review");
    project
        .run_on(&server, &["review", "--base", "nope"])
        .exits(2)
        .says("nope");
    project
        .write("rows", numbered_rows(3000))
        .write(".env", "API_TOKEN=hunter2hunter2\n");
    project.sh("git checkout -qb work; git rm -q old; git add rows; git -c user.name=T -c user.email=t@t commit -qm claim");
    let flags = [
        "review", "--base", "main", "--plan", "plan.md", "--window", "16000", "--json",
    ];
    let ran = project.run_on(&server, &flags).exits(1);
    assert_eq!(ran.json()["review"]["findings"][0]["path"], "old");
    let mut openings = server.requests();
    openings.retain(|it| !it.has("Saved."));
    assert!(openings.len() > 2 && openings.iter().all(|it| it.has("Quote the commas")));
    let all = String::from_iter(openings.iter().map(|it| &*it.raw));
    assert_eq!(all.matches("+row ").count(), 3000);
    lacks(&all, "hunter2");
}

#[test]
fn a_review_that_reached_a_limit_goes_on() {
    let project = with_plan();
    project.write("a", "new\n");
    let server = Server::playing(objection());
    project
        .run_on(&server, &["review", "--max-steps", "1"])
        .exits(4);
    project.run(&["resume"]).exits(1).says("a:1: must be fixed");
}

#[test]
fn a_review_in_a_conversation_reaches_the_model_and_keeps_a_stopped_plan() {
    let project = with_plan();
    let stopped = [
        shell("echo stub > a"),
        done(),
        finish("BLOCKED_PREREQ", "Wait."),
    ];
    let script = stopped
        .into_iter()
        .chain(objection())
        .chain([say("I see."), done()]);
    let server = Server::playing(Vec::from_iter(script));
    chat(
        &project,
        &server,
        &[],
        "/exec plan.md\n/review it mustn't be a stub\nWell?\n/exec\n",
    )
    .says("a:1: must be fixed");
    assert!(server.requests()[3].has("it mustn't be a stub"));
    assert!(server.requests()[5].has("a:1: must be fixed"));
    assert!(server.last().has("Your phase (2 of 2)"));
    project.run(&["log", "verify"]).exits(0);

    project.write(".claude/commands/review.md", "My own way.");
    let server = Server::playing([say("Fine.")]);
    chat(&project, &server, &[], "/review\n");
    assert!(server.last().has("My own way."));
}

#[test]
fn a_constrained_model_is_not_asked_to_review() {
    let reply = json!({"thought": "", "name": "finish", "arguments": {"status": "DONE", "summary": "Done."}});
    let server = Server::start(Rules::default(), move |_| say(&reply.to_string()));
    let project = project();
    project.write("plan.md", plan_of(2)).commit();
    exec(
        &project,
        &server,
        &["exec", "plan.md", "--tool-calls", "constrained"],
    )
    .exits(0)
    .says("Review [skipped]");
    project.write("a", "new");
    exec(
        &project,
        &server,
        &["review", "--tool-calls", "constrained"],
    )
    .exits(3);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_finding_that_must_be_fixed_is_not_lost_to_a_slip() {
    let project = with_plan();
    project.write("a", "new\n");
    let other =
        json!({"path": "a", "line": 1, "problem": "A name.", "evidence": "", "must_fix": false});
    let server = Server::playing([
        call("report", json!({"findings": [{"path": "a"}]})),
        done(),
        finding("a", 0, true),
        call("report", json!({"findings": [other]})),
        done(),
    ]);
    project
        .run_on(&server, &["review"])
        .exits(1)
        .says("a:1: must be fixed");
}

#[test]
fn a_long_line_is_shown_whole_and_a_submodule_is_not_taken_for_removed() {
    let project = project();
    project.sh("git init -q sub; echo 1 > sub/a; cd sub; git add a; git -c user.name=T -c user.email=t@t commit -qm a");
    project
        .commit()
        .write("sub/a", "2")
        .write("long", "é".repeat(3000) + " the end");
    let server = Server::playing([done()]);
    project.run_on(&server, &["review"]).exits(0);
    assert!(server.last().has(" the end") && server.last().has("sub has changed"));
}

#[test]
fn the_review_at_the_end_takes_over_what_a_phases_review_left_open() {
    let project = with_plan();
    let first = [shell("echo stub > a"), done()]
        .into_iter()
        .chain(objection());
    let server = Server::playing(Vec::from_iter(first.chain([
        finish("BLOCKED_PREREQ", "No."),
        done(),
        done(),
    ])));
    project
        .run_on(&server, &["exec", "plan.md", "--review", "phase"])
        .exits(3);
    project
        .run(&["resume", "--review", "end"])
        .exits(0)
        .says("Review [nothing must be fixed");
    assert!(server.last().has("a:1: must be fixed"));
}
