//! The tools that steer the run itself: `checkpoint`, `finish` and `task`.

use coppice_context::{Call, Kind, ToolSpec};
use coppice_plan::{Part, Status};
use coppice_tools::Access;
use coppice_tools::Output;
use coppice_tools::Toolbox;
use coppice_tools::schema::{parse, spec};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Frame, JobKind, Purpose, prompt,
    record::{Effect, Finish},
};

const MOST_PARTS: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FinishArguments {
    #[schemars(with = "String", extend("enum" = ["DONE", "SPLIT_NEEDED", "PARTIAL_RESUMABLE", "BLOCKED_PREREQ"]))]
    status: Status,
    /// At most 10 lines
    summary: String,
    /// Your full findings
    handoff: Option<String>,
    phases: Option<Vec<Proposed>>,
}

#[derive(Deserialize, JsonSchema)]
struct Proposed {
    title: String,
    body: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub title: Option<String>,
    /// All that it needs to know
    pub prompt: String,
}

/// The tools of a conversation, out of all that the kit has.
pub(crate) fn tools_for(purpose: &Purpose, job: Option<JobKind>, mut tools: Vec<ToolSpec>) -> Vec<ToolSpec> {
    let checkpoint = || spec::<Checkpoint>("checkpoint", prompt!("tools/checkpoint"));
    let finish = || spec::<FinishArguments>("finish", prompt!("tools/finish"));
    let task = || spec::<Task>("task", prompt!("tools/task"));
    let own = match (purpose, job) {
        (Purpose::Chat { .. }, _) | (Purpose::Phase(_), Some(JobKind::Draft)) => vec![task()],
        (Purpose::Exploration { .. }, _) => vec![checkpoint(), finish()],
        (Purpose::Phase(_), _) => vec![task(), checkpoint(), finish()],
    };
    if access(purpose, job) == Access::ReadOnly {
        tools.retain(|tool| Toolbox::only_reads(&tool.name) || tool.name == "shell");
    }
    tools.extend(own);
    tools
}

pub(crate) fn access(purpose: &Purpose, job: Option<JobKind>) -> Access {
    match (purpose, job) {
        (Purpose::Exploration { .. }, _) | (Purpose::Phase(_), Some(JobKind::Draft)) => Access::ReadOnly,
        _ => Access::ReadWrite,
    }
}

/// Whether a tool's whole effect is its line in the log, so that no kill can leave it half done.
pub(crate) fn only_logs(name: &str) -> bool {
    matches!(name, "checkpoint" | "finish")
}

/// Answers `checkpoint` or `finish`.
pub(crate) fn answer(frame: &Frame, call: &Call) -> Result<(Output, Effect), String> {
    if call.name == "checkpoint" {
        let Checkpoint { text } = parse(call)?;
        let saved = (Output::new(Kind::Other, "Saved."), Effect::Checkpoint(text.clone()));
        return if text.trim().is_empty() { Err("`text` is empty.".into()) } else { Ok(saved) };
    }
    let FinishArguments { status, summary, handoff, phases } = parse(call)?;
    let phases = phases.filter(|_| status == Status::SplitNeeded).unwrap_or_default();
    if status == Status::SplitNeeded && !(1..=MOST_PARTS).contains(&phases.len()) {
        return Err(format!(
            "SPLIT_NEEDED needs `phases`: up to {MOST_PARTS} smaller ones, each with a title and a body."
        ));
    } else if frame.conversation.unanswered().len() > 1 {
        return Err("Not finished: `finish` must be the last call of its reply.".into());
    } else if status == Status::Done && frame.turn.has_failed {
        return Err("Not finished: an earlier call in this reply failed. Read its result first.".into());
    }
    let parts = phases.into_iter().map(|Proposed { title, body }| Part { title, body }).collect();
    let finish = Finish { status, summary: summary.trim().into(), findings: handoff.unwrap_or_default(), parts };
    Ok((Output::new(Kind::Other, "Received."), Effect::Finish(finish)))
}
