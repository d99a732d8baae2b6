//! What a phase says about how it is verified: commands for the runtime, and steps for a person.

mod commands;
mod labels;
mod runs;
mod tags;
mod vocabulary;

use std::{collections::HashSet, ops::Range};

use commands::CODE;
use vocabulary::{FAILURE, MANUAL_MARK, ONLY_SUCCESS, TESTS};

use crate::{Cited, outline::Block};

#[derive(Default)]
pub(crate) struct Checks {
    pub commands: Vec<Cited>,
    /// Whatever is asked for that is not run.
    pub manual: Vec<Cited>,
}

/// What a label makes of the text under it.
#[derive(Clone, Copy, PartialEq)]
enum Under {
    Verify,
    Criteria,
    Manual,
}

/// `blocks` are those of this `range` of the source, which starts in this `line`.
pub(crate) fn find(source: &str, range: Range<usize>, line: usize, blocks: &[Block]) -> Checks {
    let mut checks = Checks::default();
    checks.add_tagged(&source[range], line);
    checks.add_labelled(source, blocks, None);
    checks.add_runs(blocks);
    checks.tidy();
    checks
}

impl Checks {
    pub fn append(&mut self, mut other: Self) {
        self.commands.append(&mut other.commands);
        self.manual.append(&mut other.manual);
        self.tidy();
    }

    /// A step may have been found in several ways.
    fn tidy(&mut self) {
        for steps in [&mut self.commands, &mut self.manual] {
            steps.sort_by_key(|step| step.line);
            let mut seen = HashSet::new();
            steps.retain(|step| seen.insert(step.text.clone()));
        }
    }

    fn add_line(&mut self, under: Under, text: &str, line: usize) {
        let is_manual = under == Under::Manual || MANUAL_MARK.is_match(text);
        let found = commands::of_line(text, under == Under::Verify);
        let expects_failure = text.contains('`') && FAILURE.is_match(&CODE.replace_all(text, ""));
        let prose = text.rsplit_once('`').map_or("", |(_, after)| after);
        // Among criteria, "`node server.js` starts the server" only mentions a command.
        let is_check = |command: &String| match under {
            Under::Verify => commands::is_fit(command),
            _ => {
                commands::is_fit_unlabelled(command)
                    && (ONLY_SUCCESS.is_match(prose) || TESTS.is_match(command))
            }
        };
        if is_manual || expects_failure || found.is_empty() || !found.iter().all(is_check) {
            return self.manual.push(Cited::new(text, line));
        }
        // An exit code cannot show that the output is as the line says.
        let has_more = commands::mentioned(text)
            .iter()
            .any(|it| !found.contains(it));
        if has_more || !ONLY_SUCCESS.is_match(prose) {
            self.manual.push(Cited::new(text, line));
        }
        self.commands
            .extend(found.into_iter().map(|command| Cited::new(command, line)));
    }

    fn add_script(&mut self, under: Under, text: &str, line: usize) {
        let Some(script) = commands::of_block(text) else {
            return;
        };
        let is_check = match under {
            Under::Verify => commands::is_fit(&script),
            Under::Criteria => {
                commands::has_program(&script) && commands::is_fit_unlabelled(&script)
            }
            Under::Manual => false,
        };
        if is_check {
            self.commands.push(Cited::new(script, line));
        } else {
            self.manual.push(Cited::new(script, line));
        }
    }
}
