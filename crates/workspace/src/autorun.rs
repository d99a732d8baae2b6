//! Autorun files, which other programs obey later, outside the sandbox: git's metadata, hooks, and
//! the settings of agents.
//!
//! Those that no ordinary command changes are read-only, where the sandbox can do that. The others are
//! vetted once the command has ended, and a harmful change is put back.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use coppice_sandbox::paths::below;

use crate::{
    classifier::{Classifier, GitPath},
    git::metadata::Metadata,
};

/// They hold hooks, servers to start, or rules on what an agent may do.
const SETTINGS: [&str; 15] = [
    ".claude",
    ".codex",
    ".coppice",
    ".cursor/cli.json",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    ".gemini",
    ".husky",
    ".mcp.json",
    ".opencode",
    ".pi",
    ".vscode/mcp.json",
    ".vscode/tasks.json",
    "opencode.json",
    "opencode.jsonc",
];
/// Prose and checkouts, which start nothing.
const NOT_SETTINGS: [&str; 3] = [".claude/claude.md", ".claude/rules", ".claude/worktrees"];

pub(crate) enum Autorun {
    /// A path inside a git folder.
    Git(GitPath),
    /// `.git` itself. As a file, it leads git to any folder.
    GitLink,
    /// A file named `HEAD`, which can make its folder a bare repository.
    BareHead,
    /// Part of these settings or hooks.
    Settings(PathBuf),
}

impl Autorun {
    /// Which kind of autorun file a real path in the workspace is, if any.
    pub fn of(classifier: &Classifier, path: &Path) -> Option<Self> {
        if let Some(inside) = classifier.git_path(path) {
            return Some(Self::Git(inside));
        }
        let name = path.file_name()?;
        if name.eq_ignore_ascii_case(".git") {
            return Some(Self::GitLink);
        } else if name == "HEAD" {
            return Some(Self::BareHead);
        }
        let folder = classifier.around(path);
        // Packages ship such files, and nobody starts an agent among them.
        let named = settings_around(&classifier.root, path).filter(|_| !folder.is_generated);
        let obeyed = || {
            let configs = [folder.repository.config(), classifier.own().config()];
            let mut obeyed = configs.iter().flat_map(|config| &config.obeyed);
            obeyed.find(|it| below(it, path).is_some()).cloned()
        };
        named.or_else(obeyed).map(Self::Settings)
    }

    /// Whether it is only data, although it is git's.
    pub fn is_data(&self) -> bool {
        use Metadata::{Data, Object, Refs, State, Transient};
        matches!(self, Self::Git(inside) if [Object, Refs, State, Transient, Data].contains(&inside.kind))
    }

    /// Whether it is a cache or a log that a hook keeps under `.claude`, as opposed to settings, prose
    /// or code.
    fn is_hooks_data(&self, classifier: &Classifier, path: &Path) -> bool {
        let Self::Settings(settings) = self else {
            return false;
        };
        let is_inert =
            |file: std::fs::Metadata| file.is_dir() || (file.is_file() && file.mode() & 0o111 == 0);
        let inner = below(settings, path).filter(|_| settings.ends_with(".claude"));
        // A tracked file may be the settings of a guard, unless its name says otherwise.
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let is_record = name
            .split(['.', '-', '_'])
            .any(|it| ["state", "cache", "log"].contains(&it));
        inner.is_some_and(has_name_of_data)
            && path.symlink_metadata().map_or(true, is_inert)
            && (is_record || !classifier.own().tracks(path))
    }

    /// Whether the user has allowed writing it. That takes naming it, or a part of it.
    pub fn is_lifted(&self, path: &Path, allowed: &[PathBuf]) -> bool {
        let barrier = self.barrier(path);
        let names_it = |it: &PathBuf| it.starts_with(&barrier) && path.starts_with(it);
        allowed.iter().any(names_it)
    }

    /// The outermost path by which it can be allowed.
    pub fn barrier(&self, path: &Path) -> PathBuf {
        match self {
            Self::Git(inside) if self.is_data() => inside.folder.clone(),
            Self::Git(inside) => {
                let is_entry = |up: &&Path| up.parent() == Some(&inside.folder);
                path.ancestors().find(is_entry).unwrap_or(path).into()
            }
            Self::Settings(settings) => settings.clone(),
            Self::GitLink | Self::BareHead => path.into(),
        }
    }
}

/// Whether a path from `.claude` is named like a cache or a log.
pub(crate) fn has_name_of_data(inner: &Path) -> bool {
    const ENDINGS: [&str; 12] = [
        "", "cache", "csv", "db", "json", "jsonl", "lock", "log", "pid", "state", "tmp", "txt",
    ];
    const OBEYED: [&str; 7] = [
        "agents",
        "commands",
        "launch",
        "plugins",
        "scheduled",
        "settings",
        "skills",
    ];
    let name = inner.to_string_lossy().to_ascii_lowercase();
    let ending = Path::new(&name).extension().unwrap_or_default();
    let is_hidden_settings = name.split('/').any(|it| SETTINGS.contains(&it));
    ENDINGS.iter().any(|it| ending == *it)
        && !OBEYED.iter().any(|it| name.starts_with(it))
        && !is_hidden_settings
}

/// Whether a path may be an autorun file, by a quick look at its name.
pub(crate) fn may_be_autorun(classifier: &Classifier, path: &Path) -> bool {
    let is_in_hooks = path.parent().is_some_and(|it| it.ends_with("hooks"));
    let names = [".git", "HEAD", "config", "config.worktree", "commondir"];
    let obeyed = &classifier.own().config().obeyed;
    (is_in_hooks && classifier.git_path(path).is_some())
        || names.iter().any(|name| path.ends_with(name))
        || obeyed.iter().any(|it| path.starts_with(it))
        || settings_around(&classifier.root, path).is_some()
}

/// The settings that a path is, or is in.
fn settings_around(root: &Path, path: &Path) -> Option<PathBuf> {
    let inner = below(root, path)?;
    let lowered = format!("/{}/", inner.to_string_lossy().to_ascii_lowercase());
    let starts_with = |text: &str, name: &str| {
        text.strip_prefix(name)
            .is_some_and(|it| it.starts_with('/'))
    };
    lowered
        .match_indices('/')
        .enumerate()
        .find_map(|(depth, (at, _))| {
            let rest = &lowered[at + 1..];
            let name = SETTINGS.iter().find(|name| starts_with(rest, name))?;
            let is_exempt = NOT_SETTINGS.iter().any(|name| starts_with(rest, name));
            let names = inner.iter().take(depth + name.split('/').count());
            (!is_exempt).then(|| root.join(names.collect::<PathBuf>()))
        })
}

/// When a command's changes to autorun files are vetted.
#[derive(Clone, Copy, PartialEq)]
pub enum Vetted {
    /// As soon as it has ended.
    AtOnce,
    /// Much later, as for a background command, or never.
    Late,
}

/// What the sandbox is to make read-only for a command. That holds against `git checkout`,
/// `git config` and the installer of a hook manager too, so what those write is left out if it can be
/// vetted at once.
pub(crate) fn read_only(classifier: &Classifier, vetted: Vetted) -> Vec<PathBuf> {
    let repository = classifier.own();
    let config = repository.config();
    let mut paths = config.obeyed.clone();
    paths.extend(SETTINGS.map(|name| classifier.root.join(name)));
    paths.retain(|path| classifier.contains(path) && path.exists());
    if vetted == Vetted::Late {
        paths.extend(classifier.own_git_folder().map(|it| it.join("config")));
        return paths;
    }
    let mut written = Vec::from(NOT_SETTINGS.map(|name| classifier.root.join(name)));
    written.push(classifier.root.join(".husky"));
    written.extend(config.hooks.clone());
    paths.retain(|path| !repository.tracks(path) && !written.iter().any(|it| it.starts_with(path)));
    paths
}

/// What the sandbox holds a command to, and so which changes during it are to be vetted.
#[derive(Clone, Default)]
pub struct Confinement {
    /// Whoever changes one of these is not the command.
    pub(crate) read_only: Vec<PathBuf>,
    /// The real paths that the user has allowed to be written.
    pub(crate) allowed: Vec<PathBuf>,
    pub(crate) is_for_hooks: bool,
}

impl Confinement {
    pub(crate) fn vets(&self, classifier: &Classifier, path: &Path) -> bool {
        let is_vetted = |kind: Autorun| {
            let is_hooks_own = self.is_for_hooks && kind.is_hooks_data(classifier, path);
            !is_hooks_own && !kind.is_lifted(path, &self.allowed)
        };
        !self.read_only.iter().any(|it| path.starts_with(it))
            && Autorun::of(classifier, path).is_some_and(is_vetted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_count_at_any_depth_and_in_any_case() {
        let cases = [
            (".claude/settings.local.json", Some(".claude")),
            ("web/.Codex/config.toml", Some("web/.Codex")),
            (".vscode/tasks.json", Some(".vscode/tasks.json")),
            (
                ".claude/worktrees/w/.mcp.json",
                Some(".claude/worktrees/w/.mcp.json"),
            ),
            (".claude/worktrees/w/src/a.rs", None),
            (".claude/CLAUDE.md", None),
            (".vscode/extensions.json", None),
            (".pixi/env", None),
        ];
        let root = Path::new("/.claude/project");
        for (path, settings) in cases {
            let found = settings_around(root, &root.join(path));
            assert_eq!(found, settings.map(|it| root.join(it)), "{path}");
        }
    }
}
