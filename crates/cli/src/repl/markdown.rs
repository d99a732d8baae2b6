//! Renders Markdown a line at a time, so that a finished line is never drawn again.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::highlight::Highlighter;
use crate::terminal::{self, BOLD, CYAN, DIM};

pub type Span = (Style, String);

#[derive(Default)]
pub struct Markdown {
    /// The fence that is open, and what colours its code.
    fence: Option<(String, Option<Highlighter>)>,
    table: Vec<String>,
    pub highlights: bool,
}

impl Markdown {
    /// Ends a reply, and returns the rows that were held back.
    pub fn finish(&mut self, columns: usize) -> Vec<Vec<Span>> {
        self.fence = None;
        table(&std::mem::take(&mut self.table), columns)
    }

    /// The rows of a finished line. A table is held back until its end, since its widest cells set
    /// its columns.
    pub fn rows(&mut self, line: &str, columns: usize) -> Vec<Vec<Span>> {
        if self.fence.is_none() && line.trim_start().starts_with('|') {
            self.table.push(line.trim().into());
            return Vec::new();
        }
        [
            table(&std::mem::take(&mut self.table), columns),
            self.own_rows(line, columns),
        ]
        .concat()
    }

    /// Code is not wrapped, so that it can be copied.
    fn own_rows(&mut self, line: &str, columns: usize) -> Vec<Vec<Span>> {
        let text = line.trim_start();
        let marks = text.len() - text.trim_start_matches(['`', '~']).len();
        match &mut self.fence {
            Some((fence, _)) if text.starts_with(&**fence) && text[marks..].trim().is_empty() => {
                self.fence = None
            }
            Some((_, highlighter)) => {
                return vec![
                    highlighter
                        .as_mut()
                        .and_then(|highlighter| highlighter.line(line))
                        .unwrap_or(vec![(Style::new(), line.into())]),
                ];
            }
            None if marks >= 3 && !text[marks..].contains('`') => {
                self.fence = Some((
                    text[..marks].into(),
                    self.highlights
                        .then(|| Highlighter::new(text[marks..].trim()))
                        .flatten(),
                ));
            }
            None if ["---", "***", "___"].contains(&text.trim_end()) => {
                return vec![vec![(DIM, "─".repeat(columns.min(40)))]];
            }
            None => return self.preview(line, columns),
        }
        vec![vec![(DIM, line.into())]]
    }

    /// The rows of a line that may still grow.
    pub fn preview(&self, line: &str, columns: usize) -> Vec<Vec<Span>> {
        let text = line.trim_start();
        let indent = &line[..line.len() - text.len()];
        if self.fence.is_some() || text.starts_with('|') {
            return wrap(vec![(Style::new(), line.into())], 0, columns);
        }
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (lead, style, text) = match word {
            "-" | "*" | "+" => ("• ".into(), Style::new(), rest),
            ">" => ("│ ".into(), DIM, rest),
            _ if !word.is_empty() && word.bytes().all(|byte| byte == b'#') => {
                (String::new(), BOLD, rest)
            }
            _ if word
                .strip_suffix(['.', ')'])
                .is_some_and(|number| number.parse::<u32>().is_ok()) =>
            {
                (format!("{word} "), Style::new(), rest)
            }
            _ => (String::new(), Style::new(), text),
        };
        let lead = format!("{indent}{lead}");
        wrap(
            [(Style::new(), lead.clone())]
                .into_iter()
                .chain(inline(text, style))
                .collect(),
            lead.width(),
            columns,
        )
    }
}

/// A table in aligned columns, or as it was written if those would not fit.
fn table(lines: &[String], columns: usize) -> Vec<Vec<Span>> {
    let cells = |line: &String| -> Vec<String> {
        // A private character stands for an escaped bar while the line is split.
        let line = line.replace("\\|", "\u{e000}");
        line.trim_matches('|')
            .split('|')
            .map(|cell| {
                inline(cell.trim(), Style::new())
                    .into_iter()
                    .map(|span| span.1.replace('\u{e000}', "|"))
                    .collect()
            })
            .collect()
    };
    let is_rule =
        |line: &&String| line.contains('-') && line.bytes().all(|byte| b"|-: ".contains(&byte));
    let aligned = terminal::table(
        &lines
            .iter()
            .filter(|line| !is_rule(line))
            .map(cells)
            .collect::<Vec<_>>(),
        usize::MAX,
    );
    if aligned.lines().any(|line| line.width() > columns) {
        return lines
            .iter()
            .flat_map(|line| wrap(vec![(Style::new(), line.clone())], 2, columns))
            .collect();
    }
    aligned
        .lines()
        .enumerate()
        .map(|(at, line)| vec![(if at == 0 { BOLD } else { Style::new() }, line.into())])
        .collect()
}

fn inline(text: &str, base: Style) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut styles = vec![base];
    let mut link = None;
    // The space that is not one keeps the parser from taking the line for a list, a rule or a
    // definition.
    for event in Parser::new_ext(&format!("\u{a0}{text}"), Options::ENABLE_STRIKETHROUGH) {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => {
                styles.pop();
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                link = Some(dest_url.to_string())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                spans.extend(link.take().map(|url| (DIM, format!(" ({url})"))))
            }
            Event::Code(code) => {
                spans.push((style.fg_color(CYAN.get_fg_color()), code.to_string()))
            }
            Event::Text(text) | Event::InlineHtml(text) => {
                spans.push((style, text.trim_start_matches('\u{a0}').into()))
            }
            _ => {}
        }
    }
    spans
}

/// Breaks at spaces, and inside a word only if it is wider than a row. Later rows start at `hang`.
pub fn wrap(spans: Vec<Span>, hang: usize, columns: usize) -> Vec<Vec<Span>> {
    let hang = hang.min(columns / 2);
    let mut rows = Vec::new();
    let mut row = Vec::<Span>::new();
    let mut used = 0;
    for (style, text) in spans {
        let text = text.replace('\t', "    ");
        let words = text.split_inclusive(' ');
        let pieces = words.flat_map(|word| {
            word.split_inclusive(move |_: char| {
                word.len() > 4 * columns || word.trim_end().width() + hang > columns
            })
        });
        for piece in pieces {
            if used + piece.trim_end().width() > columns {
                rows.push(std::mem::replace(
                    &mut row,
                    vec![(Style::new(), " ".repeat(hang))],
                ));
                used = hang;
            }
            let piece = if used + piece.width() > columns {
                piece.trim_end()
            } else {
                piece
            };
            used += piece.width();
            match row.last_mut().filter(|last| last.0 == style) {
                Some(last) => last.1 += piece,
                None => row.push((style, piece.into())),
            }
        }
    }
    rows.push(row);
    rows
}
