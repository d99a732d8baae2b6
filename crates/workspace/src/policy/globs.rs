//! The one matcher of the globs in `--protect` and in rules.

use std::{
    collections::{BTreeSet, VecDeque},
    ffi::OsStr,
    path::{Component, Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use unicode_normalization::UnicodeNormalization;

use coppice_sandbox::paths::real_path;

use crate::generated::looks_generated;

/// Some globs, ready to be matched against real paths.
#[derive(Debug)]
pub struct Globs {
    /// The globs as the user wrote them.
    pub patterns: Vec<String>,
    root: PathBuf,
    builder: GitignoreBuilder,
    matcher: Gitignore,
    /// Every match is at or below one of these.
    starts: BTreeSet<PathBuf>,
}

impl Globs {
    /// Globs are read as in `.gitignore`, from the root and from the working folder. The error
    /// names a bad one.
    pub fn new(root: &Path, folder: &Path, globs: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(root);
        let mut starts = BTreeSet::new();
        for glob in globs {
            let bad = |why: &dyn std::fmt::Display| format!("the protected glob `{glob}`: {why}");
            let glob = glob.trim();
            if glob.is_empty() || glob.starts_with('!') {
                return Err(bad(&"expected a glob, such as tests/ or '*.lock'"));
            }
            let mut lines = Vec::new();
            if glob.trim_end_matches('/').contains('/')
                || glob.starts_with('.') && glob.trim_matches(['.', '/']).is_empty()
            {
                for (start, rest) in anchored(root, folder, glob) {
                    let fixed = start.strip_prefix(root).unwrap_or(&start).to_string_lossy();
                    let line = format!("/{}/{rest}", globset::escape(&fixed)).replace("//", "/");
                    lines.push(if line == "/" {
                        "/*".into()
                    } else {
                        line.trim_end_matches('/').to_owned()
                    });
                    starts.insert(start);
                }
            } else {
                // Without its slash, it covers a link to a folder too.
                lines.push(format!("**/{}", glob.trim_end_matches('/')));
                starts.insert(root.to_owned());
            }
            if lines.is_empty() {
                return Err(bad(&"it is outside the workspace"));
            }
            for line in lines {
                for spelling in spellings(&line) {
                    builder
                        .add_line(None, &spelling)
                        .map_err(|error| bad(&error))?;
                }
            }
        }
        let starts = starts
            .iter()
            .flat_map(|start| spellings(&start.to_string_lossy()))
            .map(PathBuf::from)
            .collect();
        Ok(Self {
            patterns: globs.into(),
            root: root.into(),
            matcher: builder.build().map_err(unusable)?,
            builder,
            starts,
        })
    }

    /// One glob that starts at the root of the file system.
    pub fn absolute(glob: &str) -> Result<Self, String> {
        Self::new("/".as_ref(), "/".as_ref(), &[glob.into()])
    }

    /// Whether every match is in this folder.
    pub fn is_only_below(&self, folder: &Path) -> bool {
        let is_there = |start: &PathBuf| real_path(start).is_ok_and(|it| it.starts_with(folder));
        self.starts.iter().all(is_there)
    }

    /// For absolute globs: those that match the same below `folder`, from that folder.
    pub fn seen_from(&self, folder: &Path) -> Vec<String> {
        let names = Vec::from_iter(folder.iter().skip(1));
        let mut found = BTreeSet::new();
        let readings = self
            .patterns
            .iter()
            .flat_map(|it| anchored(&self.root, &self.root, it));
        for (start, rest) in readings {
            let line = format!("{}/{rest}", globset::escape(&start.to_string_lossy()));
            let segments = Vec::from_iter(line.split('/').filter(|it| !it.is_empty()));
            descend(&segments, &names, &mut found);
        }
        found.into_iter().collect()
    }

    /// What matches in `folder` and not in `left_out`, and whether that is all. A large folder is
    /// not searched to its end, and hidden folders only where a glob names them.
    pub fn search_in(&self, folder: &Path, left_out: &Path) -> (Vec<PathBuf>, bool) {
        const MOST_ENTRIES: usize = 20_000;
        let starts = self.starts.iter().filter_map(|start| {
            let start = if folder.starts_with(start) {
                folder
            } else {
                start
            };
            start.starts_with(folder).then(|| (start.to_owned(), true))
        });
        let mut waiting = VecDeque::from_iter(starts);
        let mut found = Vec::new();
        for _ in 0..MOST_ENTRIES {
            let Some((path, is_searched)) = waiting.pop_front() else {
                return (found, true);
            };
            if path.starts_with(left_out) {
                continue;
            }
            if self.covers(&path) {
                found.push(path);
            } else if is_searched {
                waiting.extend(children(&path).map(|(path, is_folder)| {
                    let is_hidden = path
                        .file_name()
                        .is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
                    let is_searched = is_folder && !is_hidden && !looks_generated(&path);
                    (path, is_searched)
                }));
            }
        }
        (found, false)
    }

    /// Extends the globs so that a link that they cover stands for what it leads to as well. This
    /// searches the tree.
    pub fn with_link_targets(mut self) -> Result<Self, String> {
        let links = all_below(self.entries())
            .into_iter()
            .filter(|path| path.is_symlink());
        for target in links.filter_map(|link| real_path(&link).ok()) {
            if let Ok(inside) = target.strip_prefix(&self.root) {
                let line = format!("/{}", globset::escape(&inside.to_string_lossy()));
                self.builder.add_line(None, &line).map_err(unusable)?;
                self.starts.insert(target);
            }
        }
        self.matcher = self.builder.build().map_err(unusable)?;
        Ok(self)
    }

    /// Whether a real path, or a folder above it, matches.
    pub fn covers(&self, path: &Path) -> bool {
        let inside = path
            .strip_prefix(&self.root)
            .ok()
            .filter(|inside| !inside.as_os_str().is_empty());
        inside.is_some_and(|inside| {
            self.matcher
                .matched_path_or_any_parents(inside, path.is_dir())
                .is_ignore()
        })
    }

    /// The files, links and whole folders that match now.
    pub fn entries(&self) -> BTreeSet<PathBuf> {
        let mut entries = BTreeSet::new();
        // A command may have put a link in the place of a folder, and what is behind that is not
        // ours to touch.
        let is_real = |start: &&PathBuf| {
            start
                .parent()
                .is_none_or(|up| up.canonicalize().is_ok_and(|real| real == up))
        };
        for start in self.starts.iter().filter(is_real) {
            match start.symlink_metadata() {
                Ok(_) if self.covers(start) => drop(entries.insert(start.clone())),
                Ok(found) if found.is_dir() => self.search(start, &mut entries),
                _ => {}
            }
        }
        entries
    }

    fn search(&self, folder: &Path, entries: &mut BTreeSet<PathBuf>) {
        for (path, is_folder) in children(folder) {
            if self.matcher.matched(&path, is_folder).is_ignore() {
                entries.insert(path);
            } else if is_folder && !looks_generated(&path) {
                // Installs write files of every name, which a glob does not mean.
                self.search(&path, entries);
            }
        }
    }
}

/// Adds what is left of a glob's segments, in each way in which it can go down through these names.
fn descend(segments: &[&str], names: &[&OsStr], found: &mut BTreeSet<String>) {
    let fits = |glob: &str, name| {
        globset::Glob::new(glob).is_ok_and(|it| it.compile_matcher().is_match(name))
    };
    match (segments, names) {
        ([], _) => {}
        (_, []) => drop(found.insert(format!("./{}", segments.join("/")))),
        (["**", later @ ..], [_, deeper @ ..]) => {
            descend(later, names, found);
            descend(segments, deeper, found);
        }
        ([first, later @ ..], [name, deeper @ ..]) if fits(first, name) => {
            descend(later, deeper, found)
        }
        _ => {}
    }
}

/// A name in both Unicode normalizations, since nobody can see which one a file has.
fn spellings(name: &str) -> BTreeSet<String> {
    BTreeSet::from([name.into(), name.nfc().collect(), name.nfd().collect()])
}

/// The ways to read a glob with a slash: the path up to its first wildcard, and the rest.
fn anchored(root: &Path, folder: &Path, glob: &str) -> BTreeSet<(PathBuf, String)> {
    let glob = glob.trim_end_matches('/');
    let glob = glob.strip_suffix("/**").unwrap_or(glob);
    let fixed_end = glob.find(['*', '?', '[', '{']).map_or(glob.len(), |at| {
        glob[..at].rfind('/').map_or(0, |at| at + 1)
    });
    let (fixed, rest) = glob.split_at(fixed_end);
    // A leading slash is the root of the repository, unless the path is an absolute one within it.
    let fixed = if Path::new(fixed).starts_with(root) {
        fixed
    } else {
        fixed.trim_start_matches('/')
    };
    let as_written = [root, folder].map(|base| without_dots(&base.join(fixed)));
    let through_links = as_written
        .clone()
        .into_iter()
        .filter_map(|start| real_path(&start).ok());
    let starts = as_written
        .into_iter()
        .chain(through_links)
        .filter(|start| start.starts_with(root));
    starts.map(|start| (start, rest.to_owned())).collect()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// Each entry of a folder but git's own, and whether it is a folder itself. Links are not followed.
fn children(folder: &Path) -> impl Iterator<Item = (PathBuf, bool)> {
    let entries = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name() != ".git");
    entries.map(|entry| {
        (
            entry.path(),
            entry.file_type().is_ok_and(|kind| kind.is_dir()),
        )
    })
}

/// These paths, and all that is below them outside generated folders.
pub fn all_below(entries: impl IntoIterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let mut waiting = Vec::from_iter(entries);
    let mut all = BTreeSet::new();
    while let Some(path) = waiting.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let inside =
                children(&path).filter(|(path, is_folder)| !is_folder || !looks_generated(path));
            waiting.extend(inside.map(|(path, _)| path));
        }
        all.insert(path);
    }
    all
}

fn unusable(error: ignore::Error) -> String {
    format!("the protected globs: {error}")
}
