//! `/context`.

use anstyle::Style;
use coppice_context::{Liveness, tokens::short};
use coppice_runtime::{ContextUsage, Overview};

use super::screen::Screen;
use crate::terminal::{self, BLUE, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW};

pub fn draw(overview: &Overview, screen: &Screen) {
    let policy = overview.policy;
    let ContextUsage {
        tokens: used,
        breakdown: parts,
        results,
    } = overview.context.clone().unwrap_or_default();
    let columns = terminal::columns();
    // Each kind has a mark of its own, so that the bar can be read without colour.
    let kinds = [
        (
            "instructions and tools",
            parts.instructions,
            '▓',
            Style::new(),
        ),
        ("your messages", parts.user, '◆', MAGENTA),
        ("summaries", parts.summaries, '≡', RED),
        ("replies", parts.assistant, '▒', YELLOW),
        ("calls", parts.calls, '▚', CYAN),
        ("tombstones", parts.tombstones, '░', BLUE),
        ("results", parts.results, '█', GREEN),
        ("free", policy.window.saturating_sub(used), '·', DIM),
    ];
    let width = columns.saturating_sub(1).min(100);
    let mut total = 0;
    let mut drawn = 0;
    let bar = kinds.map(|(_, tokens, mark, style)| {
        total += tokens;
        let cells = (total * width)
            .div_ceil(policy.window.max(used))
            .saturating_sub(drawn);
        drawn += cells;
        (style, mark.to_string().repeat(cells))
    });
    screen.plain(&format!(
        "{} of {} tokens, policy {}",
        short(used),
        short(policy.window),
        policy.mode
    ));
    screen.spans(&bar);
    for (name, tokens, mark, style) in kinds.into_iter().filter(|kind| kind.1 > 0) {
        screen.spans(&[
            (style, mark.to_string()),
            (Style::new(), format!(" {:>7}  {name}", short(tokens))),
        ]);
    }
    let reasons = results
        .iter()
        .map(|result| result.why.to_string().len())
        .max()
        .unwrap_or(0);
    let rows = results.iter().map(|result| {
        let label = terminal::clip(&result.label, columns.saturating_sub(reasons + 18).max(12));
        vec![
            result.id.to_string(),
            format!("{:>6}", short(result.tokens)),
            label,
            result.why.to_string(),
        ]
    });
    screen.plain(if results.is_empty() {
        "No result is in the context."
    } else {
        ""
    });
    for (line, result) in terminal::table(&rows.collect::<Vec<_>>(), 4)
        .lines()
        .zip(&results)
    {
        screen.line(
            if matches!(result.why, Liveness::Dead(_)) {
                DIM
            } else {
                Style::new()
            },
            line,
        );
    }
}
