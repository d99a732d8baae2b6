//! The texts of a report. Each is written once, as soon as it is met, and is known by its number.
//! The page unpacks only those that it shows.

use std::{
    collections::HashMap,
    fmt::Write as _,
    fs::File,
    io::{self, Read, Write},
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread::JoinHandle,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use coppice_context::{Call, ResultId};
use coppice_journal::RunFolder;
use coppice_workspace::tree::Digest;
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use serde_json::Value;

use crate::terminal;

/// Texts go into the page in chunks of about this many bytes.
const CHUNK_BYTES: usize = 256 << 10;
/// This many chunks are not compressed, so that `grep` can read a report of the usual size.
const PLAIN_CHUNKS: usize = 16;
/// The most that is taken of one stored output.
const LONGEST_OUTPUT: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    User,
    Assistant,
    Result,
    Diff,
}

type Chunk = Vec<(Speaker, String)>;

pub struct Texts {
    numbers: HashMap<(Speaker, Digest), usize>,
    chunk: Chunk,
    bytes: usize,
    writer: Option<(SyncSender<Chunk>, JoinHandle<io::Result<()>>)>,
}

impl Texts {
    pub fn write_to(page: File) -> Self {
        let (sender, chunks) = sync_channel(8);
        let writer = std::thread::spawn(move || write_chunks(chunks, page));
        Self {
            numbers: HashMap::new(),
            chunk: Vec::new(),
            bytes: 0,
            writer: Some((sender, writer)),
        }
    }

    pub fn number(&mut self, speaker: Speaker, text: &str) -> usize {
        let next = self.numbers.len();
        let key = (speaker, Digest::of(text.as_bytes()));
        let number = *self.numbers.entry(key).or_insert(next);
        if number == next {
            self.chunk.push((speaker, text.into()));
            self.bytes += text.len();
            if self.bytes >= CHUNK_BYTES {
                self.flush();
            }
        }
        number
    }

    pub fn number_of_reply(&mut self, text: &str, calls: &[Call]) -> usize {
        let words = (!text.is_empty()).then(|| text.to_owned());
        let parts = Vec::from_iter(words.into_iter().chain(calls.iter().map(readable_call)));
        self.number(Speaker::Assistant, &parts.join("\n\n"))
    }

    fn flush(&mut self) {
        self.bytes = 0;
        if let Some((sender, _)) = &self.writer {
            // If the writer has failed, `finish` says why.
            sender.send(std::mem::take(&mut self.chunk)).ok();
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush();
        let Some((sender, writer)) = self.writer.take() else {
            return Ok(());
        };
        drop(sender);
        writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn write_chunks(chunks: Receiver<Chunk>, mut page: File) -> io::Result<()> {
    let mut first = 0;
    for (at, mut chunk) in chunks.into_iter().enumerate() {
        for (_, text) in &mut chunk {
            *text = legible(text);
        }
        let (kind, content) = if at < PLAIN_CHUNKS {
            ("json", json_for_html(&chunk)?)
        } else {
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(&serde_json::to_vec(&chunk)?)?;
            ("gzip", BASE64_STANDARD.encode(packed.finish()?))
        };
        writeln!(
            page,
            "<script type=\"application/{kind}\" data-first=\"{first}\">{content}</script>"
        )?;
        first += chunk.len();
    }
    Ok(())
}

/// Without colour codes, and with nothing that could reorder the text around it.
pub fn legible(text: &str) -> String {
    // A code that never ends takes only its own line with it.
    let lines = text
        .split('\n')
        .map(|line| String::from_iter(anstream::adapter::strip_str(line)));
    terminal::harmless(&Vec::from_iter(lines).join("\n")).into_owned()
}

/// Inside a script element, only `<` can start anything that HTML acts on.
pub fn json_for_html(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', "\\u003c"))
}

/// The tool's name, and then each argument on a line of its own.
fn readable_call(call: &Call) -> String {
    let Ok(Value::Object(arguments)) = serde_json::from_str(&call.arguments) else {
        return format!("{} {}", call.name, call.arguments);
    };
    let mut text = call.name.clone();
    for (name, value) in arguments {
        let value = match value {
            Value::String(text) => text,
            other => format!("{other:#}"),
        };
        let gap = if value.contains('\n') { "\n" } else { " " };
        let value = format!("{gap}{value}").replace('\n', "\n    ");
        write!(text, "\n  {name}:{value}").ok();
    }
    text
}

/// What the run's folder holds of a result, which may be more than the model was shown.
pub fn stored_output(folder: &RunFolder, id: ResultId) -> Option<String> {
    let file = File::open(folder.stored(&id.to_string())?).ok()?;
    let size = file.metadata().ok()?.len();
    let mut bytes = Vec::new();
    file.take(LONGEST_OUTPUT).read_to_end(&mut bytes).ok()?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if size > LONGEST_OUTPUT {
        text += &format!("\n[the rest is in outputs/{id}.txt in the run's folder]");
    }
    Some(text)
}
