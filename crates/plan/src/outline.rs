//! A Markdown document as a flat list of the blocks that can start a phase or carry a check.

use std::{ops::Range, sync::LazyLock};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::words::pattern;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Heading(usize),
    /// A paragraph that opens in bold, outside any list.
    Bold,
    /// `depth` is 1 at the top level.
    Item {
        depth: usize,
        ticked: Option<bool>,
        ordered: bool,
    },
    Paragraph,
    Code {
        language: String,
    },
    /// The rows, each with its offset. The first is the header.
    Table(Vec<(usize, Vec<String>)>),
    Rule,
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub kind: Kind,
    pub range: Range<usize>,
    /// Where it starts, from 1.
    pub line: usize,
    /// Its own text in composed form, without markup except for the backticks around code.
    pub text: String,
}

pub(crate) fn outline(source: &str) -> Vec<Block> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let start = front_matter(source);
    let mut reader = Reader::default();
    // Pasted text often has a no-break space after a marker. Two spaces take the same number of
    // bytes.
    let body = with_outer_fences_only(&source[start..])
        .replace("#\u{a0}", "#  ")
        .replace("-\u{a0}", "-  ")
        .replace("]\u{a0}", "]  ");
    for (event, range) in Parser::new_ext(&body, options).into_offset_iter() {
        reader.read(event, start + range.start..start + range.end);
    }
    let breaks: Vec<usize> = source.match_indices('\n').map(|(at, _)| at).collect();
    for block in &mut reader.blocks {
        block.text = block.text.trim().nfc().collect();
        block.line = 1 + breaks.partition_point(|at| *at < block.range.start);
        block.read_odd_box();
    }
    reader.blocks
}

/// The length of the front matter. The parser's own option would also take any later pair of rules
/// for it.
fn front_matter(source: &str) -> usize {
    let body = source.trim_start();
    let Some(fence) = ["---", "+++"]
        .into_iter()
        .find(|fence| body.lines().next().map(str::trim_end) == Some(fence))
    else {
        return 0;
    };
    let has_field = body
        .lines()
        .nth(1)
        .is_some_and(|line| line.contains([':', '=']) && !line.starts_with('#'));
    let end = body[3..].find(&format!("\n{fence}")).filter(|_| has_field);
    end.map_or(0, |end| source.len() - body.len() + end + 7)
}

/// People nest a fence in one of the same length, as in a prompt that quotes code, which Markdown
/// takes as the outer one's end. A fence that names a language can only open, so it and its partner
/// are blanked. Offsets stay the same.
fn with_outer_fences_only(source: &str) -> String {
    let mut text = String::with_capacity(source.len());
    let mut depth = 0;
    let mut length = 0;
    for line in source.split_inclusive('\n') {
        let ticks = line.trim_start().len() - line.trim_start().trim_start_matches('`').len();
        let language = line.trim().trim_start_matches('`');
        let mut is_inner = false;
        if ticks >= 3 && !language.contains('`') {
            match (depth, language.is_empty()) {
                (0, _) => (depth, length) = (1, ticks),
                (_, false) if ticks == length => (depth, is_inner) = (depth + 1, true),
                (_, true) if ticks >= length => (depth, is_inner) = (depth - 1, depth > 1),
                _ => {}
            }
        }
        text += &if is_inner {
            line.replace('`', "'")
        } else {
            line.into()
        };
    }
    if depth == 0 { text } else { source.into() }
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    /// Whether each open list is ordered.
    lists: Vec<bool>,
    quotes: usize,
}

impl Reader {
    fn read(&mut self, event: Event, range: Range<usize>) {
        let is_fresh = |block: &Block| block.text.is_empty();
        let kind = match (event, self.blocks.last_mut()) {
            (Event::Start(Tag::Heading { level, .. }), _)
                if self.lists.is_empty() && self.quotes == 0 =>
            {
                Kind::Heading(level as usize)
            }
            (
                Event::Start(Tag::Paragraph),
                Some(
                    item @ Block {
                        kind: Kind::Item { .. },
                        ..
                    },
                ),
            ) if is_fresh(item) => {
                return;
            }
            (Event::Start(Tag::Paragraph | Tag::Heading { .. }), _) => Kind::Paragraph,
            (Event::Start(Tag::Item), _) => Kind::Item {
                depth: self.lists.len(),
                ticked: None,
                ordered: self.lists.last() == Some(&true),
            },
            (Event::Start(Tag::CodeBlock(fence)), _) => match fence {
                pulldown_cmark::CodeBlockKind::Fenced(language) => Kind::Code {
                    language: language.to_lowercase(),
                },
                pulldown_cmark::CodeBlockKind::Indented => Kind::Code {
                    language: String::new(),
                },
            },
            (Event::Start(Tag::Table(_)), _) => Kind::Table(Vec::new()),
            (Event::Rule, _) => Kind::Rule,
            (Event::Start(Tag::List(first)), _) => return self.lists.push(first.is_some()),
            (Event::End(TagEnd::List(_)), _) => return self.lists.truncate(self.lists.len() - 1),
            (Event::Start(Tag::BlockQuote(_)), _) => return self.quotes += 1,
            (Event::End(TagEnd::BlockQuote(_)), _) => return self.quotes -= 1,
            (Event::Start(Tag::Strong), Some(block))
                if block.kind == Kind::Paragraph && self.lists.is_empty() && self.quotes == 0 =>
            {
                return if !block.text.contains(char::is_alphanumeric) {
                    block.kind = Kind::Bold
                };
            }
            (event, Some(block)) => return block.add(event, range.start),
            (_, None) => return,
        };
        self.blocks.push(Block {
            kind,
            range,
            line: 0,
            text: String::new(),
        });
    }
}

impl Block {
    fn add(&mut self, event: Event, offset: usize) {
        let piece = match (event, &mut self.kind) {
            (Event::TaskListMarker(is_ticked), Kind::Item { ticked, .. }) => {
                return *ticked = Some(is_ticked);
            }
            (Event::Start(Tag::TableHead | Tag::TableRow), Kind::Table(rows)) => {
                return rows.push((offset, Vec::new()));
            }
            (Event::Start(Tag::TableCell), Kind::Table(rows)) => {
                return rows
                    .last_mut()
                    .into_iter()
                    .for_each(|row| row.1.push(String::new()));
            }
            (Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough), _) => {
                "~~".into()
            }
            (Event::SoftBreak | Event::HardBreak, _) => "\n".into(),
            (Event::Code(code), _) => format!("`{code}`"),
            (Event::Text(text), _) => text.into_string(),
            _ => return,
        };
        match &mut self.kind {
            Kind::Table(rows) => rows
                .last_mut()
                .and_then(|row| row.1.last_mut())
                .into_iter()
                .for_each(|cell| cell.extend(piece.nfc())),
            _ => self.text += &piece,
        }
    }

    /// Markdown has no box for `[-]` or `[~]`, which mean "begun", nor for Kiro's optional `[ ]*`.
    fn read_odd_box(&mut self) {
        static ODD_BOX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\[([^\]]?)\]\*?\s+"));
        if let Kind::Item {
            ticked: ticked @ None,
            ..
        } = &mut self.kind
            && let Some(found) = ODD_BOX.captures(&self.text)
        {
            *ticked = Some(found[1].eq_ignore_ascii_case("x"));
            self.text = self.text[found.get_match().end()..].into();
        }
    }

    /// The lines of its text, each with its number in the source.
    pub fn lines(&self) -> impl Iterator<Item = (&str, usize)> {
        self.text.lines().zip(self.line..)
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Code { .. })
    }

    pub fn title(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }

    pub fn level(&self) -> Option<usize> {
        if let Kind::Heading(level) = self.kind {
            Some(level)
        } else {
            None
        }
    }
}
