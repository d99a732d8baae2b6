//! `agent undo`, `/undo` and `/diff`.

use anyhow::bail;
use coppice_workspace::snapshot::Snapshots;

use crate::{
    exit::{Exit, refuse},
    launch::Context,
    terminal,
};

pub fn command(context: &Context, run: Option<&str>) -> anyhow::Result<Exit> {
    let named = run.map(|run| context.find_run(run)).transpose()?;
    let key = named.as_ref().map(|run| run.meta()).transpose()?.map(|meta| meta.started.to_string());
    // The run that is being undone must have stopped, and its folder is no part of the work tree.
    let runs = context.places.runs().list(Some(context.root()));
    let last = context.snapshots(None).last_step(key.as_deref()).map(|(step, _)| step.run);
    let folder = runs.iter().find(|(_, meta)| Some(meta.started.to_string()) == last).map(|(folder, _)| folder);
    let _lock = folder.map(|folder| folder.lock()).transpose()?;
    let snapshots = context.snapshots(folder);
    if let Some((run, folder)) = last.zip(folder) {
        snapshots.end_killed(&run, folder.last_alive()?)?;
    }
    terminal::print(&undo(&snapshots, key.as_deref())?);
    Ok(Exit::Done)
}

/// Undoes the newest turn or phase, and says what was done.
pub fn undo(snapshots: &Snapshots, run: Option<&str>) -> anyhow::Result<String> {
    let Some((step, parts)) = snapshots.last_step(run) else { return refuse("there is nothing to undo") };
    if step.after.is_none() {
        bail!("\"{}\" is still under way, or its run was killed and is gone", step.name);
    }
    let undone = snapshots.undo(&step)?;
    if !undone.conflicts.is_empty() {
        bail!(
            "nothing was undone, since these have changed again after \"{}\": {}",
            step.name,
            undone.conflicts.join(", ")
        );
    }
    snapshots.change_steps(|steps| steps.retain(|step| !parts.contains(step)))?;
    let mut text = format!("Undid \"{}\".", step.name);
    for (label, paths) in [
        ("Restored", undone.restored),
        ("Not restored (too large, or an ignored folder)", undone.beyond_reach),
        ("Left as they are (changed after a kill, or perhaps the only copy of something)", undone.kept),
    ] {
        if !paths.is_empty() {
            text += &format!("\n{label}: {}", paths.join(", "));
        }
    }
    Ok(text)
}

/// What the newest turn or phase changed.
pub fn diff(snapshots: &Snapshots, run: &str) -> anyhow::Result<String> {
    let Some((step, _)) = snapshots.last_step(Some(run)) else { return Ok("No file has been changed.".into()) };
    Ok(format!("{}\n{}", step.name, snapshots.diff(step.before, step.after.map_or_else(|| snapshots.take(), Ok)?)?))
}
