//! Edits come when they are nearly free, also where reasoning is bound to the prefix.

use crate::support::*;

const CLAUDE: [&str; 2] = ["--model", "anthropic/claude-sonnet-5-5"];

fn thinking() -> Rules {
    Rules {
        thinks: true,
        ..Rules::default()
    }
}

/// Commands whose output is soon dead.
fn noise(steps: std::ops::Range<usize>) -> impl Iterator<Item = Answer> {
    steps.map(|step| shell(&format!("seq {step}0000 {step}0600")))
}

/// The numbers, from 0, of the requests that change what an earlier one sent.
fn edits(server: &Server) -> Vec<usize> {
    let requests = server.requests();
    let is_edit = |at: &usize| {
        let mut pairs = requests[at - 1].blocks.iter().zip(&requests[*at].blocks);
        pairs.any(|(earlier, later)| earlier.text != later.text)
    };
    assert_eq!(server.refusals(), [""; 0]);
    (1..requests.len()).filter(is_edit).collect()
}

#[test]
fn a_model_that_binds_reasoning_is_edited_at_the_users_message() {
    for model in [CLAUDE[1], "openai/gpt-6.2-sol"] {
        let script = noise(1..41).chain([say("Done."), say("Yes.")]);
        let server = Server::playing_by(thinking(), script);
        let project = project();
        let flags = ["--model", model, "--window", "200k"];
        chat(&project, &server, &flags, "look\nsure?\n").exits(0);
        assert_eq!(edits(&server), [41], "{model}");
        assert!(server.last().tokens < server.requests()[40].tokens / 2);
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn an_unattended_run_is_edited_when_a_piece_of_work_is_finished() {
    let todo = |first: &str| call("todo", json!({"items": [first, "second"]}));
    let pytest = |name: &str| shell(&format!("bin/pytest {name}"));
    for (before, after) in [
        (todo("first"), todo("[x] first")),
        (pytest("a"), pytest("")),
    ] {
        let project = project();
        project
            .write(
                "bin/pytest",
                "#!/bin/sh\n[ $# = 0 ] && echo '2 passed' && exit; echo '1 failed'; exit 1",
            )
            .sh("chmod +x bin/pytest");
        let script = [before]
            .into_iter()
            .chain(noise(1..41))
            .chain([after, done()]);
        let server = Server::playing_by(thinking(), script);
        project
            .run_on(&server, &[&["exec", "-p", "go"], &CLAUDE[..]].concat())
            .exits(0);
        assert_eq!(edits(&server), [42]);
    }
}

#[test]
fn an_expired_cache_makes_an_edit_free_and_is_in_the_log() {
    let project = project();
    let script = noise(1..14).chain([shell("sleep 2.1"), done()]);
    let server = Server::playing(script);
    project.write(
        "../home/.config/coppice/config.toml",
        format!(
            "[providers.own]\nbase_url = '{}'\nwindow = 200000\ndialect = {{ cache_life_s = 2 }}\n",
            server.url
        ),
    );
    project
        .run(&[
            "exec",
            "-p",
            "go",
            "--model",
            "own/m",
            "--run-dir",
            "../run",
        ])
        .exits(0);
    assert_eq!(edits(&server).last(), Some(&14));
    holds(&logs_of(&project.base.join("run")), "cache_expired");
    project.run(&["log", "verify", "../run"]).exits(0);
}

#[test]
fn old_calls_go_at_a_users_message_and_leave_their_names() {
    let filler = "Some words that take up room. ".repeat(400);
    let note = |step| shell(&format!("echo made_up_name_{step} '{filler}' > /dev/null"));
    let source: String = (0..40)
        .map(|it| format!("let still_current_{it} = compute(a, b, {it});\n"))
        .collect();
    let script = [write("src/deep/kept.rs", &source)]
        .into_iter()
        .chain((0..30).map(note))
        .chain([say("Done."), say("Yes.")]);
    let server = Server::playing(script);
    chat(&project(), &server, &["--window", "200k"], "work\nsure?\n").exits(0);
    assert_eq!(edits(&server), [32]);
    let last = server.last();
    assert!(
        last.has("[pruned r2 output of echo") && last.tokens < server.requests()[31].tokens / 2
    );
    assert!((0..30).all(|step| last.has(&format!("made_up_name_{step}"))));
    assert!(last.has("let still_current_39 = compute(a, b, 39);"));
}

/// A Claude Code transcript of one turn, with a pause before its last request.
fn transcript(pause_minutes: usize) -> String {
    let record = |minute: usize, role: &str, content: Value| {
        let time = format!("2030-01-01T10:{minute:02}:00Z");
        let message = json!({"role": role, "id": format!("{content:.60}"), "content": content});
        format!(
            "{}\n",
            json!({"type": role, "timestamp": time, "message": message})
        )
    };
    let mut text = record(0, "user", json!("go"));
    for step in 0..50 {
        let id = format!("call{step}");
        let output: String = (0..1200).map(|line| format!("{step} {line}\n")).collect();
        let input = json!({"command": format!("run {step}")});
        text += &record(
            0,
            "assistant",
            json!([{"id": id, "type": "tool_use", "name": "Bash", "input": input}]),
        );
        let minute = if step == 49 { pause_minutes } else { 0 };
        text += &record(
            minute,
            "user",
            json!([{"type": "tool_result", "tool_use_id": id, "content": &output[..2_500]}]),
        );
    }
    text + &record(
        pause_minutes,
        "assistant",
        json!([{"type": "text", "text": "Done."}]),
    )
}

#[test]
fn replay_follows_the_model_and_the_transcripts_times() {
    let project = project();
    let cached = |pause, flags: &[&str]| {
        project.write("log.jsonl", transcript(pause));
        let ran = project
            .run(&[&["replay", "log.jsonl", "--json"], flags].concat())
            .exits(0);
        let scores: Value = serde_json::from_str(&ran.out).unwrap();
        (
            scores[0]["mid_turn_edits"].as_u64().unwrap(),
            scores[0]["cost"].as_f64().unwrap(),
        )
    };
    assert!(cached(0, &[]).0 > 0);
    assert_eq!(cached(0, &CLAUDE).0, 0);
    assert_eq!(cached(4, &CLAUDE), cached(0, &CLAUDE));
    assert!(cached(6, &CLAUDE).1 > cached(0, &CLAUDE).1);
    project.run(&["replay", "log.jsonl"]).says("mid-turn edits");
}
