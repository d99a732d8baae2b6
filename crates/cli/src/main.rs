//! The `agent` binary. It parses arguments and prints; the work is `coppice_runtime`'s.

mod acp;
mod analysis;
mod app;
mod args;
mod ci;
mod commands;
mod demo;
mod doctor;
mod errors;
mod exec;
mod exit;
mod flags;
mod job;
mod lines;
mod log;
mod login;
mod markdown;
mod outcome;
mod piped;
mod plan;
mod repl;
mod signals;
mod slash;
mod status;
mod terminal;

use crate::args::Cli;

fn main() {
    coppice_runtime::run_as_helper();
    let cli = Cli::from_command_line();
    let wants_events = cli.wants_events();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let outcome = match &runtime {
        Ok(runtime) => runtime.block_on(commands::run(cli)),
        Err(error) => Err(anyhow::anyhow!("{error}")),
    };
    let exit = outcome.unwrap_or_else(|error| errors::print(&error, wants_events));
    // Threads that only work ahead, such as the tokenizer's, are not waited for.
    std::process::exit(exit.0.into());
}
