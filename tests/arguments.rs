//! The arguments that models really send.

use crate::support::*;

#[test]
fn other_agents_names_and_loose_types_are_taken() {
    let project = project();
    project
        .write("a", "one\none\n")
        .write("long", numbered_rows(100))
        .write("sub/here", "Needle\n");
    let got = results(
        &project,
        vec![
            call(
                "edit_file",
                json!({"filePath": "a", "old_string": "one", "new_string": 1, "replace_all": "True"}),
            ),
            call(
                "read_file",
                json!({"file_path": "long", "offset": "7", "limit": 1.0}),
            ),
            call(
                "read_file",
                json!({"path": "long", "start_line": 8, "end_line": "8"}),
            ),
            call(
                "read_file",
                json!({"arguments": {"path": "long", "view_range": [9, 9], "limit": null}}),
            ),
            call(
                "shell",
                json!({"cmd": ["bash", "-lc", "ls | cat"], "workdir": "sub", "description": "Lists"}),
            ),
            call(
                "shell",
                json!({"command": ["printf", "%s", "$HOME and more"], "timeout": 30000}),
            ),
            call(
                "grep",
                json!({"query": "needle", "-i": true, "include": "here", "output_mode": "content"}),
            ),
            call(
                "todo",
                json!({"todos": [{"content": "a", "status": "completed"}, {"content": "b"}]}),
            ),
            call("write_file", json!({"filename": "b", "contents": "new"})),
        ],
    );
    assert_eq!(
        (project.read("a"), project.read("b")),
        ("1\n1\n".into(), "new".into())
    );
    assert_eq!(
        got[1..4],
        [7, 8, 9].map(|line| format!("[lines {line}-{line} of 100]\nrow {line}\n"))
    );
    assert_eq!(got[4..6], ["here\n", "$HOME and more"]);
    assert_eq!(
        got[6],
        "sub/here\n1:Needle\n[ignored arguments: output_mode]"
    );
    assert_eq!(got[7], "1 of 2 done.");
}

#[test]
fn a_status_is_read_in_any_letter_case() {
    for (status, code) in [
        ("done", 0),
        (" Done", 0),
        ("blocked prereq", 3),
        ("Blocked", 3),
    ] {
        let server = Server::playing([finish(status, "So it is.")]);
        project()
            .run_on(&server, &["exec", "-p", "go"])
            .exits(code)
            .says("So it is.");
    }
}

#[test]
fn what_has_two_readings_is_refused_and_changes_nothing() {
    let project = project();
    project.write("a", "kept\n").write("b", "kept\n");
    let in_both =
        json!([{"path": "a", "old": "kept", "new": ""}, {"path": "b", "old": "kept", "new": ""}]);
    let got = results(
        &project,
        vec![
            read("a"),
            call(
                "write_file",
                json!({"path": "a", "file_path": "b", "content": "x"}),
            ),
            call(
                "write_file",
                json!({"path": "a", "content": "x", "append": true}),
            ),
            call("shell", json!({"command": ["rm a", "rm b"]})),
            call("edit_file", json!({"edits": in_both})),
            call("shell", json!({"command": "true\nrm a", "cwd": "missing"})),
        ],
    );
    for (got, why) in got[1..].iter().zip([
        "twice",
        "no `append`",
        "one string",
        "more than one file",
        "No such file",
    ]) {
        holds(got, why);
    }
    assert_eq!(project.sh("cat a b"), "kept\nkept\n");
}

#[test]
fn the_history_keeps_a_call_as_it_was_written() {
    let project = project();
    let arguments = r#"{"cmd":  "echo hi"}"#;
    let server = Server::playing([call("shell", json!(arguments)), done()]);
    project
        .commit()
        .run_on(&server, &["exec", "-p", "go"])
        .exits(0)
        .says("r1 shell echo hi");
    assert!(server.last().has(arguments));
    project
        .run(&["log", "rerun"])
        .exits(0)
        .says("The same: 1 output");
}
