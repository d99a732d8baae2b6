//! Layer 1 in live runs.

use crate::support::*;

fn window(window: usize) -> Rules {
    Rules {
        window,
        ..Rules::default()
    }
}

/// Turns that are mostly the assistant's own text, which only a summary can shrink.
pub fn talk(turns: std::ops::Range<usize>) -> impl Iterator<Item = Answer> {
    turns.map(|turn| {
        let text: String = (0..60)
            .map(|line| format!("Thought {turn}.{line} is about the design. "))
            .collect();
        say(&text).and(
            "shell",
            json!({"command": format!("seq {turn}000 {turn}200")}),
        )
    })
}

#[test]
fn two_hundred_steps_fit_in_32k_and_keep_the_exact_error() {
    for policy in ["cached", "eager"] {
        let project = project();
        add_sources(&project);
        let server = Server::playing_by(window(32_000), long_run(0..200).chain([say("Done.")]));
        project
            .run_on(
                &server,
                &[
                    "exec", "-p", "the task", "--window", "32000", "--policy", policy,
                ],
            )
            .exits(0);
        let requests = server.requests();
        assert_eq!((requests.len(), server.refusals()), (201, vec![]));
        assert!(!requests.iter().any(Request::is_summary));
        assert!(
            requests[200].has(ERROR_LINE)
                && requests[200].has("the task")
                && requests[200].has("[pruned r")
        );
    }
}

#[test]
fn a_run_of_mostly_text_has_its_oldest_third_summarized_after_pruning() {
    let server = Server::playing_by(window(16_000), talk(1..30).chain([say("Done.")]));
    project()
        .run_on(&server, &["exec", "-p", "the task", "--window", "16000"])
        .exits(0);
    let requests = server.requests();
    let at = requests
        .iter()
        .position(Request::is_summary)
        .expect("a summary was asked for");
    let asked = &requests[at];
    let after = &requests[at + 1];
    assert!(
        asked.has("Thought 1.0")
            && !asked.has(&format!("Thought {}.0", at / 2 + 1))
            && asked.tokens < 16_000 / 2
    );
    assert!(!asked.has("1100\n1101"), "a result was not pruned first");
    assert!(
        after.has("[summary")
            && after.has("Earlier work, in brief.")
            && after.has("the task")
            && !after.has("Thought 1.0")
    );
    assert_eq!(server.refusals(), [""; 0]);
}

#[test]
fn a_failed_summary_loses_nothing() {
    let project = project();
    let mut turns = talk(1..30).chain([say("Done.")]);
    let mut summaries = [Answer::error(400, "no"), say("")].into_iter();
    let server = Server::start(window(16_000), move |request| {
        if request.is_summary() {
            summaries.next().unwrap_or(say("In brief."))
        } else {
            turns.next().unwrap()
        }
    });
    project
        .run_on(&server, &["exec", "-p", "go", "--window", "16000"])
        .exits(1)
        .says("summary failed");
    project.run(&["resume"]).exits(1).says("empty reply");
    project.run(&["resume"]).exits(0);
    let asked: Vec<Request> = server
        .requests()
        .into_iter()
        .filter(Request::is_summary)
        .collect();
    assert!(asked[0].raw == asked[1].raw && asked[1].raw == asked[2].raw);
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn off_only_summarizes() {
    let project = project();
    add_sources(&project);
    let server = Server::playing_by(window(16_000), long_run(0..40).chain([done()]));
    project
        .run_on(
            &server,
            &["exec", "-p", "go", "--window", "16000", "--policy", "off"],
        )
        .exits(0);
    assert!(server.requests().iter().any(Request::is_summary));
    assert!(server.requests().iter().all(|request| {
        request
            .results()
            .iter()
            .all(|result| !result.starts_with("[pruned"))
    }));
}

#[test]
fn an_overflow_lowers_the_budget_on_every_api() {
    for api in APIS {
        let project = project();
        add_sources(&project);
        let server = Server::playing_by(window(12_000), long_run(0..40).chain([done()]));
        project
            .run_on(&server, &["exec", "-p", "go", "--api", api])
            .exits(0)
            .says("refused the request as too large");
        assert!(
            (1..=2).contains(&server.refusals().len()),
            "{:?}",
            server.refusals()
        );
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn pins_and_notes_stay_and_recall_returns_the_original() {
    let project = project();
    add_sources(&project);
    let opening = [
        read("src/m1.rs"),
        read("src/m2.rs"),
        call("note", json!({"text": "the port is 8123", "pin": "r1"})),
        call("todo", json!({"items": ["mend the parser"]})),
    ];
    let filler = (0..120).map(|step| shell(&format!("seq {step}000 {step}200")));
    let server = Server::playing(
        opening
            .into_iter()
            .chain(filler)
            .chain([call("recall", json!({"id": "r2"})), done()]),
    );
    project
        .run_on(&server, &["exec", "-p", "go", "--window", "12000"])
        .exits(0);
    let before = &server.requests()[server.count() - 2];
    let after = server.last();
    assert!(
        before.has("the port is 8123")
            && before.has("mend the parser")
            && before.has(&project.read("src/m1.rs"))
    );
    assert!(!before.has(&project.read("src/m2.rs")) && after.has(&project.read("src/m2.rs")));
}

#[test]
fn repeated_text_becomes_a_pointer_until_it_is_asked_for_again() {
    let project = project();
    add_sources(&project);
    let got = results(
        &project,
        vec![
            read("src/m1.rs"),
            shell("cat src/m1.rs"),
            shell("cat src/m1.rs"),
        ],
    );
    holds(&got[1], "[49 lines here are the same as in r1]");
    assert_eq!(got[2], got[0]);
}

#[test]
fn the_fixed_prompt_is_at_most_2000_tokens() {
    let project = project();
    let server = Server::playing([done()]);
    project.write("plan.md", plan_of(1));
    project.run_on(&server, &["exec", "plan.md"]).exits(0);
    assert!(server.last().tokens <= 2_000, "{}", server.last().tokens);
}

#[test]
fn a_result_that_overflows_a_smaller_window_than_was_assumed_is_cut_further() {
    let project = project();
    add_sources(&project);
    let server = Server::playing_by(window(8_000), [read("all"), write("all", "lost"), done()]);
    project.sh("cat src/m1*.rs > all");
    project
        .run_on(&server, &["exec", "-p", "go"])
        .exits(0)
        .says("cut r1 down")
        .says("was not replaced");
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_history_is_brought_down_to_a_much_smaller_window() {
    let project = project();
    let large = Server::playing(talk(1..60));
    project
        .run_on(&large, &["exec", "-p", "go", "--max-steps", "59"])
        .exits(4);
    let small = Server::playing_by(window(8_000), [done()]);
    project
        .run_on(&small, &["resume", "--window", "8000"])
        .exits(0);
    assert_eq!(small.refusals(), [""; 0]);
}
