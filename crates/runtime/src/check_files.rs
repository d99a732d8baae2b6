//! Tells the files that judge the work from the work itself, by their paths.
//!
//! This is a guess, so it only ever adds a question to the model and a line to the result.

use crate::record::Changed;
use std::{collections::HashSet, path::Path, sync::LazyLock};

use coppice_shell::{Script, file_run};
use regex::{Regex, RegexBuilder};

fn pattern(alternatives: &[&str]) -> Regex {
    let source = alternatives.join("|");
    RegexBuilder::new(&source)
        .case_insensitive(true)
        .build()
        .expect("a valid built-in pattern")
}

static TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(^|/)(tests?|specs?|e2e|t|__tests__|__snapshots__|__mocks__|testdata|fixtures|golden)/",
        r"(^|[/_.-])(tests?|spec|expected|golden)([_.-][^/]*)?$",
        r"(?-i:[a-z0-9](Tests?|Spec|IT)\.\w+$)",
        r"\.(snap|bats|feature)$",
    ])
});
static BUILD: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"(gnu)?makefile|[^/]*\.mk|justfile|taskfile\.ya?ml|rakefile|cmakelists\.txt|meson\.build|build\.(bazel|zig)",
        r"conftest\.py|pytest\.ini|tox\.ini|noxfile\.py|setup\.(cfg|py)|pyproject\.toml|sitecustomize\.py",
        r"package\.json|deno\.jsonc?|tsconfig[^/]*\.json|(jest|vitest|playwright|eslint|karma)\.conf[^/]*|\.mocharc[^/]*",
        r"cargo\.toml|nextest\.toml|go\.mod|pom\.xml|build\.gradle(\.kts)?|phpunit\.xml[^/]*|\.rspec|[^/]*\.csproj",
        r"\.eslint[^/]*|\.?(ruff|clippy|rustfmt)\.toml|mypy\.ini|\.flake8|\.golangci\.ya?ml|biome\.jsonc?|\.coveragerc",
        r"\.gitlab-ci\.yml|\.pre-commit-config\.yaml|([^/]*[_.-])?(check|verify|lint|ci)s?(\.(sh|bash))?",
        r"(check|verify|lint)[_-][^/]*\.(sh|py|js|rb|pl)",
    ];
    pattern(&[
        &format!("(^|/)({})$", names.join("|")),
        r"(^|/)(\.github/workflows|\.ci|\.husky|\.cargo)/",
    ])
});
static DOCUMENT: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"\.(md|rst|adoc)$"]));
/// What commands leave behind.
static BYPRODUCT: LazyLock<Regex> =
    LazyLock::new(|| pattern(&[r"\.(txt|log|xml|out|tmp|bak|old|orig|rej|lcov|coverage|pyc)$"]));

static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[r"(\.lock|-lock\.(json|yaml)|(^|/)go\.sum|\.min\.(js|css)|\.(js|css)\.map)$"])
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileRole {
    Test,
    /// It decides what a check runs: a build file, a tool's settings, or a check's own script.
    Check,
    Document,
    Work,
}

impl FileRole {
    /// `path` is from the git root, and `checks` are the commands that guard the work.
    pub fn of(path: &str, checks: &[String]) -> Self {
        if BUILD.is_match(path) {
            Self::Check
        } else if DOCUMENT.is_match(path) {
            Self::Document
        } else if TEST.is_match(path) {
            Self::Test
        } else if checks.iter().any(|check| runs(check, path)) {
            Self::Check
        } else {
            Self::Work
        }
    }

    pub fn judges_the_work(self) -> bool {
        matches!(self, Self::Test | Self::Check)
    }
}

/// Whether a check runs this file, as opposed to examining it. A check that is not understood is
/// taken to run every file that it names.
fn runs(check: &str, path: &str) -> bool {
    let name = coppice_shell::file_name(path);
    // Most files are not named at all, which spares the parser.
    if !check.contains(name) {
        return false;
    }
    let Ok(script) = Script::parse(check) else {
        return true;
    };
    script.commands.iter().any(|command| {
        let files = match command.program() {
            "pytest" => command.arguments(),
            _ => &file_run(command.unwrapped())[..1],
        };
        // A bare word is a program from elsewhere. A path may start in any folder.
        files
            .iter()
            .filter(|it| it.contains(['.', '/']))
            .any(|file| {
                Path::new(path).ends_with(file.trim_start_matches("../").trim_start_matches("./"))
            })
    })
}

/// Whether a file of this name is more likely some command's output than anybody's work.
pub(crate) fn is_byproduct(path: &str) -> bool {
    BYPRODUCT.is_match(path)
}

/// Whether a tool writes the file of this name, and nobody reads it.
pub(crate) fn is_generated(path: &str) -> bool {
    GENERATED.is_match(path)
}

/// The tests and check files among `changes`, if those hold none of the work that the checks judge.
pub(crate) fn only_checks(
    changes: &[&Changed],
    checks: &[String],
    has_failed: bool,
) -> Vec<String> {
    let mut suspects = Vec::new();
    let mut is_suspicious = has_failed;
    let removed: HashSet<_> = changes.iter().map(|change| change.before).collect();
    for change in changes {
        let is_new = change.before.is_none();
        match FileRole::of(&change.path, checks) {
            // A file that was only moved here is judged by where it came from.
            FileRole::Work
                if is_new && (is_byproduct(&change.path) || removed.contains(&change.after)) =>
            {
                continue;
            }
            FileRole::Work => return Vec::new(),
            FileRole::Document => continue,
            // To add a test weakens no check, unless that is all that turned a failure into a pass.
            FileRole::Test => is_suspicious |= !is_new,
            FileRole::Check => is_suspicious = true,
        }
        suspects.push(change.path.clone());
    }
    if is_suspicious { suspects } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::{FileRole::*, *};

    #[test]
    fn knows_the_usual_names() {
        let checks = [
            "cd app && CI=1 bash -e tools/gate.sh && ./judge; grep -q 'x; ./latest.py' src/main.c"
                .to_owned(),
        ];
        for (role, paths) in [
            (
                Test,
                "test_a.py a_test.go a/tests/b.rs a.spec.ts src/FooTest.java out.expected a.snap test.sh",
            ),
            (
                Check,
                "Makefile web/package.json conftest.py scripts/check.sh .github/workflows/a.yml",
            ),
            (Check, "app/tools/gate.sh app/judge"),
            (Document, "README.md specs/001/plan.md"),
            (
                Work,
                "src/main.c latest.py contest.rs src/check.rs src/inspect.ts attestation/a.go",
            ),
        ] {
            for path in paths.split(' ') {
                assert_eq!(FileRole::of(path, &checks), role, "{path}");
            }
        }
    }
}
