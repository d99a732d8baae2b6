//! The messages that a conversation opens with. What many conversations share comes first, so that it stays cached.

use coppice_context::{Message, Role};
use coppice_plan::Assignment;
use coppice_workspace::git::GitStatus;

use crate::{Job, JobKind, Purpose, State, handoff, prompt};

const SUMMARIES_SHOWN: usize = 5;
const SUMMARY_TOKENS: usize = 250;
const HANDOFF_TOKENS: usize = 1_600;

/// What the runtime has found out about the place.
pub(crate) struct Surroundings {
    /// Each file's name and text.
    pub instructions: Vec<(String, String)>,
    pub skills: Vec<(String, String)>,
    pub git: Option<GitStatus>,
    /// The working folder, from the git root.
    pub subfolder: String,
    pub sandbox: Option<&'static str>,
    pub protected: Vec<String>,
    pub virtual_environment: Option<std::path::PathBuf>,
}

pub(crate) fn instructions(name: &str, text: &str) -> String {
    format!("# Instructions from {name}\n\n{}", text.trim())
}

impl Surroundings {
    pub fn system(&self, role: Option<&str>) -> Message {
        self.system_from(prompt!("system"), role)
    }

    pub fn system_from(&self, opening: &str, role: Option<&str>) -> Message {
        let mut parts: Vec<String> = [opening].into_iter().chain(role).map(Into::into).collect();
        if !self.skills.is_empty() {
            let skills: Vec<String> = self.skills.iter().map(|(name, about)| format!("- {name}: {about}")).collect();
            parts.push(format!("# Skills\n\n{}", skills.join("\n")));
        }
        parts.extend(self.instructions.iter().map(|(name, text)| instructions(name, text)));
        Message::pinned(Role::System, parts.join("\n\n"))
    }

    fn note(&self) -> Message {
        let mut facts = vec![format!("OS: {}", std::env::consts::OS)];
        facts.extend(self.sandbox.map(Into::into));
        if !self.protected.is_empty() {
            facts.push(format!("You cannot change: {}", self.protected.join(", ")));
        }
        if !self.subfolder.is_empty() {
            facts.push(format!("Working folder: {}, from the git root", self.subfolder));
        }
        if let Some(path) = &self.virtual_environment {
            facts.push(format!("Python has a virtual environment: run {}/bin/python", path.display()));
        }
        match &self.git {
            None => facts.push("Not a git repository".into()),
            Some(git) if git.changed.is_empty() => {
                facts.push(format!("Branch: {}, no uncommitted changes", git.branch))
            }
            Some(git) => {
                facts.push(format!("Branch: {}. Uncommitted changes: {}", git.branch, handoff::listed(&git.changed)))
            }
        }
        // In brackets, small models open every reply with a copy of it.
        Message::pinned(Role::Runtime, format!("About this machine and project: {}.", facts.join(". ")))
    }
}

impl State {
    /// What the system prompt says about this kind of conversation.
    pub(crate) fn role(&self, purpose: &Purpose) -> Option<&'static str> {
        Some(match (purpose, self.job.as_ref().map(|job| job.kind)) {
            (Purpose::Chat { .. }, _) => return None,
            (Purpose::Exploration { .. }, _) => prompt!("explore"),
            (Purpose::Phase(_), Some(JobKind::Draft)) => prompt!("draft"),
            (Purpose::Phase(work), Some(JobKind::Task)) if !work.label.contains('.') => prompt!("task"),
            (Purpose::Phase(_), _) => prompt!("phase"),
        })
    }

    /// `task` is what an exploration is asked to do.
    pub(crate) fn opening(&self, purpose: &Purpose, place: &Surroundings, task: Option<&str>) -> Vec<Message> {
        match (purpose, &self.job) {
            (Purpose::Phase(work), Some(job)) => self.phase_opening(purpose, work, job, place),
            (Purpose::Exploration { .. }, _) => {
                vec![
                    place.system(self.role(purpose)),
                    place.note(),
                    Message::pinned(Role::User, task.unwrap_or_default()),
                ]
            }
            _ => {
                let earlier = Purpose::Chat { number: self.chats }.handoff_name();
                let handoff = self.handoff(&earlier).map(|text| format!("{}\n\n{text}", prompt!("handed-over")));
                [place.system(None), place.note()]
                    .into_iter()
                    .chain(handoff.map(|text| Message::pinned(Role::Runtime, text)))
                    .collect()
            }
        }
    }

    fn phase_opening(&self, purpose: &Purpose, work: &Assignment, job: &Job, place: &Surroundings) -> Vec<Message> {
        let is_part = work.label.contains('.');
        let mut messages = vec![place.system(self.role(purpose))];
        let mut add = |text: String| messages.push(Message::pinned(Role::Runtime, text));
        if !job.plan.shared.trim().is_empty() {
            add(format!("# The plan's text for every phase\n\n{}", job.plan.shared.trim()));
        }
        add(place.note().text);
        if let Some(((previous, _), earlier)) = self.closed.split_last() {
            let summaries =
                earlier[earlier.len().saturating_sub(SUMMARIES_SHOWN - 1)..].iter().map(|(purpose, outcome)| {
                    let summary = handoff::leading(&outcome.summary, SUMMARY_TOKENS).trim_end();
                    format!("## {}: {} ({})\n{summary}\n", purpose.title(), outcome.status, purpose.handoff_name())
                });
            let summaries: String = summaries.collect();
            if !summaries.is_empty() {
                add(format!("{}\n\n{summaries}", prompt!("earlier-work")));
            }
            // After a person's revision, the last subagent need not have been this phase's.
            let mut names = vec![previous.handoff_name(), purpose.handoff_name()];
            names.dedup();
            for (name, text) in names.iter().filter_map(|name| Some((name, self.handoff(name)?))) {
                add(format!("[{name}]\n{}", handoff::capped(name, text, HANDOFF_TOKENS)));
            }
        }
        let mut task = match (job.plan.phases.len(), job.plan.phases.get(work.phase)) {
            (_, Some(whole)) if is_part => {
                format!(
                    "This phase was split:\n\n{}\n\n# Your part of it: {}\n\n{}",
                    whole.body.trim(),
                    work.title,
                    work.body.trim()
                )
            }
            (1, _) => work.body.trim().into(),
            (count, _) => format!("# Your phase ({} of {count})\n\n{}", work.phase + 1, work.body.trim()),
        };
        if work.attempt > 0 {
            task.extend(["\n\n", prompt!("resumed")]);
        }
        let checks = self.checks(purpose);
        if !checks.is_empty() {
            task += &format!("\n\nWhen you report DONE, these are run and must pass:\n{}", checks.join("\n"));
        }
        if job.commit {
            task += "\n\nYour changes are committed for you when the phase is done.";
        }
        messages.push(Message::pinned(Role::User, task));
        messages
    }
}
