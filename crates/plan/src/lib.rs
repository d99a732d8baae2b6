//! Finds the phases of a Markdown plan ([`parse`]) and decides which runs next ([`Orchestrator`]). Both are pure.

mod orchestrator;
mod parse;

use serde::{Deserialize, Serialize};

pub use orchestrator::{Action, Assignment, Halt, Orchestrator, Outcome, Part, Progress, Standing, Status};
pub use parse::parse;

/// Every line of a plan is in `shared` or in one phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What every subagent is given.
    pub shared: String,
    /// Why the text was divided as it was.
    pub basis: String,
    /// Empty for a document that is one task.
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub title: String,
    /// Where it starts, from 1.
    pub line: usize,
    pub body: String,
    /// The plan marks it as finished.
    pub done: bool,
    /// Commands that must pass before it counts as done.
    pub checks: Vec<String>,
    /// Steps that the plan leaves to a person.
    pub manual: Vec<String>,
    /// The commit message that the plan gives for it.
    pub commit: Option<String>,
}

impl Plan {
    /// A plan of one phase.
    pub fn single(title: &str, body: &str) -> Self {
        let phase = Phase { title: title.into(), line: 1, body: body.into(), ..Phase::default() };
        Self { shared: String::new(), basis: "one task".into(), phases: vec![phase] }
    }
}
