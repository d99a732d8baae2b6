//! The tools that run commands.

mod commit;
mod processes;
mod protected_git;
mod quiet;
mod run;
mod runner;
mod script;
mod shell;
mod test;
mod verdict;

pub use commit::Commit;
pub use processes::Processes;
pub use runner::test_command;
pub use shell::Shell;
pub use test::{Check, Test};
