//! How git is run, and what is known of its files: configuration, refs and the index.

pub mod config;
pub mod metadata;
pub mod refs;
pub mod repository;
mod runner;
pub mod sign;

pub use runner::GitCommand;
