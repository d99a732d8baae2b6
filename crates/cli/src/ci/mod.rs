//! `agent ci`: one CI job, and the bot's steps around it.
//!
//! The bot is three CI jobs. The first and the last hold the forge's token, and run nothing of the
//! project's or the model's. The one between them does the work, and has no token. They pass each
//! other a folder.

mod bot;
mod carry;
mod forge;
mod job;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context as _;

use crate::{
    args::CiCommand,
    exit::{Exit, refuse},
};

pub async fn run(step: CiCommand) -> anyhow::Result<Exit> {
    let output = std::path::absolute(required("COPPICE_OUTPUT")?)?;
    fs::create_dir_all(&output).with_context(|| output.display().to_string())?;
    match step {
        CiCommand::Prepare => bot::prepare(&*forge::of_this_job()?, &output),
        CiCommand::Run => job::run(&output).await,
        CiCommand::Publish => bot::publish(&*forge::of_this_job()?, &output),
    }
}

/// An Action sets the variable of an input that was not given to the empty string.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn required(name: &str) -> anyhow::Result<String> {
    variable(name).map_or_else(|| refuse(format!("the variable {name} is not set")), Ok)
}

/// Sets an output of this step on GitHub. Neither text may hold a line break.
fn set_output(name: &str, value: &str) -> anyhow::Result<()> {
    if let Some(path) = variable("GITHUB_OUTPUT") {
        let mut file = fs::File::options().append(true).create(true).open(path)?;
        writeln!(file, "{name}={value}")?;
    }
    Ok(())
}

/// The git folder of the checkout that the job runs in.
fn git_folder() -> anyhow::Result<PathBuf> {
    let here = std::env::current_dir()?;
    let mut folders = here.ancestors().map(|it| it.join(".git"));
    let none = || refuse("this job needs a checkout of the repository");
    folders.find(|it| it.exists()).map_or_else(none, Ok)
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    fs::write(path, bytes).with_context(|| path.display().to_string())
}
