//! End-to-end tests. They drive the real binary and real tools; only the model is scripted.

// A failed unwrap is a failed test, in helpers too.
#![allow(clippy::unwrap_used)]

mod acp;
mod action;
mod analysis;
mod arguments;
mod attribution;
mod bot;
mod checks;
mod commits;
mod configuration;
mod constrained;
mod context;
mod controls;
mod dialects;
mod edits;
mod exits;
mod export;
mod faults;
mod files;
mod final_gate;
mod formats;
mod going_back;
mod history;
mod hooks;
mod logs;
mod loops;
mod mcp;
mod memory;
mod models;
mod modes;
mod network;
mod overnight;
mod pauses;
mod phases;
mod plans;
mod protect;
mod providers;
mod random_changes;
mod refusals;
mod repl;
mod report;
mod resume;
mod review;
mod room;
#[cfg(target_os = "linux")]
mod rules;
mod sandbox;
mod sdks;
mod search;
mod secrets;
mod seeing;
mod side_by_side;
mod soak;
mod steering;
mod support;
mod switching;
mod tasks;
mod text_calls;
mod tools;
mod tracks;
mod tries;
mod undo;
mod views;
