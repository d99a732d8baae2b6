//! The user's update of the price list, so that a new model need not wait for a release.

use std::{fs, io};

use coppice_provider::PriceList;
use coppice_workspace::{replace_file, text::read_document};

use super::Agent;
use crate::{
    Result, Warning,
    error::{IoContext, invalid},
};

impl Agent {
    /// Takes a newer price list from an address or a file, and returns how many models it has. The
    /// one in use stays unless the new one can be read.
    pub async fn update_prices(&self, source: &str) -> Result<usize> {
        let json = if source.contains("://") {
            PriceList::download(source).await?
        } else {
            read_document(&self.folder().join(source))
                .or_else(|error| invalid(format!("{source}: {error}")))?
        };
        let list = PriceList::with_update(json.as_bytes())
            .or_else(|fault| invalid(format!("{source}: {fault}")))?;
        let path = self.places.price_list();
        replace_file(&path, json.as_bytes()).about(path.display())?;
        Ok(list.updated_models())
    }

    pub(super) fn price_list(&self) -> PriceList {
        let path = self.places.price_list();
        let list = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return PriceList::default(),
            Err(error) => Err(error.to_string()),
            Ok(json) => PriceList::with_update(&json).map_err(|fault| fault.message),
        };
        list.unwrap_or_else(|why| {
            (self.warn)(Warning::Unread(format!("{}: {why}", path.display())));
            PriceList::default()
        })
    }
}
