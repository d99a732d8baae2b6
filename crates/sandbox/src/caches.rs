//! Build caches. A command that could write the user's own could poison every other project, so it
//! gets its own.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// The variable that moves a cache, its usual place in the home folder, and whether builds need
/// what it holds.
const KNOWN: [(&str, &str, bool); 7] = [
    ("CARGO_HOME", ".cargo", true),
    ("GOMODCACHE", "go/pkg/mod", true),
    ("GRADLE_USER_HOME", ".gradle", true),
    ("npm_config_cache", ".npm", false),
    ("npm_config_store_dir", ".local/share/pnpm/store", false),
    ("XDG_CACHE_HOME", ".cache", false),
    ("MAVEN_USER_HOME", ".m2", true),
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

    /// Without layers, an empty cache is of use only to a command that can fill it.
    pub fn redirection(&self, has_network: bool) -> Option<(&'static str, &Path)> {
        let (variable, _, is_needed) = KNOWN[self.kind];
        (!self.is_layered && (has_network || !is_needed || self.original.is_none()))
            .then_some((variable, &self.own))
    }
}
