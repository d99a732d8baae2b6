//! What a conversation is for, and what that allows it.

use coppice_plan::{Assignment, Site};
use coppice_tools::Effects;
use serde::{Deserialize, Serialize};

use crate::{Job, JobKind};

/// What a conversation is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The user's own.
    Chat {
        /// From 1. A handoff starts the next.
        number: usize,
    },
    /// One attempt at a phase, or at a part of one.
    Phase(PhaseOrder),
    /// A question that the `task` tool asked.
    Task {
        /// Names its handoff file.
        number: u32,
        /// For people.
        title: String,
    },
}

/// What a phase's subagent is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseOrder {
    /// The work.
    pub assignment: Assignment,
    /// The kind of job that it belongs to.
    pub kind: JobKind,
    /// The commands that must pass before its `DONE` counts.
    pub checks: Vec<String>,
    /// The subject to commit with after that, if it is to commit.
    pub commit: Option<String>,
    /// Whether that is only the title, so that the model's own is better.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_subject: bool,
}

pub(crate) fn task_handoff_name(number: u32) -> String {
    format!("handoff-task{number}.md")
}

impl Purpose {
    /// The name of the conversation's handoff file.
    pub fn handoff_name(&self) -> String {
        match self {
            Self::Chat { number } => format!("handoff-chat{number}.md"),
            Self::Phase(order) => format!("handoff-phase{}.md", order.assignment.label),
            Self::Task { number, .. } => task_handoff_name(*number),
        }
    }

    /// Its name, for people.
    pub fn title(&self) -> &str {
        match self {
            Self::Chat { .. } => "conversation",
            Self::Phase(order) => &order.assignment.title,
            Self::Task { title, .. } => title,
        }
    }

    /// Whether it is the user's own conversation.
    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Chat { .. })
    }

    pub(crate) fn phase(&self) -> Option<&PhaseOrder> {
        match self {
            Self::Phase(order) => Some(order),
            _ => None,
        }
    }

    pub(crate) fn site(&self) -> Site {
        self.phase()
            .map_or(Site::Checkout, |order| order.assignment.site)
    }

    /// Whether it is the whole of a job that is a single task, so that its answer is for a person.
    pub(crate) fn is_whole_task(&self) -> bool {
        self.phase()
            .is_some_and(|order| order.kind != JobKind::Plan && !order.is_part())
    }

    fn is_draft(&self) -> bool {
        self.phase()
            .is_some_and(|order| order.kind == JobKind::Draft)
    }

    /// Whether it ends with a report, as opposed to a text.
    pub(crate) fn reports(&self) -> bool {
        !self.is_chat() && !self.is_draft()
    }

    /// Whether it must leave the workspace as it is.
    pub(crate) fn only_reads(&self) -> bool {
        matches!(self, Self::Task { .. }) || self.is_draft()
    }

    /// Whether its model is offered tools of this kind.
    pub(crate) fn allows(&self, effects: Effects) -> bool {
        match effects {
            Effects::Reads | Effects::RunsCommands => true,
            Effects::Writes => !self.only_reads(),
            Effects::Delegates => !matches!(self, Self::Task { .. }),
            Effects::Asks => self.is_chat(),
            Effects::Reports => self.reports(),
        }
    }

    pub(crate) fn checks(&self) -> &[String] {
        self.phase().map_or(&[], |order| &order.checks)
    }
}

impl PhaseOrder {
    /// `final_checks` are those of the whole plan.
    pub(crate) fn new(assignment: Assignment, job: &Job, final_checks: Vec<String>) -> Self {
        if assignment.site.is_of_plan() {
            let is_gate = assignment.site == Site::Gate;
            let commits = is_gate && job.commit;
            return Self {
                assignment,
                kind: job.kind,
                checks: if is_gate {
                    final_checks
                } else {
                    Vec::from_iter(job.tests.clone())
                },
                commit: commits.then(|| "Make every check of the plan pass".into()),
                wants_subject: commits,
            };
        }
        let phase = job
            .plan
            .phases
            .get(assignment.phase)
            .filter(|_| assignment.completes_phase);
        let checks = phase
            .iter()
            .flat_map(|phase| phase.checks.iter().chain(&job.verify))
            .cloned()
            .collect();
        // A worktree's work is committed once it has been merged.
        let commit = phase
            .filter(|_| job.commit && assignment.site != Site::Worktree)
            .map(|phase| phase.commit.as_ref().unwrap_or(&phase.title).clone());
        Self {
            assignment,
            kind: job.kind,
            checks,
            commit,
            wants_subject: job.commit && phase.is_some_and(|phase| phase.commit.is_none()),
        }
    }

    pub(crate) fn is_part(&self) -> bool {
        self.assignment.label.contains('.')
    }
}
