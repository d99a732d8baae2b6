//! How a run stands now, for somebody at another terminal.
//!
//! Only the run's own log and those of its open conversations are read, and their contexts are not
//! built, so this is quick however long the run is.

use std::collections::{BTreeMap, VecDeque};

use coppice_journal::{ConversationId, Reader, Wait};
use coppice_provider::ModelInfo;
use jiff::Timestamp;
use serde::Serialize;

use super::StoredRun;
use crate::{
    PhaseReport, Result, ReviewReport, Spend,
    error::IoContext,
    record::{Purpose, Record, RunRecord, Work},
    state::RunState,
};

const LAST_CALLS: usize = 5;

/// How a run stands.
#[derive(Debug, Serialize)]
pub struct RunStatus {
    /// Whether it is under way.
    pub state: Liveness,
    /// How it has ended. A run that has ended without an exit code was killed.
    pub exit: Option<u8>,
    /// Why it has ended so.
    pub reason: Option<String>,
    /// What it waits for.
    pub wait: Option<Wait>,
    /// The phases of its latest job.
    pub phases: Vec<PhaseReport>,
    /// That job's final gate, once it has ended.
    pub gate: Option<PhaseReport>,
    /// What that job's reviews have come to.
    pub review: Option<ReviewReport>,
    /// The conversations that have not ended.
    pub conversations: Vec<ConversationStatus>,
    /// What the whole run has cost.
    pub spend: Spend,
}

/// Whether a process is writing a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
    /// One is at work.
    Running,
    /// One waits for its provider.
    Waiting,
    /// None is.
    Ended,
}

/// A conversation that has not ended.
#[derive(Debug, Serialize)]
pub struct ConversationStatus {
    /// Its place in the run.
    pub id: ConversationId,
    /// Its phase, or its question.
    pub title: String,
    /// The name of its model.
    pub model: String,
    /// What it is doing, in a few words.
    pub doing: String,
    /// When it began that.
    pub since: Timestamp,
    /// Its last few calls, oldest first.
    pub calls: VecDeque<CallOutcome>,
    /// The checks that have run since its model last said that it is done.
    pub checks: Vec<CallOutcome>,
}

/// A call or a check that has run.
#[derive(Debug, Serialize)]
pub struct CallOutcome {
    /// The call in a few words, or the command.
    pub label: String,
    /// Whether it failed.
    pub failed: bool,
}

impl StoredRun {
    /// Says how the run stands, whether or not a process is writing it.
    pub fn status(&self) -> Result<RunStatus> {
        // A process notes its exit code before it lets go of the log.
        let is_live = self.folder.is_live();
        let meta = self.folder.meta()?;
        let state = self.run_state()?;
        let mut tally = state.tally;
        let mut conversations = Vec::new();
        let mut open = BTreeMap::new();
        let mut is_asking = false;
        for (id, purpose) in &state.open {
            let mut work = Work::default();
            is_asking |= self.skim(id, &mut work, &mut conversations)?;
            if purpose.leaders().is_some() && work.tally.requests == 0 {
                conversations.retain(|it| it.id != *id);
            }
            tally += work.tally;
            open.extend(purpose.phase().map(|order| (order.assignment.id, work)));
        }
        let is_current = |wait: &Wait| is_live && is_asking && wait.until > Timestamp::now();
        let wait = meta.wait.filter(is_current);
        let exit = meta.exit.filter(|_| !is_live);
        if exit.is_some() {
            conversations.clear();
        }
        Ok(RunStatus {
            state: match (is_live, &wait) {
                (false, _) => Liveness::Ended,
                (true, Some(_)) => Liveness::Waiting,
                (true, None) => Liveness::Running,
            },
            exit,
            reason: meta.reason.filter(|_| !is_live),
            wait,
            phases: state.reports(&open),
            gate: state.gate_report(),
            review: state.review_report(),
            conversations,
            spend: tally.spend(),
        })
    }

    fn run_state(&self) -> Result<RunState> {
        let mut state = RunState::default();
        let path = self.logs().join(ConversationId::default().log_name());
        // A run that is just starting has no log yet.
        if path.exists() {
            let mut lines = Reader::open(&path)?;
            while let Some(line) = lines.read::<RunRecord>()? {
                state
                    .apply(line.record)
                    .map_err(|error| lines.damaged(error))?;
            }
        }
        Ok(state)
    }

    /// Adds a conversation and its running subagents to `found`, and their cost to `work`. Says
    /// whether one of them has a request under way.
    fn skim(
        &self,
        id: &ConversationId,
        work: &mut Work,
        found: &mut Vec<ConversationStatus>,
    ) -> Result<bool> {
        let path = self.logs().join(id.log_name());
        let mut lines = Reader::open(&path)?;
        let Some(Record::Opened(opening)) = lines.read()?.map(|line| line.record) else {
            return Err(lines.damaged("the log lacks its opening").into());
        };
        let mut skim = Skim::new(opening.purpose, opening.settings.model);
        while let Some(line) = lines.read()? {
            skim.apply(line.record, work);
        }
        // Whatever a conversation does follows a record, so the log's time says since when.
        let modified = path.metadata().and_then(|log| log.modified());
        let since = Timestamp::try_from(modified.about(path.display())?).unwrap_or_default();
        let mut is_asking = skim.stage == Stage::Asking;
        if skim.stage != Stage::Closed {
            found.push(ConversationStatus {
                id: id.clone(),
                title: skim.purpose.title().into(),
                doing: skim.doing(),
                model: skim.model.name,
                since,
                calls: skim.calls,
                checks: skim.checks,
            });
        }
        // Any other id could lead back to a log that is being read.
        let own = skim
            .subagents
            .iter()
            .filter(|it| it.parent().as_ref() == Some(id));
        for subagent in own {
            is_asking |= self.skim(subagent, work, found)?;
        }
        Ok(is_asking)
    }
}

/// As much of a conversation's state as its status shows.
struct Skim {
    purpose: Purpose,
    model: ModelInfo,
    stage: Stage,
    unanswered: VecDeque<coppice_context::Call>,
    subagents: VecDeque<ConversationId>,
    calls: VecDeque<CallOutcome>,
    checks: Vec<CallOutcome>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Opened,
    Asking,
    Answered,
    Closed,
}

impl Skim {
    fn new(purpose: Purpose, model: ModelInfo) -> Self {
        Self {
            purpose,
            model,
            stage: Stage::Opened,
            unanswered: VecDeque::new(),
            subagents: VecDeque::new(),
            calls: VecDeque::new(),
            checks: Vec::new(),
        }
    }

    fn apply(&mut self, record: Record, work: &mut Work) {
        match record {
            Record::Settings(settings) => self.model = settings.model,
            Record::Request { .. } => self.stage = Stage::Asking,
            Record::Reply { reply, usage, .. } => {
                work.tally.pay(usage, self.model.prices);
                self.stage = Stage::Answered;
                self.unanswered = reply.calls.into();
            }
            Record::Summary { usage, .. } => work.tally.pay(usage, self.model.prices),
            Record::Attached { calls } => self.unanswered = calls.into(),
            Record::Result(record) => {
                self.unanswered.pop_front();
                self.calls.push_back(CallOutcome {
                    label: record.result.info.label,
                    failed: record.result.info.failed,
                });
                if self.calls.len() > LAST_CALLS {
                    self.calls.pop_front();
                }
            }
            Record::Check {
                command, failure, ..
            } => {
                // After a failure, the checks start again from the first.
                if self.checks.last().is_some_and(|it| it.failed) {
                    self.checks.clear();
                }
                self.checks.push(CallOutcome {
                    label: command,
                    failed: failure.is_some(),
                });
            }
            Record::Started { ids } => self.subagents.extend(ids),
            Record::Joined(joined) => {
                self.subagents.pop_front();
                work.tally += joined.work.tally;
            }
            Record::Closed(_) => self.stage = Stage::Closed,
            _ => {}
        }
    }

    fn doing(&self) -> String {
        let has_failed = self.checks.last().is_some_and(|it| it.failed);
        let passed = if has_failed { 0 } else { self.checks.len() };
        let check = self.purpose.checks().get(passed);
        match (self.stage, self.unanswered.front(), check) {
            (Stage::Asking, ..) => "asking the model".into(),
            _ if !self.subagents.is_empty() => "waiting for its subagents".into(),
            // A call's arguments are logged unmasked.
            (_, Some(call), _) => format!("running {}", call.name),
            _ if self.purpose.is_chat() => "waiting".into(),
            (Stage::Opened, ..) if !self.purpose.site().is_of_plan() => "starting".into(),
            (_, _, Some(check)) => format!("checking {check}"),
            _ => "finishing".into(),
        }
    }
}
