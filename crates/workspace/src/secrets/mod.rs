//! Finds secret values and masks them. Masking comes before any cut, so that half a secret is never
//! left behind.

mod files;
mod found;
mod names;
mod rules;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap},
    env,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard},
};

use aho_corasick::{AhoCorasick, MatchKind};
use coppice_sandbox::{git_folders, lock};

use crate::{fingerprint::Digest, text};
use files::Kind;
pub use files::is_credential_file;
pub(crate) use files::is_env_file;
use found::{Found, mask_of, with_masks};
pub use names::is_secret_name;

/// Finds any of some texts, and knows what takes the place of each.
struct Replacer {
    searcher: AhoCorasick,
    replacements: Vec<String>,
}

impl Replacer {
    /// Texts are only ever added, so their number tells whether it is still current.
    fn update(replacer: &mut Option<Self>, texts: &BTreeMap<String, String>) {
        if texts.len() != replacer.as_ref().map_or(0, |it| it.replacements.len()) {
            let searcher = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(texts.keys());
            *replacer = Some(Self {
                searcher: searcher.expect("a few short strings can be searched for"),
                replacements: texts.values().cloned().collect(),
            });
        }
    }
}

#[derive(Default)]
struct Known {
    found: Found,
    values: Option<Replacer>,
    lines: Option<Replacer>,
    /// The hash of each file that has been learned.
    files: HashMap<PathBuf, Digest>,
}

impl Known {
    fn add_file(&mut self, path: &Path) {
        let Ok(text) = text::read_document(path) else {
            return;
        };
        let digest = Digest::of(text.as_bytes());
        if self.files.insert(path.into(), digest) != Some(digest) {
            let kind = Kind::of_path(path).unwrap_or(Kind::Settings);
            self.found.add_file(&text, kind);
        }
    }
}

/// The secret values that are known, and the shapes of those that are not.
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
            files: OnceLock::new(),
            known: RwLock::default(),
            matched_rules: Mutex::default(),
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

    /// Reads the credential files again, and any others among `paths`, since a command may have
    /// just written one.
    pub fn refresh(&self, paths: impl Iterator<Item = PathBuf>) {
        let usual = self.folders.iter().map(|folder| folder.join(".env"));
        let named = paths.filter(|path| Kind::of_path(path).is_some());
        let files = self.files.get_or_init(|| self.learn_all_files());
        self.learn(|known| {
            files.iter().for_each(|path| known.add_file(path));
            usual.chain(named).for_each(|path| known.add_file(&path));
        });
    }

    /// Returns those that are worth reading before every result. A project can have hundreds of the
    /// others, which are read again only when they are named.
    fn learn_all_files(&self) -> Vec<PathBuf> {
        let root = &self.folders[0];
        let (credentials, mut others): (Vec<_>, Vec<_>) = files::below(root, None)
            .into_iter()
            .partition(|path| Kind::of_path(path) == Some(Kind::Credentials));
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
        Replacer::update(&mut known.values, &known.found.values);
        Replacer::update(&mut known.lines, &known.found.lines);
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The text with a mask in place of each known secret. This is for what the user has written,
    /// who may mean the model to have any other.
    pub fn mask<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let text = text.into();
        match &self.known().values {
            Some(values) if values.searcher.is_match(&*text) => values
                .searcher
                .replace_all(&text, &values.replacements)
                .into(),
            _ => text,
        }
    }

    /// The same as [`Self::mask`], for a text that is kept.
    pub fn mask_in_place(&self, text: &mut String) {
        *text = self.mask(std::mem::take(text)).into_owned();
    }

    /// Masks the known secrets, and whatever has the shape of a key or a token.
    pub fn mask_found<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let text = self.mask(text);
        let places = rules::find(&text);
        if places.is_empty() {
            return text;
        }
        lock(&self.matched_rules).extend(places.iter().map(|(_, name)| *name));
        with_masks(&text, places).into()
    }

    /// The same for a file's text. A credential file shows none of its values.
    pub fn mask_file<'a>(&self, path: &Path, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        if self.known().files.contains_key(path) {
            self.mask_output(text)
        } else {
            self.mask_found(text)
        }
    }

    /// The same for what a command has printed, which may be the lines of any file.
    pub fn mask_output<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let mut text = text.into();
        if let Some(lines) = self
            .known()
            .lines
            .as_ref()
            .filter(|it| it.searcher.is_match(&*text))
        {
            let mut masked = String::new();
            lines
                .searcher
                .replace_all_with(&text, &mut masked, |found, line, masked| {
                    let is_whole = is_whole_line(&text[..found.start()], &text[found.end()..]);
                    *masked += if is_whole {
                        &lines.replacements[found.pattern()]
                    } else {
                        line
                    };
                    true
                });
            text = masked.into();
        }
        self.mask_found(text)
    }

    /// Masks whatever stands as the value of a credential file's name. This is for the output of a
    /// command that names such a file, and may print its lines in any form, or older ones.
    pub fn mask_settings(&self, text: &str) -> String {
        let known = self.known();
        let mask = |line: &str| {
            let mut settings = files::settings_in(line.trim_end());
            settings.retain(|(name, place)| {
                known.found.names.contains(name.trim_start_matches('-'))
                    && !found::is_trivial(name, &line[place.clone()])
            });
            let named = settings.into_iter();
            with_masks(
                line,
                named.map(|(name, at)| (at, name.trim_start_matches('-'))),
            )
        };
        let lines = text.split_inclusive('\n');
        lines
            .map(|line| {
                if line.contains('=') {
                    mask(line)
                } else {
                    line.into()
                }
            })
            .collect()
    }

    /// Whether these bytes hold a known secret.
    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        let known = self.known();
        known
            .values
            .as_ref()
            .is_some_and(|it| it.searcher.is_match(bytes))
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

/// Whether what stands between these two is a line of its own, as `cat`, `cat -n`, `grep` or `diff`
/// would print it.
fn is_whole_line(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches([' ', '\u{feff}']);
    let is_list_item = before.ends_with(" -");
    let after = after.trim_start_matches([' ', '\t']);
    (before.is_empty() || before.ends_with(['\n', '\t', ':', '-', '+', '<', '>']))
        && !is_list_item
        && (after.is_empty() || after.starts_with(['\r', '\n']))
}
