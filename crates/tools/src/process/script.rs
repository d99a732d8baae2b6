//! Chooses the shell's options for a test or a check, so that a pipe does not hide a failure. The
//! command's own text is run as it was written.

use coppice_commands::{runs_tests, wants_pipefail};
use coppice_sandbox::quote;
use coppice_shell::{Command, Pipe, Script};

/// The status of a program that was ended by SIGPIPE, because the next in its pipe stopped reading.
pub const BROKEN_PIPE: i32 = 141;

/// The script for a command of the model's that runs tests. In text that is not understood, a pipe
/// fails if any part of it does.
pub fn of_tests(command: &str) -> String {
    if Script::parse(command).map_or(true, |script| wants_pipefail(&script)) {
        format!("(set -o pipefail) 2>/dev/null && set -o pipefail; {command}")
    } else {
        command.into()
    }
}

/// Whether a command line starts a test runner. Text that is not understood starts none.
pub fn expects_tests(command: &str) -> bool {
    Script::parse(command).is_ok_and(|script| script.commands.iter().any(runs_tests))
}

/// A hint for a failure that a pipe may have caused by cutting the tests off.
pub fn cut_off_hint(command: &str) -> Option<String> {
    let script = Script::parse(command).ok()?;
    let mut pipes = script.pipes.iter().filter(|pipe| has_tests(pipe));
    let reader = pipes.find_map(early_reader)?.program();
    Some(format!(
        "[`{reader}` may have cut the tests off. For their own status, run them without it.]"
    ))
}

/// A check, in which every command must pass.
pub struct CheckScript<'a> {
    text: &'a str,
    /// In text that is not understood, no pipe is exempt from failing with any of its parts.
    script: Option<Script>,
}

/// A pipe that may fail only because one of its programs stops reading.
pub struct CutOff<'a> {
    /// A line of the statement that holds it.
    pub line: usize,
    /// If it runs tests: the check up to the program that stops reading. That part must pass by
    /// itself, since tests that were cut off have not passed.
    pub tests: Option<&'a str>,
}

impl<'a> CheckScript<'a> {
    pub fn new(text: &'a str) -> Self {
        let script = Script::parse(text).ok();
        Self { text, script }
    }

    /// Whether a summary that says "no tests ran" fails it, as it does in text that is not
    /// understood.
    pub fn may_run_tests(&self) -> bool {
        let script = self.script.as_ref();
        script.is_none_or(|script| script.commands.iter().any(runs_tests))
    }

    /// The script to run. In the statements of the `excused` lines, a pipe takes the status of its
    /// last part alone.
    pub fn with_excused(&self, excused: &[usize]) -> String {
        if self.script.is_some() && self.pipes().next().is_none() && !self.text.contains('\n') {
            return format!("set -e\n{}", self.text);
        }
        let asking = self
            .pipes()
            .filter(|pipe| asks_for_last_status(pipe) && !self.beside(pipe).any(has_tests));
        let lines = asking.filter_map(|pipe| Some(self.line_of(pipe.commands().next()?)));
        let lines = lines.chain(excused.iter().copied());
        format!(
            "script={} last_decides='{}'\n{}",
            quote(self.text),
            Vec::from_iter(lines.map(|line| line.to_string())).join(" "),
            include_str!("check.sh")
        )
    }

    /// The pipes that may be cut off, in order.
    pub fn cut_offs(&self) -> impl Iterator<Item = CutOff<'a>> {
        self.pipes().filter_map(|pipe| {
            let reader = early_reader(pipe)?;
            let tests = if has_tests(pipe) {
                // The excuse would hold for the other pipes of its statement too.
                (self.beside(pipe).count() == 1).then_some(())?;
                Some(self.before(reader, pipe)?)
            } else if self.beside(pipe).any(has_tests) {
                return None;
            } else {
                None
            };
            let line = self.line_of(reader);
            Some(CutOff { line, tests })
        })
    }

    /// The text up to the `|` that feeds `reader`, if that holds all the tests of the pipe.
    fn before(&self, reader: &Command, pipe: &Pipe) -> Option<&'a str> {
        let mut tests = pipe.commands().filter(|it| runs_tests(it));
        let offset = reader.place.offset;
        tests.all(|it| it.place.offset < offset).then_some(())?;
        let text = self.text.get(..offset)?;
        text.trim_end().trim_end_matches('&').strip_suffix('|')
    }

    fn line_of(&self, command: &Command) -> usize {
        let before = self.text.bytes().take(command.place.offset);
        before.filter(|byte| *byte == b'\n').count() + 1
    }

    fn pipes(&self) -> impl Iterator<Item = &Pipe> {
        self.script.iter().flat_map(|script| &script.pipes)
    }

    /// The pipes of the statement that holds `pipe`. They share one setting of `pipefail`.
    fn beside(&self, pipe: &Pipe) -> impl Iterator<Item = &Pipe> {
        let statement = |pipe: &Pipe| pipe.commands().next().map(|it| it.place.statement);
        let wanted = statement(pipe);
        self.pipes().filter(move |it| statement(it) == wanted)
    }
}

fn has_tests(pipe: &Pipe) -> bool {
    pipe.commands().any(runs_tests)
}

/// A failure early in a negated pipe would count as success, and `./tool --bad | grep -q usage`
/// asks only about the output.
fn asks_for_last_status(pipe: &Pipe) -> bool {
    let last = pipe.stages.last().and_then(|stage| sole_command(stage));
    pipe.is_negated || last.is_some_and(|it| is_grep_with(it, &['q'], &["--quiet"]))
}

/// The first program of a pipe that may end before its input does.
fn early_reader(pipe: &Pipe) -> Option<&Command> {
    let is_endless = pipe.commands().next()?.program() == "yes" && !has_tests(pipe);
    let mut readers = pipe.stages[1..].iter().filter_map(|it| sole_command(it));
    readers.find(|it| {
        is_endless
            || matches!(it.program(), "head" | "sed" | "awk")
            || is_grep_with(it, &['q', 'm', 'l'], &["--quiet", "--max-count"])
    })
}

/// The command of a stage that is neither a loop nor a group.
fn sole_command(stage: &[Command]) -> Option<&Command> {
    let (last, substituted) = stage.split_last()?;
    let is_sole = substituted.iter().all(|it| it.place.is_captured);
    is_sole.then_some(last)
}

fn is_grep_with(command: &Command, letters: &[char], names: &[&str]) -> bool {
    let is_wanted = |word: &String| match word.strip_prefix('-') {
        Some(flags) if !flags.starts_with('-') => flags.contains(letters),
        _ => names.iter().any(|name| word.starts_with(name)),
    };
    matches!(command.program(), "grep" | "egrep" | "fgrep" | "rg")
        && command.arguments().iter().any(is_wanted)
}
