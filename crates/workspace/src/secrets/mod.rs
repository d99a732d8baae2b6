//! Learns the secret values of the environment and of credential files, so that they can be masked.

mod files;
mod found;
mod mask;
mod names;
mod readings;
mod rules;
mod stores;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap},
    env,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard},
};

use aho_corasick::{AhoCorasick, MatchKind};
use coppice_sandbox::{Limits, git_folders, lock};

use crate::text;
use files::Kind;
pub(crate) use files::is_env_file;
pub use files::{credential_files_in, is_credential_file};
use found::{Found, mask_of};
pub use mask::{Maskable, Masked, Source};
pub use names::is_secret_name;
use stores::Stores;

/// A larger file is data, whatever its name.
const LARGEST_FILE: u64 = 4 << 20;

/// Finds any of some texts, and knows what takes the place of each.
#[derive(Default)]
struct Replacer {
    searcher: Option<AhoCorasick>,
    replacements: Vec<String>,
}

impl Replacer {
    /// Texts are only ever added, so their number tells whether it is still current.
    fn update(&mut self, texts: &BTreeMap<String, String>) {
        if texts.len() != self.replacements.len() {
            let searcher = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(texts.keys());
            self.searcher = Some(searcher.expect("a few short strings can be searched for"));
            self.replacements = texts.values().cloned().collect();
        }
    }

    /// Replaces each match that `applies`, judged by what stands before and after it.
    fn replace<'a>(
        &self,
        text: Cow<'a, str>,
        applies: impl Fn(&str, &str) -> bool,
    ) -> Cow<'a, str> {
        let mut replaced = String::new();
        let mut done = 0;
        for found in self.searcher.iter().flat_map(|it| it.find_iter(&*text)) {
            if applies(&text[..found.start()], &text[found.end()..]) {
                replaced.extend([
                    &text[done..found.start()],
                    &self.replacements[found.pattern()],
                ]);
                done = found.end();
            }
        }
        if done == 0 {
            text
        } else {
            (replaced + &text[done..]).into()
        }
    }
}

#[derive(Default)]
struct Known {
    found: Found,
    values: Replacer,
    lines: Replacer,
    /// The hash of each file that has been learned.
    files: HashMap<PathBuf, blake3::Hash>,
    stores: Stores,
}

impl Known {
    fn add_file(&mut self, path: &Path) {
        self.add_file_as(path, |_| Kind::of_path(path).unwrap_or(Kind::Settings));
    }

    fn add_file_of_store(&mut self, path: &Path) {
        // File tools know a file by its real path, and its kind goes by the name that it has here.
        if let Ok(real) = path.canonicalize() {
            self.add_file_as(&real, |text| stores::kind_of(path, text));
        }
    }

    fn add_file_as(&mut self, path: &Path, kind_of: impl Fn(&str) -> Kind) {
        let Ok(bytes) = text::read_bytes(path, LARGEST_FILE) else {
            return;
        };
        let hash = blake3::hash(&bytes);
        if self.files.insert(path.into(), hash) != Some(hash) {
            for text in readings::of_file(&bytes) {
                self.found.add_file(&text, kind_of(&text));
            }
        }
    }
}

/// The secret values that are known, and the shapes of those that are not. The default knows no
/// values.
#[derive(Default)]
pub struct Secrets {
    folders: [PathBuf; 2],
    /// Found when a tool first needs them, since that walks the whole tree.
    files: OnceLock<Vec<PathBuf>>,
    known: RwLock<Known>,
    /// The names of the rules that have masked something.
    matched_rules: Mutex<BTreeSet<&'static str>>,
}

impl Secrets {
    /// Learns the secrets of the environment and of the credential files at the workspace's top.
    pub fn gather(root: &Path, folder: &Path) -> Self {
        let secrets = Self {
            folders: [root.into(), folder.into()],
            ..Self::default()
        };
        let variables = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        secrets.learn(|known| {
            for (name, value) in variables.collect::<BTreeMap<_, _>>() {
                known
                    .found
                    .add_setting(&name, &value, names::holds_secret(&name));
            }
            files::below(root, Some(1))
                .iter()
                .for_each(|path| known.add_file(path));
        });
        secrets
    }

    /// Has the credential stores that these limits show learned before the next result.
    pub(crate) fn cover(&self, limits: &Limits) {
        self.learn(|known| known.stores.cover(&self.folders[0], limits));
    }

    /// Reads the credential files again, and any others among `paths`, since a command may have
    /// just written one.
    pub fn refresh(&self, paths: impl Iterator<Item = PathBuf>) {
        let usual = self.folders.iter().map(|folder| folder.join(".env"));
        let files = self.files.get_or_init(|| self.learn_all_files());
        self.learn(|known| {
            for path in known.stores.changed_files() {
                known.add_file_of_store(&path);
            }
            files.iter().for_each(|path| known.add_file(path));
            for path in usual.chain(paths) {
                if known.stores.hold(&path) {
                    known.add_file_of_store(&path);
                } else if Kind::of_path(&path).is_some() {
                    known.add_file(&path);
                }
            }
        });
    }

    /// Returns those that are worth reading before every result. A project can have hundreds of the
    /// others, which are read again only when they are named.
    fn learn_all_files(&self) -> Vec<PathBuf> {
        let root = &self.folders[0];
        let (credentials, mut others): (Vec<_>, Vec<_>) =
            files::below(root, None).into_iter().partition(|path| {
                matches!(
                    Kind::of_path(path),
                    Some(Kind::Credentials | Kind::Table { .. })
                )
            });
        let home = env::home_dir().unwrap_or_default();
        others.extend(
            files::IN_HOME
                .split_whitespace()
                .map(|name| home.join(name)),
        );
        others.extend(git_folders(root).into_iter().map(|it| it.join("config")));
        self.learn(|known| others.iter().for_each(|path| known.add_file(path)));
        credentials
    }

    /// Adds a secret that came from somewhere else, such as a provider's key under a name of the
    /// user's choosing.
    pub fn add(&self, name: &str, value: &str) {
        self.learn(|known| known.found.add(name, value));
    }

    fn learn(&self, look: impl FnOnce(&mut Known)) {
        let known = &mut *self.known.write().unwrap_or_else(PoisonError::into_inner);
        look(known);
        known.values.update(&known.found.values);
        known.lines.update(&known.found.lines);
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether these bytes hold a known secret, in any encoding.
    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        self.known().values.searcher.as_ref().is_some_and(|values| {
            let texts = readings::of_bytes(bytes);
            texts.iter().any(|text| values.is_match(&**text))
        })
    }

    /// Whether a file holds a known secret. In JSON, it is also found where it is escaped.
    pub fn are_in_file(&self, path: &Path) -> std::io::Result<bool> {
        let bytes = std::fs::read(path)?;
        Ok(self.are_in(&bytes) || self.are_in_json(&bytes))
    }

    fn are_in_json(&self, bytes: &[u8]) -> bool {
        use serde_json::{Deserializer, Value};
        let mut values = Vec::from_iter(
            Deserializer::from_slice(bytes)
                .into_iter()
                .map_while(Result::ok),
        );
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.into_values()),
                // A call's arguments are JSON inside a string.
                Value::String(text) if self.are_in(text.as_bytes()) => return true,
                Value::String(text) => values.extend(serde_json::from_str(&text)),
                _ => {}
            }
        }
        false
    }

    /// A mask of ours in `text`, if it holds one.
    pub fn mask_in(&self, text: &str) -> Option<String> {
        let known = self.known();
        let is_ours = |mask: &String| {
            let mut used = known
                .found
                .values
                .values()
                .chain(known.found.lines.values());
            used.any(|it| it.contains(mask))
                || lock(&self.matched_rules)
                    .iter()
                    .any(|name| mask_of(name) == *mask)
        };
        let names = text.split("[secret:").skip(1);
        names
            .filter_map(|rest| Some(mask_of(rest.split_once(']')?.0)))
            .find(is_ours)
    }

    /// Whether a command must not inherit this variable.
    pub(crate) fn withholds(&self, name: &str, value: &str) -> bool {
        let is_needed = ["GIT_CONFIG_", "PATH", "HOME"]
            .iter()
            .any(|it| name.starts_with(it));
        is_secret_name(name) || (!is_needed && self.are_in(value.as_bytes()))
    }
}
