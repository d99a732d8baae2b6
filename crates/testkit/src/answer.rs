//! What the scripted model does with a request.

use std::time::Duration;

use serde_json::{Value, json};

/// What the server sends back for one request.
#[derive(Clone, Debug)]
pub enum Answer {
    /// Each call is a tool's name and its arguments as text.
    Reply {
        /// What the model says.
        text: String,
        /// What it calls.
        calls: Vec<(String, String)>,
        /// Whether it runs into the output limit.
        cut_short: bool,
    },
    /// Bytes as they are, a chunk at a time. With `hangs`, the connection then stays open.
    Raw {
        /// The HTTP status.
        status: u16,
        /// The headers, besides the content type.
        headers: Vec<(&'static str, String)>,
        /// The body.
        chunks: Vec<Vec<u8>>,
        /// Whether the connection stays open after it.
        hangs: bool,
    },
    /// The first half of another answer's stream, then `tail`, then the end of the connection.
    Torn {
        /// The answer that is torn.
        whole: Box<Answer>,
        /// What follows its first half.
        tail: String,
    },
    /// A stream that sends this chunk again and again.
    Endless(String),
    /// Another answer, after a wait.
    Late(Duration, Box<Answer>),
}

/// A reply with only text.
pub fn say(text: &str) -> Answer {
    Answer::Reply {
        text: text.into(),
        calls: Vec::new(),
        cut_short: false,
    }
}

/// A reply with one call.
pub fn call(tool: &str, arguments: Value) -> Answer {
    say("").and(tool, arguments)
}

/// A reply that calls `finish`.
pub fn finish(status: &str, summary: &str) -> Answer {
    call("finish", json!({"status": status, "summary": summary}))
}

impl Answer {
    /// Adds a call to a reply. A JSON string stands for arguments that are sent as they are.
    pub fn and(mut self, tool: &str, arguments: Value) -> Self {
        if let Self::Reply { calls, .. } = &mut self {
            calls.push((
                tool.into(),
                arguments
                    .as_str()
                    .map_or_else(|| arguments.to_string(), Into::into),
            ));
        }
        self
    }

    /// Makes a reply run into the output limit.
    pub fn cut_short(mut self) -> Self {
        if let Self::Reply { cut_short, .. } = &mut self {
            *cut_short = true;
        }
        self
    }

    /// An HTTP error, which asks to be retried at once.
    pub fn error(status: u16, body: impl ToString) -> Self {
        Self::Raw {
            status,
            headers: vec![("retry-after", "0".into())],
            chunks: vec![body.to_string().into()],
            hangs: false,
        }
    }

    /// A stream of these events.
    pub fn events(events: &[Value]) -> Self {
        let chunks = events
            .iter()
            .map(|event| format!("data: {event}\n\n").into())
            .collect();
        Self::Raw {
            status: 200,
            headers: Vec::new(),
            chunks,
            hangs: false,
        }
    }

    /// Keeps the connection open after a raw answer.
    pub fn hanging(mut self) -> Self {
        if let Self::Raw { hangs, .. } = &mut self {
            *hangs = true;
        }
        self
    }
}
