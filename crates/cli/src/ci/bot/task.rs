//! Makes the model's task out of what people have written.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::markdown::fenced;

/// So many lines before a log's last error are quoted. The model can search the rest.
const LOG_LINES: usize = 120;
const LONGEST_LOG_LINE: usize = 400;

static HTML_COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?(-->|\z)"));
static ATTRIBUTES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(</?[\w-]+)\s(?:"[^"]*"|'[^']*'|[^>])*>"#));
/// Joiners are left, since Persian and emoji need them.
static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\p{Cf}\x{E0000}-\x{E01EF}--\x{200C}\x{200D}]"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

/// Leaves out what a rendered page hides, since whoever started the bot has not seen it.
pub fn visible(markdown: &str) -> String {
    let text = markdown.replace("\r\n", "\n");
    let events = Parser::new(&text).into_offset_iter();
    let definitions = events.reference_definitions().iter();
    let mut hidden = Vec::from_iter(definitions.map(|(_, it)| (it.span.clone(), String::new())));
    for (event, range) in events {
        let source = &text[range.clone()];
        let shown = match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => ATTRIBUTES
                .replace_all(&HTML_COMMENT.replace_all(source, ""), "$1>")
                .into(),
            Event::Start(Tag::Image { .. }) => "(an image)".into(),
            Event::Start(Tag::Link {
                title, dest_url, ..
            }) if !title.is_empty() => dest_url.to_string(),
            _ => continue,
        };
        hidden.push((range, shown));
    }
    hidden.sort_by_key(|(range, _)| range.start);
    let mut shown = String::new();
    let mut done = 0;
    for (range, stand_in) in hidden {
        if range.start >= done {
            shown.extend([&text[done..range.start], &stand_in]);
            done = range.end;
        }
    }
    shown += &text[done..];
    INVISIBLE.replace_all(shown.trim(), "").into()
}

/// A plan of one phase, or the issue's own plan, with some texts that every phase is given. Those
/// are in fences, so that none of their lines is taken for a phase or a check.
pub fn plan(title: &str, issue: Option<&str>, texts: &[(&str, String)]) -> String {
    let title = Vec::from_iter(title.split_whitespace()).join(" ");
    let mut plan = format!("# {title}\n\n");
    for (heading, text) in texts.iter().filter(|(_, text)| !text.trim().is_empty()) {
        plan += &format!("{heading}\n\n{}\n\n", fenced("", text));
    }
    plan.extend(
        issue.map(|text| format!("Resolve the issue with that title. It says:\n\n{text}\n")),
    );
    plan
}

/// A CI job's log without its times and colours.
pub fn plain_log(log: &str) -> String {
    let line = |line: &str| {
        let timed = line.split_once("Z ").filter(|(time, _)| {
            let time = format!("{}Z", time.trim_start_matches('\u{feff}'));
            time.parse::<jiff::Timestamp>().is_ok()
        });
        let text = timed.map_or(line, |(_, text)| text);
        String::from_iter(anstream::adapter::strip_str(text)) + "\n"
    };
    log.lines().map(line).collect()
}

/// The lines that lead up to the last that the runner has marked as an error.
pub fn end_of_log(log: &str) -> String {
    let lines = Vec::from_iter(log.lines());
    let error = lines.iter().rposition(|line| line.starts_with("##[error]"));
    let end = error.map_or(lines.len(), |at| at + 1);
    let quoted = lines[end.saturating_sub(LOG_LINES)..end].iter();
    Vec::from_iter(quoted.map(|line| &line[..line.floor_char_boundary(LONGEST_LOG_LINE)]))
        .join("\n")
}
