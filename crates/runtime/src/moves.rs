//! What comes next, as a pure function of the state.

use coppice_plan::{Action, Assignment, Status};

use crate::{Ending, Frame, JobKind, Purpose, State, handoff::listed, prompt, record::Finish, text_calls};

pub(crate) const MOST_FAILED_CHECKS: usize = 3;
/// Running into the output limit is not silence, so it is forgiven more often.
const MOST_CUT_REPLIES: usize = 3;
const MOST_TEXT_CALLS: usize = 3;

pub(crate) enum Move {
    Open(Assignment),
    Request,
    RunCalls,
    /// Constrain the model's calls from here on, for this reason.
    Constrain(&'static str),
    Rebrief,
    Remind(&'static str),
    Check(String),
    /// Ask whether it was meant that only tests and check files have changed.
    Challenge(String),
    Commit,
    Close(Finish),
    /// End the subagent for this reason, and its job with it.
    Halt(String),
    /// The REPL's plan is over.
    EndJob(Ending),
    Stop(Ending),
}

impl State {
    pub(crate) fn next(&self, most_phase_steps: usize) -> Move {
        match self.frames.last() {
            Some(frame) if !(frame.is_chat() && self.is_job_running) => self.within(frame, most_phase_steps),
            chat => {
                let failed = self.notes.iter().find(|(_, notes)| notes.has_failed_checks);
                let ending = match (failed, self.orchestrator.next()) {
                    (Some((title, _)), _) => Ending::CheckFailed(title.clone()),
                    _ if let Some(why) = &self.halt => Ending::NeedsPerson(why.clone()),
                    (_, Action::Run(assignment)) => return Move::Open(assignment),
                    (_, Action::Halt(halt)) => Ending::NeedsPerson(halt.to_string()),
                    (_, Action::Finish) => Ending::Done,
                };
                if chat.is_some() { Move::EndJob(ending) } else { Move::Stop(ending) }
            }
        }
    }

    fn within(&self, frame: &Frame, most_steps: usize) -> Move {
        let partial = |why: &str| Move::Close(Finish::new(Status::PartialResumable, why));
        let is_task = self.is_task(frame);
        if !frame.conversation.unanswered().is_empty() {
            return Move::RunCalls;
        } else if frame.gate.failures >= MOST_FAILED_CHECKS {
            return partial("It reported DONE, but its checks kept failing.");
        } else if let Some(finish) = &frame.finish {
            return self.through_gate(frame, finish.clone());
        }
        let Some(reply) = frame.conversation.closing_reply() else {
            let is_spent = !frame.is_chat() && !is_task && frame.conversation.replies() >= most_steps;
            return match frame.repetition.stop_reason() {
                Some(why) => halt(frame, format!("loop guard: {why}")),
                None if is_spent => partial("It reached its step limit."),
                None if frame.is_constrained != self.is_constrained() => Move::Rebrief,
                None if frame.is_constrained && frame.steering.may_be_done() && !frame.is_chat() => {
                    Move::Remind(prompt!("tests-pass"))
                }
                None if frame.repetition.needs_nudge() => Move::Remind(prompt!("repeating")),
                None => Move::Request,
            };
        };
        let is_answer = !reply.text.trim().is_empty() && !frame.was_cut_short;
        let is_text_call = text_calls::holds_call(&reply.text, &frame.tools);
        if let Some(reason) = self.reason_to_switch(frame, is_text_call) {
            return Move::Constrain(reason);
        }
        match &frame.turn.denied {
            _ if frame.was_cut_short && frame.lapses < MOST_CUT_REPLIES => Move::Remind(prompt!("cut-short")),
            _ if is_text_call && frame.lapses < MOST_TEXT_CALLS => Move::Remind(prompt!("text-call")),
            _ if is_text_call => {
                halt(frame, "the model keeps writing its tool calls as text, so none of them ran".into())
            }
            _ if frame.is_chat() && is_answer => Move::Stop(Ending::Done),
            _ if frame.is_chat() => Move::Stop(Ending::NeedsPerson("the model's reply was empty or cut off".into())),
            Some(what) if is_task && is_answer => {
                Move::Close(Finish::new(Status::BlockedPrereq, format!("The sandbox denied {what}.\n{}", reply.text)))
            }
            _ if is_answer && (is_task || matches!(frame.purpose, Purpose::Exploration { .. })) => {
                self.through_gate(frame, Finish::new(Status::Done, reply.text.trim()))
            }
            _ if frame.lapses < 2 => Move::Remind(prompt!("silent")),
            _ if frame.was_cut_short => partial("Its replies kept being cut off at the output limit."),
            _ => Move::Close(Finish {
                findings: reply.text.clone(),
                ..Finish::new(Status::PartialResumable, "It stopped without calling `finish`.")
            }),
        }
    }

    /// Whether the conversation is the whole of a job that is a single task.
    pub(crate) fn is_task(&self, frame: &Frame) -> bool {
        let is_whole = matches!(&frame.purpose, Purpose::Phase(work) if !work.label.contains('.'));
        is_whole && self.job.as_ref().is_some_and(|job| job.kind != JobKind::Plan)
    }

    /// The commands that must pass before this conversation's `DONE` counts.
    pub(crate) fn checks(&self, purpose: &Purpose) -> Vec<String> {
        match (purpose, &self.job) {
            (Purpose::Phase(work), Some(job)) if work.completes_phase => job
                .plan
                .phases
                .get(work.phase)
                .into_iter()
                .flat_map(|phase| &phase.checks)
                .chain(&job.verify)
                .cloned()
                .collect(),
            _ => Vec::new(),
        }
    }

    fn through_gate(&self, frame: &Frame, finish: Finish) -> Move {
        let ends_phase = matches!(&frame.purpose, Purpose::Phase(work) if work.completes_phase);
        if finish.status != Status::Done || !ends_phase {
            Move::Close(finish)
        } else if let Some(check) = self.checks(&frame.purpose).into_iter().nth(frame.gate.passed) {
            Move::Check(check)
        } else if !frame.gate.only_changed.is_empty() && !frame.gate.was_challenged {
            Move::Challenge(format!("{}\n\n{}", prompt!("only-checks-changed"), listed(&frame.gate.only_changed)))
        } else if self.job.as_ref().is_some_and(|job| job.commit) && !frame.gate.is_committed {
            Move::Commit
        } else {
            Move::Close(finish)
        }
    }
}

/// The REPL's conversation stays open for the person.
fn halt(frame: &Frame, why: String) -> Move {
    if frame.is_chat() { Move::Stop(Ending::NeedsPerson(why)) } else { Move::Halt(why) }
}
