//! Guesses denials from a command's output, where the sandbox could not see them.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_context::errors::pattern;
use regex::bytes::Regex;

use crate::{Denial, Grant, Layout, Refused, paths::real_path};

const MOST_LINES: usize = 20;

static REFUSED_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(if cfg!(target_os = "linux") {
        "[Rr]ead-only file system"
    } else {
        "[Oo]peration not permitted"
    })
});
static NO_NETWORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "etwork is unreachable|Could(n't| not) resolve (host|proxy)|failure in name resolution|",
        "failed to lookup address|getaddrinfo E(AI_AGAIN|NOTFOUND)|connect ENETUNREACH|Temporary failure resolving"
    ))
});

static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern("[Rr]ead-?only|[Pp]ermission denied|not permitted| busy|EROFS|EACCES|EBUSY")
});

/// The lines in which a program may be saying that it could not change a file.
pub(crate) fn complaints(output: &str) -> impl Iterator<Item = &str> {
    output
        .lines()
        .filter(|line| COMPLAINT.is_match(line.as_bytes()))
}

/// Reads a command's output for signs of a denial.
pub struct DenialReader<'a> {
    /// The limits that the command ran under.
    pub layout: &'a Layout,
    /// The folder that it started in.
    pub folder: &'a Path,
    /// Gives a path's name for the model.
    pub name: &'a dyn Fn(&Path) -> String,
}

impl DenialReader<'_> {
    /// The hidden file that the output says could not be read. To see reads would slow every
    /// command.
    pub fn hidden_file(&self, output: &str) -> Option<Denial> {
        let signs = ["Permission denied", "No such file", "ENOENT", "not found"];
        let path = output
            .lines()
            .filter(|line| signs.iter().any(|sign| line.contains(sign)))
            .take(MOST_LINES)
            .flat_map(|line| self.paths(line))
            .find(|path| self.layout.hides(path) && !path.starts_with("/proc") && path.exists())?;
        Some(guess(Denial::of_reading(&(self.name)(&path), &path)))
    }

    /// The write or connection that the output says was refused.
    pub fn write_or_connection(&self, output: &str) -> Option<Denial> {
        let barred = output
            .lines()
            .filter(|line| REFUSED_WRITE.is_match(line.as_bytes()) || line.contains(" busy"))
            .take(MOST_LINES)
            .find_map(|line| self.barred_path(line));
        let is_offline = !self.layout.network.is_open && NO_NETWORK.is_match(output.as_bytes());
        let network = is_offline.then(|| Denial::new("network access", Grant::Network));
        barred.or(network).map(guess)
    }

    fn barred_path(&self, line: &str) -> Option<Denial> {
        // A message begins with the program's own path, and ends with the file's.
        let path = self
            .paths(line)
            .filter(|path| self.layout.bars(path).is_some())
            .last()?;
        let barrier = self.layout.barrier(&path)?;
        Some(Refused::Write { path, barrier }.denial(self.name))
    }

    fn paths<'a>(&'a self, line: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        let is_delimiter = |c: char| c.is_whitespace() || "'\"`‘’:,()<>".contains(c);
        line.split(is_delimiter)
            .filter(|word| word.contains(['/', '.']))
            .filter_map(|word| real_path(&self.layout.outside(&self.folder.join(word))).ok())
    }
}

fn guess(denial: Denial) -> Denial {
    Denial {
        is_guess: true,
        ..denial
    }
}
