//! The tools that run commands.

mod capture;
mod child;
mod jobs;
mod runner;
mod script;
mod shell;
mod verdict;

pub(crate) use capture::without_escapes;
#[cfg(target_os = "linux")]
pub(crate) use child::LEFT_RUNNING;
pub(crate) use child::{Ending, Server, command, run};
pub use jobs::Jobs;
pub(crate) use runner::virtual_environment;
pub use shell::{Shell, Test, check, masked, shell, test};
