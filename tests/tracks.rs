//! `--parallelize`, the order in which phases begin, and what their worktrees have.

use std::time::Duration;

use crate::{
    side_by_side::{exec, independent, is_merge, phase_of, serving, worktrees},
    support::*,
};

/// Each phase writes a file of its own, and is independent of the others but for `waits`.
fn opinion(phases: usize, waits: &[(usize, usize)]) -> Answer {
    let claim = |phase: usize| {
        let needs = waits.iter().filter(|it| it.0 == phase);
        let needs = needs.map(|it| json!({"phase": it.1, "reason": "It uses its name."}));
        json!({
            "phase": phase,
            "writes": [{"path": format!("./f{phase}")}],
            "waits_for": Vec::from_iter(needs),
            "independent_of": Vec::from_iter(1..phase),
        })
    };
    call(
        "tracks",
        json!({"phases": Vec::from_iter((1..=phases).map(claim))}),
    )
}

/// After these answers, each phase lists the files that it finds.
fn advised(answers: Vec<Answer>) -> Server {
    let mut answers = answers.into_iter();
    Server::start(Rules::default(), move |request| {
        answers
            .next()
            .unwrap_or_else(|| match request.results().len() {
                0 => shell(&format!("echo $(ls | grep ^f) > f{}", phase_of(request))),
                _ => done(),
            })
    })
}

#[test]
fn phases_that_both_call_independent_run_side_by_side_and_the_critic_can_object() {
    let project = project();
    project.write("plan.md", plan_of(3)).commit();
    let server = advised(vec![
        opinion(3, &[]),
        finish("DONE", "My own musing."),
        opinion(3, &[(3, 1)]),
        done(),
    ]);
    let arguments = ["exec", "plan.md", "--parallelize"];
    project
        .run_on(&server, &arguments)
        .exits(0)
        .says("has 2 of the 3 phases");
    let critic = &server.requests()[2];
    assert!(
        critic.has(r#""path":"f3""#) && critic.has("Do work 3.") && !critic.has("My own musing")
    );
    assert_eq!(project.sh("cat f1 f2 f3"), "\n\nf1\n");
    project.run(&["log", "verify"]).exits(0);
    project
        .run(&["log", "rerun"])
        .exits(0)
        .says("The same: 3 outputs");
    assert_eq!(worktrees(&project), "");
}

#[test]
fn doubt_means_the_plans_own_order() {
    let refusal = vec![opinion(2, &[]), done(), Answer::error(400, "no")];
    let unknown = vec![opinion(3, &[]), done(), opinion(2, &[]), done()];
    for answers in [refusal, unknown, vec![done()]] {
        let project = project();
        project.write("plan.md", plan_of(2)).commit();
        let arguments = ["exec", "plan.md", "--parallelize"];
        project
            .run_on(&advised(answers), &arguments)
            .exits(0)
            .says("keeps its own order");
        assert_eq!(project.read("f2"), "f1\n");
    }
}

#[test]
fn the_tracks_are_shown_and_can_be_saved_in_the_plan_as_it_was_written() {
    let project = project();
    let saved = |plan: &str| format!("\u{feff}{}", plan.replace('\n', "\r\n"));
    project.write("plan.md", saved(&(plan_of(3) + "Depends on: 2\n")));
    let server = advised(vec![opinion(3, &[(3, 1)]), done(), opinion(3, &[]), done()]);
    project
        .run_on(&server, &["plan", "plan.md", "--parallelize", "--save"])
        .exits(0)
        .says("Phase 2: Work 2\n    waits for nothing")
        .says("the advocate: It uses its name.")
        .says("the plan says so")
        .says("about 66% of the time");
    let expected = plan_of(3)
        .replace("Work 1\n", "Work 1\n\nDepends on: none\n")
        .replace("Work 2\n", "Work 2\n\nDepends on: none\n");
    assert_eq!(
        project.read("plan.md"),
        saved(&(expected + "Depends on: 1, 2\n"))
    );
    assert_eq!(server.count(), 4);
}

#[test]
fn a_phase_begins_once_those_that_it_waits_for_are_done() {
    let project = project();
    project
        .write("plan.md", independent(&["", "", "Depends on: 2"]))
        .commit();
    let signal = project.outside.join("signal").display().to_string();
    let server = serving(move |request| match phase_of(request) {
        1 => format!("until [ -e {signal} ]; do sleep 0.05; done; touch f1"),
        2 => "touch f2; echo Use tabs. > AGENTS.md".into(),
        _ => format!("touch {signal}; ls *2 *1 2>/dev/null > f3"),
    });
    let outside = project.outside.to_str().unwrap();
    exec(
        &project,
        &server,
        &["--jobs", "2", "--allow-write", outside, "--max-time", "60s"],
    )
    .exits(0);
    assert_eq!(project.read("f3"), "f2\n");
    let third = server
        .requests()
        .into_iter()
        .find(|it| phase_of(it) == 3)
        .unwrap();
    assert!(third.has("Did 2.") && third.has("Use tabs.") && !third.has("Did 1."));
}

#[test]
fn any_order_of_finishing_gives_the_same_logs_and_the_same_tree() {
    let plan = independent(&[
        "",
        "",
        "Depends on: 1",
        "Depends on: 2",
        "Depends on: 1, 2",
        "",
    ]);
    let play = |seed| {
        let project = project();
        project.write("plan.md", &plan).commit();
        let mut random = fastrand::Rng::with_seed(seed);
        let server = Server::start(Rules::default(), move |request| {
            let phase = phase_of(request);
            let command = format!("echo $(ls | grep ^f) > f{phase}");
            let ending =
                |status, summary| ("finish", json!({"status": status, "summary": summary}));
            let (name, arguments) = match request.results().len() {
                0 => ("shell", json!({"command": command})),
                // Those that wait for it cannot begin in its round.
                _ if phase == 2 && !request.has("Half.") => ending("PARTIAL_RESUMABLE", "Half."),
                _ => ending("DONE", "Done."),
            };
            // With a fixed id and no counts, since the server's own depend on the order of requests.
            let call = json!({"id": name, "function": {"name": name, "arguments": arguments}});
            let answer = Answer::events(&[delta(json!({"tool_calls": [call]})), stop("stop")]);
            Answer::Late(Duration::from_millis(random.u64(0..3) * 200), answer.into())
        });
        exec(&project, &server, &["--jobs", "3"]).exits(0);
        project.run(&["log", "verify"]).exits(0);
        (logs_of(&project.last_run()), project.sh("grep -H '' f*"))
    };
    let first = play(0);
    holds(&first.1, "f3:f1\n");
    for seed in 1..3 {
        let other = play(seed);
        for (line, first) in other.0.lines().zip(first.0.lines()) {
            // A line's hash differs wherever an earlier one does.
            assert_eq!(line[40..], first[40..], "seed {seed}");
        }
        assert!(other == first, "seed {seed}");
    }
}

#[test]
fn a_stopped_round_goes_on_with_the_phases_that_waited() {
    let project = project();
    project
        .write("plan.md", independent(&["", "", "Depends on: 2"]))
        .commit();
    let server = serving(|request| format!("echo $(ls | grep ^f) > f{}", phase_of(request)));
    exec(&project, &server, &["--max-steps", "2"])
        .exits(4)
        .says("P3 [not started]");
    project.run(&["log", "prune"]).exits(0);
    project
        .run_on(&server, &["resume", "--max-steps", "20"])
        .exits(0);
    assert_eq!(project.read("f3"), "f2\n");
}

#[test]
fn a_phase_that_read_what_another_changed_is_looked_at_again_and_keeps_its_message() {
    let project = project();
    project
        .write("plan.md", independent(&["", ""]))
        .write("api", "old_name\n")
        .commit();
    let server = Server::start(Rules::default(), |request| {
        match (
            phase_of(request),
            is_merge(request),
            request.results().len(),
        ) {
            (1, _, 0) => shell("echo new_name > api"),
            (2, false, 0) => read("api"),
            (2, false, 1) => write("user", "old_name\n"),
            (2, false, _) => call(
                "finish",
                json!({"status": "DONE", "summary": "Used it.", "commit": "feat: use it"}),
            ),
            (2, true, 0) => shell("cp api user"),
            _ => finish("DONE", "Renamed it."),
        }
    });
    exec(&project, &server, &["--commit"]).exits(0);
    assert!(server.last().has("-old_name\n+new_name"));
    assert_eq!(
        project.sh("git show HEAD:user; git log -1 --format=%B"),
        "new_name\nfeat: use it\n\nUsed it.\n\nAt the merge: Renamed it.\n\n"
    );
}

#[test]
fn worktrees_work_in_shallow_sparse_and_partial_clones_with_local_filters() {
    let (origin, project) = (project(), project());
    origin
        .write("plan.md", independent(&["", ""]))
        .write(".gitattributes", "*.secret filter=rot\n")
        .write(".gitignore", "*.pyc\n.cache/\n")
        .write("kept/a.secret", "uryyb\n")
        .write("left/b", "b")
        .commit()
        .sh("git config uploadpack.allowFilter true; git branch other
            git -c user.name=T -c user.email=t@localhost commit -q --allow-empty -m two");
    project.sh(&format!(
        "git clone -q --depth 1 --no-single-branch --filter=blob:none --sparse file://{} .
        git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        git sparse-checkout set kept",
        origin.root.display()
    ));
    let server = serving(|request| {
        let look =
            "git status -s; cat kept/a.secret; git log --format=%s; git branch -r | grep other";
        format!(
            "seen=$({look}); echo $seen > f{}; mkdir .cache; touch a.pyc .cache/x",
            phase_of(request)
        )
    });
    exec(&project, &server, &["--commit"]).exits(0);
    assert_eq!(
        project.sh("git show HEAD:f2; git status -s"),
        "hello two origin/other\n"
    );
    assert_eq!(worktrees(&project), "");
}

#[test]
fn a_worktree_has_the_hooks_scripts_that_git_ignores_and_its_own_mcp_servers() {
    let project = project();
    let hook = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/local/guard.sh"}]});
    project
        .write("plan.md", independent(&["", ""]))
        .write(".gitignore", ".claude/\nlocal/\n")
        .write(
            ".claude/settings.local.json",
            json!({"hooks": {"PreToolUse": [hook]}}).to_string(),
        )
        .write("local/guard.sh", ". .claude/rule.sh")
        .write(".claude/rule.sh", "! grep -q forbidden || exit 2")
        .commit();
    let start = format!(
        "pwd >> {}/folders; exec python3 {} plain",
        project.outside.display(),
        test_file("fixtures/mcp_server.py")
    );
    add_servers(
        &project,
        json!({"demo": {"command": "sh", "args": ["-c", start]}}),
    );
    project.run(&["trust"]).exits(0);
    let server =
        serving(|request| ["touch forbidden", "touch allowed"][phase_of(request) - 1].into());
    exec(&project, &server, &[]).exits(0);
    assert_eq!(project.sh("ls"), "allowed\nlocal\nplan.md\n");
    holds(&server.requests()[0].body().to_string(), "mcp__demo__");
    assert_eq!(
        project
            .read("../outside/folders")
            .matches("/tree\n")
            .count(),
        2
    );
}
