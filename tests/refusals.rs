//! Replies and errors that look like something else: refusals, malformed calls and lasting errors.

use crate::support::*;

fn run(server: &Server, api: &str) -> Ran {
    project().run_on(server, &["exec", "-p", "go", "--api", api])
}

fn failed(code: &str) -> Answer {
    let error = json!({"code": code, "message": "Because."});
    Answer::events(&[json!({"type": "response.failed", "response": {"error": error}})])
}

#[test]
fn a_refusal_stops_at_once_with_its_explanation() {
    let anthropic = json!({"stop_reason": "refusal", "stop_details": {"explanation": "Because."}});
    let filtered = json!({"finish_reason": "content_filter", "content_filter_results": {"violence": {"filtered": true}}});
    let declined =
        json!({"type": "message", "content": [{"type": "refusal", "refusal": "Because."}]});
    let incomplete = json!({"incomplete_details": {"reason": "content_filter"}});
    for (api, events, says) in [
        (
            "messages",
            vec![json!({"type": "message_delta", "delta": anthropic})],
            "Because.",
        ),
        ("chat", vec![json!({"choices": [filtered]})], "`violence`"),
        (
            "chat",
            vec![delta(json!({"refusal": "Because."})), stop("stop")],
            "Because.",
        ),
        (
            "chat",
            vec![stop("content_filter: PROHIBITED_CONTENT")],
            "PROHIBITED_CONTENT",
        ),
        (
            "responses",
            vec![json!({"type": "response.completed", "response": {"output": [declined]}})],
            "Because.",
        ),
        (
            "responses",
            vec![json!({"type": "response.incomplete", "response": incomplete})],
            "content_filter",
        ),
    ] {
        let server = Server::playing([Answer::events(&events)]);
        run(&server, api)
            .exits(1)
            .says("refused to answer")
            .says(says);
        assert_eq!(server.count(), 1, "{says}");
    }
}

#[test]
fn a_malformed_call_is_no_answer() {
    let routed =
        json!({"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"});
    for ending in [
        stop("function_call_filter: MALFORMED_FUNCTION_CALL"),
        stop("malformed_function_call"),
        json!({"choices": [routed]}),
    ] {
        let reply = Answer::events(&[delta(json!({"content": "I will edit it."})), ending]);
        let server = Server::playing([reply, done()]);
        run(&server, "chat").exits(0);
        holds(server.last().last(), "malformed call");
    }
}

#[test]
fn an_error_code_that_lasts_is_not_retried() {
    let details = json!({"error_code": "enforced_spend_limit_reached"});
    let spent =
        json!({"error": {"type": "rate_limit_error", "message": "Because.", "details": details}});
    let routed = json!({"error": {"code": 429, "metadata": {"raw": spent.to_string()}}});
    for answer in [
        Answer::error(429, spent),
        Answer::error(429, routed),
        failed("misalignment_policy_violation"),
        Answer::error(
            429,
            json!({"error": {"code": "429", "message": "insufficient_quota: Because."}}),
        ),
        failed("bio_policy"),
        failed("data_residency_mismatch"),
    ] {
        let server = Server::playing([answer]);
        run(&server, "responses").exits(1).says("Because.");
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn an_unknown_code_in_a_stream_gets_three_tries() {
    let server = Server::start(Rules::default(), |_| failed("next_months_policy"));
    run(&server, "responses").exits(1);
    assert_eq!(server.count(), 3);
}

#[test]
fn an_error_in_a_stream_is_read_wherever_it_stands() {
    let busy = || Answer::events(&[json!({"error": {"code": "503"}})]);
    let error = json!({"code": 402, "message": "No credits."});
    let broke = Answer::events(&[json!({"choices": [{"finish_reason": "error", "error": error}]})]);
    let server = Server::playing([busy(), busy(), busy(), broke]);
    run(&server, "chat").exits(1).says("No credits.");
}

#[test]
fn the_word_image_in_an_error_changes_nothing_by_itself() {
    let project = project();
    let server = Server::playing([
        Answer::error(500, json!({"error": "could not pull the image"})),
        read("a.png"),
        Answer::error(500, r#"<html><link type="image/x-icon">Bad gateway</html>"#),
        Answer::error(
            500,
            json!({"error": "error parsing tool call: src/image.rs"}),
        ),
        done(),
    ]);
    project
        .write("a.png", b"\x89PNG")
        .run_on(&server, &["exec", "-p", "go"])
        .exits(0);
    holds(&server.last().raw, "image/png");
}
