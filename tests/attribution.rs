//! A run's changes are told from those that a person makes meanwhile.

use std::{fs, sync::Mutex};

use crate::support::*;

/// Plays calls as one task. Before the reply at `place`, the user runs a script.
pub fn with_user_at(
    project: &Project,
    flags: &[&str],
    calls: Vec<Answer>,
    place: usize,
    script: &str,
) -> Ran {
    let mut user = project.command("sh");
    user.args(["-ec", script]);
    let user = Mutex::new(user);
    let replies = Mutex::new(calls.into_iter().chain([done()]).enumerate());
    let server = Server::start(Rules::default(), move |_| {
        let (number, reply) = replies.lock().unwrap().next().unwrap();
        if number == place {
            Ran::of(&mut user.lock().unwrap()).exits(0);
        }
        reply
    });
    project
        .run_on(&server, &[&["exec", "-p", "go"], flags].concat())
        .exits(0)
}

fn committed() -> Project {
    let project = project();
    project
        .write("a", "1\n")
        .write("mine", "old\n")
        .write("both", numbered_rows(20))
        .commit();
    project
}

#[test]
fn undo_leaves_what_the_user_saved_between_calls() {
    for sandbox in ["workspace", "off"] {
        let project = committed();
        let calls = vec![
            edit("a", "1", "2"),
            shell("mkdir made; echo x > made/x; sed -i 's/row 2$/ROW 2/' both"),
            shell("echo 3 > a; sed -i 's/row 19$/ROW 19/' both"),
        ];
        let user = "echo new > mine; echo note > made/note; sed -i 's/row 10$/theirs/' both";
        with_user_at(&project, &["--sandbox", sandbox], calls, 2, user);
        project
            .run(&["undo"])
            .exits(0)
            .says("Restored: a, both, made/x");
        assert_eq!(project.sh("cat a mine made/*"), "1\nnew\nnote\n");
        assert_eq!(
            project.read("both"),
            numbered_rows(20).replace("row 10", "theirs")
        );

        project.run(&["redo"]).exits(0).says("Redid");
        assert_eq!(
            project.sh("cat a made/x; grep -c 'ROW\\|theirs' both"),
            "3\nx\n3\n"
        );
        project.run(&["redo"]).exits(2).says("nothing to redo");
        project.run(&["undo"]).exits(0);
        assert_eq!(project.read("a"), "1\n");
    }
}

#[test]
fn a_save_during_a_command_is_never_lost() {
    let project = committed();
    let root = project.root.clone();
    let user = std::thread::spawn(move || {
        until("the command runs", || root.join("started").exists());
        fs::write(root.join("mine"), "new\n").unwrap();
        fs::write(root.join("notes"), "x\n").unwrap();
    });
    let command = "touch started; until [ -e notes ]; do sleep 0.01; done; echo 2 > a; rm started";
    results(&project, vec![shell(command)]);
    user.join().unwrap();
    let undone = project.run(&["undo"]).exits(0);
    let (_, folder) = undone.out.split_once("your version is in ").unwrap();
    // A later run closes the way back by redo.
    results(&project, vec![shell("echo 3 > a")]);
    assert_eq!(
        project.sh(&format!("cd {}; cat mine notes", folder.trim())),
        "new\nx\n"
    );
}

#[test]
fn a_file_that_both_changed_is_left_out_of_the_commit() {
    for (sandbox, place) in [("workspace", 0), ("workspace", 2), ("off", 1), ("off", 2)] {
        let project = committed();
        let calls = vec![shell("echo 2 > a"), shell("sed -i 's/row 2$/ROW 2/' both")];
        let flags = ["--commit", "--sandbox", sandbox];
        with_user_at(&project, &flags, calls, place, "echo private >> both")
            .says("changes that the run did not make: both");
        assert_eq!(project.sh("git show --name-only --format="), "a\n");
    }
}

#[test]
fn one_runs_undo_leaves_anothers_work() {
    let project = committed();
    let server = Server::playing([write("other", "theirs"), done()]);
    let other = project.agent_on(&server, &["exec", "-p", "go"]);
    let words = [other.get_program()].into_iter().chain(other.get_args());
    let line: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    let calls = vec![shell("echo 2 > a"), shell("echo 3 > a")];
    with_user_at(
        &project,
        &["--run-dir", "../run"],
        calls,
        1,
        &line.join(" "),
    );
    project.run(&["undo", "../run"]).exits(0);
    assert_eq!(project.sh("cat a other"), "1\ntheirs");
}

#[test]
fn what_a_background_job_writes_is_the_runs() {
    let project = committed();
    let job = "{ echo one; until [ -e $TMPDIR/go ]; do sleep 0.01; done; echo two; } > log";
    results(
        &project,
        vec![
            call("shell", json!({"command": job, "background": true})),
            shell("touch $TMPDIR/go"),
            call("shell", json!({"job": 1, "timeout_s": 30})),
        ],
    );
    assert_eq!(project.read("log"), "one\ntwo\n");
    project.run(&["undo"]).exits(0).says("Restored: log");
    assert!(!project.has("log"));
}

#[test]
fn every_way_to_change_a_file_is_undone() {
    let scripts = [
        "mv dir moved; echo more >> moved/deep/f; mv moved again",
        "rm -r dir; echo file > dir; mkdir -p a.d/e",
        "ln -s dir link; echo x > link/deep/f; cd dir; echo y > ../a",
        "echo x > /proc/self/cwd/a; exec 7<dir; echo y > /dev/fd/7/new",
        "rm -r dir; ln -s ../outside dir; chmod 600 a; truncate -s 0 mine",
        "python3 -c \"import os; os.fchmod(os.open('a', os.O_RDONLY), 0o700); os.replace('mine', 'both')\"",
        "cp -r dir copy; tar cf - dir | tar xf - -C copy; git mv a b; git rm -q mine",
    ];
    let listing = "find . ../outside -path ./.git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    for (script, sandbox) in scripts
        .iter()
        .flat_map(|it| [(it, "workspace"), (it, "off")])
    {
        let project = committed();
        project
            .write("dir/deep/f", "f\n")
            .write("../outside/deep/f", "outside\n")
            .sh("mkdir dir/empty");
        let before = project.sh(listing);
        let got = results_with(&project, &["--sandbox", sandbox], &[], vec![shell(script)]);
        assert_eq!(got, ["[exit 0]"], "{script}");
        let after = project.sh(listing);
        project.run(&["undo"]).exits(0);
        assert_eq!(project.sh(listing), before, "{script}");
        project.run(&["redo"]).exits(0);
        assert_eq!(project.sh(listing), after, "{script}");
    }
}

#[test]
fn tracked_files_are_followed_in_any_folder() {
    for sandbox in ["workspace", "off"] {
        let project = project();
        project
            .write("lib/venv/core.py", "1")
            .write("build/keep/rules", "1")
            .commit()
            .write(".git/info/exclude", "build/\n")
            .write("build/out", "1");
        let script = "for f in lib/venv/core.py lib/venv/new.py build/keep/rules build/out; do printf 2 > $f; done";
        results_with(&project, &["--sandbox", sandbox], &[], vec![shell(script)]);
        project
            .run(&["undo"])
            .exits(0)
            .says("Restored: build/keep/rules, lib/venv/core.py, lib/venv/new.py");
        assert_eq!(project.sh("git status --short; cat build/out"), "2");
        results_with(
            &project,
            &["--sandbox", sandbox, "--commit"],
            &[],
            vec![shell(script)],
        );
        holds(
            &project.sh("git show --name-only --format="),
            "build/keep/rules\nlib/venv/core.py\n",
        );
    }
}

#[test]
fn undo_says_when_it_goes_further_back_than_the_last_turn() {
    let project = committed();
    let server = Server::playing([edit("a", "1", "2"), say("Changed."), say("Because.")]);
    let ran = chat(
        &project,
        &server,
        &[],
        "change it\nwhy?\n/undo\n/redo\n/undo\n",
    )
    .exits(0);
    let warning = "\"turn 2: why?\" changed nothing, so undo goes back to \"turn 1: change it\", which changed a.";
    let shown = ran.out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(shown.matches(warning).count(), 1, "{shown}");
    holds(&shown, "Redid \"turn 1: change it\". Restored: a");
    assert_eq!(project.read("a"), "1\n");
}

#[test]
fn what_no_undo_can_reach_is_collected() {
    let project = project();
    let holders = |text: &str| {
        project.sh(&format!(
            "grep -rl {text} ~/.local/state/coppice/snapshots | wc -l"
        ))
    };
    project
        .write("kept", "first-text")
        .write("opened", "second-text");
    results(&project, vec![shell("echo x > kept; : >> opened")]);
    assert_eq!(
        [holders("first-text"), holders("second-text")],
        ["1\n", "0\n"]
    );
    project.run(&["log", "prune"]).exits(0);
    project.run(&["undo"]).exits(0);
    assert_eq!(project.read("kept"), "first-text");

    // A run in a folder of the user's is never pruned, so the workspace keeps its store.
    results_with(
        &project,
        &["--run-dir", "../run"],
        &[],
        vec![write("new", "")],
    );
    until("the first run is pruned", || {
        project
            .run(&["log", "prune", "--older-than", "1s"])
            .exits(0);
        holders("first-text") == "0\n"
    });
    project.run(&["undo"]).exits(0).says("Restored: new");
}

#[test]
fn a_file_that_changed_after_a_kill_in_mid_command_is_left() {
    let project = committed();
    let server = Server::playing([shell("echo 2 > a; echo 2 > both; sleep 600")]);
    let mut child = project
        .agent_on(&server, &["exec", "-p", "go"])
        .spawn()
        .unwrap();
    until("the command has written", || project.read("both") == "2\n");
    child.kill().and_then(|()| child.wait()).unwrap();
    project.sh("sleep 0.5; echo by hand >> both");
    project
        .run(&["undo"])
        .exits(0)
        .says("Restored: a\n")
        .says("of something): both");
    assert_eq!(project.sh("cat a both"), "1\n2\nby hand\n");
}
