//! A person steers a run from another terminal: with a message, or by editing its plan.

use std::sync::mpsc;

use crate::support::*;

/// Runs `plan.md`, and does `act` while the request at `held`, from 0, waits for its answer.
fn steered(
    project: &Project,
    flags: &[&str],
    script: Vec<Answer>,
    held: usize,
    act: impl FnOnce(),
) -> (Server, Ran) {
    let (arrive, arrived) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let mut script = script.into_iter().enumerate();
    let server = Server::start(Rules::default(), move |_| {
        let (at, answer) = script.next().unwrap();
        if at == held {
            arrive.send(()).unwrap();
            released.recv().ok();
        }
        answer
    });
    let child = start(project, &server, &[&["exec", "plan.md"], flags].concat());
    arrived
        .recv_timeout(std::time::Duration::from_secs(60))
        .unwrap();
    act();
    drop(release);
    let ran = ending_of(child);
    (server, ran)
}

fn with_plan(phases: usize) -> Project {
    let project = project();
    project.write("plan.md", plan_of(phases)).commit();
    project
}

fn counts(server: &Server, text: &str) -> Vec<usize> {
    Vec::from_iter(
        server
            .requests()
            .iter()
            .map(|it| it.raw.matches(text).count()),
    )
}

#[test]
fn a_message_reaches_the_phase_in_hand_and_all_later_ones_once() {
    let project = with_plan(3);
    project.write(".env", "API_TOKEN=zq81hf02mmx7Kp4Lw9\n");
    let script = vec![shell("true"), shell("true"), done(), done(), done()];
    let (server, ran) = steered(&project, &[], script, 0, || {
        project.run(&["tell", "Keep the old column."]).exits(0);
        project
            .run(&["tell", "last", "Use zq81hf02mmx7Kp4Lw9 there."])
            .exits(0);
    });
    ran.exits(0);
    assert_eq!(counts(&server, "old column"), [0, 1, 1, 1, 1]);
    assert_eq!(counts(&server, " there."), [0, 1, 1, 1, 1]);
    assert_eq!(
        project.sh("grep -rl zq81hf02mmx7Kp4Lw9 ../home || true"),
        ""
    );
    project.run(&["log", "verify"]).exits(0);
    project
        .run(&["tell", "More."])
        .exits(2)
        .says("is not under way");
}

#[test]
fn a_message_that_comes_too_late_is_named_and_kept() {
    let project = with_plan(1);
    let script = vec![finish("BLOCKED_PREREQ", "Which?"), done()];
    let (server, ran) = steered(&project, &[], script, 0, || {
        project.run(&["tell", "The blue one."]).exits(0);
    });
    ran.exits(3).says("before the model saw this message");
    project.run_on(&server, &["resume"]).exits(0);
    assert_eq!(counts(&server, "blue one"), [0, 1]);
}

#[test]
fn a_message_that_a_hook_blocks_is_never_sent() {
    let project = with_plan(2);
    let hook = json!({"type": "command", "command": "! grep -q rude || exit 2"});
    let settings = json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}});
    project.write("../home/.claude/settings.json", settings.to_string());
    let (server, ran) = steered(
        &project,
        &[],
        vec![shell("true"), done(), done()],
        0,
        || {
            project.run(&["tell", "Something rude."]).exits(0);
        },
    );
    assert_eq!(ran.exits(0).err.matches("Not sent").count(), 1);
    assert_eq!(counts(&server, "Something rude"), [0, 0, 0]);
}

#[test]
fn a_command_cannot_leave_a_message() {
    for folder in ["run", "../run"] {
        let project = project_outside_tmp();
        let agent = env!("CARGO_BIN_EXE_agent");
        let server = Server::playing([
            shell(&format!("echo forged | rev > {folder}/message-1.txt")),
            shell(&format!("{agent} tell {folder} $(echo forged | rev)")),
            done(),
        ]);
        project
            .run_on(&server, &["exec", "-p", "go", "--run-dir", folder])
            .exits(0);
        assert!(!server.last().has("degrof"));
        assert!(!project.has(format!("{folder}/message-1.txt")));
    }
}

#[test]
fn an_edit_to_the_plan_is_taken_up_before_the_next_phase() {
    // Tracked by git, ignored by it, and outside the workspace.
    for setup in [
        "true",
        "git rm -q --cached plan.md; echo plan.md > .gitignore",
        "mv plan.md ../outside; ln -s ../outside/plan.md .",
    ] {
        let project = project_outside_tmp();
        project.write("plan.md", plan_of(2)).commit().sh(setup);
        let script = vec![shell("touch one"), done(), done(), done()];
        let (server, ran) = steered(&project, &[], script, 0, || {
            project.write(
                "plan.md",
                plan_of(3).replace("work 2.", "work 2 in French."),
            );
        });
        ran.exits(0)
            .says("plan: changed: Phase 2")
            .says("plan: added: Phase 3");
        assert_eq!(counts(&server, "in French"), [0, 0, 1, 0], "{setup}");
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn an_edit_in_the_last_phase_before_a_stop_is_taken_up_by_the_resume() {
    let project = with_plan(2);
    let script = vec![finish("BLOCKED_PREREQ", "Which?"), done(), done()];
    let (server, ran) = steered(&project, &[], script, 0, || {
        project.write(
            "plan.md",
            plan_of(2).replace("work 2.", "work 2 in French."),
        );
    });
    ran.exits(3);
    project.run_on(&server, &["resume"]).exits(0);
    assert_eq!(counts(&server, "in French"), [0, 0, 1]);
}

#[test]
fn an_edit_does_not_widen_a_choice_of_phases() {
    let project = with_plan(2);
    let (server, ran) = steered(&project, &["--phase", "1"], vec![done()], 0, || {
        project.write(
            "plan.md",
            plan_of(3).replace("work 1.", "work 1 in French."),
        );
    });
    ran.exits(0).says("done already, so not run again");
    assert_eq!(server.count(), 1);
}

#[test]
fn an_edit_that_the_model_may_have_made_is_named_and_not_taken_up() {
    for setup in [
        "true",
        "git rm -q --cached plan.md; echo plan.md > .gitignore",
        "mkdir docs; mv plan.md docs; ln -s docs/plan.md .; echo docs > .gitignore",
    ] {
        let project = with_plan(2);
        project.sh(setup);
        let rewrite = shell("t=$(sed s/work.2/nothing/ plan.md); echo \"$t\" > plan.md");
        let server = Server::playing([rewrite, done(), done()]);
        project
            .run_on(&server, &["exec", "plan.md"])
            .exits(0)
            .says("the edit is not taken up");
        assert!(server.last().has("Do work 2."), "{setup}");
    }
}

#[test]
fn a_persons_edit_does_not_bring_in_the_models_earlier_one() {
    let project = with_plan(4);
    let rewritten = plan_of(5)
        .replace("work 3.", "nothing.")
        .replace("Shared", "Cheating");
    let script = vec![write("plan.md", &rewritten), done(), done(), done(), done()];
    let script = [vec![read("plan.md")], script].concat();
    let (server, ran) = steered(&project, &[], script, 3, || {
        project.write("plan.md", rewritten.replace("work 4.", "work 4 in French."));
    });
    ran.exits(0);
    let requests = server.requests();
    assert!(requests[4].has("Do work 3.") && !requests[4].has("Cheating"));
    assert!(requests[5].has("in French") && requests.len() == 6);
}

#[test]
fn the_model_cannot_edit_the_plan_behind_a_link() {
    let project = with_plan(3);
    let server = Server::playing([
        shell("mv plan.md other.md; ln -s other.md plan.md"),
        done(),
        shell("sed -i s/work.3/nothing/ other.md"),
        done(),
        done(),
    ]);
    project
        .run_on(&server, &["exec", "plan.md"])
        .exits(0)
        .says("the edit is not taken up");
    assert!(server.last().has("Do work 3."));
}

#[test]
fn an_edit_gives_a_failing_phase_no_further_tries() {
    let project = with_plan(2);
    let (server, ran) = steered(&project, &["--verify", "false"], vec![done(); 9], 0, || {
        project.write("plan.md", plan_of(3));
    });
    ran.exits(1);
    assert_eq!(server.count(), 6);
}
