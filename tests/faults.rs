//! Servers that fail.

use crate::support::*;

#[test]
fn faults_on_a_third_of_the_requests_leave_the_same_history() {
    let history = |api: &str, rate: f64| {
        let project = project();
        let mut random = fastrand::Rng::with_seed(3);
        add_sources(&project);
        let mut script = long_run(0..100)
            .chain([done()])
            .collect::<Vec<_>>()
            .into_iter()
            .peekable();
        let server = Server::start(Rules::default(), move |_| {
            let torn = |tail: &str| Answer::Torn {
                whole: write("never", "x").into(),
                tail: tail.into(),
            };
            // A fault inside a stream has no Retry-After, so it costs a real wait and is made
            // rarer.
            match (random.f64() < rate).then(|| random.u8(0..16)) {
                None => script.next().unwrap(),
                Some(0) => torn(""),
                Some(1) => {
                    torn("data: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n")
                }
                Some(kind) => Answer::error([429, 500, 503, 529][usize::from(kind % 4)], "busy"),
            }
        });
        project
            .run_on(
                &server,
                &["exec", "-p", "go", "--api", api, "--window", "32000"],
            )
            .exits(0);
        assert!(!project.has("never") && (server.count() > 120) == (rate > 0.0));
        logs_of(&project.last_run())
    };
    for api in APIS {
        assert!(history(api, 0.3) == history(api, 0.0), "{api}");
    }
}

#[test]
fn what_cannot_get_better_is_not_retried() {
    for (answer, says) in [
        (
            Answer::error(401, json!({"error": {"message": "Incorrect API key"}})),
            "Incorrect API key",
        ),
        (
            Answer::error(
                429,
                json!({"error": {"code": "insufficient_quota", "message": "No quota"}}),
            ),
            "No quota",
        ),
        (
            Answer::error(
                400,
                json!([{"error": {"code": 400, "message": "Unknown name"}}]),
            ),
            "Unknown name",
        ),
    ] {
        let server = Server::playing([answer]);
        project()
            .run_on(&server, &["exec", "-p", "go"])
            .exits(1)
            .says(says);
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn a_stalled_stream_is_tried_again() {
    let server = Server::playing([
        Answer::events(&[json!({"choices": [{"delta": {"content": "Half"}}]})]).hanging(),
        say("Whole."),
    ]);
    assert_eq!(
        project()
            .run_on(&server, &["exec", "-p", "go", "--stall", "1s"])
            .exits(0)
            .says("retrying in")
            .out,
        "Whole.\n"
    );
}

#[test]
fn an_outage_that_outlasts_the_patience_can_be_resumed() {
    let project = project();
    let down = Server::start(Rules::default(), |_| Answer::error(503, "down"));
    project
        .run_on(&down, &["exec", "-p", "go", "--patience", "0.1s"])
        .exits(5)
        .says("HTTP 503")
        .says("agent resume");
    project
        .run_on(&Server::playing([done()]), &["resume"])
        .exits(0);
}

#[test]
fn each_servers_overflow_is_recognized() {
    for refusal in [
        Answer::error(
            500,
            json!({"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}}),
        ),
        Answer::error(500, json!({"error": "no user query found in messages"})),
        Answer::error(
            429,
            json!({"error": {"code": "rate_limit_exceeded", "message": "Request too large for m on tokens per min (TPM): Limit 8192, Requested 9000."}}),
        ),
        Answer::error(413, json!({"error": {"type": "request_too_large"}})),
        Answer::error(
            400,
            json!([{"error": {"message": "The input token count (9000) exceeds the maximum number of tokens allowed (8192)"}}]),
        ),
        Answer::error(
            400,
            json!({"object": "error", "message": "Prompt contains 9000 tokens, too large for model with 8192 maximum context length"}),
        ),
        Answer::error(
            400,
            json!({"error": {"message": "Your request exceeded model token limit: 8192"}}),
        ),
        Answer::events(&[
            json!({"error": {"code": 400, "message": "upstream", "metadata": {"raw": "context_length_exceeded"}}}),
        ]),
    ] {
        let server = Server::playing([shell("seq 1500"), shell("true"), refusal, done()]);
        project()
            .run_on(&server, &["exec", "-p", "go"])
            .exits(0)
            .says("refused the request as too large");
        assert!(server.last().has("[pruned r1"));
    }
}

#[test]
fn an_image_or_a_call_that_a_server_refuses_does_not_end_the_run() {
    let project = project();
    let odd = call("multi_tool_use.parallel", json!(r#"{"pattern": "\ud83d"}"#));
    let server = Server::playing([
        read("a.png"),
        Answer::error(400, "image input is not supported"),
        odd,
        done(),
    ]);
    project
        .write("a.png", b"\x89PNG")
        .run_on(&server, &["exec", "-p", "go", "--api", "messages"])
        .exits(0);
    assert!(
        server.last().has("the server refused this image")
            && !server.last().raw.contains("\"name\":\"multi_tool_use.")
    );
}
