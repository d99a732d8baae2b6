//! Finds the lines of a program's output that report a failure.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

/// Compiles a built-in pattern for a program's output: bytes, ASCII classes, and anchors at each
/// line.
pub fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source)
        .unicode(false)
        .multi_line(true)
        .build()
        .expect("a valid built-in pattern")
}

/// Plain words only, so that output can be searched as fast as a pipe delivers it.
static ALARM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "rror|ERROR|ERR!|FAIL|Fail|fail|panic|PANIC|xception|Traceback|atal|FATAL|ssertion|not ok |",
        "egmentation|undefined ref|Aborted|denied|imed out|✗|✕|✖|×"
    ))
});

/// Lines that hold one of those words and still report no failure.
static CALM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\.\.\. (ok|ignored)\b|\bPASS(ED)?\b|^\s*(ok\b|✓|✔|=== RUN|# Subtest|Compiling |Checking |Download)|",
        r"result: ok\.|(^|[^\d])0 (errors?|fail)[^1-9]*$|\bfail 0\b"
    ))
});

/// The word stands alone or ends a type's name, as opposed to being part of some identifier or
/// path.
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(^|[^\w/.-])((?i:errors?|fail(s|ed|ures?|ing)?|panic(ked)?|fatal|exception|traceback|assertion|",
        r"segmentation|aborted|denied|timed out)|not ok|undefined reference)([^\w/.-]|[.-](\s|$)|$)|",
        r"\w(Error|Exception)\b|ERR!|✗|✕|✖|×"
    ))
});

/// The byte ranges of the lines in `text` that report a failure, without their line feeds.
pub fn error_lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let word = ALARM.find(text.get(from..)?)?.start() + from;
            let start = memchr::memrchr(b'\n', &text[..word]).map_or(0, |at| at + 1);
            let end = memchr::memchr(b'\n', &text[word..]).map_or(text.len(), |at| word + at);
            from = end + 1;
            if PLAIN.is_match(&text[start..end]) && !CALM.is_match(&text[start..end]) {
                return Some(start..end);
            }
        }
    })
}

/// The first line of `text` that reports a failure, preferring one that goes on to give a reason.
pub fn first_error(text: &str) -> Option<&str> {
    let lines = || error_lines(text.as_bytes()).map(|range| text[range].trim());
    lines()
        .take(50)
        .find(|line| line.contains(": "))
        .or_else(|| lines().next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_failures_from_noise() {
        for (line, expected) in [
            ("error[E0308]: mismatched types", true),
            ("thread 'a' panicked at src/lib.rs:3:5:", true),
            ("E   AssertionError: assert 1 == 2", true),
            ("--- FAIL: TestAdd (0.00s)", true),
            ("not ok 3 - adds", true),
            ("test result: FAILED. 10 passed; 10 failed", true),
            ("The build failed.", true),
            ("test parse::error_is_reported ... ok", false),
            ("test result: ok. 3 passed; 0 failed; 0 ignored", false),
            ("   Compiling thiserror v2.0.0", false),
            ("src/error.rs", false),
        ] {
            assert_eq!(first_error(line).is_some(), expected, "{line}");
        }
    }
}
