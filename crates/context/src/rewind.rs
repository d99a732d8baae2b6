//! Going back to an earlier message of the user.

use crate::{Conversation, HistoryError, Role, pins::Pins, step::Entry};

impl Conversation {
    /// The number that the next entry gets.
    pub fn next_entry(&self) -> usize {
        self.entries.len()
    }

    /// Whether an entry can be taken back with all that follows it. A summary cannot be taken
    /// apart.
    pub fn can_rewind_to(&self, entry: usize) -> bool {
        entry > self.summarized_to && self.window.contains(&entry)
    }

    /// What was pruned before it stays pruned, so the provider's cache still holds.
    pub(crate) fn rewind(&mut self, entry: usize) -> Result<(), HistoryError> {
        let place = self.window.iter().position(|it| *it == entry);
        let place = place.filter(|_| self.can_rewind_to(entry) && self.unanswered().is_empty());
        let place = place.ok_or(HistoryError("no such message to go back to"))?;
        self.window.truncate(place);
        for later in self
            .steps
            .split_off(self.steps.partition_point(|it| *it < entry))
        {
            self.collapse_step(later, String::new())?;
        }
        let is_users =
            |entry: &Entry| matches!(entry, Entry::Message(it) if it.message.role == Role::User);
        let latest = self.shown().rfind(|(_, entry)| is_users(entry));
        self.latest_message = latest.map_or(0, |(number, _)| number);
        self.last_change = self.last_change.min(self.steps.len());
        self.since_reply.reported = None;
        self.since_reply.first_edit.take_if(|first| *first >= place);

        let mut pins = Pins::default();
        let steps = self.entries[..entry].iter().filter_map(Entry::as_step);
        for stored in steps.flat_map(|step| &step.results) {
            stored.forget_references();
            pins.record(stored.id(), &stored.result.info);
        }
        self.pins = pins.with_choices_of(&self.pins);
        Ok(())
    }
}
