//! Takes a run's work to another machine, without its secrets.

use std::path::{Path, PathBuf};

use coppice_journal::RunFolder;
use coppice_workspace::{Git, Patch, Workspace, tree::TreePath};

use super::Agent;
use crate::{Error, NetChange, Result, UsageError, error::IoContext};

/// What of a run's work may leave this machine.
pub struct Export {
    folder: RunFolder,
    workspace: Workspace,
}

impl Agent {
    /// Opens the checkout of a run that has stopped.
    pub fn export(&self, folder: &RunFolder) -> Result<Export> {
        let agent = self.in_checkout_of(folder)?;
        Ok(Export {
            folder: folder.clone(),
            workspace: agent.unattended_workspace(Some(folder.path()))?,
        })
    }

    /// The workspace's changes since a run began, without the files whose diff would show a secret.
    pub async fn patch(&self, folder: &RunFolder) -> Result<Patch> {
        self.export(folder)?.patch(None).await
    }
}

impl Export {
    /// `base`, or else the commit that the run began at.
    fn since(&self, base: Option<&str>) -> Result<String> {
        let base = base.map(Into::into).or(self.folder.meta()?.commit);
        Ok(base.ok_or(UsageError::NoStartingCommit)?)
    }

    /// The workspace's changes, committed or not, since `base` or else since the run began.
    pub async fn patch(&self, base: Option<&str>) -> Result<Patch> {
        let base = self.since(base)?;
        let git = Git(&self.workspace);
        let status = git.status().await.map_err(Error::git)?;
        git.patch(&base, &status).await.map_err(Error::git)
    }

    /// The commits since `base`, or else since the run began, as a git bundle.
    pub async fn commits(&self, base: Option<&str>) -> Result<Option<Vec<u8>>> {
        Git(&self.workspace)
            .bundle(&self.since(base)?)
            .await
            .map_err(Error::git)
    }

    /// What is not committed of the files that the run has changed.
    pub async fn uncommitted(&self) -> Result<Patch> {
        let git = Git(&self.workspace);
        let mut status = git.status().await.map_err(Error::git)?;
        if let Some(change) = NetChange::read(&self.folder)? {
            status
                .changed
                .retain(|path| change.found.contains_key(&TreePath::parse(path)));
        }
        git.patch("HEAD", &status).await.map_err(Error::git)
    }

    /// The first file of the run's folder that holds a known secret. The arguments of calls are
    /// logged as the model wrote them, so one can.
    pub fn file_with_secret(&self) -> Result<Option<PathBuf>> {
        self.workspace.secrets.refresh(std::iter::empty());
        self.secret_below(self.folder.path())
            .about("the run's folder")
    }

    fn secret_below(&self, path: &Path) -> std::io::Result<Option<PathBuf>> {
        if !path.is_dir() {
            return Ok(self
                .workspace
                .secrets
                .are_in_file(path)?
                .then(|| path.into()));
        }
        for entry in path.read_dir()? {
            if let Some(file) = self.secret_below(&entry?.path())? {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }
}
