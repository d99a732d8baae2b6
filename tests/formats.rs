//! Run folders of every format.
//!
//! Each fixture was written by the first release of its format. They must open for ever: never
//! regenerate them.

use std::path::PathBuf;

use crate::support::*;

fn fixture(name: &str) -> String {
    format!("{}/../../tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The name that the releases give to the folder in which they keep something for this key.
fn name_for(key: impl ToString) -> String {
    blake3::hash(key.to_string().as_bytes()).to_hex()[..32].into()
}

/// A project as the release left it: its files, its snapshots, and its run, whose folder is
/// returned.
fn restored(name: &str) -> (Project, PathBuf) {
    let project = project();
    let state = project.home.join(".local/state/coppice");
    let run = state.join("runs/old");
    let store = state
        .join("snapshots")
        .join(name_for(project.root.display()));
    let script = r#"mkdir -p "$2" "$3"; cp -R "$1/run/." "$2"; cp -R "$1/snapshots/." "$3"; cp "$1"/project/* .; chmod 644 *"#;
    Ran::of(
        project
            .command("sh")
            .args(["-ec", script, "sh", &fixture(name)])
            .args([&run, &store]),
    )
    .exits(0);
    let meta = run.join("run.json");
    project.write(
        &meta,
        project
            .read(&meta)
            .replace("/project", project.root.to_str().unwrap()),
    );
    (project, run)
}

/// The hashes that were logged for the requests of one log, when they were sent.
fn logged_hashes(log: &str) -> Vec<String> {
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter_map(|line| line["record"]["request"]["hash"].as_str().map(String::from))
        .collect()
}

fn shown_hash(project: &Project, run: &str, number: usize) -> String {
    let body = project
        .run(&["log", "show", run, "--request", &number.to_string()])
        .exits(0)
        .out;
    blake3::hash(body.as_bytes()).to_hex()[..32].into()
}

#[track_caller]
fn assert_shows(project: &Project, run: &str, hashes: &[String]) {
    project.run(&["log", "verify", run]).exits(0).says("OK: ");
    let shown: Vec<_> = (1..=hashes.len())
        .map(|number| shown_hash(project, run, number))
        .collect();
    assert!(hashes.len() > 3 && shown == hashes, "{run}");
}

/// Reasoning must come back as it was given. On the chat API, only some providers have any.
fn server_for(api: &str, script: impl IntoIterator<Item = Answer>) -> Server {
    Server::playing_by(
        Rules {
            thinks: api != "chat",
            ..Rules::default()
        },
        script,
    )
}

#[test]
fn finished_runs_of_format_1_verify() {
    for api in APIS {
        project()
            .run(&["log", "verify", &fixture(&format!("format-1/{api}"))])
            .exits(0)
            .says("taken as logged");
    }
}

#[test]
fn a_blocked_plan_of_format_1_shows_resumes_and_undoes() {
    for api in APIS {
        let (project, run) = restored(&format!("format-1/blocked-{api}"));
        let old_log = project.read(run.join("context.jsonl"));
        let hashes = logged_hashes(&old_log);
        assert_shows(&project, "old", &hashes);
        project
            .run(&["log", "show", "old"])
            .exits(0)
            .says("== Look around")
            .says("== BLOCKED_PREREQ");
        assert!(
            project.read(run.join("context.jsonl")) == old_log
                && !project.has(run.join("conversations"))
        );

        let server = server_for(
            api,
            [
                call("recall", json!({"id": "r1"})),
                write("three", "3\n"),
                done(),
                done(),
            ],
        );
        project
            .run_on(&server, &["resume"])
            .exits(0)
            .says("Work 1 [DONE")
            .says("Work 3 [DONE");
        let requests = server.requests();
        assert!(
            requests[0].has("Do work 2.")
                && requests[0].has("Which database?")
                && !requests[0].has("Do work 1.")
        );
        holds(requests[1].last(), "Wrote 1 lines to one");
        assert_eq!(format!("{:?}", requests[0].api).to_lowercase(), api);
        assert_shows(&project, "old", &hashes);
        assert_eq!(
            project
                .run(&["log", "show", "--request", &(hashes.len() + 4).to_string()])
                .out,
            requests[3].raw
        );
        assert_eq!(project.read(run.join("context.format1.jsonl")), old_log);

        while project.run(&["undo"]).code == 0 {}
        assert_eq!(project.sh("ls"), "plan.md\n");
    }
}

#[test]
fn a_conversation_of_format_1_with_summaries_shows_resumes_and_undoes() {
    for api in APIS {
        let (project, run) = restored(&format!("format-1/repl-{api}"));
        let old_log = project.read(run.join("context.jsonl"));
        holds(&old_log, "\"summarize\":");
        let hashes = logged_hashes(&old_log);
        assert_shows(&project, "old", &hashes);

        let server = server_for(api, [say("Welcome back.")]);
        let flags = ["resume", "--window", "7000"];
        chat(&project, &server, &flags, "And now?\n/undo\n")
            .exits(0)
            .says("Changed it.")
            .says("Restored: notes");
        for text in [
            "Earlier work, in brief.",
            "Change the notes.",
            "Changed it.",
            "And now?",
        ] {
            assert!(server.last().has(text), "{api}: {text}");
        }
        assert_eq!(
            (project.read("notes"), server.refusals()),
            ("first\n".into(), vec![])
        );
        assert_shows(&project, "old", &hashes);
    }
}

#[test]
fn undo_needs_no_upgrade() {
    let (project, run) = restored("format-1/blocked-chat");
    project.run(&["undo"]).exits(0).says("Restored: two");
    assert_eq!(project.sh("ls"), "one\nplan.md\n");
    holds(&project.read(run.join("run.json")), "\"format\": 1");
}

#[test]
fn an_upgrade_that_was_killed_at_any_step_is_finished_by_the_next() {
    let (upgraded, new) = restored("format-1/blocked-chat");
    // It is refused after the upgrade, and before anything is logged.
    upgraded
        .run_on(&server_for("chat", []), &["resume", "--phase", "99"])
        .exits(2)
        .says("was upgraded");
    let steps = [
        r#"mkdir upgrade; head -c 700 "$1/context.jsonl" > upgrade/context.jsonl"#,
        r#"cp -R "$1/context.jsonl" "$1/conversations" "$1/context.format1.jsonl" upgrade"#,
        "mv upgrade/context.format1.jsonl .",
        "mv upgrade/conversations .",
        "mv upgrade/context.jsonl .",
        "rmdir upgrade",
    ];
    for count in 1..=steps.len() {
        let (project, run) = restored("format-1/blocked-chat");
        let old_log = project.read(run.join("context.jsonl"));
        Ran::of(
            project
                .command("sh")
                .args(["-ec", &steps[..count].join(";"), "sh"])
                .arg(&new)
                .current_dir(&run),
        )
        .exits(0);
        assert_shows(&project, "old", &logged_hashes(&old_log));
        project
            .run_on(&server_for("chat", [done(), done()]), &["resume"])
            .exits(0);
        project.run(&["log", "verify"]).exits(0);
        assert!(
            project.read(run.join("context.format1.jsonl")) == old_log
                && !project.has(run.join("upgrade"))
        );
    }
}

#[test]
fn an_altered_run_of_format_1_is_refused_and_left_as_it_is() {
    let (project, run) = restored("format-1/blocked-chat");
    let altered = project
        .read(run.join("context.jsonl"))
        .replace("Which database?", "Which datatype?");
    project.write(run.join("context.jsonl"), &altered);
    project
        .run_on(&server_for("chat", []), &["resume"])
        .exits(1)
        .says("hash chain is broken");
    assert_eq!(project.read(run.join("context.jsonl")), altered);
    holds(&project.read(run.join("run.json")), "\"format\": 1");
}

#[test]
fn a_run_of_format_2_shows_what_was_sent_whatever_is_sent_today() {
    let project = project();
    let sent = project.read(fixture("format-2/sent.txt"));
    assert_shows(
        &project,
        &fixture("format-2/run"),
        &Vec::from_iter(sent.lines().map(String::from)),
    );
}

/// A conversation with summaries, subagents side by side, a plan and a handoff.
fn varied_run(project: &Project) -> Server {
    let question = || json!({"prompt": "Où est-ce?"});
    let script = [
        call("task", question()).and("task", question()),
        done(),
        done(),
    ]
    .into_iter()
    .chain(crate::context::talk(1..12))
    .chain([
        say("Ready."),
        write("one", "1\n"),
        done(),
        done(),
        say("It ran."),
        say("A handoff."),
        say("Bye."),
    ]);
    let server = Server::playing(script);
    project.write("plan.md", plan_of(2));
    let lines = "Begin.\n/exec plan.md\nWell?\n/handoff\nGoodbye.\n";
    chat(
        project,
        &server,
        &["--window", "7000", "--run-dir", "../run"],
        lines,
    )
    .exits(0);
    assert!(server.requests().iter().any(Request::is_summary));
    server
}

#[test]
fn a_script_that_knows_only_the_docs_rebuilds_every_request() {
    let project = project();
    let server = varied_run(&project);
    project.run(&["log", "verify", "../run"]).exits(0);
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../scripts/rebuild_requests.py"
    );
    Ran::of(
        project
            .command("python3")
            .args([script, "../run", "../bodies"]),
    )
    .exits(0);
    for (request, number) in server.requests().iter().zip(1..) {
        assert_eq!(
            project.read(format!("../bodies/{number}.json")),
            request.raw,
            "request {number}"
        );
        assert_eq!(
            project
                .run(&["log", "show", "--request", &number.to_string()])
                .out,
            request.raw
        );
    }
    assert_eq!(project.sh("ls ../bodies").lines().count(), server.count());
}

/// Unpacks an archive of `format-2/stopped`, as if the release had run in this project. The run's
/// folder is returned too.
fn stopped(name: &str) -> (Project, PathBuf) {
    let project = project();
    let archive = fixture(&format!("format-2/stopped/{name}.tar.gz"));
    project.sh(&format!("tar -xpzf '{archive}' -C .."));
    let state = project.home.join(".local/state/coppice");
    let only_entry = |folder: PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let rename_only_entry = |folder: PathBuf, name: &str| {
        std::fs::rename(only_entry(folder.clone()), folder.join(name)).unwrap();
        folder.join(name)
    };
    let relocate = |file: PathBuf| {
        let base = project.base.to_str().unwrap();
        project.write(&file, project.read(&file).replace("/fixture", base));
    };
    let run = only_entry(state.join("runs"));
    relocate(run.join("run.json"));
    rename_only_entry(state.join("snapshots"), &name_for(project.root.display()));
    if state.join("worktrees").exists() {
        let meta: Value = serde_json::from_str(&project.read(run.join("run.json"))).unwrap();
        let started = meta["started"].as_str().unwrap();
        let name = name_for(format!("{started} {}", project.root.display()));
        let worktree = rename_only_entry(state.join("worktrees"), &format!("{}-2", &name[..12]));
        let tree = worktree.join("tree");
        relocate(tree.join(".git/objects/info/alternates"));
        for part in ["snapshots", "caches"] {
            rename_only_entry(worktree.join(part), &name_for(tree.display()));
        }
    }
    // A file that is newer than the log counts as changed after the run had stopped.
    let log = std::fs::File::open(run.join("context.jsonl")).unwrap();
    log.set_modified(std::time::SystemTime::now()).unwrap();
    project.run(&["log", "verify"]).exits(0).says("OK: ");
    (project, run)
}

/// Every path of the project outside `.git`, with its target or with its permissions and text.
fn tree(project: &Project) -> Vec<String> {
    let describe = |name: &str| {
        let path = project.root.join(name);
        let found = path.symlink_metadata().unwrap();
        let mode = std::os::unix::fs::MetadataExt::mode(&found) & 0o777;
        match path.read_link() {
            Ok(target) => format!("{name} -> {}", target.display()),
            Err(_) if found.is_dir() => format!("{name}/"),
            Err(_) => format!("{name} {mode:o} {}", project.read(name)),
        }
    };
    let names = project.sh("find * ! -name plan.md | LC_ALL=C sort");
    names.lines().map(describe).collect()
}

/// Undoes one step for each of the `earlier` trees, newest first, and redoes them all.
#[track_caller]
fn assert_goes_back_through(project: &Project, earlier: &[&[&str]]) {
    let mut later = Vec::new();
    for expected in earlier {
        later.push(tree(project));
        project.run(&["undo"]).exits(0);
        assert_eq!(tree(project), *expected);
    }
    project.run(&["undo"]).exits(2).says("nothing to undo");
    while let Some(expected) = later.pop() {
        project.run(&["redo"]).exits(0);
        assert_eq!(tree(project), expected);
    }
}

/// Resumes the second phase, which writes `three`. Undoing every step must then give the tree at
/// the `start`, and redoing them the tree at the end.
#[track_caller]
fn assert_resumes_and_goes_back_to(project: &Project, start: &[&str]) -> Vec<String> {
    let script = [shell("echo 3 > three; chmod 644 three"), done(), done()];
    let server = Server::playing(script);
    project
        .run_on(&server, &["resume"])
        .exits(0)
        .says("Work 1 [DONE")
        .says("Work 2 [DONE");
    assert!(!server.requests()[0].has("Do work 1."));
    project.run(&["log", "verify"]).exits(0);
    let end = tree(project);
    assert!(end.contains(&"three 644 3\n".into()), "{end:?}");
    while project.run(&["undo"]).code == 0 {}
    assert_eq!(tree(project), start);
    while project.run(&["redo"]).code == 0 {}
    assert_eq!(tree(project), end);
    end
}

#[test]
fn a_blocked_plan_of_format_2_undoes_redoes_and_resumes() {
    let start = ["notes 644 first\n", "old 644 moved\n"];
    let after_first = [
        "new 644 moved\n",
        "notes 644 first\nsecond\n",
        "one 644 1\n",
    ];
    assert_goes_back_through(&stopped("sandboxed").0, &[&after_first, &start]);
    assert_resumes_and_goes_back_to(&stopped("sandboxed").0, &start);
}

#[test]
fn whole_tree_snapshots_of_format_2_give_back_folders_modes_and_links() {
    let start = [
        "folder/",
        "folder/a 600 a\n",
        "folder/inner/",
        "folder/inner/b 644 b\n",
        "link -> notes",
        "notes 644 first\n",
        "script 644 true\n",
    ];
    let after_first = ["link -> notes", "notes 644 first\n", "script 755 true\n"];
    assert_goes_back_through(&stopped("unsandboxed").0, &[&after_first, &start]);
    assert_resumes_and_goes_back_to(&stopped("unsandboxed").0, &start);
}

#[test]
fn a_run_of_format_2_that_was_killed_in_a_command_is_undone_from_its_snapshot() {
    let start = ["folder/", "folder/a 644 a\n", "notes 644 first\n"];
    let after_first = [&start[..], &["one 644 1\n"]].concat();
    assert_goes_back_through(&stopped("killed").0, &[&after_first, &start]);
    assert_resumes_and_goes_back_to(&stopped("killed").0, &start);
}

#[test]
fn a_rerun_of_format_2_leaves_out_the_call_that_was_interrupted() {
    let (project, _) = stopped("interrupted");
    project
        .run(&["log", "rerun"])
        .exits(0)
        .says("The same: 1 output");
}

#[test]
fn unmerged_work_of_format_2_is_merged_from_its_worktree_or_from_the_run_folder() {
    let rows = numbered_rows(10);
    let start = ["gone 644 gone\n", &format!("shared 644 {rows}")];
    let merged = rows.replace("row 1\n", "first\n").replace("row 10", "last");
    let end = [
        "link -> two",
        "one 644 1\n",
        &format!("shared 644 {merged}"),
        "three 644 3\n",
        "two 755 2\n",
    ];
    assert_goes_back_through(&stopped("side-by-side").0, &[&start]);
    for loss in ["true", "rm runs/*/worktree-phase2.json", "rm -rf worktrees"] {
        let (project, _) = stopped("side-by-side");
        project.sh(&format!("cd ~/.local/state/coppice; {loss}"));
        assert_eq!(
            assert_resumes_and_goes_back_to(&project, &start),
            end,
            "{loss}"
        );
    }
}
