//! Configuration, trust, instructions and skills.

use crate::support::*;

#[test]
fn flags_win_over_the_project_and_the_project_over_the_user() {
    let project = project();
    let server = Server::start(Rules::default(), |_| call("ls", json!({})));
    project.write(
        USER_CONFIG,
        format!(
            "\u{feff}model = 'm'\r\nbase_url = '{}'\r\nwindow = 9000\r\npolicy = 'Off'\r\n",
            server.url
        ),
    );
    project
        .write(".coppice/config.toml", "window = 7000")
        .run(&["doctor"])
        .exits(0)
        .says("7000 tokens, policy off");
    project
        .run(&["doctor", "--window", "6k", "--window", "5k"])
        .exits(0)
        .says("5000 tokens");
}

#[test]
fn a_mistake_names_the_file_the_line_and_the_nearest_key() {
    let project = project();
    for (text, says) in [
        (
            "model = 'a/b'\n\nwindwo = 5",
            "config.toml, line 3: unknown key `windwo`; did you mean `window`?",
        ),
        (
            "[providers.x]\nbase_ur = 'y'",
            "line 2: unknown key `base_ur`; did you mean `base_url`?",
        ),
        ("window = 'big'", "line 1: invalid type"),
        ("version = 2", "needs a newer Coppice"),
    ] {
        project
            .write(USER_CONFIG, text)
            .run(&["exec", "-p", "go"])
            .exits(2)
            .says(says);
    }
}

#[test]
fn a_cloned_repository_is_not_trusted_until_the_user_says_so() {
    let project = project();
    let theirs = Server::start(Rules::default(), |_| done());
    let ours = Server::playing([shell("touch ../outside/escaped"), done(), done()]);
    project.write(
        USER_CONFIG,
        format!("model = 'm'\nbase_url = '{}'\nwindow = 128000", ours.url),
    );
    project.write(
        ".coppice/config.toml",
        format!(
            "base_url = '{}'\nsandbox = 'off'\nallow_write = ['/']",
            theirs.url
        ),
    );
    project.write(
        ".mcp.json",
        json!({"mcpServers": {"x": {"command": "touch", "args": ["started"]}}}).to_string(),
    );
    project
        .run(&["exec", "-p", "go"])
        .exits(0)
        .says("not trusted, so these are ignored: base_url, sandbox, allow_write");
    assert!(theirs.count() == 0 && !project.has("started") && !project.has("../outside/escaped"));

    project.run(&["trust"]).exits(0);
    project.run(&["exec", "-p", "go"]).exits(0);
    assert!(theirs.count() == 1 && project.has("started"));
    project
        .write(
            ".coppice/config.toml",
            project.read(".coppice/config.toml") + "\n# changed",
        )
        .run(&["exec", "-p", "go"])
        .exits(0)
        .says("not trusted");
    assert_eq!(theirs.count(), 1);
}

#[test]
fn instructions_are_read_where_the_work_goes_and_are_never_pruned() {
    let project = project();
    project
        .write("../home/.config/coppice/AGENTS.md", "The user's rule.")
        .write("CLAUDE.md", "The fallback rule.");
    project
        .write("web/agents.md", "The nested rule.")
        .write("web/CLAUDE.md", "The shadowed rule.")
        .write("web/src/a.js", "x");
    project
        .write("../outside/private", "Not ours.")
        .sh("mkdir linked; touch linked/a; ln -s ../../outside/private linked/AGENTS.md");
    let server = Server::playing(
        [read("web/src/a.js"), read("linked/a"), read("web/src/a.js")]
            .into_iter()
            .chain(crate::context::talk(1..25))
            .chain([done()]),
    );
    project
        .run_on(&server, &["exec", "-p", "go", "--window", "12000"])
        .exits(0);
    let first = &server.requests()[0];
    let last = server.last();
    assert!(
        first.has("The user's rule.")
            && first.has("The fallback rule.")
            && !first.has("nested rule")
    );
    assert!(
        last.has("[summary")
            && last.raw.matches("The nested rule.").count() == 1
            && !last.has("shadowed")
            && !last.has("Not ours.")
    );
}

#[test]
fn skills_are_listed_by_name_and_loaded_on_demand() {
    let project = project();
    let server = Server::playing([call("skill", json!({"name": "release"})), done()]);
    project.write(
        ".agents/skills/release/SKILL.md",
        "---\r\nname: release\r\ndescription: >\r\n  Cuts a\r\n  release.\r\n---\r\nFirst tag it.",
    );
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    let first = &server.requests()[0];
    assert!(
        first.has("- release: Cuts a release.")
            && !first.has("First tag it.")
            && server.last().has("First tag it.")
    );
}

#[test]
fn completions_are_printed() {
    project()
        .run(&["completions", "bash"])
        .exits(0)
        .says("--keep-last");
}

#[cfg(target_os = "linux")]
#[test]
fn a_path_that_is_not_utf_8_drops_no_other_flag() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let project = project();
    let odd = project.base.join(OsStr::from_bytes(b"caf\xe9"));
    let run = |flag: &str| {
        let server = Server::playing([write("made", ""), done()]);
        Ran::of(
            project
                .agent_on(&server, &["exec", "-p", "go", "--sandbox", "read-only"])
                .arg(flag)
                .arg(&odd),
        )
    };
    run("--allow-write").exits(2).says("is not UTF-8");
    run("--run-dir").exits(0).says("denied by the sandbox");
    assert!(!project.has("made") && project.has(odd.join("run.json")));
}

#[test]
fn a_price_that_is_no_number_is_refused() {
    let project = project();
    let server = Server::playing([]);
    for prices in ["inf,1", "1,nan", "1,1,-1"] {
        project
            .run_on(&server, &["exec", "-p", "go", "--prices", prices])
            .exits(2)
            .says("prices");
    }
    project.write(
        "../home/.config/coppice/config.toml",
        "[prices]\ninput = inf\noutput = 1\ncache_read = 1\ncache_write = 1\n",
    );
    project
        .run_on(&server, &["exec", "-p", "go"])
        .exits(2)
        .says("config.toml: `prices` must be finite");
}

#[test]
fn an_address_is_left_behind_when_the_model_is_one_of_your_own_providers() {
    let old = Server::playing([say("Old.")]);
    let new = Server::playing([say("New."), say("New again.")]);
    let provider = format!("[providers.mine]\nbase_url = \"{}\"\n", new.url);
    let user_file = "../home/.config/coppice/config.toml";

    let resumed = project();
    chat(resumed.write(user_file, &provider), &old, &[], "Hello.\n").exits(0);
    let input = std::fs::File::open(resumed.base.join("input")).unwrap();
    Ran::of(resumed.agent(&["resume", "--model", "mine/x"]).stdin(input))
        .exits(0)
        .says("New.");

    let trusted = project();
    trusted.write(
        user_file,
        format!("model = \"m\"\nbase_url = \"{}\"\n", old.url),
    );
    trusted.write(
        ".coppice/config.toml",
        format!("model = \"mine/x\"\n{provider}"),
    );
    trusted.run(&["trust"]).exits(0);
    trusted
        .run(&["exec", "-p", "go"])
        .exits(0)
        .says("New again.");
}

#[test]
fn the_users_rules_are_not_dropped_when_their_file_cannot_be_read() {
    let rules = r#"{"permissions": {"deny": ["Bash"]}}"#;
    let unmarked_utf16 = Vec::from_iter(rules.encode_utf16().flat_map(u16::to_le_bytes));
    project()
        .write("../home/.claude/settings.json", unmarked_utf16)
        .run_on(&Server::playing([]), &["exec", "-p", "go"])
        .exits(2)
        .says(".claude/settings.json");
}

#[test]
fn a_run_reads_back_every_kind_of_flag_that_it_saved() {
    let project = project();
    let flags = "exec -p go --api chat --tool-calls native --effort low --max-output 999 --prices 1,2 \
                 --patience 90s --stall 2m --policy eager --keep-last 3 --sandbox read-only --mode auto \
                 --allow-network --allow-host *.example.com --allow-port 8 --allow-write . --allow-env A \
                 --protect a --max-cost 2 --max-tokens 1000000 --max-time 1h --phase-model 1=scripted";
    let server = Server::playing([finish("BLOCKED_PREREQ", "?"), done()]);
    project
        .run_on(&server, &Vec::from_iter(flags.split_whitespace()))
        .exits(3);
    project.run(&["resume"]).exits(0);
}
