//! Remembers between runs that a model's calls must be constrained, since to find that out costs a
//! slow request.

use std::{fs, path::PathBuf, time::Duration};

/// A server can put another model behind the same name.
const LIFE: Duration = Duration::from_hours(7 * 24);

/// An empty file for one model of one server. It only saves time, so failures are ignored.
#[derive(Clone)]
pub(crate) struct Memo(pub PathBuf);

impl Memo {
    pub fn is_set(&self) -> bool {
        let written = self.0.metadata().and_then(|file| file.modified());
        written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < LIFE))
    }

    pub fn set(&self) {
        coppice_workspace::replace_private_file(&self.0, b"").ok();
    }

    pub fn clear(&self) {
        fs::remove_file(&self.0).ok();
    }
}
