//! The messages that the user can go back to.

use coppice_context::Message;

use super::ConversationState;

/// A message of the user, and what the model had been told before it.
#[derive(Clone, Debug)]
pub(crate) struct RewindPoint {
    /// Its number among the user's messages in the run.
    pub number: usize,
    pub entry: usize,
    pub message: Message,
    instructions: usize,
    branch: Option<String>,
    is_planning: bool,
}

impl ConversationState {
    /// Called before the message is added.
    pub(super) fn add_rewind_point(&mut self, message: &Message) {
        if self.purpose.is_chat() {
            self.rewind_points.push(RewindPoint {
                number: self.inherited.user_messages + 1,
                entry: self.conversation().next_entry(),
                message: message.clone(),
                instructions: self.instructions.len(),
                branch: self.branch.clone(),
                is_planning: self.is_planning,
            });
        }
    }

    pub(crate) fn rewind_points(&self) -> impl Iterator<Item = &RewindPoint> {
        self.rewind_points
            .iter()
            .filter(|point| self.conversation().can_rewind_to(point.entry))
    }

    /// Each one's number and first line.
    pub(crate) fn rewindable(&self) -> Vec<(usize, String)> {
        let first_line = |text: &str| text.trim().lines().next().unwrap_or_default().to_owned();
        self.rewind_points()
            .map(|point| (point.number, first_line(&point.message.text)))
            .collect()
    }

    /// Forgets what the model was told from this entry on, so that it is told again.
    pub(super) fn forget_since(&mut self, entry: usize) {
        let kept = self
            .rewind_points
            .partition_point(|point| point.entry < entry);
        let count = self.rewind_points.len() - kept;
        let Some(point) = self.rewind_points.drain(kept..).next() else {
            return;
        };
        self.instructions.truncate(point.instructions);
        self.branch = point.branch;
        self.is_planning = point.is_planning;
        self.last_step = Default::default();
        // Phases are given the user's words too.
        let said = &mut self.inherited.said;
        said.truncate(said.len().saturating_sub(count));
    }
}
