//! Files as the user sees them in their editor, which may differ from the disk.
//!
//! An editor does not say whether a buffer is unsaved. One that differs from the disk is taken to
//! be, unless the run has changed the disk under it.

use std::{
    collections::HashMap,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use coppice_sandbox::lock;

use crate::{
    fingerprint::{CLOCK_LAG, Digest, change_time, stamp},
    text,
    write::replace_file,
};

/// An editor that shares its buffers. Its methods may block, and are never called on an async
/// thread.
pub trait Editor: Send + Sync {
    /// What it shows of a file.
    fn read(&self, path: &Path) -> io::Result<Buffer>;

    /// Puts a text into the file's buffer. Says whether it did.
    fn write(&self, path: &Path, text: &str) -> io::Result<bool>;
}

/// An editor's answer about a file.
pub enum Buffer {
    /// It shows this.
    Text(String),
    /// It has no such file.
    None,
    /// It does not say, so it may have one.
    Unknown,
}

/// An editor, and what is known of its buffers.
pub struct Buffers {
    editor: Box<dyn Editor>,
    /// The last text of each file that was both in the buffer and on the disk.
    agreed: Mutex<HashMap<PathBuf, Digest>>,
    /// When the run was at work.
    busy: Mutex<Vec<Range<SystemTime>>>,
}

/// A file's content as the user sees it.
#[derive(Default)]
pub struct Contents {
    /// In the file's own encoding, with its own line ends.
    pub bytes: Vec<u8>,
    /// How that stands to the editor's buffer.
    pub origin: Origin,
}

/// Where a file's content came from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// The disk. The editor has nothing newer.
    #[default]
    Saved,
    /// The disk, and the editor must not be written through.
    DiskOnly,
    /// The editor, since the user has not saved it.
    Unsaved,
    /// The disk. The editor has other text, and the two cannot be joined.
    Conflicting,
}

/// Editors differ in the marks and line ends that they pass on.
fn digest(text: &str) -> Digest {
    Digest::of(text::with_line_feeds(text.trim_start_matches('\u{feff}')).as_bytes())
}

impl Buffers {
    /// The buffers of this editor.
    pub fn new(editor: impl Editor + 'static) -> Self {
        Self {
            editor: Box::new(editor),
            agreed: Mutex::default(),
            busy: Mutex::default(),
        }
    }

    /// Notes that the run has been at work from this time on.
    pub fn begin_work(&self, since: SystemTime) {
        const FOR_EVER: Duration = Duration::from_secs(1 << 32);
        lock(&self.busy).push(since - CLOCK_LAG..since + FOR_EVER);
    }

    /// Notes when that work ended.
    pub fn end_work(&self, at: SystemTime) {
        if let Some(last) = lock(&self.busy).last_mut() {
            last.end = last.end.min(at);
        }
    }

    /// Of a file that is gone, its folder tells.
    fn was_changed_at_work(&self, path: &Path) -> bool {
        let found = path.ancestors().find_map(|it| it.metadata().ok());
        found.is_some_and(|it| {
            lock(&self.busy)
                .iter()
                .any(|span| span.contains(&change_time(&it)))
        })
    }

    pub(crate) fn contents(&self, path: &Path, disk: Vec<u8>) -> io::Result<Contents> {
        let stored = text::decode(&disk);
        // Editors are sent text, and would save it in an encoding of their own choosing.
        let can_be_sent = str::from_utf8(&disk).is_ok();
        let clean = if can_be_sent {
            Origin::Saved
        } else {
            Origin::DiskOnly
        };
        let origin = match self.editor.read(path)? {
            Buffer::None => clean,
            Buffer::Unknown => Origin::DiskOnly,
            Buffer::Text(shown) => {
                let agreed = &mut *lock(&self.agreed);
                let on_disk = [
                    digest(&stored.text),
                    digest(&String::from_utf8_lossy(&disk)),
                ];
                if on_disk.contains(&digest(&shown)) {
                    agreed.insert(path.into(), digest(&shown));
                }
                let last = agreed.get(path);
                let has_seen_disk = last.is_some_and(|last| on_disk.contains(last));
                if last == Some(&digest(&shown)) {
                    // At most, it has missed a change on the disk.
                    clean
                } else if !can_be_sent || (!has_seen_disk && self.was_changed_at_work(path)) {
                    Origin::Conflicting
                } else {
                    let text =
                        text::with_line_ends_of(&stored.text, shown.trim_start_matches('\u{feff}'));
                    let bytes = [text::bom(&disk), text.as_bytes()].concat();
                    return Ok(Contents {
                        bytes,
                        origin: Origin::Unsaved,
                    });
                }
            }
        };
        Ok(Contents {
            bytes: disk,
            origin,
        })
    }

    /// Writes through the editor, and then to the disk unless the editor has done that.
    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<bool> {
        let state = || Some((stamp(&path.metadata().ok()?), std::fs::read(path).ok()?));
        let before = state();
        let text = text::decode(bytes).text;
        if !self.editor.write(path, &text)? {
            return Ok(false);
        }
        // What it has formatted is kept, but not other line ends or a lost byte order mark.
        let now = state();
        let is_recoded = |(_, saved): &(_, Vec<u8>)| {
            saved != bytes && digest(&text::decode(saved).text) == digest(&text)
        };
        if now == before || now.as_ref().is_some_and(is_recoded) {
            replace_file(path, bytes)?;
        }
        let saved = text::decode(&std::fs::read(path)?).text.into_owned();
        lock(&self.agreed).insert(path.into(), digest(&saved));
        Ok(true)
    }
}
