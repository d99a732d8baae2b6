//! Whether one run of tests includes another, so that its pass answers the other's failure.

use serde::{Deserialize, Serialize};

/// The tests that one command chooses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestScope {
    /// The folder that it runs in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub folder: String,
    /// A name for the runners that find the same tests. A project's own command for its tests has
    /// none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// The files and folders that it takes tests from. Each further one widens the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The words that choose among those tests. Each further one narrows the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// The words that bring in tests which a plain run leaves out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub opt_ins: Vec<String>,
}

impl TestScope {
    /// Whether `passed` includes every test of `failed`. When in doubt, it does not.
    pub fn all_covered(failed: &[Self], passed: &[Self]) -> bool {
        let is_covered = |failure| passed.iter().any(|pass| pass.covers(failure));
        !failed.is_empty() && failed.iter().all(is_covered)
    }

    fn covers(&self, other: &Self) -> bool {
        let is_whole_project = self.runner.is_none() && self.choices().next().is_none();
        let is_in_other = |wide: &String| other.choices().any(|it| holds(wide, it));
        let has_path = |path: &String| self.paths.iter().any(|it| holds(it, path));
        self.folder == other.folder
            && (self.runner == other.runner || is_whole_project)
            && self.choices().all(is_in_other)
            && (self.paths.is_empty() || other.paths.iter().all(has_path))
            && other.opt_ins.iter().all(|it| self.opt_ins.contains(it))
    }

    fn choices(&self) -> impl Iterator<Item = &String> {
        self.paths.iter().chain(&self.filters).chain(&self.opt_ins)
    }
}

/// Whether `wide` names `narrow`, or a folder, module or file that holds it.
fn holds(wide: &str, narrow: &str) -> bool {
    let rest = narrow.strip_prefix(wide);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '.', ':']))
}
