//! Tells commands from other text, and those that can be checks from those that must not.

use std::sync::LazyLock;

use regex::Regex;

use super::vocabulary::*;
use crate::words::pattern;

pub(super) static CODE: LazyLock<Regex> = LazyLock::new(|| pattern("`([^`]+)`"));
static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^`:：]{1,60}[:：] *`"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[^"]*"|'[^']*'|(?m:(?:^|\s)#.*$)"#));
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"&&|[;|\n]"));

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

/// Whether a script may be run unasked, and will end.
pub(super) fn is_fit(script: &str) -> bool {
    // What is quoted is a pattern or a message.
    let bare = QUOTED.replace_all(script, " $$quoted");
    let is_name = NAME.is_match(script) && !script.contains("bin/");
    !is_name
        && !PLACEHOLDER.is_match(&bare)
        && !WIPES_BY_SQL.is_match(script)
        && SEPARATOR.split(&bare).map(str::trim).all(is_fit_command)
}

/// Whether it is fit although no label calls it a check, since it only looks.
pub(super) fn is_fit_unlabelled(script: &str) -> bool {
    let bare = QUOTED.replace_all(script, " $$quoted");
    let changes = |command: &str| !READER.is_match(command) && CHANGER.is_match(command);
    is_fit(script) && !SEPARATOR.split(&bare).map(str::trim).any(changes)
}

fn is_fit_command(command: &str) -> bool {
    let is_bounded =
        command.ends_with('&') || command.contains(" & ") || command.starts_with("timeout ");
    if let Some(removed) = command.strip_prefix("rm ") {
        let mut paths = removed.split_whitespace().filter(|it| !it.starts_with('-'));
        let is_recursive = removed
            .split_whitespace()
            .any(|it| it.starts_with('-') && it.contains(['r', 'R']));
        !is_recursive || paths.all(|path| IS_REBUILT.is_match(path))
    } else if WATCHES.is_match(command) {
        is_bounded
    } else if READER.is_match(command) || IS_HARMLESS.is_match(command) {
        true
    } else {
        !WIPES_OR_PUBLISHES.is_match(command) && (is_bounded || !SERVER.is_match(command))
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
