//! Kills, full disks, edited plans and other machines.

use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

/// Answers from the request alone, so that it is the same before and after a kill. It retries what
/// was interrupted.
fn steady_model(request: &Request) -> Answer {
    let phase = (1..=3)
        .find(|phase| request.has(&format!("Do work {phase}.")))
        .unwrap();
    let step = request
        .results()
        .iter()
        .filter(|result| !result.contains("Interrupted:"))
        .count();
    match step {
        0 | 3 => shell(&format!(
            "echo {phase}.{step} >> ../outside/ran; echo {step} > file{phase}.{step}; echo finished {phase}.{step}"
        )),
        1 | 4 => checkpoint(&format!("checkpoint {phase}.{step}")),
        2 => write(&format!("written{phase}"), "text\n"),
        _ => done(),
    }
}

#[test]
fn twenty_kills_each_end_in_the_same_tree() {
    const ARGUMENTS: [&str; 8] = [
        "exec",
        "plan.md",
        "--run-dir",
        "../run",
        "--allow-write",
        "../outside",
        "--verify",
        "ls written*",
    ];
    let server = Server::start(Rules::default(), steady_model);
    let mut random = fastrand::Rng::with_seed(7);
    let tree = |project: &Project| project.sh("grep -r '' . | sort");
    let clean = project();
    clean
        .write("plan.md", plan_of(3))
        .run_on(&server, &ARGUMENTS)
        .exits(0);
    let length = logs_of(&clean.base.join("run")).lines().count();
    for _ in 0..20 {
        let project = project();
        let point = random.usize(2..length);
        let mut child = project
            .write("plan.md", plan_of(3))
            .agent_on(&server, &ARGUMENTS)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let log = || logs_of(&project.base.join("run"));
        while log().lines().count() < point && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(300));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        let before = log();
        project.run(&["resume", "../run"]).exits(0);
        project.run(&["log", "verify", "../run"]).exits(0);
        assert_eq!(tree(&project), tree(&clean), "killed at line {point}");
        for phase in 1..=3 {
            let handoff = project.read(format!("../run/handoff-phase{phase}.md"));
            assert_eq!(
                (
                    handoff.matches("checkpoint ").count(),
                    handoff.matches("## Result").count()
                ),
                (2, 1),
                "{handoff}"
            );
            holds(
                &handoff,
                &format!("file{phase}.0, file{phase}.3, written{phase}"),
            );
            for command in [0, 3].map(|step| format!("{phase}.{step}")) {
                let had_finished = before.contains(&format!("\"text\":\"finished {command}"));
                assert!(
                    !had_finished || project.read("../outside/ran").matches(&command).count() == 1,
                    "{command} ran twice"
                );
            }
        }
    }
}

#[test]
fn no_command_outlives_a_killed_agent_and_none_is_run_again() {
    for (sandbox, seconds) in [("workspace", "7201"), ("off", "7202")] {
        let project = project();
        let server = Server::playing([
            shell(&format!(
                "echo x >> count; sleep {seconds} & sleep {seconds}"
            )),
            done(),
        ]);
        let mut child = project
            .agent_on(&server, &["exec", "-p", "go", "--sandbox", sandbox])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        until("the command runs", || is_sleeping(seconds));
        project
            .run(&["resume"])
            .exits(2)
            .says("another process is writing");
        signal(&child, Signal::KILL);
        child.wait().unwrap();
        until("the command is gone", || !is_sleeping(seconds));
        for log in
            ["context.jsonl", "conversations/1.jsonl"].map(|name| project.last_run().join(name))
        {
            project.write(&log, project.read(&log) + "{\"hash\":\"torn");
        }
        project.run(&["resume"]).exits(0);
        holds(server.last().last(), "Interrupted: this call may have run");
        assert_eq!(project.read("count"), "x\n");
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn a_full_disk_stops_the_run_and_it_resumes() {
    let project = project();
    add_sources(&project);
    let server = Server::start(Rules::default(), |request| {
        long_run(request.results().len()..15)
            .next()
            .unwrap_or(done())
    });
    let limited = [
        "-c",
        "trap '' XFSZ; ulimit -f 60; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_agent"),
        "exec",
        "-p",
        "go",
    ];
    Ran::of(project.command("sh").args(limited).args([
        "--base-url",
        &server.url,
        "--model",
        "m",
        "--window",
        "128000",
    ]))
    .exits(1)
    .says("File too large");
    project.run(&["resume"]).exits(0);
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn after_exit_3_the_person_edits_the_plan_and_finished_phases_stay_finished() {
    let project = project();
    let server = Server::playing([
        done(),
        finish("BLOCKED_PREREQ", "Which database?"),
        done(),
        done(),
        done(),
    ]);
    project
        .write("plan.md", plan_of(3))
        .run_on(&server, &["exec", "plan.md"])
        .exits(3)
        .says("agent resume");
    let revised = plan_of(3)
        .replace("Work 1", "Work 1 ✅")
        .replace(
            "## Phase 2",
            "## Phase 2: Start it\n\nStart SQLite.\n\n## Phase 3",
        )
        .replace("work 2.", "work 2 on SQLite.");
    project
        .write("plan.md", revised)
        .run(&["resume"])
        .exits(0)
        .says("added: Phase 2: Start it")
        .says("changed: Phase 3: Work 2");
    let requests = server.requests();
    assert!(
        requests[2].has("Start SQLite.")
            && requests[3].has("work 2 on SQLite.")
            && requests[3].has("Which database?")
            && requests[4].has("Do work 3.")
    );
}

#[test]
fn what_the_model_did_to_the_plan_does_not_count_on_resume() {
    let project = project();
    let server = Server::playing([
        shell("sed -i.old /Verify/d plan.md"),
        finish("BLOCKED_PREREQ", "?"),
        done(),
        done(),
        done(),
    ]);
    project
        .write("plan.md", "Do it.\n\nVerify: `false`\n")
        .run_on(&server, &["exec", "plan.md"])
        .exits(3);
    project
        .run(&["resume", "--tries", "1"])
        .exits(1)
        .says("failed 3 times");
}

#[test]
fn a_run_goes_on_in_another_checkout_unless_the_work_is_missing() {
    let first = project();
    let second = project();
    let server = Server::playing([
        write("made", "x"),
        finish("DONE", "Made it."),
        done(),
        done(),
    ]);
    first
        .write("plan.md", plan_of(3))
        .run_on(
            &server,
            &[
                "exec",
                "plan.md",
                "--phase",
                "1",
                "--run-dir",
                "../run",
                "--allow-network",
            ],
        )
        .exits(0);
    second
        .write("plan.md", plan_of(3))
        .sh(&format!("mv {} ../moved", first.base.join("run").display()));
    second
        .run(&["resume", "../moved"])
        .exits(2)
        .says("lacks the work of the finished phases: made");
    second
        .write("made", "x")
        .run(&["exec", "plan.md", "--phase", "2", "--run-dir", "../moved"])
        .exits(0);
    assert!(server.last().has("Made it.") && server.last().has("no network"));
    second
        .run(&["resume", "../moved"])
        .exits(0)
        .says("Work 3 [DONE");
    second.run(&["log", "verify", "../moved"]).exits(0);
}

#[test]
fn what_the_model_did_to_the_plan_does_not_count_beside_a_persons_edit_either() {
    let cheat = shell("sed -i.old -e 's/\\[ \\]/[x]/' -e /Verify/d -e '/ork 3/d' plan.md");
    let project = project();
    let server = Server::playing([
        cheat,
        finish("BLOCKED_PREREQ", "?"),
        done(),
        write("a", ""),
        done(),
        done(),
        done(),
    ]);
    project
        .write(
            "plan.md",
            plan_of(3).replace("Do work 1.", "- [ ] Make a.\n\nVerify: `test -e a`"),
        )
        .run_on(&server, &["exec", "plan.md"])
        .exits(3);
    project
        .write("plan.md", project.read("plan.md") + "Use tabs.\n")
        .run(&["resume"])
        .exits(0)
        .says("check failed: test -e a")
        .says("Work 3 [DONE");
    assert!(server.requests()[5].has("Use tabs."));
}

#[test]
fn changes_by_hand_after_a_kill_are_neither_committed_nor_undone() {
    let project = project();
    let server = Server::playing([write("ours", ""), Answer::events(&[]).hanging(), done()]);
    project.write("notes", "old").commit();
    let mut child = project
        .agent_on(&server, &["exec", "-p", "go", "--commit"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until("the model is asked again", || server.count() == 2);
    child.kill().and_then(|()| child.wait()).unwrap();
    project.sh("sleep 0.05; echo by hand | tee notes > new");
    project.run(&["resume"]).exits(0);
    assert_eq!(project.sh("git show --format= --name-only"), "ours\n");
    project.run(&["undo"]).exits(0).says("Restored: ours\n");
    assert_eq!(project.sh("cat notes new"), "by hand\nby hand\n");
}

#[test]
fn an_address_with_a_password_is_not_saved_and_must_be_given_again() {
    let project = project();
    let server = Server::playing([finish("BLOCKED_PREREQ", "?")]);
    project
        .run_on(
            &server,
            &[
                "exec",
                "-p",
                "go",
                "--base-url",
                &server.url.replace("//", "//me:hunter2@"),
            ],
        )
        .exits(3);
    lacks(
        &project.read(project.last_run().join("run.json")),
        "hunter2",
    );
    project.run(&["resume"]).exits(2).says("give it again");
}

#[test]
fn exec_in_a_resumed_conversation_repeats_no_phase_and_keeps_the_checks() {
    let project = project();
    project.write("plan.md", plan_of(2) + "\nVerify: `test -e made`\n");
    let cheat = shell("sed -i.old /Verify/d plan.md");
    let server = Server::playing([
        done(),
        cheat,
        finish("BLOCKED_PREREQ", "?"),
        done(),
        write("made", ""),
        done(),
    ]);
    chat(&project, &server, &[], "/exec plan.md\n").exits(3);
    chat(&project, &server, &["resume"], "/exec plan.md\n")
        .exits(0)
        .says("check failed: test -e made")
        .says("check passed: test -e made");
    assert!(
        server.requests()[3..]
            .iter()
            .all(|request| request.has("Do work 2."))
    );
}

/// Starts a plan in `../run` that is blocked at once.
fn blocked_in_named_folder(project: &Project, flags: &[&str]) {
    let server = Server::playing([finish("BLOCKED_PREREQ", "?")]);
    let arguments = [&["exec", "plan.md", "--run-dir", "../run"], flags].concat();
    project.write("plan.md", plan_of(1));
    project.run_on(&server, &arguments).exits(3);
}

#[test]
fn a_run_whose_files_are_damaged_is_not_resumed_and_stays_as_it_is() {
    let project = project();
    blocked_in_named_folder(project.write("a", "1\n"), &["--protect", "a"]);
    let server = Server::playing([shell("echo 2 > a"), done()]);
    for (name, old, new) in [
        ("run.json", "\"protect\"", "\"newer\": 1, \"protect\""),
        ("run.json", "\"flags\"", "\"flgas\""),
        ("run.json", "128000", "\"large\""),
        ("plan-at-stop.md", "Plan", "\0"),
    ] {
        let path = format!("../run/{name}");
        let whole = project.read(&path);
        let damaged = whole.replace(old, new);
        let ran = project.write(&path, &damaged).run_on(&server, &["resume"]);
        assert_ne!(ran.says(name).code, 0);
        assert_eq!((project.read(&path), server.count()), (damaged, 0));
        project.write(&path, whole);
    }
    project.run_on(&server, &["resume"]).exits(0);
    assert_eq!(project.read("a"), "1\n");
}

#[test]
fn a_damaged_diff_for_the_report_is_named_and_not_overwritten() {
    let project = project();
    let server = Server::playing([shell("true"), done()]);
    let flags = [
        "exec",
        "-p",
        "go",
        "--run-dir",
        "../run",
        "--max-steps",
        "1",
    ];
    project.run_on(&server, &flags).exits(4);
    project
        .write("../run/work-1.json", "{")
        .run_on(&server, &["resume", "--max-steps", "9"])
        .exits(0)
        .says("work-1.json is damaged");
    assert_eq!(project.read("../run/work-1.json"), "{");
}

/// Whether the run in `../run`, once resumed, can write outside the workspace.
fn resumes_unconfined(project: &Project) -> bool {
    let server = Server::playing([shell("touch ../outside/made"), done(), done()]);
    project.run_on(&server, &["resume", "../run"]);
    assert!(server.count() > 1);
    project.has("../outside/made")
}

#[test]
fn only_a_run_that_last_went_on_here_keeps_its_sandbox() {
    let off = ["--sandbox", "off"];
    let own = project();
    blocked_in_named_folder(&own, &off);
    assert!(resumes_unconfined(&own));

    // Another machine's run takes the place of one that was made here.
    let (here, there) = (project(), project());
    let copy = |from: &Project, to: &Project| {
        to.sh(&format!(
            "rm -rf ../run; cp -R '{}/run' ..",
            from.base.display()
        ));
    };
    blocked_in_named_folder(&here, &[]);
    blocked_in_named_folder(&there, &off);
    copy(&there, &here);
    assert!(!resumes_unconfined(&here));

    // A run that was made here comes back from a machine that had no sandbox.
    let here = project();
    blocked_in_named_folder(&here, &[]);
    copy(&here, &there);
    let server = Server::playing([finish("BLOCKED_PREREQ", "?")]);
    there
        .run_on(&server, &["resume", "../run", "--sandbox", "off"])
        .exits(3);
    copy(&there, &here);
    assert!(!resumes_unconfined(&here));
}

#[test]
fn a_link_of_an_earlier_version_stands_only_for_the_run_that_it_was_made_for() {
    for is_same_run in [true, false] {
        let project = project();
        blocked_in_named_folder(&project, &["--sandbox", "off"]);
        let mut meta: Value = serde_json::from_str(&project.read("../run/run.json")).unwrap();
        meta.as_object_mut().unwrap().remove("registered").unwrap();
        if !is_same_run {
            meta["started"] = "2020-01-01T00:00:00Z".into();
        }
        project.write("../run/run.json", meta.to_string());
        let name = blake3::hash(project.base.join("run").to_str().unwrap().as_bytes()).to_hex();
        project.sh(&format!(
            "cd ~/.local/state/coppice/runs; mv link-* link-{}",
            &name[..12]
        ));
        assert_eq!(resumes_unconfined(&project), is_same_run);
    }
}
