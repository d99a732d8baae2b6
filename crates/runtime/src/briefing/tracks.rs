//! What the advocate and the critic of parallel tracks are told.

use coppice_context::{Message, Role};
use coppice_plan::{Opinion, Plan};

use super::{Surroundings, runtime};

/// The plan, with the numbers by which they name its phases. `open` says which are still to be done.
pub(crate) fn numbered(plan: &Plan, open: &[bool]) -> String {
    let mut text = format!("# The plan\n\n{}", plan.shared.trim());
    for ((phase, is_open), number) in plan.phases.iter().zip(open).zip(1..) {
        text += &if *is_open {
            format!(
                "\n\n<phase number=\"{number}\">\n{}\n</phase>",
                phase.body.trim()
            )
        } else {
            format!(
                "\n\nPhase {number} is done, so leave it out: {}",
                phase.title
            )
        };
    }
    text
}

impl Surroundings {
    /// The critic gets the advocate's `proposal`, and none of the reasoning that led to it.
    pub fn for_advice(
        &self,
        plan_text: String,
        plan: &Plan,
        proposal: Option<&Opinion>,
    ) -> Vec<Message> {
        let mut messages = vec![self.note(true), runtime(plan_text)];
        let order = match proposal {
            None => format!("Propose how these {} phases can run.", plan.phases.len()),
            Some(proposal) => {
                let claims = proposal
                    .phases
                    .iter()
                    .map(|it| serde_json::to_string(it).unwrap_or_default());
                format!(
                    "# The proposal\n\n{}\n\nTest each pair that it calls independent.",
                    Vec::from_iter(claims).join("\n")
                )
            }
        };
        messages.push(Message::pinned(Role::User, order));
        messages
    }
}
