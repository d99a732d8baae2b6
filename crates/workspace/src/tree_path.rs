//! Paths as bytes, and their form in logs and messages.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    ops::Deref,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use serde::{Deserialize, Serialize, Serializer};

/// A path from the workspace's root. It is absolute only for a git folder outside the root.
///
/// In a path's text, a byte that is not UTF-8 is written like `\xE9`, and [`Self::parse`] gives it
/// back. Paths sort by their bytes, so a folder comes before all that it holds.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "String")]
pub struct TreePath(OsString);

/// The byte that an escape at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digits = str::from_utf8(text.strip_prefix(br"\x")?.get(..2)?).ok()?;
    let byte = u8::from_str_radix(digits, 16).ok()?;
    let is_ever_escaped = !byte.is_ascii() || byte == b'\\';
    (is_ever_escaped && digits == format!("{byte:02X}")).then_some(byte)
}

impl TreePath {
    /// Takes a path as it is.
    pub fn new(path: impl Into<OsString>) -> Self {
        Self(path.into())
    }

    /// Takes a path as git prints it with `-z`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(OsStr::from_bytes(bytes))
    }

    /// Reads the text that a path is displayed as.
    pub fn parse(text: &str) -> Self {
        let mut bytes = Vec::with_capacity(text.len());
        let mut rest = text.as_bytes();
        while let Some(first) = rest.first() {
            let escaped = escaped_byte(rest);
            bytes.push(escaped.unwrap_or(*first));
            rest = &rest[if escaped.is_some() { 4 } else { 1 }..];
        }
        Self(OsString::from_vec(bytes))
    }

    /// The path as the file system has it.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// The path of an entry of this folder.
    pub fn child(&self, name: impl AsRef<Path>) -> Self {
        Self::new(self.join(name))
    }

    /// The path with more bytes at its end.
    pub fn with_suffix(&self, suffix: &[u8]) -> Self {
        Self::from_bytes(&[self.as_bytes(), suffix].concat())
    }

    /// The folders between this path and the root, nearest first.
    pub fn folders(&self) -> impl Iterator<Item = Self> {
        let above = self.ancestors().skip(1);
        above.filter(|it| it.file_name().is_some()).map(Self::new)
    }
}

impl Deref for TreePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl AsRef<Path> for TreePath {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl From<String> for TreePath {
    fn from(text: String) -> Self {
        if text.contains('\\') {
            Self::parse(&text)
        } else {
            Self::new(text)
        }
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.as_bytes().utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some(at) = rest.find('\\') {
                let looks_escaped = escaped_byte(&rest.as_bytes()[at..]).is_some();
                f.write_str(&rest[..at])?;
                f.write_str(if looks_escaped { r"\x5C" } else { r"\" })?;
                rest = &rest[at + 1..];
            }
            f.write_str(rest)?;
            for byte in chunk.invalid() {
                write!(f, r"\x{byte:02X}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for TreePath {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_from_their_text() {
        let pieces: [&[u8]; 9] = [
            b"\\", b"x", b"E9", b"5C", b"e9", b"\xE9", b"\xC3", b"\xA9", b"/",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let count = random.usize(..7);
            let bytes = Vec::from_iter((0..count).map(|_| pieces[random.usize(..9)])).concat();
            let path = TreePath::from_bytes(&bytes);
            assert_eq!(TreePath::from(path.to_string()), path);
        }
        assert_eq!(TreePath::from_bytes(b"caf\xE9").to_string(), r"caf\xE9");
        assert_eq!(TreePath::new(r"é\x2d").to_string(), r"é\x2d");
    }
}
