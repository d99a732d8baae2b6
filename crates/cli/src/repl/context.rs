//! `/context`.

use anstyle::Style;
use coppice_context::{Liveness, tokens::short};
use coppice_runtime::State;

use super::screen::Screen;
use crate::terminal::{self, BLUE, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW};

pub fn draw(state: &State, screen: &Screen) -> anyhow::Result<()> {
    let (policy, conversation) = (state.settings()?.policy, &state.frame()?.conversation);
    let (parts, used, columns) = (conversation.breakdown(), conversation.tokens(), terminal::columns());
    // Each kind has a mark of its own, so that the bar can be read without colour.
    let kinds = [
        ("instructions and tools", parts.instructions, '▓', Style::new()),
        ("your messages", parts.user, '◆', MAGENTA),
        ("summaries", parts.summaries, '≡', RED),
        ("replies", parts.assistant, '▒', YELLOW),
        ("calls", parts.calls, '▚', CYAN),
        ("tombstones", parts.tombstones, '░', BLUE),
        ("results", parts.results, '█', GREEN),
        ("free", policy.window.saturating_sub(used), '·', DIM),
    ];
    let (width, mut total, mut drawn) = (columns.saturating_sub(1).min(100), 0, 0);
    let bar = kinds.map(|(_, tokens, mark, style)| {
        total += tokens;
        let cells = (total * width).div_ceil(policy.window.max(used)).saturating_sub(drawn);
        drawn += cells;
        (style, mark.to_string().repeat(cells))
    });
    screen.plain(&format!("{} of {} tokens, policy {}", short(used), short(policy.window), policy.mode));
    screen.spans(&bar);
    for (name, tokens, mark, style) in kinds.into_iter().filter(|kind| kind.1 > 0) {
        screen.spans(&[(style, mark.to_string()), (Style::new(), format!(" {:>7}  {name}", short(tokens)))]);
    }
    let standings = policy.kept_results(conversation);
    let reasons = standings.iter().map(|standing| standing.why.to_string().len()).max().unwrap_or(0);
    let rows = standings.iter().map(|standing| {
        let label = terminal::clip(&standing.label, columns.saturating_sub(reasons + 18).max(12));
        vec![standing.id.to_string(), format!("{:>6}", short(standing.tokens)), label, standing.why.to_string()]
    });
    screen.plain(if standings.is_empty() { "No result is in the context." } else { "" });
    for (line, standing) in terminal::table(&rows.collect::<Vec<_>>(), 4).lines().zip(&standings) {
        screen.line(if matches!(standing.why, Liveness::Dead(_)) { DIM } else { Style::new() }, line);
    }
    Ok(())
}
