//! `agent status`: how a run stands, once or as it changes.

use std::time::Duration;

use coppice_plan::PhaseState;
use coppice_runtime::{CallOutcome, Liveness, RunStatus, StoredRun, local_time};

use crate::{app::App, lines, outcome::Section, terminal};

const POLL: Duration = Duration::from_millis(500);
const COLUMNS: usize = 200;

pub async fn show(app: &App, name: &str, follows: bool) -> anyhow::Result<()> {
    let folder = app.agent.runs().find(name)?;
    let name = app.agent.runs().name_of(&folder);
    let run = StoredRun::open(&folder)?;
    let mut shown = Vec::new();
    loop {
        let status = run.status()?;
        let blocks = blocks(&name, &status);
        if !app.json {
            let news = blocks.iter().filter(|it| !shown.contains(*it));
            news.for_each(|it| terminal::print(it));
        } else if blocks != shown {
            terminal::print_json(&status);
        }
        if !follows || status.state == Liveness::Ended {
            return Ok(());
        }
        shown = blocks;
        tokio::time::sleep(POLL).await;
    }
}

/// The run, each phase, each conversation and the cost. Whichever changes is shown again.
fn blocks(name: &str, status: &RunStatus) -> Vec<String> {
    let state = match (status.state, &status.wait, status.exit) {
        (_, Some(wait), _) => format!("waiting until {}: {}", local_time(wait.until), wait.reason),
        (Liveness::Ended, _, None) => "killed; `agent resume` goes on with it".into(),
        (Liveness::Ended, _, Some(exit)) => match &status.reason {
            Some(reason) => format!("ended with exit {exit}: {reason}"),
            None => format!("ended with exit {exit}"),
        },
        _ => "running".into(),
    };
    let mut blocks = vec![format!("run {name}: {}", terminal::clip(&state, COLUMNS))];
    for phase in status.phases.iter().chain(&status.gate) {
        let is_open = status
            .conversations
            .iter()
            .any(|it| it.title == phase.title);
        let mut section = Section::of_phase(phase);
        if is_open && status.state != Liveness::Ended && phase.state == PhaseState::Unfinished {
            section.status = "under way".into();
        }
        blocks.push(section.heading());
    }
    blocks.extend(
        status
            .review
            .iter()
            .map(|it| Section::of_review(it).heading()),
    );
    for it in &status.conversations {
        let heading = format!(
            "▶ {} ({}): since {}, {}",
            it.title,
            it.model,
            local_time(it.since),
            it.doing
        );
        let row = |kind: &str, it: &CallOutcome| {
            lines::result(&format!("    {kind}{}", it.label), it.failed, None, COLUMNS)
        };
        let mut rows = vec![terminal::clip(&heading, COLUMNS)];
        rows.extend(it.calls.iter().map(|it| row("", it)));
        rows.extend(it.checks.iter().map(|it| row("check: ", it)));
        blocks.push(rows.join("\n"));
    }
    blocks.push(lines::spend(&status.spend));
    blocks
}
