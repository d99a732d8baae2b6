//! Where Coppice keeps its own files.

use std::path::PathBuf;

use coppice_journal::Store;
use etcetera::{BaseStrategy, base_strategy::Xdg};

use crate::constrained::Memo;

#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Places {
    pub fn find() -> crate::Result<Self> {
        let folders = Xdg::new().or_else(crate::error::invalid)?;
        let state = folders.state_dir().unwrap_or_else(|| folders.data_dir());
        Ok(Self {
            config: folders.config_dir().join("coppice"),
            state: state.join("coppice"),
        })
    }

    pub fn runs(&self) -> Store {
        Store::new(self.state.join("runs"))
    }

    pub fn snapshots(&self) -> PathBuf {
        self.state.join("snapshots")
    }

    pub fn caches(&self) -> PathBuf {
        self.state.join("caches")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.state.join("worktrees")
    }

    pub fn trusted(&self) -> PathBuf {
        self.state.join("trusted")
    }

    pub fn price_list(&self) -> PathBuf {
        self.state.join("prices.json")
    }

    /// `model` names a model and its server.
    pub fn memo(&self, model: &str) -> Memo {
        Memo(self.state.join("constrained").join(crate::hash(model)))
    }

    pub fn logins(&self) -> PathBuf {
        self.state.join("logins")
    }

    pub fn history(&self) -> PathBuf {
        self.state.join("history")
    }

    /// What no command may read: keys of MCP servers, other runs, and copies of other projects'
    /// `.env` files.
    pub fn private(&self) -> Vec<PathBuf> {
        vec![
            self.config.clone(),
            self.state.join("runs"),
            self.snapshots(),
            self.history(),
            self.logins(),
            self.trusted(),
        ]
    }
}
