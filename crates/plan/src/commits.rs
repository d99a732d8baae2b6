//! The table that gives each step its commit message.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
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
