//! Puts text from a model, a plan or an issue into Markdown, so that it stays text and still reads
//! well unrendered.
//!
//! GitHub and GitLab act on more than Markdown does: `@name`, `#12`, `GH-12`, `~label`, addresses,
//! and lines such as `/close`. Backslashes stop none of those, but nothing acts inside code. So each
//! word is either known to be plain, or is set as code.

use std::sync::LazyLock;

use regex::Regex;

use crate::terminal;

/// The writer's own code span, or any other word.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"`[^`]+`[.,;:)]*(?:\s|$)|\S+"));
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"[\pL\pN][\pL\pN\pM]*";
    pattern(&format!(
        r#"^[("']*(?:[-+.]?{word}(?:[-_./,:'=]{word})*|\$[0-9]+\.[0-9]+|[—–…])[.,;:!?%)"'/]*$"#
    ))
});
static LINKED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)www\.|gh-[0-9]|:.*:"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

/// More backticks than the text has in a row, and at least `fewest`.
fn backticks(text: &str, fewest: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(fewest.max(longest + 1))
}

fn word(text: &str) -> String {
    let is_span = text.starts_with('`')
        && text.matches('`').count() == 2
        && !text.starts_with("``")
        && text
            .trim_end_matches(['.', ',', ';', ':', ')'])
            .ends_with('`');
    if is_span || (PLAIN.is_match(text) && !LINKED.is_match(text)) {
        return text.into();
    }
    let ticks = backticks(text, 1);
    let gap = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

/// The text on one line.
pub fn line(text: &str) -> String {
    let text = terminal::harmless(text).replace('\n', " ");
    let words = WORD.find_iter(&text).map(|it| word(it.as_str().trim_end()));
    Vec::from_iter(words).join(" ")
}

/// The text in a fence that it cannot close.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = backticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// The text as an item of a list. One whose layout matters is set as code from its second line on.
pub fn item(text: &str) -> String {
    let text = terminal::harmless(text.trim());
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let is_prose = |line: &str| line.is_empty() || line.starts_with(char::is_alphabetic);
    let rest = if rest.lines().all(is_prose) {
        Vec::from_iter(rest.lines().map(line)).join("\n")
    } else {
        fenced("", rest)
    };
    let indented = rest
        .lines()
        .map(|it| format!("  {it}").trim_end().to_owned() + "\n");
    format!("- {}\n{}", line(first), String::from_iter(indented))
}
