//! The commit messages that a plan gives: in a table of its steps, or in each phase.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    Cited,
    outline::{Block, Kind},
    series::Span,
    words::{self, pattern},
};

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)step|phase|stage|task|milestone|단계|阶段|步骤|フェーズ|ステップ|^#$")
});
static COMMIT: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)commit|커밋|提交|コミット"));
/// The name of a commit that exists already.
static HASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\W*[0-9a-f]{7,40}\b"));

pub(crate) struct Row {
    pub span: Span,
    pub message: String,
}

/// The rows of the first table of commits that are still to be made.
pub(crate) fn rows(blocks: &[Block]) -> Vec<Row> {
    let planned = |block: &Block| {
        let Kind::Table(rows) = &block.kind else {
            return None;
        };
        let ((_, header), rows) = rows.split_first()?;
        let commit = header.iter().rposition(|cell| COMMIT.is_match(cell))?;
        let step = header
            .iter()
            .position(|cell| STEP.is_match(cell))
            .filter(|step| *step != commit)?;
        if rows
            .iter()
            .any(|(_, cells)| cells.iter().any(|cell| HASH.is_match(cell)))
        {
            return None;
        }
        let ends = rows
            .iter()
            .skip(1)
            .map(|row| row.0)
            .chain([block.range.end]);
        let rows =
            rows.iter()
                .zip(ends)
                .enumerate()
                .filter_map(|(place, ((start, cells), end))| {
                    let name = cells.get(step)?;
                    let message = cells.get(commit)?.trim().trim_matches('`');
                    let number = words::label(name)
                        .map(|label| label.number)
                        .or_else(|| words::plain_number(name));
                    let title = if name.chars().count() <= 8 {
                        format!("{name}: {message}")
                    } else {
                        name.replace('`', "")
                    };
                    let span = Span {
                        title,
                        number: number.unwrap_or((place + 1).to_string()),
                        range: *start..end,
                    };
                    (!cells.iter().any(|cell| words::is_not_a_phase(cell))).then(|| Row {
                        span,
                        message: message.into(),
                    })
                });
        Some(rows.collect())
    };
    blocks.iter().find_map(planned).unwrap_or_default()
}

/// The message that a phase's own text gives: on a `Commit:` line, or in its one `git commit -m`.
pub(crate) fn message(blocks: &[Block]) -> Option<Cited> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i)^\W*(?:commit(?: message)?|커밋(?: ?메시지)?) *[:：] *(?:`([^`]+)`|"([^"]+)"|(\S.*))"#,
        )
    });
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\bgit commit -a?m (?:"([^"$`]+)"|'([^']+)')"#));
    let captured = |pattern: &Regex, text: &str| {
        let found = pattern.captures(text)?;
        Some(found.iter().skip(1).flatten().next()?.as_str().to_owned())
    };
    let all = |pattern: &'static Regex, is_in_code: bool| {
        let lines = blocks
            .iter()
            .filter(move |block| is_in_code || !block.is_code());
        lines
            .flat_map(Block::lines)
            .filter_map(move |(text, line)| Some(Cited::new(captured(pattern, text)?, line)))
    };
    // "Commit: yes" is no message, and "Commit: 3fa9c1e" is a commit that exists.
    let is_message = |it: &Cited| it.text.contains(' ') && !HASH.is_match(&it.text);
    let said = all(&LINE, false).find(|it| is_message(it) && !it.text.starts_with("git "));
    let mut commands: Vec<_> = all(&COMMAND, true).collect();
    said.or(commands.pop().filter(|_| commands.is_empty()))
}
