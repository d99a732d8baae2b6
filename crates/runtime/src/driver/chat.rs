//! What a person does in their own conversation.

use coppice_context::{Edit, Message, ResultId, Role};
use coppice_plan::{Outcome, Progress, Status};
use serde_json::{Value, json};

use super::conversation::ConversationDriver;
use crate::{
    Ending, Error, HookEvent, Result,
    dispatch::Authority,
    prompt,
    record::{Cause, Closing, Record},
};

/// The user's own command may take this many seconds.
const COMMAND_LIMIT_S: u64 = 3_600;

impl ConversationDriver {
    /// Adds the user's message. One that is too long is cut, with the whole of it left to `recall`.
    pub(super) async fn say(&mut self, text: &str, told: Option<usize>) -> Result<()> {
        let whole = self.mask(text.to_owned());
        let id = self.state().next_id();
        let message = Message::new(Role::User, whole.as_str());
        let message = self.state().policy().admit_message(message, id);
        if message.kept.is_some() {
            self.services.folder.set_output(id, whole.borrowed())?;
        }
        if message.text != *whole {
            self.services.events.notice(format!(
                "Your message is over a quarter of the window, so it was cut. The model can recall all of it as {id}."
            ));
        }
        self.begin_turn(text).await;
        let kept = message.kept;
        self.record(Record::Message {
            message,
            kept,
            told,
        })
    }

    /// Names the changeset of the turn that starts with this message.
    pub(super) async fn begin_turn(&mut self, text: &str) {
        const LONGEST_NAME: usize = 50;
        if !self.state().purpose.is_chat() {
            return;
        }
        let number = self.state().inherited.user_messages + 1;
        let opening = opening_words(&self.mask(text.to_owned()), LONGEST_NAME);
        let tracker = self.services.tracker.clone();
        tracker.lock().await.recorder.begin_turn(number, &opening);
    }

    pub(super) async fn show_files(&mut self, attachments: &[String]) -> Result<()> {
        let folder = &self.services.workspace.folder;
        let look_at = |name: &String| match selection(name).filter(|_| !folder.join(name).exists())
        {
            Some((path, first, last)) => (
                "read_file",
                json!({"path": path, "offset": first, "limit": last.saturating_sub(first) + 1}),
            ),
            None if folder.join(name).is_dir() => ("ls", json!({"path": name})),
            None => ("read_file", json!({"path": name})),
        };
        let calls = attachments.iter().map(look_at).collect();
        self.call_as_user(calls).await
    }

    /// Runs the user's own command, and shows it to the model.
    pub(super) async fn run_command(&mut self, command: &str) -> Result<()> {
        self.say(&format!("I ran this myself: {command}"), None)
            .await?;
        // The log leaves a call's arguments as they are.
        let command = self.mask(command.to_owned()).into_inner();
        self.call_as_user(vec![(
            "shell",
            json!({"command": command, "timeout_s": COMMAND_LIMIT_S}),
        )])
        .await
    }

    async fn call_as_user(&mut self, calls: Vec<(&str, Value)>) -> Result<()> {
        self.attach(calls)?;
        while !self.state().conversation().unanswered().is_empty() {
            self.run_calls(Authority::User).await?;
        }
        Ok(())
    }

    /// Shows the model a stored result again, and returns the new result's id.
    pub(super) async fn recall(&mut self, name: &str) -> Result<ResultId> {
        if self.services.folder.stored(name).is_none() {
            return Err(Error::UnknownResult(name.into()));
        }
        let id = self.state().next_id();
        self.tell(&format!("[the user recalls {name}]"))?;
        self.call_as_user(vec![("recall", json!({"id": name}))])
            .await?;
        Ok(id)
    }

    /// A result that was pruned is recalled first.
    pub(super) async fn pin(&mut self, mut id: ResultId) -> Result<()> {
        if self.state().conversation().result(id).is_none() {
            id = self.recall(&id.to_string()).await?;
        }
        self.edit_as_user(Edit::Pin { id, pinned: true })
    }

    pub(super) fn unpin(&mut self, id: ResultId) -> Result<()> {
        if self.state().conversation().result(id).is_none() {
            return Err(Error::UnknownResult(id.to_string()));
        }
        self.edit_as_user(Edit::Pin { id, pinned: false })
    }

    /// Prunes one result, or all that are stale. Says whether there was anything to prune.
    pub(super) fn prune(&mut self, id: Option<ResultId>) -> Result<bool> {
        let state = self.state();
        let edit = match id {
            Some(id) => state.policy().prune_one(state.conversation(), id),
            None => state.policy().prune_now(state.conversation()),
        };
        let Some(edit) = edit else { return Ok(false) };
        let pinned = id.filter(|id| state.conversation().has_pin(*id));
        self.edit_as_user(edit)?;
        if let Some(id) = pinned {
            self.edit_as_user(Edit::Pin { id, pinned: false })?;
        }
        Ok(true)
    }

    pub(super) fn edit_as_user(&mut self, edit: Edit) -> Result<()> {
        self.record(Record::Edit {
            cause: Cause::User,
            edit,
        })
    }

    /// Has the model write a handoff, and ends the conversation with it.
    pub(super) async fn hand_off(&mut self, focus: &str) -> Result<()> {
        let mut order = prompt!("handoff").to_owned();
        if !focus.is_empty() {
            order += &format!(" The user adds: {focus}");
        }
        self.tell(&order)?;
        let ending = self.run_without(Some(HookEvent::Stop)).await?;
        let Some(reply) = self
            .state()
            .conversation()
            .closing_reply()
            .filter(|_| ending == Ending::Done)
        else {
            return Err(Error::NoHandoff(ending));
        };
        let handoff = format!("\n{}\n", reply.text.trim());
        let outcome = Outcome {
            commit: None,
            status: Status::PartialResumable,
            summary: String::new(),
            parts: Vec::new(),
            progress: Progress::None,
        };
        self.record(Record::Closed(Closing {
            hints: Vec::new(),
            outcome,
            handoff,
            changed: Vec::new(),
            is_incomplete: false,
            halt: None,
        }))
    }
}

/// The start of a text's first line, in at most this many characters.
pub(super) fn opening_words(text: &str, most: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    line.chars().take(most).collect()
}

/// The file and the lines of a name such as `a.rs#L10-20`, in the forms that editors use.
fn selection(name: &str) -> Option<(&str, usize, usize)> {
    let (path, lines) = name.rsplit_once("#L")?;
    let (first, last) = lines.split_once([':', '-']).unwrap_or((lines, lines));
    Some((
        path,
        first.parse().ok()?,
        last.trim_start_matches('L').parse().ok()?,
    ))
}
