//! The fields at the top of a skill, a command or a rule.

/// A text field of the front matter, on one line or folded over several. Real skills are often not
/// valid YAML.
pub(super) fn field(text: &str, key: &str) -> Option<String> {
    let mut lines = text
        .trim_start()
        .strip_prefix("---")?
        .lines()
        .take_while(|line| line.trim_end() != "---");
    let first = lines
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?
        .trim();
    let first = if first.len() <= 2 && first.starts_with(['>', '|']) {
        ""
    } else {
        first
    };
    let rest = lines.take_while(|line| line.starts_with([' ', '\t']) || line.is_empty());
    let words: Vec<&str> = [first]
        .into_iter()
        .chain(rest)
        .flat_map(str::split_whitespace)
        .collect();
    Some(words.join(" ").trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
}

/// Whether a field is true, in any of YAML's words for that.
pub(super) fn is_set(text: &str, key: &str) -> bool {
    let value = field(text, key).unwrap_or_default().to_lowercase();
    let word = value.split([' ', '"', '\'']).next();
    word.is_some_and(|it| ["true", "yes", "on", "1"].contains(&it))
}

/// The text after it.
pub(super) fn body(text: &str) -> &str {
    let fields = text.trim_start().strip_prefix("---");
    let after = fields.and_then(|fields| fields.split_once("\n---"));
    after.map_or(text, |(_, body)| body).trim()
}

/// A field that is a list, in any of YAML's forms or with commas. A glob's braces stay whole.
pub(super) fn list(text: &str, key: &str) -> Vec<String> {
    static ITEM: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(?:\{[^}]*\}|[^\s,"'\[\]])+"#).expect("a valid built-in pattern")
    });
    let value = field(text, key).unwrap_or_default();
    let items = ITEM.find_iter(&value).map(|item| item.as_str().to_owned());
    items.filter(|item| item != "-").collect()
}
