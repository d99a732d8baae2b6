//! `agent log diff`.

use coppice_runtime::{Divergence, StoredRun};
use serde_json::Value;

use crate::{exit::Exit, lines, terminal};

pub fn diff(first: &StoredRun, second: &StoredRun) -> anyhow::Result<Exit> {
    let (requests, divergence) = first.compare(second)?;
    let Some(Divergence {
        log,
        line,
        ours,
        theirs,
    }) = divergence
    else {
        terminal::print(&format!(
            "The runs are the same: {}.",
            lines::count(requests, "request")
        ));
        return Ok(Exit::DONE);
    };
    let difference = match (ours, theirs) {
        (Some(ours), Some(theirs)) => format!(
            "At line {line} of {log}, in {}",
            locate("record", &ours, &theirs)
        ),
        (None, _) => "The first run ends there, and the second goes on.".into(),
        (_, None) => "The second run ends there, and the first goes on.".into(),
    };
    terminal::print(&format!(
        "The runs part after request {requests}. {difference}"
    ));
    Ok(Exit::FAILED)
}

/// The innermost place at which two values differ, and how.
fn locate(path: &str, ours: &Value, theirs: &Value) -> String {
    let inner = match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => ours.iter().find_map(|(key, value)| {
            Some((
                key.clone(),
                value,
                theirs.get(key).filter(|other| *other != value)?,
            ))
        }),
        (Value::Array(ours), Value::Array(theirs)) => ours
            .iter()
            .zip(theirs)
            .enumerate()
            .find(|(_, (ours, theirs))| ours != theirs)
            .map(|(at, (ours, theirs))| (at.to_string(), ours, theirs)),
        _ => None,
    };
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| format!("{value:#}"), Into::into)
    };
    inner.map_or_else(
        || format!("{path}:\n{}", hunks(&text(ours), &text(theirs))),
        |(key, ours, theirs)| locate(&format!("{path}.{key}"), ours, theirs),
    )
}

/// The start of a unified diff.
pub fn hunks(old: &str, new: &str) -> String {
    let diff = coppice_workspace::diff(
        &format!("{}\n", old.trim_end_matches('\n')),
        &format!("{}\n", new.trim_end_matches('\n')),
    );
    diff.lines()
        .take(60)
        .map(|line| terminal::clip(line, 300))
        .collect::<Vec<_>>()
        .join("\n")
}
