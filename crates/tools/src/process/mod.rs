//! The tools that run commands.

mod commit;
mod jobs;
mod quiet;
mod run;
mod runner;
mod script;
mod shell;
mod test;
mod verdict;

pub use commit::Commit;
pub use jobs::Jobs;
pub use shell::Shell;
pub use test::{Check, Test};
