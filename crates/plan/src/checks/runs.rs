//! Steps that run a command and say what to expect of it: `Run:`, then `Expected: PASS`.

use super::{
    Checks,
    commands::{self, CODE},
    vocabulary::{EXPECTED, FAILURE, GLOSSED_SUCCESS, RUN, SEARCH, SHELLS, SUCCESS, TESTS},
};
use crate::{
    Cited,
    outline::{Block, Kind},
};

/// A line of text, or a whole block of commands.
struct Piece<'a> {
    text: &'a str,
    line: usize,
    is_script: bool,
}

impl Checks {
    pub(super) fn add_runs(&mut self, blocks: &[Block]) {
        let pieces: Vec<Piece> = blocks.iter().flat_map(pieces).collect();
        let mut doubtful = Vec::new();
        for (at, piece) in pieces.iter().enumerate() {
            let expected = pieces.get(at + 1).filter(|next| !next.is_script);
            let expected =
                expected.and_then(|next| Some(EXPECTED.captures(next.text)?.get(1)?.as_str()));
            let Some((found, expected)) = run_of(piece, expected) else {
                continue;
            };
            let is_listed = |step: &Cited| step.line == piece.line;
            if self.manual.iter().any(is_listed) {
                continue;
            }
            let prose = CODE.replace_all(expected, "");
            let is_glossed =
                GLOSSED_SUCCESS.is_match(&prose) && !found.iter().any(|it| SEARCH.is_match(it));
            let may_fail = FAILURE.is_match(&prose) && !is_glossed;
            let must_pass = SUCCESS.is_match(&prose) && !may_fail;
            if may_fail {
                // A label above it does not make it a check.
                self.commands.retain(|step| !is_listed(step));
            }
            for command in found {
                if must_pass && commands::is_fit_unlabelled(&command) {
                    self.commands.push(Cited::new(command, piece.line));
                } else {
                    doubtful.push((command, expected.trim(), piece.line));
                }
            }
        }
        // A test that is to fail at first, and then to pass, is a check.
        doubtful.retain(|(command, ..)| self.commands.iter().all(|it| it.text != *command));
        for (command, expected, line) in doubtful {
            self.manual.push(Cited::new(
                format!("`{command}` {expected}").trim_end(),
                line,
            ));
        }
    }
}

/// The commands that a step runs, and what is expected of them.
fn run_of<'a>(piece: &Piece<'a>, expected: Option<&'a str>) -> Option<(Vec<String>, &'a str)> {
    if piece.is_script {
        let script = commands::of_block(piece.text).filter(|it| commands::has_program(it))?;
        return Some((vec![script], expected?));
    }
    RUN.is_match(piece.text).then_some(())?;
    let mut found = commands::of_line(piece.text, expected.is_some());
    if found.is_empty() {
        found = commands::mentioned(piece.text);
    }
    let (_, rest) = piece.text.rsplit_once('`')?;
    // "Run `npm install`" is work.
    let is_about_checking = SUCCESS.is_match(rest) || found.iter().any(|it| TESTS.is_match(it));
    Some((found, expected.or(is_about_checking.then_some(rest))?))
}

fn pieces(block: &Block) -> Vec<Piece<'_>> {
    let piece = |(text, line), is_script| Piece {
        text,
        line,
        is_script,
    };
    match &block.kind {
        Kind::Code { language } if SHELLS.contains(&language.as_str()) => {
            vec![piece((&*block.text, block.line), true)]
        }
        Kind::Code { .. } => vec![piece(("", block.line), false)],
        _ => block.lines().map(|line| piece(line, false)).collect(),
    }
}
