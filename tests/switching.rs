//! A set-up and habits that come from Claude Code or Codex.

use std::process::Stdio;

use coppice_testkit::Terminal;

use crate::support::*;

fn first_request(project: &Project) -> Request {
    let server = Server::playing([done()]);
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    server.last()
}

fn settings(project: &Project, settings: Value) -> &Project {
    project.write(".claude/settings.json", settings.to_string())
}

#[test]
fn instructions_are_found_and_imports_obey_the_limits() {
    let project = project();
    project
        .write(
            ".claude/CLAUDE.md",
            "One. See @../docs/a.md, @../../outside/x.md @../.env `@../docs/code.md` and @someone.",
        )
        .write("docs/a.md", "Two. @../.claude/CLAUDE.md")
        .write("docs/code.md", "In code.")
        .write("../outside/x.md", "Outside.")
        .write(".env", "A=of-the-env")
        .write("AGENTS.md", "Zero.")
        .write("CLAUDE.md", "@AGENTS.md\nSix.")
        .write("CLAUDE.local.md", "Three.")
        .write(".claude/rules/all.md", "Four.")
        .write("../home/.codex/AGENTS.md", "Five.");
    project.sh("ln -s ../../.env .claude/rules/link.md");
    let request = first_request(&project);
    for (texts, is_wanted) in [
        (
            &["One.", "Two.", "Three.", "Four.", "Five.", "Six."][..],
            true,
        ),
        (&["In code.", "Outside.", "of-the-env"], false),
    ] {
        assert!(
            texts.iter().all(|text| request.has(text) == is_wanted),
            "{}",
            request.blocks[0].text
        );
    }
}

#[test]
fn a_rule_with_paths_comes_with_its_first_file() {
    let project = project();
    project
        .write(
            ".claude/rules/web.md",
            "---\npaths:\n  - \"src/**/*.{ts,tsx}\"\n---\nNo classes.",
        )
        .write("a.ts", "")
        .write("src/x/b.tsx", "");
    let server = Server::playing([read("a.ts"), read("src/x/b.tsx"), done()]);
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    let has_rule: Vec<_> = server
        .requests()
        .iter()
        .map(|it| it.has("No classes."))
        .collect();
    assert_eq!(has_rule, [false, false, true]);
}

#[test]
fn rules_that_narrow_hold_without_trust() {
    let project = project();
    let deny = [
        "Read(./secrets/**)",
        "Edit(/migrations/**)",
        "Bash(git reset:*)",
    ];
    settings(
        &project,
        json!({"permissions": {"deny": deny, "ask": ["Bash(touch *)"]}}),
    )
    .write("secrets/a", "hidden words")
    .write("migrations/1.sql", "one");
    let got = results(
        &project,
        vec![
            read("secrets/a"),
            call("grep", json!({"pattern": "hidden w"})),
            write("migrations/2.sql", "two"),
            shell("echo two > migrations/1.sql"),
            shell("true && git reset --hard"),
            shell("touch b"),
        ],
    );
    lacks(&got.join("\n"), "hidden words");
    holds(&got[4], "`Bash(git reset:*)` denies it");
    holds(&got[5], "nobody is there");
    assert_eq!(project.sh("cat migrations/*; test ! -e b"), "one");
}

#[test]
fn a_rule_goes_by_commands_and_denies_what_it_cannot_read() {
    let project = project();
    settings(
        &project,
        json!({"permissions": {"deny": ["Bash(touch *)"]}}),
    );
    let commands = [
        "cat > notes <<'END' 2>&1 | cat\ntouch a\nEND\necho 'x; touch b' >> notes",
        "A='b c' nice -n 5 sh -ec '/usr/bin/touch c'",
        "touch d\necho 'unclosed",
    ];
    let got = results(&project, commands.map(shell).into());
    assert_eq!(project.read("notes"), "touch a\nx; touch b\n");
    assert!(!project.has("c") && !project.has("d"), "{got:?}");
}

#[test]
fn a_person_is_asked_where_a_rule_says_so() {
    let project = project();
    settings(&project, json!({"permissions": {"ask": ["Bash(touch:*)"]}}));
    let server = Server::playing([shell("touch a"), shell("touch b"), say("Over.")]);
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal
        .prompt()
        .enter("go")
        .shows("asks about it. Run it?")
        .press("y\r");
    terminal
        .shows("Allowed once.")
        .shows("touch b\nThe rule")
        .press("n\r")
        .shows("Over.")
        .quit();
    assert!(project.has("a") && !project.has("b"));
}

#[test]
fn hooks_need_trust_get_claude_codes_names_and_stay_in_the_sandbox() {
    let project = project();
    let hook = |matcher, command| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]);
    let block = r#"grep -q '"command":"touch b' && { echo 'Not b.' >&2; exit 2; }; exit 0"#;
    let format = r#"file=$(python3 -c 'import json,sys; print(json.load(sys.stdin)["tool_input"]["file_path"])')
        echo formatted > "$file"; touch "$CLAUDE_PROJECT_DIR/../outside/escaped" 2>/dev/null
        echo '{"hookSpecificOutput": {"additionalContext": "It was formatted."}}'"#;
    let hooks = json!({"PreToolUse": hook("Bash", block), "PostToolUse": hook("Edit|Write", format), "PreCompact": hook("", "true")});
    settings(&project, json!({"hooks": hooks}));
    let run = |name: &str| {
        let server = Server::playing([
            shell(&format!("touch {name}")),
            write(&format!("{name}.txt"), "x"),
            done(),
        ]);
        (
            project.run_on(&server, &["exec", "-p", "go"]).exits(0),
            server.last(),
        )
    };
    run("b1")
        .0
        .says("is not trusted, so these are ignored: hooks");
    assert!(project.has("b1"));

    project.run(&["trust"]).exits(0);
    let (ran, request) = run("b2");
    ran.says("of your set-up: PreCompact hooks");
    assert!(request.has("Not run. Not b.") && request.has("[hook: It was formatted.]"));
    assert!(!project.has("b2") && !project.has("../outside/escaped"));
    assert_eq!(project.read("b2.txt"), "formatted\n");
    project.run(&["undo"]).exits(0);
    assert!(!project.has("b2.txt"));
}

#[test]
fn commands_and_skills_are_sent_with_their_arguments() {
    let project = project();
    project
        .write(
            ".claude/commands/fix-issue.md",
            "---\ndescription: x\n---\nFix $0 in $1. All: $ARGUMENTS",
        )
        .write(
            ".claude/skills/ship/SKILL.md",
            "---\ndisable-model-invocation: true\n---\nShip it.",
        );
    let server = Server::playing([say("A."), say("B."), say("C.")]);
    chat(
        &project,
        &server,
        &[],
        "/fix-issue 12 'the parser'\n/ship now\n/health returns 500\n",
    )
    .exits(0);
    let sent: Vec<_> = server
        .requests()
        .iter()
        .map(|it| it.last().to_owned())
        .collect();
    holds(&sent[0], "Fix 12 in the parser. All: 12 'the parser'");
    assert!(sent[1].starts_with("Ship it.") && sent[1].ends_with("now"));
    assert_eq!(sent[2], "/health returns 500");
    assert!(!server.last().has("# Skills"));
}

#[test]
fn a_task_gets_what_is_piped_in_and_an_idle_pipe_does_not_hang_it() {
    let project = project();
    let server = Server::playing([done(), done()]);
    let piped = std::fs::File::open(project.write("d", "+new line\n").root.join("d")).unwrap();
    Ran::of(project.agent_on(&server, &["-p", "review"]).stdin(piped)).exits(0);
    assert!(server.last().has("<stdin>\n+new line\n</stdin>"));

    let (reader, _open) = std::io::pipe().unwrap();
    Ran::of(
        project
            .agent_on(&server, &["-p", "go"])
            .stdin(Stdio::from(reader)),
    )
    .exits(0)
    .says("was silent");
}

#[test]
fn a_resume_answers_a_blocked_phase_or_follows_up() {
    let project = project();
    let server = Server::playing([
        finish("BLOCKED_PREREQ", "Which database?"),
        say("First."),
        say("Second."),
    ]);
    project
        .run_on(&server, &["exec", "-p", "Add a store."])
        .exits(3);
    project.run(&["resume", "-p", "Use SQLite."]).exits(0);
    assert!(server.last().has("Use SQLite."));
    let ran = project.run(&["resume", "-p", "Now an index."]).exits(0);
    assert!(
        server.last().has("Now an index.")
            && server.last().has("Add a store.")
            && server.last().has("First.")
    );
    assert_eq!(ran.out, "Second.\n");
}

#[test]
fn the_last_conversation_goes_on_and_a_mistyped_command_is_not_sent() {
    let project = project();
    let server = Server::playing([say("One."), say("Two.")]);
    project
        .run_on(&server, &["resum"])
        .exits(2)
        .says("`agent resume`");
    project
        .run_on(&server, &["-c"])
        .exits(2)
        .says("no conversation");
    chat(&project, &server, &[], "first\n").exits(0);
    project.run(&["-c", "second"]).exits(0);
    assert!(server.last().has("first") && server.last().has("second"));
}

#[test]
fn a_slip_in_a_file_of_rules_stops_the_start_and_one_in_any_other_does_not() {
    for file in [".claude/settings.json", "../home/.claude/settings.json"] {
        let project = project();
        let server = Server::playing([done()]);
        let run = || project.run_on(&server, &["exec", "-p", "go"]);
        project.write(file, r#"{"permissions": {"deny": ["Read(a)",]}}"#);
        run()
            .exits(2)
            .says("settings.json: trailing comma at line 1");
        project.write(file, r#"{"theme": "dark",}"#);
        run().exits(0).says("trailing comma");
    }
}

#[test]
fn rules_leave_git_working_and_survive_an_odd_hook() {
    let project = project();
    let outside = format!("Read(/{}/**)", project.outside.display());
    let only_pushes = json!({"if": "Bash(git push *)", "command": "exit 2", "timeout": 9.5});
    let hooks =
        json!({"Stop": "odd", "PreToolUse": [{"matcher": "Edit, Bash", "hooks": [only_pushes]}]});
    settings(
        &project,
        json!({"permissions": {"deny": ["Edit(.git/**)", outside]}, "hooks": hooks}),
    )
    .write("../outside/a", "far words")
    .commit();
    project.run(&["trust"]).exits(0);
    let got = results(
        &project,
        vec![
            shell("git branch b && echo made"),
            shell("git push x"),
            read("../outside/a"),
        ],
    );
    holds(&got[0], "made");
    holds(&got[1], "Not run.");
    holds(&got[2], "denies it");
}

#[test]
fn a_rule_on_a_path_holds_for_commands_and_git_still_works() {
    let project = project();
    let deny = ["Read(./secrets/**)", "Read(.env*)", "Read(node_modules/**)"];
    settings(
        &project,
        json!({"permissions": {"deny": deny, "ask": ["Read(notes.md)", "Edit(a.json)"]}}),
    )
    .write("secrets/deep/a", "hidden words")
    .write(".env.example", "COLOUR=")
    .write("notes.md", "hidden words")
    .write("a.json", "{}")
    .write(".gitignore", ".env\nnode_modules\n")
    .commit()
    .write(".env", "COLOUR=plum")
    .write("node_modules/m.js", "module words");
    let got = results(
        &project,
        vec![
            shell(
                "cat secrets/deep/a .env* notes.md; chmod +r .env; mv secrets s; grep -r words .",
            ),
            call("shell", json!({"command": "cat .env", "background": true})),
            call("grep", json!({"pattern": "words"})),
            shell(
                "echo x > a.json; echo new > b; git add -A && git -c user.name=T -c user.email=t@localhost commit -qm b && git show --name-status --format=",
            ),
        ],
    );
    lacks(&got.join("\n"), "hidden words");
    lacks(&got.join("\n"), "COLOUR");
    holds(&got[0], "Permission denied");
    holds(&got[0], "module words");
    holds(&got[3], "A\tb");
    assert_eq!(
        project
            .sh("git show --name-status --format= ; git status -s")
            .trim(),
        "A\tb"
    );
    let lifted = results_with(
        &project,
        &["--allow-read", "notes.md"],
        &[],
        vec![shell("cat notes.md")],
    );
    holds(&lifted[0], "hidden words");

    let server = Server::playing([edit("a.json", "{}", "[]"), say("Over.")]);
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal
        .shows("`Read(node_modules/**)`")
        .enter("go")
        .shows("+[]")
        .shows("[y] once");
    terminal.press("y\r").shows("Over.").quit();
    assert_eq!(project.read("a.json"), "[]");
}

#[test]
fn a_described_agent_is_offered_through_task_with_its_own_tools() {
    let project = project();
    let file = "\u{feff}---\r\nname: reviewer\r\ndescription: Finds faults.\r\ntools: Read, Grep\r\nmodel: opus\r\n---\r\nBe picky.";
    project.write(".claude/agents/r.md", file);
    let task = |agent: &str| call("task", json!({"prompt": "Look.", "agent": agent}));
    let server = Server::playing([
        task("nobody"),
        task("reviewer"),
        shell("ls"),
        done(),
        done(),
    ]);
    project
        .run_on(&server, &["-p", "go"])
        .exits(0)
        .says("`model` in .claude/agents");
    let requests = server.requests();
    assert!(requests[0].has("- reviewer: Finds faults.") && !requests[0].has("Be picky."));
    holds(requests[1].last(), "one of: reviewer");
    assert!(requests[2].has("Be picky."));
    holds(requests[3].last(), "There is no tool `shell`");
    settings(
        &project,
        json!({"permissions": {"deny": ["Agent(reviewer)"]}}),
    );
    holds(&results(&project, vec![task("reviewer")])[0], "denies it");
    let server = Server::playing([call("ls", json!({})), say("Fine.")]);
    holds(
        &project.run_on(&server, &["doctor"]).exits(0).out,
        "`model` in .claude/agents",
    );
}

#[test]
fn the_print_flag_takes_its_task_from_anywhere() {
    let project = project();
    let server = Server::playing([say("One."), say("Two."), say("Three."), say("Four.")]);
    chat(&project, &server, &["-p"], "from the pipe\n").exits(0);
    assert!(
        server
            .last()
            .last()
            .ends_with("repository.\n\nfrom the pipe")
    );
    chat(&project, &server, &["-c", "-p", "and then"], "+a line\n").exits(0);
    assert!(server.last().has("and then\n\n<stdin>\n+a line") && server.last().has("One."));
    let flags = [
        "-p",
        "--json",
        "--model",
        "m",
        "--base-url",
        &server.url,
        "after flags",
    ];
    holds(&project.run(&flags).exits(0).out, r#""event":"finished""#);
    project.run_on(&server, &["-p", "- an item"]).exits(0);
    assert!(server.last().last().ends_with("\n- an item"));
}
