//! Writes the records of a format 1 log as today's logs.

use std::path::Path;

use coppice_context::{Message, Policy, Shown, ToolSpec};
use coppice_journal::{ConversationId, Log, Reader, RunFolder};
use coppice_plan::{Assignment, PhaseId};
use coppice_provider::{Api, ModelInfo, Prices, ToolCalls};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::wire::{self, Prompt, Wire};
use crate::{
    Error, Job, Result,
    logs::{ConversationLog, RunLog},
    record::{
        Changed, Closing, Inheritance, Opening, PhaseOrder, Purpose, Record, RunRecord, Settings,
    },
    state::RunState,
};

/// The records that differ from today's. Each of the others applies to the innermost open
/// conversation.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldRecord {
    Settings(OldSettings),
    Job(Job),
    JobEnded {
        message: Message,
    },
    Open(OldOpening),
    Request {
        hash: String,
        marks: Vec<usize>,
        summarize: Option<OldSummarize>,
    },
    Paused {
        changed: Vec<Changed>,
        uncommitted: Vec<String>,
    },
    Close(Closing),
}

/// The records that are written today as they were then.
const UNCHANGED: [&str; 9] = [
    "message",
    "instructions",
    "edit",
    "reply",
    "summary",
    "attached",
    "result",
    "check",
    "commit",
];

#[derive(Deserialize)]
struct OldSettings {
    policy_version: u32,
    policy: Policy,
    wire: Wire,
    prices: Option<Prices>,
}

#[derive(Deserialize)]
struct OldOpening {
    purpose: OldPurpose,
    tools: Vec<ToolSpec>,
    messages: Vec<Message>,
    instructions: Vec<String>,
    uncommitted: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldPurpose {
    Chat {
        number: usize,
    },
    Phase {
        phase: usize,
        label: String,
        title: String,
        body: String,
        attempt: usize,
        completes_phase: bool,
    },
    Exploration {
        number: u32,
        title: String,
    },
}

#[derive(Deserialize)]
struct OldSummarize {
    prompt: String,
    entries: Vec<usize>,
}

/// Writes the logs of `folder`'s run into the new folder `logs`, and makes them survive a loss of
/// power.
pub(super) fn convert(folder: &RunFolder, logs: &Path) -> Result<()> {
    let name = ConversationId::default().log_name();
    let mut lines = Reader::open(&folder.path().join(&name))?;
    let run = RunLog {
        log: Log::lock(&logs.join(name))?,
        state: RunState::default(),
        secrets: Default::default(),
    };
    let mut converter = Converter {
        logs,
        run,
        open: Vec::new(),
        settings: None,
        requests: 0,
    };
    let mut count = 0;
    while let Some(line) = lines.read::<Value>()? {
        count = line.number;
        converter
            .convert(line.record)
            .map_err(|error| lines.damaged(error))?;
    }
    let expected = folder.meta()?.records;
    if count < expected {
        return Err(lines
            .damaged(format!("the log ends here, but had {expected} lines"))
            .into());
    }
    for conversation in &converter.open {
        conversation.log.log.sync()?;
    }
    Ok(converter.run.log.sync()?)
}

struct Converter<'a> {
    logs: &'a Path,
    run: RunLog,
    /// Each waits for the one after it.
    open: Vec<OpenConversation>,
    settings: Option<OldSettings>,
    requests: usize,
}

struct OpenConversation {
    log: ConversationLog,
    cache_key: String,
}

fn parse<T: DeserializeOwned>(record: Value) -> Result<T> {
    serde_json::from_value(record).map_err(|error| inconsistent(&error.to_string()))
}

fn inconsistent(problem: &str) -> Error {
    Error::Inconsistent(problem.into())
}

impl Converter<'_> {
    fn convert(&mut self, record: Value) -> Result<()> {
        if UNCHANGED.iter().any(|kind| record.get(kind).is_some()) {
            return self.innermost()?.record(parse(record)?);
        }
        match parse(record)? {
            OldRecord::Settings(settings) => {
                let new = settings.converted();
                self.settings = Some(settings);
                for conversation in &mut self.open {
                    conversation.log.record(Record::Settings(new.clone()))?;
                }
                Ok(())
            }
            OldRecord::Job(job) => self.run.record(self.run.state.job_record(job)),
            OldRecord::JobEnded { message } => {
                let inherited = self.run.state.inherited.clone();
                self.innermost()?
                    .record(Record::JobEnded { message, inherited })?;
                self.run.record(RunRecord::JobEnded {})
            }
            OldRecord::Open(opening) => self.start(opening),
            OldRecord::Request {
                hash,
                marks,
                summarize,
            } => self.request(&hash, &marks, summarize),
            OldRecord::Paused {
                changed,
                uncommitted,
            } => {
                if let Some(phase) = self
                    .open
                    .iter_mut()
                    .find(|open| open.log.state.purpose.phase().is_some())
                {
                    phase.log.record(Record::Paused { changed })?;
                }
                self.note_uncommitted(uncommitted)
            }
            OldRecord::Close(closing) => self.close(closing),
        }
    }

    fn innermost(&mut self) -> Result<&mut ConversationLog> {
        Ok(&mut self
            .open
            .last_mut()
            .ok_or_else(|| inconsistent("no conversation is open"))?
            .log)
    }

    fn settings(&self) -> Result<&OldSettings> {
        self.settings
            .as_ref()
            .ok_or_else(|| inconsistent("the log has no settings"))
    }

    fn note_uncommitted(&mut self, paths: Vec<String>) -> Result<()> {
        let phase = self
            .open
            .iter()
            .map(|open| &open.log.state)
            .find(|state| state.purpose.phase().is_some());
        match self
            .run
            .state
            .uncommitted_record(paths, phase.map(|state| &state.work))
        {
            Some(record) => self.run.record(record),
            None => Ok(()),
        }
    }

    fn start(&mut self, old: OldOpening) -> Result<()> {
        self.note_uncommitted(old.uncommitted)?;
        let purpose = self.purpose(old.purpose)?;
        let mut inherited: Inheritance = self.run.state.inherited.clone();
        for conversation in &self.open {
            inherited.merge(&conversation.log.state.inherited);
        }
        let tools = serde_json::to_string(&old.tools).unwrap_or_default();
        let system = old.messages.first().map_or("", |system| &system.text);
        let cache_key = crate::hash(&format!("{tools}{system}"));
        let opening = Opening {
            handoff: self
                .run
                .state
                .handoffs
                .get(&purpose.handoff_name())
                .cloned(),
            purpose: purpose.clone(),
            settings: self.settings()?.converted(),
            inherited,
            tools: old.tools,
            messages: old.messages,
            instructions: old.instructions,
            branch: None,
        };
        let id = match purpose {
            Purpose::Task { .. } => {
                let parent = self.innermost()?;
                let id = parent.child_id(0);
                parent.record(Record::Started {
                    ids: vec![id.clone()],
                })?;
                id
            }
            Purpose::Chat { .. }
            | Purpose::Phase(_)
            | Purpose::Review(_)
            | Purpose::Advice { .. } => {
                let id = self.run.next_id();
                self.run.record(RunRecord::Started {
                    id: id.clone(),
                    purpose,
                })?;
                id
            }
        };
        self.open.push(OpenConversation {
            log: ConversationLog::create(self.logs, id, opening, Default::default())?,
            cache_key,
        });
        Ok(())
    }

    fn purpose(&self, old: OldPurpose) -> Result<Purpose> {
        Ok(match old {
            OldPurpose::Chat { number } => Purpose::Chat { number },
            OldPurpose::Exploration { number, title } => Purpose::Task { number, title },
            OldPurpose::Phase {
                phase,
                label,
                title,
                body,
                attempt,
                completes_phase,
            } => {
                let job = self
                    .run
                    .state
                    .job
                    .as_ref()
                    .ok_or_else(|| inconsistent("a phase has no job"))?;
                // A label began with the number that is now the phase's id.
                let number = label
                    .split('.')
                    .next()
                    .and_then(|number| number.parse().ok());
                let id = PhaseId(number.ok_or_else(|| inconsistent("a phase has no number"))?);
                let assignment = Assignment {
                    follows: None,
                    site: Default::default(),
                    id,
                    phase,
                    label,
                    title,
                    body,
                    attempt,
                    completes_phase,
                };
                Purpose::Phase(PhaseOrder::new(assignment, job, Vec::new))
            }
        })
    }

    fn request(
        &mut self,
        hash: &str,
        marks: &[usize],
        summarize: Option<OldSummarize>,
    ) -> Result<()> {
        self.requests += 1;
        let wire = &self.settings()?.wire;
        let OpenConversation { log, cache_key } = self
            .open
            .last()
            .ok_or_else(|| inconsistent("no conversation is open"))?;
        let conversation = log.state.conversation();
        let body = match &summarize {
            None => wire.body(&Prompt {
                tools: &log.state.tools,
                messages: &conversation.view(),
                marks,
                cache_key,
            }),
            Some(OldSummarize { prompt, entries }) => {
                let transcript = wire::transcript(&conversation.view_of(entries));
                let messages = &[Shown::System(prompt), Shown::User(&transcript)];
                wire.body(&Prompt {
                    tools: &[],
                    messages,
                    marks,
                    cache_key,
                })
            }
        };
        if crate::hash(&body) != hash {
            return Err(inconsistent(&format!(
                "request {} does not rebuild to the bytes that were sent",
                self.requests
            )));
        }
        self.innermost()?
            .record_request(&body, summarize.map(|summarize| summarize.entries))
    }

    fn close(&mut self, closing: Closing) -> Result<()> {
        let conversation = self.innermost()?;
        conversation.record(Record::Closed(closing))?;
        conversation.log.sync()?;
        let joined = conversation.joined()?;
        match self.open.pop().map(|closed| closed.log.state.purpose) {
            Some(Purpose::Task { .. }) => self.innermost()?.record(Record::Joined(joined)),
            _ => self.run.record(RunRecord::Joined(joined)),
        }
    }
}

impl OldSettings {
    fn converted(&self) -> Settings {
        let model = ModelInfo {
            name: self.wire.model.clone(),
            origin: self.wire.origin(),
            window: self.policy.window,
            prices: self.prices,
            bound_reasoning: self.policy.bound_reasoning,
            cache_life_s: None,
            marks_cache: self.wire.api == Api::Messages || self.wire.dialect.cache_marks,
            tool_calls: ToolCalls::Native,
        };
        Settings {
            policy_version: self.policy_version,
            policy: self.policy,
            model,
        }
    }
}
