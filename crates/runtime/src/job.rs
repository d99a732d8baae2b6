//! A plan or a task to run, and how a person's revision of it is taken up.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use coppice_plan::{PhaseState, Plan};
use coppice_sandbox::Level;
use coppice_workspace::{Git, Maskable, Workspace, text::read_document};
use serde::{Deserialize, Serialize};

use crate::{Result, ReviewTime, UsageError, error::invalid};

const USUAL_TRIES: usize = 2;
/// So many phases run at once with `--parallelize`, unless a number is given.
const USUAL_TRACKS: usize = 4;

/// Work for subagents, as it is logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// What sort of work it is.
    pub kind: JobKind,
    /// Its phases. A task has one.
    pub plan: Plan,
    /// The places of the phases to run. Without it, all that are not marked done.
    pub chosen: Option<Vec<usize>>,
    /// Checks for every phase, after its own.
    pub verify: Vec<String>,
    /// Whether each finished phase is committed.
    pub commit: bool,
    /// Whether it revises the job before it, whose finished phases then stay finished.
    pub revises: bool,
    /// What the user has said on resuming it, oldest first. Every later subagent is told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
    /// How many phases may run side by side, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "jobs")]
    pub side_by_side: Option<NonZeroUsize>,
    /// Whether an advocate and a critic are asked which phases are independent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parallelize: bool,
    /// The command of the project's own tests. They must pass in the gate if they did at the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<String>,
    /// How many subagents may fail at a phase, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<NonZeroUsize>,
    /// When its work is reviewed.
    #[serde(default, skip_serializing_if = "ReviewTime::is_off")]
    pub review: ReviewTime,
}

/// What sort of work a job is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// Phases, each of which ends with `finish`.
    Plan,
    /// One task, which a reply without a call ends too.
    Task,
    /// A task that only reads, and answers with a plan.
    Draft,
    /// A plan whose tracks are only worked out, and which is not run.
    Tracks,
}

/// What a job covers.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only these phases, by label or number.
    pub phases: Vec<String>,
    /// The phase to start at.
    pub from: Option<String>,
    /// Commands that must pass after each phase.
    pub verify: Vec<String>,
    /// Whether to commit each finished phase.
    pub commit: bool,
    /// Whether to go on with the files as they are, even if that may lose or repeat work.
    pub force: bool,
    /// How many phases may run side by side, each in a worktree.
    pub side_by_side: Option<NonZeroUsize>,
    /// Whether to have it worked out which phases those are.
    pub parallelize: bool,
    /// Which of those this process runs.
    pub share: Share,
    /// How many subagents may fail at a phase, if not two.
    pub tries: Option<NonZeroUsize>,
    /// What the user says on resuming: an answer to a blocked phase, or a task that follows up.
    pub message: Option<String>,
}

/// How phases that run side by side are shared among machines.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Share {
    /// This process runs them all.
    #[default]
    All,
    /// It runs none. It stops once they have started, and lists them in the run's `waiting.json`.
    None,
    /// It runs the one with this label from that list, and stops before the merge.
    One(String),
}

/// A job that has been read and found sound, for [`Agent::start`](crate::Agent::start).
#[derive(Clone, Debug)]
pub struct JobRequest {
    pub(crate) job: Job,
    pub(crate) file: Option<PathBuf>,
    pub(crate) share: Share,
}

impl JobRequest {
    /// Runs the plan in a Markdown file. One without phases is a single phase.
    pub fn plan(file: &Path, selection: &Selection) -> Result<Self> {
        let job = Job::new(JobKind::Plan, read_plan(file)?.runnable(), selection)?;
        Ok(Self {
            job,
            file: Some(file.into()),
            share: selection.share.clone(),
        })
    }

    /// Works out which phases of the plan in a Markdown file are independent, and runs none.
    pub fn tracks(file: &Path) -> Result<Self> {
        let mut request = Self::plan(file, &Selection::default())?;
        request.job.kind = JobKind::Tracks;
        request.job.parallelize = true;
        Ok(request)
    }

    /// Does one task.
    pub fn task(task: &str, selection: &Selection) -> Result<Self> {
        Ok(Self {
            job: Job::new(JobKind::Task, plan_of_task(task)?, selection)?,
            file: None,
            share: Share::All,
        })
    }

    /// Explores the project without changing it, and answers with a plan for the task.
    pub fn draft(task: &str) -> Result<Self> {
        Ok(Self {
            job: Job::new(JobKind::Draft, plan_of_task(task)?, &Selection::default())?,
            file: None,
            share: Share::All,
        })
    }
}

/// Reads a plan's file, however it was saved.
pub fn read_plan(path: &Path) -> Result<Plan> {
    Ok(coppice_plan::parse(&read_plan_text(path)?))
}

/// The text of a plan's file, with line feeds only.
pub fn read_plan_text(path: &Path) -> Result<String> {
    match read_document(path) {
        Err(error) => invalid(format!("cannot read the plan {}: {error}", path.display())),
        Ok(text) if text.trim().is_empty() => {
            invalid(format!("the plan {} is empty", path.display()))
        }
        Ok(text) => Ok(text),
    }
}

fn plan_of_task(task: &str) -> Result<Plan> {
    if task.trim().is_empty() {
        return invalid("the task is empty");
    }
    // Only whole words, so that a title never holds half of a secret.
    let words = task
        .split_whitespace()
        .take(10)
        .take_while(|word| word.len() < 40);
    let title = words.collect::<Vec<_>>().join(" ");
    Ok(Plan::single(
        if title.is_empty() { "task" } else { &title },
        task,
    ))
}

impl Job {
    pub(crate) fn new(kind: JobKind, plan: Plan, selection: &Selection) -> Result<Self> {
        if selection
            .verify
            .iter()
            .any(|command| command.trim().is_empty())
        {
            return Err(UsageError::EmptyCheck.into());
        }
        plan.waves().or_else(invalid)?;
        let find = |name: &String| {
            plan.find(name)
                .ok_or_else(|| UsageError::UnknownPhase(name.clone()))
        };
        let chosen = match &selection.from {
            Some(name) => Some(unmarked_from(&plan, find(name)?)),
            None if selection.phases.is_empty() => None,
            None => Some(
                selection
                    .phases
                    .iter()
                    .map(find)
                    .collect::<std::result::Result<_, _>>()?,
            ),
        };
        let has_several = plan.phases.len() > 1;
        Ok(Self {
            kind,
            plan,
            review: if has_several {
                ReviewTime::End
            } else {
                ReviewTime::Off
            },
            chosen,
            verify: selection.verify.clone(),
            commit: selection.commit,
            revises: false,
            messages: Vec::new(),
            side_by_side: selection.side_by_side,
            parallelize: selection.parallelize,
            tests: None,
            tries: selection.tries.or(NonZeroUsize::new(USUAL_TRIES)),
        })
    }

    /// The job that goes on with this one, whose phases stand as `states` say.
    pub(crate) fn revised(
        &self,
        plan: Plan,
        selection: &Selection,
        states: &[PhaseState],
    ) -> Result<Self> {
        let mut job = Self {
            revises: true,
            tests: self.tests.clone(),
            review: self.review,
            tries: selection.tries.or(self.tries),
            ..Self::new(self.kind, plan, selection)?
        };
        if job.verify.is_empty() {
            job.verify = self.verify.clone();
        }
        job.commit |= self.commit;
        job.parallelize |= self.parallelize;
        job.messages = self.messages.clone();
        if let Some(message) = &selection.message {
            job.add_message(message, states)?;
        }
        job.side_by_side = job.side_by_side.or(self.side_by_side);
        // A choice of phases holds until they are done. Then the run goes on with those after them.
        if let (None, Some(chosen)) = (&job.chosen, &self.chosen) {
            let places = self.places_in(&job.plan, chosen);
            let are_done = chosen
                .iter()
                .all(|at| states.get(*at) == Some(&PhaseState::Done));
            let next = places.iter().max().map_or(0, |last| last + 1);
            job.chosen = Some(if are_done {
                unmarked_from(&job.plan, next)
            } else {
                places
            });
        }
        Ok(job)
    }

    /// The job that goes on with this one at once, since its plan was edited while it ran.
    pub(crate) fn with_plan(&self, plan: Plan) -> Result<Self> {
        plan.waves().or_else(invalid)?;
        let was_done = |at: usize| {
            let known = self.plan.place_of(&plan.phases[at]);
            known.is_some_and(|known| self.plan.phases[known].done)
        };
        let mut chosen = self.chosen.as_ref().map(|it| self.places_in(&plan, it));
        if let Some(chosen) = &mut chosen {
            chosen.retain(|at| !plan.phases[*at].done || was_done(*at));
        }
        Ok(Self {
            chosen,
            plan,
            revises: true,
            ..self.clone()
        })
    }

    /// Where another version of the plan has the phases at these places.
    fn places_in(&self, plan: &Plan, places: &[usize]) -> Vec<usize> {
        let place = |at: &usize| plan.place_of(self.plan.phases.get(*at)?);
        places.iter().filter_map(place).collect()
    }

    /// With nothing left to do, the message is a further phase, which gets the last handoff.
    fn add_message(&mut self, message: &str, states: &[PhaseState]) -> Result<()> {
        let mut phase = plan_of_task(message)?.phases.remove(0);
        let is_finished =
            |state: &PhaseState| matches!(state, PhaseState::Done | PhaseState::Skipped);
        if states.iter().all(is_finished) && states.len() == self.plan.phases.len() {
            phase.title = format!("Follow-up {}: {}", self.plan.phases.len(), phase.title);
            if self.kind == JobKind::Task {
                let first = &self.plan.phases[0].body;
                phase.body += &format!("\n\nThis follows up on a task that is finished:\n{first}");
            }
            self.plan.phases.push(phase);
        } else {
            self.messages.push(message.into());
        }
        Ok(())
    }

    pub(crate) fn most_at_once(&self) -> usize {
        let usual = if self.parallelize && self.kind == JobKind::Plan {
            USUAL_TRACKS
        } else {
            1
        };
        self.side_by_side.map_or(usual, NonZeroUsize::get)
    }

    /// Refuses what cannot work in this workspace.
    pub(crate) async fn validate(&self, workspace: &Workspace) -> Result<()> {
        // Only the sandbox keeps a phase from writing through its links to the dependencies.
        let can_isolate =
            Git(workspace).is_repository() && workspace.policy.limits().level == Level::Workspace;
        if self.most_at_once() > 1 && !can_isolate {
            Err(UsageError::CannotIsolate.into())
        } else if self.commit && !Git(workspace).is_repository() {
            Err(UsageError::NoRepository(workspace.root.clone()).into())
        } else if self.commit && workspace.policy.limits().level == Level::ReadOnly {
            Err(UsageError::ReadOnlyCommit.into())
        } else if self.commit
            && let Err(said) = Git(workspace).status().await
        {
            invalid(format!("nothing can be committed: {said}"))
        } else if self.commit
            && let Err(said) = Git(workspace).try_signing().await
        {
            Err(UsageError::CannotSign(said.to_string()).into())
        } else {
            Ok(())
        }
    }
}

impl Maskable for Job {
    fn texts(&mut self) -> Vec<&mut String> {
        let texts = self.plan.texts().chain(&mut self.verify);
        texts
            .chain(&mut self.messages)
            .chain(&mut self.tests)
            .collect()
    }
}

/// The places of the phases from `first` on that the plan does not mark as done.
fn unmarked_from(plan: &Plan, first: usize) -> Vec<usize> {
    (first..plan.phases.len())
        .filter(|at| !plan.phases[*at].done)
        .collect()
}
