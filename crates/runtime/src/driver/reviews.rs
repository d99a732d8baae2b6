//! Starts reviewers, and holds their findings to places that exist.

use std::{io, path::Path};

use coppice_context::{ResultId, cut};
use coppice_tools::{Directive, Finding, Output};
use coppice_workspace::{
    Git, Source, Workspace, text,
    tree::{Digest, TreePath, TreeStore},
};

use super::{RunDriver, Services, worktrees::blocking};
use crate::{
    Ending, Error, Result, ReviewRequest, Share,
    briefing::review::{self, Diff},
    changes, lock,
    record::{Changed, Inheritance, Purpose, ReviewOrder, RunRecord, Subject},
    state::RunAction,
    tracker::content,
};

impl Services {
    /// Cuts a plan that is too long for the window. The whole of it can be recalled.
    pub(super) fn fit_plan(
        &self,
        whole: String,
        window: usize,
        inherited: &mut Inheritance,
    ) -> Result<String> {
        let id = ResultId(inherited.results.ahead(0));
        let shown = cut(&whole, window / 4, id).into_owned();
        if shown != whole {
            let whole = self.workspace.secrets.mask(whole, Source::Words);
            self.folder.set_output(id, whole.borrowed())?;
            inherited.results.pass(id.0);
        }
        Ok(shown)
    }
}

impl RunDriver {
    /// The review that a person has asked for, if that is the last thing that the run did.
    pub fn requested_review(&self) -> Option<ReviewRequest> {
        self.log.state.reviews.request.clone()
    }

    /// Runs the review that a person asks for, or goes on with it.
    pub(super) async fn review(&mut self, request: ReviewRequest) -> Result<Ending> {
        let state = &self.log.state;
        let was_cut_off = !self.is_chat
            && state.reviews.request.is_some()
            && matches!(state.next(), RunAction::Drive(_) | RunAction::Review(_));
        if !was_cut_off {
            let request = request.resolved(&self.services.workspace).await?;
            self.log.record(RunRecord::Review(request))?;
        }
        self.run_in_time(&Share::All).await
    }

    pub(super) async fn start_review(&mut self, subject: Subject) -> Result<()> {
        let diff = self.diff_under_review(subject).await?;
        let place = self.services.surroundings().await;
        self.note_beginning(&place).await?;
        let (state, services) = (&self.log.state, self.services.clone());
        let window = lock(&services.models).for_reviews().settings.policy.window;
        let part = diff.part(state.reviews.progress(subject).rest.as_ref(), window);

        let mut inherited = self.inheritance();
        let asked = services.fit_plan(review::asked(state, subject), window, &mut inherited)?;
        let briefing = place.for_review(state, subject, &asked, &diff, &part);
        let mut title = match subject {
            Subject::Phase(id) => format!("Review of {}", state.title_of(id)),
            Subject::Plan | Subject::Checkout => "Review".into(),
        };
        if !part.is_first {
            title += " (a further part)";
        }
        let order = ReviewOrder {
            subject,
            number: state.reviews.started + 1,
            title,
            rest: part.rest,
            removed: diff.removed,
        };
        let opening = services.opening(Purpose::Review(order), &place, briefing, inherited);
        self.start(&services, opening).await
    }

    /// From the files as they were before the work to the files as they are now.
    async fn diff_under_review(&mut self, subject: Subject) -> Result<Diff> {
        let state = &self.log.state;
        let work = state.work_under_review(subject);
        let (commit, asks_git) = match &state.reviews.request {
            Some(request) => (request.base.clone(), true),
            None => {
                let commit = self.services.folder.meta()?.commit;
                let asks_git = work.is_incomplete && commit.is_some();
                (commit, asks_git)
            }
        };
        let workspace = self.services.workspace.clone();
        let mut files = Vec::from_iter(work.changed.into_values().map(|it| (it.path, it.before)));
        if asks_git {
            let listed = Git(&workspace).changed_since(commit.as_deref()).await;
            let listed = listed.map_err(Error::git)?.into_iter();
            files = listed
                .map(|(path, existed)| (path, existed.then(Digest::default)))
                .collect();
        }
        let recorder = self.services.tracker.lock().await.recorder.clone();
        let compare = move || {
            let store = &recorder.snapshots.store;
            let _in_use = store.open()?;
            let changes = files
                .into_iter()
                .map(|(path, before)| until_now(store, commit.as_deref(), path, before));
            let mut changes = changes.collect::<io::Result<Vec<_>>>()?;
            changes.retain(|it| it.before != it.after || it.after == Some(Digest::default()));
            Ok(Diff::new(
                &changes,
                changes::with_texts(&changes, store, &workspace),
            ))
        };
        blocking("the change to review", compare).await
    }
}

fn until_now(
    store: &TreeStore,
    commit: Option<&str>,
    path: String,
    before: Option<Digest>,
) -> io::Result<Changed> {
    let name = TreePath::parse(&path);
    let before = store.change_of(name.clone(), [before, None]).before;
    let now = store.current(&name)?;
    Ok(Changed {
        before: before.map(|node| store.or_at_commit(node, commit, &name).digest),
        // A submodule has no content of its own.
        after: now.map(|node| content(Some(node)).unwrap_or_default()),
        path,
        is_shared: false,
    })
}

/// Drops the findings of a report whose place does not exist, and tells the reviewer. The others
/// get their paths from the git root.
pub(super) fn check_places(output: &mut Output, order: &ReviewOrder, workspace: &Workspace) {
    let Some(Directive::Review(review)) = &mut output.directive else {
        return;
    };
    for mut finding in std::mem::take(&mut review.findings) {
        // Models write 0 for a whole file.
        finding.line = finding.line.max(1);
        match place_of(&finding, order, workspace) {
            Some(path) => review.findings.push(Finding { path, ..finding }),
            None => review.dropped.push(finding),
        }
    }
    if !review.dropped.is_empty() {
        let places = review
            .dropped
            .iter()
            .map(|it| format!("{}:{}", it.path, it.line));
        output.info.failed = true;
        output.text = format!(
            "These places do not exist, so their findings were dropped: {}. The rest is saved. Report them again at a line that exists, or as unmet requirements.",
            Vec::from_iter(places).join(", ")
        );
    }
}

fn place_of(finding: &Finding, order: &ReviewOrder, workspace: &Workspace) -> Option<String> {
    // The tools name files from the working folder, and the diff from the git root.
    let from_root = workspace.root.join(&finding.path).display().to_string();
    let paths = [&finding.path, &from_root].map(|it| workspace.readable(it).ok());
    let has_line = |path: &Path| {
        let lines = text::read_bytes(path, text::LARGEST_FILE)
            .map(|it| text::decode(&it).text.lines().count());
        lines.is_ok_and(|lines| (1..=lines.max(1)).contains(&finding.line))
    };
    paths.into_iter().flatten().find_map(|path| {
        let name = TreePath::new(path.strip_prefix(&workspace.root).ok()?).to_string();
        (has_line(&path) || order.removed.contains(&name)).then_some(name)
    })
}
