//! What comes next in a conversation, as a pure function of its state.

use coppice_context::Reply;
use coppice_plan::{Site, Status};
use coppice_provider::ToolCalls;
use coppice_tools::Finish;

use super::{ConversationState, text_calls};
use crate::{
    Ending, HookEvent, handoff::listed, prompt, record::Purpose, report::MOST_FAILED_CHECKS,
};

/// Running into the output limit is not silence, so it is forgiven more often.
const MOST_CUT_REPLIES: usize = 3;
const MOST_TEXT_CALLS: usize = 3;
const MOST_SILENT_REPLIES: usize = 2;
const CONSTRAINED_STEPS: usize = 12;

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Request,
    RunCalls,
    /// Tell the model this.
    Remind(&'static str),
    /// Constrain the model's calls from here on, for this reason.
    Constrain(&'static str),
    /// Give the conversation the tools and the prompt for the way in which the model now makes its
    /// calls.
    Rebrief,
    /// Bring the phase's worktree into the checkout.
    Merge,
    /// Put back what the phase has changed.
    StartOver,
    /// Run the hooks of this event.
    Hooks(HookEvent),
    Check(String),
    /// Ask whether it was meant that only tests and check files have changed.
    Challenge(String),
    /// Commit with this message.
    Commit(String),
    Close(Finish),
    /// End the subagent for this reason, and its job with it.
    Halt(String),
    /// It has ended, or it is the user's turn.
    Stop(Ending),
}

impl ConversationState {
    /// `most_steps` is the limit for a subagent that can be resumed in a fresh context.
    pub(crate) fn next(&self, most_steps: usize) -> Action {
        if self.closed.is_some() {
            Action::Stop(Ending::Done)
        } else if self.purpose.site().merges() && !self.gate.has_merged {
            Action::Merge
        } else if !self.conversation().unanswered().is_empty() {
            Action::RunCalls
        } else if let Some(why) = &self.last_step.halt {
            self.halt(why.clone())
        } else if self.purpose.site() == Site::Baseline && !self.gate.failures.is_empty() {
            let why = "They do not pass, so the plan is not held to them.";
            Action::Close(Finish::new(Status::BlockedPrereq, why))
        } else if self.cannot_review() {
            let why = "Nothing was reviewed, since the model cannot make tool calls by itself.";
            Action::Close(Finish::new(Status::BlockedPrereq, why))
        } else if self.keeps_failing() {
            partial("It was stopped, since its checks kept failing.")
        } else if self.is_to_start_over {
            Action::StartOver
        } else if let Some(finish) = &self.finish {
            self.through_gate(finish.clone())
        } else if let Some(reply) = self.conversation().closing_reply() {
            self.after_reply_without_call(reply)
        } else {
            self.before_request(most_steps)
        }
    }

    fn before_request(&self, most_steps: usize) -> Action {
        let is_chat = self.purpose.is_chat();
        let has_step_limit = !is_chat && !self.purpose.is_whole_task();
        if let Some(why) = self.repetition.stop_reason() {
            self.halt(format!("loop guard: {why}"))
        } else if has_step_limit && self.conversation().replies() >= most_steps {
            partial("It reached its step limit.")
        } else if self.is_constrained != self.needs_constraint() || self.awaits_tools {
            Action::Rebrief
        } else if self.is_constrained && self.steering.may_be_done() && !is_chat {
            Action::Remind(prompt!("tests-pass"))
        } else if self.repetition.needs_nudge() {
            Action::Remind(prompt!("repeating"))
        } else {
            Action::Request
        }
    }

    fn after_reply_without_call(&self, reply: &Reply) -> Action {
        let is_text_call = text_calls::holds_call(&reply.text, &self.tools);
        if let Some(reason) = self.reason_to_constrain(is_text_call) {
            return Action::Constrain(reason);
        }
        if self.was_cut_short && self.replies_without_call < MOST_CUT_REPLIES {
            return Action::Remind(prompt!("cut-short"));
        }
        if is_text_call && self.replies_without_call < MOST_TEXT_CALLS {
            return Action::Remind(prompt!("text-call"));
        }
        if is_text_call {
            return self.halt(
                "the model keeps writing its tool calls as text, so none of them ran".into(),
            );
        }
        let is_answer = !reply.text.trim().is_empty() && !self.was_cut_short;
        let is_whole_task = self.purpose.is_whole_task();
        match (&self.purpose, &self.last_step.denied) {
            (Purpose::Chat { .. }, _) if is_answer => Action::Stop(Ending::Done),
            (Purpose::Chat { .. }, _) => self.halt("the model's reply was empty or cut off".into()),
            (_, Some(what)) if is_answer && is_whole_task => {
                let why = format!("The sandbox denied {what}.\n{}", reply.text);
                Action::Close(Finish::new(Status::BlockedPrereq, why))
            }
            _ if is_answer && (is_whole_task || matches!(self.purpose, Purpose::Task { .. })) => {
                self.through_gate(Finish::new(Status::Done, reply.text.trim()))
            }
            _ if self.replies_without_call < MOST_SILENT_REPLIES => {
                Action::Remind(prompt!("silent"))
            }
            _ if self.was_cut_short => partial(
                "Its replies kept being cut off at the output limit or at a malformed call.",
            ),
            _ => Action::Close(Finish {
                findings: reply.text.clone(),
                ..Finish::new(
                    Status::PartialResumable,
                    "It stopped without calling `finish`.",
                )
            }),
        }
    }

    fn through_gate(&self, finish: Finish) -> Action {
        let Some(order) = self
            .purpose
            .phase()
            .filter(|_| finish.status == Status::Done)
        else {
            return Action::Close(finish);
        };
        let finish = match &order.finished {
            Some(finished) if finished.summary != finish.summary => Finish {
                summary: format!("{}\n\nAt the merge: {}", finished.summary, finish.summary),
                commit: finished
                    .commit
                    .clone()
                    .filter(|_| !self.gate.commit_has_failed)
                    .or(finish.commit),
                ..finish
            },
            _ => finish,
        };
        let is_first = !order.has_earlier_work && self.gate.failures.is_empty();
        if let Some(check) = order.checks.get(self.gate.passed) {
            Action::Check(check.clone())
        } else if order.assignment.site.is_of_plan() && is_first {
            // No model has worked here, and what the checks have left is nothing to commit.
            Action::Close(finish)
        } else if !self.gate.only_changed.is_empty() && !self.gate.was_challenged {
            let files = listed(&self.gate.only_changed);
            Action::Challenge(format!("{}\n\n{files}", prompt!("only-checks-changed")))
        } else if let Some(given) = order.commit.as_ref().filter(|_| self.work.commit.is_none()) {
            // A hook may have rejected the plan's own.
            let may_propose = order.wants_subject || self.gate.commit_has_failed;
            let subject = finish
                .commit
                .as_ref()
                .filter(|_| may_propose)
                .unwrap_or(given);
            let message = format!("{}\n\n{}", subject.trim(), finish.summary);
            Action::Commit(message.trim_end().into())
        } else {
            Action::Close(finish)
        }
    }

    /// The user's conversation stays open for them.
    fn halt(&self, why: String) -> Action {
        if self.purpose.is_chat() {
            Action::Stop(Ending::NeedsPerson(why))
        } else {
            Action::Halt(why)
        }
    }

    /// Whether the next request is to be constrained.
    pub(crate) fn needs_constraint(&self) -> bool {
        self.inherited.quirks.constrains(&self.settings.model)
    }

    /// A constrained model seldom reports while its checks fail, and only adds to its mistakes. So it
    /// has few steps, if another try can follow.
    pub(super) fn keeps_failing(&self) -> bool {
        let may_be_cut = self.is_constrained
            && !self.purpose.checks().is_empty()
            && self.purpose.tries().left > 0;
        let is_lost =
            may_be_cut && self.steering.tests_fail && self.work.tally.steps >= CONSTRAINED_STEPS;
        self.gate.failures.len() >= MOST_FAILED_CHECKS || (is_lost && self.finish.is_none())
    }

    pub(super) fn cannot_review(&self) -> bool {
        self.purpose.judges() && self.needs_constraint()
    }

    pub(crate) fn can_be_constrained(&self) -> bool {
        self.settings.model.tool_calls == ToolCalls::Auto && !self.needs_constraint()
    }

    /// Whether the need to constrain the model now is likely to hold for later runs too. An able
    /// model may answer a mere question without a call.
    pub(crate) fn lacks_native_calls(&self) -> bool {
        let may_be_question = self.purpose.is_whole_task() && self.purpose.checks().is_empty();
        let reply = self.conversation().closing_reply();
        let is_answer = reply.is_some_and(|it| !text_calls::holds_call(&it.text, &self.tools));
        !self.inherited.quirks.makes_calls && !(may_be_question && is_answer)
    }

    /// Why a reply without a call shows that the model needs constraining, if it does and that can
    /// be done.
    fn reason_to_constrain(&self, is_text_call: bool) -> Option<&'static str> {
        // To constrain a reviewer would be to pass over the review.
        if !self.can_be_constrained() || self.purpose.judges() {
            None
        } else if is_text_call {
            Some("The model wrote a tool call as text")
        } else {
            // It was told to end with a report, and nothing yet shows that it could.
            (self.purpose.reports() && !self.inherited.quirks.makes_calls)
                .then_some("The model made no tool call")
        }
    }
}

fn partial(why: &str) -> Action {
    Action::Close(Finish::new(Status::PartialResumable, why))
}

#[cfg(test)]
mod tests;
