//! Keeps an agent's history inside the model's window by rule.
//!
//! A [`ContextManager`] takes messages, replies and results, and says what to send. It holds a
//! [`Conversation`], which is the fold of its [`Input`]s, and a [`Policy`], which only reads that.
//! The policy shapes what enters ([`ContextManager::admit`]) and names the next [`Edit`]
//! ([`ContextManager::decide`]). An edit carries its own text, so a stored history needs no policy.
//!
//! Nothing here touches a file, the network or a clock. `examples/prune.rs` is a whole client.
#![warn(missing_docs)]

mod conversation;
mod coverage;
mod cut;
mod edit;
pub mod errors;
mod exact;
mod history;
mod ladder;
mod liveness;
mod manager;
mod numbering;
mod old_calls;
mod payback;
mod pins;
mod policy;
mod pressure;
mod quotes;
mod repeats;
mod rewind;
mod step;
pub mod tokens;
mod tombstone;
mod user_words;
mod view;
pub mod whole_size;

pub use conversation::{Conversation, HistoryError};
pub use coverage::TestScope;
pub use cut::cut;
pub use edit::{Collapsed, Edit, Pruned, Rule, Rung};
pub use history::{
    Call, Image, Kind, Lines, Message, Pin, Reasoning, Repeat, Reply, ResultId, ResultInfo, Role,
    ToolResult, ToolSpec,
};
pub use ladder::{Decision, Stuck};
pub use liveness::{KeptResult, Liveness};
pub use manager::{ContextManager, Input};
pub use numbering::Numbered;
pub use policy::{CachePrices, Mode, Policy};
pub use quotes::Quotes;
pub use view::{Breakdown, Shown};

/// Changes whenever the same history and settings could lead to other decisions.
pub const POLICY_VERSION: u32 = 4;
