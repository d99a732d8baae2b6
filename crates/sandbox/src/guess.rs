//! Guesses denials from a command's output, where the sandbox could not see them.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_context::errors::pattern;
use regex::bytes::Regex;
use rustix::fs::{Access, access};

use crate::{Denial, Grant, Layout, paths::real_path};

const MOST_LINES: usize = 20;

static NO_NETWORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "etwork is unreachable|Could(n't| not) resolve (host|proxy)|failure in name resolution|",
        "failed to lookup address|getaddrinfo E(AI_AGAIN|NOTFOUND)|connect ENETUNREACH|Temporary failure resolving"
    ))
});

/// A word in quotes, between colons, or with a slash or a dot in it.
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"[^\s'"`:,()<>]"#;
    pattern(&format!(
        r#"['"`]({word}+)['"`]|: (\w{word}*):|{word}*[/.]{word}*"#
    ))
});

static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "[Rr]ead-only file sys|[Pp]ermission denied|not permitted|resource busy|EROFS|EACCES|EBUSY",
    )
});

/// Whether a program may be saying that it could not use a file.
pub fn has_complaint(output: &str) -> bool {
    COMPLAINT.is_match(output.as_bytes())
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

    /// The file that the output says could not be changed, with the denial of that. The kernel tells
    /// only the program, and to stop each call to look would slow it and let signals interrupt it.
    pub fn barred_file(&self, output: &str) -> Option<(PathBuf, Denial)> {
        let complaints = output.lines().filter(|line| has_complaint(line));
        // A message begins with the program's own path, and ends with the file's.
        let barred = |line| {
            self.paths(line)
                .filter(|it| self.is_barred(it, line))
                .last()
        };
        let path = complaints.take(MOST_LINES).find_map(barred)?;
        let what = format!("writing {}", (self.name)(&path));
        let denial = Denial::new(what, Grant::Write(self.layout.barrier(&path)?));
        Some((path, guess(denial)))
    }

    fn is_barred(&self, path: &Path, complaint: &str) -> bool {
        // Landlock's error is the same as that for a file which the user may not write either.
        let nearest = path.ancestors().find(|it| it.exists()).unwrap_or(path);
        let is_of_mount = complaint.contains("-only") || complaint.contains("EROFS");
        let is_of_sandbox = is_of_mount || access(nearest, Access::WRITE_OK).is_ok();
        is_of_sandbox && self.layout.bars(path).is_some() && !self.layout.hides(path)
    }

    /// The denial of the network, if the output says that it could not be reached.
    pub fn connection(&self, output: &str) -> Option<Denial> {
        let is_offline = !self.layout.network.is_open && NO_NETWORK.is_match(output.as_bytes());
        is_offline.then(|| guess(Denial::new("network access", Grant::Network)))
    }

    fn paths(&self, line: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let line = line.replace(['‘', '’'], "'");
        let found = FILE_NAME.captures_iter(line.as_bytes());
        let words =
            found.filter_map(|it| str::from_utf8(it.iter().flatten().last()?.as_bytes()).ok());
        let paths =
            words.filter_map(|word| real_path(&self.layout.outside(&self.folder.join(word))).ok());
        Vec::from_iter(paths).into_iter()
    }
}

fn guess(denial: Denial) -> Denial {
    Denial {
        is_guess: true,
        ..denial
    }
}
