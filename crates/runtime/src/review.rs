//! What a reviewer is asked to look at, and what came of it.

use coppice_plan::PhaseId;
use coppice_tools::Review;
use coppice_workspace::{Git, Workspace};
use serde::{Deserialize, Serialize};

use crate::{Result, Spend, error::invalid};

/// When a fresh conversation reviews the work of a job.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ReviewTime {
    /// Never.
    #[default]
    Off,
    /// After the last phase and the final gate.
    End,
    /// After each phase.
    Phase,
}

impl ReviewTime {
    pub(crate) fn is_off(&self) -> bool {
        *self == Self::Off
    }
}

/// A person's request to have the changes in their checkout reviewed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReviewRequest {
    /// The branch or commit that the changes are meant for. Without one, they are the uncommitted
    /// ones.
    pub base: Option<String>,
    /// What the changes are meant to do, if that is known.
    pub asked: String,
}

impl ReviewRequest {
    /// This request with the commit that the changes start from, if there is anything to review.
    pub(crate) async fn resolved(self, workspace: &Workspace) -> Result<Self> {
        let git = Git(workspace);
        if !git.is_repository() {
            let root = workspace.root.display();
            return invalid(format!(
                "a review needs a git repository, and {root} is not in one"
            ));
        }
        let base = match &self.base {
            Some(base) => Some(git.fork_point(base).await.or_else(|said| {
                invalid(format!(
                    "no commit was found that HEAD shares with `{base}`: {said}"
                ))
            })?),
            None => git.status().await.or_else(invalid)?.commit,
        };
        if git
            .changed_since(base.as_deref())
            .await
            .or_else(invalid)?
            .is_empty()
        {
            return invalid(match self.base {
                Some(base) => format!("there is nothing to review: no file differs from `{base}`"),
                None => {
                    "there is nothing to review: no change is uncommitted, and no base is given"
                        .into()
                }
            });
        }
        Ok(Self { base, ..self })
    }
}

/// The work that is reviewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One phase.
    Phase(PhaseId),
    /// All the phases that are done.
    Plan,
    /// What a [`ReviewRequest`] names.
    Checkout,
}

/// A place in the diff of a change that is reviewed in parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffPlace {
    /// The file. Files come in the order of their paths.
    pub path: String,
    /// How many lines of that file's diff come before it.
    pub line: usize,
}

/// What one reviewer is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewOrder {
    /// The work that it reviews.
    pub subject: Subject,
    /// Its place among the run's reviewers, from 1. It names the handoff file.
    pub number: usize,
    /// For people.
    pub title: String,
    /// Where the next reviewer is to go on, unless this one's part reaches the end.
    pub rest: Option<DiffPlace>,
    /// The files that the change has removed. A finding may name them.
    pub removed: Vec<String>,
}

/// Where the reviews of a job stand. The later ones are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    /// They found nothing that must be fixed, or all of that has been.
    Passed,
    /// The model's calls are constrained, so it was not asked.
    Skipped,
    /// One has not come to its end.
    Unfinished,
    /// Something must still be fixed.
    MustFix,
}

/// What the reviews of a job came to.
#[derive(Clone, Debug, Serialize)]
pub struct ReviewReport {
    /// Where they stand.
    #[serde(rename = "standing")]
    pub state: ReviewState,
    /// What the latest review of each piece of work said.
    #[serde(flatten)]
    pub review: Review,
    /// What the last reviewer said in sum.
    pub summary: String,
    /// How many subagents were given findings to fix.
    pub fixes: usize,
    /// What the reviewers cost.
    pub spend: Spend,
}
