//! The programs that run another command, and where that command is among their arguments.

use crate::file_name;

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
const INTERPRETERS: [&str; 7] = ["source", ".", "node", "ruby", "perl", "php", "bats"];

const WRAPPERS: [Wrapper; 14] = [
    Wrapper::new("builtin", "", 0),
    Wrapper::new("command", "", 0),
    Wrapper::new("doas", "-u -C", 0),
    Wrapper::new("env", "-u -C --unset --chdir", 0),
    Wrapper::new("exec", "-a", 0),
    Wrapper::new("ionice", "-c -n --class --classdata", 0),
    Wrapper::new("nice", "-n --adjustment", 0),
    Wrapper::new("nohup", "", 0),
    Wrapper::new("setsid", "", 0),
    Wrapper::new("stdbuf", "-i -o -e --input --output --error", 0),
    Wrapper::new("sudo", "-u -g -C -D -p --user --group --chdir", 0),
    Wrapper::new("time", "-f -o --format --output", 0),
    Wrapper::new("timeout", "-k -s --kill-after --signal", 1),
    Wrapper::new(
        "xargs",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        0,
    ),
];

/// A program whose arguments end with another command.
pub struct Wrapper {
    name: &'static str,
    options_with_value: &'static str,
    own_operands: usize,
}

impl Wrapper {
    /// `name` is the program with any subcommands, such as `uv run`. The inner command follows the
    /// options and `own_operands` more words. Both lists are separated by spaces.
    pub const fn new(
        name: &'static str,
        options_with_value: &'static str,
        own_operands: usize,
    ) -> Self {
        Self {
            name,
            options_with_value,
            own_operands,
        }
    }

    /// The command inside `words`, if they start this wrapper and give it one.
    pub fn inside<'a>(&self, mut words: &'a [String]) -> Option<&'a [String]> {
        for name in self.name.split(' ') {
            let (first, rest) = words.split_first()?;
            (file_name(first) == name).then_some(())?;
            words = operands(rest, self.options_with_value);
        }
        let words = words.get(self.own_operands..)?;
        let program = words
            .iter()
            .position(|it| it != "--" && !it.contains('='))?;
        Some(&words[program..])
    }
}

/// The arguments from the first that is neither an option nor an option's value.
/// `options_with_value` is separated by spaces.
pub fn operands<'a>(mut arguments: &'a [String], options_with_value: &str) -> &'a [String] {
    while let [option, rest @ ..] = arguments
        && option.starts_with(['-', '+'])
    {
        // In a cluster such as `-euo pipefail`, the last letter takes the value.
        let ends_cluster = |short: &str| {
            short.len() == 2
                && option.ends_with(&short[1..])
                && option[1..].bytes().all(|it| it.is_ascii_alphabetic())
        };
        let mut known = options_with_value.split(' ');
        let has_value = known.any(|it| it == option || ends_cluster(it));
        arguments = rest.get(usize::from(has_value)..).unwrap_or_default();
    }
    arguments
}

/// The arguments of git from its subcommand on.
pub fn git_operands(arguments: &[String]) -> &[String] {
    operands(
        arguments,
        "-C -c --config-env --git-dir --namespace --work-tree",
    )
}

/// Whether one of the options before the operands holds this letter.
fn has_flag(arguments: &[String], operands: &[String], letter: char) -> bool {
    let options = &arguments[..arguments.len() - operands.len()];
    let holds = |it: &String| it.starts_with('-') && !it.starts_with("--") && it.contains(letter);
    options.iter().any(holds)
}

pub(crate) fn inside(words: &[String]) -> Option<&[String]> {
    let inner = WRAPPERS.iter().find_map(|it| it.inside(words))?;
    let only_looks_up =
        words[0] == "command" && ['v', 'V'].iter().any(|it| has_flag(words, inner, *it));
    (!only_looks_up).then_some(inner)
}

/// Where a command takes shell text from.
pub(crate) enum ShellText {
    Argument(String),
    Input,
}

pub(crate) fn shell_text(words: &[String]) -> Option<ShellText> {
    let (program, arguments) = words.split_first()?;
    if program == "eval" {
        return Some(ShellText::Argument(arguments.join(" ")));
    }
    SHELLS.contains(&file_name(program)).then_some(())?;
    let operands = operands(arguments, "-o -O --rcfile");
    let has = |letter| has_flag(arguments, operands, letter);
    match operands.first() {
        _ if has('n') => None,
        Some(text) if has('c') => Some(ShellText::Argument(text.clone())),
        Some(_) if !has('s') => None,
        _ => Some(ShellText::Input),
    }
}

/// The script file that `words` give to an interpreter, with its arguments.
pub(crate) fn interpreted(words: &[String]) -> Option<&[String]> {
    let (program, arguments) = words.split_first()?;
    let name = file_name(program);
    // These flags give code or a module in place of a file, or only check the file's syntax.
    let (options_with_value, runs_no_file) = match name {
        _ if SHELLS.contains(&name) => ("-o -O --rcfile", "cn"),
        _ if name.starts_with("python") => ("-W -X", "cm"),
        _ if INTERPRETERS.contains(&name) => ("-r -I --require --import", "cel"),
        _ => return None,
    };
    let script = operands(arguments, options_with_value);
    let is_flag = |it: &String| it.len() <= 3 && it.ends_with(|c| runs_no_file.contains(c));
    let options = &arguments[..arguments.len() - script.len()];
    let is_ruled_out = options.iter().any(|it| is_flag(it) || it == "--check");
    (!script.is_empty() && !is_ruled_out).then_some(script)
}
