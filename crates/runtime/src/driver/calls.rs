//! Answers the calls of a reply, in order.

use coppice_context::{Call, Kind, ToolResult};
use coppice_plan::Status;
use coppice_tools::{Directive, Effects, Output, schema};
use coppice_workspace::Masked;
use futures_util::future::join_all;
use serde_json::Value;

use super::conversation::ConversationDriver;
use crate::{
    Event, HookEvent, Result, constrained,
    dispatch::{Authority, Invocation},
    prompt,
    record::{Effect, Purpose, Record, ResultRecord},
    state::fingerprint,
};

/// How many calls that only read, and how many subagents, run at once.
const MOST_READS: usize = 16;
const MOST_SUBAGENTS: usize = 8;

impl ConversationDriver {
    /// Answers the next call, or the next several if they can run side by side.
    pub(super) async fn run_calls(&mut self, authority: Authority) -> Result<()> {
        if !self.subagents.is_empty() {
            return self.run_subagents().await;
        }
        if self.answer_from_subagent()? {
            return Ok(());
        }
        let mut batch = match self.next_batch() {
            Ok(batch) => batch,
            Err(mistake) => return self.answer_without_running(Output::failure(mistake)),
        };
        let transcript = self.transcript_for(&[HookEvent::PreToolUse, HookEvent::PostToolUse]);
        for invocation in &mut batch {
            invocation.transcript = transcript.clone();
        }
        let mut budgets = Vec::new();
        for (place, invocation) in batch.iter().enumerate() {
            budgets.push(self.state().budget(place));
            if !is_answered_by_runtime(invocation) {
                self.announce(place, invocation.call(), true);
            }
        }
        let mut running = Vec::new();
        for (invocation, budget) in batch.iter().zip(budgets) {
            running.push(self.services.dispatcher.run(
                invocation,
                authority,
                &self.tool_state,
                budget,
            ));
        }
        let outputs = join_all(running)
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let requests: Vec<_> = outputs
            .iter()
            .map_while(|output| match &output.directive {
                Some(Directive::Delegate(request)) => Some(request.clone()),
                _ => None,
            })
            .collect();
        if !requests.is_empty() {
            return self.start_subagents(requests).await;
        }
        for (invocation, output) in batch.iter().zip(outputs) {
            if is_answered_by_runtime(invocation) {
                // A `task` call comes here only with a mistake, and those after it start a batch of
                // their own.
                return self.answer_without_running(output.into_inner());
            }
            self.answer(invocation.call(), output)?;
        }
        Ok(())
    }

    /// The first open call, with those after it that can run beside it. The error is the first
    /// one's mistake.
    fn next_batch(&self) -> std::result::Result<Vec<Invocation>, String> {
        let state = self.state();
        let calls = state.conversation().unanswered().iter();
        let mut resolved = calls.map(|call| self.services.dispatcher.resolve(call, &state.tools));
        let Some(first) = resolved.next().transpose()? else {
            return Ok(Vec::new());
        };
        let effects = first.tool.effects();
        let most = match effects {
            Effects::Reads => MOST_READS,
            Effects::Delegates => MOST_SUBAGENTS,
            _ => 1,
        };
        let alike = resolved
            .take(most - 1)
            .map_while(|next| next.ok().filter(|next| next.tool.effects() == effects));
        Ok([first].into_iter().chain(alike).collect())
    }

    /// Tells the front end of the open call at `place`. `normalized` is that call as its tool takes
    /// it.
    fn announce(&self, place: usize, normalized: &Call, runs: bool) {
        let written = self
            .state()
            .conversation()
            .unanswered()
            .get(place)
            .unwrap_or(normalized);
        self.services.events.send(Event::Call {
            id: self.state().budget(place).id,
            tool: written.name.clone(),
            label: schema::label(normalized),
            arguments: written.arguments.clone(),
            normalized: normalized.arguments.clone(),
            runs,
            conversation: self.state().id.clone(),
        });
    }

    /// Answers the first open call with what its subagent found, if one has ended. Says whether it
    /// did.
    fn answer_from_subagent(&mut self) -> Result<bool> {
        let Some(found) = self.state().subagents.answers.front().cloned() else {
            return Ok(false);
        };
        self.answer_without_running(Output::new(Kind::Other, found))?;
        Ok(true)
    }

    /// Answers the first open call with words of the runtime's own.
    fn answer_without_running(&mut self, mut output: Output) -> Result<()> {
        if let Purpose::Review(order) = &self.state().purpose {
            super::reviews::check_places(&mut output, order, &self.services.workspace);
        }
        let Some(written) = self.state().conversation().unanswered().first() else {
            return Ok(());
        };
        let resolved = self
            .services
            .dispatcher
            .resolve(written, &self.state().tools);
        let call =
            resolved.map_or_else(|_| written.clone(), |invocation| invocation.normalized.call);
        self.announce(0, &call, false);
        self.answer(&call, self.mask(output))
    }

    /// Stores the whole output, then logs what the policy admits of it.
    fn answer(&mut self, call: &Call, mut output: Masked<Output>) -> Result<()> {
        if let Some(objection) = self.objection_to(&output) {
            output = self.mask(Output::failure(objection));
        }
        let id = self.state().next_id();
        self.services
            .folder
            .set_output(id, output.part(Output::whole))?;
        let mut output = output.into_inner();
        if let Some(diff) = output
            .diff
            .as_ref()
            .filter(|_| self.state().is_constrained && output.info.kind == Kind::Edit)
        {
            output.add_remark(&constrained::text_after_edit(diff));
        }
        if output.info.label.is_empty() {
            output.info.label = schema::label(call);
        }
        let stored = crate::hash(output.whole());
        let fingerprint = Some(fingerprint(call, &output, &stored));
        let Output {
            info,
            text,
            image,
            directive,
            diff,
            denial,
            verdict,
            halt,
            ..
        } = output;
        let length = text.len();
        let result = self.state().context.admit(ToolResult {
            id,
            info,
            text,
            image,
            repeats: Vec::new(),
        });
        if result.text.len() != length {
            self.tool_state
                .forget(&self.services.workspace, &result.info.paths);
        }
        let is_interrupted = result
            .info
            .failed
            .then(|| directive == Some(Directive::Interrupted));
        let effect = match directive {
            Some(Directive::Pins(pins)) => Some(Effect::Pins(pins)),
            Some(Directive::Checkpoint(text)) => Some(Effect::Checkpoint(text)),
            Some(Directive::Finish(finish)) => Some(Effect::Finish(finish)),
            Some(Directive::Review(review)) => Some(Effect::Review(review)),
            Some(Directive::Opinion(opinion)) => Some(Effect::Opinion(opinion)),
            Some(Directive::StartOver) => Some(Effect::StartOver),
            Some(Directive::LoadTools(names)) => Some(Effect::LoadTools(names)),
            Some(Directive::Refused) => Some(Effect::Refused),
            Some(Directive::Delegate(_) | Directive::Ask(_) | Directive::Interrupted) | None => {
                denial
                    .filter(|denial| !denial.is_guess)
                    .map(|denial| Effect::Denied(denial.what))
            }
        };
        let event = Event::Result {
            id,
            label: result.info.label.clone(),
            failed: result.info.failed,
            text: result.text.clone(),
            diff,
            verdict,
        };
        self.record(Record::Result(ResultRecord {
            result,
            stored,
            text_is_stored: false,
            fingerprint,
            effect,
            halt,
            is_interrupted,
        }))?;
        self.services.events.send(event);
        Ok(())
    }

    /// Why a subagent cannot end, or start over, as it asks to.
    fn objection_to(&self, output: &Output) -> Option<&'static str> {
        let is_last = self.state().conversation().unanswered().len() <= 1;
        if output.directive == Some(Directive::StartOver) && !is_last {
            return Some("Not done: `start_over` must be the last call of its reply.");
        }
        let Some(Directive::Finish(finish)) = &output.directive else {
            return None;
        };
        if !is_last {
            Some("Not finished: `finish` must be the last call of its reply.")
        } else if finish.status == Status::Done && self.state().last_step.has_failed {
            Some("Not finished: an earlier call in this reply failed. Read its result first.")
        } else if finish.status == Status::Done && self.state().owes_report {
            Some("Not finished: your last `report` was not saved. Make it again.")
        } else {
            None
        }
    }

    /// Adds calls that the model did not make, which are then answered like any others.
    pub(super) fn attach(&mut self, calls: Vec<(&str, Value)>) -> Result<()> {
        let call = |(place, (name, arguments)): (usize, (&str, Value))| Call {
            id: format!("user_{}", self.state().budget(place).id.0),
            name: name.into(),
            arguments: arguments.to_string(),
        };
        let calls: Vec<Call> = calls.into_iter().enumerate().map(call).collect();
        if calls.is_empty() {
            Ok(())
        } else {
            self.record(Record::Attached { calls })
        }
    }

    /// Answers the calls that were open when the work was stopped. One that was under way may have
    /// taken effect, so it is never run again unasked. Subagents that are running go on.
    pub(super) async fn answer_interrupted(&mut self) -> Result<()> {
        for subagent in &mut self.subagents {
            subagent.answer_own_interrupted().await?;
        }
        self.answer_own_interrupted().await
    }

    async fn answer_own_interrupted(&mut self) -> Result<()> {
        while self.subagents.is_empty() && !self.state().conversation().unanswered().is_empty() {
            if self.answer_from_subagent()? {
                continue;
            }
            let first = self
                .next_batch()
                .ok()
                .and_then(|batch| batch.into_iter().next());
            // No kill can leave a report half made.
            let report = first.filter(|first| {
                first.tool.effects().is_only_logged() && !self.state().last_step.has_failed
            });
            let output = match report {
                Some(report) => self.run_internal(&report).await?.into_inner(),
                None => interrupted(self.interrupted_output()),
            };
            self.answer_without_running(output)?;
        }
        Ok(())
    }

    /// Logs what a command that is being stopped has printed, since no later process could.
    pub(super) fn keep_interrupted_output(&mut self) -> Result<()> {
        self.subagents
            .iter_mut()
            .try_for_each(Self::keep_interrupted_output)?;
        let printed = self.interrupted_output();
        if printed.is_empty() {
            Ok(())
        } else {
            self.answer_without_running(interrupted(printed))
        }
    }

    fn interrupted_output(&self) -> String {
        let call = self.state().conversation().unanswered().first();
        call.map(|call| {
            self.tool_state
                .interrupted_output(&self.services.workspace, call)
        })
        .unwrap_or_default()
    }

    /// Runs one call by itself, with the id that comes next.
    pub(super) async fn run_internal(&mut self, invocation: &Invocation) -> Result<Masked<Output>> {
        let budget = self.state().budget(0);
        let authority = self.authority();
        self.services
            .dispatcher
            .run(invocation, authority, &self.tool_state, budget)
            .await
    }
}

fn is_answered_by_runtime(invocation: &Invocation) -> bool {
    let effects = invocation.tool.effects();
    effects == Effects::Delegates || effects.is_only_logged()
}

fn interrupted(printed: String) -> Output {
    let mut output = Output::failure(printed);
    output.append(prompt!("interrupted"));
    output.directive = Some(Directive::Interrupted);
    output
}
