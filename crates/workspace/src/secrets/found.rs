//! The secrets that have been learned from variables and files.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::LazyLock,
};

use regex::Regex;

use super::{
    files::{Kind, settings_in},
    names::{holds_secret, is_identifier, is_reference, is_worth_masking, looks_random},
    readings, rules,
};

static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:://)(?:[^/@ \n:]*:([^/@ \n]+)|([^/@ \n:]{20,}))@")
        .expect("a valid built-in pattern")
});

pub fn mask_of(name: &str) -> String {
    format!("[secret:{name}]")
}

/// The text with a mask at each of these places, which must be in order.
pub fn with_masks<'a>(
    text: &str,
    places: impl IntoIterator<Item = (Range<usize>, &'a str)>,
) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for (place, name) in places {
        if place.start >= done {
            masked += &text[done..place.start];
            masked += &mask_of(name);
        }
        done = done.max(place.end);
    }
    masked + &text[done..]
}

/// Whether a value says nothing that is worth hiding.
pub fn is_trivial(name: &str, value: &str) -> bool {
    let is_small_number = value.len() <= 5 && value.bytes().all(|byte| byte.is_ascii_digit());
    let words = [
        "", "true", "false", "null", "[", "{", "[]", "{}", "|", "|-", ">", ">-",
    ];
    words.contains(&&*value.to_lowercase())
        || value.starts_with("<<")
        || value.contains("{{")
        || is_reference(value)
        || (is_small_number && !holds_secret(name))
}

/// Each text, and what takes its place.
#[derive(Default)]
pub struct Found {
    /// The values that are secret wherever they stand.
    pub values: BTreeMap<String, String>,
    /// The lines of credential files. Their values are hidden only in those very lines.
    pub lines: BTreeMap<String, String>,
    /// The names that those lines set.
    pub names: BTreeSet<String>,
}

impl Found {
    pub fn add(&mut self, name: &str, value: &str) {
        let forms = readings::of_value(value);
        // A key of several lines is masked line by line, so that line numbers stay true.
        let lines = forms
            .iter()
            .flat_map(|form| form.lines())
            .map(str::trim)
            .filter(|line| {
                is_worth_masking(line) && readings::is_legible(line) && !line.starts_with("-----")
            });
        for line in lines {
            self.values
                .entry(line.into())
                .or_insert_with(|| mask_of(name));
        }
    }

    pub fn add_setting(&mut self, name: &str, value: &str, is_secret: bool) {
        if is_secret && !is_identifier(name, value) {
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

    fn add_table(&mut self, text: &str, column: usize, columns: usize) {
        const NAME: &str = "password";
        for line in text.lines().map(str::trim) {
            let cells = Vec::from_iter(line.splitn(columns, ':'));
            if let Some(password) = cells.get(column).filter(|it| !it.is_empty()) {
                let start = cells[..column].iter().map(|cell| cell.len() + 1).sum();
                let place = (start..start + password.len(), NAME);
                self.lines.insert(line.into(), with_masks(line, [place]));
                self.add(NAME, password);
            }
        }
    }

    pub fn add_file(&mut self, text: &str, kind: Kind) {
        if let Kind::Table { column, of } = kind {
            return self.add_table(text, column, of);
        }
        for (place, name) in rules::private_keys(text) {
            self.add(name, &text[place]);
        }
        if kind == Kind::Key {
            // The whole file may be one key, as Rails's `master.key` is.
            if !text.trim().contains(char::is_whitespace) {
                self.add("KEY", text);
            }
            return;
        }
        // A manifest of Kubernetes is mostly structure.
        let is_manifest = text.contains("apiVersion:");
        let kind = if is_manifest { Kind::Settings } else { kind };
        let is_secret = |name: &str, value: &str| {
            holds_secret(name) || (kind == Kind::Credentials && looks_random(value))
        };
        if kind == Kind::Credentials {
            // A program prints a value as parsed, and `cat` prints it as written.
            for (name, value) in dotenvy::from_read_iter(text.as_bytes()).flatten() {
                self.add_setting(&name, &value, is_secret(&name, &value));
            }
        }
        let mut last_name = "value";
        for line in text.lines().map(str::trim) {
            let mut settings = settings_in(line);
            if settings.is_empty() {
                self.add_setting("url", line, false);
                // It may go on with a list or a text from the line above.
                let rest = line.trim_matches(['"', '\'', ',']);
                let is_value = !line.starts_with(['#', ';', '[', '/', '-'])
                    && !line.ends_with([':', '{', '['])
                    && rest.contains(char::is_alphanumeric)
                    && !rest.bytes().all(|byte| byte.is_ascii_uppercase());
                let start = line
                    .find(rest)
                    .filter(|_| is_value && (kind == Kind::Credentials || is_manifest));
                settings.extend(start.map(|start| (last_name, start..start + rest.len())));
            }
            settings.retain(|(name, place)| {
                last_name = name;
                !is_trivial(name, &line[place.clone()])
            });
            for (name, place) in &settings {
                let value = &line[place.clone()];
                self.add_setting(name, value, is_secret(name, value));
            }
            // Bundler names a login after its server.
            let is_login = |name: &str| holds_secret(name) || name.contains("__");
            settings.retain(|(name, _)| kind == Kind::Credentials || is_login(name));
            if !settings.is_empty() {
                self.names
                    .extend(settings.iter().map(|(name, _)| (*name).into()));
                let places = settings.into_iter().map(|(name, place)| (place, name));
                self.lines.insert(line.into(), with_masks(line, places));
            }
        }
    }
}
