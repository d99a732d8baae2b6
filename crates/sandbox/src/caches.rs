//! Build caches. A command that could write the user's own could poison every other project, so it
//! gets its own.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

const PNPM_STORE: &str = "pnpm_config_store_dir";
/// The variable that names pnpm's store before pnpm 11. npm warns of it, so only a script that
/// names pnpm gets it.
const OLDER_PNPM_STORE: &str = "npm_config_store_dir";

/// The variable that moves a cache, its usual place in the home folder, and whether builds need
/// what it holds.
const KNOWN: &[(&str, &str, bool)] = &[
    ("CARGO_HOME", ".cargo", true),
    ("GOMODCACHE", "go/pkg/mod", true),
    ("GRADLE_USER_HOME", ".gradle", true),
    ("npm_config_cache", ".npm", false),
    (PNPM_STORE, ".local/share/pnpm/store", false),
    ("XDG_CACHE_HOME", ".cache", false),
    ("MAVEN_USER_HOME", ".m2", true),
    // Elsewhere it lies in the one of XDG.
    #[cfg(target_os = "macos")]
    ("GOCACHE", "Library/Caches/go-build", false),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cache {
    kind: usize,
    /// The user's, where it exists and nothing else that is writable lies in it.
    pub original: Option<PathBuf>,
    pub own: PathBuf,
    /// Whether `own` is laid over `original`, so that commands see both at the usual path.
    pub is_layered: bool,
}

pub(super) fn find(store: &Path, in_use: &[&Path]) -> Vec<Cache> {
    let home = env::home_dir().unwrap_or_default();
    let caches = KNOWN
        .iter()
        .enumerate()
        .filter_map(|(kind, (variable, usual, _))| {
            let original = env::var_os(variable)
                .map_or(home.join(usual), PathBuf::from)
                .canonicalize()
                .ok();
            let original = original.filter(|original| {
                !in_use
                    .iter()
                    .chain([&store])
                    .any(|path| path.starts_with(original))
            });
            let own = store.join(variable.to_lowercase());
            fs::create_dir_all(&own).ok()?;
            Some(Cache {
                kind,
                original,
                own,
                is_layered: false,
            })
        });
    caches.collect()
}

impl Cache {
    pub fn writable(&self) -> &Path {
        self.original
            .as_deref()
            .filter(|_| self.is_layered)
            .unwrap_or(&self.own)
    }

    /// The variables that lead a script to it.
    pub fn variables(&self, script: &str, can_download: bool) -> Vec<&'static str> {
        let (variable, _, is_needed) = KNOWN[self.kind];
        // Left alone, pnpm makes a store in the project, since it cannot link across mounts.
        if variable == PNPM_STORE {
            let older = script.contains("pnpm").then_some(OLDER_PNPM_STORE);
            return [variable].into_iter().chain(older).collect();
        }
        // Without layers, an empty cache is of use only to a command that can fill it.
        let is_of_use = can_download || !is_needed || self.original.is_none();
        Vec::from_iter((!self.is_layered && is_of_use).then_some(variable))
    }
}
