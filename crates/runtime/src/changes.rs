//! The texts of changed files, as far as a model or a report may see them.

use coppice_workspace::{
    Source, Workspace,
    tree::{Digest, TreePath, TreeStore},
};

use crate::record::Changed;

const LONGEST_TEXT: usize = 1 << 20;

/// A file's text before and after, with secrets masked. A missing file's text is empty. There are
/// none if the file is binary, large or hidden.
pub(crate) type Texts = Option<(String, String)>;

/// Reads each change's texts when it is asked for, so that only one file is in memory at a time.
pub(crate) fn with_texts<'a>(
    changes: &'a [Changed],
    store: &'a TreeStore,
    workspace: &'a Workspace,
) -> impl Iterator<Item = (&'a Changed, Texts)> {
    let path = |change: &Changed| workspace.root.join(TreePath::parse(&change.path));
    let is_readable = workspace.policy.readable_below(&workspace.root);
    workspace.secrets.refresh(changes.iter().map(path));
    changes.iter().map(move |change| {
        let source = Source::Output(&change.path);
        let text = |content: Option<Digest>| {
            let text = content.map_or(Some(String::new()), |it| store.text(it))?;
            (is_readable(&path(change)) && text.len() <= LONGEST_TEXT)
                .then(|| workspace.secrets.mask(text, source).into_inner())
        };
        (change, text(change.before).zip(text(change.after)))
    })
}
