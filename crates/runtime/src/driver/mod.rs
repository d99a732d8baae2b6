//! The edge: each driver asks its state what comes next, does it, and records the outcome.
//!
//! A driver keeps nothing in its futures that the logs lack, so dropping one stops it at once and
//! loses nothing.

mod activity;
mod calls;
mod chat;
mod conversation;
mod gate;
mod going_back;
mod hooks;
mod jobs;
mod meter;
mod models;
mod operations;
mod phases;
mod plan_file;
mod request;
mod reviews;
mod round;
mod run;
mod sending;
mod services;
mod tasks;
mod tracks;
mod worktrees;

pub(crate) use meter::Budget;
pub(crate) use models::{ModelChoice, Models};
pub(crate) use run::RunDriver;
pub(crate) use services::Services;
