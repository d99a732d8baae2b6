//! Finds the command that runs a project's tests with what is installed.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use coppice_sandbox::{ExitReason, quote};
use coppice_workspace::{Workspace, text, virtual_environment};
use ignore::WalkBuilder;

const PROBE_LIMIT: Duration = Duration::from_secs(20);

struct Runner {
    command: String,
    /// A command that succeeds if the runner is installed.
    probe: String,
}

impl Runner {
    fn on_path(command: &str) -> Self {
        let program = command.split(' ').next().unwrap_or_default();
        Self {
            command: command.into(),
            probe: format!("command -v {program}"),
        }
    }
}

/// The command that the user has set, or else the one that is found. The error tells the model what
/// was looked for.
pub async fn test_command(workspace: &Workspace) -> Result<String, String> {
    if let Some(command) = &workspace.test_command {
        return Ok(command.clone());
    }
    let mut missing = Vec::new();
    for (levels, folder) in workspace.folders_upwards().enumerate() {
        let there = |command: &str| match levels {
            0 => command.to_owned(),
            _ => format!("cd {} && {command}", "../".repeat(levels)),
        };
        for runner in runners(folder, &workspace.root) {
            // The probe runs as the tests will, so it sees the same programs.
            let probed = workspace
                .launcher()
                .run(&there(&runner.probe), PROBE_LIMIT)
                .await;
            if workspace.sandbox_problem().is_some()
                || matches!(probed, Ok((_, ExitReason::Exit(0))))
            {
                return Ok(there(&runner.command));
            }
            missing.push(format!("`{}`", runner.command));
        }
    }
    Err(match missing[..] {
        [] => "No test runner was found (cargo, go, npm, pnpm, yarn, pytest, unittest, make). Give a `command`.".into(),
        _ => format!("This project's test runner is not installed: {}. Give a `command`.", missing.join(", ")),
    })
}

/// The runners that suit a folder, best first.
fn runners(folder: &Path, root: &Path) -> Vec<Runner> {
    let has = |name: &str| folder.join(name).exists();
    let read = |name: &str| text::read_document(&folder.join(name)).unwrap_or_default();
    let upwards = || {
        folder
            .ancestors()
            .take_while(|folder| folder.starts_with(root))
    };
    let mut runners = Vec::new();
    if has("Cargo.toml") {
        runners.push(Runner::on_path("cargo test --no-fail-fast"));
    }
    if has("go.mod") {
        runners.push(Runner::on_path("go test ./..."));
    }
    let package: serde_json::Value =
        serde_json::from_str(&read("package.json")).unwrap_or_default();
    if package["scripts"]["test"].is_string() {
        // In a monorepo the lockfile is at the top.
        let managers = [("pnpm-lock.yaml", "pnpm test"), ("yarn.lock", "yarn test")].into_iter();
        let in_use =
            managers.filter(|(lockfile, _)| upwards().any(|folder| folder.join(lockfile).exists()));
        runners.extend(
            in_use
                .map(|(_, command)| command)
                .chain(["npm test"])
                .map(Runner::on_path),
        );
    }
    let python_tests = python_tests(folder);
    let environment = virtual_environment(upwards());
    let python = environment.as_ref().map_or("python3".into(), |path| {
        quote(&format!("{}/bin/python", path.display()))
    });
    if !python_tests.is_empty()
        || [
            "pytest.ini",
            "conftest.py",
            "pyproject.toml",
            "setup.py",
            "tox.ini",
        ]
        .into_iter()
        .any(has)
    {
        let probe =
            format!("{python} -c 'import importlib.util as u; assert u.find_spec(\"pytest\")'");
        runners.push(Runner {
            command: format!("{python} -m pytest"),
            probe,
        });
        // One from outside would lack the environment's packages.
        runners.extend(environment.is_none().then(|| Runner::on_path("pytest")));
    }
    let rules = ["GNUmakefile", "makefile", "Makefile"].map(read).join("\n");
    let has_rule = |name: &&str| {
        rules.lines().any(|line| {
            line.split_once(':')
                .is_some_and(|(rule, _)| rule.trim_end() == *name)
        })
    };
    runners.extend(
        ["test", "check"]
            .into_iter()
            .find(has_rule)
            .map(|rule| Runner::on_path(&format!("make {rule}"))),
    );
    // unittest would pass over pytest's plain functions without a word.
    if !python_tests.is_empty()
        && python_tests
            .iter()
            .all(|file| read(&file.to_string_lossy()).contains("TestCase"))
    {
        let runs = discoveries(folder, &python_tests)
            .into_iter()
            .map(|flags| format!("{python} -m unittest{flags}"));
        runners.push(Runner {
            command: runs.collect::<Vec<_>>().join(" && "),
            probe: format!("{python} -V"),
        });
    }
    runners
}

/// The Python test files in a folder and in its folders of tests, as paths from it.
fn python_tests(folder: &Path) -> Vec<PathBuf> {
    let own = WalkBuilder::new(folder).max_depth(Some(1)).build();
    let below = ["tests", "test"]
        .into_iter()
        .flat_map(|name| WalkBuilder::new(folder.join(name)).build());
    let is_test = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        (name.starts_with("test_") && name.ends_with(".py"))
            || name.ends_with("_test.py")
            || name == "tests.py"
    };
    let paths = own
        .chain(below)
        .flatten()
        .filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()));
    paths.filter(is_test).collect()
}

/// The flags of each run that `unittest` needs to find all of these files. Its search enters only
/// packages.
fn discoveries(folder: &Path, files: &[PathBuf]) -> BTreeSet<String> {
    let flags = |file: &PathBuf| {
        let is_package = |path: &&Path| {
            !path.as_os_str().is_empty() && folder.join(path).join("__init__.py").exists()
        };
        let start = file
            .ancestors()
            .skip(1)
            .find(|path| !is_package(path))
            .unwrap_or(Path::new(""));
        let mut flags = String::new();
        if !start.as_os_str().is_empty() {
            flags += &format!(" -s {}", quote(&start.to_string_lossy()));
        }
        if !file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .starts_with("test")
        {
            flags += " -p '*_test.py'";
        }
        if flags.is_empty() {
            flags
        } else {
            format!(" discover{flags}")
        }
    };
    files.iter().map(flags).collect()
}
