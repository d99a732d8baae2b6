//! Leads each command to its front end, or does it, where it is only a call of the library.

use std::io::IsTerminal;

use clap::CommandFactory;
use coppice_runtime::Runs;

use crate::{
    acp, analysis,
    app::App,
    args::{Cli, Command, McpCommand},
    ci, demo, doctor,
    exit::{Exit, refuse},
    job, lines, log, login, plan, repl, status, terminal,
};

pub async fn run(cli: Cli) -> anyhow::Result<Exit> {
    if let Some(Command::Demo) = cli.command {
        return demo::demo(cli.flags, cli.json).await;
    }
    if let Some(Command::Acp { login: false }) = cli.command {
        return acp::serve(cli.flags).await;
    }
    if let Some(Command::Ci(step)) = cli.command {
        return ci::run(step).await;
    }
    let app = &App::new(cli.flags, cli.directory, cli.json)?;
    let Some(command) = cli.command else {
        return converse(app, cli.continues, cli.prompt).await;
    };
    match command {
        Command::Exec { .. } | Command::Resume { .. } | Command::Review(_) => {
            return Ok(job::run(app, command).await?.exit());
        }
        Command::Plan {
            plan,
            write: Some(task),
            ..
        } => return plan::write(app, &task, plan).await,
        Command::Plan {
            plan,
            parallelize: true,
            save,
            ..
        } => return plan::tracks(app, &plan.unwrap_or_default(), save).await,
        Command::Plan { plan, .. } => plan::show(app, &plan.unwrap_or_default()).await?,
        Command::Status { run, follow } => status::show(app, &run, follow).await?,
        Command::Tell { run, text } => {
            let folder = app.agent.runs().find(&run)?;
            app.agent.tell(&folder, &text)?;
            let name = app.agent.runs().name_of(&folder);
            terminal::warn(&format!(
                "The run {name} gets the message at its next step."
            ));
        }
        Command::Log(command) => return log::run(app, command).await,
        Command::Stats { sources } => return analysis::stats(app, &sources),
        Command::Replay { source, requests } => return analysis::replay(app, &source, requests),
        Command::Login | Command::Acp { .. } => return login::log_in(&app.agent).await,
        Command::Logout => return login::log_out(&app.agent),
        Command::Doctor => return doctor::doctor(app).await,
        Command::Undo { run } => undo(app, run)?,
        Command::Redo { run } => {
            let run = run.map(|run| app.agent.runs().find(&run)).transpose()?;
            terminal::print(&app.agent.undo_history(run).redo()?.to_string());
        }
        Command::UpdatePrices { source } => {
            let models = app.agent.setup().update_prices(&source).await?;
            terminal::print(&format!(
                "The price list is updated. It has {models} models."
            ));
        }
        Command::Mcp(McpCommand::Login { server }) => {
            let show =
                |url: &str| terminal::print(&format!("Open this address to sign in:\n{url}"));
            app.agent.logins()?.log_in(&server, show).await?;
            terminal::print(&format!("You are signed in to `{server}`."));
        }
        Command::Mcp(McpCommand::Logout { server }) => {
            app.agent.logins()?.log_out(&server)?;
            terminal::print(&format!("The tokens for `{server}` are deleted."));
        }
        Command::Trust => {
            for (path, keys) in app.agent.setup().trust()? {
                terminal::print(&format!(
                    "Trusted {} until it changes. It sets: {}",
                    path.display(),
                    keys.join(", ")
                ));
            }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "agent", &mut script);
            terminal::print_exact(&String::from_utf8_lossy(&script));
        }
        Command::Demo | Command::Ci(_) => {}
    }
    Ok(Exit::DONE)
}

async fn converse(app: &App, continues: bool, first: Option<String>) -> anyhow::Result<Exit> {
    if let Some((word, meant)) = first
        .as_ref()
        .and_then(|word| Some((word, mistyped(word)?)))
    {
        return refuse(format!(
            "there is no command `{word}`; did you mean `agent {meant}`? To send it as a message, type it in the REPL"
        ));
    }
    if !continues {
        return repl::converse(app.agent.clone(), None, first).await;
    }
    let Some(folder) = app.agent.runs().latest(Runs::is_chat)? else {
        return refuse("this workspace has no conversation to go on with");
    };
    repl::converse(app.agent.for_run(&folder)?, Some(folder), first).await
}

/// The subcommand that a word is one slip of a finger away from.
fn mistyped(word: &str) -> Option<String> {
    let cli = Cli::command();
    let mut names = cli.get_subcommands().map(clap::Command::get_name);
    let is_near = |name: &&str| lines::is_typo_of(word, name);
    names.find(is_near).map(Into::into)
}

fn undo(app: &App, run: Option<String>) -> anyhow::Result<()> {
    let run = run.map(|run| app.agent.runs().find(&run)).transpose()?;
    let history = app.agent.undo_history(run);
    if let Some(preview) = history.preview()? {
        terminal::print(&preview);
        if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
            terminal::print_exact(lines::UNDO_QUESTION);
            let answer = std::io::stdin().lines().next().transpose()?;
            if !answer.is_some_and(|answer| lines::is_yes(&answer)) {
                return refuse("nothing was undone");
            }
        }
    }
    terminal::print(&history.undo()?.to_string());
    Ok(())
}
