//! Which files a search covers, and which it passes over.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    sync::{Mutex, PoisonError},
};

use coppice_context::Kind;
use coppice_sandbox::paths::below;
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, WalkState};
use unicode_normalization::UnicodeNormalization;

use super::{
    cannot,
    listing::{Finding, Listing},
};
use crate::{Output, ToolContext, output::Attempt};

pub struct Scope<'a> {
    context: &'a ToolContext,
    start: PathBuf,
    glob: Option<GlobMatcher>,
    with_ignored: bool,
    is_readable: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    /// Whether only the folder's own entries count.
    pub is_shallow: bool,
}

impl<'a> Scope<'a> {
    pub fn new(
        context: &'a ToolContext,
        path: Option<String>,
        glob: Option<String>,
        ignored: Option<bool>,
    ) -> Attempt<Self> {
        let start = context.workspace.readable(&path.unwrap_or_default())?;
        start
            .metadata()
            .map_err(|error| cannot(context, "search", &start, &error))?;
        let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| {
            let glob: String = glob.nfc().collect();
            let glob = if glob.contains('/') {
                glob.trim_start_matches("./").into()
            } else {
                format!("**/{glob}")
            };
            GlobBuilder::new(&glob)
                .literal_separator(true)
                .build()
                .map(|glob| glob.compile_matcher())
        });
        let glob = glob
            .transpose()
            .map_err(|error| format!("Bad glob: {error}."))?;
        let is_readable = Arc::new(context.workspace.policy.readable_below(&start));
        Ok(Self {
            context,
            start,
            glob,
            with_ignored: ignored == Some(true),
            is_readable,
            is_shallow: false,
        })
    }

    pub fn has_glob(&self) -> bool {
        self.glob.is_some()
    }

    fn includes(&self, path: &Path) -> bool {
        let Some(glob) = &self.glob else { return true };
        let matches = |path: &Path| {
            if path.as_os_str().is_ascii() {
                glob.is_match(path)
            } else {
                glob.is_match(path.to_string_lossy().nfc().collect::<String>())
            }
        };
        [&self.start, &self.context.workspace.folder]
            .into_iter()
            .filter_map(|base| below(base, path))
            .any(matches)
    }

    /// Each thread gets its own `visit`.
    fn walk<Visit: FnMut(DirEntry) + Send>(&self, visit: impl Fn() -> Visit) {
        let mut walk = WalkBuilder::new(&self.start);
        walk.standard_filters(!self.with_ignored)
            .hidden(false)
            .require_git(false);
        let is_readable = self.is_readable.clone();
        walk.filter_entry(move |entry| !is_git(entry.path()) && is_readable(entry.path()));
        if self.is_shallow {
            // A second thread has nothing to do in one folder, and waiting for it takes a
            // millisecond.
            walk.max_depth(Some(1)).threads(1);
        }
        walk.build_parallel().run(|| {
            let mut visit = visit();
            Box::new(move |entry| {
                entry.into_iter().for_each(&mut visit);
                if self.context.is_abandoned() {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
    }

    /// Lists what `look` finds in each entry. Each thread gets its own.
    pub fn search<Look>(&self, things: &str, look: impl Fn() -> Look) -> Output
    where
        Look: FnMut(&DirEntry) -> Option<Finding> + Send,
    {
        let listing = Mutex::new(Listing::default());
        self.walk(|| {
            let mut look = look();
            let listing = &listing;
            move |entry: DirEntry| {
                if let Some(finding) = self.includes(entry.path()).then(|| look(&entry)).flatten() {
                    listing
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .add(entry.into_path(), finding);
                }
            }
        });
        let listing = listing.into_inner().unwrap_or_else(PoisonError::into_inner);
        if listing.is_empty() {
            return Output::new(Kind::Search, format!("No {things}.{}", self.passed_over()));
        }
        listing.output(self.context, things)
    }

    /// Names the links and ignored entries that could hold what was not found. The walker does not
    /// report what it ignores, so this takes a second walk.
    fn passed_over(&self) -> String {
        let entries = Mutex::new(Vec::new());
        self.walk(|| {
            |entry| {
                entries
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(entry)
            }
        });
        let entries: Vec<DirEntry> = entries.into_inner().unwrap_or_else(PoisonError::into_inner);
        let visited: HashSet<&std::ffi::OsStr> = entries
            .iter()
            .map(|entry| entry.path().as_os_str())
            .collect();
        let is_entered = |entry: &&DirEntry| {
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && (entry.depth() == 0 || !self.is_shallow)
        };
        let children = entries
            .iter()
            .filter(is_entered)
            .filter_map(|folder| folder.path().read_dir().ok());
        let children = children.flatten().flatten().map(|child| child.path());
        let ignored = children.filter(|path| !visited.contains(path.as_os_str()));
        let links = entries
            .iter()
            .filter(|entry| entry.path_is_symlink())
            .map(|link| link.path().to_owned());
        self.remark(
            "Ignored, and not searched unless you set `ignored`",
            ignored,
        ) + &self.remark(
            "Links, and not followed unless you give one as `path`",
            links,
        )
    }

    fn remark(&self, what: &str, paths: impl Iterator<Item = PathBuf>) -> String {
        const NAMED: usize = 5;
        let paths = paths.filter(|path| !is_git(path) && (self.is_readable)(path));
        let mut names: Vec<(bool, String)> = paths
            .map(|path| (path.is_dir(), path))
            .filter(|(is_folder, path)| *is_folder || self.includes(path))
            .map(|(is_folder, path)| {
                (
                    is_folder,
                    self.context.workspace.name(&path) + if is_folder { "/" } else { "" },
                )
            })
            .collect();
        // A file that the glob names is the likeliest.
        names.sort_by(|a, b| (a.0 == self.has_glob(), &a.1).cmp(&(b.0 == self.has_glob(), &b.1)));
        let shown = names
            .iter()
            .take(NAMED)
            .map(|(_, name)| name.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        match names.len() {
            0 => String::new(),
            1..=NAMED => format!("\n{what}: {shown}"),
            count => format!("\n{what}: {shown} and {} more", count - NAMED),
        }
    }
}

fn is_git(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/.git")
}
