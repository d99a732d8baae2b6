//! What every command starts from.

use std::path::{Path, PathBuf};

use coppice_runtime::{Agent, AgentBuilder};

use crate::{errors, flags::Flags, terminal};

pub struct App {
    pub agent: Agent,
    pub json: bool,
}

/// An agent with these flags, which warns on the terminal.
pub fn builder(mut flags: Flags) -> AgentBuilder {
    let mut builder =
        Agent::builder().on_warning(|warning| terminal::warn(&errors::warning(&warning)));
    if let Some(folder) = flags.run_dir.take() {
        builder = builder.run_folder(folder);
    }
    builder.config(flags.into_config())
}

impl App {
    pub fn new(flags: Flags, directory: Option<PathBuf>, json: bool) -> anyhow::Result<Self> {
        let mut builder = builder(flags);
        if let Some(directory) = directory {
            builder = builder.folder(directory);
        }
        Ok(Self {
            agent: builder.build()?,
            json,
        })
    }

    /// A path of the command line: from where the user is, or failing that from `-C`.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let in_workspace = self.agent.folder().join(path);
        if path.exists() || !in_workspace.exists() {
            path.into()
        } else {
            in_workspace
        }
    }
}
