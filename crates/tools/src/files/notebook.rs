//! Jupyter notebooks as cells. Their JSON is mostly pictures and escapes, which say nothing to a
//! model.

use std::{ops::Range, path::Path};

use coppice_sandbox::without_escapes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::around;

const OUTPUT_LINES: usize = 30;

#[derive(Deserialize)]
pub struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(default)]
    outputs: Vec<Value>,
}

/// The text of one cell, and where its JSON is in the file.
pub struct Source {
    pub text: String,
    pub range: Range<usize>,
}

impl<'a> Notebook<'a> {
    /// Nothing for another kind of file, or for a notebook that is damaged, which is then treated
    /// as plain text.
    pub fn parse(path: &Path, json: &'a str) -> Option<Self> {
        path.extension()
            .filter(|extension| extension.eq_ignore_ascii_case("ipynb"))?;
        serde_json::from_str(json).ok()
    }

    /// `json` is the text that it was parsed from.
    pub fn sources(&self, json: &str) -> Vec<Source> {
        let source = |cell: &Cell| {
            let start = cell.source.get().as_ptr() as usize - json.as_ptr() as usize;
            Source {
                text: cell.text(),
                range: start..start + cell.source.get().len(),
            }
        };
        self.cells.iter().map(source).collect()
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        for (cell, number) in self.cells.iter().zip(1..) {
            text += &format!(
                "[cell {number}: {}]\n{}\n",
                cell.cell_type,
                cell.text().trim_end_matches('\n')
            );
            for output in &cell.outputs {
                text += &format!(
                    "[output of cell {number}]\n{}\n",
                    shortened(&output_text(output))
                );
            }
        }
        text
    }
}

impl Cell<'_> {
    fn text(&self) -> String {
        joined(
            &serde_json::from_str(self.source.get()).unwrap_or_default(),
            "",
        )
    }
}

impl Source {
    /// The JSON for another text of this cell, laid out as the old one is in `json`.
    pub fn replacement(&self, json: &str, text: &str) -> String {
        let old = &json[self.range.clone()];
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let Some(inside) = old.strip_prefix('[').and_then(|old| old.strip_suffix(']')) else {
            return quoted(&text);
        };
        let before_item = &inside[..inside.len() - inside.trim_start().len()];
        let before_end = &inside[inside.trim_end().len()..];
        let items: Vec<String> = lines
            .iter()
            .map(|line| format!("{before_item}{}", quoted(line)))
            .collect();
        if items.is_empty() {
            "[]".into()
        } else {
            format!("[{}{before_end}]", items.join(","))
        }
    }
}

fn quoted(text: &impl Serialize) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// The format allows a text to be one string or a list of them.
fn joined(text: &Value, separator: &str) -> String {
    match text {
        Value::Array(lines) => lines
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(separator),
        text => text.as_str().unwrap_or_default().into(),
    }
}

fn output_text(output: &Value) -> String {
    let mut parts = vec![
        joined(&output["text"], ""),
        joined(&output["traceback"], "\n"),
    ];
    if let Some(name) = output["ename"]
        .as_str()
        .filter(|name| !parts[1].contains(name))
    {
        parts.push(format!("{name}: {}", joined(&output["evalue"], "")));
    }
    for (kind, data) in output["data"].as_object().into_iter().flatten() {
        parts.push(if kind == "text/plain" {
            joined(data, "")
        } else {
            format!("({kind}, not shown)")
        });
    }
    parts.retain(|part| !part.is_empty());
    without_escapes(parts.join("\n"))
}

/// The two ends of a long output.
fn shortened(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(|line| around(line, 0)).collect();
    if lines.len() > OUTPUT_LINES {
        let mark = format!("[cut: {} lines of output]", lines.len() - OUTPUT_LINES);
        lines.splice(
            OUTPUT_LINES / 2..lines.len() - OUTPUT_LINES / 2,
            [mark.into()],
        );
    }
    lines.join("\n")
}
