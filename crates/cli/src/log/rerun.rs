//! `agent log rerun`.

use anyhow::anyhow;
use coppice_journal::RunFolder;
use coppice_runtime::Difference;
use coppice_tools::Kit;
use coppice_workspace::git::Git;

use super::diff::hunks;
use crate::{
    exit::{Exit, Usage, refuse},
    launch::Context,
    lines, terminal,
};

pub async fn rerun(context: &Context, folder: &RunFolder) -> anyhow::Result<Exit> {
    let meta = folder.meta()?;
    let Some(commit) = &meta.commit else {
        return refuse("this run did not begin at a git commit, so its files cannot be set up again");
    };
    let is_here = context.is_folder_given || !context.places.runs().owns(folder) || !meta.workspace.is_dir();
    let source = if is_here { context.root() } else { &meta.workspace };
    // The settings are the local ones: a downloaded run does not get to choose its sandbox.
    let options = context.options()?;
    let scratch = tempfile::Builder::new().prefix("coppice-rerun-").tempdir()?;
    let at =
        |folder| Context::new(context.flags.clone(), Some(folder), context.json)?.unattended_workspace(&options, None);
    let patch = std::fs::read(folder.path().join("start.patch")).unwrap_or_default();
    let checked_out = Git(&at(scratch.path().into())?).check_out(source, commit, meta.branch.as_deref(), &patch).await;
    checked_out
        .map_err(|printed| anyhow!("commit {commit} of {} could not be set up: {printed}", source.display()))
        .usage()?;
    let subfolder = scratch.path().join(&meta.subfolder);
    if !subfolder.canonicalize()?.starts_with(scratch.path().canonicalize()?) {
        return refuse("the run's working folder is outside its repository");
    }
    let kit = Kit::new(at(subfolder)?, Default::default());
    let (agreed, difference) = coppice_runtime::rerun(folder, kit.into(), &meta.workspace).await?;
    let Some(Difference { id, label, recorded, now, follows_interruption }) = difference else {
        terminal::print(&format!("The same: {}.", lines::count(agreed, "output")));
        return Ok(Exit::Done);
    };
    terminal::print(&format!(
        "{id} differs, after {} that agreed: {label}\n--- recorded\n+++ now\n{}",
        lines::count(agreed, "output"),
        hunks(&recorded, &now)
    ));
    if follows_interruption {
        terminal::print("An earlier call was interrupted and is not played, so whatever it had done is missing here.");
    }
    terminal::print(&format!("The files are as that call left them in {}", scratch.keep().display()));
    Ok(Exit::Failed)
}
