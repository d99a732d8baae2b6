//! What the user sets up once for all later runs: trust, a default model and a price list.

use std::path::PathBuf;

use coppice_provider::PriceList;
use coppice_workspace::{replace_file, text::read_document};

use super::Agent;
use crate::{
    Result, Warning, config,
    error::{IoContext, invalid},
};

/// The user's own set-up, which outlasts a run.
pub struct Setup<'a>(&'a Agent);

impl Agent {
    /// The user's set-up, as seen from this workspace.
    pub fn setup(&self) -> Setup<'_> {
        Setup(self)
    }
}

impl Setup<'_> {
    /// Lets the project's configuration files, as they are now, set anything. Returns each with its
    /// settings' names.
    pub fn trust(&self) -> Result<Vec<(PathBuf, Vec<String>)>> {
        config::trust(&self.0.places, self.0.root(), self.0.folder())
    }

    /// Whether a configuration file names a model.
    pub fn has_saved_model(&self) -> Result<bool> {
        Ok(self.0.files()?.config.model.is_some())
    }

    /// Saves a model as the user's default, and returns the file that now names it.
    pub fn remember_model(&self, model: &str) -> Result<PathBuf> {
        config::remember_model(&self.0.places, model)
    }

    /// Where a front end may keep what the user has typed. No command can read it.
    pub fn history_file(&self) -> PathBuf {
        self.0.places.history()
    }

    /// Takes a newer price list from an address or a file, and returns how many models it has. The
    /// one in use stays unless the new one can be read.
    pub async fn update_prices(&self, source: &str) -> Result<usize> {
        let json = if source.contains("://") {
            PriceList::download(source).await?
        } else {
            read_document(&self.0.folder().join(source))
                .or_else(|error| invalid(format!("{source}: {error}")))?
        };
        let list = PriceList::with_update(json.as_bytes())
            .or_else(|fault| invalid(format!("{source}: {fault}")))?;
        let path = self.0.places.price_list();
        replace_file(&path, json.as_bytes()).about(path.display())?;
        Ok(list.updated_models())
    }

    /// The built-in price list under the user's update. A damaged update is named and passed over.
    pub(super) fn price_list(&self) -> PriceList {
        let path = self.0.places.price_list();
        let list = match coppice_journal::read_text(&path) {
            Ok(None) => return PriceList::default(),
            Ok(Some(json)) => PriceList::with_update(json.as_bytes())
                .map_err(|fault| format!("{}: {}", path.display(), fault.message)),
            Err(error) => Err(error.to_string()),
        };
        list.unwrap_or_else(|problem| {
            (self.0.warn)(Warning::Unread(problem));
            PriceList::default()
        })
    }
}
