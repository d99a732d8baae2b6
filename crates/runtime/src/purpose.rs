//! What a conversation is for, and what that allows it.

use coppice_plan::{Assignment, PhaseId, Site};
use coppice_tools::{Effects, Finish};
use serde::{Deserialize, Serialize};

use crate::{Job, JobKind, record::ReviewOrder};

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
    /// A fresh look at finished work, or at one part of it.
    Review(ReviewOrder),
    /// An opinion on which of the plan's phases can run side by side.
    Advice {
        /// Which side it takes.
        adviser: Adviser,
        /// Its place among the run's advisers, from 1. It names the handoff file.
        number: usize,
    },
    /// A question that the `task` tool asked.
    Task {
        /// Names its handoff file.
        number: u32,
        /// For people.
        title: String,
    },
}

/// One of the two that are asked about a plan's tracks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Adviser {
    /// It proposes which phases are independent.
    Advocate,
    /// It tries to break each of those claims.
    Critic,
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
    /// For the final gate: whether earlier subagents have left work that is not committed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_earlier_work: bool,
    /// For a merge: how the phase ended in its worktree, which a repair adds to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished: Option<Box<Finish>>,
    /// Which of its phase's tries it belongs to.
    #[serde(default)]
    pub tries: Tries,
}

/// Where a phase stands among the fresh conversations that may fail at it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tries {
    /// How many have failed.
    pub failed: usize,
    /// How many come after this one, if it fails too.
    pub left: usize,
    /// Whether what they changed can be put back, without any other work.
    pub may_start_over: bool,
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
            Self::Review(order) => format!("handoff-review{}.md", order.number),
            Self::Advice { number, .. } => format!("handoff-tracks{number}.md"),
            Self::Task { number, .. } => task_handoff_name(*number),
        }
    }

    /// Its name, for people.
    pub fn title(&self) -> &str {
        match self {
            Self::Chat { .. } => "conversation",
            Self::Phase(order) => &order.assignment.title,
            Self::Review(order) => &order.title,
            Self::Advice {
                adviser: Adviser::Advocate,
                ..
            } => "The advocate of parallel tracks",
            Self::Advice {
                adviser: Adviser::Critic,
                ..
            } => "The critic of parallel tracks",
            Self::Task { title, .. } => title,
        }
    }

    /// Its name, with what tells it from the other conversations of its phase.
    pub fn label(&self) -> String {
        let title = self.title();
        match self.phase().map(|it| it.assignment.attempt) {
            Some(earlier @ 1..) => format!("{title} (attempt {})", earlier + 1),
            _ => title.into(),
        }
    }

    /// Whether it is the user's own conversation.
    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Chat { .. })
    }

    pub(crate) fn is_review(&self) -> bool {
        matches!(self, Self::Review(_))
    }

    pub(crate) fn is_advice(&self) -> bool {
        matches!(self, Self::Advice { .. })
    }

    /// Whether it only gives an opinion, which takes a model that makes its own calls.
    pub(crate) fn judges(&self) -> bool {
        self.is_review() || self.is_advice()
    }

    /// For a phase that does not begin at once: those of its round that it builds on.
    pub(crate) fn leaders(&self) -> Option<&[PhaseId]> {
        self.phase()?.assignment.follows.as_deref()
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
        self.phase().is_some_and(|order| {
            order.kind != JobKind::Plan && !order.is_part() && !order.is_outside_phases()
        })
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
        matches!(self, Self::Task { .. }) || self.judges() || self.is_draft()
    }

    /// Whether its model is offered tools of this kind.
    pub(crate) fn allows(&self, effects: Effects) -> bool {
        match effects {
            Effects::Reads | Effects::RunsCommands => true,
            Effects::Writes => !self.only_reads(),
            Effects::Delegates => !matches!(self, Self::Task { .. }) && !self.judges(),
            Effects::Judges => self.is_review(),
            Effects::Advises => self.is_advice(),
            Effects::StartsOver => self.tries().may_start_over,
            Effects::Asks => self.is_chat(),
            Effects::Reports => self.reports(),
        }
    }

    pub(crate) fn tries(&self) -> Tries {
        self.phase().map(|it| it.tries).unwrap_or_default()
    }

    pub(crate) fn checks(&self) -> &[String] {
        self.phase().map_or(&[], |order| &order.checks)
    }
}

impl PhaseOrder {
    /// `final_checks` gives those of the whole plan.
    pub(crate) fn new(
        assignment: Assignment,
        job: &Job,
        final_checks: impl FnOnce() -> Vec<String>,
    ) -> Self {
        let phase = job.plan.phases.get(assignment.phase);
        let checks = match phase {
            _ if !assignment.completes_phase => Vec::new(),
            _ if assignment.site == Site::Baseline => Vec::from_iter(job.tests.clone()),
            Some(phase) => [&phase.checks[..], &job.verify].concat(),
            None => final_checks(),
        };
        let (given, otherwise) = match assignment.site {
            Site::Baseline => (None, None),
            Site::Gate => (None, Some("Finish the plan, with every check passing")),
            Site::Fix => (None, Some("Fix what the review found")),
            _ => (
                phase.and_then(|it| it.commit.as_deref()),
                phase.map(|it| &*it.title),
            ),
        };
        let subject = given
            .or(otherwise)
            .filter(|_| job.commit && assignment.completes_phase);
        // A worktree's work is committed once it has been merged.
        let commit = subject.filter(|_| assignment.site != Site::Worktree);
        Self {
            assignment,
            kind: job.kind,
            checks,
            commit: commit.map(Into::into),
            wants_subject: subject.is_some() && given.is_none(),
            tries: Tries::default(),
            has_earlier_work: false,
            finished: None,
        }
    }

    /// Whether it is for the final gate or a review's findings, which count towards no phase.
    pub(crate) fn is_outside_phases(&self) -> bool {
        self.assignment.site.is_of_plan() || self.assignment.site == Site::Fix
    }

    pub(crate) fn is_part(&self) -> bool {
        self.assignment.label.contains('.')
    }
}
