//! `report`, by which a reviewer says what it has found.

use std::fmt;

use coppice_context::Kind;
use coppice_workspace::Maskable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Directive, Effects, Output, Tool, ToolContext, description, output::Attempt};

/// What reviewers have said of a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "Your verdict")]
pub struct Review {
    /// Each thing that was asked for
    #[serde(default)]
    pub requirements: Vec<Requirement>,
    /// What is wrong, and where. Give one for an unmet requirement too, if it has a place
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The findings whose place does not exist. They count for nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub dropped: Vec<Finding>,
}

/// One thing that was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// In one line
    pub requirement: String,
    /// False means that it must be fixed
    pub met: bool,
    /// Where the code does it, or what is lacking
    pub evidence: String,
}

/// Something that is wrong at one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The file
    pub path: String,
    /// In the file as it is now
    pub line: usize,
    /// In one sentence
    pub problem: String,
    /// The code, or the command and its output, that shows it
    pub evidence: String,
    /// Whether the work is not done without that
    pub must_fix: bool,
}

impl Review {
    /// Whether nothing has been said.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds a later word, which replaces what was said of the same requirement or problem.
    pub fn revise(&mut self, later: Self) {
        let is_restated = |old: &Requirement| {
            let mut new = later.requirements.iter();
            new.any(|new| new.requirement == old.requirement)
        };
        let is_found_again = |old: &Finding| {
            let mut new = later.findings.iter();
            new.any(|new| {
                new.problem == old.problem && new.path == old.path && new.line == old.line
            })
        };
        self.requirements.retain(|it| !is_restated(it));
        self.findings.retain(|it| !is_found_again(it));
        self.dropped
            .retain(|old| later.findings.iter().all(|new| new.problem != old.problem));
        self.add(later);
    }

    /// Adds what another reviewer has said, who cannot overrule this one.
    pub fn add(&mut self, other: Self) {
        self.requirements.extend(other.requirements);
        self.findings.extend(other.findings);
        self.dropped.extend(other.dropped);
    }

    /// Each thing that must be fixed, in words.
    pub fn objections(&self) -> Vec<String> {
        let unmet = self.requirements.iter().filter(|it| !it.met);
        let findings = self.findings.iter().filter(|it| it.must_fix);
        let unmet = unmet.map(|it| format!("not met: {}\n  {}", it.requirement, it.evidence));
        findings.map(Finding::to_string).chain(unmet).collect()
    }

    /// The objections, and then the other findings.
    pub fn lines(&self) -> Vec<String> {
        let minor = self.findings.iter().filter(|it| !it.must_fix);
        let dropped = self.dropped.iter().map(|it| {
            format!(
                "dropped, since there is no {}:{}: {}",
                it.path, it.line, it.problem
            )
        });
        let others = minor.map(Finding::to_string).chain(dropped);
        self.objections().into_iter().chain(others).collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            path,
            line,
            problem,
            evidence,
            must_fix,
        } = self;
        let weight = if *must_fix { "must be fixed" } else { "minor" };
        write!(f, "{path}:{line}: {weight}: {problem}\n  {evidence}")
    }
}

impl Maskable for Review {
    fn texts(&mut self) -> Vec<&mut String> {
        let requirements = self.requirements.iter_mut();
        let findings = self.findings.iter_mut().chain(&mut self.dropped);
        requirements
            .flat_map(|it| [&mut it.requirement, &mut it.evidence])
            .chain(findings.flat_map(|it| [&mut it.problem, &mut it.evidence]))
            .collect()
    }
}

/// The tool by which a reviewer gives a [`Review`].
pub struct Report;

impl Tool for Report {
    type Arguments = Review;

    const NAME: &'static str = "report";
    const DESCRIPTION: &'static str = description!("report");
    const EFFECTS: Effects = Effects::Judges;
    const IS_EXEMPT: bool = true;

    async fn run(&self, review: Review, _: &ToolContext) -> Attempt {
        Ok(Output {
            directive: Some(Directive::Review(review)),
            ..Output::new(Kind::Other, "Saved.")
        })
    }
}
