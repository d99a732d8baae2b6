//! The pure core: the folds of the logs, and what each says comes next. Nothing here does any I/O.

mod conversation;
mod fallback;
mod final_gate;
mod hooks;
mod inheritance;
mod next;
mod repetition;
mod reports;
mod results;
mod reviews;
mod rewind;
mod run;
mod tally;
mod text_calls;
mod tracks;

pub use conversation::ConversationState;
pub(crate) use fallback::{Fallback, Outage};
pub(crate) use final_gate::ID as GATE_ID;
pub use inheritance::Inheritance;
pub(crate) use next::Action;
pub(crate) use repetition::{fingerprint, without_varying};
pub(crate) use run::{RunAction, RunState};
pub use tally::Tally;
