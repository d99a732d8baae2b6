//! The bot's last job: pushes the work, and tells people of it. It may run twice.

use std::path::Path;

use coppice_journal::read_json;

use super::{
    Action, BRANCHES, HOW_TO_GO_ON, Request, WorkResult,
    branch::{Branch, Leftover, Pushed},
    comment::{Threads, WorkSoFar, shortened},
};
use crate::{
    ci::forge::{Forge, NewPull, Pull},
    exit::{Exit, refuse},
    markdown,
};

/// People may edit a pull request's description outside these marks.
const START: &str = "<!-- coppice: start -->";
const END: &str = "<!-- coppice: end -->";
/// GitHub takes 256 characters, and some words gain backticks.
const LONGEST_TITLE: usize = 120;

pub fn publish(forge: &dyn Forge, output: &Path) -> anyhow::Result<Exit> {
    let Some(request) = Request::read(output)? else {
        return refuse(format!(
            "{} holds no request from `agent ci prepare`",
            output.display()
        ));
    };
    let mut threads = Threads::read(forge, &request.threads)?;
    threads.memory.busy.take_if(|it| *it == forge.run_id());
    let footer = format!(
        "\n[The CI run]({}) keeps the log, from which anyone can replay this work without a key.\n",
        forge.job_address()
    );
    let Some(result) = read_json::<WorkResult>(&output.join(WorkResult::FILE))? else {
        let address = forge.job_address();
        threads.say(&format!(
            "[The CI run]({address}) ended before Coppice had a result. {HOW_TO_GO_ON}"
        ))?;
        return Ok(Exit::FAILED);
    };
    let mut work = Publication {
        forge,
        request: &request,
        result: &result,
        threads: &mut threads,
        notes: result.notes.iter().map(|it| markdown::item(it)).collect(),
        is_described: false,
    };
    let outcome = match &request.action {
        _ if result.exit.is_none() => Ok(()),
        Action::Review { .. } => work.publish_review(),
        Action::Start { .. } | Action::Resume { .. } => work.publish_branch(output, &footer),
    };
    if let Err(error) = &outcome {
        work.notes += &markdown::item(&format!("The work could not be published: {error:#}"));
    }
    if work.threads.memory.has_waiting {
        work.notes += "- More was asked during this run. `/coppice` takes that up.\n";
    }
    let text = if work.is_described {
        &result.reply
    } else {
        &result.account
    };
    let text = format!("{}\n{text}{footer}", work.notes);
    threads.say(text.trim_start())?;
    outcome.map(|()| Exit::DONE)
}

struct Publication<'a, 'b> {
    forge: &'a dyn Forge,
    request: &'a Request,
    result: &'a WorkResult,
    threads: &'a mut Threads<'b>,
    /// A Markdown list of what only this job knows. The comment starts with it.
    notes: String,
    /// Whether the pull request's description has the whole result.
    is_described: bool,
}

impl Publication<'_, '_> {
    fn mark_as_answered(&mut self) {
        let answered = &mut self.threads.memory.answered;
        answered.retain(|id| !self.request.orders.contains(id));
        answered.extend(self.request.orders.iter().cloned());
    }

    fn publish_review(&mut self) -> anyhow::Result<()> {
        let Request {
            threads, commit, ..
        } = self.request;
        for number in threads {
            self.forge
                .post_findings(*number, commit, &self.result.findings)?;
        }
        self.mark_as_answered();
        Ok(())
    }

    fn publish_branch(&mut self, output: &Path, footer: &str) -> anyhow::Result<()> {
        let branch = &self.request.branch;
        let pull = self.forge.pull_of(branch)?.filter(|it| it.is_open);
        anyhow::ensure!(
            pull.is_some() || branch.starts_with(BRANCHES),
            "the pull request has been closed"
        );
        let mut is_ready = self.result.exit == Some(Exit::DONE.0);
        let leftover = match (is_ready, &self.request.threads[..]) {
            (true, _) => Leftover::Drop,
            // Without a pull request, there would be no place to say why it stopped.
            (false, []) => Leftover::CommitEvenIfEmpty,
            (false, _) => Leftover::Commit,
        };
        let commit = match Branch::of(self.request)?.push(output, leftover)? {
            Pushed::Nothing => None,
            Pushed::Whole(commit) => Some(commit),
            Pushed::Merged(commit) => {
                is_ready = false;
                self.notes += &markdown::item(
                    "The branch moved during the run, and the work is merged with it. No check has run on that merge, so this is a draft. `/coppice` runs them.",
                );
                Some(commit)
            }
            Pushed::Aside(aside) => {
                self.notes += &markdown::item(&format!(
                    "The branch moved during the run, and the work below does not fit it. It is on the branch `{aside}` instead. `/coppice` does it again."
                ));
                return Ok(());
            }
        };
        self.mark_as_answered();
        let earlier = self
            .threads
            .memory
            .work
            .take()
            .filter(|it| it.branch == *branch);
        let has_drafted = earlier.as_ref().is_some_and(|it| it.has_drafted);
        let earlier = earlier.filter(|it| it.has_commits);
        let has_commits = commit.is_some() || earlier.is_some();
        self.threads.memory.work = Some(WorkSoFar {
            branch: branch.clone(),
            commit: commit.unwrap_or(self.request.commit.clone()),
            start: earlier.map_or(self.request.commit.clone(), |it| it.start),
            job: self.result.job.clone(),
            has_commits,
            has_drafted: !is_ready && (has_drafted || pull.as_ref().is_none_or(|it| !it.is_draft)),
        });
        let description = format!("{START}\n{}{footer}{END}", shortened(&self.result.account));
        let pull = match pull {
            Some(pull) => self.update(pull, &description, is_ready, has_drafted)?,
            None if has_commits => self.open(&description, is_ready)?,
            None => return Ok(()),
        };
        if self.request.issue.is_some() {
            self.notes += &format!("- The work is in {}.\n", pull.address);
        }
        // The memory needs a comment to be kept in.
        match pull.thread.filter(|_| self.threads.numbers().is_empty()) {
            Some(thread) => {
                let memory = self.threads.memory.clone();
                self.threads.add(thread)?;
                self.threads.memory = memory;
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn open(&mut self, description: &str, is_ready: bool) -> anyhow::Result<Pull> {
        let Request {
            title,
            issue,
            branch,
            base,
            ..
        } = self.request;
        let closing = issue.map(|number| format!("Closes #{number}\n\n"));
        let pull = self.forge.open_pull(&NewPull {
            title: &markdown::line(&title[..title.floor_char_boundary(LONGEST_TITLE)]),
            description: &(closing.unwrap_or_default() + description),
            branch,
            base,
            is_draft: !is_ready,
        })?;
        self.is_described = true;
        Ok(pull)
    }

    fn update(
        &mut self,
        pull: Pull,
        description: &str,
        is_ready: bool,
        has_drafted: bool,
    ) -> anyhow::Result<Pull> {
        let around = pull
            .description
            .split_once(START)
            .and_then(|(before, rest)| Some((before, rest.rsplit_once(END)?.1)));
        if let Some((before, after)) = around {
            self.forge
                .describe(&pull, &format!("{before}{description}{after}"))?;
            self.is_described = true;
        }
        // A draft that a person has made stays one.
        if pull.is_draft == is_ready && (!is_ready || has_drafted) {
            self.forge.set_draft(&pull, !is_ready)?;
        }
        Ok(pull)
    }
}
