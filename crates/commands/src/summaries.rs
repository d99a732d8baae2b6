//! Finds a test runner's own summary in its output.

use std::sync::LazyLock;

use coppice_context::errors::pattern;
use regex::bytes::Regex;

/// The shapes of a runner's own lines. A test's name can hold any words, so none of them matches
/// inside a sentence.
static REPORTS_FAILED_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^[= \t]*(Tests?( Suites| Files)?:? +)?(\d+ \w+(, | \| ))*[1-9]\d* (failed|failing)( *$|, | \| | in \d| \(\d)|",
        r"^test result: FAILED|^[ \t]*(--- )?FAIL(ED)?\b|^not ok |^(#|ℹ) fail [1-9]"
    ))
});

/// Whether `output` holds a test runner's word that something failed. A pipe can hide that from the
/// exit code.
pub fn reports_failed_tests(output: &str) -> bool {
    REPORTS_FAILED_TESTS.is_match(output.as_bytes())
}

/// The last words of a test run's output that say how many passed.
pub fn pass_summary(text: &str) -> Option<&str> {
    static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\b[1-9]\d* (passed|passing)\b|^PASSED: [^(\n]*\w|^Ran \d+ tests?|^(#|ℹ) pass \d+")
    });
    let found = SUMMARY.find_iter(text.as_bytes()).last()?;
    Some(&text[found.range()])
}
