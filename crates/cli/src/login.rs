//! `agent login`: saves a model and its provider's key.

use std::io::{IsTerminal, stdin};

use coppice_runtime::{Agent, Config};
use rustix::termios::{self, LocalModes, OptionalActions};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    exit::{Exit, refuse},
    lines, terminal,
};

pub async fn log_in(agent: &Agent) -> anyhow::Result<Exit> {
    let mut agent = agent.clone();
    if agent.overrides().base_url.is_some() {
        return refuse(
            "an address is not saved this way; put `base_url` and `model` in your config.toml",
        );
    }
    if agent.config()?.model.is_none() {
        agent = agent.with_config(Config {
            model: Some(read_line(lines::MODEL_QUESTION).await?),
            ..Config::default()
        })?;
    }
    if let Some(variable) = agent.logins()?.key_variable()? {
        let question = format!("Paste the key to use when {variable} is not set. It is not shown.");
        let file = agent
            .logins()?
            .save_key(&variable, Some(&read_unseen(&question).await?))?;
        terminal::print(&format!("The key is saved in {}.", file.display()));
    }
    agent.connect().await?;
    let model = agent.config()?.model.unwrap_or_default();
    if !agent.setup().has_saved_model()? {
        agent.setup().remember_model(&model)?;
    }
    terminal::print(&format!(
        "Coppice is set up for {model}. `agent doctor` tries it."
    ));
    Ok(Exit::DONE)
}

pub fn log_out(agent: &Agent) -> anyhow::Result<Exit> {
    if agent.config()?.model.is_none() {
        return refuse("say whose key to forget, with --model PROVIDER/NAME");
    }
    let Some(variable) = agent.logins()?.key_variable()? else {
        return refuse("no key is saved for this model, since it is local or has its own address");
    };
    agent.logins()?.save_key(&variable, None)?;
    terminal::print(&format!("No key is saved for {variable} now."));
    Ok(Exit::DONE)
}

/// Ctrl-C is caught, so that the terminal can be put back as it was.
async fn read_line(question: &str) -> anyhow::Result<String> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    terminal::print(question);
    let line = tokio::select! {
        line = tokio::task::spawn_blocking(|| stdin().lines().next()) => line?.transpose()?,
        _ = interrupt.recv() => None,
    };
    match line.as_deref().map(str::trim) {
        None | Some("") => refuse("nothing was entered, so nothing was saved"),
        Some(line) => Ok(line.into()),
    }
}

async fn read_unseen(question: &str) -> anyhow::Result<String> {
    if !stdin().is_terminal() {
        return read_line(question).await;
    }
    let original = termios::tcgetattr(stdin())?;
    let mut quiet = original.clone();
    quiet.local_modes -= LocalModes::ECHO;
    termios::tcsetattr(stdin(), OptionalActions::Now, &quiet)?;
    let line = read_line(question).await;
    termios::tcsetattr(stdin(), OptionalActions::Now, &original)?;
    line
}
