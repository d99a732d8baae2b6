//! The files by which a run's work travels from one CI job to the next.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use coppice_runtime::Export;
use coppice_workspace::{GitCommand, tree::Digest};

use super::{git_folder, write};
use crate::{errors, log::ensure_whole};

pub const RUN: &str = "run";
/// All changes since the run began.
pub const FINAL_PATCH: &str = "final.patch";
const COMMITS: &str = "commits.bundle";
/// What comes on top of those commits.
pub const UNCOMMITTED: &str = "uncommitted.patch";

pub fn is_ancestor(git: &Path, earlier: &str, later: &str) -> bool {
    let command = GitCommand::new([
        "merge-base",
        "--is-ancestor",
        "--end-of-options",
        earlier,
        later,
    ]);
    command.output_in(git).is_ok()
}

/// Adds an earlier job's commits to the repository, and returns the last of them.
pub fn unbundle(git: &Path, output: &Path) -> anyhow::Result<Option<String>> {
    let bundle = output.join(COMMITS);
    if !bundle.exists() {
        return Ok(None);
    }
    let heads = GitCommand::new(["bundle", "unbundle"])
        .args([bundle])
        .text_in(git);
    let heads = heads.context("this checkout lacks the commit that the run began at")?;
    Ok(heads.split_whitespace().next().map(Into::into))
}

/// Brings an earlier job's commits and files into this checkout, unless it has them already.
pub fn restore(output: &Path) -> anyhow::Result<()> {
    let mut patch = output.join(FINAL_PATCH);
    if output.join(COMMITS).exists() {
        let git = git_folder()?;
        let last = unbundle(&git, output)?.unwrap_or_default();
        let merge = GitCommand::new(["merge", "--quiet", "--ff", "--no-edit", &last]);
        merge
            .as_coppice()
            .output_in(&git)
            .context("the earlier job's commits do not fit this checkout")?;
        patch = output.join(UNCOMMITTED);
    }
    if patch.metadata().is_ok_and(|it| it.len() > 0) {
        let git = git_folder()?;
        let apply = GitCommand::new(["apply"]).args([patch]);
        if apply
            .clone()
            .args(["--reverse", "--check"])
            .output_in(&git)
            .is_err()
        {
            apply
                .output_in(&git)
                .context("the earlier job's changes do not fit this checkout")?;
        }
    }
    Ok(())
}

/// What of the work could not be left for the next job.
#[derive(Default)]
pub struct Gaps {
    pub reasons: Vec<String>,
    /// Whether that is its commits, without which the rest makes no sense.
    pub lacks_commits: bool,
}

/// Leaves the work for the next job, which has the commit `base`, or else the one that the run
/// began at.
pub async fn save(export: &Export, base: Option<&str>, output: &Path) -> anyhow::Result<Gaps> {
    let mut gaps = Gaps::default();
    for name in [FINAL_PATCH, COMMITS, UNCOMMITTED] {
        fs::remove_file(output.join(name)).ok();
    }
    let mut patches = vec![(FINAL_PATCH, export.patch(base).await)];
    match export.commits(base).await {
        Ok(bundle) => {
            bundle
                .map(|it| write(&output.join(COMMITS), it))
                .transpose()?;
            patches.push((UNCOMMITTED, export.uncommitted().await));
        }
        Err(error) => {
            gaps.reasons
                .push(format!("the commits are left out: {error}"));
            gaps.lacks_commits = true;
        }
    }
    for (name, patch) in patches {
        let written = patch.map_err(Into::into).and_then(|patch| {
            write(&output.join(name), &patch.bytes)?;
            ensure_whole(&patch)
        });
        gaps.reasons
            .extend(written.err().map(|it| errors::describe(&it)));
    }
    gaps.reasons.dedup();
    Ok(gaps)
}

/// Moves the run out of the folder that is uploaded.
pub fn withhold(output: &Path) -> anyhow::Result<()> {
    let beside = output.parent().unwrap_or(output);
    let aside = tempfile::Builder::new()
        .prefix("withheld-")
        .tempdir_in(beside)?
        .keep();
    Ok(fs::rename(output.join(RUN), aside.join(RUN))?)
}

/// The files of a folder as a job received it.
pub struct Received(HashMap<PathBuf, Digest>);

impl Received {
    pub fn of(folder: &Path) -> anyhow::Result<Self> {
        let mut files = HashMap::new();
        for entry in ignore::WalkBuilder::new(folder)
            .standard_filters(false)
            .build()
        {
            let path = entry?.into_path();
            if path.is_file() {
                files.insert(path.clone(), Digest::of(&fs::read(path)?));
            }
        }
        Ok(Self(files))
    }

    /// Leaves only what one phase has written, so that the folders of a matrix can be laid over
    /// each other.
    pub fn keep_only_news(&self, folder: &Path) -> anyhow::Result<()> {
        const OF_A_PHASE: [&str; 4] = [
            "run/conversations/",
            "run/outputs/",
            "run/worktree-",
            "run/work-",
        ];
        for (path, content) in Self::of(folder)?.0 {
            let name = path.strip_prefix(folder)?.to_string_lossy();
            let is_of_phase = OF_A_PHASE.iter().any(|start| name.starts_with(start));
            if !is_of_phase || self.0.get(&path) == Some(&content) {
                fs::remove_file(&path)?;
            }
        }
        Ok(())
    }
}
