//! Colours code with the terminal's own palette, which suits light and dark backgrounds alike.

use std::sync::LazyLock;

use anstyle::Style;
use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, ScopeStack, SyntaxSet},
};

use super::markdown::Span;
use crate::terminal::{BLUE, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW};

/// The grammars take time that grows fast with a line's length.
const LONGEST_LINE: usize = 300;
const COLOURS: [(&str, Style); 11] = [
    ("comment", DIM),
    ("string", GREEN),
    ("markup.inserted", GREEN),
    ("markup.deleted", RED),
    ("constant", YELLOW),
    ("keyword.operator", Style::new()),
    ("keyword", MAGENTA),
    ("storage", MAGENTA),
    ("entity.name", BLUE),
    ("variable.function", BLUE),
    ("support", CYAN),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

pub struct Highlighter(ParseState, ScopeStack);

impl Highlighter {
    pub fn new(language: &str) -> Option<Self> {
        let language = match language {
            "ts" | "tsx" | "typescript" | "jsx" => "js",
            "shell" | "console" | "zsh" => "sh",
            "" => return None,
            other => other,
        };
        Some(Self(
            ParseState::new(SYNTAXES.find_syntax_by_token(language)?),
            ScopeStack::new(),
        ))
    }

    pub fn line(&mut self, line: &str) -> Option<Vec<Span>> {
        let changes =
            (line.len() <= LONGEST_LINE).then(|| self.0.parse_line(line, &SYNTAXES).ok())??;
        let mut spans = Vec::new();
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            self.1.apply(change).ok()?;
            if !text.is_empty() {
                let colour = |name: String| {
                    COLOURS
                        .iter()
                        .find(|(prefix, _)| name.starts_with(prefix))
                        .map(|(_, style)| *style)
                };
                spans.push((
                    self.1
                        .scopes
                        .iter()
                        .rev()
                        .find_map(|scope| colour(scope.build_string()))
                        .unwrap_or_default(),
                    text.into(),
                ));
            }
        }
        Some(spans)
    }
}
