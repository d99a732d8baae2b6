//! The fold of a history's events. It makes no decision and counts no token.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Call, Edit, Kind, Message, Reply, ResultId, ResultInfo, Role, Rung, ToolResult,
    exact::{self, Hashes},
    pins::Pins,
    step::{Entry, Step, StoredMessage, StoredResult},
};

/// An event that cannot follow those before it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct HistoryError(pub(crate) &'static str);

/// A history, and the edits that have been made to it.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub(crate) preamble: String,
    pub(crate) preamble_tokens: OnceCell<usize>,
    /// Everything that was ever added. An entry's number is its place here.
    pub(crate) entries: Vec<Entry>,
    /// The numbers of the entries that the model sees, in order.
    pub(crate) window: Vec<usize>,
    /// The entry number of each step.
    pub(crate) steps: Vec<usize>,
    places: FxHashMap<ResultId, (usize, usize)>,
    pub(crate) pins: Pins,
    /// The entry number of the user's latest message.
    pub(crate) latest_message: usize,
    /// The number of the last step that changed a file.
    pub(crate) last_change: usize,
    /// The last entry that a summary stands for.
    pub(crate) summarized_to: usize,
    spoken: Hashes,
    pruned_subjects: FxHashSet<String>,
    pub(crate) since_reply: SinceReply,
    pub(crate) percent: Option<usize>,
    pub(crate) ceiling: Option<usize>,
}

/// What has happened since the model last answered.
#[derive(Clone, Debug, Default)]
pub(crate) struct SinceReply {
    /// The server's count of the last request, while that request is still a prefix of the history.
    pub reported: Option<usize>,
    pub rung: Rung,
    pub has_user_spoken: bool,
    /// Whether a todo item was finished, or the tests turned green.
    pub is_milestone: bool,
    pub is_cache_expired: bool,
    /// The place in the window of the first entry that has changed.
    pub first_edit: Option<usize>,
    /// Entries from this number on were written after the last edit.
    pub edited_before: usize,
}

impl Conversation {
    /// `preamble` is whatever else each request carries, such as tool schemas. It is only measured.
    pub(crate) fn new(preamble: impl Into<String>) -> Self {
        Self {
            preamble: preamble.into(),
            ..Self::default()
        }
    }

    /// Adds a message, once every call is answered.
    pub(crate) fn push_message(&mut self, message: Message) -> Result<(), HistoryError> {
        let role = message.role;
        let number = self.entries.len();
        self.push(Entry::Message(StoredMessage::new(message)))?;
        if role == Role::User {
            self.latest_message = number;
            self.since_reply.has_user_spoken = true;
        }
        Ok(())
    }

    /// Adds a reply. `reported` is the server's count of the request that led to it.
    pub(crate) fn push_reply(
        &mut self,
        reply: Reply,
        reported: Option<usize>,
    ) -> Result<(), HistoryError> {
        let said = format!("{}\n{}", reply.text, exact::argument_text(&reply));
        let quotes = exact::marks(&said)
            .into_iter()
            .filter(|mark| self.spoken.insert(*mark))
            .collect();
        self.push(Entry::Step(Step {
            number: self.steps.len() + 1,
            reply,
            results: Vec::new(),
            record: None,
            cited: exact::cited(&said),
            quotes,
            own_tokens: OnceCell::new(),
            own_names: OnceCell::new(),
        }))?;
        self.steps.push(self.entries.len() - 1);
        self.since_reply = SinceReply {
            reported,
            ..SinceReply::default()
        };
        Ok(())
    }

    fn push(&mut self, entry: Entry) -> Result<(), HistoryError> {
        if !self.unanswered().is_empty() {
            return Err(HistoryError("a call has no result"));
        }
        self.window.push(self.entries.len());
        self.entries.push(entry);
        Ok(())
    }

    /// Answers the first call that has no result yet.
    pub(crate) fn push_result(&mut self, result: ToolResult) -> Result<(), HistoryError> {
        let waiting = self
            .steps
            .last()
            .copied()
            .filter(|_| !self.unanswered().is_empty());
        let entry = waiting.ok_or(HistoryError("a result has no call"))?;
        let again = result.info.kind == Kind::Recall
            || self.pruned_subjects.contains(subject(&result.info));
        self.since_reply.is_milestone |= self.pins.record(result.id, &result.info);
        if matches!(result.info.kind, Kind::Edit | Kind::Write) {
            self.last_change = self.steps.len();
        }
        let id = result.id;
        let step = self.step_mut(entry)?;
        step.results
            .push(StoredResult::new(result, step.number, again));
        let place = (entry, step.results.len() - 1);
        self.places.insert(id, place);
        Ok(())
    }

    /// Takes the [closing reply](Self::closing_reply) out of what the model sees, if there is one.
    pub(crate) fn withdraw_reply(&mut self) {
        if self.closing_reply().is_some() && self.unanswered().is_empty() {
            self.window.pop();
            self.since_reply.reported = None;
        }
    }

    /// Replaces the preamble and the first message, as when the model is given other tools.
    pub(crate) fn replace_instructions(
        &mut self,
        preamble: impl Into<String>,
        system: Message,
    ) -> Result<(), HistoryError> {
        let Some(Entry::Message(first)) = self.entries.first_mut() else {
            return Err(HistoryError("no instructions"));
        };
        *first = StoredMessage::new(system);
        self.preamble = preamble.into();
        self.preamble_tokens.take();
        self.edited(&[0], Rung::Unforced);
        Ok(())
    }

    /// Carries out a decision.
    pub(crate) fn apply(&mut self, edit: Edit) -> Result<(), HistoryError> {
        match edit {
            Edit::Prune { rung, results } => {
                let mut entries = Vec::new();
                for pruned in results {
                    let (entry, stored) = self.result_mut(pruned.id)?;
                    stored.prune(pruned.tombstone);
                    let subject = subject(&stored.result.info).to_owned();
                    self.pruned_subjects.insert(subject);
                    entries.push(entry);
                }
                self.edited(&entries, rung);
            }
            Edit::Shorten { id, text } => {
                let (entry, stored) = self.result_mut(id)?;
                stored.shorten(text);
                let is_shortened = |source| source == id;
                self.step_mut(entry)?
                    .results
                    .iter_mut()
                    .for_each(|stored| _ = stored.restore(is_shortened));
                self.edited(&[entry], Rung::Unforced);
            }
            Edit::DropImages { ids } => {
                let mut entries = Vec::new();
                for id in ids {
                    let (entry, stored) = self.result_mut(id)?;
                    stored.drop_image();
                    entries.push(entry);
                }
                self.edited(&entries, Rung::Unforced);
            }
            Edit::ShortenMessage { entry, text } => {
                let Some(Entry::Message(said)) = self.entries.get_mut(entry) else {
                    return Err(HistoryError("no such message"));
                };
                said.set_text(text);
                self.edited(&[entry], Rung::Unforced);
            }
            Edit::Collapse {
                turns: steps,
                is_unforced,
            } => {
                let entries: Vec<usize> = steps.iter().map(|step| step.entry).collect();
                for collapsed in steps {
                    self.collapse_step(collapsed.entry, collapsed.record)?;
                }
                let rung = if is_unforced {
                    Rung::Unforced
                } else {
                    Rung::Collapse
                };
                self.edited(&entries, rung);
            }
            Edit::Summarize {
                entries,
                text,
                tokens,
            } => {
                let at = self.window.iter().position(|entry| entries.contains(entry));
                let at = at.ok_or(HistoryError("a summary replaces nothing"))?;
                for &entry in &entries {
                    let is_summary = matches!(self.entries.get(entry), Some(Entry::Message(it)) if it.is_summary);
                    if !is_summary {
                        self.summarized_to = self.summarized_to.max(entry);
                    }
                    if self
                        .entries
                        .get(entry)
                        .is_some_and(|entry| entry.as_step().is_some())
                    {
                        self.collapse_step(entry, String::new())?;
                    }
                }
                self.window.retain(|entry| !entries.contains(entry));
                self.window.insert(at, self.entries.len());
                let message = Message::new(Role::Runtime, text);
                self.entries
                    .push(Entry::Message(StoredMessage::summary(message, tokens)));
                self.edited(&[self.entries.len() - 1], Rung::Summarize);
            }
            Edit::DropReasoning { entries } => {
                for &entry in &entries {
                    self.step_mut(entry)?.reply.reasoning = None;
                }
                self.edited(&entries, Rung::Unforced);
            }
            Edit::Rewind { entry } => self.rewind(entry)?,
            Edit::Calibrate { percent } => {
                self.percent = Some(percent.max(1));
                self.since_reply.reported = None;
            }
            Edit::Ceiling { tokens } => {
                self.ceiling = Some(tokens);
                self.since_reply.rung = Rung::Unforced;
            }
            Edit::CacheExpired {} => self.since_reply.is_cache_expired = true,
            Edit::Release { ids } => {
                ids.into_iter().for_each(|id| self.pins.set(id, false));
                // What they held has had no rung applied to it.
                self.since_reply.rung = Rung::PruneDead;
            }
            Edit::Pin { id, pinned } => self.pins.set(id, pinned),
        }
        Ok(())
    }

    /// A result, and the entry number of its step.
    fn result_mut(&mut self, id: ResultId) -> Result<(usize, &mut StoredResult), HistoryError> {
        let &(entry, place) = self.places.get(&id).ok_or(HistoryError("no such result"))?;
        Ok((entry, &mut self.step_mut(entry)?.results[place]))
    }

    fn step_mut(&mut self, entry: usize) -> Result<&mut Step, HistoryError> {
        match self.entries.get_mut(entry) {
            Some(Entry::Step(step)) => Ok(step),
            _ => Err(HistoryError("no such step")),
        }
    }

    pub(crate) fn collapse_step(
        &mut self,
        entry: usize,
        record: String,
    ) -> Result<(), HistoryError> {
        let step = self.step_mut(entry)?;
        step.record = Some(record);
        step.reply.calls.clear();
        step.reply.reasoning = None;
        step.own_tokens.take();
        step.own_names.take();
        step.results
            .iter_mut()
            .for_each(|stored| stored.prune(String::new()));
        Ok(())
    }

    fn edited(&mut self, entries: &[usize], rung: Rung) {
        let first = self.window.iter().position(|entry| entries.contains(entry));
        let since = &mut self.since_reply;
        since.first_edit = first.into_iter().chain(since.first_edit).min();
        since.rung = since.rung.max(rung);
        since.reported = None;
        since.edited_before = self.entries.len();

        // A pointer comes after its source, so restoring it changes nothing before the first edit.
        let whole: FxHashSet<ResultId> = self.whole().map(StoredResult::id).collect();
        for &entry in &self.window {
            if let Entry::Step(step) = &mut self.entries[entry] {
                for stored in &mut step.results {
                    stored.restore(|source| !whole.contains(&source));
                }
            }
        }
    }

    /// The calls of the last reply that have no result yet.
    pub fn unanswered(&self) -> &[Call] {
        self.last_step()
            .and_then(|step| step.reply.calls.get(step.results.len()..))
            .unwrap_or_default()
    }

    /// The model's last reply, if nothing has been added after it.
    pub fn closing_reply(&self) -> Option<&Reply> {
        let step = self.entries[*self.window.last()?].as_step()?;
        step.results.is_empty().then_some(&step.reply)
    }

    /// The number of replies so far.
    pub fn replies(&self) -> usize {
        self.steps.len()
    }

    /// The result, unless it has been pruned.
    pub fn result(&self, id: ResultId) -> Option<&ToolResult> {
        let &(entry, stored) = self.places.get(&id)?;
        let stored = &self.entries[entry].as_step()?.results[stored];
        (!stored.pruned).then_some(&stored.result)
    }

    /// Whether a result is pinned.
    pub fn has_pin(&self, id: ResultId) -> bool {
        self.pins.of(id).is_some()
    }

    /// The newest failure that still stands, tests first.
    pub fn latest_failure(&self) -> Option<&ToolResult> {
        self.result(self.pins.latest_failure()?)
    }

    /// The results that have a picture, oldest first.
    pub fn with_images(&self) -> impl Iterator<Item = &ToolResult> {
        self.whole()
            .map(|stored| &stored.result)
            .filter(|result| result.image.is_some())
    }

    /// The entry numbers of the steps that carry reasoning data.
    pub fn with_reasoning(&self) -> Vec<usize> {
        self.shown_steps()
            .filter(|(_, step)| step.reply.reasoning.is_some())
            .map(|(entry, _)| entry)
            .collect()
    }

    pub(crate) fn last_step(&self) -> Option<&Step> {
        self.entries[*self.steps.last()?].as_step()
    }

    pub(crate) fn shown(&self) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        self.window
            .iter()
            .map(|&entry| (entry, &self.entries[entry]))
    }

    pub(crate) fn shown_steps(&self) -> impl DoubleEndedIterator<Item = (usize, &Step)> {
        self.shown()
            .filter_map(|(number, entry)| Some((number, entry.as_step()?)))
    }

    pub(crate) fn results(&self) -> impl DoubleEndedIterator<Item = &StoredResult> {
        self.shown_steps()
            .flat_map(|(_, step)| step.shown_results())
    }

    pub(crate) fn whole(&self) -> impl DoubleEndedIterator<Item = &StoredResult> {
        self.results().filter(|stored| !stored.pruned)
    }

    /// Whether the entry is, or holds, something that is meant to stay verbatim.
    pub(crate) fn is_pinned(&self, number: usize) -> bool {
        match &self.entries[number] {
            Entry::Message(said) => said.message.pinned || said.message.role == Role::User,
            Entry::Step(step) => step
                .shown_results()
                .iter()
                .any(|stored| self.pins.of(stored.id()).is_some()),
        }
    }
}

/// What a model would ask for if it wanted the result again.
fn subject(info: &ResultInfo) -> &str {
    info.paths
        .first()
        .filter(|_| info.kind == Kind::Read)
        .unwrap_or(&info.label)
}
