//! Credential files: which they are, and where their values stand.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;

use crate::generated::is_always_generated;

/// The search for credential files gives up after this many entries.
const MOST_ENTRIES: usize = 1_000_000;

/// The settings of toolchains, under the home folder. Builds need them, logins and all.
pub const IN_HOME: &str = "
    .bundle/config .cargo/config.toml .condarc .config/git/config .config/go/env
    .config/pip/pip.conf .config/pnpm/rc .config/uv/uv.toml .gemrc .gitconfig
    .gradle/gradle.properties .m2/settings-security.xml .m2/settings.xml .npmrc
    .nuget/NuGet/NuGet.Config .pip/pip.conf .yarnrc .yarnrc.yml
";

const CREDENTIAL_NAMES: &str = "
    .dev.vars .git-credentials .htpasswd .netrc .npmrc .pypirc auth.json key.properties
    keystore.properties
";
const SETTINGS_NAMES: &str =
    ".yarnrc.yml gradle.properties local.properties nuget.config settings.xml";
const NOT_CREDENTIALS: [&str; 7] = [
    "i18n",
    "lang",
    "locale",
    "locales",
    "messages",
    "translations",
    "workflows",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Any of its values may be a secret.
    Credentials,
    /// It has secrets among other settings.
    Settings,
    /// It may hold a private key.
    Key,
    /// Each line has `of` columns with colons between them, and a password in this one.
    Table { column: usize, of: usize },
}

impl Kind {
    pub fn of(name: &str) -> Option<Self> {
        let name = &*name.to_ascii_lowercase();
        let is_among = |names: &str, name: &str| names.split_whitespace().any(|it| it == name);
        let undotted = name.trim_start_matches('.');
        let (stem, rest) = undotted.split_once('.').unwrap_or((undotted, ""));
        let extension = rest.rsplit('.').next().unwrap_or_default();
        let is_data = rest.is_empty() || is_among("ini json properties toml yaml yml", extension);
        if name == ".pgpass" {
            Some(Self::Table { column: 4, of: 5 })
        } else if is_env_file(name)
            || is_among(CREDENTIAL_NAMES, name)
            || rest.split('.').any(|it| it == "tfvars") && !is_sample(name)
            || is_data && is_among("credentials secrets", stem) && !is_sample(name)
        {
            Some(Self::Credentials)
        } else if is_among("key p8 pem", extension) || is_among("id_ecdsa id_ed25519 id_rsa", name)
        {
            Some(Self::Key)
        } else {
            (extension == "tfstate" || is_among(SETTINGS_NAMES, name)).then_some(Self::Settings)
        }
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        // Translations and workflows are named after their subject.
        let folders = path.iter().rev().skip(1).take(2);
        let is_about_secrets = !name.starts_with('.')
            && folders
                .into_iter()
                .any(|it| NOT_CREDENTIALS.iter().any(|name| it == *name));
        Self::of(&name).filter(|_| !is_about_secrets)
    }
}

fn is_sample(name: &str) -> bool {
    let words = ["example", "sample", "template", "dist"];
    name.split(['.', '-', '_'])
        .any(|word| words.contains(&word.trim_end_matches('s')))
}

/// Whether a file of this name holds a project's variables.
pub fn is_env_file(name: &str) -> bool {
    let rest = name.strip_prefix(".env");
    let is_variant = rest.is_some_and(|it| it == "rc" || it.starts_with(['.', '-', '_', '~']));
    (is_variant || name.ends_with(".env")) && !is_sample(name)
}

/// Whether a file of this name is searched for secrets.
pub fn is_credential_file(name: &str) -> bool {
    Kind::of(name).is_some()
}

/// The words of a command that are the paths of such files.
pub fn credential_files_in(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|c: char| c.is_whitespace() || "'\";|&<>".contains(c));
    words.filter(|word| is_credential_file(word.rsplit(['/', ':']).next().unwrap_or(word)))
}

/// The forms in which files give a name a value, each with those two as its groups.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"<([\w.-]+)>([^<]+)</",
        r#"key="([\w.-]+)"\s+value="([^"]*)""#,
        r#""([\w.-]+)"\s*:\s*"((?:[^"\\]|\\.)*)""#,
        r"(?:^|\s)(password)\s+([^\s=:]\S*)",
        r#"([\w.-]+)\s*=\s*"((?:[^"\\]|\\.)*)"?"#,
        r"([\w.-]+)\s*=\s*'([^']*)'?",
        r"([\w.-]+)\s*=\s*(.*)",
        r#"^[\s-]*:?([\w.-]+):\s+["']?(.*[^"'\s])"#,
    ];
    Regex::new(&format!("(?-u){}", forms.join("|"))).expect("a valid built-in pattern")
});

/// The names that a line sets, each with the place of its value.
pub fn settings_in(line: &str) -> Vec<(&str, Range<usize>)> {
    let setting = |groups: regex::bytes::Captures| {
        let mut groups = groups.iter().skip(1).flatten();
        let (name, value) = (groups.next()?.range(), groups.next()?.range());
        let is_quoted = line[..value.start].ends_with(['"', '\'']);
        let whole = line.get(value.clone())?;
        let uncommented = whole.split(" #").next().filter(|_| !is_quoted);
        let length = uncommented.unwrap_or(whole).trim_end().len();
        Some((line.get(name)?, value.start..value.start + length))
    };
    SETTING
        .captures_iter(line.as_bytes())
        .filter_map(setting)
        .collect()
}

/// The credential files at most `depth` folders down, ignored or not.
pub fn below(root: &Path, depth: Option<usize>) -> Vec<PathBuf> {
    let is_searched = |entry: &ignore::DirEntry| {
        let name = entry.file_name();
        name != ".git" && name != "target" && !is_always_generated(name)
    };
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .max_depth(depth)
        .filter_entry(is_searched)
        .build();
    let found = walk
        .flatten()
        .take(MOST_ENTRIES)
        .filter(|entry| Kind::of_path(entry.path()).is_some());
    let mut files: Vec<PathBuf> = found.map(ignore::DirEntry::into_path).collect();
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_each_form() {
        let cases = [
            ("export A='x y' # note", "A", "x y"),
            ("A = \"x\\\"y\"", "A", "x\\\"y"),
            ("A=x#y=z # note", "A", "x#y=z"),
            ("//host/:_authToken=x", "_authToken", "x"),
            ("  <password>x=y</password>", "password", "x=y"),
            ("<add key=\"Password\" value=\"x\" />", "Password", "x"),
            ("  \"token\": \"x\",", "token", "x"),
            ("machine m login l password x", "password", "x"),
            (":rubygems_api_key: x", "rubygems_api_key", "x"),
            ("  npmAuthToken: \"x==\"", "npmAuthToken", "x=="),
        ];
        for (line, name, value) in cases {
            let found = settings_in(line);
            let found: Vec<_> = found.into_iter().map(|(it, at)| (it, &line[at])).collect();
            assert_eq!(found, [(name, value)], "{line}");
        }
    }
}
