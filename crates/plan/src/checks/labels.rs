//! Checks under a label or a heading, such as `Verify:`.

use super::{
    Checks, Under,
    commands::{self, CODE},
    vocabulary::{CRITERIA, MANUAL, MANUAL_MARK, OTHER_SUBJECT, SHELLS, VERIFY},
};
use crate::{
    Cited,
    outline::{Block, Kind},
};

impl Checks {
    /// `around` is what holds where no label does.
    pub(super) fn add_labelled(&mut self, source: &str, blocks: &[Block], around: Option<Under>) {
        // The label in force, and the block that bears it.
        let mut open: Option<(Under, &Block)> = None;
        for block in blocks {
            open.take_if(|(_, label)| !belongs_to(block, label));
            let under = open.map(|(under, _)| under).or(around);
            match (&block.kind, under) {
                (Kind::Code { language }, _) => {
                    if let Some(under) = under.filter(|_| SHELLS.contains(&language.as_str())) {
                        self.add_script(under, &block.text, block.line);
                    }
                    // What follows a command's block is usually its expected output.
                    open.take_if(|(_, label)| label.level().is_none());
                }
                (Kind::Table(rows), Some(_)) => {
                    let rows = rows.iter().map(|(_, cells)| cells.join(" | "));
                    let with_commands = rows
                        .zip(block.line + 1..)
                        .filter(|(row, _)| !commands::mentioned(row).is_empty());
                    self.manual
                        .extend(with_commands.map(|(row, line)| Cited::new(row, line)));
                }
                _ => self.add_text(source, block, &mut open, around),
            }
        }
    }

    fn add_text<'a>(
        &mut self,
        source: &str,
        block: &'a Block,
        open: &mut Option<(Under, &'a Block)>,
        around: Option<Under>,
    ) {
        for (text, line) in block.lines() {
            let found = self.commands.len();
            let is_step = |label: &Block| {
                matches!(block.kind, Kind::Item { .. })
                    || label.range == block.range
                    || text.starts_with('`')
                    || !commands::mentioned(text).is_empty()
            };
            match (label(text), *open, around) {
                (Some((under, "")), ..) => *open = Some((under, block)),
                (Some((under, rest)), ..) => self.add_line(under, rest, line),
                _ if MANUAL_MARK.is_match(text) => self.add_line(Under::Manual, text, line),
                (_, Some((under, label)), _) if is_step(label) => self.add_line(under, text, line),
                // A line that ends in a colon only leads to the next.
                (_, None, Some(under)) if !text.ends_with(':') => self.add_line(under, text, line),
                _ => {}
            }
            if let Some(bare) = self.commands.get_mut(found).filter(|_| !text.contains('`'))
                && let Some(written) =
                    commands::as_written(&bare.text, &source[block.range.clone()])
            {
                bare.text = written.into();
            }
        }
    }
}

/// The label that a line has, and the rest of the line.
fn label(text: &str) -> Option<(Under, &str)> {
    let labels = [
        (Under::Verify, &VERIFY),
        (Under::Criteria, &CRITERIA),
        (Under::Manual, &MANUAL),
    ];
    let (under, rest) = labels
        .into_iter()
        .find_map(|(under, label)| Some((under, label.captures(text)?.get(1)?.as_str().trim())))?;
    // "Validation: reject empty names" is work.
    let is_work =
        under == Under::Criteria && !rest.is_empty() && commands::mentioned(rest).is_empty();
    (!is_work).then_some((under, rest))
}

fn belongs_to(block: &Block, label: &Block) -> bool {
    match (&label.kind, &block.kind) {
        (Kind::Heading(_), kind) => {
            let changes_subject = *kind == Kind::Paragraph
                && OTHER_SUBJECT.is_match(&CODE.replace_all(&block.text, ""));
            !matches!(kind, Kind::Heading(_) | Kind::Bold | Kind::Rule) && !changes_subject
        }
        (Kind::Item { .. }, kind) => {
            label.range.contains(&block.range.start) || matches!(kind, Kind::Code { .. })
        }
        (_, kind) => matches!(kind, Kind::Item { .. } | Kind::Code { .. }),
    }
}
