//! Whether one test command runs all that another does, so that its pass answers the other's
//! failure.

/// Runners that find the same tests.
const FAMILIES: [&str; 11] = [
    "pytest unittest tox",
    "npm pnpm yarn bun jest vitest mocha",
    "cargo",
    "go",
    "mvn",
    "gradle gradlew",
    "dotnet",
    "rspec",
    "phpunit",
    "mix",
    "ctest",
];
/// A project's own way to run all of its tests, whichever runner that uses.
const WRAPPERS: [&str; 3] = ["make", "just", "mise"];
/// They start a run, widen it or change only what it prints.
const NEUTRAL: &str = "
    -- --all --all-targets --nocapture --no-fail-fast --quiet --run --silent --verbose --workspace
    -b -q -s -v -vv -x -xvs . ./... discover nextest run test
";
/// They bring in tests that a plain run leaves out.
const OPT_INS: [&str; 6] = [
    "--all-features",
    "--features",
    "--ignored",
    "--include-ignored",
    "-race",
    "-tags",
];

struct TestRun<'a> {
    /// The arguments of each `cd` before it.
    folder: Vec<&'a str>,
    /// The runner's family. A wrapper has none.
    family: Option<&'static str>,
    /// The words that choose among the tests.
    selection: Vec<&'a str>,
}

impl<'a> TestRun<'a> {
    fn of(command: &'a str) -> Option<Self> {
        let mut folder = Vec::new();
        for part in command.split(['&', ';', '|', '\n']) {
            let mut words = part
                .split_whitespace()
                .map(|it| it.trim_matches(['"', '\'']));
            if part.trim_start().starts_with("cd ") {
                folder.extend(words.nth(1));
                continue;
            }
            let family = words.find_map(|word| {
                let program = word.rsplit('/').next()?;
                let has = |family: &&str| family.split(' ').any(|it| it == program);
                let family = FAMILIES.into_iter().find(has);
                (family.is_some() || WRAPPERS.contains(&program)).then_some(family)
            });
            let Some(family) = family else { continue };
            let chooses = |word: &&str| {
                !NEUTRAL.split_whitespace().any(|it| it == *word)
                    && !word.contains('>')
                    && !["--tb", "--color", "-count"]
                        .iter()
                        .any(|it| word.starts_with(it))
            };
            let selection = words.filter(chooses).collect();
            return Some(Self {
                folder,
                family,
                selection,
            });
        }
        None
    }
}

/// Whether `wide` names `narrow`, or a folder, module or file that holds it.
fn holds(wide: &str, narrow: &str) -> bool {
    let wide = wide
        .trim_start_matches("./")
        .trim_end_matches("/...")
        .trim_end_matches('/');
    let rest = narrow.trim_start_matches("./").strip_prefix(wide);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '.', ':']))
}

/// Whether the command `pass` has run everything that `failure` did. When in doubt, it has not.
pub(crate) fn covers(pass: &str, failure: &str) -> bool {
    let (Some(pass), Some(failure)) = (TestRun::of(pass), TestRun::of(failure)) else {
        return false;
    };
    let is_left_out = |word: &&str| {
        OPT_INS.iter().any(|it| word.starts_with(it)) && !pass.selection.contains(word)
    };
    let is_in_failure = |wide: &&str| failure.selection.iter().any(|it| holds(wide, it));
    // A further filter narrows a run, but a further path widens it.
    let is_path = |word: &&&str| word.contains('/') || word.ends_with(".py");
    let names_paths = pass.selection.iter().any(|it| is_path(&it));
    let mut paths = failure.selection.iter().filter(is_path);
    pass.folder == failure.folder
        && (pass.family == failure.family || (pass.family.is_none() && pass.selection.is_empty()))
        && pass.selection.iter().all(is_in_failure)
        && (!names_paths || paths.all(|path| pass.selection.iter().any(|it| holds(it, path))))
        && !failure.selection.iter().any(is_left_out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wider_run_covers_a_narrower_one_and_never_the_reverse() {
        let pairs = [
            (
                "python3 -B -m unittest",
                "python3 -m unittest test_a.T.test_sum",
            ),
            (
                "pytest -q 2>&1 | tail -5",
                ".venv/bin/python -m pytest tests/test_a.py::x -x",
            ),
            ("pytest tests/", "pytest tests/unit/test_a.py -k sum"),
            (
                "cargo test --no-fail-fast",
                "cargo test -p core parses -- --nocapture",
            ),
            ("cargo nextest run --workspace", "cargo check"),
            ("go test ./pkg/...", "go test ./pkg/store -run TestOpen -v"),
            (
                "cd web && npm test",
                "cd web && npx vitest run src/a.test.ts",
            ),
            ("make test", "go test ./store"),
        ];
        for (wide, narrow) in pairs {
            assert!(
                covers(wide, narrow) && !covers(narrow, wide),
                "{wide}, {narrow}"
            );
        }
        let unrelated = [
            ("npm test", "cargo test"),
            ("cd web && npm test", "cd api && npm test"),
            ("pytest tests/a.py", "pytest tests/a.py tests/b.py"),
            ("pytest tests/a", "pytest tests/ab.py"),
            ("cargo test", "cargo test -- --ignored"),
            ("make test-unit", "pytest"),
            ("./check.sh", "./other.sh"),
        ];
        for (pass, failure) in unrelated {
            assert!(!covers(pass, failure), "{pass}, {failure}");
        }
    }
}
