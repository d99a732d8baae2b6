//! The result of an unattended run: as text, as JSON and as a CI job's summary.

mod account;
mod section;

use std::{io::Write, sync::Arc};

use coppice_runtime::{JobKind, Overview, PhaseReport, RunFolder};

pub use self::{
    account::{Account, Block},
    section::Section,
};
use crate::{exit::Exit, lines, terminal};

pub struct RunResult {
    pub exit: Exit,
    pub reason: String,
    pub overview: Arc<Overview>,
    /// What `agent resume` and `agent log` take.
    pub run: String,
    pub folder: RunFolder,
}

impl RunResult {
    /// The last event of `--json`.
    pub fn json(&self) -> serde_json::Value {
        let change = self.overview.change.as_ref().map(|change| {
            let files = change.files.iter().map(|it| {
                serde_json::json!({"path": it.path, "added": it.added, "removed": it.removed, "notes": it.notes})
            });
            serde_json::json!({"files": Vec::from_iter(files), "commits": change.commits})
        });
        serde_json::json!({
            "event": "finished",
            "exit": self.exit.0,
            "reason": self.reason,
            "phases": self.overview.phases,
            "gate": self.overview.gate,
            "review": self.overview.review,
            "tests": self.overview.tests,
            "change": change,
        "tracks": self.overview.tracks,
            "spend": self.overview.spend,
        })
    }

    /// `next_step` tells the reader how to go on, if the run has stopped short.
    pub fn account(&self, next_step: Option<String>) -> Account<'_> {
        Account {
            exit: Some(self.exit),
            reason: &self.reason,
            next_step,
            ..account_of(&self.overview)
        }
    }

    pub fn print(&self, json: bool) -> Exit {
        let account = self.account(None);
        let Overview { job, phases, .. } = &*self.overview;
        if json {
            terminal::print_json(&self.json());
        } else if job.is_none_or(|kind| matches!(kind, JobKind::Plan | JobKind::Tracks)) {
            terminal::print(&account.text());
        } else if let Some(task) = phases.last() {
            print_task(task, account);
        }
        self.print_ending()
    }

    pub fn print_ending(&self) -> Exit {
        terminal::report(
            terminal::DIM,
            &format!("run {}: {}", self.run, lines::spend(&self.overview.spend)),
        );
        if self.exit != Exit::DONE {
            terminal::report(terminal::RED, &format!("stopped: {}", self.reason));
            terminal::warn(&how_to_go_on(&self.run));
        }
        if self.exit == Exit::NEEDS_PERSON {
            terminal::warn("To give an answer as you do, add -p \"YOUR ANSWER\".");
        }
        // The summary and the reason are for people, so the exit code does not depend on them.
        if let Err(error) = self.save() {
            terminal::warn(&format!("The run's result was not saved: {error}"));
        }
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty())
        {
            let written = std::fs::File::options()
                .append(true)
                .create(true)
                .open(path)
                .and_then(|mut file| file.write_all(self.markdown().as_bytes()));
            written.unwrap_or_else(|error| {
                terminal::warn(&format!("GITHUB_STEP_SUMMARY was not written: {error}"))
            });
        }
        self.exit
    }

    pub fn save(&self) -> coppice_journal::Result<()> {
        let reason = Some(self.reason.clone());
        let noted = self.folder.change_meta(|meta| meta.reason = reason);
        self.folder.set_summary(&self.markdown()).and(noted)
    }

    fn markdown(&self) -> String {
        self.account(Some(how_to_go_on(&self.run))).markdown()
    }
}

pub fn how_to_go_on(run: &str) -> String {
    format!(
        "To go on: agent resume {}",
        shlex::try_quote(run).unwrap_or_default()
    )
}

fn account_of(overview: &Overview) -> Account<'_> {
    Account {
        phases: overview.phases.iter().chain(&overview.gate).collect(),
        review: overview.review.as_ref(),
        tests: overview.tests.as_ref(),
        change: overview.change.as_deref(),
        spend: Some(overview.spend),
        ..Account::default()
    }
}

/// A task's result is its answer and the files that changed. The rest goes to standard error.
fn print_task(task: &PhaseReport, account: Account) {
    task.summary
        .iter()
        .for_each(|answer| terminal::print(answer));
    let changes = section::changes(task);
    // The answer to a mere question stays alone on standard output, where a script may take it.
    if task.checks == 0 && task.changed.as_ref().is_some_and(Vec::is_empty) {
        changes.iter().for_each(|line| terminal::warn(line));
    } else {
        changes.iter().for_each(|line| terminal::print(line));
    }
    if let Some(review) = account.review {
        terminal::print(&Section::of_review(review).heading());
    }
    let mut blocks = Vec::from([account.for_a_person(), account.net_change()]);
    blocks[0].items.retain(|it| !changes.contains(it));
    for block in blocks.into_iter().chain(account.evidence()) {
        block.lines().for_each(|line| terminal::warn(&line));
    }
}

/// What `summary.md` holds until the run ends.
pub fn interim_summary(phases: &[PhaseReport]) -> String {
    let account = Account {
        phases: phases.iter().collect(),
        ..Account::default()
    };
    account.markdown()
}

/// The result of a plan that a conversation has run, or that of a review alone.
pub fn of_job(overview: &Overview, is_review: bool) -> String {
    let mut account = account_of(overview);
    if is_review {
        account.phases.clear();
        account.tests = None;
    }
    account.text()
}
