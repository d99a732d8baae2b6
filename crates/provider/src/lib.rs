//! Talks to model APIs.
//!
//! A [`Wire`] turns a history into request bytes, and is pure, so a logged one rebuilds any request. A [`Client`]
//! sends those bytes, retries what is worth retrying, and returns a whole [`Completion`] or a [`Fault`].

mod catalog;
mod chat;
mod client;
mod completion;
pub mod constrained;
mod fault;
mod messages;
pub mod presets;
mod responses;
mod retry;
mod transport;
mod wire;

pub use catalog::ModelData;
pub use client::{Client, StreamUpdate};
pub use completion::{Completion, Prices, Usage};
pub use fault::{Fault, FaultKind};
pub use presets::{Local, Preset, Resolved};
pub use transport::Endpoint;
pub use wire::{Api, Body, Dialect, Prompt, ToolCalls, Wire};
