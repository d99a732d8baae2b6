//! Reads a test run's output. It drops only what it knows to be noise, so an unknown runner loses
//! nothing.

use std::sync::LazyLock;

use coppice_commands::reports_failed_tests;
use coppice_sandbox::ExitReason;
use regex::Regex;

use super::script::BROKEN_PIPE;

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
/// Summaries that say how many tests ran or passed. Each is a whole line, since a test's name can
/// hold any words.
static COUNTED: LazyLock<Regex> = LazyLock::new(|| {
    let summaries = [
        // cargo
        r"test result: \w+\. ([0-9]+) passed; .*",
        // pytest
        r"[= ]*(?:[0-9]+ \w+, )*([0-9]+) passed(?:, [0-9]+ \w+)*(?: in [0-9].*)?",
        // nextest
        r" *Summary \[.*\] +[0-9/]+ tests? run: ([0-9]+) passed.*",
        // Jest and Vitest
        r" *Tests:? +(?:[0-9]+ \w+(?:, | \| ))*([0-9]+) passed.*",
        // Mocha
        r" *([0-9]+) passing(?: \(.*\))?",
        // RSpec
        r"([0-9]+) examples?, [0-9]+ failures?.*",
        // Node
        r"(?:#|ℹ) pass ([0-9]+)",
    ];
    pattern(&format!("(?m)^(?:{})$", summaries.join("|")))
});
static UNITTEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^Ran ([0-9]+) tests? in [0-9.]+s$(?:\s+OK \(skipped=([0-9]+))?")
});
static TAP_PLAN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^1\.\.[0-9]+(?: +#.*)?$"));
static TAP_SKIP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)# *skip"));
/// Summaries that say that no test ran, without a count.
static FOUND_NONE: LazyLock<Regex> = LazyLock::new(|| {
    let summaries = [
        // pytest
        r"[= ]*(?:no tests ran|[0-9]+ (?:skipped|deselected)(?:, [0-9]+ (?:skipped|deselected|warnings?))*) in [0-9].*",
        // Jest, Vitest and CTest
        r"No test(?:s| files) found, exiting with code [0-9]|No tests were found!!!",
        r" *Tests:? +[0-9]+ skipped(?:, [0-9]+ total| \([0-9]+\))",
        // Go
        r"(?:ok|\?)\s+\S+\s.*\[no test(?:s to run| files)\]",
    ];
    pattern(&format!("(?m)^(?:{})$", summaries.join("|")))
});
static GO_PACKAGE_PASSED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^ok\s+\S+\s+(\(cached\)|[0-9.]+s)(\s+coverage:[^\[\n]*)?$"));

pub struct Verdict {
    pub passed: bool,
    pub headline: String,
}

impl Verdict {
    /// For a command that need not run any tests.
    pub fn by_exit(ending: ExitReason) -> Self {
        let passed = ending == ExitReason::Exit(0);
        let hint = if ending == ExitReason::Exit(BROKEN_PIPE) {
            ": a pipe cut it off before its end"
        } else {
            ""
        };
        Self {
            passed,
            headline: format!(
                "{} with {ending}{hint}",
                if passed { "PASSED" } else { "FAILED" }
            ),
        }
    }
}

/// The exit status decides. The runner's summary can add only that no test ran, which many runners
/// take for success.
pub fn judge(output: &str, ending: ExitReason) -> Verdict {
    /// pytest and unittest exit with this when they find nothing.
    const NO_TESTS: i32 = 5;
    let mut verdict = match (ending, tests_passed(output)) {
        (ExitReason::Exit(0 | NO_TESTS), Some(0)) => {
            return Verdict {
                passed: false,
                headline: "NO TESTS RAN, which is not a pass".into(),
            };
        }
        (ExitReason::Exit(0), Some(1)) => Verdict {
            passed: true,
            headline: "PASSED: 1 test".into(),
        },
        (ExitReason::Exit(0), Some(count)) => Verdict {
            passed: true,
            headline: format!("PASSED: {count} tests"),
        },
        (ExitReason::Exit(0), None) => Verdict {
            passed: true,
            headline: "PASSED: exit 0, with no count of tests".into(),
        },
        _ => return Verdict::by_exit(ending),
    };
    if reports_failed_tests(output) {
        verdict.headline += ", by its exit status, though its output seems to report a failure";
    }
    verdict
}

/// How a command ended, for the person. Only a run of tests is searched for their count.
pub fn in_brief(output: &str, ending: ExitReason, is_test_run: bool) -> String {
    let passed = is_test_run.then(|| tests_passed(output)).flatten();
    match (passed, ending) {
        (Some(0), ExitReason::Exit(0)) => "no tests ran".into(),
        (Some(count), ExitReason::Exit(0)) if !reports_failed_tests(output) => {
            format!("{count} passed")
        }
        _ => ending.to_string(),
    }
}

/// How many tests passed, over all the summaries in the output, if it has any that say.
fn tests_passed(output: &str) -> Option<usize> {
    let number = |found: Option<regex::Match>| {
        found.and_then(|digits| digits.as_str().parse::<usize>().ok())
    };
    let counted = COUNTED
        .captures_iter(output)
        .filter_map(|found| number(found.iter().skip(1).flatten().next()));
    let unittest = UNITTEST.captures_iter(output).filter_map(|found| {
        let skipped = number(found.get(2)).unwrap_or(0);
        Some(number(found.get(1))?.saturating_sub(skipped))
    });
    let total = counted
        .chain(unittest)
        .reduce(usize::saturating_add)
        .or_else(|| tap_passed(output));
    match total.or(FOUND_NONE.is_match(output).then_some(0)) {
        // Go gives no count, and a runner that fails some may count none as passed.
        Some(0) if GO_PACKAGE_PASSED.is_match(output) || reports_failed_tests(output) => None,
        total => total,
    }
}

fn tap_passed(output: &str) -> Option<usize> {
    let has_passed =
        |line: &&str| (*line == "ok" || line.starts_with("ok ")) && !TAP_SKIP.is_match(line);
    TAP_PLAN
        .is_match(output)
        .then(|| output.lines().filter(has_passed).count())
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
            (
                "test result: ok. 0 passed; 0 failed\ntest result: ok. 2 passed; 0 failed",
                0,
                "PASSED: 2 tests",
            ),
            (
                "test result: ok. 0 passed; 0 failed; 4 filtered out",
                0,
                "NO TESTS",
            ),
            ("==== no tests ran in 0.01s ====", 5, "NO TESTS"),
            ("==== 3 skipped in 0.01s ====", 0, "NO TESTS"),
            (
                "?   \tx/a\t[no test files]\nok  \tx/b\t0.002s",
                0,
                "PASSED: exit 0",
            ),
            ("ok  \tx/b\t0.002s [no tests to run]", 0, "NO TESTS"),
            ("# tests 0\n# pass 0\n# fail 0", 0, "NO TESTS"),
            (
                "Test Suites: 2 passed, 2 total\nTests: 7 passed, 7 total",
                0,
                "PASSED: 7 tests",
            ),
            (
                "1 failed, 3 passed",
                0,
                "PASSED: 3 tests, by its exit status",
            ),
            (
                "==== 2 passed, 1 warning in 0.10s ====",
                1,
                "FAILED with exit 1",
            ),
            (
                "Ran 3 tests in 0.001s\n\nOK (skipped=1)",
                0,
                "PASSED: 2 tests",
            ),
            ("Ran 2 tests in 0.001s\n\nOK (skipped=2)", 0, "NO TESTS"),
            (
                "1..3\nok 1 - a\nok 2 # SKIP no disk\nok 3 - b",
                0,
                "PASSED: 2 tests",
            ),
            ("1..0 # Skipped: no database", 0, "NO TESTS"),
            ("ok 1 - a\n1..1\n# tests 1\n# pass 1", 0, "PASSED: 1 test"),
            ("Ran 0 tests in 0.000s\n\nOK", 0, "NO TESTS"),
        ] {
            assert!(
                judge(output, ExitReason::Exit(code))
                    .headline
                    .starts_with(headline),
                "{output}"
            );
        }
    }

    #[test]
    fn a_tests_name_is_not_its_verdict() {
        for name in [
            "locks after 3 failed logins",
            "says no tests ran in time",
            "shows 0 passed",
            "No tests found",
        ] {
            for line in [
                format!("ok 1 - {name}"),
                format!("  ✓ {name}"),
                format!("test_a ({name}) ... ok"),
            ] {
                assert_eq!(
                    judge(&line, ExitReason::Exit(0)).headline,
                    "PASSED: exit 0, with no count of tests"
                );
            }
        }
    }
}
