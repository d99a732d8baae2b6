//! Checks in tags, as GSD writes them: `<verify>`, with `<automated>` or with Markdown in it.

use super::{Checks, Under};
use crate::{outline::outline, tags};

const MANUAL_TAGS: [&str; 3] = ["manual", "human-check", "how-to-verify"];

impl Checks {
    /// `text` starts in this `line`.
    pub(super) fn add_tagged(&mut self, text: &str, line: usize) {
        let line_of = |tag: &tags::Tag| line + tag.content_line;
        for tag in tags::find(text, "automated") {
            let script = tags::unescaped(tag.content.trim());
            // GSD writes "MISSING" and a reason where there is no test yet.
            if script.contains('`') && !super::commands::has_program(&script) {
                self.add_line(Under::Verify, &script, line_of(&tag));
            } else {
                let is_missing = script.starts_with("MISSING");
                let under = if is_missing {
                    Under::Manual
                } else {
                    Under::Verify
                };
                self.add_script(under, &script, line_of(&tag));
            }
        }
        let criteria = ["verify", "verification"].map(|name| (name, Under::Criteria));
        for (name, under) in criteria
            .into_iter()
            .chain(MANUAL_TAGS.map(|name| (name, Under::Manual)))
        {
            for tag in tags::find(text, name) {
                if !tag.content.contains("<automated>") {
                    self.add_markdown(under, tag.content, line_of(&tag));
                }
            }
        }
    }

    fn add_markdown(&mut self, under: Under, content: &str, line: usize) {
        // Indented, it would be a block of code.
        let lines: Vec<_> = content.lines().map(str::trim_start).collect();
        let source = lines.join("\n");
        let mut blocks = outline(&source);
        blocks.iter_mut().for_each(|block| block.line += line - 1);
        self.add_labelled(&source, &blocks, Some(under));
    }
}
