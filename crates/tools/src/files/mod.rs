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
mod write;

pub use edit::EditFile;
pub use page::{Page, Paging, around};
pub use read::ReadFile;
pub use search::{Grep, Ls};
pub use seen::Seen;
pub use write::WriteFile;

use std::{borrow::Cow, io, path::Path};

use coppice_workspace::{Contents, Source, Workspace, text};

use crate::{ToolContext, schema::nearest};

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
