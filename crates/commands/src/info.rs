//! What a shell command line says about its output: a file printed with `sed` ages like any other
//! read.

use coppice_context::{Kind, Lines, Pin, ResultInfo, TestScope};
use coppice_shell::{Command, Script, Status};

use crate::{pass_summary, reports_failed_tests, runners::Run, runs_tests, wants_pipefail};

const MOST_FILES: usize = 50;

/// The facts about a run of `command`. `label` names the tool that ran it.
///
/// Text that is not understood counts as a command that ran no tests. It can fail, and never passes.
pub fn info(label: &str, command: &str, output: &str, exited_badly: bool) -> ResultInfo {
    let script = Script::parse(command).unwrap_or_default();
    let ran_tests = script.commands.iter().any(runs_tests);
    // Whatever prints a diff shows the text of the files in it.
    let in_diff = output
        .lines()
        .filter_map(|line| line.strip_prefix("+++ b/"));
    let in_diff: Vec<String> = in_diff.take(MOST_FILES).map(Into::into).collect();
    let prints = |kind| {
        let mut first = script.commands.iter().filter(|it| it.place.statement == 0);
        first.any(|it| kind_of(it) == kind)
    };
    let kind = if ran_tests {
        Kind::Command
    } else if prints(Kind::Read) || (!in_diff.is_empty() && !exited_badly) {
        Kind::Read
    } else if prints(Kind::Search) {
        Kind::Search
    } else {
        Kind::Command
    };
    let tests_failed =
        kind == Kind::Command && (ran_tests || exited_badly) && reports_failed_tests(output);
    let pin = if tests_failed || (ran_tests && exited_badly && !is_a_slip(output)) {
        Some(Pin::FailedTests)
    } else {
        (exited_badly && kind == Kind::Command && !is_a_slip(output)).then_some(Pin::Failure)
    };
    let failed = exited_badly || tests_failed;
    let proves = |command: &&Command| match command.place.status {
        Status::Decides => true,
        Status::DecidesWithPipefail => wants_pipefail(&script),
        Status::Hidden => false,
    };
    let proved = || script.commands.iter().filter(proves);
    let passed = !failed && proved().any(runs_tests);
    ResultInfo {
        kind,
        label: format!("{label} {}", command.trim()),
        paths: if kind == Kind::Read {
            files_named(&script).chain(in_diff).collect()
        } else {
            Vec::new()
        },
        lines: if kind == Kind::Read {
            Lines::Unknown
        } else {
            Lines::All
        },
        command: Some(command.split_whitespace().collect::<Vec<_>>().join(" ")),
        failed,
        passed,
        tests: if failed {
            scopes_of_failure(&script).unwrap_or_default()
        } else {
            proved().filter_map(scope_of_pass).collect()
        },
        pass_summary: passed
            .then(|| pass_summary(output))
            .flatten()
            .map(Into::into),
        items_done: None,
        pin,
    }
}

/// What a command adds to the output. In a pipe, it is the first stage that says what is shown.
fn kind_of(command: &Command) -> Kind {
    let arguments: Vec<&str> = command.arguments().iter().map(String::as_str).collect();
    match (command.program(), &arguments[..]) {
        _ if command.place.reads_pipe || command.place.is_captured => Kind::Command,
        ("cat" | "nl" | "head" | "tail" | "bat", [_, ..])
        | ("sed", ["-n", ..])
        | ("git", ["diff" | "show", ..]) => Kind::Read,
        ("rg" | "grep" | "egrep" | "ag" | "find" | "fd" | "ls" | "tree", _)
        | ("git", ["grep" | "ls-files", ..]) => Kind::Search,
        _ => Kind::Command,
    }
}

fn scope_of_pass(command: &Command) -> Option<TestScope> {
    match Run::of(command)? {
        Run::Tests(scope) => Some(scope),
        Run::TestScript | Run::Build(_) => None,
    }
}

/// All the tests that may have caused a failure, if all of them are known.
fn scopes_of_failure(script: &Script) -> Option<Vec<TestScope>> {
    let scope = |run| match run {
        Run::Tests(scope) | Run::Build(scope) => Some(scope),
        Run::TestScript => None,
    };
    script
        .commands
        .iter()
        .filter_map(Run::of)
        .map(scope)
        .collect()
}

/// A mistyped path or program says nothing about the project.
fn is_a_slip(output: &str) -> bool {
    let mut said = output
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('['));
    said.all(|line| line.contains("No such file") || line.contains("not found"))
}

fn files_named(script: &Script) -> impl Iterator<Item = String> {
    let is_file = |word: &&str| {
        let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
        (1..=5).contains(&extension.len())
            && extension.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let arguments = script.commands.iter().flat_map(Command::arguments);
    // Git names a file of some revision as `REVISION:PATH`.
    let paths = arguments.filter_map(|word| word.rsplit(':').next());
    paths
        .filter(is_file)
        .map(|path| path.trim_start_matches("./").to_owned())
}
