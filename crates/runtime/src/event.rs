//! What a front end is told and asked. `exec --json` prints the events as they are.

use coppice_context::{Edit, ResultId};
use coppice_plan::Status;
use coppice_provider::Usage;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use crate::{Purpose, Record, Spend, State};

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    /// A subagent starts: a phase, a part of one, or an exploration.
    Started {
        title: &'a str,
        attempt: usize,
        is_phase: bool,
    },
    Ended {
        title: &'a str,
        status: Status,
        summary: &'a str,
        handoff: String,
    },
    Request {
        number: usize,
        is_summary: bool,
    },
    /// A piece of the reply that is arriving.
    Text {
        text: &'a str,
    },
    /// The request failed and will be sent again. Its text so far is void.
    Retry {
        reason: &'a str,
        wait_s: f64,
    },
    /// `spend` is that of the whole run, with this reply.
    Reply {
        text: &'a str,
        usage: Option<Usage>,
        spend: Spend,
    },
    Call {
        id: ResultId,
        tool: &'a str,
        label: &'a str,
        arguments: &'a str,
    },
    Result {
        id: ResultId,
        label: &'a str,
        failed: bool,
        text: &'a str,
        diff: Option<&'a str>,
    },
    /// The context was edited.
    Context(&'a Edit),
    Check {
        command: &'a str,
        failure: Option<&'a str>,
    },
    Commit {
        message: &'a str,
        files: usize,
        failure: Option<&'a str>,
    },
    /// The server is made to generate only valid calls from here on.
    Constrained {
        reason: &'a str,
    },
    Notice {
        text: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approval {
    No,
    Once,
    /// For this command, for the rest of the session.
    Always,
}

pub trait Front {
    fn tell(&self, event: &Event);

    /// Asks whether to run a denied call again with more allowed.
    fn approve<'a>(&'a self, _question: &'a str) -> LocalBoxFuture<'a, Approval> {
        Box::pin(async { Approval::No })
    }

    /// A message that the user typed while the agent was working.
    fn take_typed(&self) -> Option<String> {
        None
    }
}

impl<'a> Event<'a> {
    /// The event for a record that is about to be applied to `state`, where the record alone tells it.
    pub(crate) fn of(record: &'a Record, state: &'a State) -> Option<Self> {
        let text = |failure: &'a Option<coppice_context::Message>| {
            failure.as_ref().map(|message| message.text.trim_start_matches(crate::prompt!("check-failed")).trim_start())
        };
        Some(match record {
            Record::Open { purpose: Purpose::Phase(work), .. } => {
                Self::Started { title: &work.title, attempt: work.attempt + 1, is_phase: true }
            }
            Record::Open { purpose: Purpose::Exploration { title, .. }, .. } => {
                Self::Started { title, attempt: 1, is_phase: false }
            }
            Record::Close { outcome, .. } => {
                let purpose = &state.frames.last().filter(|frame| !frame.is_chat())?.purpose;
                Self::Ended {
                    title: purpose.title(),
                    status: outcome.status,
                    summary: &outcome.summary,
                    handoff: purpose.handoff_name(),
                }
            }
            Record::Request { number, summarize, .. } => {
                Self::Request { number: *number, is_summary: summarize.is_some() }
            }
            Record::Reply { reply, usage, .. } => {
                let mut spend = state.spend;
                spend.add(*usage, state.settings.as_ref()?.prices);
                Self::Reply { text: &reply.text, usage: *usage, spend }
            }
            Record::Edit { edit, .. } | Record::Summary { edit: Some(edit), .. } => Self::Context(edit),
            Record::Check { command, failure, .. } => Self::Check { command, failure: text(failure) },
            Record::Constrained { reason } => Self::Constrained { reason },
            Record::Challenge { .. } => {
                Self::Notice { text: "The checks pass, but only their own files changed, so the model is asked again." }
            }
            Record::Commit { message, paths, failure, .. } => {
                Self::Commit { message, files: paths.len(), failure: text(failure) }
            }
            _ => return None,
        })
    }
}
