//! The run folder, and `agent log`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn recorded(steps: usize) -> (Project, Server) {
    let project = project();
    add_sources(&project);
    project.commit().write("plan.md", plan_of(2));
    let script = long_run(0..steps)
        .chain([checkpoint("half"), done()])
        .chain(crate::context::talk(1..22))
        .chain([write("new.txt", "x"), done()]);
    let server = Server::playing(script);
    project
        .run_on(
            &server,
            &[
                "exec",
                "plan.md",
                "--window",
                "14000",
                "--run-dir",
                "../run",
            ],
        )
        .exits(0);
    (project, server)
}

#[test]
fn two_runs_in_different_folders_send_the_same_bytes_and_write_the_same_log() {
    let (first, sent) = recorded(25);
    let (second, sent_again) = recorded(25);
    let bodies = |server: &Server| {
        server
            .requests()
            .into_iter()
            .map(|request| request.raw)
            .collect::<Vec<_>>()
    };
    assert!(
        bodies(&sent) == bodies(&sent_again) && sent.requests().iter().any(Request::is_summary)
    );
    assert_eq!(logs_of(&first.last_run()), logs_of(&second.last_run()));
    for (body, number) in bodies(&sent).iter().zip(1..) {
        assert_eq!(
            first
                .run(&["log", "show", "../run", "--request", &number.to_string()])
                .exits(0)
                .out,
            *body
        );
    }
    first
        .run(&["log", "show", "last", "--request", "999"])
        .exits(2)
        .says("no request 999");
    first
        .run(&["log", "show"])
        .exits(0)
        .says("kept (pinned: failing tests): r20")
        .says("pruned r3 (");
    first
        .run(&["log", "diff", "../run", second.last_run().to_str().unwrap()])
        .exits(0)
        .says("the same");
    assert_eq!(
        first.last_run().metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn diff_finds_where_two_runs_part() {
    let project = project();
    for (run, word) in [("../a", "apple"), ("../b", "pear")] {
        project.write("fruit", word);
        project
            .run_on(
                &Server::playing([shell("true"), read("fruit"), done()]),
                &["exec", "-p", "go", "--run-dir", run],
            )
            .exits(0);
    }
    project
        .run(&["log", "diff", "../a", "../b"])
        .exits(1)
        .says("after request 2")
        .says("-apple\n+pear");
}

/// Writes records as a log whose chain is whole, as a forger would.
fn chained(records: impl Iterator<Item = String>) -> String {
    let mut head = vec![0; 32];
    let line = |record: String| {
        head = blake3::Hasher::new()
            .update(&head)
            .update(record.as_bytes())
            .finalize()
            .to_hex()[..32]
            .into();
        format!(
            "{{\"hash\":\"{}\",\"record\":{record}}}\n",
            String::from_utf8_lossy(&head)
        )
    };
    records.map(line).collect()
}

#[test]
fn verify_fails_on_any_alteration() {
    let (project, _) = recorded(25);
    project
        .run(&["log", "verify", "../run"])
        .exits(0)
        .says("derived again");
    const PHASE: &str = "conversations/1.jsonl";
    let log = project.read(format!("../run/{PHASE}"));
    let run_log = project.read("../run/context.jsonl");
    let forged = |old: &str, new: &str| {
        chained(
            log.lines()
                .map(|line| line[52..line.len() - 1].replace(old, new)),
        )
    };
    let without = |log: &str, at: usize| {
        log.split_inclusive('\n')
            .enumerate()
            .filter(|line| line.0 != at)
            .map(|line| line.1)
            .collect::<String>()
    };
    let without_last = |log: &str| without(log, log.lines().count() - 1);
    for (file, altered, complaint) in [
        (
            PHASE,
            log.replacen("gave 41", "gave 42", 1),
            "hash chain is broken",
        ),
        (PHASE, without(&log, 7), "hash chain is broken"),
        (
            PHASE,
            without_last(&log),
            "the end of conversations/1.jsonl is missing",
        ),
        (
            "context.jsonl",
            without(&run_log, 1),
            "hash chain is broken",
        ),
        ("context.jsonl", without_last(&run_log), "a log ends early"),
        (PHASE, forged("gave 41", "gave 42"), "does not rebuild"),
        (
            PHASE,
            forged("\"mode\":\"cached\"", "\"mode\":\"eager\""),
            "would have decided otherwise",
        ),
        (
            "outputs/r3.txt",
            "other".into(),
            "r3.txt is missing or was changed",
        ),
        (
            "handoff-phase1.md",
            "other".into(),
            "handoff-phase1.md is missing or was changed",
        ),
    ] {
        let path = format!("../run/{file}");
        let original = project.read(format!("../run/{file}"));
        project
            .write(&path, altered)
            .run(&["log", "verify", "../run"])
            .exits(1)
            .says(complaint);
        project.write(&path, original);
    }
    project.write(
        "../run/run.json",
        project
            .read("../run/run.json")
            .replace("\"format\": 2", "\"format\": 3"),
    );
    project
        .run(&["log", "verify", "../run"])
        .exits(2)
        .says("newer version");
}

#[test]
fn rerun_shows_the_first_output_that_differs() {
    let project = project();
    project
        .write("tracked", "old\n")
        .write(".gitignore", "ignored\n")
        .commit()
        .write("tracked", "dirty\n")
        .write("untracked", "new\n");
    let commit = shell(
        "git -c user.name=$$ -c user.email=a@localhost commit -qam x; git log -1 --format=%H",
    );
    let varying = shell("echo took 0.$$s in $TMPDIR/x under $PWD");
    let script = [
        shell("cat tracked untracked"),
        varying,
        edit("tracked", "dirty", "edited"),
        read("tracked"),
        commit,
        done(),
    ];
    project
        .run_on(
            &Server::playing(script),
            &["exec", "-p", "go", "--verify", "cat tracked"],
        )
        .exits(0);
    project.write("tracked", "changed since\n").commit();
    project
        .run(&["log", "rerun"])
        .exits(0)
        .says("The same: 6 outputs");
    assert_eq!(project.read("tracked"), "changed since\n");

    project.write("ignored", "only here\n");
    project
        .run_on(
            &Server::playing([shell("true"), shell("cat ignored"), done()]),
            &["exec", "-p", "go"],
        )
        .exits(0);
    project
        .run(&["log", "rerun", "last"])
        .exits(1)
        .says("r2 differs")
        .says("-only here");
}

#[test]
fn prune_deletes_only_old_runs_of_the_store() {
    let project = project();
    for flags in [&[][..], &["--run-dir", "../mine"]] {
        project
            .run_on(
                &Server::playing([write("a", "x"), done()]),
                &[&["exec", "-p", "go"], flags].concat(),
            )
            .exits(0);
    }
    project
        .run(&["log", "prune"])
        .exits(0)
        .says("Deleted 0 runs");
    project
        .run(&["log", "prune", "--older-than", "0s"])
        .exits(0)
        .says("Deleted 1 run");
    assert_eq!(project.run(&["log", "list"]).out.lines().count(), 1);
    project.run(&["log", "verify", "../mine"]).exits(0);
}

#[test]
fn the_demo_runs_its_plan_and_says_that_it_is_scripted() {
    let project = project();
    project
        .run(&["demo", "--run-dir", "run"])
        .exits(0)
        .says("scripted")
        .says("pruned r")
        .says("Phase 3: Document refunds [DONE, 1 check passed]");
    project.run(&["log", "verify", "run"]).exits(0);
}

#[test]
fn resume_writes_lost_handoffs_again() {
    let project = project();
    let task = call("task", json!({"prompt": "Look."}));
    let server = Server::playing([task, done(), done(), finish("BLOCKED_PREREQ", "?"), done()]);
    project
        .write("plan.md", plan_of(2))
        .run_on(&server, &["exec", "plan.md", "--run-dir", "../run"])
        .exits(3);
    project.sh("rm ../run/handoff-*");
    project.run(&["resume"]).exits(0);
    project.run(&["log", "verify"]).exits(0);
}

/// Runs a task that writes this file, and returns the run's folder.
fn run_that_writes(project: &Project, file: &str) -> std::path::PathBuf {
    let server = Server::playing([write(file, "x"), done()]);
    project.run_on(&server, &["exec", "-p", file]).exits(0);
    project.last_run()
}

#[test]
fn a_damaged_run_is_named_hides_no_other_and_keeps_its_undo_steps() {
    for damage in ["printf '{' >", ": >", "echo '{}' >", "rm"] {
        let project = project();
        let older = run_that_writes(&project, "older");
        let file = run_that_writes(&project, "newer").join("run.json");
        let (name, whole) = (file.to_str().unwrap(), project.read(&file));
        project.sh(&format!("{damage} '{name}'"));
        let run_folder = file.parent().unwrap().to_str().unwrap();

        let listed = project.run(&["log", "list"]).exits(0).says(run_folder);
        holds(&listed.out, "older");
        // The older run must not be taken for the last.
        project.run(&["resume"]).exits(2).says(run_folder);
        project
            .run(&["log", "verify", older.to_str().unwrap()])
            .exits(0);
        project
            .run(&["log", "prune", "--older-than", "0s"])
            .exits(0)
            .says("Deleted 1 run")
            .says("undo history and all caches are kept");

        project.write(&file, whole).run(&["undo"]).exits(0);
        assert_eq!(project.sh("ls"), "older\n", "{damage}");
    }
}

#[test]
fn a_run_that_an_editor_has_saved_reads_the_same() {
    let project = project();
    let run = run_that_writes(&project, "a");
    let read = || ["list", "verify", "report"].map(|it| project.run(&["log", it]).exits(0).out);
    let before = read();
    for name in ["run.json", "work-1.json", "context.jsonl"] {
        let text = project.read(run.join(name)).replace('\n', "\r\n");
        project.write(run.join(name), format!("\u{feff}{text}"));
    }
    assert!(read() == before);
}

#[test]
fn rerun_names_a_damaged_file_and_reports_no_difference() {
    let project = project();
    project.commit().write("dirty", "x\n");
    let run = run_that_writes(&project, "a");
    for name in ["outputs/r1.txt", "start.patch"] {
        let whole = project.read(run.join(name));
        let ran = project
            .write(run.join(name), "other\n")
            .run(&["log", "rerun"]);
        assert_ne!(ran.code, 0);
        lacks(&ran.says(name).out, "differs");
        project.write(run.join(name), whole);
    }
    project.run(&["log", "rerun"]).exits(0);
}

#[test]
fn rerun_knows_an_interruption_from_the_log_and_not_from_its_words() {
    let project = project();
    let words = include_str!("../prompts/interrupted.md").trim_end();
    project.write("words", words).commit();
    let slow = shell("echo started; touch begun; sleep 600");
    let server = Server::playing([read("words"), slow]);
    let mut agent = project.agent_on(&server, &["exec", "-p", "go"]);
    let quiet = std::process::Stdio::null;
    let mut child = agent.stdout(quiet()).stderr(quiet()).spawn().unwrap();
    until("the command has begun", || project.has("begun"));
    signal(&child, rustix::process::Signal::INT);
    child.wait().unwrap();
    project
        .run_on(&Server::playing([done()]), &["resume"])
        .exits(0);
    project
        .run(&["log", "rerun"])
        .exits(0)
        .says("The same: 1 output");
}
