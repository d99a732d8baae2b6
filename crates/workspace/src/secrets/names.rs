//! What a name or a value says about being secret.

use std::path::Path;

const SHORTEST: usize = 8;
const SECRET_WORDS: [&str; 14] = [
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASS",
    "PW",
    "PWD",
    "PAT",
    "PIN",
    "AUTH",
    "CREDENTIAL",
    "CREDENTIALS",
    "COOKIE",
];
const SECRET_PARTS: [&str; 4] = ["PASSW", "PASSPHRASE", "WEBHOOK", "DSN"];

/// A setting whose name ends in one of these is about a secret, and is none itself.
const DESCRIBING_WORDS: &str = "
    ALGORITHM AUDIENCE BACKEND CLASS DIR DOMAIN EMAIL ENDPOINT EXPIRY FIELD FILE HEADER HOST ISSUER
    METHOD MODE MODEL NAME PATH PORT PREFIX PROVIDER REGION SCOPE SCOPES TTL TYPE URI URL USER
    USERNAME
";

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

/// Whether a setting of this name holds a secret, as opposed to saying where one goes.
pub fn holds_secret(name: &str) -> bool {
    // `secretKey` has the words of `SECRET_KEY`.
    let mut words = String::new();
    let mut last = ' ';
    for letter in name.chars() {
        words.extend((last.is_lowercase() && letter.is_uppercase()).then_some('_'));
        words.push(letter.to_ascii_uppercase());
        last = letter;
    }
    let last_word = words.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let describes = DESCRIBING_WORDS
        .split_whitespace()
        .any(|it| it == last_word);
    // Whoever has a webhook's address can post to it.
    is_secret_name(&words) && (!describes || words.ends_with("WEBHOOK_URL"))
}

/// Masking a word such as `postgres` or `change-me`, or a path, would garble ordinary output.
pub fn is_worth_masking(value: &str) -> bool {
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
pub fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| {
        (name.starts_with(['{', '(']) && !name.contains(":-"))
            || name
                .bytes()
                .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    value.strip_prefix('$').is_some_and(is_name)
}

/// A generated value mixes digits into its letters. A name such as `acme-uploads-2024` keeps them
/// apart.
pub fn looks_random(value: &str) -> bool {
    let is_mixed = |part: &str| {
        part.len() >= SHORTEST
            && part.contains(|c: char| c.is_ascii_digit())
            && part.contains(|c: char| c.is_ascii_alphabetic())
    };
    value.len() >= 20
        && !value.contains([' ', '/', ':', ','])
        && value.split(['-', '_', '.']).any(is_mixed)
}

/// Whether a value is only words, as in `session_id`, under a name that need not mean a password.
/// Such a value is likely to be in the source too.
pub fn is_identifier(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_password = ["PASS", "PW", "SECRET"].iter().any(|it| name.contains(it));
    let is_word =
        |word: &str| word.len() <= 14 && word.bytes().skip(1).all(|it| it.is_ascii_lowercase());
    let words = || value.split(['_', '-', '.', ':']);
    !is_password && words().all(is_word)
}
