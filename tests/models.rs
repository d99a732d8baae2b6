//! Models' prices and limits, and other models for subagents.

use crate::support::*;

fn listing(pages: Vec<(&'static str, Value)>) -> Server {
    let rules = Rules {
        pages,
        ..Rules::default()
    };
    Server::start(rules, |request| match request.results()[..] {
        [] => call("ls", json!({})),
        _ => say("ok"),
    })
}

fn doctor(project: &Project, server: &Server, model: &str) -> Ran {
    project
        .run(&["doctor", "--base-url", &server.url, "--model", model])
        .exits(0)
}

/// A reply that calls `ls`, and reports these counts.
fn counted(usage: Value) -> Answer {
    let call = json!({"index": 0, "id": "a", "function": {"name": "ls", "arguments": "{}"}});
    Answer::events(&[
        delta(json!({"tool_calls": [call]})),
        stop("stop"),
        json!({"usage": usage}),
    ])
}

#[test]
fn an_update_prices_a_new_model_and_a_bad_one_changes_nothing() {
    let project = project();
    let tiered = |base, price| json!({"base": base, "tiers": [{"start": 64_000, "price": price}]});
    let prices = json!({"input_mtok": tiered(3, 6), "output_mtok": tiered(9, 27)});
    let model = json!({"id": "claude-new", "match": {"equals": "claude-new"}, "context_window": 500_000, "prices": prices});
    let list = json!([{"id": "anthropic", "name": "A", "api_pattern": "none", "models": [model]}]);
    let server = listing(vec![("/v1/list", list), ("/v1/empty", json!([]))]);
    let update = |page: &str| project.run(&["update-prices", &format!("{}/{page}", server.url)]);

    doctor(&project, &server, "anthropic/claude-new").says("unknown");
    update("list").exits(0);
    update("empty").exits(2).says("no price list");
    update("missing").exits(1).says("404");
    doctor(&project, &server, "anthropic/claude-new")
        .says("$3 in, $9 out")
        .says("above 64000 tokens, 2 times that for input and 3 for output");
    doctor(&project, &server, "anthropic/claude-haiku-4-5").says("$1 in");
}

#[test]
fn a_providers_own_list_gives_the_window_and_the_prices() {
    let pricing =
        json!({"prompt": "0.000003", "completion": "0.000015", "input_cache_read": "0.0000003"});
    let models =
        json!({"data": [{"id": "lab/new", "context_length": 150_000, "pricing": pricing}]});
    doctor(
        &project(),
        &listing(vec![("/v1/models", models)]),
        "openrouter/lab/new",
    )
    .says("150000 tokens")
    .says("$3 in, $15 out, $0.3 cache read");
}

#[test]
fn an_unpriced_model_has_a_limit_in_tokens() {
    let long = || counted(json!({"prompt_tokens": 2_000, "completion_tokens": 13_000_000}));
    let server = Server::playing([long(), long(), long(), done()]);
    let project = project();
    project
        .run_on(&server, &["exec", "-p", "go"])
        .exits(4)
        .says("25000000 tokens was reached (--max-tokens)");
    assert_eq!(server.count(), 2);
    project.run(&["resume", "--max-tokens", "1k"]).exits(4);
    assert_eq!(server.count(), 3);
}

#[test]
fn thinking_that_shows_only_in_the_total_is_paid_for() {
    let usage = json!({"prompt_tokens": 2_000, "completion_tokens": 10, "total_tokens": 1_002_000});
    let flags = ["exec", "-p", "go", "--prices", "0,7", "--max-cost", "1"];
    project()
        .run_on(&Server::playing([counted(usage)]), &flags)
        .exits(4)
        .says("$7.00 was spent");
}

#[test]
fn the_limit_on_a_reply_is_the_models_or_the_users() {
    for (model, flags, field, wanted) in [
        (
            "anthropic/claude-sonnet-5-6",
            "",
            "max_tokens",
            json!(64_000),
        ),
        ("anthropic/claude-opus-4-1", "", "max_tokens", json!(32_000)),
        (
            "anthropic/claude-sonnet-5-6",
            "--max-output 100k",
            "max_tokens",
            json!(100_000),
        ),
        ("deepseek/deepseek-v4-pro", "", "max_tokens", json!(32_000)),
        ("openai/gpt-6.2-sol", "", "max_output_tokens", Value::Null),
        (
            "openai/gpt-6.2-sol",
            "--max-output 9k",
            "max_output_tokens",
            json!(9_000),
        ),
        (
            "openai/gpt-5",
            "--max-output 9k --api chat",
            "max_completion_tokens",
            json!(9_000),
        ),
        ("scripted", "--max-output 9k", "max_tokens", json!(9_000)),
    ] {
        let server = Server::playing([done()]);
        let mut arguments = vec!["exec", "-p", "go", "--model", model];
        arguments.extend(flags.split_whitespace());
        project().run_on(&server, &arguments).exits(0);
        assert_eq!(server.last().body()[field], wanted, "{model} {flags}");
    }
}

#[test]
fn a_phase_and_a_task_can_have_other_models_after_a_resume_too() {
    let project = project();
    let server = Server::playing([
        call("task", json!({"title": "look", "prompt": "Look."})),
        done(),
        done(),
        shell("true"),
        done(),
        done(),
    ]);
    let start = |flags: &str| {
        let words = format!("exec plan.md --model anthropic/claude-opus-5-6 {flags}");
        project.run_on(&server, &words.split(' ').collect::<Vec<_>>())
    };
    project.write("plan.md", plan_of(3));
    start("--phase-model 9=anthropic/x")
        .exits(2)
        .says("no phase `9`");
    start("--task-model anthropic/claude-haiku-5-5 --phase-model 2=anthropic/claude-sonnet-5-6 --max-steps 4")
        .exits(4);
    project.run(&["resume", "--max-steps", "9"]).exits(0);
    let models: Vec<_> = server
        .requests()
        .iter()
        .map(|it| it.body()["model"].clone())
        .collect();
    let [opus, haiku, sonnet] = ["claude-opus-5-6", "claude-haiku-5-5", "claude-sonnet-5-6"];
    assert_eq!(models, [opus, haiku, opus, sonnet, sonnet, opus]);
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_window_that_was_given_stops_at_a_subagents_capacity() {
    let project = project();
    let words = "exec -p go --window 800k --model anthropic/claude-opus-5-6 --phase-model 1=anthropic/claude-haiku-4-5";
    project
        .run_on(
            &Server::playing([done()]),
            &words.split(' ').collect::<Vec<_>>(),
        )
        .exits(0);
    holds(&logs_of(&project.last_run()), r#""window":200000"#);
}
