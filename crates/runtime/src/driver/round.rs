//! Runs the conversations of one round, each as soon as those that it builds on are done.
//!
//! All of them were logged as started together, with their ids and their shares of the numbers. A
//! phase that waits learns only its leaders' handoffs and files. So nothing that is logged depends
//! on which phase is faster.

use std::{collections::BTreeMap, sync::Arc};

use coppice_journal::ConversationId;
use coppice_plan::{Assignment, Outcome, PhaseId, Progress, Status};
use futures_util::{FutureExt, future::join_all};
use tokio::sync::{Semaphore, watch};

use super::{RunDriver, Services, conversation::ConversationDriver};
use crate::{
    Agent, Ending, Error, Job, Result, ReviewTime, briefing,
    record::{Closing, Record},
};

/// A round has at most this many phases for each that may run at once. Their worktrees stay on the
/// disk, and their work stays out of the checkout, until it ends.
const PHASES_FOR_EACH_SLOT: usize = 4;

const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// What the phases that wait for one need to know of it.
#[derive(Clone)]
enum Standing {
    AtWork,
    Done {
        /// Its name and its text.
        handoff: (String, String),
        /// Whether it may have changed the project's instructions.
        changes_instructions: bool,
    },
    /// It has ended, and is not done.
    Unfinished,
    /// It goes on when the run is resumed.
    Paused,
}

struct Round<'a> {
    agent: &'a Agent,
    checkout: &'a Arc<Services>,
    slots: Semaphore,
    standings: BTreeMap<PhaseId, watch::Sender<Standing>>,
}

impl RunDriver {
    /// Adds to the phases that begin now those that can begin while they work.
    pub(super) fn round_from(&self, first: Vec<Assignment>) -> Vec<Assignment> {
        // Such a review must come before anything builds on its phase.
        let job = self
            .log
            .state
            .job
            .as_ref()
            .filter(|it| it.review != ReviewTime::Phase);
        let most = job.map_or(0, |it| {
            it.most_at_once().saturating_mul(PHASES_FOR_EACH_SLOT)
        });
        self.log.state.orchestrator.with_followers(first, most)
    }

    pub(super) async fn drive_round(&mut self, ids: &[ConversationId]) -> Result<Vec<Ending>> {
        let drivers = self
            .open
            .values_mut()
            .filter(|it| ids.contains(&it.state().id));
        let drivers = Vec::from_iter(drivers);
        let phases = drivers.iter().filter_map(|it| it.state().purpose.phase());
        let most = self.log.state.job.as_ref().map_or(1, Job::most_at_once);
        let round = Round {
            agent: &self.agent,
            checkout: &self.services,
            slots: Semaphore::new(most.min(ids.len())),
            standings: phases
                .map(|it| (it.assignment.id, watch::Sender::new(Standing::AtWork)))
                .collect(),
        };
        let mut work = Vec::new();
        for driver in drivers {
            work.push(round.drive(driver).boxed());
        }
        join_all(work).await.into_iter().collect()
    }
}

impl Round<'_> {
    async fn drive(&self, driver: &mut ConversationDriver) -> Result<Ending> {
        let ending = self.run_in_turn(driver).await;
        let state = driver.state();
        let standing = match &state.closed {
            Some((outcome, _)) if outcome.status == Status::Done => Standing::Done {
                handoff: (
                    state.purpose.handoff_name(),
                    state.handoff.clone().unwrap_or_default(),
                ),
                changes_instructions: state.work.changed.keys().any(|path| {
                    state.instructions.contains(path)
                        || INSTRUCTION_FILES.iter().any(|it| path.ends_with(it))
                }),
            },
            Some(_) => Standing::Unfinished,
            None => Standing::Paused,
        };
        if let Some(order) = state.purpose.phase() {
            self.standings[&order.assignment.id].send_replace(standing);
        }
        ending
    }

    async fn run_in_turn(&self, driver: &mut ConversationDriver) -> Result<Ending> {
        let must_wait = driver.state().is_waiting && driver.state().closed.is_none();
        let order = driver
            .state()
            .purpose
            .phase()
            .filter(|_| must_wait)
            .cloned();
        let mut handoffs = Vec::new();
        let mut is_brief_stale = false;
        for leader in order
            .iter()
            .flat_map(|it| it.assignment.follows.iter().flatten())
        {
            match self.end_of(*leader).await {
                Standing::Done {
                    handoff,
                    changes_instructions,
                } => {
                    handoffs.push(handoff);
                    is_brief_stale |= changes_instructions;
                }
                // That phase's own ending is the one to tell.
                Standing::Paused => return Ok(Ending::Done),
                _ => return driver.give_up_waiting().map(|()| Ending::Done),
            }
        }
        let _slot = self.slots.acquire().await;
        if let Some(assignment) = order.map(|it| it.assignment) {
            let follows = assignment.follows.as_deref().unwrap_or_default();
            if !self
                .checkout
                .make_worktree(self.agent, assignment.id, follows)
                .await?
                .exists()
            {
                return driver.give_up_waiting().map(|()| Ending::Done);
            }
            driver.services = self
                .checkout
                .for_assignment(self.agent, &assignment)
                .await?;
            let mut tracker = driver.services.tracker.lock().await;
            tracker.look_ahead();
            tracker.recorder.begin(assignment.title);
            drop(tracker);
            if is_brief_stale {
                driver.rebrief().await?;
            }
            driver.record(Record::Begun {
                message: briefing::of_leaders(&handoffs),
            })?;
        }
        match driver.run_phase().await {
            // Without an opinion, the plan runs in its own order.
            Err(error @ Error::Provider(_)) if driver.state().purpose.is_advice() => driver
                .abandon(&error.to_string())
                .await
                .map(|()| Ending::Done),
            ending => ending,
        }
    }

    async fn end_of(&self, phase: PhaseId) -> Standing {
        let Some(mut standing) = self.standings.get(&phase).map(watch::Sender::subscribe) else {
            return Standing::Unfinished;
        };
        let ended = standing
            .wait_for(|it| !matches!(it, Standing::AtWork))
            .await;
        ended.map_or(Standing::Paused, |it| it.clone())
    }
}

impl ConversationDriver {
    /// Ends the conversation of a phase that has not begun. The phase is as if it had none.
    pub(super) fn give_up_waiting(&mut self) -> Result<()> {
        if self.state().closed.is_some() {
            return Ok(());
        }
        self.record(Record::Closed(Closing {
            outcome: Outcome {
                status: Status::PartialResumable,
                summary: String::new(),
                parts: Vec::new(),
                progress: Progress::None,
                commit: None,
            },
            handoff: String::new(),
            changed: Vec::new(),
            is_incomplete: false,
            hints: Vec::new(),
            halt: None,
        }))
    }
}
