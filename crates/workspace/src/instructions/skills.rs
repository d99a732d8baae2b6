//! Skills, which the model loads when it needs them, and commands, which the user does.

use std::collections::BTreeMap;

use super::{documents_in, find, front_matter, read_from_project};
use crate::{text, workspace::Workspace};

const INIT: &str = include_str!(concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../prompts/init.md"
));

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
    /// Finds the skills that a workspace offers to the model.
    pub fn find(workspace: &Workspace) -> Self {
        let mut skills = Self::all(workspace);
        let is_for_user = |skill: &Skill| {
            front_matter::field(&skill.text, "disable-model-invocation")
                .is_some_and(|it| it == "true")
        };
        skills.0.retain(|_, skill| !is_for_user(skill));
        skills
    }

    fn all(workspace: &Workspace) -> Self {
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
                let name = front_matter::field(&text, "name")
                    .unwrap_or(folder.file_name().to_string_lossy().into());
                let folder = match folder.path().strip_prefix(&home) {
                    Ok(rest) if !is_project => format!("~/{}", rest.display()),
                    _ => workspace.name(&folder.path()),
                };
                skills.insert(
                    name,
                    Skill {
                        description: front_matter::field(&text, "description").unwrap_or_default(),
                        folder,
                        text,
                    },
                );
            }
        }
        Self(skills)
    }
}

/// The prompts that the user can send as `/name`: `init`, skills, and the files of
/// `.claude/commands`.
pub struct Commands(pub(super) BTreeMap<String, String>);

impl Commands {
    /// Finds a workspace's commands. A project's replace the user's, and a skill replaces both.
    pub fn find(workspace: &Workspace) -> Self {
        let mut commands = BTreeMap::new();
        commands.insert("init".into(), INIT.into());
        let files = documents_in(workspace, ".claude/commands");
        // Two folders may each have one of a name, so `/folder:name` works too.
        for (path, text) in &files {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            commands.insert(name.into(), text.clone());
        }
        for (path, text) in files {
            commands.insert(
                path.with_extension("").to_string_lossy().replace('/', ":"),
                text,
            );
        }
        for (name, Skill { text, folder, .. }) in Skills::all(workspace).0 {
            commands.insert(name, format!("{text}\n\nIts other files are in {folder}."));
        }
        Self(commands)
    }

    /// Their names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// What a command's file says of it, and of its arguments.
    pub fn about(&self, name: &str) -> [Option<String>; 2] {
        ["description", "argument-hint"].map(|key| front_matter::field(self.0.get(name)?, key))
    }

    /// The message for a command. `$ARGUMENTS` stands for all its `arguments`, and `$0` for the
    /// first of their `words`.
    pub fn expand(&self, name: &str, arguments: &str, words: &[String]) -> Option<String> {
        let template = front_matter::body(self.0.get(name)?);
        let slot = regex::Regex::new(r"\$ARGUMENTS\[(\d+)\]|\$ARGUMENTS|\$(\d)\b").ok()?;
        let mut is_used = false;
        let text = slot.replace_all(template, |found: &regex::Captures| {
            let value = match found.get(1).or(found.get(2)) {
                Some(place) => place
                    .as_str()
                    .parse()
                    .ok()
                    .and_then(|at: usize| words.get(at).cloned()),
                None => Some(arguments.to_owned()),
            };
            is_used |= value.is_some();
            // A script's own `$1` stays as it is.
            value.unwrap_or_else(|| found[0].to_owned())
        });
        Some(if is_used || arguments.is_empty() {
            text.into()
        } else {
            format!("{text}\n\n{arguments}")
        })
    }
}
