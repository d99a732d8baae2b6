//! The fold of a run's records. It decides nothing, so it reads any log of this format.

use std::collections::{BTreeMap, BTreeSet};

use coppice_context::{Edit, Message, Reply, ResultId, Role, ToolResult};
use coppice_plan::{Orchestrator, Outcome};
use coppice_provider::Usage;

use crate::{
    Error, Frame, Job, Purpose, Record, Result, Settings, Spend,
    frame::TurnNotes,
    record::{Cause, Changed, Effect},
    report::Notes,
};

#[derive(Clone, Debug, Default)]
pub struct State {
    pub settings: Option<Settings>,
    pub job: Option<Job>,
    pub spend: Spend,
    pub requests: usize,
    pub records: usize,
    /// The open conversations. Each waits for the one after it.
    pub(crate) frames: Vec<Frame>,
    pub(crate) orchestrator: Orchestrator,
    pub(crate) is_job_running: bool,
    /// Why the job must stop, although its last phase could be resumed.
    pub(crate) halt: Option<String>,
    /// By phase title.
    pub(crate) notes: BTreeMap<String, Notes>,
    pub(crate) handoffs: BTreeMap<String, String>,
    /// Each subagent of this job that has ended, oldest first.
    pub(crate) closed: Vec<(Purpose, Outcome)>,
    /// What an exploration found, until its caller is told.
    pub(crate) returned: Option<(Purpose, Outcome)>,
    /// Files that had uncommitted changes which the run did not make.
    pub(crate) foreign: BTreeSet<String>,
    /// Whether the present model has made a call by itself, and whether it has shown that it needs constraining.
    pub(crate) has_made_a_call: bool,
    pub(crate) has_switched: bool,
    pub(crate) chats: usize,
    pub(crate) user_messages: usize,
    pub(crate) explorations: usize,
    last_result: u32,
    /// What a server's refusal taught holds for later conversations too.
    ceiling: Option<Edit>,
}

fn misfit(problem: &str) -> Error {
    Error::HistoryError(problem.into())
}

impl State {
    /// The conversation that is running.
    pub fn frame(&self) -> Result<&Frame> {
        self.frames.last().ok_or_else(|| misfit("no conversation is open"))
    }

    fn frame_mut(&mut self) -> Result<&mut Frame> {
        self.frames.last_mut().ok_or_else(|| misfit("no conversation is open"))
    }

    pub fn settings(&self) -> Result<&Settings> {
        self.settings.as_ref().ok_or_else(|| misfit("the log has no settings"))
    }

    pub(crate) fn next_id(&self) -> ResultId {
        ResultId(self.last_result + 1)
    }

    fn use_id(&mut self, id: ResultId) {
        self.last_result = self.last_result.max(id.0);
    }

    pub fn apply(&mut self, record: Record) -> Result<()> {
        self.records += 1;
        match record {
            Record::Settings(settings) => self.change_settings(settings)?,
            Record::Job(job) => self.take_up(job),
            Record::JobEnded { message } => {
                self.is_job_running = false;
                self.say(message)?;
            }
            Record::Open { purpose, tools, messages, instructions, uncommitted, branch } => {
                match purpose {
                    Purpose::Chat { number } => self.chats = number,
                    Purpose::Exploration { number, .. } => self.explorations = number,
                    Purpose::Phase(_) => {}
                }
                self.note_foreign(uncommitted);
                let mut frame = Frame::new(self.records, purpose, tools, messages)?;
                frame.instructions = instructions;
                frame.branch = branch;
                self.ceiling.clone().map_or(Ok(()), |ceiling| frame.conversation.apply(ceiling))?;
                self.frames.push(frame);
            }
            Record::Message { message, kept } => {
                kept.into_iter().for_each(|id| self.use_id(id));
                self.user_messages += usize::from(message.role == Role::User);
                self.say(message)?;
            }
            Record::Instructions { name, message } => {
                self.frame_mut()?.instructions.push(name);
                self.frame_mut()?.conversation.push_message(message)?;
            }
            Record::Branch { name, message } => {
                self.frame_mut()?.branch = Some(name);
                self.say(message)?;
            }
            Record::Edit { cause, edit } => {
                if cause == Cause::Server && matches!(edit, Edit::Ceiling { .. }) {
                    self.ceiling = Some(edit.clone());
                }
                self.frame_mut()?.conversation.apply(edit)?;
            }
            Record::Request { number, .. } => self.requests = number,
            Record::Reply { reply, usage, cut_short } => {
                self.pay(usage)?;
                self.has_made_a_call |= !reply.calls.is_empty();
                let frame = self.frame_mut()?;
                (frame.lapses, frame.was_cut_short) =
                    (if reply.calls.is_empty() { frame.lapses + 1 } else { 0 }, cut_short);
                self.reply(reply, usage.map(|usage| usage.input))?;
            }
            Record::Constrained { .. } => {
                self.has_switched = true;
                let frame = self.frame_mut()?;
                frame.conversation.withdraw_reply();
                frame.lapses = 0;
            }
            Record::Rebrief { constrained, tools, system } => self.frame_mut()?.rebrief(constrained, tools, system)?,
            Record::Attached { calls } => self.reply(Reply { calls, ..Reply::default() }, None)?,
            Record::Summary { edit, kept, usage } => {
                self.pay(usage)?;
                self.use_id(kept);
                edit.map_or(Ok(()), |edit| self.frame_mut()?.conversation.apply(edit).map_err(Error::from))?;
            }
            Record::Result { result, effect, stored } => self.answer(result, &stored, effect)?,
            Record::Check { kept, failure, denied, only_changed, .. } => {
                self.use_id(kept);
                self.note(|notes| notes.denied.extend(denied));
                let gate = &mut self.frame_mut()?.gate;
                if gate.passed == 0 {
                    gate.only_changed = only_changed;
                }
                gate.passed += 1;
                self.pass_gate(failure)?;
            }
            Record::Challenge { message } => {
                self.frame_mut()?.gate.was_challenged = true;
                self.send_back(message)?;
            }
            Record::Commit { message, paths, left, failure } => {
                if failure.is_none() {
                    self.frame_mut()?.gate.is_committed = true;
                    self.note(|notes| notes.is_committed = true);
                    self.note(|notes| (notes.commit, notes.left) = (Some(message).filter(|_| !paths.is_empty()), left));
                }
                self.pass_gate(failure)?;
            }
            Record::Paused { changed, uncommitted } => {
                let phase = self.frames.iter_mut().find(|frame| matches!(frame.purpose, Purpose::Phase(_)));
                phase.into_iter().for_each(|frame| frame.changed.extend(changed.clone()));
                self.note(|notes| changed.into_iter().for_each(|change| notes.add_change(change)));
                self.note_foreign(uncommitted);
            }
            Record::Close { outcome, handoff, changed, is_incomplete, halt } => {
                if matches!(self.frame()?.purpose, Purpose::Phase(_)) {
                    self.halt = halt;
                }
                self.note(|notes| notes.are_changes_incomplete |= is_incomplete);
                self.close(outcome, &handoff, changed)?;
            }
        }
        Ok(())
    }

    /// Another model cannot read this one's reasoning, and has limits of its own.
    fn change_settings(&mut self, settings: Settings) -> Result<()> {
        let old = self.settings.as_ref();
        let is_new_model = old.is_some_and(|old| old.wire.origin() != settings.wire.origin());
        if is_new_model || old.is_some_and(|old| old.policy.window != settings.policy.window) {
            self.ceiling = None;
            for Frame { conversation, .. } in &mut self.frames {
                conversation.apply(Edit::Ceiling { tokens: usize::MAX })?;
                if is_new_model {
                    conversation.apply(Edit::DropReasoning { entries: conversation.with_reasoning() })?;
                }
            }
        }
        if is_new_model {
            self.has_made_a_call = false;
            self.has_switched = false;
        }
        self.settings = Some(settings);
        Ok(())
    }

    fn take_up(&mut self, job: Job) {
        if !job.revises {
            self.orchestrator.clear();
            (self.notes, self.closed, self.foreign) = Default::default();
        }
        self.notes.values_mut().for_each(|notes| notes.has_failed_checks = false);
        self.halt = None;
        self.orchestrator.adopt(&job.plan, job.chosen.as_deref());
        (self.job, self.is_job_running) = (Some(job), true);
    }

    fn note_foreign(&mut self, mut uncommitted: Vec<String>) {
        uncommitted
            .retain(|path| !self.notes.values().any(|notes| !notes.is_committed && notes.changed.contains_key(path)));
        self.foreign.extend(uncommitted);
    }

    fn say(&mut self, message: Message) -> Result<()> {
        self.frame_mut()?.add_message(message)
    }

    fn reply(&mut self, reply: Reply, reported: Option<usize>) -> Result<()> {
        let frame = self.frame_mut()?;
        if !reply.calls.is_empty() {
            frame.turn = TurnNotes::default();
        }
        Ok(frame.conversation.push_reply(reply, reported.filter(|tokens| *tokens > 0))?)
    }

    fn pay(&mut self, usage: Option<Usage>) -> Result<()> {
        let prices = self.settings()?.prices;
        self.spend.add(usage, prices);
        self.note(|notes| notes.spend.add(usage, prices));
        Ok(())
    }

    /// The title of the plan's phase that is being worked on.
    pub(crate) fn phase_title(&self) -> Option<&str> {
        let phase = self
            .frames
            .iter()
            .find_map(|frame| if let Purpose::Phase(work) = &frame.purpose { Some(work.phase) } else { None });
        Some(&self.job.as_ref()?.plan.phases.get(phase?)?.title)
    }

    fn note(&mut self, change: impl FnOnce(&mut Notes)) {
        if let Some(title) = self.phase_title().map(str::to_owned) {
            change(self.notes.entry(title).or_default());
        }
    }

    fn answer(&mut self, result: ToolResult, stored: &str, effect: Option<Effect>) -> Result<()> {
        self.use_id(result.id);
        self.returned = None;
        let frame = self.frame_mut()?;
        frame.add_result(result, stored)?;
        match effect {
            None => {}
            Some(Effect::Pins(pins)) => {
                pins.into_iter().try_for_each(|(id, pinned)| frame.conversation.apply(Edit::Pin { id, pinned }))?
            }
            Some(Effect::Finish(finish)) => frame.finish = Some(finish),
            Some(Effect::Denied(what)) => {
                frame.turn.denied = Some(what.clone());
                self.note(|notes| notes.denied.extend([what]));
            }
            Some(Effect::Checkpoint(text)) => {
                frame.checkpoints += 1;
                self.append_to_handoff(&crate::handoff::checkpoint(&text))?;
            }
        }
        Ok(())
    }

    fn pass_gate(&mut self, failure: Option<Message>) -> Result<()> {
        let Some(failure) = failure else { return Ok(()) };
        let gate = &mut self.frame_mut()?.gate;
        gate.failures += 1;
        gate.latest_failure = Some(failure.text.clone());
        self.send_back(failure)
    }

    /// The subagent's `DONE` does not count, and it is told why.
    fn send_back(&mut self, message: Message) -> Result<()> {
        let frame = self.frame_mut()?;
        frame.finish = None;
        frame.lapses = 0;
        frame.gate.passed = 0;
        self.say(message)
    }

    fn append_to_handoff(&mut self, text: &str) -> Result<()> {
        let purpose = &self.frame()?.purpose;
        let (name, heading) = (purpose.handoff_name(), format!("# Handoff: {}\n", purpose.title()));
        *self.handoffs.entry(name).or_insert(heading) += text;
        Ok(())
    }

    fn close(&mut self, outcome: Outcome, handoff: &str, changed: Vec<Changed>) -> Result<()> {
        self.append_to_handoff(handoff)?;
        let frame = self.frame()?;
        let (purpose, has_failed_checks) =
            (frame.purpose.clone(), frame.gate.failures >= crate::moves::MOST_FAILED_CHECKS);
        match purpose {
            Purpose::Chat { .. } => {}
            Purpose::Exploration { .. } => self.returned = Some((purpose, outcome)),
            Purpose::Phase(_) => {
                self.note(|notes| {
                    (notes.has_failed_checks, notes.status) = (has_failed_checks, Some(outcome.status));
                    notes.handoff = Some(purpose.handoff_name());
                    changed.into_iter().for_each(|change| notes.add_change(change));
                });
                self.orchestrator.report(&outcome);
                self.closed.push((purpose, outcome));
            }
        }
        self.frames.pop();
        Ok(())
    }
}
