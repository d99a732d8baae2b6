//! `shell`.

use std::time::Duration;

use coppice_context::{Kind, ResultId, ResultInfo};
use coppice_sandbox::ExitReason;
use coppice_workspace::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Processes, quiet,
    run::{Ran, admit, explained, not_started, run},
    script, verdict,
};
use crate::{
    ChangesBy, Effects, Output, RawArguments, Tool, ToolContext,
    arguments::habits,
    description,
    output::{Attempt, refuse},
};

const SHELL_LIMIT_S: u64 = 120;
/// Long enough for a background command that cannot start to say so.
const BACKGROUND_GLANCE: Duration = Duration::from_millis(300);

pub struct Shell;

impl Tool for Shell {
    type Arguments = ShellArguments;

    const NAME: &'static str = "shell";
    const DESCRIPTION: &'static str = description!("shell");
    const EFFECTS: Effects = Effects::RunsCommands;
    const RULE_NAME: &'static str = "Bash";
    const CHANGES_BY: ChangesBy = ChangesBy::Commands;

    /// Without a command, a call only looks after a background command, which was allowed when it
    /// started.
    fn only_reads(arguments: &ShellArguments) -> bool {
        arguments.command.is_none()
    }

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::command(arguments)
    }

    async fn run(&self, arguments: ShellArguments, context: &ToolContext) -> Attempt {
        shell(
            &context.workspace,
            &context.processes,
            arguments,
            context.budget.id,
        )
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShellArguments {
    command: Option<String>,
    /// Default 120. For a job: how long to wait for its end
    timeout_s: Option<u64>,
    /// Start it as a job, such as a server
    background: Option<bool>,
    /// Instead of a command: read this job's new output
    job: Option<usize>,
    /// End that job
    stop: Option<bool>,
}

async fn shell(
    workspace: &Workspace,
    processes: &Processes,
    arguments: ShellArguments,
    id: ResultId,
) -> Attempt {
    let limit = arguments
        .timeout_s
        .filter(|&seconds| seconds > 0)
        .map(|seconds| Duration::from_secs(seconds.min(86_400)));
    let number = match (
        arguments
            .command
            .filter(|command| !command.trim().is_empty()),
        arguments.job,
    ) {
        (Some(command), _) if arguments.background == Some(true) => {
            admit(workspace, &command)?;
            processes.start(workspace, &command).map_err(not_started)?
        }
        (Some(command), _) => {
            let is_test_run = script::expects_tests(&command);
            let script = if is_test_run {
                script::of_tests(&command)
            } else {
                command.clone()
            };
            let Ran {
                mut text,
                redrawn,
                ending,
                refusals,
            } = run(
                workspace,
                processes,
                &script,
                limit.unwrap_or(Duration::from_secs(SHELL_LIMIT_S)),
            )
            .await?;
            if ending != ExitReason::Exit(0) || text.is_empty() {
                text += &format!(
                    "{}[{ending}]",
                    if text.is_empty() || text.ends_with('\n') {
                        ""
                    } else {
                        "\n"
                    }
                );
            }
            let failed = ending != ExitReason::Exit(0);
            if let Some(hint) = script::cut_off_hint(&command).filter(|_| failed) {
                text += &format!("\n{hint}");
            }
            let mut info = ResultInfo {
                failed,
                ..coppice_commands::info("shell", &command, &text, failed)
            };
            let verdict = Some(verdict::in_brief(&text, ending, info.passed));
            // A runner that found no tests has not passed.
            info.passed = info.passed && verdict::judge(&text, ending).passed;
            // What prints a file is asked for every line of it.
            let quiet = (info.kind == Kind::Command)
                .then(|| quiet::without_repetition(&text, &redrawn, id));
            let (text, full) = match quiet.flatten() {
                Some(quiet) => (quiet, Some(text)),
                None => (text, None),
            };
            return Ok(explained(
                workspace,
                processes,
                &command,
                &refusals,
                Output {
                    info,
                    text,
                    full,
                    is_test_run,
                    verdict,
                    ..Output::default()
                },
            ));
        }
        (None, Some(number)) => number,
        (None, None) => {
            return refuse("Give a `command` to run, or the number of a `job` to read.");
        }
    };
    Ok(Output::new(
        Kind::Command,
        processes
            .read(
                workspace,
                number,
                limit.unwrap_or(BACKGROUND_GLANCE),
                arguments.stop == Some(true),
            )
            .await?,
    ))
}
