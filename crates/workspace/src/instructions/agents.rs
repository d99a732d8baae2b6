//! The kinds of subagent that `.claude/agents` describes.

use std::collections::BTreeMap;

use super::{Owner, front_matter};
use crate::workspace::Workspace;

/// In characters. Many hold pages of examples, and each request would pay for them.
const LONGEST_DESCRIPTION: usize = 300;

/// Instructions and limits for a subagent.
#[derive(Clone)]
pub struct Persona {
    /// When to use it.
    pub description: String,
    /// What it is told.
    pub instructions: String,
    /// Its tools, by their names in Claude Code. Without a list, it has all.
    allowed: Option<Vec<String>>,
    disallowed: Vec<String>,
    /// Its whole file.
    pub(super) text: String,
}

impl Persona {
    /// Whether it may use a tool, by that tool's name in Claude Code.
    pub fn allows(&self, tool: &str) -> bool {
        // `Bash(git diff:*)` allows only a part of the tool, so it does not count as allowing it.
        let is_listed = |tools: &Vec<String>| tools.iter().any(|it| it == tool || it == "*");
        let is_barred = self
            .disallowed
            .iter()
            .any(|it| it.split('(').next() == Some(tool));
        self.allowed.as_ref().is_none_or(is_listed) && !is_barred
    }

    pub(super) fn names_part_of_a_tool(&self) -> bool {
        self.allowed
            .iter()
            .flatten()
            .chain(&self.disallowed)
            .any(|it| it.contains('('))
    }
}

/// Personas by name. A project's replace the user's.
#[derive(Clone, Default)]
pub struct Personas(pub BTreeMap<String, Persona>);

impl Personas {
    /// Finds those that a workspace offers to the model.
    pub fn find(workspace: &Workspace) -> Self {
        let persona = |(_, text): (_, String)| {
            let name = front_matter::field(&text, "name")?;
            let description = front_matter::field(&text, "description")?;
            let persona = Persona {
                description: description.chars().take(LONGEST_DESCRIPTION).collect(),
                instructions: front_matter::body(&text).into(),
                allowed: ["tools", "allowedTools"]
                    .into_iter()
                    .find(|key| front_matter::field(&text, key).is_some())
                    .map(|key| front_matter::list(&text, key)),
                disallowed: front_matter::list(&text, "disallowedTools"),
                text,
            };
            Some((name, persona))
        };
        let files = [Owner::User, Owner::Project].map(|it| it.documents(workspace, "agents"));
        Self(files.into_iter().flatten().filter_map(persona).collect())
    }
}
