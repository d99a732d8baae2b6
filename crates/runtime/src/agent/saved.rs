//! What a run remembers in `run.json`, so that it can be resumed without any settings.

use std::path::PathBuf;

use coppice_journal::{Error, RunFolder, Store};
use serde::Deserialize;

use crate::{
    Config, Result,
    config::{Untrusted, explain},
};

/// A key that is not known may be a limit, so it makes the whole unreadable.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedRun {
    /// The settings that lay above those of the files.
    #[serde(rename = "flags")]
    pub config: Config,
    pub is_chat: bool,
    /// The latest plan's file: from the working folder, if it is inside it.
    pub plan: Option<PathBuf>,
    /// In a copy of a conversation: the last message whose changes to files are the original's.
    #[serde(default)]
    pub forked_after: usize,
    /// The address held a password, so it is not among the settings.
    #[serde(default)]
    pub is_address_withheld: bool,
    /// The address that the run brought from another machine, until the user gives it too.
    pub foreign_address: Option<String>,
}

impl SavedRun {
    pub fn read(folder: &RunFolder) -> Result<Self> {
        let damaged = |problem| Error::invalid(&folder.meta_path(), problem);
        let saved = Self::deserialize(&folder.meta()?.options)
            .map_err(|error| damaged(explain(&error.to_string())))?;
        saved.config.validate().map_err(damaged)?;
        Ok(saved)
    }

    /// What the run remembers. Of a run from another machine, it holds only the settings that such
    /// a run may bring along.
    pub fn trusted_by(store: &Store, folder: &RunFolder) -> Result<Self> {
        let mut saved = Self::read(folder)?;
        if !store.knows(folder)? {
            saved.config = saved.config.allowed_from(Untrusted::Run);
            saved.foreign_address = saved.config.base_url.clone();
        }
        Ok(saved)
    }

    pub fn set_config(&mut self, config: &Config) {
        self.config = config.clone();
        // An address can hold a password, and run folders get uploaded.
        self.is_address_withheld = self
            .config
            .base_url
            .take_if(|url| url.contains(['@', '?']))
            .is_some();
    }

    pub fn to_json(&self) -> Result<serde_json::Value> {
        Ok(serde_json::json!({
            "flags": self.config.given()?,
            "is_chat": self.is_chat,
            "plan": self.plan.as_ref().and_then(|plan| plan.to_str()),
            "forked_after": self.forked_after,
            "is_address_withheld": self.is_address_withheld,
            "foreign_address": self.foreign_address,
        }))
    }

    pub fn change(folder: &RunFolder, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut saved = Self::read(folder)?;
        change(&mut saved);
        let options = saved.to_json()?;
        Ok(folder.change_meta(|meta| meta.options = options)?)
    }
}
