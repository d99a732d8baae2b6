//! Works with a model that cannot make tool calls by itself, by constraining what the server may
//! generate.
//!
//! Such a model is usually small, so it gets a short prompt and few tools (`toolset`), and each
//! request allows only the calls that can help now (`steering`).

mod memo;
mod steering;
mod toolset;

use coppice_context::ToolSpec;
use coppice_provider::constrained::reply_schema;
use coppice_workspace::Workspace;
use serde_json::{Value, json};

pub(crate) use memo::Memo;
pub(crate) use steering::Steering;
pub(crate) use toolset::{instructions, narrow};

use crate::{ConversationState, check_files::FileRole, record::Purpose};

const MOST_NAMED_FILES: usize = 4;
/// A local server reads a few hundred bytes a second, so a larger file waits until the model asks
/// for it.
const LARGEST_NAMED_FILE: u64 = 8_000;

/// The calls that read the files that a phase names, or list them, and run its checks. A small
/// model that is left to look for these facts makes them up.
pub(crate) fn opening_calls(
    purpose: &Purpose,
    workspace: &Workspace,
) -> Vec<(&'static str, Value)> {
    let Some(order) = purpose.phase() else {
        return Vec::new();
    };
    let is_small_file = |word: &&str| {
        let path = workspace.folder.join(word).canonicalize().ok();
        let file = path
            .filter(|path| path.starts_with(&workspace.root))
            .and_then(|path| path.metadata().ok());
        file.is_some_and(|file| file.is_file() && file.len() <= LARGEST_NAMED_FILE)
    };
    let words = order
        .assignment
        .body
        .split(|c: char| c.is_whitespace() || "`'\"(),:;".contains(c));
    let mut named = Vec::new();
    for path in words
        .map(|word| word.trim_end_matches(['.', '?', '!']))
        .filter(is_small_file)
    {
        if named.len() < MOST_NAMED_FILES && !named.contains(&path) {
            named.push(path);
        }
    }
    let mut calls: Vec<_> = named
        .iter()
        .map(|path| ("read_file", json!({"path": path})))
        .collect();
    if !named
        .iter()
        .any(|path| FileRole::of(path, &[]) == FileRole::Work)
    {
        calls.push(("shell", json!({"command": "ls -p | head -n 50"})));
    }
    calls.extend(
        one_line_checks(purpose)
            .into_iter()
            .map(|check| ("test", json!({"command": check}))),
    );
    calls
}

fn one_line_checks(purpose: &Purpose) -> Vec<String> {
    purpose
        .checks()
        .iter()
        .filter(|check| !check.contains('\n'))
        .cloned()
        .collect()
}

/// The schema that the next reply must follow.
pub(crate) fn schema(state: &ConversationState, workspace: &Workspace) -> Value {
    let checks = one_line_checks(&state.purpose);
    let text_of = |name: &str| coppice_tools::shown_text(workspace, name);
    let allowed = |tool: &ToolSpec| {
        state
            .steering
            .arguments(state.conversation(), tool, &checks, text_of)
    };
    let mut tools: Vec<_> = state
        .tools
        .iter()
        .filter_map(|tool| Some((&*tool.name, allowed(tool)?)))
        .collect();
    tools.extend(toolset::answer(&state.tools));
    reply_schema(tools)
}

/// The lines around an edit as they now are, from its diff. A small model does not keep track of
/// them.
pub(crate) fn text_after_edit(diff: &str) -> String {
    let lines = diff
        .lines()
        .filter_map(|line| line.strip_prefix([' ', '+']));
    format!("It now reads:\n{}", lines.collect::<Vec<_>>().join("\n"))
}
