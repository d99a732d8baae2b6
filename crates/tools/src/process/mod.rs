//! The tools that run commands.

mod jobs;
mod runner;
mod script;
mod shell;
mod verdict;

pub use jobs::Jobs;
pub use shell::{Shell, Test, check, masked, shell, test};
