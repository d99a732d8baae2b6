//! Runs of format 1, which release 0.1.0 wrote: one log for all conversations, with only a hash of
//! each request.
//!
//! The rest of the crate knows only the two functions here. Both convert the old log to today's,
//! and check each request against its hash on the way.

mod convert;
mod wire;

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use coppice_journal::{ConversationId, FORMAT_VERSION, RunFolder};
use tempfile::TempDir;

use crate::{Result, error::IoContext};

/// Where the old log is kept, as it was, after an upgrade.
const BACKUP: &str = "context.format1.jsonl";
/// Where an upgrade writes, until the new logs are whole.
const STAGING: &str = "upgrade";

/// Today's logs for a run of format 1, in a temporary folder. Nothing for a newer run.
pub(crate) fn convert_aside(folder: &RunFolder) -> Result<Option<TempDir>> {
    if !has_old_log(folder)? {
        return Ok(None);
    }
    let logs = tempfile::Builder::new()
        .prefix("coppice-logs-")
        .tempdir()
        .about("a temporary folder")?;
    convert::convert(folder, logs.path())?;
    Ok(Some(logs))
}

/// Brings a run of format 1 to today's format, in place, so that it can go on.
///
/// Nothing that the old release reads is touched until one rename replaces its log. So after a kill
/// the folder is either still the old run, or wholly the new one, and the next call finishes the
/// work.
pub(crate) fn upgrade(folder: &RunFolder) -> Result<()> {
    let _lock = folder.lock()?;
    let staging = folder.path().join(STAGING);
    let what = format!("upgrading {}", folder.path().display());
    if has_old_log(folder)? {
        remove(&staging).about(&what)?;
        convert::convert(folder, &staging)?;
        swap_in(folder, &staging).about(&what)?;
    }
    remove(&staging).about(&what)?;
    Ok(folder.change_meta(|meta| {
        meta.format = FORMAT_VERSION;
        // The count was of the old log's lines.
        meta.records = 0;
    })?)
}

fn swap_in(folder: &RunFolder, staging: &Path) -> std::io::Result<()> {
    let name = ConversationId::default().log_name();
    let old_log = folder.path().join(&name);
    let new_log = staging.join(&name);
    // The log's time says until when the last process was alive.
    File::options()
        .append(true)
        .open(&new_log)?
        .set_modified(old_log.metadata()?.modified()?)?;
    fs::copy(&old_log, staging.join(BACKUP))?;
    File::open(staging.join(BACKUP))?.sync_all()?;
    for name in [BACKUP, "conversations"] {
        remove(&folder.path().join(name))?;
        if staging.join(name).exists() {
            fs::rename(staging.join(name), folder.path().join(name))?;
        }
    }
    File::open(folder.path())?.sync_all()?;
    fs::rename(new_log, old_log)
}

/// Removes what an upgrade that was killed has left.
fn remove(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Whether the log itself is old. `run.json` still says so if an upgrade was killed at its very
/// end.
fn has_old_log(folder: &RunFolder) -> Result<bool> {
    const FIRST_RECORD: &str = r#""record":{"settings":"#;
    if folder.meta()?.format == FORMAT_VERSION {
        return Ok(false);
    }
    let path = folder.path().join(ConversationId::default().log_name());
    let mut opening = Vec::new();
    File::open(&path)
        .and_then(|log| log.take(100).read_to_end(&mut opening))
        .about(path.display())?;
    Ok(String::from_utf8_lossy(&opening).contains(FIRST_RECORD))
}
