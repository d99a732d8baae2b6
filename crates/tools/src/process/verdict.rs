//! Reads a test run's output. It drops only what it knows to be noise, so an unknown runner loses nothing.

use std::sync::LazyLock;

use coppice_context::command::reports_failed_tests;
use regex::Regex;

use super::Ending;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)\.\.\. (ok|ignored)$| (PASSED|SKIPPED)( +\[ *[0-9]+%\])?$|^([!-~]+\.py )?[.s]+ *(\[ *[0-9]+%\])?$|",
        r"^\s*(ok\s|PASS\b|--- (PASS|SKIP)|=== (RUN|PAUSE|CONT)|(?u:✓|✔)|Compiling |Download|",
        r"Finished |running [0-9]+ test)|",
        r"^test result: ok\.|\[no test files\]$"
    ))
});
static PASSED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)\b([0-9]+) (?:passed|passing)\b|^(?:#|ℹ) pass ([0-9]+)$|^Ran ([0-9]+) tests? in"));
static FOUND_NONE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)no tests? (ran|found|were found|files|to run)|=+ [0-9]+ (skipped|deselected)[^=]* in |",
        r"^[0-9]+ skipped in "
    ))
});
static GO_PACKAGE_PASSED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^ok\s+\S+\s+\S+(\s+coverage:.*)?$"));
/// Jest and Vitest count files as well as tests.
static COUNTS_FILES: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(Test Suites|Test Files|Snapshots)"));

pub struct Verdict {
    pub passed: bool,
    pub headline: String,
}

pub fn judge(output: &str, ending: Ending) -> Verdict {
    let counts = output.lines().filter(|line| !COUNTS_FILES.is_match(line)).filter_map(|line| PASSED.captures(line));
    let counts = counts.filter_map(|found| found.iter().skip(1).flatten().next()?.as_str().parse::<usize>().ok());
    let passed = counts.reduce(usize::saturating_add);
    let ran_none =
        passed.map_or(FOUND_NONE.is_match(output) && !GO_PACKAGE_PASSED.is_match(output), |count| count == 0);
    let failures = reports_failed_tests(output);
    let (passed, headline) = match (ending, passed) {
        (Ending::Exit(0 | 5), _) if ran_none && !failures => (false, "NO TESTS RAN, which is not a pass".into()),
        (Ending::Exit(0), _) if failures => (false, "FAILED by its output, in spite of exit 0".into()),
        (Ending::Exit(0), Some(count)) => (true, format!("PASSED: {count} test{}", if count == 1 { "" } else { "s" })),
        (Ending::Exit(0), None) => (true, "PASSED: exit 0, with no count of tests".into()),
        (ending, _) => (false, format!("FAILED with {ending}")),
    };
    Verdict { passed, headline }
}

/// The output without the lines about what passed.
pub fn without_noise(output: &str) -> String {
    output
        .split_inclusive('\n')
        .filter(|line| !NOISE.is_match(line.trim_end()))
        .collect::<String>()
        .trim_matches('\n')
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_tests_are_not_a_pass() {
        for (output, code, headline) in [
            ("test result: ok. 0 passed; 0 failed\ntest result: ok. 2 passed; 0 failed", 0, "PASSED: 2 tests"),
            ("test result: ok. 0 passed; 0 failed; 4 filtered out", 0, "NO TESTS"),
            ("==== no tests ran in 0.01s ====", 5, "NO TESTS"),
            ("==== 3 skipped in 0.01s ====", 0, "NO TESTS"),
            ("?   \tx/a\t[no test files]\nok  \tx/b\t0.002s", 0, "PASSED: exit 0"),
            ("ok  \tx/b\t0.002s [no tests to run]", 0, "NO TESTS"),
            ("# tests 0\n# pass 0\n# fail 0", 0, "NO TESTS"),
            ("Test Suites: 2 passed, 2 total\nTests: 7 passed, 7 total", 0, "PASSED: 7 tests"),
            ("1 failed, 3 passed", 0, "FAILED by its output"),
            ("Ran 0 tests in 0.000s\n\nOK", 0, "NO TESTS"),
        ] {
            assert!(judge(output, Ending::Exit(code)).headline.starts_with(headline), "{output}");
        }
    }
}
