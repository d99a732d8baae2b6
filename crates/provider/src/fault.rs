//! Sorts what servers answer into the few kinds that call for different handling.

use std::{sync::LazyLock, time::Duration};

use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

use crate::retry_after;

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
    /// The request may work if it is sent again later.
    Passing {
        /// How long the server asks to be left alone.
        retry_after: Option<Duration>,
    },
    /// Such faults have outlasted the patience, or will.
    Unavailable {
        /// How long the server asks to be left alone.
        retry_after: Option<Duration>,
    },
    /// The stream stays open, and brings nothing but keep-alives.
    Idle,
    /// A stream failed with a code that we do not know, so it may be for good.
    Unclear,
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
    Image {
        /// The response's status, which decides if the request held no picture.
        status: u16,
    },
    /// The server takes no tools with this model, or as it was started.
    NoTools,
    /// The provider needs a key, and none was found. Nothing was sent.
    NoKey,
    /// A bad key, an empty account, or a request that will never be accepted.
    Final,
}

impl FaultKind {
    /// Whether the provider is at fault, and not the request or the account.
    pub fn is_outage(self) -> bool {
        matches!(
            self,
            Self::Passing { .. }
                | Self::Unavailable { .. }
                | Self::Idle
                | Self::Unclear
                | Self::Unreachable
        )
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

const CODE_PLACES: [&str; 6] = [
    "/error/code",
    "/error/type",
    "/error/error_code",
    "/error/details/error_code",
    "/code",
    "/type",
];
const MESSAGE_PLACES: [&str; 4] = ["/error/message", "/message", "/error", "/detail"];

/// Codes of an empty account, or of a request that policy forbids. Some come with status 429.
const FINAL_CODES: [&str; 13] = [
    // Z.ai's empty account.
    "1113",
    "billing_error",
    "billing_hard_limit_reached",
    "bio_policy",
    "content_filter",
    "content_policy_violation",
    "cyber_policy",
    "data_residency_mismatch",
    "enforced_spend_limit_reached",
    "exceeded_current_quota_error",
    "insufficient_quota",
    "invalid_prompt",
    "misalignment_policy_violation",
];
const OVERFLOW_CODES: [&str; 2] = ["context_length_exceeded", "exceed_context_size_error"];
/// In a stream there is no status, so these codes stand for one.
const STATUS_OF_CODES: [(&str, u16); 19] = [
    ("invalid_request_error", 400),
    ("invalid_request", 400),
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("slow_down", 429),
    ("too_many_requests", 429),
    ("usage_limit_reached", 429),
    ("api_error", 500),
    ("server_error", 500),
    ("internal_error", 500),
    ("internal_server_error", 500),
    ("service_unavailable_error", 503),
    ("server_is_overloaded", 503),
    ("timeout_error", 504),
    ("overloaded_error", 529),
];

// The patterns are for what providers have no code for, and for codes that a gateway quotes in its
// message. Each leads to a smaller request.
static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "(?i)context_length_exceeded|maximum context length|prompt is too long|",
        "exceed context limit|exceeds the context window|input token count.*exceeds the maximum|",
        "exceeded model token limit|longer than the context length|no user query found|too large for model with|",
        "context_window_exceeded|greater than the context length"
    ))
});
/// One request is more than the account may send in a minute, so no wait would help.
static OVER_THE_RATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"Request too large for .*Limit \d+, Requested \d+"));
static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:"n_ctx":\s*|context length is |tokens > |tokens allowed \(|token limit: |model with |: Limit )(\d+)"#,
    )
});
static COUNTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:"n_prompt_tokens":\s*|resulted in |[Rr]equested(?: about|:)? |too long: |token count \(|contains )(\d+)"#,
    )
});
static BAD_REASONING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "(?i)bound to a different conversation|invalid_encrypted_content|corrupted thought signature|",
        "invalid .?signature.? in .?thinking|required following item|not persisted"
    ))
});
/// Not as part of a file's path.
static BAD_IMAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(^|[^/])\bimages?(\b|_)|\bvision\b|multimodal"));
/// Ollama's, vLLM's and llama.cpp's words.
static NO_TOOLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern("does not support tools|--enable-auto-tool-choice|tools param requires --jinja")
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
        let text = event.to_string();
        let error = ErrorBody::new(&text);
        let code = &event["error"]["code"];
        let status = code
            .to_string()
            .trim_matches('"')
            .parse()
            .ok()
            .filter(|code| (400..600).contains(code))
            .or_else(|| error.implied_status());
        let kind = match error.kind(status.unwrap_or(500), None) {
            FaultKind::Passing { .. } if status.is_none() && !error.codes.is_empty() => {
                FaultKind::Unclear
            }
            kind => kind,
        };
        Self {
            kind,
            message: format!("error in the stream: {}", error.explanation()),
        }
    }

    pub(crate) fn from_response(status: u16, body: &str, retry_after: Option<Duration>) -> Self {
        let error = ErrorBody::new(body);
        Self {
            kind: error.kind(status, retry_after),
            message: format!("HTTP {status}: {}", error.explanation()),
        }
    }

    /// Reclassifies this fault for a request that is known to hold no picture.
    pub(crate) fn without_image(mut self) -> Self {
        if let FaultKind::Image { status } = self.kind {
            self.kind = by_status(status, None);
        }
        self
    }
}

fn by_status(status: u16, retry_after: Option<Duration>) -> FaultKind {
    match status {
        408 | 409 | 429 | 500 | 502.. => FaultKind::Passing { retry_after },
        413 => FaultKind::TooManyBytes,
        _ => FaultKind::Final,
    }
}

/// An error's body, of any shape.
struct ErrorBody<'a> {
    text: &'a str,
    /// What it says for people, if it is JSON.
    message: Option<String>,
    codes: Vec<String>,
    retry_after: Option<Duration>,
}

impl<'a> ErrorBody<'a> {
    fn new(text: &'a str) -> Self {
        let parsed: Value = serde_json::from_str(text).unwrap_or_default();
        let error = parsed.get(0).unwrap_or(&parsed);
        let at = |place: &str| error.pointer(place)?.as_str();
        let mut codes: Vec<String> = CODE_PLACES
            .into_iter()
            .filter_map(at)
            .filter(|code| *code != "error")
            .map(Into::into)
            .collect();
        // OpenRouter quotes the body that it got from upstream.
        let upstream = at("/error/metadata/raw");
        codes.extend(upstream.iter().flat_map(|raw| ErrorBody::new(raw).codes));
        let message = upstream.or_else(|| MESSAGE_PLACES.into_iter().find_map(at));
        Self {
            text,
            message: message.map(Into::into),
            codes,
            retry_after: retry_after::in_body(error, Timestamp::now()),
        }
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    fn implied_status(&self) -> Option<u16> {
        let known = STATUS_OF_CODES
            .iter()
            .find(|(code, _)| self.has_code(&[code]));
        known.map(|(_, status)| *status)
    }

    fn kind(&self, status: u16, retry_after: Option<Duration>) -> FaultKind {
        self.kind_by_code(status)
            .or_else(|| self.kind_by_words(status))
            .unwrap_or_else(|| by_status(status, retry_after.max(self.retry_after)))
    }

    fn kind_by_code(&self, status: u16) -> Option<FaultKind> {
        // A gateway such as LiteLLM has a code of its own, and quotes the provider's.
        let is_quoted = |code: &&str| code.contains('_') && self.message().contains(code);
        if self.has_code(&FINAL_CODES) || (status == 429 && FINAL_CODES.iter().any(is_quoted)) {
            Some(FaultKind::Final)
        } else if self.has_code(&OVERFLOW_CODES) {
            Some(self.overflow())
        } else if self.has_code(&["request_too_large"]) {
            Some(FaultKind::TooManyBytes)
        } else if self.has_code(&["invalid_encrypted_content"]) {
            Some(FaultKind::Reasoning)
        } else {
            // OpenAI has some twenty, such as `invalid_base64_image` and `image_too_large`.
            let is_of_image = self.codes.iter().any(|code| code.contains("image"));
            is_of_image.then_some(FaultKind::Image { status })
        }
    }

    fn kind_by_words(&self, status: u16) -> Option<FaultKind> {
        let message = self.message();
        // A gateway's page has icons, and knows nothing of the request.
        let is_page = message.starts_with('<');
        match status {
            413 | 429 if OVER_THE_RATE.is_match(message) => Some(self.overflow()),
            401 | 403 | 429 => None,
            _ if OVERFLOW.is_match(self.text) => Some(self.overflow()),
            400 | 500 if NO_TOOLS.is_match(self.text) => Some(FaultKind::NoTools),
            400..500 if BAD_REASONING.is_match(self.text) => Some(FaultKind::Reasoning),
            400 | 404 | 415 | 422 | 500 if !is_page && BAD_IMAGE.is_match(message) => {
                Some(FaultKind::Image { status })
            }
            _ => None,
        }
    }

    fn overflow(&self) -> FaultKind {
        let figure = |pattern: &Regex| pattern.captures(self.text)?[1].parse().ok();
        FaultKind::Overflow {
            counted: figure(&COUNTED),
            // A limit too small for any real model is a misprint.
            limit: figure(&LIMIT).filter(|limit| *limit >= 512),
        }
    }

    fn message(&self) -> &str {
        self.message.as_deref().unwrap_or(self.text).trim()
    }

    fn explanation(&self) -> &str {
        const LONGEST: usize = 600;
        let message = self.message();
        &message[..message.floor_char_boundary(LONGEST)]
    }
}
