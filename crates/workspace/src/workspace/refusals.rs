//! Tells why a command could not do what it tried.

use std::path::Path;

use coppice_sandbox::{Denial, DenialReader, Refusal, Refused};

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
        refusals: &[Refusal],
        output: &str,
        has_failed: bool,
        is_piped: bool,
    ) -> Explanation {
        let name = |path: &Path| self.name(path);
        let mut told: Vec<&Refusal> = refusals
            .iter()
            .filter(|it| it.is_worth_telling(output))
            .collect();
        told.sort_by_key(|refusal| !refusal.was_fatal);
        let mut explanation = Explanation::default();
        let mut grants = Vec::new();
        for refusal in told {
            let denial = refusal.refused.denial(&name);
            if grants.contains(&denial.grant) || grants.len() == MOST_NOTICES {
                continue;
            }
            grants.push(denial.grant.clone());
            if let Refused::Write { path, .. } = &refusal.refused
                && self.policy.has_rule_against(path, Access::Write)
            {
                let error = AccessError::Protected(name(path));
                explanation.notices.push(format!("[{error}]"));
                continue;
            }
            explanation.notices.push(denial.notice());
            if has_failed || (is_piped && refusal.was_fatal) {
                explanation.denial.get_or_insert(denial);
            }
        }
        explanation
    }

    /// The denial that a command's output suggests, among those that the sandbox cannot see.
    pub fn guess_denial(&self, output: &str, has_failed: bool) -> Option<Denial> {
        let reader = DenialReader {
            layout: &self.policy.layout()?,
            folder: &self.folder,
            name: &|path| self.name(path),
        };
        let is_blind = has_failed && !self.is_supervised();
        let unseen = is_blind.then(|| reader.write_or_connection(output));
        unseen.flatten().or_else(|| reader.hidden_file(output))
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
