//! The slash commands, as far as the REPL and editors share them.

use anyhow::{anyhow, bail};
use coppice_runtime::{Operation, ResultId, ReviewRequest};
use coppice_workspace::{Workspace, instructions::Commands};

use crate::args::{JobFlags, ReviewFlags};

/// Each name, what follows it, and what it does.
pub const COMMANDS: &[(&str, &str, &str)] = &[
    (
        "context",
        "",
        "draw the window, and say why each result is in it",
    ),
    (
        "show",
        "[ID]",
        "show a result in full, or the last (also Ctrl-O)",
    ),
    (
        "thinking",
        "",
        "hide or show the model's thinking (also Ctrl-T)",
    ),
    ("pin", "ID", "keep a result until you unpin it"),
    ("unpin", "ID", "let it go"),
    ("recall", "ID", "bring back a pruned result or a handoff"),
    ("prune", "[ID]", "prune one result, or all that are stale"),
    ("compact", "[TEXT]", "make room; TEXT says what to keep"),
    (
        "handoff",
        "",
        "write a handoff, and go on in a fresh context",
    ),
    (
        "exec",
        "[PLAN]",
        "run a plan, or the model's own; takes exec's flags",
    ),
    (
        "review",
        "[TEXT]",
        "have the changes reviewed; TEXT says what they are for",
    ),
    (
        "mode",
        "[MODE]",
        "auto, ask or plan; or the next (also Shift-Tab)",
    ),
    (
        "plan",
        "[TASK]",
        "let the model only read, and write a plan",
    ),
    (
        "diff",
        "[all]",
        "show what the last turn changed, or the whole session",
    ),
    ("undo", "", "put back what the last turn or phase changed"),
    ("redo", "", "take back the last undo"),
    (
        "rewind",
        "[N]",
        "go back to an earlier message, with or without files",
    ),
    ("mcp", "", "list the MCP servers and their tools"),
    ("model", "[NAME]", "show or change the model"),
    ("cost", "", "tokens and cost so far"),
    ("clear", "", "start a new conversation"),
    (
        "resume",
        "[RUN]",
        "go back to an earlier one, or take over a run",
    ),
    ("fork", "", "go on in a copy of this one"),
    ("edit", "", "write a message in $EDITOR (also Ctrl-G)"),
    ("help", "", "this list"),
    ("quit", "", "leave (also Ctrl-D)"),
];

#[derive(clap::Parser)]
#[command(name = "/exec", no_binary_name = true)]
struct ExecLine {
    plan: Option<String>,
    #[command(flatten)]
    choice: JobFlags,
}

#[derive(clap::Parser)]
#[command(name = "/review", no_binary_name = true)]
struct ReviewLine {
    #[command(flatten)]
    flags: ReviewFlags,
}

const ALIASES: [&str; 4] = ["new", "?", "exit", "q"];

pub fn is_built_in(name: &str) -> bool {
    ALIASES.contains(&name) || COMMANDS.iter().any(|command| command.0 == name)
}

/// Whether the user's own command of this name is used. Many have a `/review` of their own.
pub fn gives_way(name: &str) -> bool {
    name == "review" || !is_built_in(name)
}

/// The name of the command that a line starts with, and the rest of the line.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((name, rest.trim()))
}

/// The message that one of the user's own commands or skills stands for.
pub fn prompt(workspace: &Workspace, name: &str, arguments: &str) -> Option<String> {
    gives_way(name).then_some(())?;
    let plain = || arguments.split_whitespace().map(Into::into).collect();
    let words = shlex::split(arguments).unwrap_or_else(plain);
    Commands::find(workspace).expand(name, arguments, &words)
}

/// The operation of a command that is no more than that.
pub fn operation(
    workspace: &Workspace,
    name: &str,
    argument: &str,
) -> anyhow::Result<Option<Operation>> {
    let id = || match argument {
        "" => Err(anyhow!("/{name} needs a result's id, such as r17")),
        id => id.parse::<ResultId>().map_err(|problem| anyhow!(problem)),
    };
    Ok(Some(match (name, argument) {
        ("pin", _) => Operation::Pin(id()?),
        ("unpin", _) => Operation::Unpin(id()?),
        ("recall", _) => Operation::Recall(argument.into()),
        ("prune", "") => Operation::Prune(None),
        ("prune", _) => Operation::Prune(Some(id()?)),
        ("compact", _) => Operation::Compact(argument.into()),
        ("handoff", _) => Operation::HandOff,
        ("diff", "") => Operation::Diff {
            of_whole_run: false,
        },
        ("diff", "all" | "session") => Operation::Diff { of_whole_run: true },
        ("diff", _) => bail!("/diff shows the last turn, and `/diff all` the whole session."),
        ("undo", _) => Operation::Undo,
        ("redo", _) => Operation::Redo,
        ("exec", _) => run_plan(argument)?,
        ("review", _) => Operation::Review(review(workspace, argument)?),
        _ => return Ok(None),
    }))
}

fn parse<T: clap::Parser>(line: &str) -> anyhow::Result<T> {
    let words = shlex::split(line).ok_or(anyhow!("a quote is not closed"))?;
    Ok(T::try_parse_from(words)?)
}

/// The line is the flags of `agent review`, or else what the changes are for.
fn review(workspace: &Workspace, line: &str) -> anyhow::Result<ReviewRequest> {
    if !line.starts_with('-') {
        return Ok(ReviewRequest {
            base: None,
            asked: line.into(),
        });
    }
    let ReviewLine { flags } = parse(line)?;
    Ok(flags.into_request(|file| workspace.folder.join(file))?)
}

fn run_plan(line: &str) -> anyhow::Result<Operation> {
    let ExecLine { plan, choice } = parse(line)?;
    Ok(Operation::RunPlan {
        file: plan.map(|name| name.trim_start_matches('@').into()),
        selection: choice.into(),
    })
}
