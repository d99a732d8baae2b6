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

const LONGEST_LINE: usize = 1_000;
/// A reviewer overlooks more in a longer part, however large its window.
const MOST_DIFF_TOKENS: usize = 40_000;

/// A change, in the form in which it is reviewed.
pub(crate) struct Diff {
    pub paths: Vec<String>,
    pub removed: Vec<String>,
    pub hints: Vec<Hint>,
    text: String,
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
        let mut text = String::new();
        let files = files.filter_map(|(change, texts)| {
            let path = &change.path;
            text += &match sources
                .get(&change.after)
                .filter(|_| change.before.is_none())
            {
                _ if change.after.is_none() => format!("{path} was removed\n"),
                Some(source) => format!("{path} holds what {source} held\n"),
                None if is_generated(path) => format!("{path} has changed (generated)\n"),
                None => coppice_workspace::file_diff(path, texts.clone()),
            };
            Some((&**path, texts?))
        });
        let hints = crate::hints::of(files);
        Self {
            paths: changes.iter().map(|it| it.path.clone()).collect(),
            removed: removed.map(|it| it.path.clone()).collect(),
            hints,
            text,
        }
    }

    /// The part that starts at a place, for a model with this window. The rest of the window is for
    /// what was asked, and for reading.
    pub fn part(&self, from: Option<&DiffPlace>, window: usize) -> Part {
        let diff = crate::hash(&self.text);
        let start = from.filter(|it| it.diff == diff).map_or(0, |it| it.line);
        let lines = Vec::from_iter(
            self.text
                .lines()
                .map(|it| &it[..it.floor_char_boundary(LONGEST_LINE)]),
        );
        let room = MOST_DIFF_TOKENS.min(window / 4);
        let with_ends = lines[start..].iter().map(|it| format!("{it}\n"));
        let mut end = lines
            .len()
            .min(start + tokens::leading(with_ends, room).max(1));
        let opens = |at: &usize, mark: &str| lines[*at].starts_with(mark);
        let opens_file = |at: &usize| opens(at, "--- a/");
        if end < lines.len() {
            // A part ends between two files, or else two hunks, if that leaves it half full.
            let mut later_half = (start + 1 + (end - start) / 2..=end).rev();
            let between_files = later_half.clone().find(opens_file);
            end = between_files
                .or(later_half.find(|at| opens(at, "@@")))
                .unwrap_or(end);
        }
        let mut text = String::new();
        if let Some(header) = (0..start).rfind(opens_file).filter(|_| !opens_file(&start)) {
            text = format!(
                "[it goes on from the last part, after this header: {}]\n",
                lines[header]
            );
        }
        Part {
            text: text + &lines[start..end].join("\n"),
            is_first: start == 0,
            rest: (end < lines.len()).then_some(DiffPlace { diff, line: end }),
        }
    }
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
        [] => "No check has passed on this work.".into(),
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
