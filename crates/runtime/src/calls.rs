//! Answers the calls of a reply, in order.

use coppice_context::{Call, Kind, Message, ResultId, Role, ToolResult};
use coppice_sandbox::Grant;
use coppice_tools::Access;
use coppice_tools::Output;
use coppice_tools::Room;
use coppice_tools::Toolbox;
use coppice_tools::arguments::Normalized;
use coppice_tools::schema;
use coppice_workspace::instructions;
use futures_util::future::join_all;

use crate::{
    Approval, Event, Purpose, Record, Result, Session, State, briefing, constrained, control, prompt, record::Effect,
};

const MOST_SIDE_BY_SIDE: usize = 16;

impl State {
    pub(crate) fn access(&self, purpose: &Purpose) -> Access {
        control::access(purpose, self.job.as_ref().map(|job| job.kind))
    }

    /// The room for the result that comes `ahead` places after the next.
    pub(crate) fn room(&self, ahead: usize) -> Result<Room> {
        let (policy, conversation) = (self.settings()?.policy, &self.frame()?.conversation);
        let (for_reading, otherwise) =
            (policy.result_room(conversation, Kind::Read), policy.result_room(conversation, Kind::Command));
        Ok(Room { id: ResultId(self.next_id().0 + ahead as u32), for_reading, otherwise })
    }
}

impl Session {
    /// Answers the next call, or the next several if they only read.
    pub(crate) async fn run_calls(&mut self, grants: &[Grant]) -> Result<()> {
        let frame = self.state.frame()?;
        let waiting = frame.conversation.unanswered();
        let Some(written) = waiting.first() else { return Ok(()) };
        let first = match frame.normalize(written) {
            Ok(first) => first,
            Err(mistake) => return self.enter(&written.clone(), Output::failure(mistake), None),
        };
        if control::only_logs(&first.call.name) {
            return self.steer(&first.call);
        } else if first.call.name == "task" {
            return self.explore(&first.call).await;
        }
        let reads = waiting.iter().take(MOST_SIDE_BY_SIDE).take_while(|call| Toolbox::only_reads(&call.name));
        let mut calls: Vec<Normalized> = reads.map_while(|call| frame.normalize(call).ok()).collect();
        if calls.is_empty() {
            if self.state.access(&frame.purpose) == Access::ReadWrite {
                self.before_changes().await?;
            }
            calls.push(first);
        }
        let (toolbox, mut running) = (self.toolbox()?, Vec::new());
        for (ahead, Normalized { call, .. }) in calls.iter().enumerate() {
            let (room, label) = (self.state.room(ahead)?, schema::label(call));
            let arguments = &self.state.frame()?.conversation.unanswered()[ahead].arguments;
            self.front.tell(&Event::Call { id: room.id, tool: &call.name, label: &label, arguments });
            let (toolbox, mut grants) = (&toolbox, grants.to_vec());
            grants.extend(self.standing_grants(&subject(call)));
            running.push(async move { (toolbox.run(call, room, &grants).await, room, grants) });
        }
        for (normalized, (mut output, room, mut grants)) in calls.iter().zip(self.while_alive(join_all(running)).await)
        {
            let call = &normalized.call;
            while self.is_allowed_more(&subject(call), &output, &mut grants).await {
                output = self.while_alive(toolbox.run(call, room, &grants)).await;
            }
            let shows_edit = self.state.frame()?.is_constrained && output.info.kind == Kind::Edit;
            let edited = output.diff.as_deref().filter(|_| shows_edit).map(constrained::text_after_edit);
            for notice in edited.into_iter().chain(normalized.notice()) {
                output.full.get_or_insert_with(|| output.text.clone());
                output.append(&notice);
            }
            self.enter(call, output, None)?;
        }
        Ok(())
    }

    pub(crate) fn standing_grants(&self, subject: &str) -> Vec<Grant> {
        self.approved.iter().filter(|(known, _)| known == subject).map(|(_, grant)| grant.clone()).collect()
    }

    /// Asks the user about a denial. If they agree, `grants` gains what was missing.
    pub(crate) async fn is_allowed_more(&mut self, subject: &str, output: &Output, grants: &mut Vec<Grant>) -> bool {
        let Some(denial) = output.denial.as_ref().filter(|denial| !grants.contains(&denial.grant)) else {
            return false;
        };
        let question = format!("{subject}\nThe sandbox denied {}. Run it {}?", denial.what, denial.grant);
        let approval = self.front.approve(&question).await;
        if approval == Approval::Always {
            self.approved.push((subject.into(), denial.grant.clone()));
        }
        grants.push(denial.grant.clone());
        approval != Approval::No
    }

    /// Stores the whole output, then logs what the policy admits of it.
    pub(crate) fn enter(&mut self, call: &Call, output: Output, effect: Option<Effect>) -> Result<()> {
        let Output { mut info, text, full, image, pins, diff, denial } = output;
        if info.label.is_empty() {
            info.label = schema::label(call);
        }
        let (id, whole) = (self.state.next_id(), full.as_deref().unwrap_or(&text));
        self.folder.set_output(id, whole)?;
        let stored = crate::hash(whole);
        let length = text.len();
        let result = ToolResult { id, info, text, image, repeats: Vec::new() };
        let result = self.state.settings()?.policy.admit(&self.state.frame()?.conversation, result);
        if result.text.len() != length {
            self.toolbox()?.forget(&result.info.paths);
        }
        let (label, failed, diff) = (&result.info.label, result.info.failed, diff.as_deref());
        self.front.tell(&Event::Result { id, label, failed, text: &result.text, diff });
        let effect = effect
            .or(denial.map(|denial| Effect::Denied(denial.what)))
            .or((!pins.is_empty()).then_some(Effect::Pins(pins)));
        self.record(Record::Result { result, stored, effect })
    }

    fn steer(&mut self, call: &Call) -> Result<()> {
        match control::answer(self.state.frame()?, call) {
            Ok((output, effect)) => self.enter(call, output, Some(effect)),
            Err(mistake) => self.enter(call, Output::failure(mistake), None),
        }
    }

    /// Starts the subagent of a `task` call. When it has ended, the loop comes back here for the answer.
    async fn explore(&mut self, call: &Call) -> Result<()> {
        if let Some((purpose, outcome)) = &self.state.returned {
            let text = format!("{}\n{}\n[details: recall {}]", outcome.status, outcome.summary, purpose.handoff_name());
            return self.enter(call, Output::new(Kind::Other, text), None);
        }
        match schema::parse(call) {
            Err(mistake) => self.enter(call, Output::failure(mistake), None),
            Ok(control::Task { title, prompt }) => {
                let title =
                    title.unwrap_or_else(|| prompt.lines().next().unwrap_or_default().chars().take(60).collect());
                self.open_frame(Purpose::Exploration { number: self.state.explorations + 1, title }, Some(&prompt))
                    .await
            }
        }
    }

    /// A call that was under way may have taken effect, so it is never run again unasked.
    pub(crate) fn answer_interrupted(&mut self) -> Result<()> {
        while let Some(call) =
            self.state.frames.last().and_then(|frame| frame.conversation.unanswered().first()).cloned()
        {
            if call.name == "task" && self.state.returned.is_some() {
                break;
            } else if control::only_logs(&call.name) && !self.state.frame()?.turn.has_failed {
                match self.state.frame()?.normalize(&call) {
                    Ok(normalized) => self.steer(&normalized.call)?,
                    Err(mistake) => self.enter(&call, Output::failure(mistake), None)?,
                }
            } else {
                let printed = self.toolbox()?.interrupted_output(&call);
                self.enter_interrupted(&call, printed)?;
            }
        }
        Ok(())
    }

    /// Logs what a command that is being stopped has printed, since no later process could.
    pub(crate) fn keep_interrupted_output(&mut self) -> Result<()> {
        let Some(call) = self.state.frames.last().and_then(|frame| frame.conversation.unanswered().first()) else {
            return Ok(());
        };
        let call = call.clone();
        let printed = self.toolbox()?.interrupted_output(&call);
        if printed.is_empty() { Ok(()) } else { self.enter_interrupted(&call, printed) }
    }

    fn enter_interrupted(&mut self, call: &Call, printed: String) -> Result<()> {
        let mut output = Output::failure(printed);
        output.append(prompt!("interrupted"));
        self.enter(call, output, None)
    }

    /// Brings in the instruction files of the folders that the last calls worked in.
    pub(crate) fn add_instructions(&mut self) -> Result<()> {
        let workspace = self.kit.workspace.clone();
        for path in self.state.frame()?.turn.paths.clone().iter().filter(|path| path.contains('/')) {
            let folder = workspace.folder.join(path).with_file_name("").canonicalize().unwrap_or_default();
            for (name, text) in instructions::on_the_way_to(&workspace, &folder) {
                if let Some(text) = text
                    .ok()
                    .filter(|_| self.state.frames.last().is_some_and(|frame| !frame.instructions.contains(&name)))
                {
                    let message =
                        Message::pinned(Role::Runtime, workspace.secrets.mask(briefing::instructions(&name, &text)));
                    self.record(Record::Instructions { name, message })?;
                }
            }
        }
        Ok(())
    }
}

/// What an approval is shown and kept for: a command in full, since every line of it would run.
fn subject(call: &Call) -> String {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments["command"].as_str().map_or_else(|| schema::label(call), Into::into)
}
