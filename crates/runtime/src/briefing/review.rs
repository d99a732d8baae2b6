//! What a reviewer is told: what was asked, the change and the checks. Nothing that the author said
//! is among it.

use std::collections::HashMap;

use coppice_context::{Message, Role, tokens};

use super::{Surroundings, runtime};
use crate::{
    Hint,
    changes::Texts,
    check_files::is_generated,
    handoff::listed,
    prompt,
    record::{Changed, DiffPlace, Subject},
    state::RunState,
};

/// A longer line is shown in pieces, so that it can span parts.
const LONGEST_LINE: usize = 1_000;
/// A reviewer overlooks more in a longer part, however large its window.
const MOST_DIFF_TOKENS: usize = 40_000;

/// A change, in the form in which it is reviewed.
pub(crate) struct Diff {
    pub paths: Vec<String>,
    pub removed: Vec<String>,
    pub hints: Vec<Hint>,
    /// The diff of each of `paths`.
    texts: Vec<String>,
}

/// As much of a diff as one reviewer gets.
pub(crate) struct Part {
    text: String,
    pub is_first: bool,
    /// Where the next one starts.
    pub rest: Option<DiffPlace>,
}

impl Diff {
    /// Files that were removed or only moved, and generated ones, get one line each.
    pub fn new<'a>(changes: &[Changed], files: impl Iterator<Item = (&'a Changed, Texts)>) -> Self {
        let removed = changes.iter().filter(|it| it.after.is_none());
        let sources = HashMap::<_, _>::from_iter(removed.clone().map(|it| (it.before, &it.path)));
        let mut diffs = Vec::new();
        let files = files.filter_map(|(change, texts)| {
            let path = &change.path;
            let source = sources
                .get(&change.after)
                .filter(|_| change.before.is_none());
            diffs.push(match (source, &texts) {
                _ if change.after.is_none() => format!("{path} was removed"),
                (Some(source), _) => format!("{path} holds what {source} held"),
                _ if is_generated(path) => format!("{path} has changed (generated)"),
                (_, None) => format!("{path} has changed (binary, large, hidden or a submodule)"),
                (_, Some((old, new))) => match coppice_workspace::diff(old, new) {
                    hunks if hunks.is_empty() => {
                        format!("{path} has changed, but in no line's text")
                    }
                    hunks => format!("--- a/{path}\n+++ b/{path}\n{hunks}"),
                },
            });
            Some((&**path, texts?))
        });
        let hints = crate::hints::of(files);
        Self {
            paths: changes.iter().map(|it| it.path.clone()).collect(),
            removed: removed.map(|it| it.path.clone()).collect(),
            hints,
            texts: diffs,
        }
    }

    /// The part that starts at a place, for a model with this window. The rest of the window is for
    /// what was asked, and for reading.
    pub fn part(&self, from: Option<&DiffPlace>, window: usize) -> Part {
        let files = self.paths.iter().zip(&self.texts);
        let lines = files.flat_map(|(path, text)| {
            let numbered = text.lines().flat_map(pieces).enumerate();
            numbered.map(move |(number, line)| ((path, number), line))
        });
        let is_behind =
            |place: &(&String, usize)| from.is_some_and(|it| *place < (&it.path, it.line));
        let (places, lines): (Vec<_>, Vec<_>) =
            lines.filter(|(place, _)| !is_behind(place)).unzip();
        let room = MOST_DIFF_TOKENS.min(window / 4);
        let mut end = lines.len().min(tokens::leading(lines.iter(), room).max(1));
        if end < lines.len() {
            // A part ends between two files, or else two hunks, if that leaves it half full.
            let mut later_half = (end / 2 + 1..=end).rev();
            let between_files = later_half.clone().find(|at| places[*at].1 == 0);
            let between_hunks = later_half.find(|at| lines[*at].starts_with("@@"));
            end = between_files.or(between_hunks).unwrap_or(end);
        }
        let opening = match places.first() {
            Some((path, 1..)) => format!("[the diff of {path} goes on from the last part]\n"),
            _ => String::new(),
        };
        Part {
            text: opening + &lines[..end].concat(),
            is_first: from.is_none(),
            rest: places.get(end).map(|&(path, line)| DiffPlace {
                path: path.clone(),
                line,
            }),
        }
    }
}

/// A line with its end. Each piece of a long one, but the first, starts with a backslash.
fn pieces(mut line: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    while pieces.is_empty() || !line.is_empty() {
        let (piece, rest) = line.split_at(line.floor_char_boundary(LONGEST_LINE));
        let mark = if pieces.is_empty() { "" } else { "\\" };
        pieces.push(format!("{mark}{piece}\n"));
        line = rest;
    }
    pieces
}

/// What was asked of the work, in the words of the plan and the user.
pub(crate) fn asked(run: &RunState, subject: Subject) -> String {
    let Some(job) = run.job.as_ref().filter(|_| subject != Subject::Checkout) else {
        let request = run.reviews.request.iter();
        return request.map(|it| it.asked.trim()).collect();
    };
    let mut parts = vec![job.plan.shared.trim().to_owned()];
    parts.extend(
        run.phases_of(subject)
            .map(|(_, it)| it.phase.body.trim().to_owned()),
    );
    parts.extend(
        job.messages
            .iter()
            .map(|it| format!("Later, the user said:\n{it}")),
    );
    let places = Vec::from_iter(run.phases_of(subject).map(|(place, _)| place));
    let others = job
        .plan
        .phases
        .iter()
        .enumerate()
        .filter(|(at, _)| !places.contains(at));
    let others = Vec::from_iter(others.map(|(_, it)| &it.title));
    if !others.is_empty() {
        parts.push(format!(
            "These phases are not under review, so their work may be missing: {}",
            listed(&others)
        ));
    }
    parts.join("\n\n").trim().into()
}

fn checks(run: &RunState, subject: Subject) -> String {
    let passed = match (subject, &run.job) {
        (Subject::Plan, _) => run.final_checks(),
        (Subject::Phase(_), Some(job)) => {
            let own = run.phases_of(subject).flat_map(|(_, it)| &it.phase.checks);
            own.chain(&job.verify).cloned().collect()
        }
        _ => Vec::new(),
    };
    let mut text = match &passed[..] {
        [] => "No check was run on this work.".into(),
        _ => format!("These have passed on this work:\n{}", passed.join("\n")),
    };
    if let Some(tests) = run.project_tests().filter(|it| !it.passed_before) {
        text += &format!("\n`{}` did not pass before the work began.", tests.command);
    }
    text
}

impl Surroundings {
    /// What follows the system prompt for a reviewer.
    pub fn for_review(
        &self,
        run: &RunState,
        subject: Subject,
        asked: &str,
        diff: &Diff,
        part: &Part,
    ) -> Vec<Message> {
        let progress = run.reviews.progress(subject);
        let mut sections = vec![format!("# Checks\n\n{}", checks(run, subject))];
        let mut add_list = |heading: &str, items: Vec<String>| {
            if !items.is_empty() {
                sections.push(format!("# {heading}\n\n- {}", items.join("\n- ")));
            }
        };
        add_list(
            "Lines that a pattern has picked out, which may be harmless",
            Hint::listed(&diff.hints),
        );
        let is_last = part.rest.is_none();
        if is_last {
            add_list(
                "An earlier review found these. Report again any that still holds",
                progress.earlier,
            );
        }
        let answered = progress.review.requirements.into_iter();
        add_list(
            "Others have answered for these requirements",
            answered.map(|it| it.requirement).collect(),
        );
        if !(part.is_first && is_last) {
            let duty = if is_last {
                "Yours is the last part, so answer for every requirement that others have not."
            } else {
                "Answer only for the requirements that this part is about."
            };
            sections.push(format!(
                "{} {duty} The changed files: {}",
                prompt!("review-part"),
                listed(&diff.paths)
            ));
        }
        let shown = Some(&*part.text).filter(|it| !it.is_empty());
        sections.push(format!(
            "# The change\n\n{}",
            shown.unwrap_or("No change to any file was seen.")
        ));
        let asked = match asked {
            "" => "Nobody has said what the change is for. Review it for faults alone.".into(),
            _ => format!("# What was asked\n\n{asked}"),
        };
        vec![
            self.note(true),
            Message::pinned(Role::User, asked),
            runtime(sections.join("\n\n")),
        ]
    }
}
