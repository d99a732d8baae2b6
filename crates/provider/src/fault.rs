//! Sorts what servers answer into the few kinds that call for different handling.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::Value;

/// Why a request got no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// What can be done about it.
    pub kind: FaultKind,
    /// What went wrong, in the server's words where it gave any.
    pub message: String,
}

/// The kinds of fault that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// The same request may work later.
    Passing {
        /// How long the server asks to be left alone.
        retry_after: Option<Duration>,
    },
    /// The stream stays open, and brings nothing but keep-alives.
    Idle,
    /// Nothing listens at that address.
    Unreachable,
    /// The request is too large, by the server's own figures where it gave them.
    Overflow {
        /// The server's count of the request, if it gave one.
        counted: Option<usize>,
        /// The most that it takes, if it said.
        limit: Option<usize>,
    },
    /// The request has too many bytes, whatever its tokens.
    TooManyBytes,
    /// The server will not take the reasoning data in the history.
    Reasoning,
    /// The model takes no pictures, or not this one.
    Image,
    /// The server takes no tools with this model, or as it was started.
    NoTools,
    /// A bad key, an empty account, or a request that will never be accepted.
    Final,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "(?i)context_length_exceeded|exceed_context_size|maximum context length|prompt is too long|",
        "exceed context limit|exceeds the context window|input token count.*exceeds the maximum|",
        "exceeded model token limit|longer than the context length|no user query found|too large for model with|",
        "context_window_exceeded|greater than the context length"
    ))
});
static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:"n_ctx":\s*|context length is |tokens > |tokens allowed \(|token limit: |model with )(\d+)"#,
    )
});
static COUNTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:"n_prompt_tokens":\s*|resulted in |requested(?: about|:)? |too long: |token count \(|contains )(\d+)"#,
    )
});
static BAD_REASONING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "(?i)bound to a different conversation|invalid_encrypted_content|corrupted thought signature|",
        "invalid .?signature.? in .?thinking|required following item|not persisted"
    ))
});
static BAD_IMAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\bimages?(\b|_)|\bvision\b|multimodal"));
/// Ollama's, vLLM's and llama.cpp's words. None of them has a code for it.
static NO_TOOLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern("does not support tools|--enable-auto-tool-choice|tools param requires --jinja")
});
static NO_CREDIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)insufficient_quota|exceeded_current_quota|credit balance|insufficient (balance|credits)|billing_error",
    )
});
/// In a stream there is no status, so these types stand for one of 4xx.
static REFUSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "invalid_request|invalid_prompt|authentication_error|permission_error|not_found_error|invalid_api_key",
    )
});

impl Fault {
    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self {
            kind: FaultKind::Passing { retry_after: None },
            message: message.into(),
        }
    }

    pub(crate) fn fatal(message: impl Into<String>) -> Self {
        Self {
            kind: FaultKind::Final,
            message: message.into(),
        }
    }

    /// An error that arrived inside a stream, under status 200.
    pub(crate) fn from_event(event: &Value) -> Self {
        let code = event["error"]["code"].as_u64();
        let body = event.to_string();
        let status = code
            .filter(|code| (400..600).contains(code))
            .map(|code| code as u16);
        let kind = classify(
            status.unwrap_or(if REFUSED.is_match(&body) { 400 } else { 500 }),
            &body,
            None,
        );
        Self {
            kind,
            message: format!("error in the stream: {}", explanation(&body)),
        }
    }

    pub(crate) fn from_response(status: u16, body: &str, retry_after: Option<Duration>) -> Self {
        Self {
            kind: classify(status, body, retry_after),
            message: format!("HTTP {status}: {}", explanation(body)),
        }
    }
}

fn classify(status: u16, body: &str, retry_after: Option<Duration>) -> FaultKind {
    let figure = |pattern: &Regex| {
        pattern
            .captures(body)
            .and_then(|found| found[1].parse().ok())
    };
    match status {
        _ if NO_CREDIT.is_match(body) => FaultKind::Final,
        429 => FaultKind::Passing { retry_after },
        // A limit too small for any real model is a misprint.
        _ if OVERFLOW.is_match(body) => FaultKind::Overflow {
            counted: figure(&COUNTED),
            limit: figure(&LIMIT).filter(|limit| *limit >= 512),
        },
        _ if status == 413 || body.contains("request_too_large") => FaultKind::TooManyBytes,
        400 | 500 if NO_TOOLS.is_match(body) => FaultKind::NoTools,
        _ if BAD_REASONING.is_match(body) => FaultKind::Reasoning,
        400 | 404 | 415 | 422 | 500 if BAD_IMAGE.is_match(body) => FaultKind::Image,
        408 | 409 | 500 | 502.. => FaultKind::Passing { retry_after },
        _ => FaultKind::Final,
    }
}

/// The message inside an error body of any shape.
fn explanation(body: &str) -> String {
    const LONGEST: usize = 600;
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = parsed.get(0).unwrap_or(&parsed);
    let places = [
        "/error/metadata/raw",
        "/error/message",
        "/message",
        "/error",
        "/detail",
    ];
    let message = places
        .iter()
        .find_map(|place| error.pointer(place)?.as_str())
        .unwrap_or(body)
        .trim();
    message[..message.floor_char_boundary(LONGEST)].to_owned()
}
