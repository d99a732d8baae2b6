//! What a person does in the REPL.

use coppice_context::{Edit, Message, ResultId, Role};
use coppice_plan::{Outcome, PhaseState, Progress, Status};
use coppice_sandbox::Grant;
use coppice_workspace::snapshot::Snapshots;
use serde_json::json;

use crate::{Cause, Ending, Error, Purpose, Record, Result, Session, prompt};

impl Session {
    /// Opens the conversation, or brings one that was cut off back to where the user can speak.
    pub async fn settle(&mut self) -> Result<()> {
        self.abandon_subagents("The user stopped it.").await?;
        self.answer_interrupted()?;
        if self.state.frames.is_empty() {
            self.open_frame(Purpose::Chat { number: self.state.chats + 1 }, None).await?;
        }
        self.answer_calls(&[]).await?;
        if self.state.is_job_running {
            self.end_job("it was interrupted")?;
        }
        self.tree.end().await;
        Ok(())
    }

    async fn answer_calls(&mut self, grants: &[Grant]) -> Result<()> {
        while !self.state.frame()?.conversation.unanswered().is_empty() {
            self.run_calls(grants).await?;
        }
        Ok(())
    }

    /// Adds the user's message. One that is too long is cut, with the whole of it left to `recall`.
    pub fn say(&mut self, text: &str) -> Result<()> {
        let (id, whole) = (self.state.next_id(), self.kit.workspace.secrets.mask(text));
        let shorter = self.state.settings()?.policy.admit_message(&whole, id);
        if shorter.is_some() {
            self.folder.set_output(id, &whole)?;
            self.notice(&format!(
                "Your message is over a quarter of the window, so it was cut. The model can recall all of it as {id}."
            ));
        }
        let opening: String = whole.trim().lines().next().unwrap_or_default().chars().take(50).collect();
        self.tree.turn = format!("turn {}: {opening}", self.state.user_messages + 1);
        let kept = shorter.as_ref().map(|_| id);
        self.record(Record::Message { message: Message::new(Role::User, shorter.unwrap_or(whole.into())), kept })
    }

    /// Reads files for the model. The user chose them, so the sandbox does not apply.
    pub async fn attach(&mut self, paths: &[String]) -> Result<()> {
        let tool = |path: &String| if self.kit.workspace.folder.join(path).is_dir() { "ls" } else { "read_file" };
        self.call_as_user(paths.iter().map(|path| (tool(path), json!({"path": path}))).collect()).await
    }

    /// Runs the user's own command, and shows it to the model.
    pub async fn run_command(&mut self, command: &str) -> Result<()> {
        self.say(&format!("I ran this myself: {command}"))?;
        self.call_as_user(vec![(
            "shell",
            json!({"command": self.kit.workspace.secrets.mask(command), "timeout_s": 3600}),
        )])
        .await
    }

    async fn call_as_user(&mut self, calls: Vec<(&str, serde_json::Value)>) -> Result<()> {
        self.attach_calls(calls)?;
        self.answer_calls(&[Grant::Everything]).await
    }

    /// Shows the model a stored result again, and returns the new result's id.
    pub async fn recall(&mut self, name: &str) -> Result<ResultId> {
        let id = self.state.next_id();
        self.folder
            .stored(name)
            .ok_or_else(|| Error::Other(format!("there is no `{name}`; /context lists the results")))?;
        self.record(Record::Message {
            message: Message::new(Role::Runtime, format!("[the user recalls {name}]")),
            kept: None,
        })?;
        self.call_as_user(vec![("recall", json!({"id": name}))]).await.map(|()| id)
    }

    /// Pins or unpins a result. One that was pruned is recalled first, and the id of what is pinned is returned.
    pub async fn pin(&mut self, mut id: ResultId, pinned: bool) -> Result<ResultId> {
        if self.state.frame()?.conversation.result(id).is_none() {
            id = if pinned {
                self.recall(&id.to_string()).await?
            } else {
                return Err(Error::Other(format!("{id} is not in the context")));
            };
        }
        self.record(Record::Edit { cause: Cause::User, edit: Edit::Pin { id, pinned } }).map(|()| id)
    }

    /// Prunes one result, or all that are stale. Says whether there was anything to prune.
    pub fn prune(&mut self, id: Option<ResultId>) -> Result<bool> {
        let (policy, conversation) = (self.state.settings()?.policy, &self.state.frame()?.conversation);
        let Some(edit) = id.map_or_else(|| policy.prune_now(conversation), |id| policy.prune_one(conversation, id))
        else {
            return Ok(false);
        };
        self.record(Record::Edit { cause: Cause::User, edit })?;
        id.map_or(Ok(()), |id| self.record(Record::Edit { cause: Cause::User, edit: Edit::Pin { id, pinned: false } }))
            .map(|()| true)
    }

    /// Tells the model of something that happened outside the conversation.
    pub fn inform(&mut self, text: &str) -> Result<()> {
        self.record(Record::Message { message: Message::new(Role::Runtime, format!("[{text}]")), kept: None })
    }

    /// Has the model write a handoff, and goes on from it in a fresh context. Returns the file's name.
    pub async fn hand_off(&mut self) -> Result<String> {
        self.record(Record::Message { message: Message::new(Role::Runtime, prompt!("handoff")), kept: None })?;
        let ending = self.run().await?;
        let frame = self.state.frame()?;
        let reply = frame.conversation.closing_reply().filter(|_| ending == Ending::Done);
        let text = &reply.ok_or_else(|| Error::Other(format!("no handoff was written: {ending}")))?.text;
        let (name, handoff) = (frame.purpose.handoff_name(), format!("\n{}\n", text.trim()));
        let outcome = Outcome {
            status: Status::PartialResumable,
            summary: String::new(),
            parts: Vec::new(),
            progress: Progress::None,
        };
        self.record(Record::Close { outcome, handoff, changed: Vec::new(), is_incomplete: false, halt: None })?;
        self.settle().await.map(|()| name)
    }

    /// The conversation gains only each phase's summary and the name of its handoff.
    pub(crate) fn end_job(&mut self, how: &str) -> Result<()> {
        let mut text = format!("[The plan was run by subagents and has ended: {how}]");
        for phase in self
            .state
            .phases()
            .iter()
            .filter(|phase| matches!(phase.standing, PhaseState::Done | PhaseState::Unfinished))
        {
            if let (Some(status), Some(handoff), Some(summary)) = (phase.status, &phase.handoff, &phase.summary) {
                text += &format!("\n\n{}: {status} ({handoff})\n{summary}", phase.title);
            }
        }
        self.record(Record::JobEnded { message: Message::new(Role::Runtime, text) })
    }

    /// The workspace's snapshots, and the name that this run has among their steps.
    pub fn snapshots(&self) -> (&Snapshots, &str) {
        (&self.tree.snapshots, &self.tree.run)
    }
}
