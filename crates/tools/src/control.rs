//! The tools that steer the run itself. They only read their arguments, and leave the rest to the
//! runtime.

use coppice_context::Kind;
use coppice_plan::{Part, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Directive, Effects, Output, RawArguments, Tool, ToolContext, description,
    output::{Attempt, refuse},
};

const MOST_PARTS: usize = 20;
const LONGEST_TITLE: usize = 60;

/// How a subagent says that its work has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    /// Whether it is done, and if not, why.
    pub status: Status,
    /// A few lines for whoever started it.
    pub summary: String,
    /// The details, for its handoff file.
    pub findings: String,
    /// The smaller phases that it proposes.
    pub parts: Vec<Part>,
    /// The subject that it proposes for the phase's commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl Finish {
    /// An ending with no findings.
    pub fn new(status: Status, summary: impl Into<String>) -> Self {
        Self {
            status,
            summary: summary.into(),
            findings: String::new(),
            parts: Vec::new(),
            commit: None,
        }
    }
}

/// A question for a subagent.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskRequest {
    /// Its name, for people.
    pub title: String,
    /// All that the subagent is told.
    pub prompt: String,
    /// The name of the persona that it is to have.
    pub persona: Option<String>,
}

fn directing(text: &str, directive: Directive) -> Attempt {
    Ok(Output {
        directive: Some(directive),
        ..Output::new(Kind::Other, text)
    })
}

pub struct Task;

#[derive(Deserialize, JsonSchema)]
pub struct TaskArguments {
    title: Option<String>,
    /// All that it needs to know
    prompt: String,
}

impl Tool for Task {
    type Arguments = TaskArguments;

    const NAME: &'static str = "task";
    const DESCRIPTION: &'static str = description!("task");
    const EFFECTS: Effects = Effects::Delegates;
    const RULE_NAME: &'static str = "Task";

    async fn run(&self, arguments: TaskArguments, _: &ToolContext) -> Attempt {
        delegate(arguments, None)
    }
}

fn delegate(TaskArguments { title, prompt }: TaskArguments, persona: Option<String>) -> Attempt {
    let first_line = prompt.lines().next().unwrap_or_default();
    let mut title = title.unwrap_or_else(|| first_line.chars().take(LONGEST_TITLE).collect());
    if let Some(name) = &persona {
        title = format!("{name}: {title}");
    }
    directing(
        "",
        Directive::Delegate(TaskRequest {
            title,
            prompt,
            persona,
        }),
    )
}

/// `task` where the user has described subagents, with their names. Nobody else pays for the
/// further argument.
pub struct TaskWithPersonas(pub Vec<String>);

#[derive(Deserialize, JsonSchema)]
pub struct PersonaArguments {
    #[serde(flatten)]
    task: TaskArguments,
    /// One of the listed agents, if one suits
    agent: Option<String>,
}

impl Tool for TaskWithPersonas {
    type Arguments = PersonaArguments;

    const NAME: &'static str = Task::NAME;
    const DESCRIPTION: &'static str = Task::DESCRIPTION;
    const EFFECTS: Effects = Task::EFFECTS;
    const RULE_NAME: &'static str = Task::RULE_NAME;

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        if let Some(name) = arguments.remove("subagent_type") {
            arguments.entry("agent").or_insert(name);
        }
        Ok(())
    }

    async fn run(&self, arguments: PersonaArguments, _: &ToolContext) -> Attempt {
        match arguments.agent.filter(|name| !name.is_empty()) {
            Some(name) if !self.0.contains(&name) => refuse(format!(
                "There is no agent `{name}`. Leave it out, or give one of: {}.",
                self.0.join(", ")
            )),
            persona => delegate(arguments.task, persona),
        }
    }
}

pub struct AskUser;

/// A question of the model to the user.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// What it asks.
    pub text: String,
    /// The answers that it offers. The user may give another.
    pub choices: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct QuestionArguments {
    question: String,
    choices: Option<Vec<String>>,
}

impl Tool for AskUser {
    type Arguments = QuestionArguments;

    const NAME: &'static str = "ask_user";
    const DESCRIPTION: &'static str = description!("ask_user");
    const EFFECTS: Effects = Effects::Asks;
    const RULE_NAME: &'static str = "AskUserQuestion";

    async fn run(&self, arguments: QuestionArguments, _: &ToolContext) -> Attempt {
        if arguments.question.trim().is_empty() {
            return refuse("`question` is empty.");
        }
        let question = Question {
            text: arguments.question,
            choices: arguments.choices.unwrap_or_default(),
        };
        directing("", Directive::Ask(question))
    }
}

pub struct Checkpoint;

#[derive(Deserialize, JsonSchema)]
pub struct CheckpointArguments {
    text: String,
}

impl Tool for Checkpoint {
    type Arguments = CheckpointArguments;

    const NAME: &'static str = "checkpoint";
    const DESCRIPTION: &'static str = description!("checkpoint");
    const EFFECTS: Effects = Effects::Reports;
    const IS_EXEMPT: bool = true;

    async fn run(&self, arguments: CheckpointArguments, _: &ToolContext) -> Attempt {
        if arguments.text.trim().is_empty() {
            return refuse("`text` is empty.");
        }
        directing("Saved.", Directive::Checkpoint(arguments.text))
    }
}

pub struct StartOver;

#[derive(Deserialize, JsonSchema)]
pub struct StartOverArguments {
    /// Why the work so far is of no use
    reason: String,
}

impl Tool for StartOver {
    type Arguments = StartOverArguments;

    const NAME: &'static str = "start_over";
    const DESCRIPTION: &'static str = description!("start_over");
    const EFFECTS: Effects = Effects::StartsOver;
    const IS_EXEMPT: bool = true;

    async fn run(&self, arguments: StartOverArguments, _: &ToolContext) -> Attempt {
        if arguments.reason.trim().is_empty() {
            return refuse("`reason` is empty.");
        }
        directing("Received.", Directive::StartOver)
    }
}

pub struct FinishTool;

#[derive(Deserialize, JsonSchema)]
pub struct FinishArguments {
    #[schemars(with = "String", extend("enum" = ["DONE", "SPLIT_NEEDED", "PARTIAL_RESUMABLE", "BLOCKED_PREREQ"]))]
    status: Status,
    /// At most 10 lines
    summary: String,
    /// Your full findings
    handoff: Option<String>,
    phases: Option<Vec<ProposedPhase>>,
    commit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ProposedPhase {
    title: String,
    body: String,
}

impl Tool for FinishTool {
    type Arguments = FinishArguments;

    const NAME: &'static str = "finish";
    const DESCRIPTION: &'static str = description!("finish");
    const EFFECTS: Effects = Effects::Reports;
    const IS_EXEMPT: bool = true;

    async fn run(&self, arguments: FinishArguments, _: &ToolContext) -> Attempt {
        let FinishArguments {
            status,
            summary,
            handoff,
            phases,
            commit,
        } = arguments;
        let phases = phases
            .filter(|_| status == Status::SplitNeeded)
            .unwrap_or_default();
        if status == Status::SplitNeeded && !(1..=MOST_PARTS).contains(&phases.len()) {
            return refuse(format!(
                "SPLIT_NEEDED needs `phases`: up to {MOST_PARTS} smaller ones, each with a title and a body."
            ));
        }
        let parts = phases
            .into_iter()
            .map(|ProposedPhase { title, body }| Part { title, body })
            .collect();
        let finish = Finish {
            status,
            summary: summary.trim().into(),
            findings: handoff.unwrap_or_default(),
            parts,
            commit: commit.filter(|subject| !subject.trim().is_empty()),
        };
        directing("Received.", Directive::Finish(finish))
    }
}
