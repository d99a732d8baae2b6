//! The tools that read, search and change files.

mod edit;
mod listing;
mod matching;
mod notebook;
mod page;
mod read;
mod scope;
mod search;
mod seen;
mod syntax;
mod write;

pub use edit::EditFile;
pub use page::{Page, Paging, around};
pub use read::ReadFile;
pub use search::{Grep, Ls};
pub use seen::Seen;
pub use write::WriteFile;

use std::{borrow::Cow, io, path::Path};

use coppice_sandbox::Level;
use coppice_workspace::{Contents, Source, Workspace, text};

use crate::{Output, ToolContext, schema::nearest};

/// A file's text as the model is shown it, and so as `grep` searches it.
pub(crate) fn as_shown<'a>(path: &Path, text: &'a str) -> Cow<'a, str> {
    match notebook::Notebook::parse(path, text) {
        Some(notebook) => notebook.render().into(),
        None => text::with_line_feeds(text),
    }
}

/// A small file's text as `read_file` shows it, if the model may read it.
pub fn shown_text(workspace: &Workspace, path: &str) -> Option<String> {
    let path = workspace.readable(path).ok()?;
    let text = text::read_document(&path).ok()?;
    Some(masked(workspace, &path, as_shown(&path, &text)))
}

/// Masks text from a file, so that it can be cut.
fn masked(workspace: &Workspace, path: &Path, text: impl Into<String>) -> String {
    let source = Source::File(path);
    workspace.secrets.mask(text.into(), source).into_inner()
}

/// What the model is told when it has put a file in the run's own `/tmp`. The real folder differs
/// from run to run, so only the user is told that.
pub(crate) fn tmp_notice(workspace: &Workspace) -> String {
    // Commands that only read may have a sandbox of their own, of which nothing is kept.
    let promise = match workspace.policy.limits().level {
        Level::ReadOnly => "",
        _ => " They are told where to find the files that you leave there.",
    };
    format!("[/tmp is private to this run, so the user does not see it.{promise}]")
}

/// Says so if the user will not find a file that has been written at `path`.
fn note_if_temporary(workspace: &Workspace, path: &Path, output: &mut Output) {
    let Some(sandbox) = workspace.sandbox() else {
        return;
    };
    if path.starts_with(sandbox.private_tmp()) {
        output.append(&tmp_notice(workspace));
    } else if path.starts_with(sandbox.temporary()) {
        output.append(
            "[$TMPDIR is deleted when the run ends, so it is no place for the user's files.]",
        );
    }
}

/// An error for the model, with the likely file where the path is a near miss.
fn cannot(context: &ToolContext, verb: &str, path: &Path, error: &io::Error) -> String {
    let name = context.workspace.name(path);
    if error.kind() != io::ErrorKind::NotFound {
        return format!("Cannot {verb} {name}: {error}.");
    }
    let siblings = path
        .parent()
        .and_then(|folder| folder.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let siblings: Vec<String> = siblings
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    match nearest(&wanted, siblings.iter().map(String::as_str)) {
        Some(near) => {
            format!(
                "{name} does not exist. Did you mean {}?",
                context.workspace.name(&path.with_file_name(near))
            )
        }
        None => format!("{name} does not exist."),
    }
}

/// A file's content as the user sees it.
fn existing(context: &ToolContext, path: &Path) -> io::Result<Contents> {
    context
        .workspace
        .read_contents(path)?
        .ok_or(io::ErrorKind::NotFound.into())
}
