//! Tells commands from other text, and those that can be checks from those that must not.

use std::sync::LazyLock;

use coppice_shell::{Command, Script};
use regex::Regex;

use super::vocabulary::*;
use crate::words::pattern;

pub(super) static CODE: LazyLock<Regex> = LazyLock::new(|| pattern("`([^`]+)`"));
static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^`:：]{1,60}[:：] *`"));

/// The commands that a line opens with. In "`config.toml` has a port", the code is not one. With
/// `takes_any`, code that stands alone is one whatever its program.
pub(super) fn of_line(line: &str, takes_any: bool) -> Vec<String> {
    if !line.contains('`') {
        return Vec::from_iter(PROGRAM.is_match(line).then(|| line.into()));
    }
    let mut end = LEAD_IN.find(line).map_or(0, |lead| lead.end() - 1);
    let is_alone = takes_any && FILLER.is_match(&CODE.replace_all(line, ""));
    let mut commands = Vec::new();
    for found in CODE.captures_iter(line) {
        let whole = found.get_match();
        let command = &found[1];
        if !FILLER.is_match(&line[end.min(whole.start())..whole.start()])
            || !(is_alone || PROGRAM.is_match(command))
        {
            break;
        }
        commands.push(command.into());
        end = whole.end();
    }
    commands
}

/// The code in a line that starts with a known program, wherever it stands.
pub(super) fn mentioned(line: &str) -> Vec<String> {
    let code = CODE.captures_iter(line).map(|found| found[1].to_owned());
    code.filter(|code| PROGRAM.is_match(code)).collect()
}

/// In a transcript, only the lines with a prompt are commands.
pub(super) fn of_block(block: &str) -> Option<String> {
    let typed: Vec<&str> = block
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .collect();
    Some(if typed.is_empty() {
        block.into()
    } else {
        typed.join("\n")
    })
    .filter(|script| !script.is_empty())
}

pub(super) fn has_program(script: &str) -> bool {
    script.lines().any(|line| PROGRAM.is_match(line.trim()))
}

/// Whether a script may be run unasked, and will end. Text that is not understood may not: it is
/// listed for a person.
pub(super) fn is_fit(text: &str) -> bool {
    read_if_fit(text).is_some()
}

/// Whether it is fit although no label calls it a check, since it only looks.
pub(super) fn is_fit_unlabelled(text: &str) -> bool {
    let changes = |command: &Command| {
        let line = line_of(command);
        !READER.is_match(&line)
            && (CHANGER.is_match(&line) || command.is_under("sudo") || command.place.is_background)
    };
    read_if_fit(text).is_some_and(|script| !script.commands.iter().any(changes))
}

fn read_if_fit(text: &str) -> Option<Script> {
    // A shell would take `<file>` for two redirections.
    let script = Script::parse(&ANGLED_PLACEHOLDER.replace_all(text, "{placeholder}")).ok()?;
    let is_name = NAME.is_match(text) && !text.contains("bin/");
    // A shell reports success for whatever it sends to the background.
    let is_waited_for = script.commands.iter().any(|it| !it.place.is_background);
    let is_fit = !is_name
        && is_waited_for
        && !PLACEHOLDER.is_match(&script.unquoted)
        && !WIPES_BY_SQL.is_match(text)
        && script.commands.iter().all(is_fit_command);
    is_fit.then_some(script)
}

/// A command as the vocabulary describes it. A word with a space is a pattern or a message.
fn line_of(command: &Command) -> String {
    let words = command.unwrapped().iter();
    let words = words.map(|it| {
        if it.contains(char::is_whitespace) {
            "$_"
        } else {
            it
        }
    });
    Vec::from_iter(words).join(" ")
}

fn is_fit_command(command: &Command) -> bool {
    let line = line_of(command);
    let is_bounded = command.place.is_background || command.is_under("timeout");
    if command.program() == "rm" {
        let (flags, paths): (Vec<_>, Vec<_>) = command
            .arguments()
            .iter()
            .partition(|it| it.starts_with('-'));
        let is_recursive = flags.iter().any(|it| it.contains(['r', 'R']));
        !is_recursive || paths.iter().all(|path| IS_REBUILT.is_match(path))
    } else if WATCHES.is_match(&line) {
        is_bounded
    } else if READER.is_match(&line) || IS_HARMLESS.is_match(&line) {
        true
    } else {
        !WIPES_OR_PUBLISHES.is_match(&line) && (is_bounded || !SERVER.is_match(&line))
    }
}

/// A command without backticks, with the `*`, `_` and `\` that Markdown took for markup.
pub(super) fn as_written<'a>(command: &str, source: &'a str) -> Option<&'a str> {
    let plain = |text: &str| text.replace(['*', '_', '\\', '~'], "");
    let program = command.split(' ').next()?;
    let wanted = plain(command);
    let candidates = source.lines().flat_map(|line| {
        line.match_indices(program)
            .map(|(at, _)| line[at..].trim_end())
    });
    candidates
        .into_iter()
        .find(|written| plain(written) == wanted)
}
