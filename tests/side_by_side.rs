//! Phases that run at once, each in a worktree.

use std::time::Duration;

use crate::support::*;

/// A plan of phases that wait for nothing, with these further lines each.
pub fn independent(lines: &[&str]) -> String {
    let phase = |(line, number): (&&str, usize)| {
        let waits = if line.contains("Depends") {
            ""
        } else {
            "Depends on: none\n"
        };
        format!("## Phase {number}: P{number}\n\n{waits}{line}\n\n")
    };
    lines.iter().zip(1..).map(phase).collect()
}

pub fn phase_of(request: &Request) -> usize {
    let is_it = |number: &usize| request.has(&format!("# Your phase ({number} of"));
    (1..10).find(is_it).unwrap()
}

pub fn is_merge(request: &Request) -> bool {
    request.has("have now been merged")
}

/// Each subagent runs the command that `command` gives for its request, and reports `DONE`.
pub fn serving(command: impl Fn(&Request) -> String + Send + 'static) -> Server {
    Server::start(Rules::default(), move |request| {
        let has_run = request
            .results()
            .iter()
            .any(|it| !it.contains("nterrupted"));
        if has_run {
            finish("DONE", &format!("Did {}.", phase_of(request)))
        } else {
            shell(&command(request))
        }
    })
}

pub fn exec(project: &Project, server: &Server, flags: &[&str]) -> Ran {
    project.run_on(
        server,
        &[&["exec", "plan.md", "--jobs", "4"], flags].concat(),
    )
}

pub fn worktrees(project: &Project) -> String {
    project.sh("ls ~/.local/state/coppice/worktrees")
}

#[test]
fn phases_start_from_the_users_state_and_are_merged_committed_and_undone_in_order() {
    let project = project();
    let plan = independent(&[
        "Verify: `test -f a`",
        "",
        "Depends on: 1, 2\nVerify: `test -x b`",
    ]);
    project
        .write("plan.md", plan)
        .write("shared", numbered_rows(20))
        .write("gone/x", "x")
        .write("dirty", "old")
        .write(".gitignore", "node_modules/\nlocal.cfg\nsecret.cfg\n")
        .write(".worktreeinclude", "local.cfg\n")
        .commit()
        .write("dirty", "new")
        .write("local.cfg", "local")
        .write("secret.cfg", "no")
        .write("node_modules/lib/index.js", "lib")
        .write("node_modules/dep/index.js", "dep");
    let server = serving(|request| {
        match phase_of(request) {
        1 => "cat dirty local.cfg node_modules/dep/index.js secret.cfg > a; sed -i '1s/row/one/' shared; rm -r gone".into(),
        2 => "ls > b; chmod +x b; ln -s b link; sed -i '20s/row/two/' shared; echo x > node_modules/dep/index.js; git branch mine".into(),
        _ => "cat a > c".into(),
    }
    });
    exec(&project, &server, &["--commit"]).exits(0);

    assert_eq!(project.read("c"), "newlocaldep");
    assert_eq!(project.read("node_modules/dep/index.js"), "dep");
    assert!(!project.read("b").lines().any(|name| name == "a") && !project.has("gone"));
    assert_eq!(
        project.sh("grep -v row shared; readlink link; git branch; git status -s"),
        "one 1\ntwo 20\nb\n* main\n M dirty\n"
    );
    assert_eq!(
        project.sh("git log -3 --format=%s"),
        "Phase 3: P3\nPhase 2: P2\nPhase 1: P1\n"
    );
    assert!(!server.requests().iter().any(is_merge) && worktrees(&project).is_empty());
    assert!(server.last().has("[handoff-phase1.md]") && server.last().has("[handoff-phase2.md]"));
    project.run(&["log", "verify"]).exits(0);
    for _ in 0..3 {
        project.run(&["undo"]).exits(0);
    }
    assert_eq!(
        project.read("shared") + &project.read("gone/x"),
        numbered_rows(20) + "x"
    );
}

#[test]
fn a_conflict_goes_to_a_fresh_subagent_with_both_handoffs() {
    let project = project();
    project
        .write("plan.md", independent(&["", ""]))
        .write("f", "old")
        .commit();
    let mut merges = [done(), shell("echo both > f"), done()].into_iter();
    let server = Server::start(
        Rules::default(),
        move |request| match request.results()[..] {
            _ if is_merge(request) => merges.next().unwrap(),
            [] => shell(&format!("printf {} > f", phase_of(request))),
            _ => done(),
        },
    );
    exec(&project, &server, &[])
        .exits(0)
        .says("conflicts in f")
        .says("is kept");
    let merge = server.last();
    assert!(
        merge.has("[handoff-phase1.md]")
            && merge.has("[handoff-phase2.md]")
            && merge.has("Conflict in f")
    );
    assert!(
        merge.has("does not count as done"),
        "the markers were let through"
    );
    assert_eq!(project.read("f"), "both\n");
}

#[test]
fn changes_that_merge_cleanly_but_break_a_check_go_to_a_subagent() {
    let project = project();
    let plan = independent(&["", "Verify: `sh use.sh`"]);
    project
        .write("plan.md", plan)
        .write("old.sh", "true")
        .commit();
    let server = serving(|request| match phase_of(request) {
        _ if is_merge(request) => "echo 'sh new.sh' > use.sh".into(),
        1 => "mv old.sh new.sh".into(),
        _ => "echo 'sh old.sh' > use.sh".into(),
    });
    exec(&project, &server, &[]).exits(0);
    assert!(server.last().has("old.sh") && server.last().has("[handoff-phase1.md]"));
    assert_eq!(project.read("use.sh"), "sh new.sh\n");
}

#[test]
fn a_blocked_phase_stops_only_those_that_wait_for_it_and_keeps_its_work() {
    let project = project();
    let plan = independent(&["", "", "Depends on: Phase 1", "Depends on: Phase 2"]);
    project.write("plan.md", plan).commit();
    let server = Server::start(Rules::default(), |request| {
        match (phase_of(request), request.results().len()) {
            (1, 0) if request.has("[handoff-phase1.md]") => shell("cp key copy"),
            (1, _) if request.has("[handoff-phase1.md]") => done(),
            (phase, 0) => write(&format!("f{phase}"), "x"),
            (1, _) => finish("BLOCKED_PREREQ", "It needs a key."),
            _ => done(),
        }
    });
    exec(&project, &server, &[])
        .exits(3)
        .says("It needs a key.")
        .says("\"Phase 1: P1\" is not merged");
    project.write("key", "k");
    assert_eq!(project.sh("echo f?"), "f2 f4\n");
    project.run(&["resume", "--jobs", "1"]).exits(0);
    assert!(project.has("f1") && project.has("copy") && worktrees(&project).is_empty());
}

#[test]
fn a_worktree_with_files_that_git_ignores_is_kept() {
    let project = project();
    project
        .write("plan.md", independent(&["", ""]))
        .write(".gitignore", "*.csv\n")
        .commit();
    let server = serving(|request| {
        [
            "",
            "echo 1 > results.csv",
            "mkdir __pycache__; touch __pycache__/x",
        ][phase_of(request)]
        .into()
    });
    exec(&project, &server, &[])
        .exits(0)
        .says("The worktree of \"Phase 1: P1\" is kept");
    assert_eq!(
        project.sh("cat ~/.local/state/coppice/worktrees/*/tree/*.csv"),
        "1\n"
    );
    assert_eq!(worktrees(&project).lines().count(), 1);
}

#[test]
fn a_kill_at_any_moment_resumes_to_the_same_commits() {
    for seed in 0..4 {
        let project = project();
        let plan = independent(&["Verify: `true`", "", "", "Depends on: 1-3"]);
        project
            .write("plan.md", plan)
            .write("shared", numbered_rows(40))
            .commit();
        let server = serving(|request| {
            let phase = phase_of(request);
            format!(
                "echo x > f{phase}; sed -i '{}s/row/p{phase}/' shared",
                phase * 9
            )
        });
        let mut random = fastrand::Rng::with_seed(seed);
        let start = [
            "exec",
            "plan.md",
            "--jobs",
            "4",
            "--commit",
            "--run-dir",
            "../run",
            "--json",
        ];
        let resume = ["resume", "../run", "--json"];
        for arguments in [&start[..], &resume, &resume] {
            kill_after_events(
                project.agent_on(&server, arguments),
                random.usize(3..16),
                random.u64(0..20),
            );
        }
        project.run_on(&server, &resume).exits(0);
        let state =
            project.sh("echo f?; grep -v row shared; git status -s; git rev-list --count HEAD");
        assert_eq!(
            state, "f1 f2 f3 f4\np1 9\np2 18\np3 27\np4 36\n5\n",
            "seed {seed}"
        );
        project.run(&["log", "verify", "../run"]).exits(0);
    }
}

fn kill_after_events(mut command: std::process::Command, events: usize, then_ms: u64) {
    use std::io::BufRead;
    let mut child = command
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines();
    lines.nth(events);
    std::thread::sleep(Duration::from_millis(then_ms));
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn what_cannot_run_side_by_side_is_refused() {
    let project = project();
    let server = Server::playing([]);
    project.write("plan.md", independent(&["", ""]));
    exec(&project, &server, &[])
        .exits(2)
        .says("only in a git repository");
    project
        .write("plan.md", independent(&["Depends on: 2", "Depends on: 1"]))
        .commit();
    exec(&project, &server, &[]).exits(2).says("cycle");
    project.run(&["plan", "plan.md"]).exits(2).says("cycle");
}

/// Runs the Action's script as one job: on a machine of its own, with these artifacts laid over
/// each other. Returns the machine, whose `outside` folder is the job's artifact.
fn job(
    origin: &Project,
    server: &Server,
    artifacts: &[&Project],
    phase: &str,
    flags: &str,
) -> Project {
    let machine = project();
    machine.sh(&format!("git clone -q {} .", origin.root.display()));
    for artifact in artifacts {
        machine.sh(&format!(
            "cp -R {}/. ../outside",
            artifact.outside.display()
        ));
    }
    let mut command = machine.command(test_file("../action/run.sh"));
    command.envs([
        ("COPPICE_AGENT", env!("CARGO_BIN_EXE_agent")),
        ("COPPICE_PLAN", "plan.md"),
        ("COPPICE_PHASE", phase),
        (
            "COPPICE_ARGUMENTS",
            &format!("--base-url {} --window 128000 {flags}", server.url),
        ),
        ("AGENT_MODEL", "scripted"),
        ("GITHUB_OUTPUT", "../step-output"),
    ]);
    Ran::of(command.env("COPPICE_OUTPUT", &machine.outside)).exits(0);
    machine
}

#[test]
fn a_matrix_of_separate_checkouts_joins_into_one_run() {
    let origin = project();
    let plan = independent(&[
        "",
        "",
        "Depends on: 1, 2",
        "Depends on: 1, 2\nVerify: `./f1`",
    ]);
    origin
        .write("plan.md", plan)
        .write("shared", numbered_rows(40))
        .commit();
    let server = serving(|request| {
        let phase = phase_of(request);
        format!(
            "echo true > f{phase}; chmod +x f{phase}; sed -i '{}s/row/p{phase}/' shared",
            phase * 9
        )
    });
    let mut joined = job(&origin, &server, &[], "", "--jobs 8 --spread --commit");
    for (labels, flags) in [(["1", "2"], "--spread"), (["3", "4"], "")] {
        holds(
            &joined.read("../step-output"),
            &format!("phases={}", json!(labels)),
        );
        let [first, second] = labels.map(|label| job(&origin, &server, &[&joined], label, ""));
        joined = job(&origin, &server, &[&joined, &second, &first], "", flags);
    }
    assert_eq!(server.count(), 8);
    assert_eq!(joined.sh("git status -s; git rev-list --count HEAD"), "5\n");
    joined.run(&["log", "verify", "../outside/run"]).exits(0);
    let result = origin.sh(&format!(
        "git apply {}/final.patch; ./f4; grep -v row shared",
        joined.outside.display()
    ));
    assert_eq!(result, "p1 9\np2 18\np3 27\np4 36\n");
}

#[test]
fn a_packed_worktree_holds_no_secret_and_writes_nowhere_else() {
    let project = project();
    project.write("plan.md", independent(&["", ""])).commit();
    let server = serving(|_| "echo A_TOKEN=made-up-4711-value > .env; echo x > f".into());
    exec(&project, &server, &["--run-dir", "../run", "--spread"]).exits(4);
    project
        .run(&["resume", "../run", "--work-on", "9"])
        .says("label `9`");
    project
        .run(&["resume", "../run", "--work-on", "1"])
        .exits(0);
    let packed = project.read("../run/worktree-phase1.json");
    holds(&packed, r#""withheld":[".env"]"#);
    project.write(
        "../run/worktree-phase1.json",
        packed.replace(r#""path":"f""#, r#""path":"../f""#),
    );
    project
        .run(&["resume", "../run"])
        .exits(1)
        .says("no file of the project");
}

#[test]
fn paths_into_the_checkout_lead_to_the_worktree_and_local_files_stay_the_users() {
    let project = project();
    let root = project.root.display();
    let check = format!("Verify: `cd {root} && tool | grep -q new`");
    project
        .write("plan.md", independent(&[&check, ""]))
        .write("code", "old")
        .write("fixtures/node_modules/a.js", "a")
        .write(".gitignore", ".venv\n*.db\n")
        .write(".worktreeinclude", "*.db\n")
        .commit()
        .write("local.db", "mine")
        .write(".venv/bin/tool", format!("#!/bin/sh\ncat {root}/code"))
        .sh("chmod +x .venv/bin/tool; git switch -qc feature");
    let side = "git switch -qc side main && git -c user.name=T -c user.email=t@localhost commit -qm x --allow-empty && git switch -q feature";
    let server = serving(move |request| match phase_of(request) {
        1 => "echo new > code; rm local.db; touch fixtures/node_modules/b.js".into(),
        _ => side.into(),
    });
    let path = format!("{root}/.venv/bin:{}", std::env::var("PATH").unwrap());
    let mut command = project.agent_on(&server, &["exec", "plan.md", "--jobs", "2"]);
    Ran::of(command.env("PATH", path))
        .exits(0)
        .says("\"Phase 2: P2\" is kept");
    assert_eq!(project.read("local.db"), "mine");
    assert!(project.has("fixtures/node_modules/b.js"));
}

#[test]
fn a_repository_that_a_phase_makes_is_not_merged_as_plain_files() {
    let project = project();
    project.write("plan.md", independent(&["", ""])).commit();
    let server = serving(|request| match phase_of(request) {
        1 if !is_merge(request) => "git init -q lib; touch lib/a".into(),
        _ => "true".into(),
    });
    exec(&project, &server, &[])
        .exits(1)
        .says("conflicts in lib");
    assert!(!project.has("lib"));
    holds(&project.read("lib.conflict"), "made it a repository");
}

#[test]
fn side_by_side_gives_the_same_tree_as_in_turn() {
    let tree = |jobs: &str| {
        let project = project();
        project
            .write("plan.md", independent(&[""; 8]))
            .write("shared", numbered_rows(80))
            .commit();
        let server = serving(|request| {
            let phase = phase_of(request);
            format!(
                "mkdir d{phase}; echo {phase} > d{phase}/f; sed -i '{}s/row/p{phase}/' shared",
                phase * 9
            )
        });
        project
            .run_on(&server, &["exec", "plan.md", "--jobs", jobs])
            .exits(0);
        assert!(project.has("d8/f"));
        project.sh("git add -A; git write-tree")
    };
    assert_eq!(tree("8"), tree("1"));
}

/// Runs two phases on a small project. The subagent of the merge runs `repair`.
fn merged(one: &'static str, two: &'static str, repair: &'static str) -> (Project, Ran) {
    let project = project();
    project
        .write("plan.md", independent(&["", ""]))
        .write("a", numbered_rows(30))
        .write("picture", b"\0\x01")
        .commit();
    let server = serving(move |request| match phase_of(request) {
        _ if is_merge(request) => repair.into(),
        1 => one.into(),
        _ => two.into(),
    });
    let ran = exec(&project, &server, &["--commit"]);
    (project, ran)
}

#[test]
fn a_conflict_stays_open_until_its_path_is_decided() {
    let conflicts = [
        (
            r"printf '\0A' > picture",
            r"printf '\0B' > picture",
            "picture.theirs",
        ),
        ("echo file > p", "mkdir p; echo inner > p/q", "p.theirs"),
        ("mkdir p; echo inner > p/q", "ln -s a p", "p.theirs"),
        ("rm a", "echo fix >> a", "a.theirs"),
        ("echo fix >> a", "rm a", "a.conflict"),
        ("mv a b", "mv a c", "c.theirs"),
        (
            r#"echo 1 > "$(printf 'f\351')""#,
            r#"printf '\0' > "$(printf 'f\351')""#,
            ".theirs",
        ),
    ];
    for (one, two, beside) in conflicts {
        let (_project, ran) = merged(one, two, "true");
        ran.exits(1).says("is open").says(beside);
        let (project, ran) = merged(one, two, "rm -rf *.theirs *.conflict");
        ran.exits(0);
        assert_eq!(project.sh("git status --short"), "", "{one} against {two}");
    }
}

#[test]
fn an_edit_follows_a_rename() {
    let (rename, edit) = (
        "mkdir d; mv a d/b; sed -i 1s/row/top/ d/b",
        "echo fix >> a; chmod +x a",
    );
    for (one, two) in [(rename, edit), (edit, rename)] {
        let (project, ran) = merged(one, two, "false");
        ran.exits(0);
        let state = "test ! -e a; test -x d/b; git status --short; grep -v row d/b";
        assert_eq!(project.sh(state), "top 1\nfix\n");
    }
}

#[test]
fn a_merge_that_cannot_write_is_an_error_and_goes_on_later() {
    let project = project();
    project.write("plan.md", independent(&["", ""])).commit();
    let big = "head -c 3000000 /dev/zero | tr '\\0' x > big; echo 1 > small";
    let server = serving(move |request| ["", big, "echo 2 > other"][phase_of(request)].into());
    exec(&project, &server, &["--run-dir", "../run", "--spread"]).exits(4);
    for label in ["1", "2"] {
        project
            .run(&["resume", "../run", "--work-on", label])
            .exits(0);
    }

    // A limit on the size of files stands in for a full disk.
    let limited = "trap '' XFSZ; ulimit -f 2000; exec \"$0\" resume ../run";
    let mut command = project.command("sh");
    Ran::of(command.args(["-c", limited, env!("CARGO_BIN_EXE_agent")]))
        .exits(1)
        .says("big: File too large");
    project.run(&["resume", "../run"]).exits(0);
    assert_eq!(
        project
            .sh("wc -c < big; cat small other")
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["3000000", "1", "2"]
    );
}

#[test]
fn a_draft_in_a_file_that_a_phase_changes_is_merged_and_not_committed() {
    let project = project();
    project
        .write("plan.md", independent(&["", ""]))
        .write("a", numbered_rows(30))
        .write("d/x", "x\n")
        .commit();
    let root = project.root.clone();
    let server = serving(move |request| match phase_of(request) {
        _ if is_merge(request) => "rm d/x.conflict".into(),
        1 => {
            std::fs::write(root.join("a"), numbered_rows(30) + "draft\n").unwrap();
            std::fs::write(root.join("d/x"), "draft\n").unwrap();
            "echo b > b".into()
        }
        _ => "sed -i 1s/row/top/ a; rm -r d".into(),
    });
    exec(&project, &server, &["--commit"]).exits(0);
    assert_eq!(
        project.sh("grep -v row a; cat d/x"),
        "top 1\ndraft\ndraft\n"
    );
    lacks(&project.sh("git log -p -- a d"), "draft");
}

#[test]
fn what_only_looks_installed_is_merged_and_a_commit_on_no_branch_is_kept() {
    let fixture = "mkdir -p t/node_modules/p; echo data > t/node_modules/p/i.js; chmod 555 t";
    let detached = "git checkout -q --detach; git -c user.name=T -c user.email=t@localhost commit -qm x --allow-empty; git checkout -q main";
    let (project, ran) = merged(fixture, detached, "false");
    ran.exits(0).says("\"Phase 2: P2\" is kept");
    assert_eq!(
        project.sh("cat t/node_modules/p/i.js; chmod 755 t"),
        "data\n"
    );
    assert_eq!(worktrees(&project).lines().count(), 1);
}
