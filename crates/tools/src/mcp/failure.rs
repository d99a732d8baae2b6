//! Puts rmcp's errors into words for people. Its own name Rust types.

use std::error::Error;

use regex::Regex;
use rmcp::{
    ServiceError,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

pub(super) type Failure = Box<dyn Error + Send + Sync>;
type HttpError = StreamableHttpError<reqwest::Error>;

const LONGEST: usize = 500;

pub(super) fn describe(error: &(dyn Error + 'static)) -> String {
    let text = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => describe_transport(error),
        (Some(ClientInitializeError::ConnectionClosed(_)), _)
        | (_, Some(ServiceError::TransportClosed)) => "it closed the connection".into(),
        _ => with_causes(error),
    };
    // The rest of an address can hold a key.
    let address = Regex::new(r"(https?://)(?:[^/\s]*@)?([^/?\s)]+)[^\s)]*")
        .expect("a valid built-in pattern");
    let text = address.replace_all(&text, "$1$2");
    text[..text.floor_char_boundary(LONGEST)].into()
}

/// Whether an HTTP server answered with a status of 4xx that asks for no sign-in.
pub(super) fn is_refusal(error: &DynamicTransportError) -> bool {
    matches!(
        error.error.downcast_ref(),
        Some(HttpError::UnexpectedServerResponse(_))
    )
}

fn describe_transport(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref() {
        Some(HttpError::Client(cause)) => with_causes(cause),
        Some(HttpError::AuthRequired(_)) => {
            "the user must sign in again, with `agent mcp login`".into()
        }
        Some(HttpError::UnexpectedServerResponse(answer)) => format!("it answered {answer}"),
        _ => with_causes(&*error.error),
    }
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
