//! Tells why a command could not do what it tried.

use std::path::Path;

use coppice_sandbox::{Denial, DenialReader, Refused, has_complaint};

use super::{AccessError, Workspace};
use crate::policy::Access;

const MOST_NOTICES: usize = 3;

/// What the limits did to a command.
#[derive(Default)]
pub struct Explanation {
    /// The lines that tell the model.
    pub notices: Vec<String>,
    /// The denial that is taken to have stopped it.
    pub denial: Option<Denial>,
}

impl Workspace {
    /// Explains the refusals that the sandbox saw. `has_failed` is by the command's exit status,
    /// and `is_piped` says whether that status could hide a failure.
    pub fn explain(
        &self,
        refusals: &[Refused],
        output: &str,
        has_failed: bool,
        is_piped: bool,
    ) -> Explanation {
        let name = |path: &Path| self.name(path);
        let mut explanation = Explanation::default();
        let mut grants = Vec::new();
        for refused in refusals {
            let denial = refused.denial(&name);
            let is_news = !grants.contains(&denial.grant) && grants.len() < MOST_NOTICES;
            if !is_news || !refused.is_worth_telling(output, has_failed) {
                continue;
            }
            grants.push(denial.grant.clone());
            explanation.notices.push(denial.notice());
            if has_failed || is_piped {
                explanation.denial.get_or_insert(Denial {
                    is_guess: !has_failed,
                    ..denial
                });
            }
        }
        explanation
    }

    /// What a command's output suggests, among the denials that the sandbox cannot see.
    pub fn guess_denial(&self, output: &str, has_failed: bool) -> Option<Explanation> {
        let limits = self.command_limits();
        let mut layout = self.sandbox()?.layout(&self.root, &limits);
        if has_complaint(output) {
            layout
                .read_only
                .extend(self.policy.ruled_entries(Access::Write));
        }
        let reader = DenialReader {
            layout: &layout,
            folder: &self.folder,
            name: &|path| self.name(path),
        };
        let denial = match reader.barred_file(output) {
            Some((path, _)) if self.policy.has_rule_against(&path, Access::Write) => {
                let error = AccessError::Protected(self.name(&path));
                return Some(Explanation {
                    notices: vec![format!("[{error}]")],
                    denial: None,
                });
            }
            Some((_, denial)) => denial,
            None => {
                let is_blind = has_failed && !self.is_supervised();
                let connection = is_blind.then(|| reader.connection(output)).flatten();
                connection.or_else(|| reader.hidden_file(output))?
            }
        };
        Some(Explanation {
            notices: vec![denial.notice()],
            denial: Some(denial),
        })
    }

    /// The withheld variables that this text names.
    pub fn withheld_named_in(&self, text: &str) -> Vec<String> {
        let mut names = self.withheld_names();
        names.retain(|name| {
            let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            text.contains(name) && words.any(|word| word == name)
        });
        names
    }

    /// The withheld variables that the project may need: all but the keys of model providers.
    pub fn withheld_from_project(&self) -> Vec<String> {
        let mut names = self.withheld_names();
        names.retain(|name| !self.provider_keys.contains(name));
        names
    }

    fn withheld_names(&self) -> Vec<String> {
        let withheld = self.withheld_variables().into_iter();
        let mut names: Vec<String> = withheld.filter_map(|it| it.into_string().ok()).collect();
        names.sort();
        names
    }
}
