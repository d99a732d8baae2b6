//! `AGENTS.md` files and skills.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{Workspace, text};

/// In order of preference. Letter case does not matter.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

fn find(folder: &Path, wanted: &[&str]) -> Option<PathBuf> {
    let mut names: Vec<_> = folder
        .read_dir()
        .ok()?
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    names.sort();
    wanted
        .iter()
        .find_map(|wanted| names.iter().find(|name| name.eq_ignore_ascii_case(wanted)))
        .map(|name| folder.join(name))
}

/// A repository's link must not bring in a file that the model may not read.
fn read_from_project(workspace: &Workspace, path: &Path) -> Result<String, String> {
    let name = workspace.name(path);
    if !path
        .canonicalize()
        .is_ok_and(|real| real.starts_with(&workspace.root))
    {
        return Err(format!("{name} leads outside the workspace"));
    }
    text::read_document(path).map_err(|error| format!("{name}: {error}"))
}

/// The instruction files of the folders from the root down to `folder`: each name, and its text or
/// why it is unread.
pub fn on_the_way_to(
    workspace: &Workspace,
    folder: &Path,
) -> Vec<(String, Result<String, String>)> {
    let folders = folder
        .ancestors()
        .take_while(|folder| folder.starts_with(&workspace.root));
    let mut files: Vec<PathBuf> = folders
        .filter_map(|folder| find(folder, &FILE_NAMES))
        .collect();
    files.reverse();
    files
        .iter()
        .map(|path| (workspace.name(path), read_from_project(workspace, path)))
        .collect()
}

/// The instructions in the user's configuration folder.
pub fn of_user(folder: &Path) -> Option<Result<String, String>> {
    let path = find(folder, &FILE_NAMES)?;
    Some(text::read_document(&path).map_err(|error| format!("{}: {error}", path.display())))
}

/// Instructions that the model loads when it needs them.
#[derive(Clone)]
pub struct Skill {
    /// When to load it.
    pub description: String,
    /// The folder that holds it and its other files.
    pub folder: String,
    /// The instructions.
    pub text: String,
}

/// Skills by name. A project's replace the user's.
#[derive(Clone, Default)]
pub struct Skills(pub BTreeMap<String, Skill>);

impl Skills {
    /// Finds a workspace's skills.
    pub fn find(workspace: &Workspace) -> Self {
        let mut skills = BTreeMap::new();
        let home = std::env::home_dir().unwrap_or_default();
        for (base, is_project) in [(&home, false), (&workspace.root, true)] {
            let shelves = [".claude/skills", ".agents/skills"].map(|shelf| base.join(shelf));
            for folder in shelves
                .iter()
                .flat_map(|shelf| shelf.read_dir().into_iter().flatten().flatten())
            {
                let Some(path) = find(&folder.path(), &["SKILL.md"]) else {
                    continue;
                };
                let read = if is_project {
                    read_from_project(workspace, &path).ok()
                } else {
                    text::read_document(&path).ok()
                };
                let Some(text) = read else { continue };
                let name = front_matter(&text, "name")
                    .unwrap_or(folder.file_name().to_string_lossy().into());
                let folder = match folder.path().strip_prefix(&home) {
                    Ok(rest) if !is_project => format!("~/{}", rest.display()),
                    _ => workspace.name(&folder.path()),
                };
                skills.insert(
                    name,
                    Skill {
                        description: front_matter(&text, "description").unwrap_or_default(),
                        folder,
                        text,
                    },
                );
            }
        }
        Self(skills)
    }
}

/// A text field of the front matter, on one line or folded over several. Real skills are often not
/// valid YAML.
fn front_matter(text: &str, key: &str) -> Option<String> {
    let mut lines = text
        .trim_start()
        .strip_prefix("---")?
        .lines()
        .take_while(|line| line.trim_end() != "---");
    let first = lines
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?
        .trim();
    let first = if first.len() <= 2 && first.starts_with(['>', '|']) {
        ""
    } else {
        first
    };
    let rest = lines.take_while(|line| line.starts_with([' ', '\t']) || line.is_empty());
    let words: Vec<&str> = [first]
        .into_iter()
        .chain(rest)
        .flat_map(str::split_whitespace)
        .collect();
    Some(words.join(" ").trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
}
