//! Says what a shell command did: whether it printed files, searched or ran tests.
//!
//! The context policy knows no programs. It gets these facts from [`info`], for our own commands and
//! for those in other agents' transcripts. Nothing here runs a command or touches a file.
#![warn(missing_docs)]

mod info;
mod runners;
mod summaries;

pub use info::info;
pub use runners::{runs_tests, wants_pipefail};
pub use summaries::{pass_summary, reports_failed_tests};
