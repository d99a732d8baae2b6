//! The Action's scripts, and what travels between the CI jobs that use them.

use crate::support::*;

fn job(
    machine: &Project,
    server: &Server,
    variables: &[(&str, &str)],
    flags: &str,
) -> std::process::Command {
    let mut command = machine.command(test_file("../action/run.sh"));
    let arguments = format!("--base-url {} --window 128000\n{flags}", server.url);
    command
        .env("COPPICE_AGENT", env!("CARGO_BIN_EXE_agent"))
        .env("COPPICE_OUTPUT", &machine.outside)
        .env("COPPICE_ARGUMENTS", arguments)
        .env("AGENT_MODEL", "scripted")
        .envs(variables.iter().copied());
    command
}

#[test]
fn a_job_that_fails_leaves_its_commits_and_its_unfinished_work_to_the_next() {
    let (first, second) = (project(), project());
    first.write("plan.md", plan_of(2)).commit();
    second.sh(&format!(
        "git clone -q --depth 1 file://{} .",
        first.root.display()
    ));
    let server = Server::playing([
        write("a", "made\n"),
        done(),
        write(".env", "A=1"),
        write("b", "begun\n"),
        finish("BLOCKED_PREREQ", "No database."),
        shell("echo ended >> b"),
        done(),
    ]);
    let plan = [("COPPICE_PLAN", "plan.md")];
    Ran::of(&mut job(
        &first,
        &server,
        &plan,
        "--commit --verify 'test -e a'",
    ))
    .exits(3);
    let patch = first.read("../outside/final.patch");
    assert!(
        patch.contains("+made") && patch.contains("+begun") && !patch.contains(".env"),
        "{patch}"
    );

    second.sh(&format!("cp -R {}/. ../outside", first.outside.display()));
    Ran::of(&mut job(&second, &server, &plan, ""))
        .exits(0)
        .says("The change: 2 files, +3 -0");
    assert_eq!(
        second.sh("git rev-parse HEAD^"),
        first.sh("git rev-parse HEAD")
    );
    assert_eq!(
        second.sh("git status -s; git show HEAD:b"),
        "begun\nended\n"
    );
    second.run(&["log", "verify", "../outside/run"]).exits(0);
}

#[test]
fn a_new_task_or_piped_text_follows_up_and_the_same_task_does_not() {
    let project = project();
    project.write("../input", "It was piped in.").commit();
    let server = Server::playing([done(), done(), done()]);
    for (task, requests) in [("Add it.", 1), ("Add it.", 1), ("- It is a stub.", 2)] {
        Ran::of(&mut job(&project, &server, &[("COPPICE_TASK", task)], "")).exits(0);
        assert!(server.count() == requests && server.last().has(task));
    }
    let input = std::fs::File::open(project.base.join("input")).unwrap();
    Ran::of(job(&project, &server, &[], "").stdin(input)).exits(0);
    assert!(server.last().has("It was piped in."));
}

#[test]
fn a_run_that_holds_a_secret_is_not_left_for_upload() {
    let project = project();
    let server = Server::playing([write(".env", "DB_PASSWORD='made-up-\"4711\"'"), done()]);
    let mut command = job(project.commit(), &server, &[("COPPICE_TASK", "go")], "");
    Ran::of(&mut command).exits(0).says("is not uploaded");
    assert_eq!(project.sh("grep -rl 4711 ../outside | wc -l").trim(), "0");
    Ran::of(&mut command).exits(2).says("without its run");
}

#[test]
fn a_release_is_installed_only_for_its_own_commit_and_with_the_right_sum() {
    let project = project();
    let version = env!("CARGO_PKG_VERSION");
    let commit = project.commit().sh(&format!(
        r#"git tag v{version}; git rev-parse HEAD
        name=coppice-{version}-$(rustc -vV | sed -n 's/^host: //p')
        mkdir -p releases/download/v{version} $name tools; echo released > $name/agent
        tar -czf releases/download/v{version}/$name.tar.gz $name
        (cd releases/download/*; shasum -a 256 $name.tar.gz > $name.tar.gz.sha256)
        printf '#!/bin/sh\nexit 9' > tools/rustup; chmod +x tools/rustup"#
    ));
    let install = |reference: &str| {
        let script = test_file("../action/install.sh");
        let line = format!(
            "rm -rf out; PATH=$PWD/tools:$PATH {script} file://$PWD {reference} out && cat out/bin/agent"
        );
        Ran::of(project.command("sh").args(["-c", &line]))
    };
    let tag = format!("v{version}");
    install(&tag).exits(0).says("released");
    install(commit.trim()).exits(0).says("released");
    install("main").exits(9).says("is built");
    project.sh("for f in releases/download/*/*.gz; do echo changed >> $f; done");
    install(&tag).exits(1).says("FAILED");
    assert!(!project.has("out"));
}

#[test]
fn any_text_stays_text_in_the_summary() {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    const PIECES: [&str; 28] = [
        "@a",
        "#1",
        "GH-1",
        "www.a.b",
        "http://a.b",
        ":tada:",
        "`",
        "```",
        "~~",
        "*",
        "_",
        "<b>",
        "<!--",
        "[a](b)",
        "![",
        "&#64;",
        "\\",
        "|",
        "$a$",
        "/close",
        "---",
        "word",
        "1.",
        " ",
        " ",
        "\n",
        "\n\n",
        "\n    ",
    ];
    let mut random = fastrand::Rng::with_seed(29);
    let mut text = || String::from_iter((0..12).map(|_| PIECES[random.usize(..PIECES.len())]));
    let findings = (0..200).map(|_| {
        json!({"path": "a", "line": 1, "problem": text(), "evidence": text(), "must_fix": false})
    });
    let report = call("report", json!({"findings": Vec::from_iter(findings)}));
    let project = project();
    project.commit().write("a", "a\n");
    project
        .run_on(&Server::playing([report, done()]), &["review"])
        .exits(0);
    let summary = project.read(project.last_run().join("summary.md"));
    let (mut items, mut is_code) = (0, false);
    for (event, range) in Parser::new_ext(&summary, Options::all()).into_offset_iter() {
        let source = &summary[range];
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Start(Tag::Item) => items += 1,
            Event::Start(Tag::Heading { .. }) => assert!(source.starts_with("##"), "{source}"),
            Event::Text(text) if !is_code => {
                let marks = [
                    "@", "#", "GH-1", "www.", "://", ":tada:", "<", "`", " /close",
                ];
                marks.iter().for_each(|mark| lacks(&text, mark));
            }
            Event::Start(Tag::List(_) | Tag::Paragraph) | Event::End(_) => {}
            Event::Text(_) | Event::Code(_) | Event::SoftBreak => {}
            other => panic!("{other:?} from {source}"),
        }
    }
    assert!(items >= 200);
}
