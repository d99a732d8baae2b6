//! What is said of one phase, of the final gate or of the review.

use coppice_plan::PhaseState;
use coppice_runtime::{Hint, PhaseReport, ReviewReport, ReviewState, Spend};

use crate::lines;

pub struct Section {
    pub title: String,
    pub status: String,
    pub summary: String,
    pub facts: Vec<String>,
    pub spend: Spend,
}

impl Section {
    pub fn heading(&self) -> String {
        format!("{} [{}]", self.title, self.status)
    }

    pub fn of_phase(phase: &PhaseReport) -> Self {
        Self {
            title: phase.title.clone(),
            status: status(phase),
            summary: phase.summary.clone().unwrap_or_default(),
            facts: changes(phase),
            spend: phase.spend,
        }
    }

    pub fn of_review(report: &ReviewReport) -> Self {
        let mut status = match report.state {
            ReviewState::Passed => "nothing must be fixed",
            ReviewState::Skipped => "skipped",
            ReviewState::Unfinished => "unfinished",
            ReviewState::MustFix => "MUST BE FIXED",
        }
        .to_owned();
        let requirements = &report.review.requirements;
        if !requirements.is_empty() {
            let met = requirements.iter().filter(|it| it.met).count();
            status += &format!(
                ", {met} of {} met",
                lines::count(requirements.len(), "requirement")
            );
        }
        if report.fixes > 0 {
            status += &format!(", after {} of fixes", lines::count(report.fixes, "round"));
        }
        Self {
            title: "Review".into(),
            status,
            summary: report.summary.clone(),
            facts: Vec::new(),
            spend: report.spend,
        }
    }
}

fn status(phase: &PhaseReport) -> String {
    match (phase.state, phase.status) {
        (PhaseState::Done, _) if phase.checks == 0 => "DONE, unchecked".into(),
        (PhaseState::Done, _) => format!("DONE, {} passed", lines::count(phase.checks, "check")),
        (PhaseState::Unfinished, Some(status)) if status != coppice_plan::Status::Done => {
            status.to_string()
        }
        (PhaseState::Unfinished, _) => "unfinished".into(),
        (PhaseState::Skipped, _) => "skipped, marked done in the plan".into(),
        (PhaseState::NotChosen, _) => "not chosen".into(),
        (PhaseState::Pending, _) => "not started".into(),
    }
}

pub fn has_started(phase: &PhaseReport) -> bool {
    matches!(phase.state, PhaseState::Done | PhaseState::Unfinished)
}

/// What the runtime saw change, whatever the model says.
pub fn changes(phase: &PhaseReport) -> Vec<String> {
    let files = match phase.changed.as_deref() {
        _ if !has_started(phase) => return Vec::new(),
        None => "Which files changed is not known.".into(),
        Some([]) => "No files changed.".into(),
        Some(paths) => format!("Changed files: {}", listed(paths)),
    };
    let mut lines = vec![files];
    if !phase.changed_checks.is_empty() {
        lines.push(format!(
            "Review these changed tests or checks: {}",
            phase.changed_checks.join(", ")
        ));
    }
    lines.extend(Hint::listed(&phase.hints));
    lines
}

/// The first of some paths, and how many more there are.
pub fn listed(paths: &[String]) -> String {
    const NAMED: usize = 20;
    match paths.split_at_checked(NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
