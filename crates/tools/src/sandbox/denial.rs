//! What was refused, and what would allow it.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_context::errors::pattern;
use regex::bytes::Regex;

use super::Layout;
use crate::{Workspace, workspace::real_path};

/// A widening of the limits for one call.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Network,
    Write(PathBuf),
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

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// Such as `writing /etc/hosts`.
    pub what: String,
    pub grant: Grant,
}

impl Denial {
    pub(crate) fn of_reading(name: &str) -> Self {
        Self { what: format!("reading {name}"), grant: Grant::Unconfined }
    }

    /// The line that tells the model.
    pub(crate) fn notice(&self) -> String {
        let remedy = match self.grant {
            Grant::Network => "The user can allow it with --allow-network",
            Grant::Write(_) => "Write in the workspace or $TMPDIR, or the user can allow it with --allow-write",
            Grant::Unconfined | Grant::Everything => "Only the user can allow it",
        };
        format!("[denied by the sandbox: {}. {remedy}.]", self.what)
    }
}

static REFUSED_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(if cfg!(target_os = "linux") { "[Rr]ead-only file system" } else { "[Oo]peration not permitted" })
});
static NO_NETWORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "etwork is unreachable|Could(n't| not) resolve (host|proxy)|failure in name resolution|",
        "failed to lookup address|getaddrinfo E(AI_AGAIN|NOTFOUND)|connect ENETUNREACH|Temporary failure resolving"
    ))
});

/// The denial that a command's output reports. The kernel tells only the program, so its words are all there is.
pub(crate) fn in_output(workspace: &Workspace, command: &str, output: &str, failed: bool) -> Option<Denial> {
    if let Some(found) = REFUSED_WRITE.find(output.as_bytes()) {
        let start = output[..found.start()].rfind('\n').map_or(0, |at| at + 1);
        let line = output[start..].lines().next().unwrap_or_default();
        let layout = workspace.layout()?;
        let denial = barred_path(workspace, &layout, line).or_else(|| barred_path(workspace, &layout, command));
        return denial
            .or(failed.then(|| Denial { what: "writing outside the workspace".into(), grant: Grant::Unconfined }));
    }
    if !workspace.limits.network && NO_NETWORK.is_match(output.as_bytes()) {
        return Some(Denial { what: "network access".into(), grant: Grant::Network });
    }
    let refusal = output.lines().find(|line| line.contains("Permission denied") || line.contains("No such file"))?;
    let layout = workspace.layout()?;
    let store = paths(workspace, refusal).find(|path| super::layout::within(&layout.hidden, path).is_some())?;
    Some(Denial::of_reading(&workspace.name(&store)))
}

/// The protected file that a command's output says it could not change.
pub(crate) fn protected_in_output(workspace: &Workspace, output: &str) -> Option<String> {
    let protection = workspace.limits.protection.as_ref()?;
    // To remove or replace a file that is mounted read-only fails as "busy".
    let refusals = output.lines().filter(|line| REFUSED_WRITE.is_match(line.as_bytes()) || line.contains(" busy"));
    let mut words = refusals.flat_map(|line| line.split(is_delimiter)).filter(|word| !word.is_empty());
    let path =
        words.find_map(|word| real_path(&workspace.folder.join(word)).ok().filter(|path| protection.covers(path)));
    Some(workspace.name(&path?))
}

fn is_delimiter(c: char) -> bool {
    c.is_whitespace() || "'\"`‘’:,()<>".contains(c)
}

fn barred_path(workspace: &Workspace, layout: &Layout, text: &str) -> Option<Denial> {
    let candidates: Vec<PathBuf> = paths(workspace, text).filter(|path| layout.bars(path).is_some()).collect();
    // A message begins with the program's own path, and ends with the file's.
    let path = candidates.last()?;
    let existing = layout.bars(path)?.ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
    Some(Denial { what: format!("writing {}", workspace.name(path)), grant: Grant::Write(existing.into()) })
}

fn paths<'a>(workspace: &'a Workspace, text: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
    let words = text.split(is_delimiter);
    words.filter(|word| word.contains(['/', '.'])).filter_map(|word| real_path(&workspace.folder.join(word)).ok())
}
