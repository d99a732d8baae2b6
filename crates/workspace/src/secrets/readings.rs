//! The forms that a secret takes in other encodings than UTF-8.
//!
//! Output is read as UTF-8, whatever a command prints. UTF-16 then has a NUL beside each ASCII
//! letter, and a Latin-1 letter is U+FFFD. Both can still be read, so secrets are learned in these
//! forms too, and nothing has to guess the encoding of output.

use std::borrow::Cow;

use coppice_sandbox::{into_lines, without_escapes};
use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::text;

/// What a byte order mark is in output, if it was UTF-8's or UTF-16's.
pub const BOM: [char; 2] = ['\u{feff}', char::REPLACEMENT_CHARACTER];

/// What output shows of these bytes, without its NULs.
fn printed(bytes: &[u8]) -> String {
    let (text, _) = into_lines(without_escapes(String::from_utf8_lossy(bytes).into()));
    text.replace('\0', "")
}

/// The texts that these bytes may stand for: decoded, and as `cat` shows them.
pub fn of_bytes(bytes: &[u8]) -> Vec<Cow<'_, str>> {
    if text::is_binary(bytes) {
        return vec![printed(bytes).into()];
    }
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => vec![text.into()],
        _ => vec![text::decode(bytes).text, printed(bytes).into()],
    }
}

/// The texts that a credential file may hold, with line feeds and without a byte order mark.
pub fn of_file(bytes: &[u8]) -> Vec<String> {
    let mut texts = of_bytes(bytes);
    if text::is_binary(bytes) {
        // UTF-16 in the wrong byte order has no line feed or equals sign.
        let pairs = &bytes[..bytes.len() & !1];
        let decoded = [UTF_16LE, UTF_16BE]
            .into_iter()
            .filter_map(|it| it.decode_without_bom_handling_and_without_replacement(pairs));
        let decoded = Vec::from_iter(decoded.filter(|text| text.contains(['\n', '='])));
        // The bytes of an encrypted file would yield lines that occur in any output.
        if decoded.is_empty() {
            return Vec::new();
        }
        texts.extend(decoded);
    }
    let tidy = |text: &Cow<str>| text::with_line_feeds(text.trim_start_matches(BOM)).into();
    texts.iter().map(tidy).collect()
}

/// A value, and what output shows of a copy of it in Latin-1 or UTF-16.
pub fn of_value(value: &str) -> Vec<String> {
    let copies = [WINDOWS_1252, UTF_16LE, UTF_16BE]
        .into_iter()
        .filter(|_| !value.is_ascii())
        .filter_map(|encoding| text::encode(value, encoding));
    let copies = copies.map(|bytes| printed(&bytes));
    [value.into()].into_iter().chain(copies).collect()
}

/// Whether enough of a text could be read to tell it from the bytes of any binary file.
pub fn is_legible(text: &str) -> bool {
    const FEWEST_BYTES: usize = 6;
    let parts = text.split(char::REPLACEMENT_CHARACTER);
    parts.map(str::len).sum::<usize>() >= FEWEST_BYTES
}
