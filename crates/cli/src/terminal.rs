//! Everything that is printed passes through here, so that no text from outside can drive the
//! terminal.

use std::{
    borrow::Cow,
    io::{IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthChar;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BLUE: Style = AnsiColor::Blue.on_default();
pub const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Control characters, and those that reorder text, become visible stand-ins.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let picture = |c: char| {
        if c < ' ' {
            char::from_u32(0x2400 + c as u32).unwrap_or('?')
        } else {
            '\u{fffd}'
        }
    };
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if is_unsafe(c) { picture(c) } else { c })
        .collect()
}

/// A CI runner obeys lines such as `::add-mask::` in what a CI job prints.
fn inert(text: &str) -> Cow<'_, str> {
    static IS_IN_ACTIONS: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some());
    let text = harmless(text);
    if !*IS_IN_ACTIONS {
        return text;
    }
    let lines = text.split('\n').map(|line| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.into()
        }
    });
    lines
        .collect::<Vec<_>>()
        .join("\n")
        .replace("##[", "## [")
        .into()
}

/// A reader that has gone, as after `| head`, is no reason to stop a run.
pub fn print_exact(text: &str) {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes())
        .and_then(|()| out.flush())
        .ok();
}

pub fn print(text: &str) {
    print_exact(&format!("{}\n", inert(text)));
}

/// One line. JSON leaves some control characters bare, so those are escaped too.
pub fn print_json(value: &impl serde::Serialize) {
    let mut line = serde_json::to_string(value).unwrap_or_default();
    if line.contains(char::is_control) {
        line = line
            .chars()
            .map(|c| {
                if c.is_control() {
                    format!("\\u{:04x}", c as u32)
                } else {
                    c.into()
                }
            })
            .collect();
    }
    print_exact(&(line.replace("##[", "#\\u0023[") + "\n"));
}

pub fn warn(text: &str) {
    report(Style::new(), text);
}

/// A line on standard error.
pub fn report(style: Style, text: &str) {
    let style = if has_colour(&std::io::stderr()) {
        style
    } else {
        Style::new()
    };
    std::io::stderr()
        .write_all(format!("{style}{}{style:#}\n", inert(text)).as_bytes())
        .ok();
}

pub fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb")
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    is_capable(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn columns() -> usize {
    size(|window| window.ws_col).unwrap_or(80)
}

pub fn rows() -> usize {
    size(|window| window.ws_row).unwrap_or(24)
}

fn size(side: impl Fn(rustix::termios::Winsize) -> u16) -> Option<usize> {
    let window = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    Some(usize::from(side(window))).filter(|size| *size > 0)
}

/// How many columns a text takes.
pub fn width(text: &str) -> usize {
    unicode_width::UnicodeWidthStr::width(text)
}

/// The first line of a text, in at most `columns`, with a mark where anything is left out.
pub fn clip(text: &str, columns: usize) -> String {
    let mut lines = text.trim_start_matches('\n').trim_end().lines();
    let mut line = harmless(lines.next().unwrap_or_default()).replace('\t', " ");
    match lines.count() {
        0 => {}
        more => line += &format!(" … ({})", crate::lines::count(more, "more line")),
    }
    if width(&line) <= columns {
        return line;
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// Rows in aligned columns. Those from `first_number` on are set to the right.
pub fn table(rows: &[Vec<String>], first_number: usize) -> String {
    let width = |cell: &String| width(cell);
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..count)
        .map(|column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(width)
                .max()
                .unwrap_or(0)
        })
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(column, (cell, widest))| {
                let padding = " ".repeat(widest - width(cell));
                if column < first_number {
                    format!("{cell}{padding}")
                } else {
                    format!("{padding}{cell}")
                }
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
