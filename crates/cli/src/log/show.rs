//! `agent log show`.

use std::{collections::BTreeMap, io::IsTerminal, ops::ControlFlow};

use coppice_context::{Edit, KeptResult, Rung, tokens::short};
use coppice_runtime::{
    ConversationState, StoredRun, Visit,
    record::{Record, ResultRecord},
};

use crate::{exit::refuse, lines, terminal};

pub fn request(run: &StoredRun, wanted: usize) -> anyhow::Result<()> {
    match run.request(wanted)? {
        Ok(body) if std::io::stdout().is_terminal() => terminal::print(&body),
        Ok(body) => terminal::print_exact(&body),
        Err(count) => {
            return refuse(format!(
                "there is no request {wanted}: the run has {count}, counted from 1"
            ));
        }
    }
    Ok(())
}

pub fn explain(run: &StoredRun, json: bool) -> anyhow::Result<()> {
    let mut edits = Vec::new();
    run.walk(
        |Visit {
             record,
             state,
             request,
             ..
         }| {
            match record {
                Record::Edit { edit, .. }
                | Record::Summary {
                    edit: Some(edit), ..
                } => edits.push(edit.clone()),
                Record::Request { summarizes, .. } => {
                    let number = request.map_or(0, |(number, _)| number);
                    explain_request(
                        number,
                        summarizes.is_some(),
                        state,
                        &std::mem::take(&mut edits),
                        json,
                    );
                }
                _ if json => {}
                Record::Opened(opening) => {
                    terminal::print(&format!("== {}", opening.purpose.title()))
                }
                Record::Result(ResultRecord { result, .. }) => {
                    let failed = if result.info.failed { " (failed)" } else { "" };
                    terminal::print(&format!(
                        "  -> {} {}{failed}",
                        result.id,
                        terminal::clip(&result.info.label, 100)
                    ));
                }
                Record::Constrained { reason } => terminal::print(&lines::constrained(reason)),
                Record::Closed(closing) => {
                    terminal::print(&format!("== {}", closing.outcome.status))
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok(())
}

fn explain_request(
    number: usize,
    is_summary: bool,
    state: &ConversationState,
    edits: &[Edit],
    json: bool,
) {
    let tokens = state.conversation().tokens();
    let kept = state.policy().kept_results(state.conversation());
    if json {
        return terminal::print_json(&serde_json::json!({
            "request": number,
            "conversation": state.purpose.title(),
            "summary": is_summary,
            "tokens": tokens,
            "edits": edits,
            "kept": kept,
        }));
    }
    let size = if is_summary {
        "asks for a summary".into()
    } else {
        format!("{} tokens", short(tokens))
    };
    let mut text = format!("request {number}: {size}");
    for line in edits.iter().flat_map(changes).chain(reasons(&kept)) {
        text += &format!("\n    {line}");
    }
    terminal::print(&text);
}

fn changes(edit: &Edit) -> Vec<String> {
    let Edit::Prune { rung, results } = edit else {
        return lines::edit(edit).into_iter().collect();
    };
    let rung = if *rung == Rung::Unforced {
        String::new()
    } else {
        format!(", rung {}", u8::from(*rung))
    };
    results
        .iter()
        .map(|pruned| {
            format!(
                "pruned {} ({}{rung}): {} tokens",
                pruned.id,
                pruned.rule,
                short(pruned.tokens)
            )
        })
        .collect()
}

fn reasons(kept: &[KeptResult]) -> impl Iterator<Item = String> {
    let mut by_reason: BTreeMap<String, String> = BTreeMap::new();
    for standing in kept {
        *by_reason.entry(standing.why.to_string()).or_default() += &format!(" {}", standing.id);
    }
    by_reason
        .into_iter()
        .map(|(why, ids)| format!("kept ({why}):{ids}"))
}
