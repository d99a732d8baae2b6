//! Lists, reads and copies a tree's files. No link is ever followed, since a command may have made
//! it.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};

use crate::{sight::looks_generated, write::replace_with};

const INSTALLED: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", "Pods"];

/// Paths from the root.
#[derive(Default)]
pub(super) struct Listing {
    /// Files and links.
    pub files: BTreeSet<PathBuf>,
    /// Folders of dependencies, whose files are not among those.
    pub installed: Vec<PathBuf>,
}

/// Which of a tree's files to list. Git's folders and those that a tool fills are never among them.
#[derive(Default)]
pub(super) struct Filter {
    pub takes_ignored: bool,
    pub excluded: Vec<PathBuf>,
    /// The folders that this other tree has are the project's own, whatever they are called.
    pub base: Option<PathBuf>,
}

pub(super) fn list(root: &Path, filter: Filter) -> io::Result<Listing> {
    let Filter {
        takes_ignored,
        excluded,
        base,
    } = filter;
    let top = root.to_owned();
    let is_wanted = move |entry: &ignore::DirEntry| {
        let path = entry.path();
        let is_own = || {
            base.iter()
                .zip(path.strip_prefix(&top))
                .any(|(base, it)| base.join(it).is_dir())
        };
        let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
        let is_filled =
            is_folder && (looks_generated(path) || path.join(MIRROR_MARK).exists()) && !is_own();
        entry.file_name() != ".git" && !is_filled && !excluded.iter().any(|it| it == path)
    };
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(!takes_ignored)
        .hidden(false)
        .ignore(false)
        .parents(false);
    let mut listing = Listing::default();
    let mut folders = BTreeSet::new();
    for entry in walk.filter_entry(is_wanted).build() {
        let entry = entry.map_err(io::Error::other)?;
        let path = entry
            .path()
            .strip_prefix(root)
            .unwrap_or(entry.path())
            .to_owned();
        match entry.file_type() {
            Some(kind) if kind.is_dir() => folders.insert(path),
            Some(kind) if kind.is_file() || kind.is_symlink() => listing.files.insert(path),
            _ => false,
        };
    }
    let candidates = folders
        .iter()
        .flat_map(|folder| INSTALLED.map(|name| folder.join(name)));
    let is_installed = |path: &PathBuf| {
        !folders.contains(path) && !listing.files.contains(path) && root.join(path).is_dir()
    };
    listing.installed = candidates.filter(is_installed).collect();
    Ok(listing)
}

/// Marks a folder of links to the user's dependencies.
pub(super) const MIRROR_MARK: &str = ".coppice-links";

/// Every file and link of a tree that only we have written.
pub(super) fn all(root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for entry in WalkBuilder::new(root).standard_filters(false).build() {
        let entry = entry.map_err(io::Error::other)?;
        if entry.file_type().is_some_and(|kind| !kind.is_dir()) {
            paths.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
    }
    Ok(paths)
}

/// What a path holds, unless that is a folder or nothing.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    File {
        #[serde(with = "in_base64")]
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
}

mod in_base64 {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(input)?)
            .map_err(Error::custom)
    }
}

/// Whether the way from the root to a path leads through no link.
pub(super) fn is_direct(root: &Path, path: &Path) -> bool {
    let mut folders = path
        .ancestors()
        .skip(1)
        .filter(|it| it.file_name().is_some());
    !folders.any(|folder| root.join(folder).is_symlink())
}

fn kind(root: &Path, path: &Path) -> Option<fs::Metadata> {
    let found = root.join(path).symlink_metadata().ok()?;
    ((found.is_file() || found.is_symlink()) && is_direct(root, path)).then_some(found)
}

pub(super) fn read(root: &Path, path: &Path) -> io::Result<Option<Content>> {
    let file = root.join(path);
    Ok(match kind(root, path) {
        None => None,
        Some(found) if found.is_symlink() => Some(Content::Link(fs::read_link(file)?)),
        Some(found) => Some(Content::File {
            bytes: fs::read(file)?,
            mode: found.permissions().mode() & 0o777,
        }),
    })
}

pub(super) fn write(file: &Path, content: &Content) -> io::Result<()> {
    match content {
        Content::File { bytes, mode } => {
            replace_with(file, bytes, Some(fs::Permissions::from_mode(*mode)))
        }
        Content::Link(target) => {
            fs::create_dir_all(file.with_file_name(""))?;
            fs::remove_file(file).ok();
            symlink(target, file)
        }
    }
}

/// Writes a file, or removes it.
pub(super) fn set(file: &Path, content: Option<&Content>) -> io::Result<()> {
    match content {
        Some(content) => write(file, content),
        None if file.symlink_metadata().is_ok_and(|found| !found.is_dir()) => fs::remove_file(file),
        None => Ok(()),
    }
}

/// Copies a file or a link, if there is one.
pub(super) fn copy(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    let Some(found) = kind(from, path) else {
        return Ok(());
    };
    let (original, copy) = (from.join(path), to.join(path));
    fs::create_dir_all(copy.with_file_name(""))?;
    let copied = if found.is_symlink() {
        fs::read_link(&original).and_then(|target| symlink(target, copy))
    } else {
        fs::copy(&original, copy).map(drop)
    };
    copied.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}
