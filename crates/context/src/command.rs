//! What a shell command line says about its output: a file printed with `sed` ages like any other
//! read.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::{Kind, Lines, Pin, ResultInfo, errors};

const MOST_FILES: usize = 50;

static READS: LazyLock<Regex> = LazyLock::new(|| {
    errors::pattern(
        r"(^|&&|;)\s*((cat|nl|head|tail|bat|sed -n|git show \S*:)\s*[^<>\s][^<>\n]*$|git (diff|show)\b)",
    )
});
static SEARCHES: LazyLock<Regex> = LazyLock::new(|| {
    errors::pattern(r"(^|&&|;)\s*(rg|e?grep|ag|git grep|git ls-files|find|fd|ls|tree)\b")
});
static RUNS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    errors::pattern(concat!(
        r"\b(pytest|unittest|nextest|jest|vitest|mocha|rspec|phpunit|ctest|tox)\b|--test\b|",
        r"\b(cargo|go|npm|pnpm|yarn|bun|deno|make|mvn|gradlew?|dotnet|mix|swift|just|mise)( [^|",
        r";&\s]+)*? (test|check)\b|",
        r"\b\w*tests?\w*\.(sh|py|js)\b"
    ))
});
/// The shapes of a runner's own lines. A test's name can hold any words, so none of them matches
/// inside a sentence.
static REPORTS_FAILED_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    errors::pattern(concat!(
        r"^[= \t]*(Tests?( Suites| Files)?:? +)?(\d+ \w+(, | \| ))*[1-9]\d* (failed|failing)( *$|, | \| | in \d| \(\d)|",
        r"^test result: FAILED|^[ \t]*(--- )?FAIL(ED)?\b|^not ok |^(#|ℹ) fail [1-9]"
    ))
});

/// Whether `output` holds a test runner's word that something failed. A pipe can hide that from the
/// exit code.
pub fn reports_failed_tests(output: &str) -> bool {
    REPORTS_FAILED_TESTS.is_match(output.as_bytes())
}

/// Whether a command line starts a test runner.
pub fn runs_tests(command: &str) -> bool {
    RUNS_TESTS.is_match(command.as_bytes())
}

/// The facts about a run of `command`. `label` names the tool that ran it.
pub fn info(label: &str, command: &str, output: &str, exited_badly: bool) -> ResultInfo {
    let first_line = command.trim().lines().next().unwrap_or_default().as_bytes();
    // Whatever prints a diff shows the text of the files in it.
    let in_diff = output
        .lines()
        .filter_map(|line| line.strip_prefix("+++ b/"));
    let in_diff: Vec<String> = in_diff.take(MOST_FILES).map(Into::into).collect();
    let is_diff = !in_diff.is_empty() && !exited_badly && !runs_tests(command);
    let kind = if READS.is_match(first_line) || is_diff {
        Kind::Read
    } else if SEARCHES.is_match(first_line) {
        Kind::Search
    } else {
        Kind::Command
    };
    let ran_tests = kind == Kind::Command && runs_tests(command);
    let tests_failed =
        kind == Kind::Command && (ran_tests || exited_badly) && reports_failed_tests(output);
    let pin = if tests_failed || (ran_tests && exited_badly && !is_a_slip(output)) {
        Some(Pin::FailedTests)
    } else {
        (exited_badly && kind == Kind::Command && !is_a_slip(output)).then_some(Pin::Failure)
    };
    ResultInfo {
        kind,
        label: format!("{label} {}", command.trim()),
        paths: if kind == Kind::Read {
            [files_named(command), in_diff].concat()
        } else {
            Vec::new()
        },
        lines: if kind == Kind::Read {
            Lines::Unknown
        } else {
            Lines::All
        },
        command: Some(command.split_whitespace().collect::<Vec<_>>().join(" ")),
        failed: exited_badly || tests_failed,
        passed: ran_tests && !exited_badly && !tests_failed,
        items_done: None,
        pin,
    }
}

/// A mistyped path or program says nothing about the project.
fn is_a_slip(output: &str) -> bool {
    let mut said = output
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('['));
    said.all(|line| line.contains("No such file") || line.contains("not found"))
}

fn files_named(command: &str) -> Vec<String> {
    let is_file = |word: &&str| {
        let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
        (1..=5).contains(&extension.len())
            && extension.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let words = command.split(|c: char| c.is_whitespace() || "'\";|&:".contains(c));
    words
        .filter(is_file)
        .map(|word| word.trim_start_matches("./").to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_failures_are_pinned() {
        for (command, output, exited_badly, pin) in [
            (
                "cargo test -p x",
                "error[E0425]: cannot find value",
                true,
                Some(Pin::FailedTests),
            ),
            (
                "pytest | tail -3",
                "1 failed, 2 passed",
                false,
                Some(Pin::FailedTests),
            ),
            ("./check", "3 failed", true, Some(Pin::FailedTests)),
            (
                "cargo build",
                "error: linker died",
                true,
                Some(Pin::Failure),
            ),
            (
                "make test",
                "ok 1 - locks after 3 failed logins\n3 failed logins lock it",
                false,
                None,
            ),
            ("cat old.log", "3 failed", false, None),
            ("grep -r nothing .", "", true, None),
            (
                "python mian.py",
                "python: can't open file: No such file or directory\n[exit 2]",
                true,
                None,
            ),
        ] {
            assert_eq!(
                info("shell", command, output, exited_badly).pin,
                pin,
                "{command}"
            );
        }
    }
}
