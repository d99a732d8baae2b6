//! Finds secret values and masks them. Masking comes before any cut, so that half a secret is never
//! left behind.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock, PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;

use coppice_sandbox::git_folders;

use crate::{sight::DEPENDENCY_FOLDERS, text};

const SHORTEST: usize = 8;
/// The search for credential files gives up after this many entries.
const MOST_ENTRIES: usize = 1_000_000;
const SECRET_WORDS: [&str; 13] = [
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASS",
    "PW",
    "PWD",
    "PAT",
    "AUTH",
    "CREDENTIAL",
    "CREDENTIALS",
    "COOKIE",
];
const SECRET_PARTS: [&str; 4] = ["PASSW", "PASSPHRASE", "WEBHOOK", "DSN"];

/// A setting whose name ends in one of these is about a secret, and is none itself.
const DESCRIBING_WORDS: [&str; 9] = [
    "NAME",
    "HEADER",
    "TYPE",
    "DOMAIN",
    "FIELD",
    "PREFIX",
    "METHOD",
    "ALGORITHM",
    "PROVIDER",
];

static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:://)(?:[^/@ \n:]*:([^/@ \n]+)|([^/@ \n:]{20,}))@")
        .expect("a valid built-in pattern")
});

/// Whether a variable of this name is withheld from commands.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // Git takes settings from numbered variables, and fails if one of a pair is missing.
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    name.split(['_', '-', '.'])
        .any(|word| SECRET_WORDS.contains(&word))
        || SECRET_PARTS.iter().any(|part| name.contains(part))
        || ["TOKEN", "SECRET"].iter().any(|end| name.ends_with(end))
}

/// Whether a file of this name holds a project's secrets.
pub fn is_env_file(name: &str) -> bool {
    let is_sample = ["example", "sample", "template", "dist"]
        .iter()
        .any(|sample| name.contains(sample));
    (name == ".env" || name == ".envrc" || name.starts_with(".env.") || name.ends_with(".env"))
        && !is_sample
}

/// Whether a file of this name is searched for secrets.
pub fn is_credential_file(name: &str) -> bool {
    is_env_file(name)
        || is_key_file(name)
        || [".npmrc", ".pypirc"].contains(&name)
        || name.ends_with(".tfvars")
}

fn is_key_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".pem", ".key", ".p8"]
        .iter()
        .any(|extension| name.ends_with(extension))
        || ["id_rsa", "id_ecdsa", "id_ed25519"].contains(&&*name)
}

/// Whether a setting of this name holds a secret, as opposed to saying where one goes.
fn holds_secret(name: &str) -> bool {
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    is_secret_name(name) && !DESCRIBING_WORDS.contains(&&*last_word.to_ascii_uppercase())
}

/// Masking a word such as `postgres` or `change-me`, or a path, would garble ordinary output.
fn is_worth_masking(value: &str) -> bool {
    let is_word = value.len() <= 12 && value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    let is_placeholder = ["change", "your", "placeholder", "<"]
        .iter()
        .any(|start| value.to_lowercase().starts_with(start));
    let is_words = is_word || (is_placeholder && !value.contains(|c: char| c.is_ascii_digit()));
    let is_number = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_path = value.starts_with(['/', '.']) && Path::new(value).exists();
    value.len() >= SHORTEST && !is_words && !is_number && !is_path
}

/// `$NAME` or `${NAME}`, as opposed to a password that begins with a dollar sign.
fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(['{', '('])
            || name
                .bytes()
                .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    value.strip_prefix('$').is_some_and(is_name)
}

/// A generated value mixes digits into its letters. A name such as `acme-uploads-2024` keeps them
/// apart.
fn looks_random(value: &str) -> bool {
    let is_mixed = |part: &str| {
        part.len() >= SHORTEST
            && part.contains(|c: char| c.is_ascii_digit())
            && part.contains(|c: char| c.is_ascii_alphabetic())
    };
    value.len() >= 20
        && !value.contains([' ', '/', ':', ','])
        && value.split(['-', '_', '.']).any(is_mixed)
}

/// Each value, and the name that its mask shows.
#[derive(Clone, Default, PartialEq)]
struct Found(BTreeMap<String, String>);

impl Found {
    fn add(&mut self, name: &str, value: &str) {
        // A key of several lines is masked line by line, so that line numbers stay true.
        let lines = value
            .lines()
            .map(str::trim)
            .filter(|line| is_worth_masking(line) && !line.starts_with("-----"));
        for line in lines {
            self.0.entry(line.into()).or_insert_with(|| name.into());
        }
    }

    fn add_setting(&mut self, name: &str, value: &str, is_secret: bool) {
        if is_secret {
            self.add(name, value);
        } else if value.contains('@') && value.contains("://") {
            let passwords = IN_URL
                .captures_iter(value)
                .filter_map(|found| found.get(1).or(found.get(2)));
            passwords.for_each(|password| self.add(name, password.as_str()));
        }
        if value.to_ascii_lowercase().contains("authorization:") {
            self.add(
                name,
                value
                    .trim_matches('"')
                    .rsplit(' ')
                    .next()
                    .unwrap_or_default(),
            );
        }
    }

    /// A certificate in the same file is public, and stays as it is.
    fn add_private_keys(&mut self, text: &str) {
        for block in text.split("-----BEGIN ").skip(1) {
            if let Some((kind, rest)) = block.split_once("-----")
                && kind.contains("PRIVATE KEY")
            {
                self.add(
                    "PRIVATE_KEY",
                    rest.split("-----END").next().unwrap_or_default(),
                );
            }
        }
    }

    fn add_file(&mut self, path: &Path) {
        let Ok(text) = text::read_document(path) else {
            return;
        };
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_key_file(&file_name) {
            return self.add_private_keys(&text);
        }
        let is_env = is_env_file(&file_name);
        let parsed = dotenvy::from_read_iter(text.as_bytes())
            .flatten()
            .filter(|_| is_env);
        // A program prints a value as parsed, and `cat` prints it as written.
        let written = text
            .lines()
            .map(|line| line.split_once('=').unwrap_or(("url", line)))
            .map(|(name, value)| {
                // npm puts a registry's address before the name.
                let name = name
                    .trim_end()
                    .rsplit([' ', '\t', ':'])
                    .next()
                    .unwrap_or_default();
                (
                    name.to_owned(),
                    value
                        .split(" #")
                        .next()
                        .unwrap_or_default()
                        .trim()
                        .trim_matches(['"', '\''])
                        .to_owned(),
                )
            });
        for (name, value) in parsed
            .chain(written)
            .filter(|(_, value)| !is_reference(value))
        {
            let is_secret =
                holds_secret(&name) || (is_env && name != "url" && looks_random(&value));
            self.add_setting(&name, &value, is_secret);
        }
    }
}

#[derive(Default)]
struct Known {
    found: Found,
    searcher: Option<(AhoCorasick, Vec<String>)>,
}

/// The secret values that are known, and the shapes of those that are not.
pub struct Secrets {
    folders: [PathBuf; 2],
    /// Found when a tool first needs them, since that walks the whole tree.
    files: OnceLock<Vec<PathBuf>>,
    known: RwLock<Known>,
}

impl Secrets {
    /// Learns the secrets of the environment, of git's configuration and of the workspace's
    /// credential files.
    pub fn gather(root: &Path, folder: &Path) -> Self {
        let mut found = Found::default();
        let variables = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        for (name, value) in variables.collect::<BTreeMap<_, _>>() {
            found.add_setting(&name, &value, holds_secret(&name));
        }
        let home = env::home_dir().unwrap_or_default();
        let own = git_folders(root)
            .into_iter()
            .map(|folder| folder.join("config"));
        own.chain([".gitconfig", ".config/git/config"].map(|name| home.join(name)))
            .for_each(|path| found.add_file(&path));
        let known = Known {
            found,
            searcher: None,
        };
        let secrets = Self {
            folders: [root.into(), folder.into()],
            files: OnceLock::new(),
            known: known.into(),
        };
        secrets.learn(|found| {
            credential_files(root, Some(1))
                .iter()
                .for_each(|path| found.add_file(path))
        });
        secrets
    }

    /// Reads the credential files again, and any others among `paths`, since a command may have
    /// just written one.
    pub fn refresh(&self, paths: impl Iterator<Item = PathBuf>) {
        let named = paths.filter(|path| {
            path.file_name()
                .is_some_and(|name| is_credential_file(&name.to_string_lossy()))
        });
        let new: Vec<PathBuf> = self
            .folders
            .iter()
            .map(|folder| folder.join(".env"))
            .chain(named)
            .collect();
        let files = self.files.get_or_init(|| {
            let is_key = |path: &PathBuf| {
                is_key_file(&path.file_name().unwrap_or_default().to_string_lossy())
            };
            // A project can have hundreds of these, so they are read again only when they are
            // named.
            let (keys, settings): (Vec<_>, _) = credential_files(&self.folders[0], None)
                .into_iter()
                .partition(is_key);
            self.learn(|found| keys.iter().for_each(|path| found.add_file(path)));
            settings
        });
        self.learn(|found| {
            files
                .iter()
                .chain(&new)
                .for_each(|path| found.add_file(path))
        });
    }

    /// Adds a secret that came from somewhere else, such as a provider's key under a name of the
    /// user's choosing.
    pub fn add(&self, name: &str, value: &str) {
        self.learn(|found| found.add(name, value));
    }

    fn learn(&self, look: impl FnOnce(&mut Found)) {
        let known = &mut *self.known.write().unwrap_or_else(PoisonError::into_inner);
        look(&mut known.found);
        if known.found.0.len() != known.searcher.as_ref().map_or(0, |(_, masks)| masks.len()) {
            let searcher = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(known.found.0.keys());
            let masks = known
                .found
                .0
                .values()
                .map(|name| format!("[secret:{name}]"))
                .collect();
            known.searcher = Some((
                searcher.expect("a few short strings can be searched for"),
                masks,
            ));
        }
    }

    /// The text with a mask in place of each secret.
    pub fn mask<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let text = text.into();
        match &self
            .known
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .searcher
        {
            Some((searcher, masks)) if searcher.is_match(&*text) => {
                searcher.replace_all(&text, masks).into()
            }
            _ => text,
        }
    }

    /// Whether these bytes hold a secret.
    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        known
            .searcher
            .as_ref()
            .is_some_and(|(searcher, _)| searcher.is_match(bytes))
    }

    /// The same as [`Self::mask`], for a text that is kept.
    pub fn mask_in_place(&self, text: &mut String) {
        *text = self.mask(std::mem::take(text)).into_owned();
    }

    /// A mask of ours in `text`, if it holds one.
    pub fn mask_in(&self, text: &str) -> Option<String> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        known
            .searcher
            .as_ref()?
            .1
            .iter()
            .find(|mask| text.contains(*mask))
            .cloned()
    }

    /// Whether a command must not inherit this variable.
    pub(crate) fn withholds(&self, name: &str, value: &str) -> bool {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        is_secret_name(name)
            || (!["GIT_CONFIG_", "PATH", "HOME"]
                .iter()
                .any(|needed| name.starts_with(needed))
                && known.found.0.keys().any(|secret| value.contains(secret)))
    }
}

/// The credential files at most `depth` folders down, ignored or not.
fn credential_files(root: &Path, depth: Option<usize>) -> Vec<PathBuf> {
    let is_searched = |entry: &ignore::DirEntry| {
        [".git", "target"]
            .iter()
            .chain(&DEPENDENCY_FOLDERS)
            .all(|skipped| entry.file_name() != *skipped)
    };
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .max_depth(depth)
        .filter_entry(is_searched)
        .build();
    let found = walk
        .flatten()
        .take(MOST_ENTRIES)
        .filter(|entry| is_credential_file(&entry.file_name().to_string_lossy()));
    let mut files: Vec<PathBuf> = found.map(ignore::DirEntry::into_path).collect();
    files.sort();
    files
}
