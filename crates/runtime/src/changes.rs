//! The texts and the diffs of changed files, as far as a model or a report may see them.

use std::{collections::HashMap, fmt, io};

use coppice_workspace::{
    Source, Workspace,
    tree::{Change, Digest, FileType, Node, TreePath, TreeStore},
};
use serde::{Deserialize, Serialize};

use crate::{record::Changed, tracker::content};

pub(crate) const LONGEST_TEXT: usize = 1 << 20;

/// A file's text before and after, with secrets masked. A missing file's text is empty. There are
/// none if the file is binary, large or hidden.
pub(crate) type Texts = Option<(String, String)>;

/// How one file has changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileDiff {
    /// From the git root.
    pub path: String,
    /// What its lines do not show, such as `renamed from a.py` or `mode 644 to 755`.
    pub notes: Vec<String>,
    /// How many lines it has gained.
    pub added: usize,
    /// How many it has lost.
    pub removed: usize,
    /// The hunks of a unified diff, with secrets masked.
    pub hunks: String,
}

impl fmt::Display for FileDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, hunks, .. } = self;
        if !self.notes.is_empty() {
            writeln!(f, "{path}: {}", self.notes.join(", "))?;
        }
        if !hunks.is_empty() {
            write!(f, "--- a/{path}\n+++ b/{path}\n{hunks}")?;
        }
        Ok(())
    }
}

/// One file's change, with a rename taken as one.
pub(crate) struct Versions {
    pub old_path: String,
    pub path: String,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Versions {
    pub fn of(changes: &[Change], store: &TreeStore) -> io::Result<Vec<Self>> {
        let renames = store.renames(changes)?;
        let (moved, kept): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|it| renames.contains_key(&it.path));
        let sources = HashMap::<_, _>::from_iter(moved.iter().map(|it| (&renames[&it.path], *it)));
        let file = |node: Option<Node>| node.filter(|it| !it.is_folder());
        let versions = kept.into_iter().map(|change| {
            let source = sources.get(&change.path).unwrap_or(&change);
            Self {
                old_path: source.path.to_string(),
                path: change.path.to_string(),
                before: file(source.before),
                after: file(change.after),
            }
        });
        Ok(versions.collect())
    }

    fn notes(&self) -> Vec<String> {
        use FileType::{File, Link};
        let mut notes = Vec::new();
        if self.old_path != self.path {
            notes.push(format!("renamed from {}", self.old_path));
        }
        let note = match [self.before, self.after].map(|node| node.map(|it| it.form)) {
            [None, Some(Link)] => "new link".into(),
            [None, Some(File { mode })] if mode & 0o100 != 0 => "new, executable".into(),
            [None, _] => "new".into(),
            [Some(Link), None] => "deleted link".into(),
            [_, None] => "deleted".into(),
            [Some(Link), Some(Link)] => "link".into(),
            [_, Some(Link)] => "now a link".into(),
            [Some(Link), _] => "no longer a link".into(),
            [Some(File { mode: old }), Some(File { mode })] if old != mode => {
                format!("mode {old:o} to {mode:o}")
            }
            _ => return notes,
        };
        notes.push(note);
        notes
    }

    pub fn diff(&self, texts: &Texts) -> FileDiff {
        let mut diff = FileDiff {
            path: self.path.clone(),
            notes: self.notes(),
            ..FileDiff::default()
        };
        let [before, after] = [self.before, self.after].map(|node| node.map(|it| it.digest));
        match texts {
            _ if before == after => {}
            None => diff.notes.push("binary, large or hidden".into()),
            Some((old, new)) => diff.hunks = coppice_workspace::diff(old, new),
        }
        if diff.hunks.is_empty() && diff.notes.is_empty() {
            let note = "only its line endings, its encoding or a secret changed";
            diff.notes.push(note.into());
        }
        let count = |mark| diff.hunks.lines().filter(|it| it.starts_with(mark)).count();
        (diff.added, diff.removed) = (count('+'), count('-'));
        diff
    }
}

/// Reads a file's texts when they are asked for, so that only one file is in memory at a time.
pub(crate) struct TextReader<'a> {
    store: &'a TreeStore,
    workspace: &'a Workspace,
    is_readable: Box<dyn Fn(&std::path::Path) -> bool + 'a>,
}

impl<'a> TextReader<'a> {
    /// The secrets of the credential files among `paths` are learned first.
    pub fn new(
        paths: impl Iterator<Item = TreePath>,
        store: &'a TreeStore,
        workspace: &'a Workspace,
    ) -> Self {
        workspace
            .secrets
            .refresh(paths.map(|path| workspace.root.join(path)));
        Self {
            store,
            workspace,
            is_readable: Box::new(workspace.policy.readable_below(&workspace.root)),
        }
    }

    fn text(&self, path: &str, content: Option<Digest>, longest: usize) -> Option<String> {
        let Workspace { root, secrets, .. } = self.workspace;
        let text = content.map_or(Some(String::new()), |it| self.store.text(it))?;
        let is_shown = (self.is_readable)(&root.join(TreePath::parse(path)));
        (is_shown && text.len() <= longest)
            .then(|| secrets.mask(text, Source::Output(path)).into_inner())
    }

    pub fn texts(&self, file: &Versions, longest: usize) -> Texts {
        let old = self.text(&file.old_path, content(file.before), longest);
        old.zip(self.text(&file.path, content(file.after), longest))
    }
}

pub(crate) fn with_texts<'a>(
    changes: &'a [Changed],
    store: &'a TreeStore,
    workspace: &'a Workspace,
) -> impl Iterator<Item = (&'a Changed, Texts)> {
    let paths = changes.iter().map(|it| TreePath::parse(&it.path));
    let reader = TextReader::new(paths, store, workspace);
    changes.iter().map(move |change| {
        let text = |content| reader.text(&change.path, content, LONGEST_TEXT);
        (change, text(change.before).zip(text(change.after)))
    })
}

/// A unified diff, for reading. The files that come after `longest` bytes of it are only counted.
pub(crate) fn unified_diff(
    changes: &[Change],
    store: &TreeStore,
    workspace: &Workspace,
    longest: usize,
) -> io::Result<String> {
    let reader = TextReader::new(changes.iter().map(|it| it.path.clone()), store, workspace);
    let files = Versions::of(changes, store)?;
    let mut diff = String::new();
    for (at, file) in files.iter().enumerate() {
        if diff.len() > longest {
            diff += &format!("{} more files have changed\n", files.len() - at);
            break;
        }
        diff += &file.diff(&reader.texts(file, longest)).to_string();
    }
    Ok(diff)
}
