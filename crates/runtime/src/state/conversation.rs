//! The fold of one conversation's log. It decides nothing, so it reads any log of this format.

use std::collections::VecDeque;

use coppice_context::{
    ContextManager, Conversation, Edit, Input, Kind, Message, Policy, Reply, ResultId, Role,
    ToolSpec,
};
use coppice_journal::ConversationId;
use coppice_plan::{Opinion, Outcome, Site, Status};
use coppice_provider::Usage;
use coppice_tools::{Finish, OutputBudget, Review};

use super::{Inheritance, hooks::HookProgress, repetition::Repetition, rewind::RewindPoint};
use crate::{
    ContextUsage, Error, Hint, Result,
    constrained::Steering,
    record::{Cause, Closing, Committed, Joined, Opening, Purpose, Record, Settings, Stop, Work},
};

/// One conversation, as far as its log goes.
#[derive(Clone, Debug)]
pub struct ConversationState {
    /// Its place in the run.
    pub id: ConversationId,
    /// What it is for.
    pub purpose: Purpose,
    /// Its model and policy now.
    pub settings: Settings,
    /// What the model may call.
    pub tools: Vec<ToolSpec>,
    /// The MCP tools that it has asked for, and whether it is still to get any.
    pub(crate) loaded: Vec<String>,
    pub(crate) awaits_tools: bool,
    pub(crate) context: ContextManager,
    pub(crate) inherited: Inheritance,
    pub(crate) work: Work,
    /// Conversations that open alike share this, and so the cache entry of their opening.
    pub(crate) cache_key: String,
    /// The instruction files and the git branch that the model has been told of.
    pub(crate) instructions: Vec<String>,
    pub(crate) branch: Option<String>,
    /// Whether it has been told that plan mode is on.
    pub(crate) is_planning: bool,
    pub(crate) hooks: HookProgress,
    pub(super) rewind_points: Vec<RewindPoint>,
    /// The text of its handoff file, once there is any.
    pub(crate) handoff: Option<String>,
    pub(crate) checkpoints: usize,
    pub(crate) last_step: StepOutcome,
    pub(crate) replies_without_call: usize,
    pub(crate) was_cut_short: bool,
    pub(crate) repetition: Repetition,
    pub(crate) is_constrained: bool,
    pub(crate) steering: Steering,
    pub(crate) subagents: Subagents,
    /// How the model wants to end.
    pub(crate) finish: Option<Finish>,
    pub(crate) gate: Gate,
    /// Whether the phase's files are to be put back before the next request.
    pub(super) is_to_start_over: bool,
    hints: Vec<Hint>,
    pub(crate) review: Review,
    pub(super) opinion: Option<Opinion>,
    /// Whether it is a phase that has not been let begin yet.
    pub(crate) is_waiting: bool,
    /// Whether the last call of `report` was refused as a whole.
    pub(crate) owes_report: bool,
    pub(crate) closed: Option<(Outcome, Option<Stop>)>,
}

/// What happened to the calls of the latest step that made any.
#[derive(Clone, Debug, Default)]
pub(crate) struct StepOutcome {
    pub has_failed: bool,
    pub denied: Option<String>,
    pub halt: Option<String>,
    pub paths: Vec<String>,
}

/// The subagents that `task` calls have started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subagents {
    pub started: usize,
    pub running: VecDeque<ConversationId>,
    /// What those that have ended found, until their calls are answered.
    pub answers: VecDeque<String>,
}

/// How far the checks that follow `DONE` have got.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate {
    pub passed: usize,
    /// What the model was told of each failure.
    pub failures: Vec<String>,

    /// The tests and check files that had changed before the checks ran, if nothing else had.
    pub only_changed: Vec<String>,
    pub was_challenged: bool,
    pub commit_has_failed: bool,
    pub has_merged: bool,
}

impl ConversationState {
    pub(crate) fn open(id: ConversationId, opening: Opening) -> Result<Self> {
        let Opening {
            purpose,
            settings,
            mut inherited,
            tools,
            messages,
            instructions,
            branch,
            handoff,
        } = opening;
        let preamble = Self::preamble(&tools);
        let system = messages.first().map_or("", |system| &system.text);
        let cache_key = crate::hash(&format!("{preamble}{system}"));
        let mut context = ContextManager::new(settings.policy, preamble);
        for message in messages {
            context.add(Input::Message(message))?;
        }
        inherited.quirks.apply_to(&settings.model);
        if let Some(tokens) = inherited.quirks.ceiling {
            context.add(Input::Edit(Edit::Ceiling { tokens }))?;
        }
        if let Purpose::Task { number, .. } = purpose {
            inherited.tasks.pass(number);
        }
        // A small model only adds to the mistakes that it finds.
        let is_to_start_over =
            purpose.tries().may_start_over && inherited.quirks.constrains(&settings.model);
        let mut work = Work::default();
        work.tally.records = 1;
        // Its checks run first, as if a model had reported that it is done.
        let finish = purpose
            .site()
            .is_of_plan()
            .then(|| Finish::new(Status::Done, "Every check passes."));
        Ok(Self {
            id,
            is_waiting: purpose.leaders().is_some(),
            opinion: None,
            purpose,
            settings,
            tools,
            context,
            inherited,
            work,
            cache_key,
            instructions,
            branch,
            is_planning: false,
            hooks: HookProgress::default(),
            rewind_points: Vec::new(),
            handoff,
            checkpoints: 0,
            last_step: StepOutcome::default(),
            replies_without_call: 0,
            was_cut_short: false,
            repetition: Repetition::default(),
            is_constrained: false,
            steering: Steering::default(),
            subagents: Subagents::default(),
            finish,
            gate: Gate::default(),
            is_to_start_over,
            hints: Vec::new(),
            review: Review::default(),
            owes_report: false,
            loaded: Vec::new(),
            awaits_tools: false,
            closed: None,
        })
    }

    /// What the context policy counts for these tools in each request.
    pub fn preamble(tools: &[ToolSpec]) -> String {
        serde_json::to_string(tools).unwrap_or_default()
    }

    /// Its history.
    pub fn conversation(&self) -> &Conversation {
        self.context.conversation()
    }

    /// The settings that its context is managed by.
    pub fn policy(&self) -> &Policy {
        self.context.policy()
    }

    pub(crate) fn context_usage(&self) -> ContextUsage {
        let conversation = self.conversation();
        ContextUsage {
            tokens: conversation.tokens(),
            breakdown: conversation.breakdown(),
            results: self.policy().kept_results(conversation),
        }
    }

    pub(crate) fn next_id(&self) -> ResultId {
        self.budget(0).id
    }

    /// The room for the result that comes this many places after the next.
    pub(crate) fn budget(&self, places: usize) -> OutputBudget {
        OutputBudget {
            id: ResultId(self.inherited.results.ahead(places as u32)),
            for_reading: self.policy().result_room(self.conversation(), Kind::Read),
            otherwise: self
                .policy()
                .result_room(self.conversation(), Kind::Command),
        }
    }

    /// What its parent is told, once it has ended. `hash` is that of its log's last line.
    pub(crate) fn joined(&self, hash: String) -> Result<Joined> {
        let (outcome, stop) = self
            .closed
            .clone()
            .ok_or_else(|| inconsistent("it has not ended"))?;
        let mut work = self.work.clone();
        // Only a merge asks what was read, and a question may have come from a worktree.
        if self.purpose.site() != Site::Worktree && !matches!(self.purpose, Purpose::Task { .. }) {
            work.read.clear();
        }
        Ok(Joined {
            id: self.id.clone(),
            hash,
            outcome,
            handoff_name: self.purpose.handoff_name(),
            handoff: self.handoff.clone().unwrap_or_default(),
            stop,
            work,
            inherited: self.inherited.clone(),
            hints: self.hints.clone(),
            review: self.review.clone(),
            opinion: self.opinion.clone(),
        })
    }

    pub(crate) fn apply(&mut self, record: Record) -> Result<()> {
        self.work.tally.records += 1;
        match record {
            Record::Opened(_) => return Err(inconsistent("it is opened twice")),
            Record::Settings(settings) => self.change_settings(settings)?,
            Record::Message {
                message,
                kept,
                told,
            } => {
                self.inherited.told = told.or(self.inherited.told);
                self.inherited.results.pass(kept.unwrap_or_default().0);
                self.add_message(message)?;
            }
            Record::Instructions { name, message } => {
                self.instructions.push(name);
                self.context.add(Input::Message(message))?;
            }
            Record::Branch { name, message } => {
                self.branch = Some(name);
                self.context.add(Input::Message(message))?;
            }
            Record::Planning { is_on, message } => {
                self.is_planning = is_on;
                self.context.add(Input::Message(message))?;
            }
            Record::Hooks {
                event,
                blocks,
                message,
            } => self.add_hooks(event, blocks, message)?,
            Record::JobEnded { message, inherited } => {
                self.inherited.join(&inherited);
                self.add_message(message)?;
            }
            Record::Edit { cause, edit } => {
                if let (Cause::Server, Edit::Ceiling { tokens }) = (cause, &edit) {
                    self.inherited.quirks.ceiling = Some(*tokens);
                }
                if let Edit::Rewind { entry } = edit {
                    self.forget_since(entry);
                }
                self.context.add(Input::Edit(edit))?;
            }
            Record::Request { .. } => self.work.tally.requests += 1,
            Record::Reply {
                reply,
                usage,
                cut_short,
            } => {
                self.work.tally.pay(usage, self.settings.model.prices);
                self.was_cut_short = cut_short;
                self.hooks.may_stop = false;
                if reply.calls.is_empty() {
                    self.replies_without_call += 1;
                } else {
                    self.replies_without_call = 0;
                    self.inherited.quirks.makes_calls = true;
                }
                self.add_reply(reply, usage)?;
            }
            Record::Summary { edit, kept, usage } => {
                self.work.tally.pay(usage, self.settings.model.prices);
                self.inherited.results.pass(kept.0);
                if let Some(edit) = edit {
                    self.hooks.has_summary = true;
                    self.hooks.has_started = false;
                    self.context.add(Input::Edit(edit))?;
                }
            }
            Record::Constrained { .. } => {
                self.inherited.quirks.needs_constraint = true;
                self.context.withdraw_reply();
                self.replies_without_call = 0;
            }
            Record::Rebriefed {
                constrained,
                tools,
                system,
            } => {
                // A constrained conversation's tools are described in its system prompt.
                let preamble = if constrained {
                    String::new()
                } else {
                    Self::preamble(&tools)
                };
                self.context.replace_instructions(preamble, system)?;
                self.tools = tools;
                self.is_constrained = constrained;
                self.awaits_tools = false;
            }
            Record::Attached { calls } => self.add_reply(
                Reply {
                    calls,
                    ..Reply::default()
                },
                None,
            )?,
            Record::Result(result) => self.add_result(result)?,
            Record::Started { ids } => {
                self.subagents.started += ids.len();
                self.subagents.running.extend(ids);
            }
            Record::Joined(joined) => self.join(*joined)?,
            Record::Check {
                kept,
                failure,
                denied,
                only_changed,
                ..
            } => {
                self.inherited.results.pass(kept.0);
                self.work.denied.extend(denied);
                if self.gate.passed == 0 {
                    self.gate.only_changed = only_changed;
                }
                match failure {
                    Some(failure) => self.fail_gate(failure)?,
                    None => self.gate.passed += 1,
                }
            }
            Record::Begun { message } => {
                self.is_waiting = false;
                message.map(|it| self.add_message(it)).transpose()?;
            }
            Record::Merged {
                finish,
                message,
                check,
            } => {
                self.gate.has_merged = true;
                // That question was put in the worktree.
                self.gate.was_challenged = finish.is_some();
                self.finish = finish;
                if let Purpose::Phase(order) = &mut self.purpose {
                    order.checks.splice(..0, check);
                }
                self.add_message(message)?;
            }
            Record::Challenge { message } => {
                self.gate.was_challenged = true;
                self.send_back(message)?;
            }
            Record::Commit {
                failure: Some(failure),
                ..
            } => {
                self.gate.commit_has_failed = true;
                self.fail_gate(failure)?;
            }
            Record::Commit {
                message,
                paths,
                left,
                failure: None,
            } => {
                self.work.commit = Some(Committed {
                    message: message
                        .lines()
                        .next()
                        .filter(|_| !paths.is_empty())
                        .map(Into::into),
                    left,
                });
            }
            Record::StartedOver { message, changed } => {
                self.is_to_start_over = false;
                self.work.add_changes(changed);
                self.add_message(message)?;
            }
            Record::Paused { changed } => self.work.add_changes(changed),
            Record::Closed(closing) => self.close(closing),
        }
        Ok(())
    }

    /// Another model cannot read this one's reasoning, and has limits and a cache of its own.
    fn change_settings(&mut self, settings: Settings) -> Result<()> {
        let is_new_model = settings.model.origin != self.settings.model.origin;
        if is_new_model || settings.policy.window != self.settings.policy.window {
            self.context
                .add(Input::Edit(Edit::Ceiling { tokens: usize::MAX }))?;
        }
        if is_new_model {
            let entries = self.conversation().with_reasoning();
            self.context
                .add(Input::Edit(Edit::DropReasoning { entries }))?;
            self.context.add(Input::Edit(Edit::CacheExpired {}))?;
        }
        self.inherited.quirks.apply_to(&settings.model);
        self.context.set_policy(settings.policy);
        self.settings = settings;
        Ok(())
    }

    pub(super) fn add_message(&mut self, message: Message) -> Result<()> {
        if message.role == Role::User {
            self.add_rewind_point(&message);
            self.inherited.add_user_message(&message);
            self.replies_without_call = 0;
            self.repetition = Repetition::default();
            self.steering.add_user_message();
            self.hooks.stops_blocked = 0;
            self.last_step.halt = None;
        }
        self.repetition.add_message();
        self.steering.add_message();
        Ok(self.context.add(Input::Message(message))?)
    }

    fn add_reply(&mut self, reply: Reply, usage: Option<Usage>) -> Result<()> {
        if !reply.calls.is_empty() {
            self.last_step = StepOutcome::default();
        }
        let reported = usage.map(|usage| usage.input).filter(|tokens| *tokens > 0);
        Ok(self.context.add(Input::Reply { reply, reported })?)
    }

    fn fail_gate(&mut self, failure: Message) -> Result<()> {
        self.gate.failures.push(failure.text.clone());
        self.send_back(failure)
    }

    /// The model's `DONE` does not count, and it is told why.
    pub(super) fn send_back(&mut self, message: Message) -> Result<()> {
        self.finish = None;
        self.replies_without_call = 0;
        self.gate.passed = 0;
        self.add_message(message)
    }

    pub(super) fn add_to_handoff(&mut self, text: &str) {
        *self
            .handoff
            .get_or_insert_with(|| format!("# Handoff: {}\n", self.purpose.title())) += text;
    }

    fn close(&mut self, closing: Closing) {
        if self.is_waiting {
            self.closed = Some((closing.outcome, Some(Stop::NotBegun)));
            return;
        }
        self.add_to_handoff(&closing.handoff);
        self.work.add_changes(closing.changed);
        self.hints = closing.hints;
        self.work.is_incomplete |= closing.is_incomplete;
        let stop = if self.keeps_failing() {
            Some(Stop::ChecksFailed)
        } else if self.cannot_review() {
            Some(Stop::Constrained)
        } else if self.repetition.stop_reason().is_some() {
            closing.halt.map(Stop::Stuck)
        } else {
            closing.halt.map(Stop::Halted)
        };
        self.closed = Some((closing.outcome, stop));
    }
}

pub(super) fn inconsistent(problem: &str) -> Error {
    Error::Inconsistent(problem.into())
}
