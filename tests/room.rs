//! No reply, and no number of pins or pictures, leaves a run without a way on.

use std::sync::Mutex;

use crate::support::*;

fn within(window: usize, project: &Project, script: impl IntoIterator<Item = Answer>) -> Server {
    let rules = Rules {
        window,
        ..Rules::default()
    };
    let server = Server::playing_by(rules, script);
    let flags = [
        "exec",
        "-p",
        "go",
        "--window",
        &window.to_string(),
        "--max-phase-steps",
        "1000",
    ];
    project.run_on(&server, &flags).exits(0);
    assert_eq!(server.refusals(), [""; 0]);
    project.run(&["log", "verify"]).exits(0);
    server
}

#[test]
fn any_number_of_reads_in_one_reply_fits() {
    for count in [60, 900] {
        let project = project();
        add_sources(&project);
        let more = |reply: Answer, file| {
            reply.and(
                "read_file",
                json!({"path": format!("src/m{}.rs", file % 60)}),
            )
        };
        let reads = (1..count).fold(read("src/m0.rs"), more);
        let server = within(
            16_000,
            &project,
            [reads, call("recall", json!({"id": "r60"})), done()],
        );
        let first = &server.requests()[1];
        assert_eq!(first.has("fn compute_0_49("), count == 60);
        assert!(first.has("recall r60 has it") || first.has("recall has their results"));
        holds(server.last().last(), "fn compute_59_0(");
    }
}

#[test]
fn a_call_larger_than_the_window_still_runs() {
    let project = project();
    within(
        8_000,
        &project,
        [write("big", &numbered_rows(4_000)), done()],
    );
    assert_eq!(project.read("big"), numbered_rows(4_000));
}

#[test]
fn the_oldest_notes_give_way_and_can_be_recalled() {
    let note = |number| {
        call(
            "note",
            json!({"text": format!("Finding {number}. {}", "More. ".repeat(40))}),
        )
    };
    let script = (0..120)
        .map(note)
        .chain([call("recall", json!({"id": "r1"})), done()]);
    let last = within(8_000, &project(), script).last();
    assert!(last.has("Finding 119.") && last.has("Finding 110."));
    holds(last.last(), "Finding 0.");
}

#[test]
fn instructions_that_cannot_fit_stop_the_run_and_are_named() {
    let project = project();
    project
        .write("AGENTS.md", numbered_rows(2_500))
        .run_on(
            &Server::playing([done()]),
            &["exec", "-p", "go", "--window", "8000"],
        )
        .exits(4)
        .says("what cannot be pruned: the instructions");
}

#[test]
fn a_limit_on_bytes_drops_old_pictures_and_keeps_the_budget() {
    let project = project();
    for shot in 0..8 {
        project.write(
            format!("{shot}.png"),
            [b"\x89PNG\r\n\x1a\n".to_vec(), vec![shot; 30_000]].concat(),
        );
    }
    let shots = (0..8).map(|shot| read(&format!("{shot}.png")));
    let script = Mutex::new(shots.chain([done()]));
    let server = Server::start(Rules::default(), move |request| match request.raw.len() {
        0..200_000 => script.lock().unwrap().next().unwrap(),
        _ => Answer::error(413, json!({"error": {"type": "request_too_large"}})),
    });
    project
        .run_on(&server, &["exec", "-p", "go", "--run-dir", "../run"])
        .exits(0)
        .says("old pictures");
    assert!(server.last().has("its picture was removed") && server.last().raw.contains("BwcHBwcH"));
    lacks(&logs_of(&project.base.join("run")), "\"edit\":\"ceiling\"");
    project.run(&["log", "verify", "../run"]).exits(0);
}
