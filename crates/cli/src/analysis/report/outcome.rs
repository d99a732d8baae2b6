//! What a report leads with: how the run ended, what it changed, and what each phase did.

use std::collections::BTreeMap;

use coppice_journal::{ConversationId, Meta, RunFolder};
use coppice_plan::PhaseState;
use coppice_runtime::{
    NetChange, Retrospect, ReviewState, Runs, StoredPhase, Visit, local_time, record::Record,
};
use serde::Serialize;

use super::{
    texts::{Speaker, legible},
    timeline::Timeline,
};
use crate::{
    app::App,
    exit::Exit,
    lines,
    outcome::{Account, Block, Section, how_to_go_on},
    terminal,
};

#[derive(Serialize)]
pub struct Outcome {
    verdict: &'static str,
    exit: Option<u8>,
    reason: Option<String>,
    /// Which run it is, and where it began.
    identity: String,
    for_a_person: Block,
    change_title: String,
    files: Vec<ChangedFile>,
    evidence: [Block; 3],
    phases: Vec<Phase>,
}

#[derive(Serialize)]
struct ChangedFile {
    path: String,
    notes: Vec<String>,
    added: usize,
    removed: usize,
    /// The number of the text of its hunks.
    diff: usize,
    is_check: bool,
    hints: Vec<String>,
}

#[derive(Serialize)]
struct Attempt {
    label: String,
    /// The number of the text of its changes, if it made any.
    diff: Option<usize>,
    conversation: Option<usize>,
}

#[derive(Serialize)]
struct Phase {
    title: String,
    state: PhaseState,
    status: String,
    summary: String,
    remarks: Vec<String>,
    spend: String,
    checks: Vec<Check>,
    attempts: Vec<Attempt>,
    handoff: String,
    /// When each of its subagents worked, in milliseconds since 1970.
    spans: Vec<(i64, i64)>,
}

#[derive(Clone, Serialize)]
struct Check {
    command: String,
    has_passed: bool,
    output: u32,
}

/// The checks that each conversation ran.
#[derive(Default)]
pub struct Checks(BTreeMap<ConversationId, Vec<Check>>);

impl Checks {
    pub fn add(&mut self, visit: &Visit) {
        if let Record::Check {
            command,
            kept,
            failure,
            ..
        } = visit.record
        {
            let checks = self.0.entry(visit.state.id.clone()).or_default();
            checks.push(Check {
                command: legible(command),
                has_passed: failure.is_none(),
                output: kept.0,
            });
        }
    }
}

impl Outcome {
    pub fn of(
        app: &App,
        folder: &RunFolder,
        mut run: Retrospect,
        checks: &Checks,
        timeline: &mut Timeline,
    ) -> anyhow::Result<Self> {
        let meta = folder.meta()?;
        // Changes are logged when a phase ends or pauses, and a killed one has done neither.
        for phase in run.phases.iter_mut().filter(|_| meta.exit.is_none()) {
            if phase.report.state == PhaseState::Unfinished {
                phase.report.changed = None;
            }
        }
        let name = app.agent.runs().name_of(folder);
        let change = NetChange::read(folder)?;
        let account = Account {
            exit: meta.exit.map(Exit),
            phases: run.phases.iter().map(|it| &it.report).collect(),
            review: run.reviews.last().map(|(report, _)| report),
            tests: run.tests.as_ref(),
            change: change.as_ref(),
            ..Account::default()
        };
        let mut for_a_person = account.for_a_person();
        let undone = app.agent.undone_in(folder).unwrap_or_default();
        let warnings = warnings(&meta, change.is_some(), &undone);
        let verdict = match account.exit {
            None => "Not ended: it is still running, or was killed",
            // That the user left says nothing of how the work went.
            Some(Exit::DONE) if Runs::is_chat(&meta) => "A conversation",
            Some(Exit::DONE) if !undone.is_empty() => {
                "Finished, and since undone in whole or in part"
            }
            Some(_) => account.verdict(),
        };
        for_a_person.items.splice(..0, warnings);

        let mut phases =
            Vec::from_iter(run.phases.iter().map(|it| Phase::of(it, checks, timeline)));
        for (report, reviewers) in &run.reviews {
            let state = match report.state {
                ReviewState::Passed => PhaseState::Done,
                ReviewState::Skipped => PhaseState::Skipped,
                ReviewState::Unfinished | ReviewState::MustFix => PhaseState::Unfinished,
            };
            let attempts = reviewers
                .iter()
                .map(|id| Attempt::new(id, "A reviewer", "", timeline));
            phases.push(Phase {
                attempts: attempts.collect(),
                remarks: report.review.lines().iter().map(|it| legible(it)).collect(),
                ..Phase::new(&Section::of_review(report), state)
            });
        }
        Ok(Self {
            verdict,
            exit: meta.exit.filter(|exit| *exit != 0 || !Runs::is_chat(&meta)),
            reason: meta.reason.as_deref().map(legible),
            identity: legible(&identity(&name, &meta)),
            for_a_person: legible_block(for_a_person),
            change_title: account.net_change().title,
            files: change
                .iter()
                .flat_map(|it| ChangedFile::all(it, timeline))
                .collect(),
            evidence: account.evidence().map(legible_block),
            phases,
        })
    }
}

/// Why the change that the page shows may not be what the checkout holds.
fn warnings(meta: &Meta, has_change: bool, undone: &[String]) -> Vec<String> {
    let mut warnings = Vec::from_iter(
        undone
            .iter()
            .map(|name| format!("\"{name}\" has been undone.")),
    );
    if !has_change {
        warnings
            .push("The run has kept no diff of its whole change. Each phase shows its own.".into());
    } else if meta.exit.is_none() {
        warnings.push("The change below is from the last time that the run came to a stop.".into());
    }
    warnings
}

fn identity(name: &str, meta: &Meta) -> String {
    let mut text = format!("Run {name}, begun {}", local_time(meta.started));
    text.extend(meta.branch.iter().map(|it| format!(" on the branch {it}")));
    text.extend(meta.commit.iter().map(|it| format!(" at commit {it:.12}")));
    format!("{text}. {}", how_to_go_on(name))
}

fn legible_block(mut block: Block) -> Block {
    block.items.iter_mut().for_each(|it| *it = legible(it));
    block
}

/// An escape code in a file is part of the change, so it is shown and not dropped.
fn number_of_diff(diff: &str, timeline: &mut Timeline) -> usize {
    timeline
        .texts
        .number(Speaker::Diff, &terminal::harmless(diff))
}

impl ChangedFile {
    fn all(change: &NetChange, timeline: &mut Timeline) -> Vec<Self> {
        let files = change.files.iter().map(|file| {
            let hints = change.hints.iter().filter(|it| it.path == file.path);
            Self {
                path: legible(&file.path),
                notes: file.notes.iter().map(|it| legible(it)).collect(),
                added: file.added,
                removed: file.removed,
                diff: number_of_diff(&file.hunks, timeline),
                is_check: change.changed_checks.contains(&file.path),
                hints: hints
                    .map(|it| legible(&format!("line {}: {}: {}", it.line, it.kind, it.text)))
                    .collect(),
            }
        });
        files.collect()
    }
}

impl Attempt {
    fn new(id: &ConversationId, label: &str, diff: &str, timeline: &mut Timeline) -> Self {
        Self {
            label: legible(label),
            diff: (!diff.is_empty()).then(|| number_of_diff(diff, timeline)),
            conversation: timeline.number_of(&id.to_string()),
        }
    }
}

impl Phase {
    fn new(section: &Section, state: PhaseState) -> Self {
        Self {
            title: legible(&section.title),
            state,
            status: section.status.clone(),
            summary: legible(&section.summary),
            remarks: section.facts.iter().map(|it| legible(it)).collect(),
            spend: lines::spend(&section.spend),
            checks: Vec::new(),
            attempts: Vec::new(),
            handoff: String::new(),
            spans: Vec::new(),
        }
    }

    fn of(phase: &StoredPhase, checks: &Checks, timeline: &mut Timeline) -> Self {
        let checks = phase.attempts.iter().filter_map(|it| checks.0.get(&it.id));
        let attempts = phase.attempts.iter();
        let spans = phase.spans.iter();
        Self {
            checks: checks.flatten().cloned().collect(),
            attempts: attempts
                .map(|it| Attempt::new(&it.id, &it.label, &it.diff, timeline))
                .collect(),
            handoff: legible(&phase.handoff),
            spans: Vec::from_iter(spans.map(|it| (it.0.as_millisecond(), it.1.as_millisecond()))),
            ..Self::new(&Section::of_phase(&phase.report), phase.report.state)
        }
    }
}
