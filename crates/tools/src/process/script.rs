//! Wraps a test or a check so that its exit status is the truth: a pipe does not hide a failure.

use std::sync::LazyLock;

use coppice_context::{command::runs_tests, errors::pattern};
use regex::bytes::Regex;

use crate::git::quote;

/// The status of a program that was ended by SIGPIPE, because the next in its pipe stopped reading.
pub const BROKEN_PIPE: i32 = 141;

/// A failure early in a negated pipe would count as success.
static NEGATED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[;&|({]|\b(if|while|then|do))\s*!\s"));
/// `./tool --bad 2>&1 | grep usage` asks only about the output.
static ENDS_IN_GREP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|\s*([ef]?grep|rg)\s([^|]|\\\|)*(\|\|.*)?$"));
/// With this flag grep only filters.
static INVERTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s(-[a-zA-Z]*v[a-zA-Z]*|--invert-match)\s"));
static STOPS_READING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|\s*(head|[ef]?grep|rg|sed|awk)\b|\byes\b"));

/// Which pipes take the status of their last part alone, besides those that ask for that by their form.
#[derive(Clone, Copy, PartialEq)]
pub enum Lenient {
    None,
    /// Those with a reader that stops early, for a second try after a broken pipe. Tests that were cut off never pass.
    EarlyReaders,
}

/// The script for a check, in which every command must pass.
pub fn of_check(command: &str, lenient: Lenient) -> String {
    if !command.contains(['\n', '|']) {
        return format!("set -e\n{command}");
    }
    let lines = command.lines().zip(1..).filter(|(line, _)| last_decides(line, lenient));
    let numbers: Vec<String> = lines.map(|(_, number)| format!("{number}")).collect();
    format!("script={} last_decides='{}'\n{}", quote(command), numbers.join(" "), include_str!("check.sh"))
}

fn last_decides(line: &str, lenient: Lenient) -> bool {
    let bytes = line.as_bytes();
    let asks_about_output = ENDS_IN_GREP.find(bytes).is_some_and(|grep| !INVERTS.is_match(grep.as_bytes()));
    let stops_early = lenient == Lenient::EarlyReaders && STOPS_READING.is_match(bytes);
    NEGATED.is_match(bytes) || (!runs_tests(line) && (asks_about_output || stops_early))
}

/// The script for a command of the model's that runs tests.
pub fn of_tests(command: &str) -> String {
    match command.contains('|') && !NEGATED.is_match(command.as_bytes()) {
        true => format!("(set -o pipefail) 2>/dev/null && set -o pipefail; {command}"),
        false => command.into(),
    }
}

/// Whether a check is there to see tests pass, so that it fails if none ran.
pub fn expects_tests(command: &str) -> bool {
    command.lines().any(|line| runs_tests(line) && !NEGATED.is_match(line.as_bytes()) && !line.contains("||"))
}
