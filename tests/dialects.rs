//! What particular providers demand.

use crate::support::*;

fn ls(id: &str) -> Value {
    json!({"index": 0, "id": id, "function": {"name": "ls", "arguments": "{}"}})
}

/// The body of the request that follows one stream.
fn after(model: &str, events: &[Value]) -> Value {
    let server = Server::playing([Answer::events(events), done()]);
    project()
        .run_on(&server, &["exec", "-p", "go", "--model", model])
        .exits(0);
    server.last().body()
}

#[test]
fn gemini_keeps_signatures_without_an_index_and_with_a_plain_stop() {
    let signature = json!({"google": {"thought_signature": "signed"}});
    let call = |id: &str| {
        delta(json!({"tool_calls": [{"id": id, "function": {"name": "ls", "arguments": "{}"}}]}))
    };
    let body = after(
        "gemini/gemini-3.8-flash",
        &[
            call("a"),
            delta(json!({"tool_calls": [{"extra_content": signature}]})),
            call(""),
            stop("stop"),
        ],
    );
    let calls = &body["messages"][2]["tool_calls"];
    assert_eq!(
        (&calls[0]["extra_content"], &calls[1]["extra_content"]),
        (&signature, &Value::Null)
    );
    assert_eq!(body["messages"][4]["tool_call_id"], calls[1]["id"]);
}

#[test]
fn deepseek_and_kimi_get_reasoning_on_every_turn() {
    let turn = |model, thought: Value| {
        after(
            model,
            &[
                delta(json!({"reasoning_content": thought, "tool_calls": [ls("a")]})),
                stop("tool_calls"),
            ],
        )["messages"][2]
            .clone()
    };
    assert_eq!(
        turn("deepseek/deepseek-v4-pro", json!("why"))["reasoning_content"],
        "why"
    );
    assert_eq!(
        turn("deepseek/deepseek-v4-pro", Value::Null)["reasoning_content"],
        ""
    );
    assert_eq!(turn("kimi/kimi-k3", Value::Null)["reasoning_content"], ".");
}

#[test]
fn openrouter_gets_its_reasoning_back_joined() {
    let piece = |fields: Value| delta(json!({"reasoning_details": [fields]}));
    let pieces = [
        json!({"type": "reasoning.text", "index": 0, "text": "a"}),
        json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"}),
    ];
    let body = after(
        "openrouter/x/y",
        &[
            piece(pieces[0].clone()),
            piece(pieces[1].clone()),
            delta(json!({"tool_calls": [ls("a")]})),
            stop("tool_calls"),
        ],
    );
    assert_eq!(
        body["messages"][2]["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}])
    );
}

#[test]
fn azure_filter_chunks_have_no_choice_or_no_delta() {
    let events = [
        json!({"choices": [], "id": ""}),
        json!({"choices": [{"content_filter_results": {}}]}),
        delta(json!({"content": "Fine."})),
        stop("stop"),
    ];
    assert_eq!(
        project()
            .run_on(
                &Server::playing([Answer::events(&events)]),
                &["exec", "-p", "go"]
            )
            .exits(0)
            .out,
        "Fine.\n"
    );
}

#[test]
fn mistral_gets_nine_character_ids_and_no_user_message_after_a_result() {
    let server = Server::playing([done(), write("made", ""), done()]);
    project()
        .run_on(
            &server,
            &[
                "exec",
                "-p",
                "go",
                "--model",
                "mistral/devstral",
                "--verify",
                "test -e made",
            ],
        )
        .exits(0);
    let body = server.last().body();
    let roles: Vec<&str> = body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect();
    assert_eq!(
        roles,
        [
            "system",
            "user",
            "assistant",
            "tool",
            "assistant",
            "user",
            "assistant",
            "tool"
        ]
    );
    assert!(
        server
            .last()
            .blocks
            .iter()
            .all(|block| block.id.is_empty() || block.id.len() == 9)
    );
    assert!(body["max_tokens"].is_u64() && body["stream_options"].is_null());
}

#[test]
fn responses_never_replays_reasoning_without_its_content_or_its_successor() {
    let item = |item: Value| json!({"type": "response.output_item.done", "item": item});
    let call = item(
        json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "ls", "arguments": "{}"}),
    );
    let bare = item(json!({"type": "reasoning", "id": "rs_1", "summary": []}));
    let whole = item(json!({"type": "reasoning", "summary": [], "encrypted_content": "e"}));
    let closing = json!({"type": "response.completed", "response": {}});
    for events in [
        [bare, call.clone(), closing.clone()],
        [call, whole, closing],
    ] {
        let body = after("openai/gpt-5.6-sol", &events);
        assert_eq!(body["include"], json!(["reasoning.encrypted_content"]));
        lacks(&body["input"].to_string(), "\"reasoning\"");
        lacks(&body["input"].to_string(), "fc_1");
    }
}

#[test]
fn azure_may_give_the_encrypted_content_only_at_the_end() {
    let item = |item: &Value| json!({"type": "response.output_item.done", "item": item});
    let call = json!({"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"});
    let bare = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let whole = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"});
    let closing = json!({"type": "response.completed", "response": {"output": [whole, call]}});
    let body = after("openai/gpt-6.2-sol", &[item(&bare), item(&call), closing]);
    assert!(body["input"].as_array().unwrap().contains(&whole));
}

#[test]
fn kimi_gets_required_on_every_schema() {
    let body = after(
        "kimi/kimi-k3",
        &[delta(json!({"tool_calls": [ls("a")]})), stop("stop")],
    );
    for tool in body["tools"].as_array().unwrap() {
        assert!(
            tool["function"]["parameters"]["required"].is_array(),
            "{tool}"
        );
    }
}
