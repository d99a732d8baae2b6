//! `--protect`.

use crate::support::*;

const FLAGS: [&str; 4] = ["--protect", "tests/**", "--protect", "*.lock"];

#[test]
fn no_tool_or_command_changes_a_protected_file() {
    for sandbox in ["workspace", "off"] {
        let project = project();
        project
            .write("tests/a.py", "kept\n")
            .write("deep/x.lock", "kept\n")
            .commit()
            .sh("ln -s tests/a.py alias");
        let job = call(
            "shell",
            json!({"command": "echo x > tests/a.py; touch job.lock", "background": true}),
        );
        let attempts = vec![
            edit("tests/a.py", "kept", "x"),
            edit("alias", "kept", "x"),
            write("tests/new.py", "x"),
            shell("echo x > tests/a.py"),
            shell("sed -i.bak s/kept/x/ deep/x.lock"),
            shell("touch new.lock tests/conftest.py"),
            job,
            shell("chmod +x deep/x.lock; rm -r tests; ln -s ../outside tests"),
            shell("echo x > free"),
        ];
        let got = results_with(
            &project,
            &[&FLAGS[..], &["--sandbox", sandbox]].concat(),
            &[],
            attempts,
        );
        for got in &got[..6] {
            holds(got, "protected by the user");
        }
        assert_eq!(
            project
                .sh("git status --short; ls ../outside")
                .replace("?? deep/x.lock.bak\n", ""),
            "?? alias\n?? free\n"
        );
    }
}

#[test]
fn what_is_put_back_is_kept_aside() {
    let project = project();
    project.write("a.lock", "old");
    results_with(
        &project,
        &["--protect", "a.lock", "--sandbox", "off"],
        &[],
        vec![shell("printf new > a.lock")],
    );
    assert_eq!(
        project.sh("cat a.lock ~/.local/state/coppice/caches/*/set-aside/*/a.lock"),
        "oldnew"
    );
}

#[test]
fn a_glob_is_read_from_the_root_and_the_working_folder() {
    let project = project();
    project.write("app/spec/a", "kept").commit();
    let absolute = format!("{}/app/spec", project.root.display());
    for glob in [
        "spec",
        "spec/",
        "./spec/*",
        "app/spec/**",
        "/app/spec/a",
        "../app/spec",
        "**/a",
        ".",
        &absolute,
    ] {
        let got = results_with(
            &project,
            &["-C", "app", "--protect", glob],
            &[],
            vec![shell("rm spec/a")],
        );
        assert!(
            project.has("app/spec/a") && got[0].contains("protected by the user"),
            "{glob}: {got:?}"
        );
    }
    let server = Server::playing([done()]);
    for (glob, code, says) in [
        ("../x/*", 2, "outside the workspace"),
        ("a{", 2, "a{"),
        ("sepc/", 0, "matches no file"),
    ] {
        project
            .run_on(&server, &["exec", "-p", "go", "--protect", glob])
            .exits(code)
            .says(says);
    }
}

#[test]
fn a_project_can_protect_its_files_without_being_trusted() {
    let project = project();
    project
        .write(".coppice/config.toml", "protect = ['a']")
        .write("a", "kept");
    holds(
        &results(&project, vec![edit("a", "kept", "x")])[0],
        "protected by the user",
    );
}

#[test]
fn a_link_or_another_spelling_is_no_way_round() {
    let project = project();
    project
        .write("real/a", "kept")
        .write("cafe\u{301}", "kept")
        .sh("ln -s real tests");
    for (glob, path) in [
        ("tests", "tests/a"),
        ("tests/", "real/a"),
        ("café", "cafe\u{301}"),
    ] {
        let attempts = vec![edit(path, "kept", "x"), shell(&format!("echo x > {path}"))];
        results_with(&project, &["--protect", glob], &[], attempts);
        assert_eq!(project.read(path), "kept", "{glob}");
    }
}
