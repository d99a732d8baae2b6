//! What holds on all three formats: reasoning, caching, keys and windows.

use crate::support::*;

#[test]
fn a_long_run_with_pruning_a_summary_and_a_resume_is_never_refused() {
    for (model, has_breakpoints) in [
        ("deepseek/deepseek-v4-pro", false),
        ("openai/gpt-5.6-sol", true),
        ("anthropic/claude-opus-5-5", true),
    ] {
        let project = project();
        add_sources(&project);
        let script = long_run(0..160)
            .chain(crate::context::talk(1..41))
            .chain([done()]);
        let server = Server::playing_by(
            Rules {
                window: 32_000,
                thinks: true,
                ..Rules::default()
            },
            script,
        );
        project
            .run_on(
                &server,
                &[
                    "exec",
                    "-p",
                    "go",
                    "--model",
                    model,
                    "--window",
                    "32000",
                    "--max-steps",
                    "90",
                ],
            )
            .exits(4);
        project.run(&["resume", "--max-steps", "500"]).exits(0);
        let requests = server.requests();
        assert_eq!(server.refusals(), [""; 0], "{model}");
        assert!(
            requests.iter().any(Request::is_summary)
                && requests.iter().any(|request| request.has("[pruned r1"))
        );
        assert!(requests.iter().all(|request| request.is_summary()
            || request.results().is_empty()
            || request.blocks.iter().any(|block| block.kind == "thinking")
            || model.contains("claude")));
        assert!(
            !has_breakpoints || server.bill_over_ideal() <= 1.1,
            "{model}: {}",
            server.bill_over_ideal()
        );
        let thoughts: Vec<&str> = requests[5]
            .blocks
            .iter()
            .filter(|block| block.kind == "thinking")
            .map(|block| &*block.text)
            .collect();
        assert!(
            thoughts.len() == 5
                && requests
                    .iter()
                    .filter(|request| request.is_summary())
                    .all(|summary| !summary.has(thoughts[0]))
        );
        project.run(&["log", "verify"]).exits(0);
    }
}

#[test]
fn reasoning_goes_only_to_its_maker_when_the_provider_changes() {
    let project = project();
    let script = (0..4).map(|_| shell("true")).chain([done()]);
    let server = Server::playing_by(
        Rules {
            thinks: true,
            ..Rules::default()
        },
        script,
    );
    project
        .run_on(
            &server,
            &[
                "exec",
                "-p",
                "go",
                "--model",
                "anthropic/claude-opus-5-5",
                "--max-steps",
                "1",
            ],
        )
        .exits(4);
    for (model, code) in [
        ("openai/gpt-5.5", 4),
        ("kimi/kimi-k3", 4),
        ("anthropic/claude-opus-5-5", 4),
        ("anthropic/claude-opus-5-5", 0),
    ] {
        project
            .run_on(&server, &["resume", "--model", model])
            .exits(code);
    }
    let thoughts = |request: &Request| {
        request
            .blocks
            .iter()
            .filter(|block| block.kind == "thinking" && block.text != ".")
            .count()
    };
    assert_eq!(
        server.requests().iter().map(thoughts).collect::<Vec<_>>(),
        [0, 0, 0, 0, 1]
    );
    assert_eq!(server.refusals(), [""; 0]);
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_changed_agents_file_does_not_change_the_prompt_under_stored_thinking() {
    let project = project();
    let server = Server::playing_by(
        Rules {
            thinks: true,
            ..Rules::default()
        },
        [write("AGENTS.md", "new rules"), done()],
    );
    project
        .run_on(
            &server,
            &["exec", "-p", "go", "--api", "messages", "--max-steps", "1"],
        )
        .exits(4);
    project.run(&["resume"]).exits(0);
    assert_eq!(
        (
            server.refusals().len(),
            server.requests()[0].body()["system"].clone()
        ),
        (0, server.last().body()["system"].clone())
    );
}

#[test]
fn cache_marks_add_no_blocks_and_the_key_is_stable() {
    for model in [
        "anthropic/claude-opus-5-5",
        "openai/gpt-6-sol",
        "openrouter/anthropic/claude-opus-5-5",
    ] {
        let server = Server::playing([shell("seq 500"), shell("seq 600"), done()]);
        project()
            .run_on(
                &server,
                &["exec", "-p", "go", "--model", model, "--effort", "high"],
            )
            .exits(0);
        let [.., earlier, later] = &server.requests()[..] else {
            panic!()
        };
        assert!(
            earlier
                .blocks
                .iter()
                .zip(&later.blocks)
                .all(|(earlier, later)| earlier.text == later.text)
        );
        assert!(
            later.blocks[1].is_marked && later.raw.contains("effort\":\"high\""),
            "{model}"
        );
        assert_eq!(
            earlier.body()["prompt_cache_key"],
            later.body()["prompt_cache_key"]
        );
    }
}

#[test]
fn refused_reasoning_is_dropped_and_the_request_sent_again() {
    let script = [
        shell("true"),
        Answer::error(400, json!({"error": {"code": "invalid_encrypted_content"}})),
        done(),
    ];
    let server = Server::playing_by(
        Rules {
            thinks: true,
            ..Rules::default()
        },
        script,
    );
    project()
        .run_on(&server, &["exec", "-p", "go", "--api", "responses"])
        .exits(0)
        .says("dropped the reasoning of 1 step");
    assert!(
        server
            .last()
            .blocks
            .iter()
            .all(|block| block.kind != "thinking")
    );
}

#[test]
fn a_stream_reads_the_same_split_at_every_byte() {
    for (api, name) in [Api::Chat, Api::Responses, Api::Messages]
        .into_iter()
        .zip(APIS)
    {
        let events = coppice_testkit::events(
            api,
            "안녕 🌱",
            &[("a".into(), "shell", r#"{"command": "echo é"}"#)],
            Some("signed"),
            false,
            (9, 0),
        );
        let stream: String = events
            .iter()
            .map(|event| format!(": alive\r\ndata: {event}\r\n\r\n"))
            .collect();
        let next_request = |size: usize| {
            let chunks = stream.as_bytes().chunks(size).map(Vec::from).collect();
            let server = Server::playing([
                Answer::Raw {
                    status: 200,
                    headers: Vec::new(),
                    chunks,
                    hangs: false,
                },
                done(),
            ]);
            project()
                .run_on(&server, &["exec", "-p", "go", "--api", name])
                .exits(0);
            server.last()
        };
        let whole = next_request(usize::MAX);
        assert!(
            whole.has("안녕 🌱") && whole.last() == "[r1]\né\n" && whole.raw == next_request(1).raw
        );
    }
}

#[test]
fn a_key_goes_only_to_its_own_host() {
    let project = project();
    let keys = [
        ("OPENAI_API_KEY", "sk-openai-123456"),
        ("MY_KEY", "sk-mine-123456"),
    ];
    let run = |server: &Server, model: &str| {
        Ran::of(
            project
                .agent_on(server, &["exec", "-p", "go", "--model", model])
                .envs(keys),
        )
    };
    let elsewhere = Server::playing([done(), done()]);
    run(&elsewhere, "openai/gpt-5").exits(0);
    assert!(!elsewhere.last().headers.contains_key("authorization"));

    let redirect = Answer::Raw {
        status: 307,
        headers: vec![("location", format!("{}/messages", elsewhere.url))],
        chunks: Vec::new(),
        hangs: false,
    };
    let own = Server::playing([redirect]);
    project.write(
        "../home/.config/coppice/config.toml",
        format!(
            "[providers.mine]\nbase_url = '{}'\nkey_variable = 'MY_KEY'\napi = 'messages'",
            own.url
        ),
    );
    run(&own, "mine/m")
        .exits(1)
        .says("redirects to another host");
    assert_eq!(
        (
            own.last().headers["x-api-key"].to_str().unwrap(),
            elsewhere.count()
        ),
        ("sk-mine-123456", 1)
    );
}

#[test]
fn the_window_is_the_one_that_the_server_has_loaded() {
    let ollama = vec![
        ("/api/generate", json!({})),
        (
            "/api/ps",
            json!({"models": [{"name": "q:latest", "context_length": 4096}]}),
        ),
    ];
    for (flags, pages, window) in [
        (
            &["--model", "ollama/q", "--window", "128000"][..],
            ollama.clone(),
            "3481 tokens",
        ),
        (
            &["--model", "q"],
            [
                ollama,
                vec![(
                    "/v1/models",
                    json!({"data": [{"id": "q", "owned_by": "library"}]}),
                )],
            ]
            .concat(),
            "3481 tokens",
        ),
        (
            &["--model", "ollama/big"],
            vec![(
                "/api/show",
                json!({"remote_host": "https://cloud.example", "model_info": {"general.architecture": "b", "b.context_length": 131_072}}),
            )],
            "131072 tokens",
        ),
        (
            &["--model", "llamacpp/any"],
            vec![(
                "/v1/models",
                json!({"data": [{"id": "x", "meta": {"n_ctx": 8192}}]}),
            )],
            "8192 tokens",
        ),
        (
            &["--model", "vllm/a/b"],
            vec![(
                "/v1/models",
                json!({"data": [{"id": "z"}, {"id": "a/b", "max_model_len": 9000}]}),
            )],
            "9000 tokens",
        ),
    ] {
        let server = Server::playing_by(
            Rules {
                pages,
                ..Rules::default()
            },
            [call("ls", json!({})), say("ok")],
        );
        project()
            .run(&[&["doctor", "--base-url", &server.url], flags].concat())
            .exits(0)
            .says(window)
            .says("the model called ls");
    }
}

#[test]
fn doctor_says_what_does_not_work() {
    project()
        .run_on(&Server::playing([say("No.")]), &["doctor"])
        .exits(1)
        .says("did not call the tool")
        .says("workspace, network denied")
        .says("unknown");
    project().run(&["doctor"]).exits(2).says("no model is set");
}

#[test]
fn damaged_saved_keys_are_named_and_kept_and_an_editors_are_read() {
    const KEYS: &str = "../home/.local/state/coppice/logins/keys.json";
    let project = project();
    let server = Server::playing([done(), done()]);
    let provider = format!(
        "[providers.mine]\nbase_url = '{}'\nkey_variable = 'MINE_KEY'",
        server.url
    );
    project.write(
        USER_CONFIG,
        format!("model = 'mine/scripted'\nwindow = 128000\n{provider}"),
    );
    let log_in = || {
        let key = std::fs::File::open(project.write("../key", "made-up-two\n").base.join("key"));
        Ran::of(project.agent(&["login"]).stdin(key.unwrap()))
    };
    for damaged in [r#"{"OTHER_KEY": "made-up-one",}"#, r#""made-up-one""#, ""] {
        project.write(KEYS, damaged);
        for ran in [log_in(), project.run(&["logout"])] {
            lacks(
                &ran.exits(1).says("keys.json is damaged").err,
                "made-up-one",
            );
        }
        assert_eq!(project.read(KEYS), damaged);
    }
    let ran = Ran::of(
        project
            .agent(&["exec", "-p", "go"])
            .env("MINE_KEY", "made-up-three"),
    );
    assert_eq!(ran.exits(0).err.matches("keys.json is damaged").count(), 1);

    project.write(KEYS, "\u{feff}{\r\n\"OTHER_KEY\": \"made-up-one\"\r\n}\r\n");
    log_in().exits(0);
    let saved: Value = serde_json::from_str(&project.read(KEYS)).unwrap();
    assert_eq!(
        saved,
        json!({"MINE_KEY": "made-up-two", "OTHER_KEY": "made-up-one"})
    );
}
