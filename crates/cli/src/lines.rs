//! The words for events and figures, shared by every front end.

use std::time::Duration;

use anstyle::Style;
use coppice_context::{Edit, errors, tokens::short};
use coppice_plan::Status;
use coppice_runtime::{
    Denial, Ending, Event, Grant, Response, Spend, WorkMode, local_time, provider::LONGEST_BACKOFF,
};
use jiff::Timestamp;

use crate::terminal::{BOLD, DIM, GREEN, RED, YELLOW, clip};

pub const UNDO_QUESTION: &str = "Undo that? [y/N] ";

pub const MODEL_QUESTION: &str =
    "Which model? Write PROVIDER/NAME, such as anthropic/claude-sonnet-5-5 or ollama/qwen3.";

pub fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&&*answer.trim().to_lowercase())
}

pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

pub fn cost(cost: Option<f64>) -> String {
    match cost {
        None => "unknown".into(),
        Some(cost) if cost > 0.0 && cost < 0.1 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
    }
}

/// The REPL's status line.
pub fn status(tokens: usize, window: usize, spend: &Spend) -> String {
    let cached = (spend.usage.cache_read * 100)
        .checked_div(spend.usage.input)
        .map_or("unknown".into(), |share| format!("{share}%"));
    format!(
        "context {}/{} ({}%) · cache {cached} · cost {}",
        short(tokens),
        short(window),
        tokens * 100 / window.max(1),
        cost(spend.cost)
    )
}

pub fn spend(spend: &Spend) -> String {
    let steps = count(spend.steps, "step");
    let usage = spend.usage;
    let Some(cached) = (usage.cache_read * 100).checked_div(usage.input) else {
        return steps;
    };
    format!(
        "{steps}, {} tokens in ({cached}% cached), {} out, cost {}",
        short(usage.input),
        short(usage.output),
        cost(spend.cost)
    )
}

/// Nothing for an edit that changes nothing that the model sees.
pub fn edit(edit: &Edit) -> Option<String> {
    Some(match edit {
        Edit::Prune { results, .. } => {
            let ids: Vec<String> = results
                .iter()
                .take(6)
                .map(|pruned| pruned.id.to_string())
                .collect();
            let more = if results.len() > ids.len() {
                format!(" and {} more", results.len() - ids.len())
            } else {
                String::new()
            };
            format!(
                "pruned {}{more} ({} tokens)",
                ids.join(" "),
                short(results.iter().map(|pruned| pruned.tokens).sum())
            )
        }
        Edit::Shorten { id, .. } => format!("cut {id} down to what the server takes"),
        Edit::DropImages { ids } => {
            format!(
                "removed {}, since the request had too many bytes",
                count(ids.len(), "old picture")
            )
        }
        Edit::ShortenMessage { .. } => "shortened a long earlier message of yours".into(),
        Edit::Release { ids } => format!(
            "unpinned {}, since pins filled the window",
            count(ids.len(), "old result")
        ),
        Edit::Collapse { turns, .. } => format!("collapsed {}", count(turns.len(), "old step")),
        Edit::Summarize { entries, .. } => {
            format!("summarized {}", count(entries.len(), "old step"))
        }
        Edit::DropReasoning { entries } => {
            format!("dropped the reasoning of {}", count(entries.len(), "step"))
        }
        Edit::Ceiling { tokens } => {
            format!(
                "the server refused the request as too large; the budget is now {} tokens",
                short(*tokens)
            )
        }
        Edit::Rewind { .. } => "went back to an earlier message".into(),
        Edit::Pin { id, pinned } => format!("{} {id}", if *pinned { "pinned" } else { "unpinned" }),
        Edit::Calibrate { .. } | Edit::CacheExpired {} => return None,
    })
}

/// What an operation came to, if there is anything to say.
#[warn(clippy::wildcard_enum_match_arm)]
pub fn response(response: &Response) -> Option<String> {
    Some(match response {
        Response::Ended(Ending::Done) | Response::UndoPreview(_) | Response::Rewound(_) => {
            return None;
        }
        Response::Ended(Ending::Interrupted) => {
            "Interrupted. Your next message goes on from here.".into()
        }
        Response::Ended(ending) => format!("Stopped: {}", crate::errors::ending(ending)),
        Response::NothingToPrune => "There is nothing to prune.".into(),
        Response::Compacted { before, after } => compacted(*before, *after),
        Response::HandedOff(file) => format!(
            "This is a fresh context that starts from {}.",
            file.display()
        ),
        Response::Diff(diff) => diff.clone().unwrap_or("No file has been changed.".into()),
        Response::Undone(undone) => undone.to_string(),
        _ => return None,
    })
}

fn compacted(before: usize, after: usize) -> String {
    if after < before {
        format!(
            "The context went from {} to {} tokens.",
            short(before),
            short(after)
        )
    } else {
        format!(
            "Nothing is stale, and the context holds only {} tokens.",
            short(after)
        )
    }
}

pub fn servers(servers: &[coppice_runtime::ServerStatus]) -> String {
    let lines = servers.iter().map(|server| match &server.tools {
        Ok(tools) => format!(
            "{}: {} ({})",
            server.name,
            count(tools.len(), "tool"),
            tools.join(", ")
        ),
        Err(why) => format!("{}: {why}", server.name),
    });
    lines
        .reduce(|text, line| text + "\n" + &line)
        .unwrap_or("No MCP server is configured.".into())
}

/// Why the user is asked about a call.
pub fn permission(denial: &Denial) -> String {
    match denial.grant {
        Grant::Call => format!("{}. Run it?", denial.what),
        _ => format!(
            "The sandbox denied {}. Run it {}?",
            denial.what, denial.grant
        ),
    }
}

pub fn mode(mode: WorkMode) -> String {
    format!("Mode: {mode}. {}", mode.description())
}

pub fn constrained(reason: &str) -> String {
    format!("{reason}, so its replies are constrained to valid calls from here on.")
}

fn cause(failure: &str) -> &str {
    let denial = failure.lines().rfind(|line| line.starts_with("[denied"));
    let said = || {
        failure
            .trim()
            .lines()
            .rfind(|line| !line.starts_with('[') && !line.trim().is_empty())
    };
    let ending = failure.trim().lines().next_back();
    let stop =
        ending.filter(|ending| ending.starts_with("[timed out") || ending.starts_with("[stopped"));
    denial
        .or(stop)
        .or_else(|| errors::first_error(failure))
        .or_else(said)
        .or(ending)
        .unwrap_or_default()
}

/// A call and how it ended. The call gives way where the two do not fit.
pub fn result(call: &str, failed: bool, verdict: Option<&str>, columns: usize) -> String {
    let ending = match (failed, verdict) {
        (true, Some(verdict)) => format!(" · failed: {verdict}"),
        (true, None) => " · failed".into(),
        (false, Some(verdict)) => format!(" · {verdict}"),
        (false, None) => String::new(),
    };
    clip(call, columns.saturating_sub(ending.chars().count()).max(12)) + &ending
}

/// The lines for an event, each at most `columns` wide where it can be cut. Replies are the front
/// end's own affair.
#[warn(clippy::wildcard_enum_match_arm)]
pub fn event(event: &Event, columns: usize) -> Vec<(Style, String)> {
    let line = |style, text: String| (style, clip(&text, columns));
    let because = |failure: &str| line(RED, format!("      {}", cause(failure)));
    match event {
        Event::Started {
            title,
            attempt,
            is_phase,
            ..
        } => {
            let again = if *attempt > 1 {
                format!(" (attempt {attempt})")
            } else {
                String::new()
            };
            vec![line(
                BOLD,
                format!("{} {title}{again}", if *is_phase { "▶" } else { "▷" }),
            )]
        }
        Event::Ended {
            title,
            status,
            handoff,
            ..
        } => {
            let style = if *status == Status::Done {
                GREEN
            } else {
                YELLOW
            };
            vec![line(style, format!("■ {status}: {title} → {handoff}"))]
        }
        Event::Skipped(title) => vec![line(
            DIM,
            format!("– skipped, since the plan marks it as done: {title}"),
        )],
        Event::Result {
            id,
            label,
            failed,
            text,
            verdict,
            ..
        } => {
            let heading = result(
                &format!("  {id} {label}"),
                *failed,
                verdict.as_deref(),
                columns,
            );
            if *failed {
                vec![(Style::new(), heading), because(text)]
            } else {
                vec![(DIM, heading)]
            }
        }
        Event::Context(change) => {
            let mark = if matches!(change, Edit::Pin { .. } | Edit::Rewind { .. }) {
                ""
            } else {
                "✂ "
            };
            Vec::from_iter(edit(change).map(|text| line(DIM, format!("  {mark}{text}"))))
        }
        Event::Request {
            is_summary: true, ..
        } => {
            vec![line(
                DIM,
                "  ✂ the window is full, so the oldest third is being summarized".into(),
            )]
        }
        Event::Retry { reason, wait_s } => {
            let wait = Duration::from_secs_f64(*wait_s);
            let when = if wait.is_zero() {
                "retrying now".into()
            } else if wait > LONGEST_BACKOFF {
                format!("waiting until {}", local_time(Timestamp::now() + wait))
            } else {
                format!("retrying in {wait_s:.1} s")
            };
            vec![(YELLOW, format!("  {when}: {}", clip(reason, 300)))]
        }
        Event::Check {
            command,
            failure: None,
        } => vec![line(GREEN, format!("  ✓ check passed: {command}"))],
        Event::Check { command, failure } => {
            let failure = failure.as_deref().unwrap_or_default();
            vec![
                line(RED, format!("  ✗ check failed: {command}")),
                because(failure),
            ]
        }
        Event::Commit {
            failure: Some(failure),
            ..
        } => failure
            .lines()
            .take(8)
            .map(|text| line(RED, format!("  ✗ {text}")))
            .collect(),
        Event::Commit { files: 0, .. } => vec![line(DIM, "  nothing to commit".into())],
        Event::Commit { message, files, .. } => {
            vec![line(
                GREEN,
                format!("  ✓ committed {}: {message}", count(*files, "file")),
            )]
        }
        Event::Constrained { reason } => vec![(YELLOW, constrained(reason))],
        Event::Notice { text } => vec![(YELLOW, text.clone())],
        Event::Request { .. }
        | Event::Text(_)
        | Event::Thinking(_)
        | Event::Printed { .. }
        | Event::Reply { .. }
        | Event::Call { .. }
        | Event::Steered(_)
        | Event::Permission(_)
        | Event::Mode(_)
        | Event::Phases(_)
        | Event::Question { .. }
        | Event::Idle { .. } => Vec::new(),
        _ => Vec::new(),
    }
}

/// A run's id, start, ending and title.
pub fn run_row(folder: &coppice_runtime::RunFolder, meta: &coppice_runtime::Meta) -> Vec<String> {
    let started = meta
        .started
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string();
    vec![
        folder.id(),
        started,
        meta.exit
            .map_or("not ended".into(), |exit| format!("exit {exit}")),
        clip(&meta.title, 60),
    ]
}

/// Whether a word is one slip of a finger away from a name. A short word is that near to too many.
pub fn is_typo_of(word: &str, name: &str) -> bool {
    word.len() > 3 && strsim::damerau_levenshtein(word, name) == 1
}
