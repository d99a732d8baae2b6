//! `test`, and the checks that the runtime runs in the same way.

use std::time::Duration;

use coppice_context::{Kind, Pin, tokens};
use coppice_sandbox::ExitReason;
use coppice_workspace::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Processes,
    run::{Ran, explained, run},
    runner,
    script::{self, CheckScript},
    verdict::{self, Verdict},
};
use crate::{
    ChangesBy, Effects, Output, OutputBudget, RawArguments, Tool, ToolContext, arguments::habits,
    description, output::Attempt,
};

const TEST_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Test;

impl Tool for Test {
    type Arguments = TestArguments;

    const NAME: &'static str = "test";
    const DESCRIPTION: &'static str = description!("test");
    const EFFECTS: Effects = Effects::Writes;
    const RULE_NAME: &'static str = "Bash";
    const CHANGES_BY: ChangesBy = ChangesBy::Commands;

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::command(arguments)
    }

    async fn fill_in(arguments: &mut RawArguments, workspace: &Workspace) {
        let given = arguments.get("command").and_then(|it| it.as_str());
        if given.is_none_or(|it| it.trim().is_empty())
            && let Ok(command) = runner::test_command(workspace).await
        {
            arguments.insert("command".into(), command.into());
        }
    }

    async fn run(&self, arguments: TestArguments, context: &ToolContext) -> Attempt {
        test(
            &context.workspace,
            &context.processes,
            arguments,
            context.budget,
        )
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TestArguments {
    /// Default: the project's own
    command: Option<String>,
}

async fn test(
    workspace: &Workspace,
    processes: &Processes,
    TestArguments { command }: TestArguments,
    budget: OutputBudget,
) -> Attempt {
    let command = command.filter(|command| !command.trim().is_empty());
    let command = match command {
        Some(command) => command,
        None => runner::test_command(workspace).await?,
    };
    let ran = run(
        workspace,
        processes,
        &script::of_tests(&command),
        TEST_LIMIT,
    )
    .await?;
    let verdict = verdict::judge(&ran.text, ran.ending);
    let mut output = Output {
        verdict: Some(verdict::in_brief(&ran.text, ran.ending, true)),
        ..report("test", &command, verdict, ran.text, budget)
    };
    if let Some(hint) = script::cut_off_hint(&command).filter(|_| output.info.failed) {
        output.append(&hint);
    }
    Ok(explained(
        workspace,
        processes,
        &command,
        &ran.refusals,
        output,
    ))
}

/// Runs one of a phase's checks. The runtime calls it, and no model is offered it.
pub struct Check;

/// The arguments of [`Check`].
#[derive(Deserialize, JsonSchema)]
pub struct CheckArguments {
    command: String,
}

impl Tool for Check {
    type Arguments = CheckArguments;

    const NAME: &'static str = "check";
    const DESCRIPTION: &'static str = "Run a check.";
    const EFFECTS: Effects = Effects::RunsCommands;
    const IS_EXEMPT: bool = true;
    const CHANGES_BY: ChangesBy = ChangesBy::Commands;

    async fn run(&self, arguments: CheckArguments, context: &ToolContext) -> Attempt {
        check(
            &context.workspace,
            &context.processes,
            &arguments.command,
            context.budget,
        )
        .await
    }
}

/// A check is whatever a person wrote, so exit codes decide: each command of a block must pass.
async fn check(
    workspace: &Workspace,
    processes: &Processes,
    command: &str,
    budget: OutputBudget,
) -> Attempt {
    let check = CheckScript::new(command);
    let judge = |ran: &Ran| {
        if check.may_run_tests() {
            verdict::judge(&ran.text, ran.ending)
        } else {
            Verdict::by_exit(ran.ending)
        }
    };
    // Pipes are excused one at a time, so that no later pipe's real failure is excused with them.
    let mut excused = Vec::new();
    let mut ran = run(
        workspace,
        processes,
        &check.with_excused(&excused),
        TEST_LIMIT,
    )
    .await?;
    for cut_off in Vec::from_iter(check.cut_offs()) {
        let is_excused = match (ran.ending, cut_off.tests) {
            (ExitReason::Exit(script::BROKEN_PIPE), None) => true,
            // Runners report a broken pipe with statuses of their own.
            (ExitReason::Exit(1..), Some(tests)) => {
                let script = CheckScript::new(tests).with_excused(&excused);
                judge(&run(workspace, processes, &script, TEST_LIMIT).await?).passed
            }
            _ => false,
        };
        if is_excused {
            excused.push(cut_off.line);
            ran = run(
                workspace,
                processes,
                &check.with_excused(&excused),
                TEST_LIMIT,
            )
            .await?;
        }
    }
    let verdict = judge(&ran);
    let output = report("check", command, verdict, ran.text, budget);
    Ok(explained(
        workspace,
        processes,
        command,
        &ran.refusals,
        output,
    ))
}

fn report(
    tool: &str,
    command: &str,
    Verdict { passed, headline }: Verdict,
    log: String,
    budget: OutputBudget,
) -> Output {
    const CLOSING_LINES: usize = 5;
    let mut info = coppice_commands::info(tool, command, &log, !passed);
    (info.kind, info.failed, info.pin) = (
        Kind::Command,
        !passed,
        (!passed).then_some(Pin::FailedTests),
    );
    // A command whose output reports a failure answers no other command's failure.
    if passed && !info.passed {
        info.tests.clear();
    }
    info.passed = passed;
    let summary = [&log, &headline].map(|text| coppice_commands::pass_summary(text));
    info.pass_summary = summary[0].or(summary[1]).filter(|_| passed).map(Into::into);
    let headline = format!("{headline} (`{command}`)");
    let mut digest = verdict::without_noise(&log);
    if passed {
        let lines: Vec<&str> = digest
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        digest = lines[lines.len().saturating_sub(CLOSING_LINES)..].join("\n");
    }
    let left_out = log
        .trim_matches('\n')
        .lines()
        .count()
        .saturating_sub(digest.lines().count());
    let full = format!("{headline}\n{log}");
    let digest = format!(
        "{headline}\n{digest}\n[{left_out} other lines: recall {}]",
        budget.id
    );
    // What is still too long goes in whole, to be cut around its errors with line numbers that
    // `recall` understands.
    if left_out > 0 && tokens::fits(&digest, budget.otherwise) {
        Output {
            info,
            text: digest,
            full: Some(full),
            is_test_run: true,
            ..Output::default()
        }
    } else {
        Output {
            info,
            text: full,
            is_test_run: true,
            ..Output::default()
        }
    }
}
