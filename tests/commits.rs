//! `--commit`.

use crate::support::*;

fn run(project: &Project, script: Vec<Answer>) -> Ran {
    project.run_on(&Server::playing(script), &["exec", "plan.md", "--commit"])
}

#[test]
fn each_phase_gets_one_commit_of_its_own_work_only() {
    let project = project();
    project.write(
        "plan.md",
        plan_of(3) + "\n## Commits\n\n| Phase | Commit |\n|---|---|\n| 1 | `feat: it's $one` |\n| 2 | two |\n",
    );
    project
        .write("mine", "1\n")
        .write("both", "1\n")
        .write("old", "")
        .commit();
    project
        .write("mine", "2\n")
        .write("both", "2\n")
        .write("staged", "")
        .write("untracked", "")
        .sh("git add staged");
    let work = "mkdir node_modules; touch 'a [1]*' .env node_modules/x; rm old; echo 3 >> both";
    run(
        &project,
        vec![shell(work), done(), done(), write("b", ""), done()],
    )
    .exits(0)
    .says("nothing to commit")
    .says("changes that the run did not make: both");
    assert_eq!(
        project.sh("git log --format='%s by %an' --name-status --no-renames -2"),
        "Phase 3: Work 3 by Coppice\n\nA\tb\nfeat: it's $one by Coppice\n\nA\ta [1]*\nD\told\n"
    );
    assert_eq!(
        project.sh("git status --short"),
        " M both\n M mine\nA  staged\n?? .env\n?? node_modules/\n?? untracked\n"
    );
}

#[test]
fn a_model_that_commits_by_itself_leaves_nothing_to_do() {
    let project = project();
    project
        .write("plan.md", plan_of(2))
        .commit()
        .sh("git config user.name Pat; git config user.email pat@localhost");
    run(
        &project,
        vec![
            shell("touch a; git add a; git commit -qm own"),
            done(),
            write("b", ""),
            done(),
        ],
    )
    .exits(0);
    assert_eq!(
        project.sh("git log --format='%s by %an' -2"),
        "Phase 2: Work 2 by Pat\nown by Pat\n"
    );
}

#[test]
fn a_failing_hook_goes_back_to_the_subagent() {
    let project = project();
    project
        .write("plan.md", plan_of(2))
        .commit()
        .write(
            ".git/hooks/pre-commit",
            "#!/bin/sh\n! grep -r 'TO''DO' a b 2>/dev/null | grep .",
        )
        .sh("chmod +x .git/hooks/pre-commit");
    let script = vec![
        write("a", "TODO"),
        done(),
        write("a", "fine"),
        done(),
        write("b", "TODO"),
        done(),
        done(),
        done(),
    ];
    run(&project, script)
        .exits(1)
        .says("git commit failed")
        .says("b:TODO");
    assert_eq!(
        project.sh("git log --format=%s -1; git show HEAD:a; echo; git status --short"),
        "Phase 1: Work 1\nfine\n?? b\n"
    );
}

#[test]
fn it_needs_a_repository() {
    run(project().write("plan.md", plan_of(2)), vec![])
        .exits(2)
        .says("needs a git repository");
}

#[test]
fn a_tracked_file_is_committed_even_if_it_is_ignored() {
    let project = project();
    project
        .write("plan.md", "Do it.")
        .write("build/kept", "1")
        .commit()
        .write(".gitignore", "build/\n")
        .commit();
    run(&project, vec![shell("echo 2 > build/kept"), done()]).exits(0);
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn a_blocked_phase_that_is_renumbered_still_commits_what_it_wrote() {
    let project = project();
    project.write("plan.md", plan_of(2)).commit();
    let blocked = finish("BLOCKED_PREREQ", "Which database?");
    let script = [
        done(),
        write("early", ""),
        blocked,
        write("new", ""),
        done(),
        write("late", ""),
        done(),
    ];
    let server = Server::playing(script);
    project
        .run_on(&server, &["exec", "plan.md", "--commit"])
        .exits(3);
    let revised = plan_of(2).replace(
        "## Phase 2",
        "## Phase 2: Start it\n\nStart SQLite.\n\n## Phase 3",
    );
    project.write("plan.md", revised).run(&["resume"]).exits(0);
    assert_eq!(
        project.sh("git log --format=%s --name-only -2"),
        "Phase 3: Work 2\n\nearly\nlate\nPhase 2: Start it\n\nnew\n"
    );
}

#[test]
fn an_interrupted_commit_leaves_no_lock() {
    for sandbox in ["workspace", "off"] {
        let project = project();
        project.write(".gitignore", "started\n").commit();
        project
            .write(
                ".git/hooks/pre-commit",
                "#!/bin/sh\n[ -e started ] || { touch started; sleep 7501; }\n",
            )
            .sh("chmod +x .git/hooks/pre-commit");
        let server = Server::playing([write("made", ""), done()]);
        let mut child = project
            .agent_on(
                &server,
                &["exec", "-p", "go", "--commit", "--sandbox", sandbox],
            )
            .spawn()
            .unwrap();
        until("the hook runs", || project.has("started"));
        signal(&child, rustix::process::Signal::INT);
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert_eq!(project.sh("find .git -name '*.lock'"), "");
        project.run(&["resume"]).exits(0).says("committed 1 file");
    }
}

#[test]
fn a_hook_that_formats_and_a_file_that_becomes_a_folder_are_committed() {
    let project = project();
    project
        .write("plan.md", plan_of(2))
        .write("b", "")
        .write("c/d", "")
        .commit()
        .write(
            ".git/hooks/pre-commit",
            "#!/bin/sh\nsed -i s/x/X/ a; git add a",
        )
        .sh("chmod +x .git/hooks/pre-commit");
    let swap = "echo x >> a; rm -r b c; mkdir -p b lib/venv; touch b/e c lib/venv/m.py";
    let server = Server::playing([shell("echo x > a"), done(), shell(swap), done()]);
    project
        .run_on(&server, &["exec", "plan.md", "--commit"])
        .exits(0);
    assert_eq!(
        project.sh("git status -s; git ls-files; git show HEAD:a"),
        "a\nb/e\nc\nlib/venv/m.py\nplan.md\nX\nX\n"
    );
}

fn proposing(subject: &str) -> Answer {
    call(
        "finish",
        json!({"status": "DONE", "summary": "Why it is so.", "commit": subject}),
    )
}

#[test]
fn the_message_is_the_plans_or_else_the_models_and_a_hook_can_reject_it() {
    let project = project();
    let plan =
        "## Phase 1: A\nCommit: `feat: add a`\n## Phase 2: B\n## Phase 3: C\nCommit: `add c`\n";
    project.write("plan.md", plan).commit();
    project.sh(r#"printf '#!/bin/sh\ngrep -q "^feat:" "$1"' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg"#);
    let server = Server::playing([
        write("a", "a"),
        proposing("feat: not this"),
        write("b", "b").and("write_file", json!({"path": "run.log", "content": "x"})),
        proposing("feat: add b"),
        write("c", "c"),
        proposing("feat: not yet"),
        proposing("feat: add c"),
    ]);
    project
        .run_on(&server, &["exec", "plan.md", "--commit"])
        .exits(0);
    assert!(server.requests()[2].has("style of the latest:\nfeat: add a\nstart"));
    assert_eq!(
        project.sh("git log -3 --format=%s"),
        "feat: add c\nfeat: add b\nfeat: add a\n"
    );
    assert_eq!(
        project.sh("git log -1 --format=%b; git status -s"),
        "Why it is so.\n\n?? run.log\n"
    );
}

#[test]
fn a_test_is_not_committed_without_its_code() {
    let project = project();
    project.write("code.py", "1").commit().write("code.py", "2");
    let script = [
        shell("echo 3 >> code.py; touch test_code.py notes.md"),
        done(),
    ];
    project
        .run_on(&Server::playing(script), &["exec", "-p", "go", "--commit"])
        .exits(0)
        .says("no commit will hold them, nor the tests of a phase that changes them: code.py");
    assert_eq!(project.sh("git show --format= --name-only"), "notes.md\n");
}

#[test]
fn an_edit_in_a_submodule_is_never_dropped_in_silence() {
    let project = project();
    project.commit().sh(
        "export GIT_AUTHOR_NAME=T GIT_AUTHOR_EMAIL=t@localhost GIT_COMMITTER_NAME=T GIT_COMMITTER_EMAIL=t@localhost
        git init -q ../outside/lib; (cd ../outside/lib; echo 1 > s; git add s; git commit -qm s)
        git -c protocol.file.allow=always submodule -q add ../outside/lib sub; git commit -qm sub",
    );
    let inside = shell("git -C sub -c user.name=T -c user.email=t@localhost commit -qam two");
    let server = Server::playing([
        write("sub/t", "2"),
        done(),
        shell("git -C sub add t"),
        inside,
        done(),
    ]);
    project
        .run_on(&server, &["exec", "-p", "go", "--commit"])
        .exits(0);
    holds(server.requests()[2].last(), "inside the submodule first");
    assert_eq!(
        project.sh("git show --format= --name-only; git status -s"),
        "sub\n"
    );
    project
        .run(&["log", "patch"])
        .exits(1)
        .says("inside these submodules: sub");
}

#[test]
fn every_file_is_committed_however_long_or_odd_the_names() {
    let project = project();
    project.write("d/x", "x").commit();
    // The names alone are more than a command's output may be.
    let make = r#"python3 -c "
import os
folder = '/'.join(['d' * 200] * 4)
os.makedirs(folder)
for n in range(6000): open(f'{folder}/{n:0200}', 'w')
open(b'caf\xe9 *\n', 'w')"; rm -r d; ln -s . d"#;
    results_with(&project, &["--commit"], &[], vec![shell(make)]);
    assert_eq!(
        project
            .sh("git status --short; git ls-tree -r HEAD | wc -l")
            .trim(),
        "6002"
    );
}

#[test]
fn the_user_is_told_why_git_fails() {
    let project = project();
    project.commit().write(".git/index", "not an index");
    let server = Server::playing([done()]);
    let exec = |flags: &[&str]| project.run_on(&server, &[&["exec", "-p", "go"], flags].concat());
    exec(&["--commit"])
        .exits(2)
        .says("index file smaller than expected");
    exec(&[]).exits(0).says("index file smaller than expected");
    lacks(&server.last().raw, "Not a git repository");
}

#[test]
fn a_renamed_draft_stays_out_and_work_that_is_no_longer_ignored_goes_in() {
    let project = project();
    project
        .write("a", numbered_rows(9))
        .write(".gitignore", "lib/\n")
        .commit()
        .sh("echo draft >> a");
    let calls = vec![
        shell("mv a b; mkdir lib; echo 1 > lib/x"),
        shell(": > .gitignore"),
    ];
    results_with(&project, &["--commit"], &[], calls);
    assert_eq!(
        project.sh("git show --name-only --format="),
        ".gitignore\nlib/x\n"
    );
}
