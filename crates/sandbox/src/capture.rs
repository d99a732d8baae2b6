//! Holds any amount of output in bounded memory: its head, its tail, and the errors in between.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use coppice_context::errors::error_lines;
use regex::Regex;

use crate::{Refused, lock};

const HEAD: usize = 4 << 20;
const TAIL: usize = 512 << 10;
const ERRORS: usize = 256 << 10;
const LONGEST_ERROR: usize = 2_000;
/// A failure's reason often follows the line that announces it.
const LINES_AFTER_ERROR: usize = 3;

static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\(B)?")
        .expect("a valid built-in pattern")
});

/// A command's output, of which the middle is dropped once there is too much.
#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    errors: Vec<u8>,
    tail: Vec<u8>,
    dropped: usize,
    /// What the sandbox refused meanwhile.
    pub refusals: Vec<Refused>,
    /// The ports that a background command has opened, and whether the user can reach each.
    pub served: Vec<(u16, bool)>,
}

/// The output of a running command, which someone else can take at any time.
#[derive(Clone, Default)]
pub struct SharedCapture(Arc<Mutex<Capture>>);

impl SharedCapture {
    /// Returns how many bytes have come since it was last taken.
    pub fn push(&self, bytes: &[u8]) -> usize {
        let mut capture = self.lock();
        capture.push(bytes);
        capture.total()
    }

    /// Hands over what has been captured, and starts again from nothing.
    pub fn take(&self) -> Capture {
        std::mem::take(&mut self.lock())
    }

    /// The last whole lines so far, within this many bytes. Half a line may be half a secret.
    pub fn last_lines(&self, bytes: usize) -> String {
        let tail = &self.lock().tail;
        let end = memchr::memrchr2(b'\n', b'\r', tail).map_or(0, |at| at + 1);
        let start = end.checked_sub(bytes).map_or(0, |earliest| {
            earliest + memchr::memchr2(b'\n', b'\r', &tail[earliest..end]).unwrap_or(bytes)
        });
        let mut recent = Capture::default();
        recent.push(&tail[start..end]);
        recent.into_text()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Capture> {
        lock(&self.0)
    }
}

impl Capture {
    #[cfg(target_os = "linux")]
    pub(crate) fn refuse(&mut self, refused: Refused) {
        const MOST_REFUSALS: usize = 50;
        if self.refusals.len() < MOST_REFUSALS && !self.refusals.contains(&refused) {
            self.refusals.push(refused);
        }
    }

    /// Adds more output.
    pub fn push(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        if self.head.is_empty() && self.tail.len() > HEAD + TAIL {
            self.head = self.tail.drain(..boundary(&self.tail, HEAD)).collect();
        } else if !self.head.is_empty() && self.tail.len() > 2 * TAIL {
            let middle = &self.tail[..boundary(&self.tail, self.tail.len() - TAIL)];
            let mut kept_to = 0;
            for line in error_lines(middle) {
                if self.errors.len() >= ERRORS {
                    break;
                }
                let end = memchr::memchr_iter(b'\n', &middle[line.end..])
                    .nth(LINES_AFTER_ERROR)
                    .map_or(middle.len(), |at| line.end + at);
                let wanted = &middle[line.start.max(kept_to).min(end)..end];
                self.errors.extend(
                    wanted[..boundary(wanted, LONGEST_ERROR)]
                        .trim_ascii_end()
                        .iter()
                        .chain(b"\n"),
                );
                kept_to = end + 1;
            }
            self.dropped += middle.len();
            self.tail.drain(..middle.len());
        }
    }

    /// How many bytes have been added, kept or not.
    pub fn total(&self) -> usize {
        self.head.len() + self.dropped + self.tail.len()
    }

    /// What was kept, with a mark wherever something was dropped.
    pub fn into_bytes(mut self) -> Vec<u8> {
        if self.dropped > 0 {
            self.head.extend(
                format!(
                    "\n[cut: {} bytes were not kept, except for error lines]\n",
                    self.dropped
                )
                .bytes(),
            );
        }
        if self.head.is_empty() {
            return self.tail;
        }
        self.head.reserve_exact(self.errors.len() + self.tail.len());
        self.head.extend(self.errors.into_iter().chain(self.tail));
        self.head
    }

    /// The output without colour codes, and with a line for each state of a progress bar.
    pub fn into_text(self) -> String {
        into_lines(self.into_drawn_text()).0
    }

    /// The output without colour codes. A carriage return that ends no line is still there.
    pub fn into_drawn_text(self) -> String {
        let text = String::from_utf8(self.into_bytes())
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let text = without_escapes(text);
        if text.contains('\r') {
            text.replace("\r\n", "\n")
        } else {
            text
        }
    }
}

/// Gives each state of a redrawn line a line of its own. Also returns the numbers, from 0, of those
/// that were drawn over.
pub fn into_lines(text: String) -> (String, Vec<usize>) {
    if !text.contains('\r') {
        return (text, Vec::new());
    }
    let ends = memchr::memchr2_iter(b'\r', b'\n', text.as_bytes()).enumerate();
    let is_redrawn = |at: usize| {
        let next = text.as_bytes().get(at + 1);
        text.as_bytes()[at] == b'\r' && next.is_some_and(|it| *it != b'\n')
    };
    let redrawn = ends
        .filter(|(_, at)| is_redrawn(*at))
        .map(|(line, _)| line)
        .collect();
    (text.replace('\r', "\n"), redrawn)
}

/// The text without colour codes and their kin.
pub fn without_escapes(text: String) -> String {
    if text.contains('\x1b') {
        ESCAPES.replace_all(&text, "").into()
    } else {
        text
    }
}

/// A place at or before `at` that splits no line, or failing that no word: half a secret could not
/// be masked.
fn boundary(bytes: &[u8], at: usize) -> usize {
    let Some(before) = bytes.get(..at) else {
        return bytes.len();
    };
    let near = at / 2;
    let split = memchr::memrchr(b'\n', &before[near..])
        .or_else(|| memchr::memrchr3(b' ', b'"', b',', &before[near..]));
    split.map_or(at, |found| near + found + 1)
}
