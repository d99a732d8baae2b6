//! Which texts of a record are masked before it is logged.
//!
//! A call's arguments and the model's signed reasoning must go back to the server unchanged, and a
//! path or a branch must still name its file or commit. Whatever is copied from a log has been
//! masked, and must stay equal to its source.

use coppice_context::{Message, ToolSpec};
use coppice_plan::Part;
use coppice_tools::Finish;
use coppice_workspace::Maskable;

use super::{Closing, Effect, Opening, Purpose, Record, ResultRecord, RunRecord};

impl Maskable for RunRecord {
    fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Job { job, .. } => job.texts(),
            Self::Review(request) => vec![&mut request.asked],
            Self::Tracks(_)
            | Self::JobEnded {}
            | Self::Uncommitted { .. }
            | Self::Started { .. }
            | Self::Joined(_) => Vec::new(),
        }
    }
}

impl Maskable for Opening {
    fn texts(&mut self) -> Vec<&mut String> {
        let mut texts = of_briefing(&mut self.tools, &mut self.messages);
        if let Purpose::Task { title, .. } = &mut self.purpose {
            texts.push(title);
        }
        texts
    }
}

impl Maskable for Record {
    fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Opened(opening) => opening.texts(),
            Self::Rebriefed { tools, system, .. } => of_briefing(tools, [system]),
            Self::Message { message, .. }
            | Self::Instructions { message, .. }
            | Self::Branch { message, .. }
            | Self::Planning { message, .. }
            | Self::JobEnded { message, .. }
            | Self::Merged { message, .. }
            | Self::StartedOver { message, .. }
            | Self::Challenge { message } => vec![&mut message.text],
            Self::Hooks { message, .. }
            | Self::Begun { message }
            | Self::Commit {
                failure: message, ..
            } => message.iter_mut().map(|it| &mut it.text).collect(),
            Self::Check {
                failure, denied, ..
            } => {
                let failure = failure.iter_mut().map(|it| &mut it.text);
                failure.chain(denied).collect()
            }
            Self::Reply { reply, .. } => vec![&mut reply.text],
            Self::Constrained { reason } => vec![reason],
            Self::Result(record) => of_result(record),
            Self::Closed(Closing {
                outcome,
                handoff,
                halt,
                ..
            }) => [&mut outcome.summary, handoff]
                .into_iter()
                .chain(halt)
                .collect(),
            // Edits and requests are made from masked texts, and `log verify` makes them again.
            Self::Edit { .. } | Self::Summary { .. } | Self::Request { .. } => Vec::new(),
            Self::Settings(_)
            | Self::Attached { .. }
            | Self::Started { .. }
            | Self::Joined(_)
            | Self::Paused { .. } => Vec::new(),
        }
    }
}

fn of_briefing<'a>(
    tools: &'a mut [ToolSpec],
    messages: impl IntoIterator<Item = &'a mut Message>,
) -> Vec<&'a mut String> {
    let descriptions = tools.iter_mut().map(|tool| &mut tool.description);
    let texts = messages.into_iter().map(|message| &mut message.text);
    descriptions.chain(texts).collect()
}

fn of_result(record: &mut ResultRecord) -> Vec<&mut String> {
    let result = &mut record.result;
    let mut texts = vec![&mut result.text, &mut result.info.label];
    texts.extend(result.info.command.iter_mut().chain(&mut record.halt));
    texts.extend(&mut result.info.pass_summary);
    for scope in &mut result.info.tests {
        texts.extend(scope.paths.iter_mut().chain(&mut scope.filters));
    }
    match &mut record.effect {
        Some(Effect::Checkpoint(text) | Effect::Denied(text)) => texts.push(text),
        Some(Effect::Finish(Finish {
            summary,
            findings,
            parts,
            commit,
            ..
        })) => {
            texts.extend([summary, findings].into_iter().chain(commit));
            texts.extend(
                parts
                    .iter_mut()
                    .flat_map(|Part { title, body }| [title, body]),
            );
        }
        Some(Effect::Review(review)) => texts.extend(review.texts()),
        Some(Effect::Opinion(opinion)) => texts.extend(opinion.texts()),
        Some(Effect::Pins(_) | Effect::Refused | Effect::StartOver | Effect::LoadTools(_))
        | None => {}
    }
    texts
}
