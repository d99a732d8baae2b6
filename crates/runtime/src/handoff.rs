//! The text of handoff files, and what the next subagent is shown of them.

use coppice_context::tokens;

use coppice_tools::Finish;

use crate::Hint;

const SUMMARY_LINES: usize = 10;
const SUMMARY_BYTES: usize = 2_000;
const FILES_LISTED: usize = 40;
const FAILURE_TOKENS: usize = 400;
const RESULT_HEADING: &str = "\n## Result: ";

pub(crate) fn checkpoint(text: &str) -> String {
    format!("\n## Checkpoint\n\n{}\n", text.trim())
}

/// Holds the summary to its limit. What is over goes to the findings, so nothing is lost.
pub(crate) fn limit_summary(finish: &mut Finish) {
    let lines: Vec<&str> = finish
        .summary
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let kept = lines[..lines.len().min(SUMMARY_LINES)].join("\n");
    if lines.len() > SUMMARY_LINES || kept.len() > SUMMARY_BYTES {
        finish.findings = format!("{}\n\n{}", finish.summary.trim(), finish.findings);
    }
    finish.summary = kept[..kept.floor_char_boundary(SUMMARY_BYTES)].to_owned();
}

pub(crate) fn result(
    finish: &Finish,
    changed: &[&str],
    hints: &[Hint],
    failures: &[&str],
) -> String {
    let mut text = format!("{RESULT_HEADING}{}\n\n{}\n", finish.status, finish.summary);
    if !changed.is_empty() {
        text += &format!("\nChanged files: {}\n", listed(changed));
    }
    if !hints.is_empty() {
        text += &format!(
            "\n### Lines worth a look\n\n{}\n",
            Hint::listed(hints).join("\n")
        );
    }
    if let [earlier @ .., latest] = failures {
        for failure in earlier.iter().map(|it| gist(it, FAILURE_TOKENS / 2)) {
            text += &format!("\n### Earlier failure\n\n{failure}\n");
        }
        text += &format!("\n### Latest failure\n\n{}\n", gist(latest, FAILURE_TOKENS));
    }
    if !finish.findings.trim().is_empty() {
        text += &format!("\n### Findings\n\n{}\n", finish.findings.trim());
    }
    text
}

/// A failure in about `room` tokens: all of it, or else its error lines.
fn gist(failure: &str, room: usize) -> String {
    let errors = coppice_context::errors::error_lines(failure.as_bytes());
    let mut lines = Vec::from_iter(errors.map(|line| &failure[line]));
    if tokens::fits(failure, room) || lines.is_empty() {
        lines = failure.lines().collect();
    }
    leading(&lines.join("\n"), room).trim_end().into()
}

pub(crate) fn listed(paths: &[impl AsRef<str>]) -> String {
    let shown = paths
        .iter()
        .take(FILES_LISTED)
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(", ");
    if paths.len() > FILES_LISTED {
        format!("{shown} and {} more", paths.len() - FILES_LISTED)
    } else {
        shown
    }
}

/// The start of a text: whole lines, or part of the first where even that is too long.
pub(crate) fn leading(text: &str, room: usize) -> &str {
    if tokens::fits(text, room) {
        return text;
    }
    let lines = text.split_inclusive('\n');
    let end: usize = lines
        .clone()
        .take(tokens::leading(lines, room))
        .map(str::len)
        .sum();
    &text[..text.floor_char_boundary(end.max(room))]
}

/// A handoff in about `room` tokens. Its last result counts most, then the checkpoints nearest to
/// it.
pub(crate) fn capped(name: &str, text: &str, room: usize) -> String {
    if tokens::fits(text, room) {
        return text.into();
    }
    let (earlier, result) = text.split_at(text.rfind(RESULT_HEADING).unwrap_or(text.len()));
    let shown = leading(result, room);
    let lines = earlier.split_inclusive('\n').rev();
    let kept: usize = lines
        .clone()
        .take(tokens::leading(
            lines,
            room.saturating_sub(tokens::count(shown)),
        ))
        .map(str::len)
        .sum();
    format!(
        "[this is part of the file; recall {name} has all of it]\n{}{shown}",
        &earlier[earlier.len() - kept..]
    )
}
