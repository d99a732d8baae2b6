//! The run's events as the protocol's updates.

mod calls;

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use agent_client_protocol::v1::schema::*;
use coppice_plan::{PhaseState, Status};
use coppice_runtime::{
    ConversationId, Event, Overview, Past, PhaseReport, ResultId, Session, Spend, WorkMode,
};

use super::Connection;
use crate::lines;
pub use crate::markdown::fenced;

pub const MODE_OPTION: &str = "mode";
const COLUMNS: usize = 300;

pub struct Updates {
    pub connection: Connection,
    pub session: SessionId,
    /// The working folder, since the protocol's paths are absolute.
    folder: PathBuf,
    window: usize,
    /// The calls that have no result yet, each with its tool's kind and its file.
    open: HashMap<ResultId, (ToolKind, Option<PathBuf>)>,
    tasks: BTreeSet<ConversationId>,
    /// While a plan runs, its phases take the place of a todo list.
    shows_phases: bool,
    /// Whether the next text must start a paragraph.
    needs_break: bool,
}

impl Updates {
    pub fn new(connection: Connection, session: SessionId, folder: PathBuf, run: &Session) -> Self {
        Self {
            connection,
            session,
            folder,
            window: run.overview().policy.window,
            open: HashMap::new(),
            tasks: BTreeSet::new(),
            shows_phases: false,
            needs_break: false,
        }
    }

    /// A client that has gone is noticed where its messages end.
    pub fn send(&self, update: SessionUpdate) {
        let notification = SessionNotification::new(self.session.clone(), update);
        self.connection.send_notification(notification).ok();
    }

    pub fn begin_turn(&mut self) {
        self.needs_break = false;
    }

    fn say(&mut self, text: &str) {
        let gap = if std::mem::take(&mut self.needs_break) {
            "\n\n"
        } else {
            ""
        };
        self.send(SessionUpdate::AgentMessageChunk(chunk(format!(
            "{gap}{text}"
        ))));
    }

    /// A paragraph of Coppice's own.
    pub fn note(&mut self, text: &str) {
        self.say(text);
        self.needs_break = true;
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Text(text) if !text.is_empty() => self.say(&text),
            Event::Thinking(text) => self.send(SessionUpdate::AgentThoughtChunk(chunk(text))),
            Event::Reply {
                text,
                usage,
                spend,
                conversation,
            } if !self.tasks.contains(&conversation) => {
                self.needs_break |= !text.is_empty();
                usage
                    .iter()
                    .for_each(|usage| self.context_use(usage.input + usage.output, &spend));
            }
            Event::Call {
                id,
                tool,
                label,
                normalized,
                ..
            } => self.start_call(id, &tool, label, &normalized),
            Event::Printed { id, tail } => self.show_output(id, &tail),
            Event::Result {
                id,
                failed,
                text,
                diff,
                ..
            } => self.end_call(id, failed, &text, diff.as_deref()),
            Event::Started {
                title,
                is_phase: false,
                conversation,
                ..
            } => {
                let call =
                    ToolCall::new(format!("task-{conversation}"), format!("Subagent: {title}"));
                self.send(SessionUpdate::ToolCall(
                    call.kind(ToolKind::Think)
                        .status(ToolCallStatus::InProgress),
                ));
                self.tasks.insert(conversation);
            }
            Event::Ended {
                status,
                summary,
                conversation,
                ..
            } if self.tasks.remove(&conversation) => {
                let fields = ToolCallUpdateFields::new()
                    .status(calls::status(status != Status::Done))
                    .content(vec![summary.into()]);
                self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
                    format!("task-{conversation}"),
                    fields,
                )));
            }
            Event::Phases(phases) => self.phases(&phases, true),
            Event::Mode(mode) => self.mode(mode),
            // The context's size tells of these.
            Event::Context(_) => {}
            event => {
                // The text so far is void, and what follows must not be joined to it.
                self.needs_break |= matches!(event, Event::Retry { .. });
                for (_, line) in lines::event(&event, COLUMNS) {
                    self.note(line.trim());
                }
            }
        }
    }

    /// Shows a conversation that is opened again.
    pub fn replay(&mut self, past: Vec<Past>) {
        for item in past {
            match item {
                Past::Message(text) => {
                    self.send(SessionUpdate::UserMessageChunk(chunk(text)));
                    self.begin_turn();
                }
                Past::Reply(text) => self.note(&text),
                Past::Call(call, result) => {
                    self.start_call(result.id, &call.name, result.info.label, &call.arguments);
                    self.end_call(result.id, result.info.failed, &result.text, None);
                }
            }
        }
    }

    pub fn usage(&mut self, overview: &Overview) {
        self.window = overview.policy.window;
        if let Some(context) = &overview.context {
            self.context_use(context.tokens, &overview.spend);
        }
    }

    fn context_use(&self, tokens: usize, spend: &Spend) {
        let cost = spend.cost.map(|dollars| Cost::new(dollars, "USD"));
        self.send(SessionUpdate::UsageUpdate(
            UsageUpdate::new(tokens as u64, self.window as u64).cost(cost),
        ));
    }

    pub fn phases(&mut self, phases: &[PhaseReport], are_running: bool) {
        self.shows_phases = are_running;
        self.plan(phases.iter().map(|phase| {
            let status = match phase.state {
                PhaseState::Done | PhaseState::Skipped => PlanEntryStatus::Completed,
                PhaseState::Unfinished if are_running => PlanEntryStatus::InProgress,
                _ => PlanEntryStatus::Pending,
            };
            (phase.title.as_str(), status)
        }));
    }

    fn plan<'a>(&self, entries: impl Iterator<Item = (&'a str, PlanEntryStatus)>) {
        let entries =
            entries.map(|(text, status)| PlanEntry::new(text, PlanEntryPriority::Medium, status));
        self.send(SessionUpdate::Plan(Plan::new(entries.collect())));
    }

    /// Older clients know modes, and newer ones options.
    pub fn mode(&self, mode: WorkMode) {
        self.send(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(
            mode.to_string(),
        )));
        self.send(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(
            options(mode),
        )));
    }
}

pub fn modes(present: WorkMode) -> SessionModeState {
    let all = WorkMode::ALL.map(|mode| {
        SessionMode::new(mode.to_string(), format!("{mode:?}"))
            .description(mode.description().to_owned())
    });
    SessionModeState::new(present.to_string(), all.into())
}

pub fn options(present: WorkMode) -> Vec<SessionConfigOption> {
    let choice = |mode: SessionMode| {
        SessionConfigSelectOption::new(mode.id.to_string(), mode.name).description(mode.description)
    };
    let choices: Vec<_> = modes(present)
        .available_modes
        .into_iter()
        .map(choice)
        .collect();
    let select = SessionConfigKind::Select(SessionConfigSelect::new(present.to_string(), choices));
    vec![
        SessionConfigOption::new(MODE_OPTION, "Mode", select)
            .category(SessionConfigOptionCategory::Mode),
    ]
}

fn chunk(text: String) -> ContentChunk {
    ContentChunk::new(text.into())
}
