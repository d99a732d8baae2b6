//! Git history that a command destroys comes back with undo.

use crate::support::*;

const GC: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";
const STATE: &str = "git for-each-ref; git stash list --format='%H %gs'; git status --short; git log --all -p; git fsck --no-dangling";

/// A repository with an unmerged branch, a tag and two stashes, and the same again in `lib`.
fn with_history() -> Project {
    let project = project();
    let fill = "git init -q -b main; echo lib > .git/info/exclude; for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done
        git tag v1; git switch -qc side; echo side > f; git commit -qam side; git switch -q main
        for n in one two; do echo $n > f; git stash -qm $n; done";
    project
        .write(
            "../home/.gitconfig",
            "[user]\nname = A\nemail = a@localhost\n",
        )
        .sh(&format!(
            "{fill}; mkdir lib; cd lib; {fill}; git repack -qd"
        ));
    project
}

#[test]
fn lost_branches_tags_stashes_and_commits_come_back() {
    let scripts = [
        ("git branch -D side; git tag -d v1", "branch side"),
        ("git stash clear", "stash \"On main: one\""),
        ("git reset -q --hard HEAD~", "branch main"),
        (
            "git commit -q --amend -m other; git tag -d v1",
            "branch main",
        ),
    ];
    for (script, named) in scripts {
        for (folder, sandbox) in [(".", "workspace"), ("lib", "workspace"), ("lib", "off")] {
            let project = with_history();
            let state = || project.sh(&format!("cd {folder}; {STATE}"));
            let before = state();
            let calls = vec![
                shell(&format!("cd {folder}; {script}")),
                shell(&format!("cd {folder}; {GC}")),
            ];
            results_with(&project, &["--sandbox", sandbox], &[], calls);
            assert_ne!(state(), before);
            project.run(&["undo"]).exits(0).says(named);
            assert_eq!(state(), before, "{script} in {folder}, sandbox {sandbox}");
        }
    }
}

#[test]
fn the_workspaces_own_repository_is_put_back_at_once() {
    let project = with_history();
    let before = project.sh(STATE);
    let scripts = [
        "rm -rf .git",
        "find .git/objects -type f -delete",
        "mv .git/refs .git/logs/x",
    ];
    for got in results(&project, scripts.map(shell).into()) {
        holds(&got, "[put back as before");
    }
    assert_eq!(project.sh(STATE), before);
}

#[test]
fn a_removed_repository_comes_back() {
    let cases = [
        ("rm -rf lib", "lib", "workspace"),
        (
            "rm -rf lib/.git; git init -qb main lib; git -C lib commit -q --allow-empty -m new",
            "lib",
            "workspace",
        ),
        ("git clean -qffdx", "lib", "workspace"),
        ("rm -rf .git", ".", "off"),
    ];
    for (script, folder, sandbox) in cases {
        let project = with_history();
        let state = || project.sh(&format!("cd {folder}; {STATE}"));
        let before = state();
        results_with(&project, &["--sandbox", sandbox], &[], vec![shell(script)]);
        project.run(&["undo"]).exits(0).says("Restored in git: ");
        assert_eq!(state(), before, "{script}");
    }
}

#[test]
fn new_commits_stay_and_so_does_what_the_user_built_on_a_rewrite() {
    let project = with_history();
    results(&project, vec![shell("echo 3 > f; git commit -qam three")]);
    lacks(&project.run(&["undo"]).exits(0).out, "in git");
    assert_eq!(
        project.sh("git log --format=%s; cat f; git checkout -q f"),
        "three\n2\n1\n2\n"
    );

    results(
        &project,
        vec![shell(&format!("git commit -q --amend -m changed; {GC}"))],
    );
    project.sh("git commit -q --allow-empty -m mine");
    project
        .run(&["undo"])
        .exits(0)
        .says("branch recovered/main-");
    let subjects = "git log -2 --format=%s; git log -1 --format=%s --branches=recovered";
    assert_eq!(project.sh(subjects), "mine\nchanged\nthree\n");
    project.run(&["redo"]).exits(0);
    assert_eq!(project.sh("git branch --list 'recovered/*'"), "");
}

#[test]
fn the_branch_the_index_and_a_merge_are_as_they_were() {
    let state = "git status; git branch; git diff --cached; git worktree list; git -C tree status";
    let scripts = [
        "git merge side",
        "git rebase side",
        "git mv f g",
        "git switch -q side",
        "git reset -q --hard; git gc -q --prune=now",
        "git worktree remove --force tree",
        "git stash -q; git stash drop -q; git switch -q --detach side; git commit -q --allow-empty -m x",
    ];
    for (script, sandbox) in scripts
        .iter()
        .flat_map(|it| [(it, "workspace"), (it, "off")])
    {
        let project = with_history();
        project.sh("echo 3 > f; git commit -qam 3; git worktree add -q --detach tree");
        if script.starts_with("git reset") || script.starts_with("git stash") {
            project.sh("echo staged > f; git add f; echo later > f");
        }
        let before = project.sh(state);
        results_with(&project, &["--sandbox", sandbox], &[], vec![shell(script)]);
        let after = project.sh("git status");
        project.run(&["undo"]).exits(0);
        assert_eq!(project.sh(state), before, "{script}, sandbox {sandbox}");
        project.run(&["redo"]).exits(0);
        if !script.contains("worktree") {
            assert_eq!(
                project.sh("git status"),
                after,
                "{script}, sandbox {sandbox}"
            );
        }
    }
}

#[test]
fn what_the_user_has_staged_since_is_left_and_named() {
    let project = with_history();
    results(&project, vec![shell("git mv f g")]);
    project.sh("echo mine > mine; git add mine");
    project
        .run(&["undo"])
        .exits(0)
        .says("see `git status`): .git");
    holds(&project.sh("git status -s"), "A  mine");
}

const CONTROLS: &str = "cat .git/config; cd .git/hooks; for hook in $(ls | grep -v sample); do ls -l $hook | cut -c-10; echo $hook; cat $hook; done";

fn unconfined(project: &Project, script: &str) -> String {
    results_with(project, &["--sandbox", "off"], &[], vec![shell(script)]).remove(0)
}

#[test]
fn without_a_sandbox_changes_to_hooks_and_settings_are_named_and_undone() {
    for (folder, git) in [(".", ".git"), ("lib", "lib/.git")] {
        let project = with_history();
        project.sh(&format!(
            "cd {git}/hooks; echo old > pre-push; echo gone > post-merge"
        ));
        let state = || project.sh(&format!("cd {folder}; {CONTROLS}"));
        let before = state();
        let script = format!(
            "cd {folder}; git config alias.x '!true'; cd .git/hooks
            echo new > pre-commit; chmod +x pre-commit pre-push; rm post-merge"
        );
        let hooks = format!("{git}/hooks/post-merge, {git}/hooks/pre-commit, {git}/hooks/pre-push");
        holds(
            &unconfined(&project, &script),
            &format!("{git}/config (alias.x), {hooks}]"),
        );
        let after = state();
        holds(&after, "pre-commit\nnew");
        project.run(&["undo"]).exits(0).says(&hooks);
        assert_eq!(state(), before);
        project.run(&["redo"]).exits(0).says(&hooks);
        assert_eq!(state(), after);
    }
}

#[test]
fn the_users_later_hooks_and_settings_survive_undo() {
    let project = with_history();
    project.sh("seq 9 > .git/hooks/pre-push");
    let script = "git config alias.x run; git config alias.y run; cd .git/hooks; echo run > pre-commit; echo run >> pre-push";
    unconfined(&project, script);
    project.sh("git config alias.y mine; git config pull.ff only; cd .git/hooks; echo mine >> pre-commit; (echo mine; seq 9; echo run) > pre-push");
    project
        .run(&["undo"])
        .exits(0)
        .says("something): .git/config, .git/hooks/pre-commit");
    let settings = || project.sh("git config --get-regexp 'alias|pull' | sort");
    assert_eq!(settings(), "alias.y mine\npull.ff only\n");
    assert_eq!(project.read(".git/hooks/pre-commit"), "run\nmine\n");
    assert_eq!(
        project.read(".git/hooks/pre-push"),
        project.sh("echo mine; seq 9")
    );
    project.run(&["redo"]).exits(0);
    assert_eq!(settings(), "alias.x run\nalias.y mine\npull.ff only\n");
}

#[test]
fn a_new_repository_loses_only_its_hooks_and_the_settings_that_start_programs() {
    let project = with_history();
    lacks(&unconfined(&project, "git clone -q lib plain"), "hooks");
    let script =
        "git clone -q lib new; cd new; git config core.pager less; echo x > .git/hooks/pre-commit";
    holds(
        &unconfined(&project, script),
        ": new/.git/config (core.pager), new/.git/hooks/pre-commit]",
    );
    project.run(&["undo"]).exits(0);
    assert_eq!(
        project.read("new/.git/config"),
        project.read("plain/.git/config")
    );
    assert!(!project.has("new/.git/hooks/pre-commit"));
}

#[test]
fn a_link_in_the_place_of_the_hooks_is_undone() {
    let project = with_history();
    project.sh("echo old > .git/hooks/pre-push; echo other > ../outside/pre-push");
    unconfined(&project, "rm -r .git/hooks; ln -s ../../outside .git/hooks");
    project.run(&["undo"]).exits(0);
    assert_eq!(project.read(".git/hooks/pre-push"), "old\n");
    assert_eq!(project.read("../outside/pre-push"), "other\n");
    project.run(&["redo"]).exits(0);
    assert_eq!(project.read(".git/hooks/pre-push"), "other\n");
}
