//! Finds the lines of a change that may make it look more finished than it is.
//!
//! These are patterns over source text, so they are only ever shown, and decide nothing.

use std::{collections::HashMap, fmt, sync::LazyLock};

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::check_files::{FileRole, is_generated};

const MOST_HINTS: usize = 200;
const MOST_LISTED: usize = 15;
const LONGEST_QUOTE: usize = 100;

/// A line of a change that is worth a look.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hint {
    /// What is special about it.
    pub kind: HintKind,
    /// Its file, from the git root.
    pub path: String,
    /// From 1. A line that was removed has the number that it had before.
    pub line: usize,
    /// The start of the line, or the name of a test that was removed.
    pub text: String,
}

/// What a [`Hint`] is about, the gravest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum HintKind {
    /// No test has this name any more.
    #[strum(to_string = "test removed or renamed")]
    TestRemoved,
    /// A test is skipped, or expected to fail.
    #[strum(to_string = "test skipped")]
    TestSkipped,
    /// A test is marked as the only one to run.
    #[strum(to_string = "test focused")]
    TestFocused,
    /// Code stands in for work that was not done.
    #[strum(to_string = "stub")]
    Stub,
    /// A comment leaves work for later.
    #[strum(to_string = "new TODO")]
    Todo,
    /// A linter or a type checker is told to keep quiet.
    #[strum(to_string = "check silenced")]
    Silenced,
    /// A test no longer has this assertion.
    #[strum(to_string = "assertion removed or changed")]
    AssertionRemoved,
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}: {}: {}",
            self.path, self.line, self.kind, self.text
        )
    }
}

impl Hint {
    /// The first of these hints, a line each, and how many more there are.
    pub fn listed(hints: &[Self]) -> Vec<String> {
        let mut lines = Vec::from_iter(hints.iter().take(MOST_LISTED).map(Self::to_string));
        if hints.len() > MOST_LISTED {
            lines.push(format!("and {} more", hints.len() - MOST_LISTED));
        }
        lines
    }
}

/// A pattern with a group is about the name in that group, and any other about its whole line.
const PATTERNS: [(HintKind, &[&str]); 7] = [
    (
        HintKind::TestRemoved,
        &[
            r"^[ \t]*(?:async |public )?(?:def|func|function) ((?:test|Test|Fuzz)\w*)",
            r"^[ \t]*#\[(?:\w+::)?r?s?test\b.*\]\s*(?:#\[.*\]\s*)*(?:pub )?(?:async )?fn (\w+)",
            r#"^[ \t]*(?:it|test|specify|scenario|@test)(?:\.\w+)*[( ]\s*["'`]([^"'`\n]+)"#,
            r"^[ \t]*(?:@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test)\b)[^{;]*?(?:void|fun|Task) (\w+)",
            r"^TEST(?:_F|_P|_CASE)?\((.+)\)",
        ],
    ),
    (
        HintKind::TestSkipped,
        &[
            r"@(?:unittest\.)?(?:skip|skipIf|skipUnless|expectedFailure)\b|\bself\.skipTest\(",
            r"\bpytest\.(?:mark\.)?(?:skip|skipif|xfail|importorskip)\b",
            r"\b(?:it|test|describe|suite|context)\.(?:skip|skipIf|todo|fixme|failing)\b",
            r#"^[ \t]*(?:xit|xtest|xdescribe|xcontext|skip|pending)[( ]\s*["'`]|\bskip: true\b"#,
            r"#\[ignore\b|\bt\.Skip(?:f|Now)?\(|@(?:Disabled|Ignore)\b|\[Ignore\b|\(Skip = ",
            r"\bGTEST_SKIP\b|\bmarkTest(?:Skipped|Incomplete)\(|\bXCTSkip",
        ],
    ),
    (
        HintKind::TestFocused,
        &[
            r"\b(?:it|test|describe|suite|context)\.only\b",
            r#"^[ \t]*(?:fit|fdescribe|fcontext|FIt|FDescribe)[( ]\s*["'`]"#,
        ],
    ),
    (
        HintKind::Stub,
        &[
            r"\b(?:raise|throw new) NotImplemented|\b(?:todo|unimplemented)!\(",
            r"\b(?:raise|throw|panic)\b.*(?i:not (?:yet )?implemented|unimplemented)",
            r"\bassert(?:True|!)?[( ](?:True|true|1)\)?;?[ \t\r]*$|\bexpect\(true\)",
        ],
    ),
    (HintKind::Todo, &[r"\b(?:TODO|FIXME|XXX|HACK)\b"]),
    (
        HintKind::Silenced,
        &[
            r"# ?(?:noqa|type: ?ignore|pyright: ?ignore|mypy: ?ignore|pylint: ?disable|nosec|pragma: no cover)",
            r"eslint-disable|biome-ignore|@ts-(?:ignore|nocheck|expect-error)|rubocop:disable",
            r"#!?\[allow\(|// ?(?:nolint|NOLINT)|@SuppressWarnings|#pragma warning disable",
            r"shellcheck disable|swiftlint:disable|@phpstan-ignore",
        ],
    ),
    (
        HintKind::AssertionRemoved,
        &[
            r"^[ \t]*(?:await |self\.|\$this->)?(?:[aA]ssert\w*|expect|require|t\.(?:Error|Fatal)f?|(?:EXPECT|ASSERT)_\w+|XCTAssert\w*)(?:[(!]|\.\w+\(| [^=])",
        ],
    ),
];

static MATCHERS: LazyLock<[(HintKind, Regex); 7]> = LazyLock::new(|| {
    PATTERNS.map(|(kind, alternatives)| {
        // Classes of ASCII alone compile several times as fast.
        let source = alternatives
            .join("|")
            .replace(r"\b", r"(?-u:\b)")
            .replace(r"\w", "[[:word:]]");
        let matcher = RegexBuilder::new(&source).multi_line(true).build();
        (kind, matcher.expect("a valid built-in pattern"))
    })
});

/// The hints in a change, from each file's path and its text before and after. A line that has only
/// moved, even to another file, is none.
pub(crate) fn of<'a>(files: impl Iterator<Item = (&'a str, (String, String))>) -> Vec<Hint> {
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (path, (old, new)) in files {
        let role = FileRole::of(path, &[]);
        if role == FileRole::Document || is_generated(path) {
            continue;
        }
        let (mut old, new) = (matches(path, &old), matches(path, &new));
        if role != FileRole::Test && old.iter().all(|it| it.kind != HintKind::TestRemoved) {
            old.retain(|it| it.kind != HintKind::AssertionRemoved);
        }
        removed.extend(without(&old, &new));
        added.extend(without(&new, &old));
    }
    let (mut hints, mut gone) = (without(&added, &removed), without(&removed, &added));
    let is_removal =
        |it: &Hint| matches!(it.kind, HintKind::TestRemoved | HintKind::AssertionRemoved);
    hints.retain(|it| !is_removal(it));
    gone.retain(is_removal);
    hints.append(&mut gone);
    hints.sort();
    hints.truncate(MOST_HINTS);
    for hint in &mut hints {
        hint.text
            .truncate(hint.text.floor_char_boundary(LONGEST_QUOTE));
    }
    hints
}

/// Each line of a text that has a pattern, once for each kind.
fn matches(path: &str, text: &str) -> Vec<Hint> {
    let mut hints = Vec::new();
    for (kind, matcher) in MATCHERS.iter().filter(|_| !text.is_empty()) {
        let mut lines = text.split_inclusive('\n').zip(1..);
        let mut read = 0;
        for found in matcher.captures_iter(text) {
            let name = found.iter().skip(1).flatten().next();
            let start = name.unwrap_or(found.get_match()).start();
            if start < read {
                continue;
            }
            let holds_it = |(line, _): &(&str, usize)| {
                read += line.len();
                start < read
            };
            hints.extend(lines.find(holds_it).map(|(line, number)| Hint {
                kind: *kind,
                path: path.into(),
                line: number,
                text: name.map_or(line, |it| it.as_str()).trim().into(),
            }));
        }
    }
    hints
}

/// `hints`, less one of the same kind and text for each of `others`.
fn without(hints: &[Hint], others: &[Hint]) -> Vec<Hint> {
    let mut counts = HashMap::<_, usize>::new();
    for other in others {
        *counts.entry((other.kind, &other.text)).or_default() += 1;
    }
    let mut rest = Vec::new();
    for hint in hints {
        match counts.get_mut(&(hint.kind, &hint.text)) {
            Some(count) if *count > 0 => *count -= 1,
            _ => rest.push(hint.clone()),
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::{HintKind::*, *};

    fn found(files: &[(&str, &str, &str)]) -> Vec<(HintKind, usize)> {
        let files = files
            .iter()
            .map(|(path, old, new)| (*path, (old.to_string(), new.to_string())));
        Vec::from_iter(of(files).iter().map(|it| (it.kind, it.line)))
    }

    #[test]
    fn added_lines_are_known_in_the_usual_languages() {
        for (kind, line) in [
            (TestSkipped, "    @pytest.mark.skip(reason='later')"),
            (TestSkipped, "#[ignore = \"slow\"]"),
            (TestSkipped, "\tt.Skip(\"later\")"),
            (TestSkipped, "  xit('adds', () => {"),
            (TestSkipped, "@Disabled"),
            (TestFocused, "describe.only('sums', () => {"),
            (Stub, "    raise NotImplementedError"),
            (Stub, "    throw new Error('Not implemented');"),
            (Stub, "    todo!()"),
            (Stub, "    assert True"),
            (Todo, "// TODO: FIXME twice"),
            (Silenced, "x = f()  # type: ignore[call]"),
            (Silenced, "// eslint-disable-next-line"),
            (Silenced, "#![allow(dead_code)]"),
        ] {
            for end in ["\n", "\r\n"] {
                let new = format!("first{end}{line}{end}");
                assert_eq!(found(&[("a.src", "first\n", &new)]), [(kind, 2)], "{line}");
                assert_eq!(found(&[("a.src", &new, "first\n")]), [], "{line}");
                assert_eq!(found(&[("a.md", "", &new)]), [], "{line}");
            }
        }
    }

    #[test]
    fn a_test_is_missed_unless_it_has_moved() {
        for (test, line) in [
            ("def test_sum():\n", 1),
            ("#[tokio::test]\n#[should_panic]\nasync fn sums() {}\n", 3),
            ("func TestSum(t *testing.T) {\n", 1),
            ("  it('adds up', () => {\n", 1),
            ("@Test\npublic void sums() {}\n", 2),
        ] {
            assert_eq!(found(&[("a", test, "")]), [(TestRemoved, line)], "{test}");
            assert_eq!(found(&[("a", test, ""), ("b", "", test)]), [], "{test}");
        }
    }

    #[test]
    fn only_a_tests_assertions_count() {
        let (old, new) = (
            "assert a == 1\nassert b == 2\n",
            "assert b == 2\nassert c\n",
        );
        assert_eq!(found(&[("test_a.py", old, new)]), [(AssertionRemoved, 1)]);
        assert_eq!(found(&[("a.py", old, new)]), []);
    }
}
