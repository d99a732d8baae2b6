//! The folders that tools fill, as opposed to people.

use std::{ffi::OsStr, path::Path};

/// What a tool keeps in a folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// Installed packages.
    Dependencies,
    /// What a tool can do without.
    Cache,
    /// What a build makes.
    Output,
}

/// Projects use some of these names for their own files too, so those count only if git ignores
/// the folder.
const FOLDERS: [(&str, Content, Counts); 15] = [
    ("node_modules", Content::Dependencies, Counts::Always),
    (".venv", Content::Dependencies, Counts::Always),
    ("venv", Content::Dependencies, Counts::Always),
    ("vendor", Content::Dependencies, Counts::IfIgnored),
    ("Pods", Content::Dependencies, Counts::IfIgnored),
    ("__pycache__", Content::Cache, Counts::Always),
    (".pytest_cache", Content::Cache, Counts::Always),
    (".tox", Content::Cache, Counts::Always),
    (".cache", Content::Cache, Counts::IfIgnored),
    (".vite", Content::Cache, Counts::IfIgnored),
    (".vite-temp", Content::Cache, Counts::IfIgnored),
    (".next", Content::Output, Counts::IfIgnored),
    ("build", Content::Output, Counts::IfIgnored),
    ("dist", Content::Output, Counts::IfIgnored),
    ("target", Content::Output, Counts::IfIgnored),
];

#[derive(Clone, Copy, PartialEq)]
enum Counts {
    Always,
    IfIgnored,
}

/// Marks a worktree's folder of links to the user's dependencies.
pub const LINKS_MARK: &str = ".coppice-links";

/// What a folder of this name holds, given that git ignores it.
pub fn content_of(folder: &Path) -> Option<Content> {
    let found = FOLDERS.iter().find(|(name, ..)| folder.ends_with(name));
    found.map(|(_, content, _)| *content)
}

/// Whether a folder of this name is filled by a tool, whatever a `.gitignore` says.
pub fn is_always_generated(name: &OsStr) -> bool {
    let is_it =
        |(known, _, counts): &(&str, _, Counts)| name == *known && *counts == Counts::Always;
    FOLDERS.iter().any(is_it)
}

/// Whether a folder's name or its tag says that a tool fills it.
pub fn looks_generated(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    // `venv` is also the name of a package, in Python's own source and in others.
    if folder.ends_with("venv") {
        return ["pyvenv.cfg", "bin", "lib"].into_iter().any(has);
    }
    folder.file_name().is_some_and(is_always_generated)
        || has("CACHEDIR.TAG")
        || (content_of(folder) == Some(Content::Dependencies) && has(LINKS_MARK))
}

/// Whether a tool can fill an ignored folder again.
pub fn is_rebuilt(folder: &Path) -> bool {
    content_of(folder).is_some() || looks_generated(folder)
}

/// Whether an ignored file is one that a tool keeps only to be quicker, or writes anew at each run.
pub fn is_cache_file(path: &Path) -> bool {
    const ENDINGS: [&str; 7] = [
        ".pyc",
        ".pyo",
        ".tsbuildinfo",
        ".eslintcache",
        ".stylelintcache",
        ".coverage",
        ".DS_Store",
    ];
    ENDINGS
        .iter()
        .any(|it| path.as_os_str().as_encoded_bytes().ends_with(it.as_bytes()))
}

/// Whether builds and installs need to write a folder of this name, if a project has one.
pub fn is_written_by_builds(name: &str) -> bool {
    is_always_generated(name.as_ref()) || content_of(name.as_ref()) == Some(Content::Output)
}
