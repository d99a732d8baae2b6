//! `grep` and `ls`.

use crate::support::*;

#[test]
fn grep_shows_context_and_keeps_indentation() {
    let project = project();
    project.write("a.py", "far\ndef f():\n    return needle\nafter\nfar\n");
    let got = results(
        &project,
        vec![call("grep", json!({"pattern": "needle", "context": 1}))],
    );
    assert_eq!(got, ["a.py\n2-def f():\n3:    return needle\n4-after\n"]);
}

#[test]
fn grep_finds_what_read_file_shows() {
    let text = "first\nun café à côté\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let cell = json!({"cells": [{"cell_type": "code", "source": ["un café à côté"]}]});
    for (name, bytes) in [
        ("latin1", text.chars().map(|c| c as u8).collect()),
        ("utf16", utf16),
        ("crlf", text.replace('\n', "\r\n").into()),
        ("cr", text.replace('\n', "\r").into()),
        ("late-nul", format!("{}\0{text}", "x".repeat(9_000)).into()),
        ("n.ipynb", cell.to_string().into()),
    ] {
        let project = project();
        project.write(name, bytes);
        let got = results(
            &project,
            vec![call("grep", json!({"pattern": "^un café.*té$"}))],
        );
        assert_eq!(got[0], format!("{name}\n2:un café à côté\n"));
    }
}

#[test]
fn nothing_found_says_what_was_passed_over() {
    let project = project();
    project.write("a", "x").write("../outside/b", "needle");
    let grep = || call("grep", json!({"pattern": "needle"}));
    assert_eq!(results(&project, vec![grep()]), ["No matches."]);

    project
        .write(".gitignore", "out/\n*.local\n")
        .write("out/c", "needle")
        .write("d.local", "");
    project.sh("ln -s ../outside linked");
    let got = results(
        &project,
        vec![
            grep(),
            call("ls", json!({"glob": "*.local"})),
            call("grep", json!({"pattern": "needle", "ignored": true})),
            call("grep", json!({"pattern": "needle", "path": "linked"})),
        ],
    );
    assert!(
        got[0].contains("`ignored`: out/, d.local\n") && got[0].ends_with("`path`: linked/"),
        "{}",
        got[0]
    );
    holds(&got[1], "`ignored`: d.local, out/");
    assert_eq!(got[2], "out/c\n1:needle\n");
    holds(&got[3], "1:needle");
}

#[test]
fn a_name_is_the_same_in_either_unicode_normalization() {
    let project = project();
    let stored = "re\u{301}sume\u{301}/cafe\u{301}.txt";
    let typed = "résumé/café.txt";
    project.write(stored, "old\n");
    let find = call("ls", json!({"glob": "café.*"}));
    let got = results(
        &project,
        vec![
            read(typed),
            write(typed, "new\n"),
            write("résumé/b", ""),
            find,
        ],
    );
    assert_eq!(
        (&got[0], &got[3]),
        (&"old\n".into(), &format!("{stored}\n"))
    );
    assert_eq!(
        (
            project.read(stored),
            project.sh("find . -mindepth 1 | wc -l").trim()
        ),
        ("new\n".into(), "3")
    );
}
