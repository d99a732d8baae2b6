//! Talks to model APIs.
//!
//! A run knows a model only as a [`Model`]. [`Client`] is that for HTTP APIs: its [`Wire`] turns a
//! history into request bytes, and it sends those, retries what is worth retrying, and returns a
//! whole [`Completion`] or a [`Fault`]. [`presets`] lead from `PROVIDER/NAME` to an address and a
//! wire.

#![warn(missing_docs)]

mod catalog;
mod chat;
mod client;
mod completion;
pub mod constrained;
mod fault;
mod messages;
mod model;
pub mod presets;
mod price_list;
mod prices;
mod responses;
mod retry;
mod retry_after;
mod stop;
mod transport;
mod wire;

pub use catalog::ModelData;
pub use client::Client;
pub use completion::{Completion, Usage};
pub use fault::{Fault, FaultKind};
pub use model::{Model, ModelInfo, ScriptedModel, StreamUpdate, Updates};
pub use presets::{Local, Preset, Resolved};
pub use price_list::{PRICE_LIST_URL, PriceList};
pub use prices::{Prices, Surcharge};
pub use retry::{LONGEST_BACKOFF, Patience};
pub use transport::Endpoint;
pub use wire::{Api, Body, Dialect, Prompt, ToolCalls, Wire};
