//! Each form of rule, hook and settings file that Claude Code documents either holds here, or is
//! named at the start.

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";

/// Plays calls as one task. Returns what the model got back for each, and what the user was told.
fn play(
    mut agent: impl FnMut(&Server) -> std::process::Command,
    calls: Vec<Answer>,
) -> (Vec<String>, String) {
    let server = Server::playing(calls.into_iter().chain([done()]));
    let ran = Ran::of(&mut agent(&server)).exits(0);
    let results = Vec::from_iter(
        server
            .requests()
            .iter()
            .skip(1)
            .map(|it| it.last().to_owned()),
    );
    (results, ran.err)
}

fn task(project: &Project, calls: Vec<Answer>) -> (Vec<String>, String) {
    play(
        |server| project.agent_on(server, &["exec", "-p", "go"]),
        calls,
    )
}

#[test]
fn each_form_of_rule_denies_its_call_or_is_named() {
    let project = project();
    let server =
        json!({"command": "python3", "args": [test_file("fixtures/mcp_server.py"), "many"]});
    add_servers(
        &project,
        json!({"my.hub": server, "other": server, "third": server}),
    );
    let mcp = |name: &str, arguments| call(&format!("mcp__{name}"), arguments);
    let background = json!({"command": "true", "background": true});
    let ask = |agent: Value| call("task", json!({"prompt": "Look.", "agent": agent}));
    let skill = |name: &str| call("skill", json!({"name": name}));
    let hash = blake3::hash(b"mcp__my.hub__odd.name").to_hex();
    let shortened = format!("mcp__my_hub__odd_name_{}", &hash[..6]);
    // A rule without a call can match none.
    let rows = [
        ("Bash(exact one)", Some(shell("exact one"))),
        ("Bash(prefix:*)", Some(shell("true; prefix a"))),
        ("Bash(spaced *)", Some(shell("echo $(spaced)"))),
        ("Bash(glued*)", Some(shell("timeout 1 gluedon"))),
        ("Bash(git * trunk)", Some(shell("git merge trunk"))),
        ("Bash(* --erase)", Some(shell("any --erase"))),
        ("Bash(timeout:*)", Some(shell("timeout 1 true"))),
        ("Bash(make *)", Some(call("test", json!({})))),
        (
            "Bash(run_in_background:true)",
            Some(call("shell", background)),
        ),
        ("Bash(dangerouslyDisableSandbox:true)", None),
        ("Bash(unclosed", None),
        ("Read(./top.txt)", Some(read("top.txt"))),
        ("Read(*.key)", Some(read("a/b/c.key"))),
        ("Read(vault/**)", Some(read("a/vault/b"))),
        ("Read(/anchored/**)", Some(write("anchored/new", "x"))),
        ("Read(//**/anywhere)", Some(read("a/anywhere"))),
        ("Read(~/notes/*.pdf)", Some(read("~/notes/a.pdf"))),
        ("Read(./Sums (old)/**)", Some(read("Sums (old)/a"))),
        ("Read(!sample.key)", None),
        ("Read(../beside/**)", None),
        ("Read(file_path:a)", None),
        (
            "Read(limit : 7)",
            Some(call("read_file", json!({"path": "Makefile", "limit": 7}))),
        ),
        ("Edit(gen/**)", Some(write("a/gen/b", "x"))),
        ("Write(made/**)", Some(write("made/b", "x"))),
        ("NotebookEdit", Some(edit("a.ipynb", "a", "b"))),
        ("Glob", Some(call("ls", json!({})))),
        ("Todo*", Some(call("todo", json!({"items": []})))),
        ("Agent(auditor)", Some(ask("auditor".into()))),
        ("Task(Explore)", Some(ask(Value::Null))),
        ("Agent(nobody)", None),
        ("Agent(model:opus)", None),
        ("Skill(ship *)", Some(skill("ship"))),
        ("Skill(skill:wipe)", Some(skill("wipe"))),
        ("Skill(absent)", None),
        ("mcp__third", Some(mcp("third__tool1", json!({})))),
        ("mcp__*__tool2", Some(mcp("other__tool2", json!({})))),
        ("mcp__other__tool3*", Some(mcp("other__tool31", json!({})))),
        (
            "mcp__other__tool4(Repo:ours*)",
            Some(mcp("other__tool4", json!({"repo": ["a", "Ours/b"]}))),
        ),
        ("mcp__my_hub__odd_name", Some(call(&shortened, json!({})))),
        ("mcp__absent__*", None),
        ("WebFetch(domain:example.com)", None),
        ("PowerShell(Remove-Item *)", None),
        ("Stop Task", None),
    ];
    let rules = Vec::from_iter(rows.iter().map(|row| row.0));
    project
        .write(
            SETTINGS,
            json!({"permissions": {"deny": rules}}).to_string(),
        )
        .write("Makefile", "test:\n\ttrue\n")
        .write(
            ".claude/agents/a.md",
            "---\nname: auditor\ndescription: Audits\ntools: Read\n---\nAudit.",
        )
        .write(".claude/skills/ship/SKILL.md", "Ship.")
        .write(".claude/skills/wipe/SKILL.md", "Wipe.");
    let calls = rows.iter().filter_map(|row| row.1.clone());
    let (results, told) = task(&project, calls.collect());
    let mut results = results.iter();
    for (rule, call) in &rows {
        let quoted = format!("`{rule}`");
        let idle = told
            .lines()
            .find(|line| line.contains("match no call"))
            .unwrap();
        assert_eq!(idle.contains(&quoted), call.is_none(), "{rule}: {idle}");
        if call.is_some() {
            holds(results.next().unwrap(), &format!("{quoted} denies it"));
        }
    }
}

#[test]
fn a_rule_with_wildcards_from_the_root_or_home_holds_for_commands_and_searches() {
    let project = project();
    let deny = ["Read(//**/vault/**)", "Read(~/**/diary)", "Read(safe/**)"];
    project.write(SETTINGS, json!({"permissions": {"deny": deny}}).to_string());
    for path in [
        "a/vault/b",
        "a/safe/b",
        "../home/notes/diary",
        "../outside/vault/b",
    ] {
        project.write(path, "the merger");
    }
    let grep = |path| call("grep", json!({"pattern": "mer.er", "path": path}));
    let calls = vec![
        shell("cat a/*/b ~/notes/diary"),
        grep("."),
        grep("~"),
        grep("../outside"),
    ];
    let (results, told) = task(&project, calls);
    lacks(&results.join("\n"), "merger");
    holds(
        &told,
        "not kept from all that they cover: `Read(//**/vault/**)`.",
    );
}

#[test]
fn git_changes_a_protected_file_with_the_rest_or_nothing() {
    let project = project();
    project.write("kept", "1").write("free", "1").commit();
    project.sh("git checkout -qb both; echo 2 > kept; echo 2 > free; git -c user.name=T -c user.email=t@t commit -qam both; git checkout -q main");
    let commands = [
        "git checkout both",
        "git switch -c new both",
        "git merge both",
        "git reset --hard both",
        "git cherry-pick both",
    ];
    for result in results_with(
        &project,
        &["--protect", "kept"],
        &[],
        commands.map(shell).into(),
    ) {
        holds(&result, "would change kept");
    }
    assert_eq!(project.sh("git status -sb"), "## main\n");
    let harmless =
        shell("echo 3 > free; git stash -q && git checkout -qb fresh && git stash pop -q");
    results_with(&project, &["--protect", "kept"], &[], vec![harmless]);
    project.write("kept", "mine");
    holds(
        &results_with(
            &project,
            &["--protect", "kept"],
            &[],
            vec![shell("git stash")],
        )[0],
        "would change kept",
    );
    assert_eq!(
        project.sh("git status -sb; git stash list"),
        "## fresh\n M free\n M kept\n"
    );
}

/// What is to become of a call.
enum Outcome {
    /// It does not run, and the model is told this.
    Blocked(&'static str),
    /// It runs, and the model's result holds this.
    Shows(&'static str),
    /// It runs, and the user is told this.
    Named(&'static str),
}

#[test]
fn each_form_of_hook_output_holds_or_is_named() {
    use Outcome::*;
    let prints =
        |said: Value, status: u8| json!({"command": format!("echo '{said}'; exit {status}")});
    let specific = |said: Value| prints(json!({"hookSpecificOutput": said}), 0);
    let deny = json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "By JSON."}});
    let allow = json!({"hookSpecificOutput": {"permissionDecision": "allow"}});
    let sees = |test: &str| json!({"command": format!("python3 -c 'import json, sys; i = json.load(sys.stdin); sys.exit(2 * ({test}))'")});
    let before = [
        (
            json!({"command": "echo By status. >&2; exit 2"}),
            Blocked("By status."),
        ),
        (prints(deny.clone(), 0), Blocked("By JSON.")),
        (prints(deny.clone(), 1), Blocked("By JSON.")),
        (prints(deny, 2), Blocked("By JSON.")),
        (prints(allow.clone(), 2), Blocked("The hook `echo")),
        (
            prints(
                json!({"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "A key."}}),
                2,
            ),
            Blocked("Not run. A hook asks about it: A key"),
        ),
        (prints(allow, 1), Shows("ran")),
        (
            prints(json!({"decision": "block", "reason": "The old way."}), 0),
            Blocked("The old way."),
        ),
        (
            specific(json!({"permissionDecision": "ask"})),
            Blocked("nobody is there"),
        ),
        (
            specific(json!({"permissionDecision": "defer"})),
            Blocked("nobody is there"),
        ),
        (
            specific(json!({"permissionDecision": "allow", "updatedInput": {"command": "safer"}})),
            Blocked("safer"),
        ),
        (
            specific(json!({"additionalContext": "Take care."})),
            Shows("Take care."),
        ),
        (
            prints(json!({"systemMessage": "For you."}), 0),
            Named("For you."),
        ),
        (
            json!({"command": "echo '{broken}'"}),
            Named("its JSON cannot be read"),
        ),
        (json!({"command": "exit 3"}), Named("stops nothing: exit 3")),
        (
            json!({"command": "absent", "onFailure": "block"}),
            Blocked("so it blocks"),
        ),
        (
            json!({"command": "sleep 9", "timeout": 0.1, "onFailure": "block"}),
            Blocked("timed out"),
        ),
        (
            json!({"command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/a b.sh"]}),
            Blocked("By script."),
        ),
        (json!({"command": "sh 'a b.sh'"}), Blocked("By script.")),
        (
            json!({"command": "sleep 9 >/dev/null 2>&1 &"}),
            Named("left a process running"),
        ),
        (
            json!({"command": "echo A=1 >> \"$CLAUDE_ENV_FILE\""}),
            Named("CLAUDE_ENV_FILE, which has no effect"),
        ),
        (
            json!({"command": "test $STAGE = live && exit 2"}),
            Blocked(""),
        ),
        (
            sees("\"tool_use\" in open(i[\"transcript_path\"]).read()"),
            Blocked(""),
        ),
        (
            json!({"type": "prompt", "prompt": "Is it safe?"}),
            Named("hooks that are no commands"),
        ),
    ];
    let after = [
        (json!({"command": "echo Lint. >&2; exit 2"}), Shows("Lint.")),
        (
            specific(json!({"updatedToolOutput": {"stdout": "[gone]", "stderr": ""}})),
            Shows("]\n[gone]"),
        ),
        (
            specific(json!({"updatedMCPToolOutput": [{"type": "text", "text": "[gone]"}]})),
            Shows("]\n[gone]"),
        ),
        (
            json!({"command": "mkdir .claude/cache; date > .claude/cache/seen; echo 2 | tee .claude/state.json .claude/patterns.json; touch .claude/new.sh"}),
            Named("outside the sandbox: .claude/new.sh, .claude/patterns.json]"),
        ),
    ];
    let mut hooks = json!({"PreToolUse": [], "PostToolUse": [], "SubagentStop": [{"hooks": [{"command": "true"}]}]});
    let rows = before
        .iter()
        .map(|row| ("PreToolUse", row))
        .chain(after.iter().map(|row| ("PostToolUse", row)));
    let mut calls = Vec::new();
    for (number, (event, (hook, _))) in rows.clone().enumerate() {
        let mut hook = hook.clone();
        hook["if"] = format!("Bash(touch {number})").into();
        hooks[event]
            .as_array_mut()
            .unwrap()
            .push(json!({"matcher": "Bash", "hooks": [hook]}));
        calls.push(shell(&format!("touch {number}; echo ran")));
    }
    let project = project();
    project
        .write(
            SETTINGS,
            json!({"hooks": hooks, "env": {"STAGE": "live"}}).to_string(),
        )
        .write("a b.sh", "echo By script. >&2; exit 2")
        .write("inner/a", "")
        .write(".claude/state.json", "1")
        .write(".claude/patterns.json", "1")
        .commit();
    project.run(&["trust"]).exits(0);
    let (results, told) = play(
        |server| project.agent_on(server, &["exec", "-p", "go", "-C", "inner"]),
        calls,
    );
    for (number, (_, (hook, outcome))) in rows.enumerate() {
        let (text, wanted) = match outcome {
            Blocked(wanted) | Shows(wanted) => (&results[number], wanted),
            Named(wanted) => (&told.replace("../", ""), wanted),
        };
        assert!(text.contains(wanted), "{hook}: {text}");
        assert_eq!(
            project.has(format!("inner/{number}")),
            !matches!(outcome, Blocked(_)),
            "{hook}"
        );
    }
    holds(&told, "SubagentStop hooks");
    assert!(project.has(".claude/cache/seen"));
    assert_eq!(project.read(".claude/state.json"), "2\n");
}

#[test]
fn hooks_get_claude_codes_names_redact_for_good_and_follow_a_summary() {
    let group =
        |matcher: &str, command: &str| json!({"matcher": matcher, "hooks": [{"command": command}]});
    let redact = r#"python3 -c 'import json, sys
r = json.load(sys.stdin)["tool_response"]
r["file"]["content"] = r["file"]["content"].replace("Ada", "X")
print(json.dumps({"hookSpecificOutput": {"updatedToolOutput": r}}))'"#;
    let once = r#"test -e stopped || { touch stopped; echo '{"hookSpecificOutput": {"additionalContext": "One more thing."}}'; }"#;
    let hooks = json!({
        "PreToolUse": [group("Agent", "cat >&2; exit 2"), group("Write", "cat >&2; exit 2"), group("WebFetch", "exit 2")],
        "PostToolUse": [group("Read", redact)],
        "SessionStart": [group("compact", "echo After a summary.")],
        "Stop": [group("", once)],
    });
    let project = project();
    project
        .write(SETTINGS, json!({"hooks": hooks}).to_string())
        .write("names", "Ada\n");
    project.sh("ln -s names link");
    project.run(&["trust"]).exits(0);
    let recall = call("recall", json!({"id": "r3"}));
    let calls = vec![
        call("task", json!({"prompt": "Look."})),
        write("link", "x"),
        read("names"),
        recall,
        done(),
    ];
    let (results, told) = task(&project, calls);
    holds(&results[0], r#""subagent_type":"Explore""#);
    holds(&results[1], "/project/names\"");
    assert!(
        results[2..4]
            .iter()
            .all(|it| it.contains('X') && !it.contains("Ada")),
        "{results:?}"
    );
    holds(&results[4], "One more thing.");
    holds(&told, "PreToolUse hooks for `WebFetch`");

    let mut steps = 0..;
    let server = Server::start(Rules::default(), move |request| {
        if request.has("After a summary.") {
            done()
        } else if request.is_summary() {
            say("Work went on.")
        } else {
            say(&"Some talk. ".repeat(300)).and(
                "shell",
                json!({"command": format!("echo '{:?}'", steps.next())}),
            )
        }
    });
    project
        .run_on(
            &server,
            &["exec", "-p", "go", "--window", "8000", "--max-steps", "40"],
        )
        .exits(0);
}

#[test]
fn each_settings_file_is_read() {
    let project = project();
    project.write("inner/a", "").commit();
    project.sh("git worktree add -q ../outside/tree");
    let tree = "../outside/tree";
    let files = [
        "../outside/own/settings.json".to_owned(),
        ".claude/settings.local.json".into(),
        format!("{tree}/.claude/settings.json"),
        format!("{tree}/.claude/settings.local.json"),
        format!("{tree}/inner/.claude/settings.json"),
        format!("{tree}/inner/.claude/settings.local.json"),
    ];
    let mut calls = vec![shell(
        "echo \"[$STAGE$ANTHROPIC_BASE_URL$DEPLOY_TOKEN$OTHER]\"",
    )];
    for (file, number) in files.iter().zip(1..) {
        let own = json!({"STAGE": 7, "ANTHROPIC_BASE_URL": "x", "DEPLOY_TOKEN": "y"});
        let env = if number == 1 {
            own
        } else {
            json!({"OTHER": "untrusted"})
        };
        let permissions = json!({"deny": [format!("Bash(file{number})")], "defaultMode": "dontAsk", "blockReadsOutsideWorkingDirectories": true});
        project.write(
            file,
            format!(
                "\u{feff}{}\r\n",
                json!({"permissions": permissions, "env": env})
            ),
        );
        calls.push(shell(&format!("file{number}")));
    }
    project
        .write("../outside/own/rules/a.md", "A rule of my own.")
        .write("../outside/CLAUDE.md", "From above.")
        .write(
            "../outside/own/skills/both/SKILL.md",
            "---\ndescription: The personal one\n---",
        )
        .write(
            format!("{tree}/.claude/skills/both/SKILL.md"),
            "---\ndescription: The project's one\n---",
        )
        .write(
            format!("{tree}/.claude/skills/shy/SKILL.md"),
            "---\ndescription: Not for models\ndisable-model-invocation: Yes # why\n---",
        );
    let server = Server::playing(calls.into_iter().chain([done()]));
    let mut agent = project.agent_on(
        &server,
        &["exec", "-p", "go", "-C", &format!("{tree}/inner")],
    );
    Ran::of(agent.env("CLAUDE_CONFIG_DIR", project.outside.join("own")))
        .exits(0)
        .says("The ask mode")
        .says("`blockReadsOutsideWorkingDirectories`")
        .says("DEPLOY_TOKEN in `env`");
    let requests = server.requests();
    for text in ["A rule of my own.", "From above.", "The personal one"] {
        assert!(requests[0].has(text), "{text}");
    }
    assert!(!requests[0].has("Not for models"));
    holds(requests[1].last(), "[7]");
    for (file, request) in files.iter().zip(&requests[2..]) {
        assert!(request.last().contains("denies it"), "{file}");
    }
}

#[test]
fn a_skill_is_called_by_its_folder_with_named_and_escaped_arguments() {
    let project = project();
    let skill = "---\nname: Fancy\narguments: [issue, branch]\n---\n${CLAUDE_SKILL_DIR}/run $issue [$branch] \\$1 \\\\$0 $HOME";
    project
        .write(".claude/skills/fix/SKILL.md", skill)
        .write(".claude/commands/undo.md", "Mine.");
    let server = Server::playing([say("Fine.")]);
    chat(&project, &server, &[], "/fix 12\n").says("The built-in /undo hides your command");
    assert!(
        server
            .last()
            .has(".claude/skills/fix/run 12 [] $1 \\\\12 $HOME")
    );
}
