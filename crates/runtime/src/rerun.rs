//! Plays a run's recorded calls against the real tools, and finds the first output that differs.

use std::{path::Path, rc::Rc, sync::Arc};

use coppice_context::ResultId;
use coppice_journal::RunFolder;
use coppice_tools::Kit;
use coppice_tools::Toolbox;
use coppice_tools::schema;
use coppice_workspace::git::Git;
use regex::Regex;

use crate::{Audit, Record, Result, control, prompt, repetition::without_varying};

pub struct Difference {
    pub id: ResultId,
    pub label: String,
    pub recorded: String,
    pub now: String,
    /// An earlier call was interrupted. It is not played, so whatever it had done is missing.
    pub follows_interruption: bool,
}

/// `kit` works in a fresh copy of the workspace, which was at `recorded_root`. Returns how many outputs agreed.
pub async fn rerun(folder: &RunFolder, kit: Rc<Kit>, recorded_root: &Path) -> Result<(usize, Option<Difference>)> {
    let commits = Regex::new(r"\b[0-9a-f]{7,40}\b|(?m)^Date: .*").expect("a valid built-in pattern");
    let plain = |text: &str, root: &Path| without_varying(&text.replace(&*root.to_string_lossy(), "."));
    let (mut audit, mut agreed, mut toolboxes) = (Audit::open(folder)?, 0, Vec::new());
    let mut follows_interruption = false;
    while let Some((record, state)) = audit.advance()? {
        let (id, label, output) = match (record, toolboxes.last()) {
            (Record::Open { purpose, .. }, _) => {
                let folder = folder.clone();
                toolboxes.push(Toolbox::new(
                    kit.clone(),
                    Arc::new(move |name| folder.stored(name)),
                    state.access(purpose),
                ));
                continue;
            }
            (Record::Close { .. }, _) => {
                toolboxes.pop();
                continue;
            }
            (Record::Reply { .. }, Some(toolbox)) => {
                toolbox.replied();
                continue;
            }
            (Record::Commit { message, paths, failure: None, .. }, _) if !paths.is_empty() => {
                // If this fails, a later output shows it.
                Git(&kit.workspace).commit(paths, message).await.ok();
                continue;
            }
            (Record::Check { command, kept, .. }, Some(toolbox)) => {
                (*kept, format!("check {command}"), toolbox.check(command, state.room(0)?, &[]).await)
            }
            (Record::Result { result, .. }, Some(toolbox)) => {
                let frame = state.frame()?;
                follows_interruption |= result.text.ends_with(prompt!("interrupted"));
                // These read the run, not the workspace, or belong to a server that is not started here.
                let is_played = |name: &str| {
                    !control::only_logs(name) && !["task", "recall"].contains(&name) && !name.starts_with("mcp__")
                };
                let call = frame.conversation.unanswered().first().filter(|call| is_played(&call.name));
                let call = call.and_then(|call| frame.normalize(call).ok()).map(|normalized| normalized.call);
                let Some(call) = call.filter(|_| !result.text.ends_with(prompt!("interrupted"))) else { continue };
                (result.id, schema::label(&call), toolbox.run(&call, state.room(0)?, &[]).await)
            }
            _ => continue,
        };
        let recorded = plain(&std::fs::read_to_string(folder.output_path(id)).unwrap_or_default(), recorded_root);
        let now = plain(output.full.as_ref().unwrap_or(&output.text), &kit.workspace.root);
        // A commit that is made again has another time, and so another name.
        let [recorded, now] = [recorded, now]
            .map(|text| if label.contains("git ") { commits.replace_all(&text, "<commit>").into() } else { text });
        if recorded != now {
            return Ok((agreed, Some(Difference { id, label, recorded, now, follows_interruption })));
        }
        agreed += 1;
    }
    Ok((agreed, None))
}
