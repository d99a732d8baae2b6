//! The `agent` binary.

mod analysis;
mod args;
mod config;
mod demo;
mod doctor;
mod exec;
mod exit;
mod launch;
mod lines;
mod log;
mod options;
mod outcome;
mod places;
mod plan;
mod progress;
mod repl;
mod resume;
mod terminal;
mod undo;

use clap::{CommandFactory, Parser};

use crate::{
    args::{Cli, Command},
    exit::{Exit, Usage},
    launch::Context,
};

fn main() {
    coppice_sandbox::run_as_helper();
    let cli = Cli::parse();
    let wants_json = cli.json && matches!(cli.command, Some(Command::Exec { .. } | Command::Resume { .. }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.as_ref().map_err(|error| anyhow::anyhow!("{error}")).and_then(|runtime| runtime.block_on(run(cli)));
    let exit = outcome.unwrap_or_else(|error| {
        let (exit, message) = (Exit::of_error(&error), format!("{error:#}"));
        terminal::warn(&format!("error: {message}"));
        if wants_json {
            terminal::print_json(
                &serde_json::json!({"event": "finished", "exit": exit as u8, "reason": message, "phases": []}),
            );
        }
        exit
    });
    // Threads that only work ahead, such as the tokenizer's, are not waited for.
    std::process::exit(exit as i32);
}

async fn run(cli: Cli) -> anyhow::Result<Exit> {
    let context = Context::new(cli.options, cli.directory, cli.json).usage()?;
    match cli.command {
        None => repl::start(&context, cli.prompt).await,
        Some(Command::Exec { plan, prompt, choice }) => exec::exec(&context, plan, prompt, &choice).await,
        Some(Command::Resume { run, plan, choice }) => resume::resume(&context, &run, plan, &choice).await,
        Some(Command::Plan { plan, write: Some(task) }) => plan::write(&context, &task, plan).await,
        Some(Command::Plan { plan, write: None }) => plan::show(&context, &plan.unwrap_or_default()),
        Some(Command::Log(command)) => log::run(&context, command).await,
        Some(Command::Stats { sources }) => analysis::stats(&context, &sources),
        Some(Command::Replay { source, requests }) => analysis::replay(&context, &source, requests),
        Some(Command::Undo { run }) => undo::command(&context, run.as_deref()),
        Some(Command::Doctor) => doctor::doctor(&context).await,
        Some(Command::Trust) => config::trust(&context),
        Some(Command::Demo) => demo::demo(context).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "agent", &mut script);
            terminal::print_exact(&String::from_utf8_lossy(&script));
            Ok(Exit::Done)
        }
    }
}
