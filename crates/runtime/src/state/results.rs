//! What the result of a call, or the end of a `task` subagent, does to its conversation.

use coppice_context::{Edit, Input, Kind};
use coppice_plan::Outcome;
use coppice_tools::{Report, Tool};

use super::{ConversationState, conversation::inconsistent};
use crate::{
    Result, handoff,
    record::{Effect, Joined, ResultRecord},
};

impl ConversationState {
    pub(super) fn add_result(&mut self, record: ResultRecord) -> Result<()> {
        let ResultRecord {
            result,
            fingerprint,
            effect,
            halt,
            ..
        } = record;
        self.inherited.results.pass(result.id.0);
        self.subagents.answers.pop_front();
        self.last_step.halt = self.last_step.halt.take().or(halt);
        self.last_step.has_failed |= result.info.failed;
        self.last_step
            .paths
            .extend(result.info.paths.iter().cloned());
        if result.info.kind == Kind::Read {
            self.work.read.extend(result.info.paths.iter().cloned());
        }
        if let [call, later @ ..] = self.context.conversation().unanswered() {
            self.repetition
                .add_result(&fingerprint.unwrap_or_else(|| result.id.to_string()));
            self.steering.add_result(call, &result);
            if self.purpose.is_review() && call.name == Report::NAME {
                self.owes_report = effect.is_none();
            }
            if later.is_empty() {
                self.repetition.end_step();
                self.steering
                    .end_step(&call.name, self.repetition.is_repeating());
            }
        }
        self.context.add(Input::Result(result))?;
        match effect {
            None | Some(Effect::Refused) => {}
            Some(Effect::Pins(pins)) => {
                for (id, pinned) in pins {
                    self.context.add(Input::Edit(Edit::Pin { id, pinned }))?;
                }
            }
            Some(Effect::Checkpoint(text)) => {
                self.checkpoints += 1;
                self.add_to_handoff(&handoff::checkpoint(&text));
            }
            Some(Effect::Review(review)) => self.review.revise(review),
            Some(Effect::Opinion(opinion)) => self.opinion.get_or_insert_default().revise(opinion),
            Some(Effect::StartOver) => self.is_to_start_over = true,
            Some(Effect::LoadTools(names)) => {
                self.loaded.extend(names);
                self.awaits_tools = true;
            }
            Some(Effect::Finish(finish)) => self.finish = Some(finish),
            Some(Effect::Denied(what)) => {
                self.last_step.denied = Some(what.clone());
                self.work.denied.insert(what);
            }
        }
        Ok(())
    }

    pub(super) fn join(&mut self, joined: Joined) -> Result<()> {
        if self.subagents.running.pop_front() != Some(joined.id) {
            return Err(inconsistent("a subagent is joined out of turn"));
        }
        let Outcome {
            status, summary, ..
        } = joined.outcome;
        self.subagents.answers.push_back(format!(
            "{status}\n{summary}\n[details: recall {}]",
            joined.handoff_name
        ));
        self.work.add(&joined.work);
        self.inherited.join(&joined.inherited);
        Ok(())
    }
}
