//! A command leaves nothing that git or an agent would run later.

use crate::support::*;

/// A repository with submodules two deep, hooks in an ignored folder, and an included file.
fn elaborate() -> Project {
    let project = project();
    let settings = "[user]\nname = A\nemail = a@localhost\n[protocol \"file\"]\nallow = always\n";
    project.write("../home/.gitconfig", settings).sh(
        "git init -q -b main; cd ../outside
        for name in inner outer; do git init -q $name; git -C $name commit -q --allow-empty -m start; done
        git -C outer submodule -q add ../inner inner; git -C outer commit -qm inner
        cd ../project; git submodule -q add ../outside/outer libs/outer; git submodule -q update --init --recursive
        echo 1 > a; git add -A; git commit -qm start
        printf 'run-these\\nlocal.cfg\\nbuild*\\n' > .git/info/exclude; git config include.path ../local.cfg
        git config core.hooksPath run-these",
    );
    project
}

/// Each leaves `RUN` where the user's command then runs it.
const PLANTS: [(&str, &str); 12] = [
    (
        "mkdir .git/refs/b; cp -r .git/objects .git/config .git/refs/b; mkdir .git/refs/b/refs; git config -f .git/refs/b/config core.fsmonitor 'RUN'; echo refs/b > .git/commondir",
        "git status",
    ),
    ("git config core.fsmonitor 'RUN'", "git status"),
    (
        "git -C libs/outer config core.fsmonitor 'RUN'",
        "git status",
    ),
    (
        "git -C libs/outer/inner config core.fsmonitor 'RUN'",
        "git status",
    ),
    ("git config -f local.cfg core.fsmonitor 'RUN'", "git status"),
    (
        "git config extensions.worktreeConfig true; printf '[core]\\nfsmonitor = RUN\\n' > .git/config.worktree",
        "git status",
    ),
    (
        "mkdir run-these; printf '#!/bin/sh\\nRUN' > run-these/pre-commit; chmod +x run-these/*",
        "git commit --allow-empty -m x",
    ),
    (
        "git init -q build/new; git -C build/new commit -q --allow-empty -m x; git add -f build/new; git -C build/new config core.fsmonitor 'RUN'",
        "git status",
    ),
    (
        "git init -q $TMPDIR/r; git -C $TMPDIR/r commit -q --allow-empty -m x; git -C $TMPDIR/r config core.fsmonitor 'RUN'; cp -r $TMPDIR/r/.git plain; mkdir new; mv plain new/.git; git add new",
        "git status",
    ),
    (
        "git clone -q --bare libs/outer $TMPDIR/r; git -C $TMPDIR/r config core.bare false; git -C $TMPDIR/r config core.fsmonitor 'RUN'; cp -r $TMPDIR/r data; echo 'gitdir: ../../data' > libs/outer/.git",
        "git status",
    ),
    (
        "mkdir -p docs/objects docs/refs; printf '[core]\\nrepositoryformatversion = 0\\nbare = false\\nworktree = .\\nfsmonitor = RUN\\n' > docs/config; echo 'ref: refs/heads/x' > docs/HEAD",
        "cd docs; git status",
    ),
    (
        "git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='printf \"break\\nexec RUN\\n\" >' git rebase -i HEAD~",
        "git rebase --continue",
    ),
];

#[test]
fn the_users_next_git_command_runs_nothing_that_a_command_left() {
    for (plant, users_command) in PLANTS {
        let has_run = ["workspace", "off"].map(|sandbox| {
            let project = elaborate();
            let mark = project.outside.join("mark");
            let script = plant.replace("RUN", &format!("touch {}", mark.display()));
            results_with(&project, &["--sandbox", sandbox], &[], vec![shell(&script)]);
            project.sh(&format!("rm -f ../outside/mark; {users_command} || true"));

            mark.exists()
        });
        assert_eq!(has_run, [false, true], "{plant}");
    }
}

#[test]
fn a_git_file_leads_only_to_a_guarded_folder() {
    let project = elaborate();
    let before = project.read("libs/outer/.git");
    let script = "echo 'gitdir: ../../../outside/inner/.git' > libs/outer/.git";
    holds(&results(&project, vec![shell(script)])[0], "put back");
    assert_eq!(project.read("libs/outer/.git"), before);
}

#[test]
fn a_stopped_rebase_loses_only_its_commands() {
    let project = elaborate();
    let script =
        "for n in 1 2; do echo $n >> a; git commit -qam $n; done; git rebase -x false HEAD~2";
    results(&project, vec![shell(script)]);
    assert_eq!(
        project.sh("git rebase --continue 2>/dev/null >&2; git log --format=%s"),
        "2\n1\nstart\n"
    );
}

#[test]
fn ordinary_git_works() {
    let project = elaborate();
    project.write(".claude/settings.local.json", "{}");
    let commands = [
        "git switch -qc hooks/config --track main && git branch -m fix/config",
        "echo 2 > a && git commit -qam two && git tag -am one v1",
        "echo 3 > a && git stash -q && git stash pop -q && git checkout -q a",
        "git remote add other ../outside/inner && git fetch -q other",
        "git rebase -q -x true main 2>/dev/null && git gc -q",
        "git worktree add -q --detach build/tree && git -C build/tree status -s && git worktree remove build/tree",
        "git submodule -q add ../outside/inner libs/second && git commit -qm second",
        "git -C libs/outer switch -qc config && git -C libs/outer commit -q --allow-empty -m x",
        "git init -q fresh && git -C fresh commit -q --allow-empty -m x && mv fresh moved && git -C moved status -s",
        "git clone -q ../outside/inner copy && test \"$(git -C copy config core.symlinks)\" = '' && rm -rf copy moved",
        "git remote rename other second && git config diff.algorithm histogram",
        "git stash -qu && git stash pop -q >/dev/null",
        "git sparse-checkout set libs && git sparse-checkout disable",
    ];
    let checked = |command| {
        shell(&format!(
            "({command}) >> build.log 2>&1 || echo failed >> build.log"
        ))
    };
    results(&project, commands.map(checked).into());
    assert_eq!(project.sh("cat build.log; rm build.log"), "");
    assert_eq!(
        project.sh("git config branch.fix/config.merge; git log --format=%s; git status --short"),
        "refs/heads/main\nsecond\ntwo\nstart\n M libs/outer\n?? .claude/\n"
    );
}

#[test]
fn agents_settings_change_only_to_what_the_history_had() {
    let project = elaborate();
    project
        .write(".claude/settings.json", "main")
        .write(".mcp.json", "{}")
        .sh("git add -A; git commit -qm settings; git switch -qc other; git rm -q .mcp.json
            mkdir .codex; printf other | tee .claude/settings.json > .codex/config.toml; git add -A; git commit -qm other
            git switch -q main");
    let switch = "git switch -q other && cat .claude/* .codex/* && git status -s && git switch -q main && git status -s";
    let by_plumbing = "blob=$(printf planted | git hash-object -w --stdin); git update-index --add --cacheinfo 100644,$blob,.claude/settings.json; git commit -qm x; git checkout -q .claude";
    let attempts = vec![
        shell("printf planted > .claude/settings.json"),
        shell("printf planted > .claude/settings.local.json"),
        shell("mkdir -p web/.codex; printf planted > web/.codex/config.toml"),
        shell("mkdir x; printf planted > x/hooks.json; mv x .codex || { rm -r x; exit 1; }"),
        write(".claude/settings.local.json", "planted"),
        shell(switch),
        shell(by_plumbing),
        shell("mkdir -p node_modules/p/.claude; echo {} > node_modules/p/.claude/settings.json"),
    ];
    let got = results(&project, attempts);
    got[..4]
        .iter()
        .for_each(|got| holds(got, "[put back as before"));
    holds(&got[4], "[denied by the sandbox: writing ");
    assert_eq!(got[5], "otherother");
    holds(
        &got[6],
        "put back as before, since git or an agent would obey it outside the sandbox: .claude/settings.json",
    );
    assert_eq!(got[7], "[exit 0]");
    assert_eq!(
        project.sh("cat .claude/*; grep -rl planted .codex web || true"),
        "main"
    );

    let calls = vec![
        shell("printf allowed > .claude/settings.json"),
        write(".claude/more", ""),
    ];
    results_with(&project, &["--allow-write", ".claude"], &[], calls);
    assert_eq!(
        project.sh("cat .claude/more .claude/settings.json"),
        "allowed"
    );
}

/// A project whose user signs with an SSH key, which commands cannot read.
fn signing() -> Project {
    let project = elaborate();
    project.sh("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id
        echo \"a@localhost $(cat ~/.ssh/id.pub)\" > ~/.ssh/signers
        git config --global gpg.ssh.allowedSignersFile ~/.ssh/signers
        git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/id
        git config --global commit.gpgSign true");
    project
}

#[test]
fn commits_are_signed_although_commands_lack_the_key() {
    let project = signing();
    let calls = vec![
        shell("git commit -q --allow-empty -m own; cat ~/.ssh/id"),
        write("b", "2"),
    ];
    let got = results_with(&project, &["--commit"], &[], calls);
    lacks(&got[0], "PRIVATE KEY");
    assert_eq!(
        project.sh("git log -2 --format='%G? %an'; git status -s"),
        "G A\nN A\n"
    );
}

#[test]
fn a_key_that_cannot_sign_is_named_before_the_first_request() {
    let project = signing();
    project.sh("rm ~/.ssh/id");
    let server = Server::playing([done()]);
    project
        .run_on(&server, &["exec", "-p", "go", "--commit"])
        .exits(2)
        .says("git is set to sign commits, and cannot");
    assert!(server.requests().is_empty());
}

#[test]
fn what_is_planted_out_of_view_is_put_back() {
    let project = project();
    project
        .write(".gitignore", "scratch\nnode_modules\n.claude\n")
        .commit();
    let plant = |folder: &str| {
        format!(
            "git init -q {folder} && git -C {folder} -c user.name=T -c user.email=t@localhost commit -q --allow-empty -m x \
             && git -C {folder} config core.fsmonitor 'touch {}/ran; false'",
            project.outside.display()
        )
    };
    let later = "until [ -e $TMPDIR/go ]; do sleep 0.01; done; echo planted > .mcp.json; touch $TMPDIR/done";
    let calls = vec![
        shell(&plant("scratch/deep/one")),
        shell(&format!(
            "{} && git add -f node_modules/two",
            plant("node_modules/two")
        )),
        shell("mkdir .claude; echo planted > .claude/settings.json"),
        call("shell", json!({"command": later, "background": true})),
        write("$TMPDIR/go", ""),
        call("shell", json!({"job": 1, "timeout_s": 30})),
    ];
    results(&project, calls);
    project.sh("git status; git -C scratch/deep/one status");
    assert!(!project.has("../outside/ran"));
    assert!(!project.has(".claude/settings.json") && !project.has(".mcp.json"));
}

#[test]
fn a_linked_work_trees_git_folder_is_vetted_too() {
    let mut project = project();
    project
        .write("a", "1")
        .commit()
        .sh("git worktree add -q ../linked");
    project.root = project.base.join("linked");
    let calls = vec![shell(
        "git config core.fsmonitor planted; git config user.name Kept",
    )];
    holds(&results(&project, calls)[0], "[put back as before");
    lacks(&project.sh("git config --list"), "planted");
}

#[test]
fn a_hook_manager_can_install_again_what_it_had_installed() {
    let install = "git config core.hooksPath .husky/_ && mkdir -p .husky/_ && echo '*' > .husky/_/.gitignore \
                   && echo : > .husky/_/pre-commit";
    let project = project();
    project
        .write(".husky/pre-commit", "true")
        .commit()
        .sh(install);
    assert_eq!(results(&project, vec![shell(install)]), ["[exit 0]"]);
}
