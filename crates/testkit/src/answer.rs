//! What the scripted model does with a request.

use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub enum Answer {
    /// Each call is a tool's name and its arguments as text.
    Reply {
        text: String,
        calls: Vec<(String, String)>,
        cut_short: bool,
    },
    /// Bytes as they are, a chunk at a time. With `hangs`, the connection then stays open.
    Raw {
        status: u16,
        headers: Vec<(&'static str, String)>,
        chunks: Vec<Vec<u8>>,
        hangs: bool,
    },
    /// The first half of another answer's stream, then `tail`, then the end of the connection.
    Torn {
        whole: Box<Answer>,
        tail: String,
    },
    /// A stream that sends this chunk again and again.
    Endless(String),
    Late(Duration, Box<Answer>),
}

pub fn say(text: &str) -> Answer {
    Answer::Reply {
        text: text.into(),
        calls: Vec::new(),
        cut_short: false,
    }
}

pub fn call(tool: &str, arguments: Value) -> Answer {
    say("").and(tool, arguments)
}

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

    pub fn cut_short(mut self) -> Self {
        if let Self::Reply { cut_short, .. } = &mut self {
            *cut_short = true;
        }
        self
    }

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

    pub fn hanging(mut self) -> Self {
        if let Self::Raw { hangs, .. } = &mut self {
            *hangs = true;
        }
        self
    }
}
