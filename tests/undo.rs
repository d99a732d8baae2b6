//! `agent undo`.

use crate::support::*;

fn after_two_phases() -> Project {
    let project = project();
    project
        .write("plan.md", plan_of(2))
        .write(".gitignore", ".env\nbuild/\n")
        .write("a", "one\n")
        .write("dir/gone", "x")
        .commit();
    project
        .write(".env", "MODE=a\n")
        .write("staged", "")
        .sh("git add staged");
    let commands = "echo MODE=b > .env; rm -r dir; ln -s a dir; mkdir -p new/deep build; touch new/deep/file build/out; chmod +x a";
    let server = Server::playing([
        edit("a", "one", "two"),
        done(),
        shell(commands),
        edit("a", "two", "three"),
        done(),
    ]);
    project
        .run_on(&server, &["exec", "plan.md", "--run-dir", "run"])
        .exits(0);
    project
}

#[test]
fn undo_goes_back_a_phase_at_a_time_and_leaves_git_alone() {
    let project = after_two_phases();
    project.write("later", "by hand");
    project
        .run(&["undo"])
        .exits(0)
        .says("Phase 2")
        .says("Not restored (too large, or an ignored folder): build");
    assert_eq!(
        project.sh("cat a .env dir/gone; git status --short"),
        "two\nMODE=a\nx M a\nA  staged\n?? later\n"
    );
    project.run(&["undo"]).exits(0).says("Phase 1");
    assert_eq!(
        project.sh(
            "cat a; git stash list; git log --format=%s; test ! -e new; grep -rl MODE=a run || true"
        ),
        "one\nstart\n"
    );
    project.run(&["undo"]).exits(2).says("nothing to undo");
    project.run(&["log", "verify", "run"]).exits(0);
}

#[test]
fn undo_refuses_to_overwrite_a_later_change() {
    let project = after_two_phases();
    project
        .write("a", "by hand")
        .run(&["undo"])
        .exits(1)
        .says("nothing was undone")
        .says(": a");
    assert_eq!(project.sh("cat a .env"), "by handMODE=b\n");
}

#[test]
fn undo_never_deletes_the_only_copy_of_something() {
    let project = project();
    project
        .write(".gitignore", "data/\n")
        .write("data/x", "rows")
        .write("big", vec![1; 17 << 20])
        .write("a", "A")
        .write("b", "B");
    results(
        &project,
        vec![shell("mv big moved; mv data dataset; ln -f a b")],
    );
    project
        .run(&["undo"])
        .exits(0)
        .says("the only copy of something): dataset/x, moved");
    assert_eq!(
        (project.sh("cat dataset/x a b"), project.has("moved")),
        ("rowsAB".into(), true)
    );
}

#[test]
fn what_git_holds_is_not_copied_and_outlasts_the_repository() {
    let project = project();
    let text = |number: usize| format!("tracked content {number}\n");
    for number in 0..1_100 {
        project.write(format!("d/{number}"), text(number));
    }
    project
        .write(".gitattributes", "crlf text\n")
        .write("crlf", "converted\r\n")
        .commit()
        .sh("git gc -q; echo 'tracked content, loose' > loose; git add loose; echo mine >> d/7");
    let state = || project.sh("cat d/* crlf loose | cksum");
    let copies =
        || project.sh("grep -rl 'tracked content' ~/.local/state/coppice/snapshots | wc -l");
    let before = state();
    results_with(
        &project,
        &["--sandbox", "off"],
        &[],
        vec![shell("rm -rf d/1* crlf loose; echo > d/7")],
    );
    // They are the files that the command changed, and none of the 888 others.
    assert_eq!(copies().trim(), "213");
    project.sh("mv .git ../gone; rm -rf ../gone; git init -q");
    project.run(&["undo"]).exits(0);
    assert_eq!(state(), before);

    // Pruning lets go of git's files, and keeps what the steps need.
    project.run(&["redo"]).exits(0);
    project.run(&["log", "prune"]).exits(0);
    assert_eq!(project.sh("find ~/.local/state -name '*.pack'"), "");
    project.run(&["undo"]).exits(0);
    assert_eq!(state(), before);
}

#[test]
fn a_pack_that_was_overwritten_spoils_no_later_undo() {
    let project = project();
    for number in 0..1_100 {
        project.write(format!("d/{number}"), format!("content {number}\n"));
    }
    project.commit().sh("git gc -q; cp -R .git ../spare");
    let run = |command| results_with(&project, &["--sandbox", "off"], &[], vec![shell(command)]);
    run("rm d/1");
    project.sh("cd .git/objects/pack; chmod u+w *; for p in *.pack; do echo >$p; done");
    project.sh("rm -rf .git; mv ../spare .git");
    project.run(&["undo"]).exits(0);
    run("rm d/2");
    project.run(&["undo"]).exits(0);
    assert_eq!(project.read("d/2"), "content 2\n");
    project.run(&["log", "prune"]).exits(0);
}

#[test]
fn a_file_from_where_undo_cannot_reach_is_left_and_named() {
    let scripts = [
        ("mv data/x results", "results"),
        ("mv data/x a", "a"),
        ("mv node_modules/x a; echo more >> a", "a"),
        ("cp data/x results; rm data/x", "results"),
        ("mv ../outside/x results", "results"),
        ("cp data/x results; echo new > data/x", "results"),
        ("cp data/x a; rm data/x", "a"),
    ];
    for (script, named) in scripts {
        for sandbox in ["workspace", "off"] {
            let project = project();
            project
                .write(".gitignore", "data/\n")
                .write("a", "old\n")
                .commit();
            for folder in ["data", "node_modules", "../outside"] {
                project
                    .write(format!("{folder}/x"), "only copy\n")
                    .write(format!("{folder}/y"), "");
            }
            let flags = ["--sandbox", sandbox, "--allow-write", "../outside"];
            results_with(&project, &flags, &[], vec![shell(script)]);
            project
                .run(&["undo"])
                .exits(0)
                .says(&format!("of something): {named}"));
            holds(&project.read(named), "only copy");
        }
    }
}

#[test]
fn undo_keeps_a_later_edit_elsewhere_in_the_file_even_after_a_rename() {
    let project = project();
    project
        .write("a", numbered_rows(30))
        .write("b", numbered_rows(9));
    results(&project, vec![shell("sed -i 2s/row/changed/ a; mv b c")]);
    project.sh("echo mine >> a; echo mine >> c");
    project.run(&["undo"]).exits(0);
    assert_eq!(project.read("a"), numbered_rows(30) + "mine\n");
    assert_eq!(project.read("b"), numbered_rows(9) + "mine\n");
    assert!(!project.has("c"));
}

#[test]
fn a_damaged_store_is_named_and_nothing_in_it_is_deleted() {
    let damages = [
        ("history.json", ": > history.json"),
        ("history.json", "rm history.json"),
        ("history.json", "echo '{\"steps\": 7}' > history.json"),
        ("log-", "for log in log-*; do : > $log; done"),
        ("log-", "sed -i 's/Changed/Chngd/' log-*"),
    ];
    for (named, damage) in damages {
        let project = project();
        let in_store =
            |script: &str| project.sh(&format!("cd ~/.local/state/coppice/snapshots/*; {script}"));
        project.write("a", "precious\n");
        results(&project, vec![shell("echo 2 > a")]);
        in_store(&format!("cp -R . ../../spare; {damage}"));
        project
            .run(&["undo"])
            .exits(1)
            .says(named)
            .says("is damaged");

        let server = Server::playing([write("b", ""), done()]);
        let ran = project.run_on(&server, &["exec", "-p", "go"]).exits(0);
        if named == "history.json" {
            ran.says("cannot be undone").says(named);
        }
        project.run(&["log", "prune"]).exits(1).says(named);
        in_store("cp ../../spare/history.json ../../spare/log-* .");
        project.run(&["undo"]).exits(0);
        assert_eq!(project.read("a"), "precious\n", "{damage}");
    }
}

#[test]
fn a_damaged_copy_or_undo_log_costs_no_file() {
    let project = project();
    let in_store =
        |script: &str| project.sh(&format!("cd ~/.local/state/coppice/snapshots/*; {script}"));
    project.write("a", "precious\n");
    results(&project, vec![shell("mv a b; echo more >> b")]);
    in_store(
        "f=$(grep -L more $(grep -l precious *)); cp $f ../../spare; : > $f; echo $f > ../../name",
    );
    project.run(&["undo"]).exits(1).says("is damaged");
    assert_eq!(project.read("b"), "precious\nmore\n");

    in_store("cp ../../spare $(cat ../../name)");
    project.run(&["undo"]).exits(0);
    in_store(": > $(ls log-* | tail -n 1)");
    project.run(&["redo"]).exits(1).says("is damaged");
}

#[test]
#[cfg(target_os = "linux")]
fn files_left_in_tmp_outlast_the_run_and_the_user_is_told_where() {
    if !has_namespaces() {
        return;
    }
    let project = project();
    let users = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let users = users.path().display();
    project.write(
        "report.sh",
        "echo c > /tmp/by-script.csv; echo Saved /tmp/by-script.csv",
    );
    let server = Server::playing([
        write("/tmp/by-tool.md", "a\n"),
        shell("mkdir /tmp/by-command; echo b > /tmp/by-command/b"),
        shell("sh report.sh"),
        shell(&format!(
            "cat /tmp/by-tool.md {users}; mkdir /tmp/empty-folder; touch $TMPDIR/x"
        )),
        write("$TMPDIR/note.md", "d\n"),
        done(),
    ]);
    let ran = project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    let requests = server.requests();
    for request in &requests[1..4] {
        holds(request.last(), "[/tmp is private to this run");
    }
    lacks(requests[4].last(), "private");
    holds(requests[5].last(), "deleted when the run ends");

    let folder = project.sh("echo $TMPDIR/*/tmp");
    let folder = folder.trim();
    let left = project.sh("cd $TMPDIR/*; ls . tmp; cat tmp/by-tool.md tmp/by-command/b tmp/*.csv");
    assert_eq!(
        left,
        ".:\ntmp\n\ntmp:\nby-command\nby-script.csv\nby-tool.md\na\nb\nc\n"
    );
    ran.says(&format!(
        "{folder}/by-command, {folder}/by-script.csv, {folder}/by-tool.md"
    ));
    lacks(&logs_of(&project.last_run()), folder);
}

#[test]
fn a_run_that_leaves_no_file_in_tmp_leaves_no_temporary_folder() {
    let project = project();
    let script = "echo a > $TMPDIR/a; name=/tmp/scratch-$$; echo b > $name; rm $name";
    results(&project, vec![shell(script)]);
    assert_eq!(project.sh("ls -A $TMPDIR"), "");
}
