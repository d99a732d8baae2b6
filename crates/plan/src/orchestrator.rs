//! The orchestrator: an outcome goes in, the next action comes out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;

use crate::{Assignment, Outcome, Part, Phase, PhaseId, Plan, Progress, Site, Status, Verdict};

/// A phase and its parts may be split this often in all.
const MOST_SPLITS: usize = 2;
const MOST_RESUMES: usize = 5;

/// What is to happen next in a plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// Start a subagent on each of these, side by side.
    Run(Vec<Assignment>),
    /// Stop for a person.
    Halt(Halt),
    /// Every chosen phase is done.
    Finish,
}

/// Why a person is needed.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// A subagent needs something of a person.
    Blocked {
        /// The phase.
        title: String,
        /// What it needs.
        need: String,
    },
    /// A phase keeps being split.
    SplitTooOften {
        /// The phase.
        title: String,
    },
    /// A phase was tried again, and nothing came of it.
    NoProgress {
        /// The phase.
        title: String,
    },
    /// A phase keeps being resumed.
    ResumedTooOften {
        /// The phase.
        title: String,
    },
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blocked { title, need } => write!(f, "\"{title}\" is blocked: {need}"),
            Self::SplitTooOften { title } => {
                write!(f, "loop guard: \"{title}\" would be split a third time")
            }
            Self::NoProgress { title } => write!(f, "loop guard: \"{title}\" made no progress"),
            Self::ResumedTooOften { title } => {
                write!(
                    f,
                    "loop guard: \"{title}\" is unfinished after {MOST_RESUMES} resumes"
                )
            }
        }
    }
}

/// Where a phase stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseState {
    /// It has not begun.
    Pending,
    /// The plan marks it as done.
    Skipped,
    /// It is not among the phases that were asked for.
    NotChosen,
    /// It has begun, and is not done.
    Unfinished,
    /// It was finished in this run.
    Done,
}

/// A phase, and how far it has got.
#[derive(Clone, Copy, Debug)]
pub struct TrackedPhase<'a> {
    /// Its id.
    pub id: PhaseId,
    /// What the plan says of it.
    pub phase: &'a Phase,
    /// Where it stands.
    pub state: PhaseState,
    /// What its last subagent said.
    pub summary: Option<&'a str>,
}

#[derive(Clone, Debug)]
struct QueuedPart {
    label: String,
    part: Part,
    attempts: usize,
    guard: LoopGuard,
}

#[derive(Clone, Debug, Default)]
struct LoopGuard {
    resumes: usize,
    lived_on_checkpoints: bool,
}

#[derive(Clone, Debug)]
struct Track {
    id: PhaseId,
    phase: Phase,
    chosen: bool,
    /// What is left of it, next first. Empty once it is done.
    work: Vec<QueuedPart>,
    started: bool,
    site: Site,
    /// The places of the phases that it waits for directly.
    prerequisites: Vec<usize>,
    /// The places of the phases that it waits for, directly or not.
    waits_for: BTreeSet<usize>,
    /// It cannot go on in its worktree, which stops only the phases that wait for it.
    is_set_aside: bool,
    splits: usize,
    progress_since_split: bool,
    summary: Option<String>,
}

/// Says which phase of a plan runs next, from the outcomes so far.
#[derive(Clone, Debug, Default)]
pub struct Orchestrator {
    tracks: Vec<Track>,
    /// The places of the phases, each after those that it waits for.
    order: Vec<usize>,
    /// Ids go on counting from plan to plan, so that no handoff file is written twice.
    last_id: PhaseId,
    halt: Option<Halt>,
    /// Why the first phase was set aside. It is told once nothing else can run.
    first_set_aside: Option<Halt>,
}

impl Orchestrator {
    /// The id of each phase of a plan that has nothing to do with the present one.
    pub fn new_ids(&self, plan: &Plan) -> Vec<PhaseId> {
        (1..=plan.phases.len())
            .map(|number| PhaseId(self.last_id.0 + number))
            .collect()
    }

    /// The id of each phase of a person's revision of the plan. A phase whose title is known keeps
    /// its id.
    pub fn revised_ids(&self, plan: &Plan) -> Vec<PhaseId> {
        let mut known: Vec<&Track> = self.tracks.iter().collect();
        let mut last_id = self.last_id;
        let is_taken = |track: &Track| {
            plan.phases
                .iter()
                .any(|phase| phase.title == track.phase.title)
        };
        let identify = |phase: &Phase| {
            let same = known
                .iter()
                .position(|track| track.phase.title == phase.title);
            let renamed = || {
                known
                    .iter()
                    .position(|track| track.phase.same_title(phase) && !is_taken(track))
            };
            if let Some(found) = same.or_else(renamed) {
                return known.remove(found).id;
            }
            last_id.0 += 1;
            last_id
        };
        plan.phases.iter().map(identify).collect()
    }

    /// Takes up a plan whose phases have these ids, with the guards reset. Known phases keep their
    /// progress. `chosen` lists the places of the phases to run; without it, all that are not
    /// marked done.
    pub fn adopt(&mut self, plan: &Plan, ids: &[PhaseId], chosen: Option<&[usize]>) {
        let mut known: BTreeMap<PhaseId, Track> = self
            .tracks
            .drain(..)
            .map(|track| (track.id, track))
            .collect();
        self.halt = None;
        self.first_set_aside = None;
        for (at, (phase, &id)) in plan.phases.iter().zip(ids).enumerate() {
            let part = Part {
                title: phase.title.clone(),
                body: phase.body.clone(),
            };
            let mut track = known.remove(&id).unwrap_or_else(|| Track::new(id, phase));
            self.last_id = self.last_id.max(id);
            if let Some(work) = track
                .work
                .first()
                .filter(|_| track.phase.body != phase.body)
            {
                let label = work.label.split('.').next().unwrap_or_default().to_owned();
                track.work = vec![QueuedPart {
                    label,
                    part,
                    attempts: work.attempts,
                    guard: LoopGuard::default(),
                }];
                if track.site == Site::Merge {
                    track.site = Site::Repair;
                }
            }
            track
                .work
                .iter_mut()
                .for_each(|work| work.guard = LoopGuard::default());
            track.splits = 0;
            track.is_set_aside = false;
            track.phase = phase.clone();
            track.chosen = chosen.map_or(!phase.done, |chosen| chosen.contains(&at));
            self.tracks.push(track);
        }
        self.order = plan.order();
        self.link(|at| plan.prerequisites(at));
    }

    /// Has the phases wait for each other as a verdict on the present plan says.
    pub fn follow(&mut self, verdict: &Verdict) {
        self.link(|at| verdict.prerequisites(at));
    }

    fn link(&mut self, prerequisites: impl Fn(usize) -> Vec<usize>) {
        for &at in &self.order {
            let direct = prerequisites(at);
            let further = direct.iter().flat_map(|it| &self.tracks[*it].waits_for);
            self.tracks[at].waits_for = further.chain(&direct).copied().collect();
            self.tracks[at].prerequisites = direct;
        }
    }

    /// The places of the phases that the one at this place waits for directly.
    pub fn prerequisites(&self, at: usize) -> &[usize] {
        &self.tracks[at].prerequisites
    }

    fn is_pending(&self, at: usize) -> bool {
        self.tracks[at].chosen && !self.tracks[at].work.is_empty()
    }

    /// Adds to phases that begin side by side those that wait only for a slot or for each other, up
    /// to `most` in all. One that could run beside no other is left to the checkout.
    pub fn with_followers(&self, mut round: Vec<Assignment>, most: usize) -> Vec<Assignment> {
        let pending = Vec::from_iter(self.order.iter().copied().filter(|at| self.is_pending(*at)));
        for &at in &pending {
            if !(2..most).contains(&round.len()) {
                break;
            }
            let track = &self.tracks[at];
            let waits_for = |one: usize, other: usize| self.tracks[one].waits_for.contains(&other);
            let in_round = |place: usize| round.iter().find(|it| it.phase == place);
            let has_company = pending
                .iter()
                .any(|&it| it != at && !waits_for(at, it) && !waits_for(it, at));
            let leaders = pending.iter().filter(|it| waits_for(at, **it));
            let leaders = leaders.map(|it| {
                in_round(*it)
                    .filter(|it| it.completes_phase)
                    .map(|it| it.id)
            });
            let follows: Option<Vec<_>> = leaders.collect();
            if follows.is_some() && has_company && !track.started && in_round(at).is_none() {
                round.push(Assignment {
                    follows,
                    ..track.assignment(at, Site::Worktree)
                });
            }
        }
        round
    }

    /// What is to happen now, with at most `side_by_side` phases at once. It is the same until an
    /// outcome is reported.
    pub fn next(&self, side_by_side: usize) -> Schedule {
        if let Some(halt) = &self.halt {
            return Schedule::Halt(halt.clone());
        }
        let is_pending = |at: &usize| self.is_pending(*at);
        let is_ready = |at: &usize| {
            let track = &self.tracks[*at];
            is_pending(at) && !track.is_set_aside && !track.waits_for.iter().any(is_pending)
        };
        let mut ready: Vec<usize> = (0..self.tracks.len()).filter(is_ready).collect();
        // What is under way in the checkout is finished first, so that no worktree starts from half
        // of it.
        let needs_checkout =
            |at: &&usize| self.tracks[**at].started && self.tracks[**at].site != Site::Worktree;
        if let Some(&at) = ready.iter().find(needs_checkout) {
            ready = vec![at];
        }
        ready.truncate(side_by_side);
        let site = |at: usize| {
            if ready.len() > 1 {
                Site::Worktree
            } else {
                self.tracks[at].site
            }
        };
        match (&ready[..], &self.first_set_aside) {
            ([], Some(halt)) => Schedule::Halt(halt.clone()),
            ([], None) => Schedule::Finish,
            _ => Schedule::Run(
                ready
                    .iter()
                    .map(|&at| self.tracks[at].assignment(at, site(at)))
                    .collect(),
            ),
        }
    }

    /// Leaves a phase in its worktree until the plan is taken up again.
    pub fn set_aside(&mut self, id: PhaseId) {
        let track = self.tracks.iter_mut().find(|track| track.id == id);
        track
            .into_iter()
            .for_each(|track| track.is_set_aside = true);
    }

    /// Takes the outcome of an assignment that has failed, and has it tried again whether or not it
    /// made progress. The caller bounds how often.
    pub fn retry(&mut self, assignment: &Assignment, outcome: &Outcome) {
        if let Some(track) = Self::note(&mut self.tracks, assignment, outcome) {
            track.work[0].guard = LoopGuard::default();
        }
    }

    /// Counts an attempt at an unfinished phase, and returns that phase.
    fn note<'a>(
        tracks: &'a mut [Track],
        &Assignment { id, site, .. }: &Assignment,
        outcome: &Outcome,
    ) -> Option<&'a mut Track> {
        let track = tracks
            .iter_mut()
            .find(|track| track.id == id && !track.work.is_empty())?;
        track.started = true;
        track.summary = Some(outcome.summary.clone());
        track.work[0].attempts += 1;
        track.progress_since_split |=
            outcome.status == Status::Done || outcome.progress == Progress::ChangedTree;
        track.site = if site == Site::Merge {
            Site::Repair
        } else {
            site
        };
        Some(track)
    }

    /// Takes the outcome of an assignment.
    pub fn report(&mut self, assignment: &Assignment, outcome: &Outcome) {
        let &Assignment { id, site, .. } = assignment;
        let Some(track) = Self::note(&mut self.tracks, assignment, outcome) else {
            return;
        };
        let title = track.work[0].part.title.clone();
        let halt = match outcome.status {
            Status::Done => {
                track.work.remove(0);
                None
            }
            Status::BlockedPrereq => Some(Halt::Blocked {
                title,
                need: outcome.summary.clone(),
            }),
            Status::SplitNeeded if !outcome.parts.is_empty() => track.split(title, &outcome.parts),
            Status::SplitNeeded | Status::PartialResumable => {
                track.work[0].guard.resume(title, outcome.progress)
            }
        };
        if site != Site::Worktree {
            self.halt = halt;
        } else if halt.is_some() {
            track.is_set_aside = true;
            self.first_set_aside = self.first_set_aside.take().or(halt);
        } else if track.work.is_empty() {
            track.work = Track::new(id, &track.phase).work;
            track.site = Site::Merge;
        }
    }

    /// Each phase, where it stands, and its latest summary.
    pub fn phases(&self) -> impl Iterator<Item = TrackedPhase<'_>> {
        self.tracks.iter().map(|track| {
            let state = match track {
                _ if track.work.is_empty() => PhaseState::Done,
                Track {
                    chosen: false,
                    phase: Phase { done: true, .. },
                    ..
                } => PhaseState::Skipped,
                Track { started: true, .. } => PhaseState::Unfinished,
                Track { chosen: false, .. } => PhaseState::NotChosen,
                _ => PhaseState::Pending,
            };
            TrackedPhase {
                id: track.id,
                phase: &track.phase,
                state,
                summary: track.summary.as_deref(),
            }
        })
    }
}

impl Track {
    fn new(id: PhaseId, phase: &Phase) -> Self {
        let part = Part {
            title: phase.title.clone(),
            body: phase.body.clone(),
        };
        Self {
            id,
            phase: phase.clone(),
            chosen: true,
            work: vec![QueuedPart {
                label: id.0.to_string(),
                part,
                attempts: 0,
                guard: LoopGuard::default(),
            }],
            started: false,
            site: Site::Checkout,
            prerequisites: Vec::new(),
            waits_for: BTreeSet::new(),
            is_set_aside: false,
            splits: 0,
            progress_since_split: false,
            summary: None,
        }
    }

    fn assignment(&self, place: usize, site: Site) -> Assignment {
        let QueuedPart {
            label,
            part,
            attempts,
            ..
        } = &self.work[0];
        let suffix = if site.merges() { " (merge)" } else { "" };
        Assignment {
            id: self.id,
            phase: place,
            label: label.clone(),
            title: format!("{}{suffix}", part.title),
            body: part.body.clone(),
            attempt: *attempts,
            completes_phase: self.work.len() == 1,
            site,
            follows: None,
        }
    }

    fn split(&mut self, title: String, parts: &[Part]) -> Option<Halt> {
        if self.splits == MOST_SPLITS {
            return Some(Halt::SplitTooOften { title });
        }
        if self.splits > 0 && !self.progress_since_split {
            return Some(Halt::NoProgress { title });
        }
        self.splits += 1;
        self.progress_since_split = false;
        let whole = self.work[0].label.clone();
        let parts = parts.iter().zip(1..).map(|(part, number)| QueuedPart {
            label: format!("{whole}.{number}"),
            part: part.clone(),
            attempts: 0,
            guard: LoopGuard::default(),
        });
        self.work.splice(..1, parts);
        None
    }
}

impl LoopGuard {
    fn resume(&mut self, title: String, progress: Progress) -> Option<Halt> {
        let only_checkpoints = progress == Progress::Checkpoints;
        if progress == Progress::None || (only_checkpoints && self.lived_on_checkpoints) {
            return Some(Halt::NoProgress { title });
        }
        self.lived_on_checkpoints = only_checkpoints;
        self.resumes += 1;
        (self.resumes > MOST_RESUMES).then_some(Halt::ResumedTooOften { title })
    }
}
