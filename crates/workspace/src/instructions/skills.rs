//! Skills, which the model loads when it needs them, and commands, which the user does.

use std::collections::BTreeMap;

use super::{Owner, find, front_matter};
use crate::workspace::Workspace;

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

/// Skills, by the names of their folders. The user's replace the project's.
#[derive(Clone, Default)]
pub struct Skills(pub BTreeMap<String, Skill>);

impl Skills {
    /// Finds the skills that a workspace offers to the model.
    pub fn find(workspace: &Workspace) -> Self {
        let mut skills = Self::all(workspace);
        skills
            .0
            .retain(|_, skill| !front_matter::is_set(&skill.text, "disable-model-invocation"));
        skills
    }

    fn all(workspace: &Workspace) -> Self {
        let mut skills = BTreeMap::new();
        let home = std::env::home_dir().unwrap_or_default();
        for (owner, base) in [(Owner::Project, &workspace.root), (Owner::User, &home)] {
            let mut shelves = owner.folders(workspace, "skills");
            shelves.push(base.join(".agents/skills"));
            for folder in shelves
                .iter()
                .flat_map(|it| it.read_dir().into_iter().flatten().flatten())
            {
                let path = find(&folder.path(), &["SKILL.md"]);
                let Some(Ok(text)) = path.map(|it| owner.read(workspace, &it)) else {
                    continue;
                };
                // A `~` would not be expanded between quotes.
                let place = match owner {
                    Owner::User => folder.path().to_string_lossy().into(),
                    Owner::Project => workspace.name(&folder.path()),
                };
                let skill = Skill {
                    description: front_matter::field(&text, "description").unwrap_or_default(),
                    text: text
                        .replace("${CLAUDE_SKILL_DIR}", &place)
                        .replace("${CLAUDE_PROJECT_DIR}", project_folder(workspace).as_str()),
                    folder: folder
                        .path()
                        .strip_prefix(&home)
                        .ok()
                        .filter(|_| owner == Owner::User)
                        .map_or(place, |it| format!("~/{}", it.display())),
                };
                skills.insert(folder.file_name().to_string_lossy().into(), skill);
            }
        }
        Self(skills)
    }
}

fn project_folder(workspace: &Workspace) -> String {
    workspace.name(&workspace.root).trim_end_matches('/').into()
}

/// The prompts that the user can send as `/name`: `init`, skills, and the files of
/// `.claude/commands`.
pub struct Commands(pub(super) BTreeMap<String, String>);

impl Commands {
    /// Finds a workspace's commands. The user's replace the project's, and a skill replaces both.
    pub fn find(workspace: &Workspace) -> Self {
        let mut commands = BTreeMap::new();
        commands.insert("init".into(), INIT.into());
        let mut files = [Owner::Project, Owner::User]
            .map(|it| it.documents(workspace, "commands"))
            .concat();
        for (_, text) in &mut files {
            *text = text.replace("${CLAUDE_PROJECT_DIR}", &project_folder(workspace));
        }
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
            let command = format!("{text}\n\nIts other files are in {folder}.");
            if let Some(other) = front_matter::field(&text, "name") {
                commands.entry(other).or_insert(command.clone());
            }
            commands.insert(name, command);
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
    /// first of their `words`, as does the first name that its file declares.
    pub fn expand(&self, name: &str, arguments: &str, words: &[String]) -> Option<String> {
        let file = self.0.get(name)?;
        let names = front_matter::list(file, "arguments");
        let slot = regex::Regex::new(r"(\\*)\$(ARGUMENTS\[(\d+)\]|ARGUMENTS|\w+)").ok()?;
        let mut is_used = false;
        let text = slot.replace_all(front_matter::body(file), |found: &regex::Captures| {
            let (slashes, token) = (&found[1], &found[2]);
            let number = found
                .get(3)
                .map_or(token, |it| it.as_str())
                .parse::<usize>()
                .ok();
            let value = match (number, names.iter().position(|it| it == token)) {
                (Some(place), _) => words.get(place).cloned(),
                (_, Some(place)) => Some(words.get(place).cloned().unwrap_or_default()),
                _ if token == "ARGUMENTS" => Some(arguments.into()),
                _ => return found[0].to_owned(),
            };
            if slashes.len() == 1 {
                return format!("${token}");
            }
            is_used |= value.is_some();
            // A script's own `$1` stays as it is.
            value.map_or_else(|| found[0].to_owned(), |value| format!("{slashes}{value}"))
        });
        Some(if is_used || arguments.is_empty() {
            text.into()
        } else {
            format!("{text}\n\n{arguments}")
        })
    }
}
