//! The commands that study recorded histories, ours or other agents'.

mod play;
mod replay;
mod report;
mod source;
mod stats;

pub use replay::replay;
pub use report::report;
pub use stats::stats;
