//! `agent log show`.

use std::{collections::BTreeMap, io::IsTerminal};

use coppice_context::{Edit, KeptResult, Rung, tokens::short};
use coppice_journal::RunFolder;
use coppice_runtime::{Audit, Record};

use crate::{exit::refuse, lines, terminal};

pub fn request(folder: &RunFolder, wanted: usize) -> anyhow::Result<()> {
    let mut audit = Audit::open(folder)?;
    while let Some((record, state)) = audit.advance()? {
        if matches!(record, Record::Request { number, .. } if *number == wanted)
            && let Some(body) = state.rebuild(record)?
        {
            if std::io::stdout().is_terminal() {
                terminal::print(body.get())
            } else {
                terminal::print_exact(body.get())
            }
            return Ok(());
        }
    }
    refuse(format!("there is no request {wanted}: the run has {}, counted from 1", audit.state.requests))
}

pub fn explain(folder: &RunFolder, json: bool) -> anyhow::Result<()> {
    let (mut audit, mut edits) = (Audit::open(folder)?, Vec::new());
    while let Some((record, state)) = audit.advance()? {
        match record {
            Record::Edit { edit, .. } | Record::Summary { edit: Some(edit), .. } => edits.push(edit.clone()),
            Record::Request { number, summarize, .. } => {
                let (frame, policy) = (state.frame()?, state.settings()?.policy);
                let (tokens, kept) = (frame.conversation.tokens(), policy.kept_results(&frame.conversation));
                if json {
                    let (title, summary) = (frame.purpose.title(), summarize.is_some());
                    terminal::print_json(&serde_json::json!({
                        "request": number,
                        "conversation": title,
                        "summary": summary,
                        "tokens": tokens,
                        "edits": edits,
                        "kept": kept,
                    }));
                } else {
                    let size = if summarize.is_some() {
                        "asks for a summary".into()
                    } else {
                        format!("{} tokens", short(tokens))
                    };
                    let details = edits.iter().flat_map(changes).chain(reasons(&kept));
                    terminal::print(
                        &details.fold(format!("request {number}: {size}"), |text, line| format!("{text}\n    {line}")),
                    );
                }
                edits.clear();
            }
            _ if json => {}
            Record::Open { purpose, .. } => terminal::print(&format!("== {}", purpose.title())),
            Record::Result { result, .. } => {
                terminal::print(&format!(
                    "  -> {} {}{}",
                    result.id,
                    terminal::clip(&result.info.label, 100),
                    if result.info.failed { " (failed)" } else { "" }
                ));
            }
            Record::Constrained { reason } => terminal::print(&lines::constrained(reason)),
            Record::Close { outcome, .. } => terminal::print(&format!("== {}", outcome.status)),
            _ => {}
        }
    }
    Ok(())
}

fn changes(edit: &Edit) -> Vec<String> {
    let Edit::Prune { rung, results } = edit else { return lines::edit(edit).into_iter().collect() };
    let rung = if *rung == Rung::Unforced { String::new() } else { format!(", rung {}", u8::from(*rung)) };
    results
        .iter()
        .map(|pruned| format!("pruned {} ({}{rung}): {} tokens", pruned.id, pruned.rule, short(pruned.tokens)))
        .collect()
}

fn reasons(kept: &[KeptResult]) -> impl Iterator<Item = String> {
    let mut by_reason: BTreeMap<String, String> = BTreeMap::new();
    for standing in kept {
        *by_reason.entry(standing.why.to_string()).or_default() += &format!(" {}", standing.id);
    }
    by_reason.into_iter().map(|(why, ids)| format!("kept ({why}):{ids}"))
}
