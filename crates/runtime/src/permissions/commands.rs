//! Whether a shell script fits the pattern of a `Bash` rule.

use coppice_shell::{Command, Script, file_name};
use regex::Regex;

pub(super) fn compile(pattern: &str) -> Option<Regex> {
    let (start, rest) = match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(start) => (start, "(?: .*)?"),
        None => (pattern, ""),
    };
    let start = regex::escape(&plain(start)).replace(r"\*", ".*");
    Regex::new(&format!("(?s)^{start}{rest}$")).ok()
}

/// Whether a script, or any command or pipe in it, fits a pattern.
///
/// Text that is not understood could run anything, so it fits every pattern: a `deny` rule denies
/// it, an `ask` rule asks, and a hook with a condition runs.
pub(super) fn fits(pattern: &Regex, text: &str) -> bool {
    let Ok(script) = Script::parse(text) else {
        return true;
    };
    let pipes = script.pipes.iter().map(|pipe| {
        let stages = pipe.stages.iter().filter_map(|stage| stage.last());
        Vec::from_iter(stages.map(|it| it.unwrapped().join(" "))).join(" | ")
    });
    let spans_commands = ["&", ";", r"\|\|"]
        .iter()
        .any(|it| pattern.as_str().contains(it));
    let whole = spans_commands.then(|| plain(text));
    let commands = script.commands.iter().flat_map(spellings);
    commands
        .chain(pipes)
        .chain(whole)
        .any(|it| pattern.is_match(&it))
}

/// Patterns and commands are compared without quotes, and with single spaces.
fn plain(text: &str) -> String {
    Vec::from_iter(text.replace(['"', '\''], "").split_whitespace()).join(" ")
}

/// The ways to write a command: as it stands, and with and without each wrapper, its program's
/// folder, and git's own options.
fn spellings(command: &Command) -> impl Iterator<Item = String> {
    let layers = command.layers().flat_map(|words| {
        let name = file_name(&words[0]);
        let arguments = match name {
            "git" => coppice_shell::git_operands(&words[1..]),
            _ => &words[1..],
        };
        let named = |arguments: &[String]| [&[name.to_owned()], arguments].concat().join(" ");
        [words.join(" "), named(&words[1..]), named(arguments)]
    });
    layers.chain([plain(&command.written)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(pattern: &str, script: &str) -> bool {
        fits(&compile(pattern).unwrap(), script)
    }

    #[test]
    fn a_command_is_found_wherever_it_stands() {
        for script in [
            "git reset",
            "true && git  reset --hard",
            "echo $(git reset)",
            "A=1 timeout 5 git reset x",
            "if git reset; then :; fi",
            "bash -c 'git reset --hard'",
            "EDITOR='vi -n' nice -n 5 /usr/bin/git -C . -c a=b 'reset'",
            "ls | xargs -n 1 env -u A stdbuf -oL git reset",
            "bash -euo pipefail <<END\ngit reset\nEND",
            "cat <<END\n${a:-`git reset`}\nEND",
            "git \\\n  reset >/dev/null",
            "echo 'this is not understood",
        ] {
            assert!(covers("git reset:*", script), "{script}");
        }
        for script in [
            "git resets",
            "echo git reset",
            "git status",
            "git commit -m 'a; git reset b'",
            "cat <<'END'\ngit reset\n$(git reset)\nEND",
            "true # ; git reset",
            "command -v git reset",
        ] {
            assert!(!covers("git reset *", script), "{script}");
        }
        assert!(covers("curl * | sh", "cd a && curl b | sh && ls"));
        assert!(
            covers("echo * > .env", "cd a && echo 'a' > .env; ls")
                && covers("sudo *", "sudo -u a ls")
        );
        assert!(covers("git commit -m 'wip'", "git commit -m \"wip\""));
        assert!(covers("cd * && make", "cd a &&  make") && covers("CI=1 make", "ls; CI=1 make"));
        assert!(covers("git * main", "git push origin main") && !covers("npm test", "npm test -u"));
    }
}
