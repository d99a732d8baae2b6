//! Edits keep the file.

use crate::support::*;

#[test]
fn a_file_keeps_the_form_that_it_was_saved_in() {
    let forms: [fn(&str) -> Vec<u8>; 7] = [
        |text| text.into(),
        |text| text.trim_end().into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| {
            format!("\u{feff}{}", text.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| text.chars().map(|c| c as u8).collect(),
    ];
    let before = "un café\nà côté\nfin\n";
    let edited = "un thé\nà part\nfin\n";
    let written = "tout à fait\nchangé\n";
    let project = project();
    let calls = forms.iter().enumerate().flat_map(|(at, form)| {
        let first = format!("e{at}");
        let second = format!("w{at}");
        project
            .write(&first, form(before))
            .write(&second, form(before));
        [
            edit(&first, "café\nà côté", "thé\nà part"),
            read(&second),
            write(&second, written),
        ]
    });
    let got = results(&project, calls.collect());
    for (at, form) in forms.iter().enumerate() {
        holds(&got[at * 3 + 1], before.trim_end());
        let bytes = |name: &str| std::fs::read(project.root.join(format!("{name}{at}"))).unwrap();
        assert_eq!(
            (bytes("e"), bytes("w")),
            (form(edited), form(written)),
            "form {at}"
        );
    }
}

#[test]
fn modes_and_symbolic_links_are_kept_and_no_edit_goes_through_a_hard_link() {
    let project = project();
    project
        .write("tool", "a")
        .write("shared", "a")
        .sh("chmod 750 tool; ln -s tool link; ln shared ../outside/twin");
    results(
        &project,
        vec![edit("link", "a", "b"), edit("shared", "a", "b")],
    );
    assert_eq!(
        project
            .sh("ls -l tool | cut -c1-10; readlink link; cat tool shared ../outside/twin; ls -A | wc -l")
            .replace(' ', ""),
        "-rwxr-x---\ntool\nbba3\n"
    );
}

#[test]
fn bytes_that_cannot_be_decoded_are_never_rewritten() {
    let project = project();
    project.write("mixed", b"\xef\xbb\xbfone \xff\xfe two\n");
    let got = results(
        &project,
        vec![
            edit("mixed", "two", "three"),
            read("mixed"),
            write("mixed", "one \u{fffd}\u{fffd} four\n"),
        ],
    );
    holds(&got[2], "cannot be decoded");
    assert_eq!(
        std::fs::read(project.root.join("mixed")).unwrap(),
        b"\xef\xbb\xbfone \xff\xfe three\n"
    );
}

#[test]
fn write_file_replaces_only_what_the_model_has_seen() {
    let project = project();
    project.write("a", numbered_rows(40));
    let part = call("read_file", json!({"path": "a", "limit": 1}));
    let replace = || write("a", "new\n");
    let marked = write("b", "x\n[cut: lines 3-9 of 12; recall r4 has them]\n");
    let got = results(
        &project,
        vec![
            replace(),
            part,
            replace(),
            read("a"),
            shell("echo 3 >> a"),
            replace(),
            marked,
            read("a"),
            replace(),
        ],
    );
    for (at, why) in [
        (0, "you have not read it"),
        (2, "only part of it"),
        (5, "changed since"),
        (6, "a mark for omitted text"),
    ] {
        holds(&got[at], why);
    }
    assert_eq!(
        (project.read("a"), project.has("b")),
        ("new\n".into(), false)
    );
}

#[test]
fn an_image_reaches_the_model_on_every_api_and_is_pruned_like_any_result() {
    for api in APIS {
        let project = project();
        let script = [read("shot.png").and("ls", json!({}))]
            .into_iter()
            .chain((0..5).map(|_| shell("true")))
            .chain([done()]);
        let server = Server::playing(script);
        project
            .write("shot.png", b"\x89PNG\r\n\x1a\n")
            .run_on(
                &server,
                &["exec", "-p", "go", "--api", api, "--policy", "eager"],
            )
            .exits(0);
        holds(&server.requests()[1].raw, "iVBORw0KGgo=");
        lacks(&server.last().raw, "iVBORw0KGgo=");
    }
}

#[test]
fn a_read_that_was_cut_on_entry_does_not_count_as_seen() {
    let project = project();
    add_sources(&project);
    let reads = (0..12).fold(say(""), |turn, file| {
        turn.and("read_file", json!({"path": format!("src/m{file}.rs")}))
    });
    holds(
        &results_with(
            &project,
            &["--window", "12000"],
            &[],
            vec![reads, write("src/m11.rs", "")],
        )[1],
        "was not replaced",
    );
}

#[test]
fn one_stray_byte_does_not_change_a_files_encoding() {
    let project = project();
    for (opening, added) in [
        (&b"name = 'caf\xc3\xa9'\n# a\xffb\n"[..], "ü".as_bytes()),
        (b"# \xff\n", "ü".as_bytes()),
        (b"name = 'caf\xe9'\n", b"\xfc"),
    ] {
        project.write("a", [opening, b"city = X\n"].concat());
        results(&project, vec![edit("a", "X", "ü")]);
        assert_eq!(
            std::fs::read(project.root.join("a")).unwrap(),
            [opening, b"city = ", added, b"\n"].concat()
        );
    }
}

#[test]
fn a_very_small_file_is_shown_whole_and_lines_can_be_numbered() {
    let project = project();
    project
        .write("tiny", "a\nb\n")
        .write("long", numbered_rows(100));
    let got = results(
        &project,
        vec![
            call(
                "read_file",
                json!({"path": "tiny", "offset": 9, "limit": 1}),
            ),
            call(
                "read_file",
                json!({"path": "long", "offset": 50, "limit": 2, "line_numbers": true}),
            ),
        ],
    );
    assert_eq!(
        got,
        ["a\nb\n", "[lines 50-51 of 100]\n50\trow 50\n51\trow 51\n"]
    );
}

#[test]
fn recall_and_pointers_speak_in_the_files_own_line_numbers() {
    let project = project();
    let line = |number| format!("this is what the file says in line {number}\n");
    project.write("a", (1..=300).map(line).collect::<String>());
    let part = |offset, limit| {
        call(
            "read_file",
            json!({"path": "a", "offset": offset, "limit": limit}),
        )
    };
    let got = results(
        &project,
        vec![
            part(100, 50),
            call("recall", json!({"id": "r1", "offset": 120, "limit": 1})),
            call("recall", json!({"id": "r1", "pattern": "line 130"})),
            part(90, 100),
        ],
    );
    assert_eq!(got[1], format!("[lines 120-120 of 300]\n{}", line(120)));
    assert_eq!(got[2], format!("130: {}", line(130)));
    holds(
        &got[3],
        &format!(
            "{}[lines 101-148 are the same as in r1]\n{}",
            line(100),
            line(149)
        ),
    );
}

#[test]
fn a_read_counts_only_once_the_model_has_received_it() {
    let project = project();
    project.write("a", "precious\n");
    let hasty = read("a").and("write_file", json!({"path": "a", "content": "a guess\n"}));
    let got = results(
        &project,
        vec![hasty, shell("cp a copy"), write("a", "informed\n")],
    );
    holds(&got[0], "before its text reached you");
    assert_eq!(project.sh("cat copy a"), "precious\ninformed\n");
}

#[test]
fn our_marks_never_reach_a_file() {
    let project = project();
    project.write("a", "one\ntwo\n");
    let mut calls = vec![
        read("a"),
        write("a", "[r1]\none\nthree\n"),
        write("a", "1\tone\n2\tthree\n"),
    ];
    for mark in [
        "[cut: lines 3-9 of 12; recall r4 has them]",
        "[lines 3-9 are the same as in r1]",
    ] {
        calls.push(write("b", &format!("x\r\n    {mark} \r\n")));
        calls.push(shell(&format!("printf 'x\\n{mark}\\n' > b")));
        calls.push(edit("a", "two", &format!("\t// {mark}")));
        calls.push(shell(&format!("cat > b <<'END'\nx\n  {mark}\nEND")));
    }
    results(&project, calls);
    assert_eq!(
        (project.read("a"), project.has("b")),
        ("one\ntwo\n".into(), false)
    );
    results(
        &project,
        vec![
            shell("echo 'see [cut: lines 1-2 of 3] here' > b"),
            write("c", "1\ta\n2\tb\n"),
        ],
    );
    assert!(project.has("b") && project.has("c"));
}
