//! The slash commands that an editor is offered.

use agent_client_protocol::v1::schema::*;
use anyhow::anyhow;
use coppice_runtime::{Operation, Session, WorkMode, config::parse_keyword};
use coppice_workspace::instructions::Commands;

use super::prompt::Prompt;
use crate::{
    lines,
    slash::{self, COMMANDS},
};

/// The editor has its own way to do the others.
const OFFERED: [&str; 17] = [
    "compact", "cost", "diff", "exec", "handoff", "mcp", "mode", "model", "pin", "plan", "prune",
    "recall", "redo", "review", "show", "undo", "unpin",
];

/// What a prompt asks for.
#[derive(Default)]
pub struct Meaning {
    pub mode: Option<WorkMode>,
    /// An answer that needs no operation.
    pub text: Option<String>,
    pub operation: Option<Operation>,
}

pub fn available(session: &Session) -> Vec<AvailableCommand> {
    let command = |name: &str, hint: &str, about: &str| {
        let input = AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint));
        AvailableCommand::new(name, about).input((!hint.is_empty()).then_some(input))
    };
    let built_in = COMMANDS.iter().filter(|it| OFFERED.contains(&it.0));
    // What follows the bracket is about the terminal's keys.
    let mut all: Vec<_> = built_in
        .map(|it| command(it.0, it.1, it.2.split(" (also").next().unwrap_or(it.2)))
        .collect();
    let own = Commands::find(session.workspace());
    for name in own.names().filter(|name| slash::gives_way(name)) {
        all.retain(|it| it.name != name);
        let [about, hint] = own.about(name);
        all.push(command(
            name,
            &hint.unwrap_or("arguments".into()),
            &about.unwrap_or_default(),
        ));
    }
    all
}

pub fn meaning(prompt: &Prompt, session: &Session) -> anyhow::Result<Meaning> {
    let message = |text: &str| Operation::Prompt {
        text: format!("{text}{}", prompt.context),
        attachments: prompt.attachments.clone(),
    };
    let overview = session.overview();
    let mut meaning = Meaning::default();
    let (name, argument) = slash::split(&prompt.text).unwrap_or_default();
    let own = (!name.is_empty()).then(|| slash::prompt(session.workspace(), name, argument));
    match (name, argument) {
        _ if let Some(Some(text)) = &own => meaning.operation = Some(message(text)),
        ("plan", _) => {
            meaning.mode = Some(WorkMode::Plan);
            meaning.operation = (!argument.is_empty()).then(|| message(argument));
        }
        ("mode", _) => {
            meaning.mode = Some(parse_keyword(argument).map_err(|problem| anyhow!(problem))?)
        }
        ("model", "") => meaning.text = Some(overview.model.name.clone()),
        ("model", _) => meaning.operation = Some(Operation::ChangeModel(argument.into())),
        ("cost", _) => meaning.text = Some(lines::spend(&overview.spend)),
        ("mcp", _) => meaning.text = Some(lines::servers(&overview.servers)),
        ("show", _) => {
            meaning.text = Some(super::updates::fenced("", &session.stored_text(argument)?))
        }
        _ if OFFERED.contains(&name) => {
            meaning.operation = slash::operation(session.workspace(), name, argument)?
        }
        _ if slash::is_built_in(name) => {
            meaning.text = Some(format!("/{name} works only in the terminal."))
        }
        _ => meaning.operation = Some(message(&prompt.text)),
    }
    Ok(meaning)
}
