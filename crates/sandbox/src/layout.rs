//! The limits as lists of real paths. The sandbox enforces them on commands, and the file tools
//! check the same lists.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Level, Limits};

/// Under the home folder, unless absolute.
const CREDENTIAL_STORES: [&str; 25] = [
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".docker/config.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".netrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "Library/Keychains",
    "/etc/shadow",
    "/run/secrets",
];

/// What git obeys in its own folder. It would run these later, outside the sandbox.
const GIT_CONTROLS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

/// What a command may do, as real paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Where it may write.
    pub writable: Vec<PathBuf>,
    /// The exceptions within those.
    pub read_only: Vec<PathBuf>,
    /// What it may not even read.
    pub hidden: Vec<PathBuf>,
    /// Whether it may reach the network.
    pub network: bool,
}

impl Layout {
    /// Works out the paths for a workspace, with its temporary folder and build caches.
    pub fn new(root: &Path, limits: &Limits, temporary: &Path, caches: Vec<PathBuf>) -> Self {
        let git_folders = git_folders(root);
        let mut writable = [&limits.writable[..], &caches, &[temporary.into()]].concat();
        if limits.level != Level::ReadOnly {
            writable.push(root.into());
            writable.extend(
                git_folders
                    .iter()
                    .filter(|folder| !folder.starts_with(root))
                    .cloned(),
            );
        }
        let mut read_only = limits.protected.clone();

        read_only.extend(
            [root.join(".git")]
                .into_iter()
                .filter(|link| link.is_file()),
        );
        git_folders
            .iter()
            .for_each(|folder| git_controls(folder, &mut read_only));

        let home = env::home_dir().unwrap_or_default();
        let mut hidden: Vec<PathBuf> = CREDENTIAL_STORES
            .iter()
            .map(|store| home.join(store))
            .collect();
        hidden.extend(limits.hidden.iter().cloned());
        // Most hold only a registry's address, which an install needs.
        let holds_login = |path: &PathBuf| {
            fs::read_to_string(path)
                .is_ok_and(|text| text.contains("_auth") || text.contains("_password"))
        };
        hidden.extend([home.join(".npmrc")].into_iter().filter(holds_login));

        let real = |paths: Vec<PathBuf>| -> Vec<PathBuf> {
            let mut paths: Vec<_> = paths
                .iter()
                .filter_map(|path| crate::paths::real_path(path).ok())
                .collect();
            paths.sort();
            paths.dedup();
            paths
        };
        let writable = real(writable);
        let mut read_only = real(read_only);
        let mut hidden = real(hidden);
        // Naming a path itself lifts its protection; naming a folder above it does not.
        read_only.retain(|path| !writable.contains(path));
        read_only.extend(limits.frozen.iter().cloned());
        hidden.retain(|path| !writable.iter().any(|allowed| allowed.starts_with(path)));
        Self {
            writable,
            read_only,
            hidden,
            network: limits.network,
        }
    }

    /// Forgets the hidden paths that a walk from `start` cannot meet.
    pub fn below(mut self, start: &Path) -> Self {
        self.hidden.retain(|path| path.starts_with(start));
        self
    }

    /// `/proc` shows every process's environment, and is a way round every mount.
    pub fn hides(&self, path: &Path) -> bool {
        crate::paths::below("/proc".as_ref(), path).is_some()
            || within(&self.hidden, path).is_some()
    }

    /// The path that would have to be allowed for `path` to be written, if it cannot be.
    pub fn bars<'a>(&'a self, path: &'a Path) -> Option<&'a Path> {
        let guarded = within(&self.hidden, path).or_else(|| within(&self.read_only, path));
        guarded.or(within(&self.writable, path).is_none().then_some(path))
    }
}

pub(super) fn within<'a>(folders: &'a [PathBuf], path: &Path) -> Option<&'a Path> {
    folders
        .iter()
        .map(PathBuf::as_path)
        .find(|folder| path.starts_with(folder))
}

/// The repository's own folder and, for a worktree, the one that it shares.
pub fn git_folders(root: &Path) -> Vec<PathBuf> {
    let follow = |file: &Path| {
        let text = fs::read_to_string(file).ok()?;
        file.with_file_name("")
            .join(text.trim().trim_start_matches("gitdir: "))
            .canonicalize()
            .ok()
    };
    let own = follow(&root.join(".git")).unwrap_or(root.join(".git"));
    // Only the real thing counts, or a planted link would make any folder writable.
    let shared =
        follow(&own.join("commondir")).filter(|shared| own.starts_with(shared.join("worktrees")));
    [own]
        .into_iter()
        .chain(shared)
        .filter(|folder| folder.join("HEAD").is_file())
        .collect()
}

fn git_controls(folder: &Path, into: &mut Vec<PathBuf>) {
    if folder.join("config").is_file() {
        // What does not exist cannot be mounted read-only.
        fs::create_dir(folder.join("hooks")).ok();
    }
    into.extend(GIT_CONTROLS.map(|name| folder.join(name)));
    for module in fs::read_dir(folder.join("modules"))
        .into_iter()
        .flatten()
        .flatten()
    {
        git_controls(&module.path(), into);
    }
}
