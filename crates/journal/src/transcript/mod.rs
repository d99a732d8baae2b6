//! Other agents' logs, read as a stream of [`Item`]s: Chat Completions JSON, Claude Code
//! transcripts, Codex rollouts.

mod chat;
mod claude;
mod codex;
mod history;
mod kinds;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use coppice_context::{Edit, Message, Reply, ResultId, ResultInfo};
use serde::Serialize;
use serde_json::Value;

pub use history::{Entry, History, RecordedResult};

use crate::{At, Error, Result};

/// The most that is held in memory at once: one line, or a file that is one JSON document.
const LARGEST_RECORD: u64 = 128 << 20;

/// Something that a transcript records.
pub enum Item {
    /// What follows belongs to a subagent, or to the main conversation again.
    Thread {
        /// Whether it is a subagent's.
        is_subagent: bool,
    },
    /// When what follows was recorded, in seconds since 1970.
    Time(i64),
    /// Text for the model.
    Message(Message),
    /// Some logs write one reply as several records.
    Reply {
        /// What it said.
        reply: Reply,
        /// Whether this is a further part of the reply before it.
        continues: bool,
    },
    /// Without `info`, they are worked out from the call.
    Result {
        /// The call that it answers.
        call_id: String,
        /// What the model was shown.
        text: String,
        /// Whether the call failed.
        failed: bool,
        /// What kind of result it is, if the log says so.
        info: Option<ResultInfo>,
        /// Only our own runs have ids.
        id: Option<ResultId>,
    },
    /// The tool schemas that each request of the conversation carries.
    Preamble(String),
    /// An edit that no policy would arrive at by itself: a pin, a server's count of tokens, or an
    /// expired cache.
    Edit(Edit),
    /// The agent replaced part of its history with a summary.
    Compaction(Compaction),
    /// A line that is torn, or of a kind that we do not know.
    Skipped {
        /// The line's number, from 1.
        line: usize,
        /// Why it could not be used.
        why: String,
    },
}

/// One time that a model summarized the history. What the log does not say is unknown.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Compaction {
    /// `auto` or `manual`.
    pub trigger: Option<String>,
    /// Whether it happened in a subagent.
    pub subagent: bool,
    /// The size of the context before it.
    pub tokens_before: Option<u64>,
    /// The size after it.
    pub tokens_after: Option<u64>,
    /// How long it took.
    pub duration_ms: Option<u64>,
}

type Sink<'a> = &'a mut dyn FnMut(Item);

/// Whether a file is named as transcripts are. Codex compresses its older rollouts.
pub fn is_transcript_name(path: &Path) -> bool {
    let is_json = |path: &Path| has_extension(path, "json") || has_extension(path, "jsonl");
    is_json(path) || (has_extension(path, "zst") && is_json(&path.with_extension("")))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case(wanted))
}

/// Reads a transcript of any of the formats, and hands each item to `sink`.
pub fn read(path: &Path, sink: Sink) -> Result<()> {
    let file = File::open(path).at(path)?;
    let bytes: Box<dyn Read> = if has_extension(path, "zst") {
        Box::new(zstd::Decoder::new(file).at(path)?)
    } else {
        Box::new(file)
    };
    let file = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    let mut file = BufReader::with_capacity(1 << 16, file);
    let mut buffer = Vec::new();
    let mut claude = claude::Reader::default();
    let mut codex = codex::Reader::default();
    let mut known = 0;
    for line in 1.. {
        buffer.clear();
        if file
            .by_ref()
            .take(LARGEST_RECORD)
            .read_until(b'\n', &mut buffer)
            .at(path)?
            == 0
        {
            break;
        } else if buffer.len() as u64 == LARGEST_RECORD {
            file.skip_until(b'\n').at(path)?;
        }
        let mut parsed = serde_json::from_slice::<Value>(&buffer);
        let opening = buffer.trim_ascii();
        if known == 0
            && parsed.is_err()
            && (opening.starts_with(b"[") || opening.ends_with(b"[") || opening == b"{")
        {
            file.by_ref()
                .take(LARGEST_RECORD)
                .read_to_end(&mut buffer)
                .at(path)?;
            parsed = Ok(serde_json::from_slice(&buffer)
                .map_err(Into::into)
                .at(path)?);
        }
        let time = parsed
            .as_ref()
            .ok()
            .and_then(|it| it["timestamp"].as_str()?.parse().ok());
        if let Some(time) = time.map(jiff::Timestamp::as_second) {
            sink(Item::Time(time));
        }
        let outcome = match parsed {
            _ if buffer.trim_ascii().is_empty() => continue,
            Err(error) if error.is_eof() || !buffer.ends_with(b"\n") => Err("it is cut off".into()),
            Err(_) => Err("it is not JSON".into()),
            Ok(record) if record["payload"].is_object() => codex.read(&record, sink),
            Ok(record) if record["type"].is_string() && record["role"].is_null() => {
                claude.read(&record, sink)
            }
            Ok(record) => chat::read(&record, sink),
        };
        outcome.map_or_else(|why| sink(Item::Skipped { line, why }), |()| known += 1);
    }
    claude
        .pending
        .into_iter()
        .chain(codex.pending)
        .for_each(|compaction| sink(Item::Compaction(compaction)));
    let unknown = "it holds no Chat Completions messages, Claude Code transcript or Codex rollout";
    (known > 0)
        .then_some(())
        .ok_or_else(|| Error::Refused(format!("{}: {unknown}", path.display())))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Content that is a string, or a list of parts.
fn content(value: &Value) -> String {
    let parts = || {
        list(value)
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    };
    value.as_str().map_or_else(parts, Into::into)
}

/// Arguments that are JSON text, or the value itself.
fn arguments(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
