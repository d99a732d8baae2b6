//! Reads shell text into commands and their arguments, or says that it is not understood.
//!
//! [`Script::parse`] lists every simple command that a script may run: those in loops, functions
//! and substitutions, and those that it hands to `eval` or to another shell. Quoted text, comments
//! and other here-documents are data. Nothing is expanded or run, so `$name` stays as it is.
//!
//! ```
//! let script = coppice_shell::Script::parse("echo 'git push' && timeout 9 /bin/ls -l")?;
//! let programs: Vec<_> = script.commands.iter().map(|it| it.program()).collect();
//! assert_eq!(programs, ["echo", "ls"]);
//! # Ok::<(), coppice_shell::NotUnderstood>(())
//! ```
#![warn(missing_docs)]

mod chain;
mod reader;
mod syntax;
mod words;
mod wrappers;

pub use wrappers::{Wrapper, git_operands, operands};

/// The text is not valid Bash, or the parser cannot follow it. It may still run commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NotUnderstood;

/// What a piece of shell text may run.
#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command. A substitution comes before the command that it is part of.
    pub commands: Vec<Command>,
    /// Every pipeline of two or more stages.
    pub pipes: Vec<Pipe>,
    /// The text of all words, assignments and redirections, without the parts that are in quotes.
    pub unquoted: String,
}

impl Script {
    /// Reads `text` as Bash does.
    pub fn parse(text: &str) -> Result<Self, NotUnderstood> {
        reader::read(text)
    }
}

/// Commands that are joined by `|`.
#[derive(Debug)]
pub struct Pipe {
    /// The commands of each stage. A loop or a group has several.
    pub stages: Vec<Vec<Command>>,
    /// Whether a `!` turns its status around.
    pub is_negated: bool,
}

impl Pipe {
    /// The commands of all its stages.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.stages.iter().flatten()
    }
}

/// A program with its arguments.
#[derive(Clone, Debug)]
pub struct Command {
    /// Its words without their quotes, and without assignments and redirections. Never empty.
    pub words: Vec<String>,
    /// Its text as it was written, with its assignments and redirections.
    pub written: String,
    /// Where it stands in the script.
    pub place: Place,
}

/// Where a command stands in its script, and what follows from that.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// Which statement it is in, from 0. A statement is a line, with the lines that continue it.
    pub statement: usize,
    /// The byte at which it starts, or at which the command starts that hands it to a shell.
    pub offset: usize,
    /// The argument of each `cd` that leads to its folder.
    pub folder: Vec<String>,
    /// The wrappers that it runs under, such as `timeout`, from the outside in.
    pub wrappers: Vec<String>,
    /// What the script's exit status says about it.
    pub status: Status,
    /// Whether it is under a `!`.
    pub is_negated: bool,
    /// Whether it is started with `&`.
    pub is_background: bool,
    /// Whether its input comes from a pipe.
    pub reads_pipe: bool,
    /// Whether its output goes to a file or a substitution.
    pub is_captured: bool,
}

/// What an exit status of 0 from the whole script proves about one command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The command ran and succeeded.
    #[default]
    Decides,
    /// The command ran and succeeded, provided that the shell was given `pipefail`.
    DecidesWithPipefail,
    /// Nothing is proved, as in `a || true`, `a; b`, a loop or a substitution.
    Hidden,
}

impl Command {
    /// Its words, and then the words of each command inside a wrapper: `nice -n 5 ls`, then `ls`.
    pub fn layers(&self) -> impl Iterator<Item = &[String]> {
        std::iter::successors(Some(&self.words[..]), |words| wrappers::inside(words))
    }

    /// The words of the command that is inside all wrappers.
    pub fn unwrapped(&self) -> &[String] {
        self.layers().last().unwrap_or(&self.words)
    }

    /// The name of the program that is inside all wrappers, without its folder.
    pub fn program(&self) -> &str {
        file_name(&self.unwrapped()[0])
    }

    /// The arguments of the program that is inside all wrappers.
    pub fn arguments(&self) -> &[String] {
        &self.unwrapped()[1..]
    }

    /// Whether it runs under the wrapper of this name.
    pub fn is_under(&self, wrapper: &str) -> bool {
        self.place.wrappers.iter().any(|it| it == wrapper)
    }
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The file that a command runs, as opposed to those that it examines: the script that it gives to
/// an interpreter, or else the program itself. The file's arguments follow it.
pub fn file_run(words: &[String]) -> &[String] {
    wrappers::interpreted(words).unwrap_or(words)
}
