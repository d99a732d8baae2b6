//! Reads and writes files for the file tools, through the user's editor if there is one.

use std::{io, os::unix::fs::MetadataExt, path::Path};

use super::Workspace;
use crate::{
    editor::{Buffers, Contents, Origin},
    text,
    write::replace_file,
};

impl Workspace {
    fn buffers_for(&self, path: &Path) -> Option<&Buffers> {
        self.buffers
            .as_deref()
            .filter(|_| self.store.classifier.contains(path))
    }

    /// Reads a file of at most [`text::LARGEST_FILE`], with what the user has not saved. Nothing,
    /// if there is no such file.
    pub fn read_contents(&self, path: &Path) -> io::Result<Option<Contents>> {
        let (bytes, exists) = match text::read_bytes(path, text::LARGEST_FILE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => (Vec::new(), false),
            read => (read?, true),
        };
        let contents = match self.buffers_for(path).filter(|_| !text::is_binary(&bytes)) {
            Some(buffers) => buffers.contents(path, bytes)?,
            None => Contents {
                bytes,
                origin: Origin::DiskOnly,
            },
        };
        let has_buffer = matches!(contents.origin, Origin::Unsaved | Origin::Conflicting);
        Ok((exists || has_buffer).then_some(contents))
    }

    /// Replaces what [`Self::read_contents`] gave, at a path from [`Self::may_write`]. An editor
    /// can take long, so `is_wanted` is asked just before.
    pub fn write_contents(
        &self,
        path: &Path,
        before: &Contents,
        bytes: &[u8],
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        // An editor writes in place, and so would change the file's other names too.
        let is_plain = path
            .metadata()
            .map_or(true, |it| it.nlink() == 1 && !it.permissions().readonly());
        let buffers = self
            .buffers_for(path)
            .filter(|_| is_plain && before.origin != Origin::DiskOnly);
        let through_editor = |bytes| buffers.map_or(Ok(false), |it| it.write(path, bytes));
        // The user's work is saved first, as their own change, so that an undo keeps it.
        let is_safe = match before.origin {
            Origin::Saved | Origin::DiskOnly => true,
            Origin::Unsaved => is_wanted() && through_editor(&before.bytes)?,
            Origin::Conflicting => false,
        };
        if !is_safe {
            return Err(io::Error::other(
                "the user's editor may hold unsaved changes to it, so ask them to save or reload it",
            ));
        }
        if !is_wanted() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.keep_for_undo(path);
        if through_editor(bytes)? {
            Ok(())
        } else {
            replace_file(path, bytes)
        }
    }
}
