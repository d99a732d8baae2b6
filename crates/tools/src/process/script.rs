//! Wraps a test or a check so that its exit status is the truth: a pipe does not hide a failure.

use std::sync::LazyLock;

use coppice_context::{command::runs_tests, errors::pattern};
use coppice_sandbox::quote;
use regex::bytes::Regex;

/// The status of a program that was ended by SIGPIPE, because the next in its pipe stopped reading.
pub const BROKEN_PIPE: i32 = 141;

/// A failure early in a negated pipe would count as success.
static NEGATED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*([({]\s*|(if|while|then|do)\s+)*!\s"));
/// `./tool --bad 2>&1 | grep -q usage` asks only about the output.
static ASKS_ABOUT_OUTPUT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\|\s*([ef]?grep|rg)\s(.*\s)?(-[a-zA-Z]*q[a-zA-Z]*|--quiet)\s"));
static STOPS_READING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\|\s*(head|[ef]?grep|rg|sed|awk)\b|\byes\b"));
/// These may name a test's file without running it.
static ONLY_LOOKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\s*(cat|[ef]?grep|rg|ls|wc|head|tail|sed|awk|find|git|diff|test|\[)\s")
});

/// Readers that take the rest of their input, so that tests run to their end and give their own
/// status.
const PATIENT_READERS: &str = concat!(
    r#"__drain() { __status=0; command "$@" || __status=$?; [ ! -p /dev/stdin ] || cat >/dev/null; return $__status; }; "#,
    r#"head() { __drain head "$@"; }; grep() { __drain grep "$@"; }; "#,
);

/// Which pipes take the status of their last part alone, besides those that ask for that by their
/// form.
#[derive(Clone, Copy, PartialEq)]
pub enum Lenient {
    None,
    /// Those with a reader that stops early, for a second try after a broken pipe. Tests that were
    /// cut off never pass.
    EarlyReaders,
}

/// The parts of a line between `&&`, `||` and `;`.
fn commands(line: &str) -> impl Iterator<Item = &str> {
    line.split("&&")
        .flat_map(|part| part.split("||"))
        .flat_map(|part| part.split([';', '\n']))
}

fn pipes(line: &str) -> impl Iterator<Item = &str> {
    commands(line).filter(|command| command.contains('|'))
}

fn is_negated(command: &str) -> bool {
    NEGATED.is_match(command.as_bytes())
}

fn is_test_run(command: &str) -> bool {
    runs_tests(command) && !ONLY_LOOKS.is_match(command.as_bytes()) && !is_negated(command)
}

/// The script for a check, in which every command must pass.
pub fn of_check(command: &str, lenient: Lenient) -> String {
    if !command.contains(['\n', '|']) {
        return format!("set -e\n{command}");
    }
    let lines = command
        .lines()
        .zip(1..)
        .filter(|(line, _)| last_decides(line, lenient));
    let numbers = lines
        .map(|(_, number)| format!("{number}"))
        .collect::<Vec<_>>()
        .join(" ");
    let readers = if pipes(command).any(is_test_run) {
        PATIENT_READERS
    } else {
        ""
    };
    format!(
        "{readers}script={} last_decides='{numbers}'\n{}",
        quote(command),
        include_str!("check.sh")
    )
}

fn last_decides(line: &str, lenient: Lenient) -> bool {
    let asks_for_it = |pipe: &str| {
        let stops_early =
            lenient == Lenient::EarlyReaders && STOPS_READING.is_match(pipe.as_bytes());
        is_negated(pipe) || ASKS_ABOUT_OUTPUT.is_match(pipe.as_bytes()) || stops_early
    };
    pipes(line).any(asks_for_it) && !pipes(line).any(is_test_run)
}

/// The script for a command of the model's that runs tests.
pub fn of_tests(command: &str) -> String {
    if pipes(command).next().is_none() || pipes(command).any(is_negated) {
        return command.into();
    }
    let readers = if pipes(command).any(is_test_run) {
        PATIENT_READERS
    } else {
        ""
    };
    format!("{readers}(set -o pipefail) 2>/dev/null && set -o pipefail; {command}")
}

/// Whether a command line starts a test runner, and does not expect it to fail.
pub fn expects_tests(command: &str) -> bool {
    commands(command).any(is_test_run)
}
