//! Finds the command that runs a project's tests.

use std::path::Path;

use crate::{Workspace, text};

pub fn detect(workspace: &Workspace) -> Option<String> {
    let upwards = || workspace.folder.ancestors().take_while(|folder| folder.starts_with(&workspace.root));
    let (steps, command) = upwards().enumerate().find_map(|(steps, folder)| {
        // In a monorepo the lockfile is at the top.
        Some((steps, runner(folder, |name| upwards().skip(steps).any(|folder| folder.join(name).exists()))?))
    })?;
    Some(if steps == 0 { command.into() } else { format!("cd {} && {command}", "../".repeat(steps)) })
}

fn runner(folder: &Path, has_lockfile: impl Fn(&str) -> bool) -> Option<&'static str> {
    let has = |name: &str| folder.join(name).exists();
    let read = |name: &str| text::read_document(&folder.join(name)).unwrap_or_default();
    let has_python_tests = |folder: &Path| {
        let mut names =
            folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        names.any(|name| (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py"))
    };
    let package: serde_json::Value = serde_json::from_str(&read("package.json")).unwrap_or_default();
    let is_python = ["pytest.ini", "conftest.py", "pyproject.toml", "setup.py", "tox.ini"].into_iter().any(has)
        || [folder, &folder.join("tests"), &folder.join("test")].into_iter().any(has_python_tests);
    Some(match () {
        () if has("Cargo.toml") => "cargo test --no-fail-fast",
        () if has("go.mod") => "go test ./...",
        () if package["scripts"]["test"].is_string() => match () {
            () if has_lockfile("pnpm-lock.yaml") => "pnpm test",
            () if has_lockfile("yarn.lock") => "yarn test",
            () => "npm test",
        },
        () if is_python && has(".venv/bin/pytest") => ".venv/bin/python -m pytest",
        () if is_python => "python3 -m pytest",
        () => {
            let rules = ["GNUmakefile", "makefile", "Makefile"].map(read).join("\n");
            let has_rule = |name: &str| {
                rules.lines().any(|line| line.split_once(':').is_some_and(|(rule, _)| rule.trim_end() == name))
            };
            return has_rule("test").then_some("make test").or(has_rule("check").then_some("make check"));
        }
    })
}
