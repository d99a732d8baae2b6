//! Which work is due for a review, and what follows from the findings.

use std::collections::BTreeMap;

use coppice_plan::{Assignment, PhaseState, Site, Status, TrackedPhase};
use coppice_tools::Review;

use super::{RunAction, RunState, Tally};
use crate::{
    Ending, Job, ReviewReport, ReviewRequest, ReviewState, ReviewTime, prompt,
    record::{DiffPlace, Joined, PhaseOrder, ReviewOrder, Stop, Subject, Work},
};

/// How many subagents get the findings on one piece of work, before a person does.
const MOST_FIXES: usize = 2;
/// How many reviewers of one piece of work may stop before their end.
const MOST_UNFINISHED: usize = 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct Reviews {
    /// What a person has asked to have reviewed, if no job has been taken up since.
    pub request: Option<ReviewRequest>,
    /// How many reviewers the run has started.
    pub started: usize,
    subjects: BTreeMap<Subject, Progress>,
}

/// How far the review of one piece of work has got.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    stage: Stage,
    /// Where the next part of the diff starts, unless that is its first.
    pub rest: Option<DiffPlace>,
    /// What has been said since the work last changed.
    pub review: Review,
    /// What had to be fixed before that.
    pub earlier: Vec<String>,
    /// What the subagents that got its findings did.
    pub fixed: Work,
    fixes: usize,
    /// The fixes and the unfinished reviews since the job was last taken up.
    spent_fixes: usize,
    unfinished: usize,
    summary: String,
    tally: Tally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Reviewing,
    Reviewed,
    /// A subagent has begun on the findings, and has not finished.
    Fixing,
    Skipped,
}

impl Progress {
    fn begin_again(&mut self) {
        let objections = std::mem::take(&mut self.review).objections();
        if self.stage == Stage::Reviewing {
            self.earlier.extend(objections);
        } else {
            self.earlier = objections;
        }
        self.stage = Stage::Reviewing;
        self.rest = None;
    }

    fn state(&self) -> ReviewState {
        match self.stage {
            _ if !self.review.objections().is_empty() => ReviewState::MustFix,
            Stage::Reviewing | Stage::Fixing => ReviewState::Unfinished,
            Stage::Skipped => ReviewState::Skipped,
            Stage::Reviewed => ReviewState::Passed,
        }
    }
}

impl Reviews {
    pub fn progress(&self, subject: Subject) -> Progress {
        self.subjects.get(&subject).cloned().unwrap_or_default()
    }

    /// Those of a job are left as they are, since that may go on later.
    pub(super) fn take_request(&mut self, request: ReviewRequest) {
        self.request = Some(request);
        self.subjects.remove(&Subject::Checkout);
    }

    /// A review that has passed stands. After any other, a person may have mended the work.
    pub(super) fn take_job(&mut self, job: &Job) {
        self.request = None;
        self.subjects
            .retain(|subject, _| job.revises && *subject != Subject::Checkout);
        for progress in self.subjects.values_mut() {
            progress.spent_fixes = 0;
            progress.unfinished = 0;
            if progress.stage != Stage::Reviewing && progress.state() != ReviewState::Passed {
                progress.begin_again();
            }
        }
        if job.review == ReviewTime::End {
            // The review of the whole takes over what those of single phases have left open.
            let of_phases = self.subjects.extract_if(..Subject::Plan, |_, _| true);
            for (_, phase) in Vec::from_iter(of_phases) {
                let whole = self.subjects.entry(Subject::Plan).or_default();
                whole.earlier.extend(
                    phase
                        .earlier
                        .into_iter()
                        .filter(|_| phase.stage == Stage::Reviewing),
                );
                whole.fixes += phase.fixes;
                whole.tally += phase.tally;
            }
        }
    }

    /// Returns how the job ends, if this ends it.
    pub(super) fn join_reviewer(&mut self, order: &ReviewOrder, joined: Joined) -> Option<Ending> {
        let progress = self.subjects.entry(order.subject).or_default();
        progress.tally += joined.work.tally;
        progress.review.add(joined.review);
        progress.summary = joined.outcome.summary;
        if joined.stop == Some(Stop::Constrained) {
            progress.stage = Stage::Skipped;
        } else if joined.outcome.status == Status::Done {
            progress.rest.clone_from(&order.rest);
            if order.rest.is_none() {
                progress.stage = Stage::Reviewed;
            }
        } else {
            progress.unfinished += 1;
        }
        let why = || format!("the review did not come to its end: {}", progress.summary);
        (progress.unfinished >= MOST_UNFINISHED).then(|| Ending::NeedsPerson(why()))
    }

    /// Returns how the job ends, if this ends it.
    pub(super) fn join_fix(
        &mut self,
        subject: Subject,
        order: &PhaseOrder,
        joined: &Joined,
    ) -> Option<Ending> {
        let progress = self.subjects.entry(subject).or_default();
        progress.fixed.add(&joined.work);
        progress.fixes += 1;
        progress.spent_fixes += 1;
        progress.stage = Stage::Fixing;
        let (title, summary) = (&order.assignment.title, &joined.outcome.summary);
        match joined.outcome.status {
            Status::Done => {
                progress.begin_again();
                None
            }
            Status::BlockedPrereq => Some(Ending::NeedsPerson(format!(
                "\"{title}\" is blocked: {summary}"
            ))),
            _ if joined.stop == Some(Stop::ChecksFailed) && progress.spent_fixes >= MOST_FIXES => {
                Some(Ending::CheckFailed(title.clone()))
            }
            _ => None,
        }
    }

    /// Notes that a model has worked on the plan. What it does in the gate belongs to no phase, so
    /// only a review of the whole plan can cover it.
    pub(super) fn note_work(&mut self, site: Site) {
        if site == Site::Gate || self.subjects.contains_key(&Subject::Plan) {
            self.subjects
                .entry(Subject::Plan)
                .or_default()
                .begin_again();
        }
    }
}

impl RunState {
    /// The finished phases that a review is about, each with its place in the plan.
    pub fn phases_of(&self, subject: Subject) -> impl Iterator<Item = (usize, TrackedPhase<'_>)> {
        self.orchestrator
            .phases()
            .enumerate()
            .filter(move |(_, it)| {
                it.state == PhaseState::Done
                    && [Subject::Plan, Subject::Phase(it.id)].contains(&subject)
            })
    }

    /// The work whose findings an assignment is to fix.
    pub(super) fn subject_of(&self, fix: &Assignment) -> Subject {
        let phase = self.orchestrator.phases().nth(fix.phase);
        phase.map_or(Subject::Plan, |it| Subject::Phase(it.id))
    }

    fn review_time(&self) -> ReviewTime {
        self.job.as_ref().map(|job| job.review).unwrap_or_default()
    }

    /// What must happen about finished phases before another one starts.
    pub(super) fn next_for_phases(&self) -> Option<RunAction> {
        (self.review_time() == ReviewTime::Phase).then_some(())?;
        let mut done = self.phases_of(Subject::Plan);
        done.find_map(|(_, it)| self.next_for(Subject::Phase(it.id)))
    }

    /// What must happen once every phase is done: the gate, and then the review of the whole.
    pub(super) fn next_for_plan(&self) -> Option<RunAction> {
        let stage = self.reviews.subjects.get(&Subject::Plan).map(|it| it.stage);
        let is_due = match self.review_time() {
            ReviewTime::Off => false,
            ReviewTime::End => self.phases_of(Subject::Plan).next().is_some(),
            ReviewTime::Phase => stage.is_some(),
        };
        // A fix ends with every check too.
        if is_due && stage == Some(Stage::Fixing) {
            return self.next_for(Subject::Plan);
        }
        let review = || is_due.then(|| self.next_for(Subject::Plan)).flatten();
        self.next_for_gate().or_else(review)
    }

    /// What comes next in a review that a person has asked for. Nothing is fixed for them.
    pub(super) fn next_for_request(&self) -> Option<RunAction> {
        self.reviews.request.as_ref()?;
        let progress = self.reviews.progress(Subject::Checkout);
        Some(match (progress.stage, progress.state()) {
            (Stage::Reviewing, _) => RunAction::Review(Subject::Checkout),
            (_, ReviewState::Passed) => RunAction::Stop(Ending::Done),
            (_, ReviewState::MustFix) => RunAction::Stop(Ending::MustFix),
            _ => RunAction::Stop(Ending::NeedsPerson(progress.summary)),
        })
    }

    fn next_for(&self, subject: Subject) -> Option<RunAction> {
        let Some(progress) = self
            .reviews
            .subjects
            .get(&subject)
            .filter(|it| it.stage != Stage::Reviewing)
        else {
            return Some(RunAction::Review(subject));
        };
        if progress.state() != ReviewState::MustFix {
            None
        } else if progress.spent_fixes < MOST_FIXES {
            Some(RunAction::Start(vec![self.fix(subject, progress)]))
        } else {
            let why = format!("{}, after {MOST_FIXES} attempts to fix it", Ending::MustFix);
            Some(RunAction::Stop(Ending::NeedsPerson(why)))
        }
    }

    fn fix(&self, subject: Subject, progress: &Progress) -> Assignment {
        let objections = progress.review.objections().join("\n- ");
        let mut body = format!("{}\n\n- {objections}", prompt!("fix"));
        let is_concerned = |phase: &TrackedPhase| {
            let changed = self.work_of(phase.id).changed;
            let mut findings = progress.review.findings.iter();
            subject != Subject::Plan
                || findings.any(|it| it.must_fix && changed.contains_key(&it.path))
        };
        for (_, it) in self.phases_of(subject).filter(|(_, it)| is_concerned(it)) {
            body += &format!("\n\n# What was asked\n\n{}", it.phase.body.trim());
        }
        let mut fix = self.assignment(Site::Fix, "-fix", "Fixes after the review", body);
        fix.attempt = usize::from(progress.stage == Stage::Fixing);
        if let (Subject::Phase(id), Some((place, it))) = (subject, self.phases_of(subject).next()) {
            fix.phase = place;
            fix.label = format!("{}-fix", id.0);
            fix.title = format!("Fixes for {}", it.phase.title);
        }
        fix
    }

    /// What the work that is reviewed has done in the checkout.
    pub fn work_under_review(&self, subject: Subject) -> Work {
        let Subject::Phase(id) = subject else {
            return self.in_checkout.clone();
        };
        let mut work = self.work_in_checkout(id);
        work.add(&self.reviews.progress(subject).fixed);
        work
    }

    /// What the person's review or the job's reviews came to, once a reviewer has ended.
    pub fn review_report(&self) -> Option<ReviewReport> {
        let is_asked = self.reviews.request.is_some();
        let subjects = self.reviews.subjects.iter();
        let subjects = subjects.filter(|(subject, it)| {
            (**subject == Subject::Checkout) == is_asked && it.tally.records > 0
        });
        let all = Vec::from_iter(subjects.map(|(_, it)| it));
        (is_asked || !self.review_time().is_off()).then_some(())?;
        let (mut review, mut tally) = (Review::default(), Tally::default());
        for progress in &all {
            review.add(progress.review.clone());
            tally += progress.tally;
        }
        Some(ReviewReport {
            state: all.iter().map(|it| it.state()).max()?,
            review,
            summary: all.last()?.summary.clone(),
            fixes: all.iter().map(|it| it.fixes).sum(),
            spend: tally.spend(),
        })
    }
}
