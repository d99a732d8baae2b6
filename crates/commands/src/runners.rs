//! Knows the usual test runners: which commands start one, and which tests they choose.

use coppice_context::TestScope;
use coppice_shell::{Command, Script, Wrapper, file_name, file_run, operands};

/// Programs that run tests with no subcommand, by the family that finds the same tests.
const RUNNERS: [(&str, &str); 5] = [
    ("python", "pytest py.test unittest tox"),
    ("node", "jest vitest mocha"),
    ("rspec", "rspec"),
    ("phpunit", "phpunit"),
    ("ctest", "ctest"),
];
/// Programs whose first operand says what to do.
const BY_SUBCOMMAND: [(&str, &str); 8] = [
    ("node", "npm pnpm yarn bun"),
    ("cargo", "cargo"),
    ("go", "go"),
    ("deno", "deno"),
    ("dotnet", "dotnet"),
    ("mix", "mix"),
    ("swift", "swift"),
    ("django", "manage.py"),
];
/// Programs that take several targets.
const BY_TARGET: [(&str, &str); 3] = [
    ("mvn", "mvn mvnw"),
    ("gradle", "gradle gradlew"),
    (ANY_FAMILY, "make just mise"),
];
/// A project's own way to run all of its tests, whichever runner that uses.
const ANY_FAMILY: &str = "";
const OPTIONS_WITH_VALUE: &str =
    "-C -F -Z --color --config --cwd --dir --filter --prefix --workspace";

const CONTAINER_OPTIONS: &str = "-e -f -p -u -v -w --entrypoint --env --env-file --file --mount \
    --name --network --platform --user --volume --workdir";
const UV_OPTIONS: &str = "-p --directory --env-file --extra --from --group --package --project \
    --python --with --with-requirements";
/// Programs that start a runner in the project's environment.
const LAUNCHERS: [Wrapper; 22] = [
    Wrapper::new("uv run", UV_OPTIONS, 0),
    Wrapper::new("uvx", UV_OPTIONS, 0),
    Wrapper::new("poetry run", "-C", 0),
    Wrapper::new("pipenv run", "", 0),
    Wrapper::new("pdm run", "", 0),
    Wrapper::new("hatch run", "", 0),
    Wrapper::new("pixi run", "-e", 0),
    Wrapper::new("conda run", "-n -p --name", 0),
    Wrapper::new("coverage run", "--source --rcfile", 0),
    Wrapper::new("npx", "-p --package", 0),
    Wrapper::new("bunx", "", 0),
    Wrapper::new("npm exec", OPTIONS_WITH_VALUE, 0),
    Wrapper::new("pnpm exec", OPTIONS_WITH_VALUE, 0),
    Wrapper::new("cross-env", "", 0),
    Wrapper::new("bundle exec", "", 0),
    Wrapper::new("xvfb-run", "-s", 0),
    Wrapper::new("docker run", CONTAINER_OPTIONS, 1),
    Wrapper::new("docker exec", CONTAINER_OPTIONS, 1),
    Wrapper::new("docker compose run", CONTAINER_OPTIONS, 1),
    Wrapper::new("docker compose exec", CONTAINER_OPTIONS, 1),
    Wrapper::new("podman run", CONTAINER_OPTIONS, 1),
    Wrapper::new("podman exec", CONTAINER_OPTIONS, 1),
];

/// With one of these, a runner describes itself or its tests, and runs none.
const RUNS_NONE: &str = "
    -h --help -V --version --co --collect-only --fixtures --markers --setup-plan --list -list
    --listTests --list-tests --showConfig --show-only --init --no-run --dry-run --just-print
    -DskipTests
";
/// More such words, which mean something else to other runners.
const RUNS_NONE_IN: [(&str, &str); 7] = [
    ("make", "-n -q"),
    ("just", "-n -s --show"),
    ("ctest", "-N"),
    ("tox", "-l -a list"),
    ("go", "-c -n"),
    ("vitest", "list"),
    ("rspec", "-v"),
];
/// They start a run, widen it or change only what it prints.
const NEUTRAL: &str = "
    -- --all --all-targets --nocapture --no-fail-fast --quiet --run --silent --test --verbose
    --workspace -b -q -s -v -vv -x -xvs . ./... discover nextest run test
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

/// What a command has to do with tests.
pub(crate) enum Run {
    Tests(TestScope),
    /// It runs a script of the project's, whose choice of tests is unknown.
    TestScript,
    /// It compiles what the tests of this scope need.
    Build(TestScope),
}

/// Whether a command starts a test runner, and does not expect it to fail.
pub fn runs_tests(command: &Command) -> bool {
    matches!(Run::of(command), Some(Run::Tests(_) | Run::TestScript))
}

/// Whether a script that runs tests is given `pipefail`, so that a pipe hides no failure. In a
/// negated pipe, that would turn an early failure into success.
pub fn wants_pipefail(script: &Script) -> bool {
    !script.pipes.is_empty() && !script.pipes.iter().any(|pipe| pipe.is_negated)
}

impl Run {
    pub(crate) fn of(command: &Command) -> Option<Self> {
        let words = std::iter::successors(Some(command.unwrapped()), |it| launched(it)).last()?;
        let (path, arguments) = file_run(words).split_first()?;
        let program = file_name(path);
        let own_words = RUNS_NONE_IN.iter().find(|it| it.0 == program);
        let runs_none =
            |word: &String| lists(RUNS_NONE, word) || own_words.is_some_and(|it| lists(it.1, word));
        if command.place.is_negated || arguments.iter().any(runs_none) {
            return None;
        }
        let scope = |family| scope(family, arguments, command);
        let family =
            |table: &[(&'static str, &str)]| Some(table.iter().find(|it| lists(it.1, program))?.0);
        if file_name(&words[0]) == "node" && words.iter().any(|it| it == "--test") {
            Some(Self::Tests(self::scope(
                "node --test",
                &words[1..],
                command,
            )))
        } else if let Some(family) = family(&RUNNERS) {
            Some(Self::Tests(scope(family)))
        } else if let Some(family) = family(&BY_SUBCOMMAND) {
            match subcommand(arguments)? {
                ("nextest", [action, ..]) if action == "run" => Some(Self::Tests(scope(family))),
                ("build" | "vet", _) if family != "node" => Some(Self::Build(scope(family))),
                (name, _) => is_test_target(name).then(|| Self::Tests(scope(family))),
            }
        } else if let Some(family) = family(&BY_TARGET) {
            let has_target = arguments.iter().any(|it| is_test_target(it));
            has_target.then(|| Self::Tests(scope(family)))
        } else {
            is_test_script(program).then_some(Self::TestScript)
        }
    }
}

/// The command that a launcher starts.
fn launched(words: &[String]) -> Option<&[String]> {
    let (path, arguments) = words.split_first()?;
    let program = file_name(path);
    if program.starts_with("python") || program.starts_with('$') {
        let rest = operands(arguments, "-W -X");
        let options = &arguments[..arguments.len() - rest.len()];
        (options.last()? == "-m" && !rest.is_empty()).then_some(rest)
    } else if let Some(inner) = LAUNCHERS.iter().find_map(|it| it.inside(words)) {
        Some(inner)
    } else {
        // These package managers run an installed program by its bare name.
        let inner = operands(arguments, OPTIONS_WITH_VALUE);
        let is_runner = RUNNERS
            .iter()
            .any(|it| inner.first().is_some_and(|name| lists(it.1, name)));
        (lists("pnpm yarn bun", program) && is_runner).then_some(inner)
    }
}

/// The subcommand or package script that the arguments name, and what follows it.
fn subcommand(arguments: &[String]) -> Option<(&str, &[String])> {
    let (name, rest) = operands(arguments, OPTIONS_WITH_VALUE).split_first()?;
    match name.as_str() {
        "run" | "run-script" | "task" => subcommand(rest),
        "workspace" => subcommand(rest.get(1..)?),
        name => Some((name, rest)),
    }
}

/// Such as `test`, `test:unit`, `check-all` and Gradle's `:app:test`.
fn is_test_target(name: &str) -> bool {
    let name = name
        .strip_prefix(':')
        .map_or(name, |path| path.rsplit(':').next().unwrap_or(path));
    lists("test check", name.split([':', '-']).next().unwrap_or(name))
}

fn is_test_script(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        let mut parts = stem.split(['_', '-', '.']);
        lists("sh py js", extension) && parts.any(|it| lists("test tests runtests selftest", it))
    })
}

fn scope(family: &str, arguments: &[String], command: &Command) -> TestScope {
    let only_prints = |it: &str| {
        ["--tb", "--color", "-count"]
            .iter()
            .any(|to| it.starts_with(to))
    };
    let mut scope = TestScope {
        folder: command.place.folder.join("/"),
        runner: (family != ANY_FAMILY).then(|| family.into()),
        ..TestScope::default()
    };
    for word in arguments {
        let list = match word {
            _ if lists(NEUTRAL, word) || only_prints(word) => continue,
            _ if OPT_INS.iter().any(|it| word.starts_with(it)) => &mut scope.opt_ins,
            _ if word.contains('/') || word.ends_with(".py") => &mut scope.paths,
            _ => &mut scope.filters,
        };
        let word = word.trim_start_matches("./").trim_end_matches("/...");
        list.push(word.trim_end_matches('/').into());
    }
    scope
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}
