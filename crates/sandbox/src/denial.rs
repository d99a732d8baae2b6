//! What was refused, and what would allow it.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_context::errors::pattern;
use regex::bytes::Regex;

use crate::{Layout, layout::within, paths::real_path};

/// A widening of the limits for one call.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    /// To reach the network.
    Network,
    /// To write at this path.
    Write(PathBuf),
    /// To run where there is no sandbox.
    Unconfined,
    /// For what the user runs by hand.
    Everything,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network => f.write_str("with network access"),
            Self::Write(path) => write!(f, "with write access to {}", path.display()),
            Self::Unconfined | Self::Everything => f.write_str("outside the sandbox"),
        }
    }
}

/// Something that the sandbox refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// Such as `writing /etc/hosts`.
    pub what: String,
    /// What would allow it.
    pub grant: Grant,
}

impl Denial {
    /// The denial of reading a hidden file.
    pub fn of_reading(name: &str) -> Self {
        Self {
            what: format!("reading {name}"),
            grant: Grant::Unconfined,
        }
    }

    /// The line that tells the model.
    pub fn notice(&self) -> String {
        let remedy = match self.grant {
            Grant::Network => "The user can allow it with --allow-network",
            Grant::Write(_) => {
                "Write in the workspace or $TMPDIR, or the user can allow it with --allow-write"
            }
            Grant::Unconfined | Grant::Everything => "Only the user can allow it",
        };
        format!("[denied by the sandbox: {}. {remedy}.]", self.what)
    }
}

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

/// Finds denials in a command's output. The kernel tells only the program, so its words are all
/// there is.
pub struct DenialReader<'a> {
    /// The limits that the command ran under.
    pub layout: &'a Layout,
    /// The folder that it started in.
    pub folder: &'a Path,
    /// Gives a path's name for the model.
    pub name: &'a dyn Fn(&Path) -> String,
}

impl DenialReader<'_> {
    /// The denial that the output of `command` reports.
    pub fn denial(&self, command: &str, output: &str, failed: bool) -> Option<Denial> {
        if let Some(found) = REFUSED_WRITE.find(output.as_bytes()) {
            let start = output[..found.start()].rfind('\n').map_or(0, |at| at + 1);
            let line = output[start..].lines().next().unwrap_or_default();
            let unknown = || Denial {
                what: "writing outside the workspace".into(),
                grant: Grant::Unconfined,
            };
            return self
                .barred_path(line)
                .or_else(|| self.barred_path(command))
                .or(failed.then(unknown));
        }
        if !self.layout.network && NO_NETWORK.is_match(output.as_bytes()) {
            return Some(Denial {
                what: "network access".into(),
                grant: Grant::Network,
            });
        }
        let refusal = output
            .lines()
            .find(|line| line.contains("Permission denied") || line.contains("No such file"))?;
        let store = self
            .paths(refusal)
            .find(|path| within(&self.layout.hidden, path).is_some())?;
        Some(Denial::of_reading(&(self.name)(&store)))
    }

    /// Whatever may be a path, in the lines that say that a file could not be changed.
    pub fn unchangeable<'a>(&'a self, output: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        // To remove or replace a file that is mounted read-only fails as "busy".
        let is_refusal =
            |line: &&str| REFUSED_WRITE.is_match(line.as_bytes()) || line.contains(" busy");
        let words = output.lines().filter(is_refusal).flat_map(words);
        words.filter_map(|word| real_path(&self.folder.join(word)).ok())
    }

    fn barred_path(&self, text: &str) -> Option<Denial> {
        // A message begins with the program's own path, and ends with the file's.
        let path = self
            .paths(text)
            .filter(|path| self.layout.bars(path).is_some())
            .last()?;
        let existing = self
            .layout
            .bars(&path)?
            .ancestors()
            .find(|path| path.exists());
        let grant = Grant::Write(existing.unwrap_or(Path::new("/")).into());
        Some(Denial {
            what: format!("writing {}", (self.name)(&path)),
            grant,
        })
    }

    fn paths<'a>(&'a self, text: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
        let words = words(text).filter(|word| word.contains(['/', '.']));
        words.filter_map(|word| real_path(&self.folder.join(word)).ok())
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_delimiter = |c: char| c.is_whitespace() || "'\"`‘’:,()<>".contains(c);
    text.split(is_delimiter).filter(|word| !word.is_empty())
}
