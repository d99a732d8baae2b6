//! Reads stored files. Only a file that is not there counts as absent. Whatever else goes wrong is
//! an error that names the file.

use std::{fs, io, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use crate::{At, Error, Result};

/// Turns the error for a missing file into `None`.
pub(crate) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match outcome {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A file's text, or `None` if there is no such file. An editor may have saved it with a byte order
/// mark.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let file = if_present(fs::File::open(path)).at(path)?;
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true);
    file.map(|file| io::read_to_string(decoder.build(file)).at(path))
        .transpose()
}

/// The value in a JSON file, or `None` if there is no such file. An empty file is damaged.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |text: String| serde_json::from_str(&text).map_err(|it| Error::invalid(path, it));
    read_text(path)?.map(parse).transpose()
}
