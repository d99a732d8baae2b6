//! The home folder and `/tmp`, as commands and tools see them.

use crate::support::*;

#[test]
fn hidden_files_in_the_home_folder_are_unreadable_unless_toolchains_need_them() {
    let project = project();
    let hidden = [
        ".bash_history",
        ".config/some-agent/auth",
        ".cargo/credentials.toml",
        ".local/share/app/db",
        "dotfiles/zshrc",
        ".zshrc",
    ];
    let shown = [
        "notes/todo",
        ".rustup/settings",
        ".config/git/ignore",
        ".gitconfig",
        ".own-tool/bin/run",
    ];
    for name in &hidden[..5] {
        project.write(format!("../home/{name}"), "# private words\n");
    }
    for name in [shown[0], shown[1], shown[2], ".dots/git", shown[4]] {
        project.write(format!("../home/{name}"), "# needed\n");
    }
    project.sh("cd; ln -s dotfiles/zshrc .zshrc; ln -s .dots/git .gitconfig");
    let path = format!(
        "{}:{}/.own-tool/bin",
        std::env::var("PATH").unwrap(),
        project.home.display()
    );
    let readings = |flags: &[&str], names: &[&str]| {
        let both = |name: &&str| [shell(&format!("cat ~/{name}")), read(&format!("~/{name}"))];
        results_with(
            &project,
            flags,
            &[("PATH", &path)],
            names.iter().flat_map(both).collect(),
        )
    };
    for got in readings(&[], &hidden) {
        lacks(&got, "private words");
        holds(&got, "The user can allow it with --allow-read");
    }
    let search = call(
        "grep",
        json!({"pattern": "private", "path": "~/", "ignored": true}),
    );
    lacks(
        &results(&project, vec![search, shell("grep -r priv ~")]).concat(),
        "private words",
    );
    for got in readings(&[], &shown) {
        assert!(got == "# needed\n" || got.contains("as in r"), "{got}");
    }
    holds(
        &readings(
            &["--allow-read", "../home/.config/some-agent"],
            &hidden[1..2],
        )[0],
        "private words",
    );
    holds(
        &readings(&["--allow-read", "../home"], &hidden[..1])[0],
        "private words",
    );
}

#[test]
fn a_workspace_in_a_hidden_folder_works() {
    let project = project();
    project
        .write("../home/.config/editor/init", "1")
        .write("../home/.config/other", "private words");
    let calls = vec![shell("echo 2 >> init; cat init ../other"), read("init")];
    let got = results_with(&project, &["-C", "../home/.config/editor"], &[], calls);
    assert!(
        got[0].starts_with("12\n") && !got[0].contains("private words"),
        "{got:?}"
    );
    assert_eq!(project.read("../home/.config/editor/init"), "12\n");
}

#[test]
fn tmp_is_the_runs_own_and_the_users_files_there_stay_as_they_are() {
    if !has_namespaces() {
        return;
    }
    let project = project();
    let users = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    std::fs::write(&users, "the user's\n").unwrap();
    let users = users.path().display().to_string();
    let own = format!("{users}-own");
    let got = results(
        &project,
        vec![
            shell(&format!(
                "echo 1 > {own}; cat {users}; echo changed > {users}"
            )),
            edit(&own, "1", "2"),
            write(&format!("{own}.d/script"), &format!("cat {own} {users}")),
            shell(&format!("sh {own}.d/script")),
        ],
    );
    assert!(
        got[0].starts_with("the user's\n[/tmp is private"),
        "{got:?}"
    );
    assert_eq!(got[3], "2\nchanged\n");
    holds(&got[2], &format!("to {own}.d/script"));
    assert!(!project.has(&own));
    assert_eq!(project.read(&users), "the user's\n");
    holds(
        &results(&project, vec![shell(&format!("cat {own}"))])[0],
        "No such file",
    );
}

#[test]
fn a_command_writes_in_tmp_and_namespaces_keep_it_from_the_users_files() {
    let users = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    std::fs::write(&users, "the user's").unwrap();
    let path = users.path().display();
    let calls = vec![
        shell(&format!(
            "mkdir {path}.d && touch {path}.d/own; echo changed > {path}; chmod 777 {path}; mv {path} {path}.d"
        )),
        shell(&format!("test -e {path}.d/own && rm -r {path}.d")),
    ];
    assert_eq!(results(&project_outside_tmp(), calls)[1], "[exit 0]");
    if has_namespaces() {
        assert_eq!(std::fs::read_to_string(&users).unwrap(), "the user's");
    }
    assert!(!std::path::Path::new(&format!("{path}.d")).exists());
}

#[test]
fn npm_is_given_no_setting_that_it_does_not_know() {
    let calls = vec![shell("env | grep -i ^npm_config | cut -d= -f1 | sort")];
    assert_eq!(
        results(&project(), calls),
        ["npm_config_cache\nnpm_config_fetch_retries\n"]
    );
}
