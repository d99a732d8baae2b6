//! How far the question has got of which phases can run side by side.

use coppice_plan::{Opinion, PhaseState, Plan, Status, Verdict};

use super::{RunAction, RunState};
use crate::{
    Ending, Job, JobKind,
    record::{Adviser, Joined},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Tracks {
    /// How many advisers the run has started.
    pub started: usize,
    /// The advocate's, and then the critic's. One that came to no end has none.
    pub opinions: Vec<Option<Opinion>>,
    pub verdict: Option<Verdict>,
    /// Which phases were still to be done when the job was last taken up.
    open: Vec<bool>,
}

impl Tracks {
    /// What was said holds only for the plan and the phases that it was said of. An adviser that
    /// gave no opinion is asked again.
    pub(super) fn take_job(&mut self, known: Option<&Job>, job: &Job, open: Vec<bool>) {
        let is_reopened = open
            .iter()
            .zip(&self.open)
            .any(|(now, before)| *now && !before);
        let is_same =
            job.revises && known.is_some_and(|known| has_same_work(&known.plan, &job.plan));
        let given = self.opinions.iter().take_while(|it| it.is_some()).count();
        self.opinions
            .truncate(if is_same && !is_reopened { given } else { 0 });
        self.verdict.take_if(|_| self.opinions.len() < 2);
        self.open = open;
    }

    pub(super) fn join(&mut self, joined: Joined) {
        let has_ended = joined.outcome.status == Status::Done;
        self.opinions.push(joined.opinion.filter(|_| has_ended));
    }
}

fn has_same_work(one: &Plan, other: &Plan) -> bool {
    let pairs = one.phases.iter().zip(&other.phases);
    one.shared == other.shared
        && one.phases.len() == other.phases.len()
        && pairs
            .into_iter()
            .all(|(a, b)| (&a.body, &a.depends_on) == (&b.body, &b.depends_on))
}

impl RunState {
    /// For each phase, whether it is still to be done.
    pub fn open_work(&self) -> Vec<bool> {
        let is_open = |state| !matches!(state, PhaseState::Done | PhaseState::Skipped);
        self.orchestrator
            .phases()
            .map(|it| is_open(it.state))
            .collect()
    }

    pub(super) fn next_for_tracks(&self) -> Option<RunAction> {
        let job = self.job.as_ref().filter(|job| job.parallelize)?;
        let open = self.open_work();
        if self.tracks.verdict.is_some() || open.iter().filter(|it| **it).count() < 2 {
            return (job.kind == JobKind::Tracks).then_some(RunAction::Stop(Ending::Done));
        }
        Some(match &self.tracks.opinions[..] {
            [] => RunAction::Consult(Adviser::Advocate),
            [Some(_)] => RunAction::Consult(Adviser::Critic),
            opinions => {
                let of = |place: usize| opinions.get(place).and_then(Option::as_ref);
                RunAction::Decide(Verdict::of(&job.plan, &open, of(0), of(1)))
            }
        })
    }
}
