//! The messages that a conversation opens with. What many conversations share comes first, so that
//! it stays cached.

pub(crate) mod review;
pub(crate) mod tracks;

use std::{collections::HashSet, ops::RangeInclusive, path::PathBuf, sync::LazyLock};

use coppice_context::{Message, Policy, Role};
use coppice_sandbox::{Level, Network};
use coppice_tools::Effects;
use coppice_workspace::{GitStatus, instructions::Persona};

use crate::{
    Job, JobKind, handoff, prompt,
    record::{Adviser, PhaseOrder, Purpose},
    state::RunState,
};

/// How the user's conversation shows that they ran a plan. Its file follows.
pub(crate) const RUN_THE_PLAN: &str = "Run the plan ";
/// How the user's conversation shows that they ran a plan that the model wrote in its reply.
pub(crate) const RUN_THE_DRAFT: &str = "Run the plan that you wrote.";

const TITLES_SHOWN: usize = 20;

const HANDOFFS_SHOWN: usize = 4;
/// The summaries of earlier phases share this much, and each has a least and a most.
const SUMMARIES_TOKENS: usize = 2_000;
const SUMMARY_TOKENS: RangeInclusive<usize> = 60..=270;
/// What the line above a summary takes of its share.
const HEADING_TOKENS: usize = 20;
const HANDOFF_TOKENS: usize = 1_600;

/// What the runtime has found out about the place.
pub(crate) struct Surroundings {
    /// Each file's name and text.
    pub instructions: Vec<(String, String)>,
    /// Each MCP server's name and instructions.
    pub server_instructions: Vec<(String, String)>,
    /// Each skill's name and description.
    pub skills: Vec<(String, String)>,
    /// The name and description of each kind of subagent.
    pub personas: Vec<(String, String)>,
    pub is_repository: bool,
    /// A repository has none if git fails in it.
    pub git: Option<GitStatus>,
    /// The working folder, from the git root.
    pub subfolder: String,
    pub sandbox: Level,
    pub network: Network,
    pub protected: Vec<String>,
    pub masked: Vec<String>,
    pub virtual_environment: Option<PathBuf>,
}

pub(crate) fn instructions(name: &str, text: &str) -> String {
    format!("# Instructions from {name}\n\n{}", text.trim())
}

/// The user's messages in the run's earlier conversations, if there are any.
pub(crate) fn user_words(said: &[Message], policy: &Policy) -> Option<Message> {
    // A phase would take that for an order to do the others too.
    let is_order = |text: &str| {
        text == RUN_THE_DRAFT || (text.starts_with(RUN_THE_PLAN) && text.ends_with(".md."))
    };
    let said: Vec<Message> = said
        .iter()
        .filter(|it| !is_order(&it.text))
        .cloned()
        .collect();
    let quote = |text: String| format!("\n\n<message>\n{text}\n</message>");
    let quoted: String = policy.fit_messages(&said).into_iter().map(quote).collect();
    (!quoted.is_empty()).then(|| runtime(format!("{}{quoted}", prompt!("user-said"))))
}

/// What the model is told when plan mode begins, or ends.
pub(crate) fn planning(is_on: bool) -> Message {
    runtime(if is_on {
        format!("{}\n\n{}", prompt!("plan-mode"), prompt!("plan-form"))
    } else {
        prompt!("plan-mode-over").into()
    })
}

/// What the system prompt says about this kind of conversation.
pub(crate) fn role(purpose: &Purpose) -> Option<&'static str> {
    static DRAFT: LazyLock<String> =
        LazyLock::new(|| format!("{} {}", prompt!("draft"), prompt!("plan-form")));
    match purpose {
        Purpose::Chat { .. } => None,
        Purpose::Task { .. } => Some(prompt!("explore")),
        Purpose::Review(_) => Some(prompt!("review")),
        Purpose::Advice {
            adviser: Adviser::Advocate,
            ..
        } => Some(prompt!("advocate")),
        Purpose::Advice {
            adviser: Adviser::Critic,
            ..
        } => Some(prompt!("critic")),
        Purpose::Phase(order) if order.kind == JobKind::Draft => Some(&DRAFT),
        Purpose::Phase(_) if purpose.is_whole_task() => Some(prompt!("task")),
        Purpose::Phase(_) => Some(prompt!("phase")),
    }
}

impl Surroundings {
    pub fn system(&self, purpose: &Purpose) -> Message {
        let mut system = self.system_from(prompt!("system"), role(purpose));
        if purpose.allows(Effects::Delegates)
            && let Some(agents) = listing("Agents for `task`, which only read", &self.personas)
        {
            system.text.extend(["\n\n", &agents]);
        }
        // A subagent that only reads has none of their tools.
        for (name, text) in self
            .server_instructions
            .iter()
            .filter(|_| !purpose.only_reads())
        {
            system.text += "\n\n";
            system.text +=
                &instructions(&format!("the MCP server `{name}`, about its tools"), text);
        }
        system
    }

    pub fn system_from(&self, opening: &str, role: Option<&str>) -> Message {
        let mut parts: Vec<String> = [opening].into_iter().chain(role).map(Into::into).collect();
        parts.extend(listing("Skills", &self.skills));
        parts.extend(
            self.instructions
                .iter()
                .map(|(name, text)| instructions(name, text)),
        );
        Message::pinned(Role::System, parts.join("\n\n"))
    }

    /// `only_reads` is for a subagent whose commands are confined whatever the run's sandbox is.
    fn note(&self, only_reads: bool) -> Message {
        let mut facts = vec![format!("OS: {}", std::env::consts::OS)];
        let network = match self.network.exceptions() {
            _ if self.network.is_open => String::new(),
            allowed if allowed.is_empty() => "no network, and ".into(),
            allowed => format!("no network but {}, and ", allowed.join(", ")),
        };
        facts.extend(match self.sandbox {
            _ if only_reads => Some(
                "Sandbox: no network, and nothing that you write in the workspace lasts".into(),
            ),
            Level::Off => None,
            Level::ReadOnly => Some("Sandbox: you can write only in $TMPDIR".into()),
            // This must stay true in plan mode, which can begin at any time.
            Level::Workspace => Some(format!(
                "Sandbox: {network}you cannot write outside the workspace and $TMPDIR"
            )),
        });
        if !self.protected.is_empty() {
            facts.push(format!("You cannot change: {}", self.protected.join(", ")));
        }
        if !self.masked.is_empty() {
            facts.push(format!("Commands cannot read: {}", self.masked.join(", ")));
        }
        if !self.subfolder.is_empty() {
            facts.push(format!(
                "Working folder: {}, from the git root",
                self.subfolder
            ));
        }
        if let Some(path) = &self.virtual_environment {
            facts.push(format!(
                "Python has a virtual environment: run {}/bin/python",
                path.display()
            ));
        }
        facts.push(match &self.git {
            None if self.is_repository => "`git status` fails here".into(),
            None => "Not a git repository".into(),
            Some(git) if git.changed.is_empty() => {
                format!("Branch: {}, no uncommitted changes", git.branch)
            }
            Some(git) => format!(
                "Branch: {}. Uncommitted changes: {}",
                git.branch,
                handoff::listed(&git.changed)
            ),
        });
        // In brackets, small models open every reply with a copy of it.
        runtime(format!(
            "About this machine and project: {}.",
            facts.join(". ")
        ))
    }

    /// What follows the system prompt for a `task` subagent.
    pub fn for_task(&self, question: &str, persona: Option<&Persona>) -> Vec<Message> {
        let role = persona.map(|it| runtime(format!("# Your role\n\n{}", it.instructions)));
        let rest = [self.note(true), Message::pinned(Role::User, question)];
        role.into_iter().chain(rest).collect()
    }

    /// What follows the system prompt in the user's next conversation.
    pub fn for_chat(&self, run: &RunState) -> Vec<Message> {
        let mut messages = vec![self.note(false)];
        if let Some(job) = run.job.as_ref().filter(|_| run.chats == 0) {
            let order = match &job.plan.phases[..] {
                [only] => &only.body,
                _ => &job.plan.shared,
            };
            let order = handoff::leading(order, HANDOFF_TOKENS).trim();
            messages.push(runtime(format!("{}\n\n{order}", prompt!("taken-over"))));
        }
        if let Some(text) = run
            .handoffs
            .get(&Purpose::Chat { number: run.chats }.handoff_name())
        {
            messages.push(runtime(format!("{}\n\n{text}", prompt!("handed-over"))));
        }
        messages
    }

    /// What follows the system prompt for a phase's subagent. `subjects` are those of the latest
    /// commits, and `changed` is the diff that failed tries have left.
    pub fn for_phase(
        &self,
        run: &RunState,
        job: &Job,
        order: &PhaseOrder,
        subjects: &str,
        changed: &str,
    ) -> Vec<Message> {
        let mut messages = Vec::new();
        let shared = job.plan.shared.trim();
        if !shared.is_empty() {
            messages.push(runtime(format!(
                "# The plan's text for every phase\n\n{shared}"
            )));
        }
        let purpose = Purpose::Phase(order.clone());
        messages.push(self.note(purpose.only_reads()));
        messages.extend(earlier_work(run, &purpose));
        if !changed.is_empty() {
            let shown = handoff::leading(changed, HANDOFF_TOKENS);
            let rest = if shown.len() < changed.len() {
                "[and more]"
            } else {
                ""
            };
            messages.push(runtime(format!(
                "# What has been changed so far\n\n{shown}{rest}"
            )));
        }
        messages.push(Message::pinned(
            Role::User,
            assignment(job, order, subjects),
        ));
        messages
    }
}

fn listing(heading: &str, entries: &[(String, String)]) -> Option<String> {
    let lines = entries
        .iter()
        .map(|(name, about)| format!("\n- {name}: {about}"));
    (!entries.is_empty()).then(|| format!("# {heading}\n{}", String::from_iter(lines)))
}

fn runtime(text: String) -> Message {
    Message::pinned(Role::Runtime, text)
}

/// The handoffs that it builds on, and the latest summary of each other phase or part.
fn earlier_work(run: &RunState, purpose: &Purpose) -> Vec<Message> {
    let Some((previous, _)) = run.ended.last() else {
        return Vec::new();
    };
    // After a person's revision, the last subagent need not have been this phase's.
    let needed = purpose
        .phase()
        .and_then(|order| run.handoffs_for(&order.assignment));
    let mut names = needed.unwrap_or_else(|| vec![previous.handoff_name()]);
    let mut seen = HashSet::from([purpose.handoff_name()]);
    names.reverse();
    names.retain(|name| seen.insert(name.clone()));
    names.truncate(HANDOFFS_SHOWN);
    names.reverse();
    names.push(purpose.handoff_name());

    let mut messages = Vec::from_iter(summaries(run, &names));
    let handoffs = names
        .iter()
        .filter_map(|name| Some(shown_handoff(name, run.handoffs.get(name)?)));
    messages.extend(handoffs.map(runtime));
    messages
}

fn shown_handoff(name: &str, text: &str) -> String {
    format!("[{name}]\n{}", handoff::capped(name, text, HANDOFF_TOKENS))
}

/// What a phase is told as it begins, of those that it has waited for. Each handoff comes with its name.
pub(crate) fn of_leaders(handoffs: &[(String, String)]) -> Option<Message> {
    let last = &handoffs[handoffs.len().saturating_sub(HANDOFFS_SHOWN)..];
    let texts = Vec::from_iter(last.iter().map(|(name, text)| shown_handoff(name, text)));
    (!texts.is_empty())
        .then(|| runtime(format!("{}\n\n{}", prompt!("leaders"), texts.join("\n\n"))))
}

/// It leaves out those whose handoffs are `shown`. The oldest go too, if there is no room for all.
fn summaries(run: &RunState, shown: &[String]) -> Option<Message> {
    let mut seen = HashSet::<_>::from_iter(shown.iter().cloned());
    let latest = run.ended.iter().rev();
    let latest = latest.filter(|(purpose, _)| seen.insert(purpose.handoff_name()));
    let latest = Vec::from_iter(latest.take(SUMMARIES_TOKENS / SUMMARY_TOKENS.start()));
    let room = SUMMARIES_TOKENS
        .checked_div(latest.len())?
        .min(*SUMMARY_TOKENS.end());
    let mut text = format!("{}\n\n", prompt!("earlier-work"));
    for (purpose, outcome) in latest.into_iter().rev() {
        let summary = handoff::leading(&outcome.summary, room - HEADING_TOKENS).trim_end();
        text += &format!(
            "## {}: {} ({})\n{summary}\n",
            purpose.title(),
            outcome.status,
            purpose.handoff_name()
        );
    }
    Some(runtime(text))
}

fn assignment(job: &Job, order: &PhaseOrder, subjects: &str) -> String {
    let work = &order.assignment;
    let body = work.body.trim();
    let mut text = match (job.plan.phases.len(), job.plan.phases.get(work.phase)) {
        (_, Some(whole)) if order.is_part() => {
            let whole = whole.body.trim();
            format!(
                "This phase was split:\n\n{whole}\n\n# Your part of it: {}\n\n{body}",
                work.title
            )
        }
        (1, _) | (_, None) => body.into(),
        (count, _) => format!("# Your phase ({} of {count})\n\n{body}", work.phase + 1),
    };
    let later = job
        .plan
        .phases
        .iter()
        .skip(work.phase + 1)
        .filter(|it| !it.done);
    let later = Vec::from_iter(later.take(TITLES_SHOWN).map(|it| &*it.title));
    if !later.is_empty() {
        text += &format!(
            "\n\nOthers will do these, so leave them: {}",
            later.join("; ")
        );
    }
    if order.tries.failed > 0 {
        text.extend(["\n\n", prompt!("retried")]);
    } else if work.attempt > 0 {
        text.extend(["\n\n", prompt!("resumed")]);
    }
    for message in &job.messages {
        text += &format!("\n\nWhen the run was resumed, the user said:\n{message}");
    }
    if !order.checks.is_empty() {
        text += "\n\nWhen you report DONE, these are run and must pass:\n";
        text += &order.checks.join("\n");
    }
    if job.commit {
        text += "\n\nYour changes are committed for you when the phase is done.";
    }
    if order.wants_subject {
        text.extend([" ", prompt!("commit-subject")]);
        if !subjects.is_empty() {
            text += &format!(" Follow the style of the latest:\n{subjects}");
        }
    }
    text
}
