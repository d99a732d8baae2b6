//! Finds the command that runs a project's tests with what is installed.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Ending, run};
use crate::{Workspace, git::quote, text};

const PROBE_LIMIT: Duration = Duration::from_secs(20);

struct Runner {
    command: String,
    /// A command that succeeds if the runner is installed.
    probe: String,
}

impl Runner {
    fn on_path(command: &str) -> Self {
        let program = command.split(' ').next().unwrap_or_default();
        Self { command: command.into(), probe: format!("command -v {program}") }
    }
}

/// The error tells the model what was looked for.
pub async fn detect(workspace: &Workspace) -> Result<String, String> {
    let mut missing = Vec::new();
    for (steps, folder) in workspace.folders_upwards().enumerate() {
        let there = |command: &str| match steps {
            0 => command.to_owned(),
            _ => format!("cd {} && {command}", "../".repeat(steps)),
        };
        for runner in runners(folder, &workspace.root) {
            // The probe runs as the tests will, so it sees the same programs.
            let probed = run(workspace, &there(&runner.probe), PROBE_LIMIT).await;
            if workspace.sandbox_problem().is_some() || matches!(probed, Ok((_, Ending::Exit(0)))) {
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
    let upwards = || folder.ancestors().take_while(|folder| folder.starts_with(root));
    let mut runners = Vec::new();
    if has("Cargo.toml") {
        runners.push(Runner::on_path("cargo test --no-fail-fast"));
    }
    if has("go.mod") {
        runners.push(Runner::on_path("go test ./..."));
    }
    let package: serde_json::Value = serde_json::from_str(&read("package.json")).unwrap_or_default();
    if package["scripts"]["test"].is_string() {
        // In a monorepo the lockfile is at the top.
        let managers = [("pnpm-lock.yaml", "pnpm test"), ("yarn.lock", "yarn test")].into_iter();
        let in_use = managers.filter(|(lockfile, _)| upwards().any(|folder| folder.join(lockfile).exists()));
        runners.extend(in_use.map(|(_, command)| command).chain(["npm test"]).map(Runner::on_path));
    }
    let unittest = unittest_arguments(folder);
    let environment = virtual_environment(upwards());
    let python = environment.as_ref().map_or("python3".into(), |path| quote(&format!("{}/bin/python", path.display())));
    if unittest.is_some() || ["pytest.ini", "conftest.py", "pyproject.toml", "setup.py", "tox.ini"].into_iter().any(has)
    {
        let probe = format!("{python} -c 'import importlib.util as u; assert u.find_spec(\"pytest\")'");
        runners.push(Runner { command: format!("{python} -m pytest"), probe });
        // One from outside would lack the environment's packages.
        runners.extend(environment.is_none().then(|| Runner::on_path("pytest")));
    }
    let rules = ["GNUmakefile", "makefile", "Makefile"].map(read).join("\n");
    let has_rule =
        |name: &&str| rules.lines().any(|line| line.split_once(':').is_some_and(|(rule, _)| rule.trim_end() == *name));
    runners.extend(["test", "check"].into_iter().find(has_rule).map(|rule| Runner::on_path(&format!("make {rule}"))));
    if let Some(arguments) = unittest {
        runners.push(Runner { command: format!("{python} -m unittest{arguments}"), probe: format!("{python} -V") });
    }
    runners
}

/// What `unittest` must be told to find a folder's Python tests, if it has any.
fn unittest_arguments(folder: &Path) -> Option<String> {
    ["", "tests", "test"].into_iter().find_map(|subfolder| {
        let entries = folder.join(subfolder).read_dir().ok()?.flatten();
        let names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let pattern = if names.iter().any(|name| name.starts_with("test") && name.ends_with(".py")) {
            ""
        } else if names.iter().any(|name| name.ends_with("_test.py")) {
            " -p '*_test.py'"
        } else {
            return None;
        };
        // Discovery enters only packages.
        let is_found = subfolder.is_empty() || names.iter().any(|name| name == "__init__.py");
        let start = if is_found { String::new() } else { format!(" -s {subfolder}") };
        Some(if is_found && pattern.is_empty() { String::new() } else { format!(" discover{start}{pattern}") })
    })
}

/// The nearest Python virtual environment in a folder or those above it, as a path from the first.
pub fn virtual_environment<'a>(upwards: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    upwards.enumerate().find_map(|(steps, folder)| {
        let is_environment = |name: &&str| folder.join(name).join("bin/python").exists();
        let name = [".venv", "venv", "env", ".env"].into_iter().find(is_environment)?;
        Some(PathBuf::from("../".repeat(steps)).join(name))
    })
}
