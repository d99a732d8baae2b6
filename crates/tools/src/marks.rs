//! Keeps what Coppice adds to a result from being copied into a file.

use std::sync::LazyLock;

use regex::Regex;

/// A mark on a line of its own, even if it was indented, quoted, numbered or made a comment.
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    let marks = [
        r"cut: (lines )?\d.*",
        r"pruned r\d+[: ].*",
        r"(\d+ lines here|lines \d+-\d+) are the same as in r\d+",
        r"lines \d+-\d+ of .*",
        r"\d+ lines from offset .*",
        r"\d+ other lines: recall r\d+",
        r"ignored arguments: .*",
        r"exit \d+",
        r"cell \d+: (code|markdown|raw)|output of cell \d+",
    ];
    let source = format!(
        r#"(?m)^(?:\d+\t)?[^\w\n\[]*(\[(?:{})\])[^\w\n]*$"#,
        marks.join("|")
    );
    Regex::new(&source).expect("a valid built-in pattern")
});

/// Why `new` must not be written, if it holds a mark. One that the file has already is the file's
/// own text.
pub fn objection(new: &str, file: &str) -> Option<String> {
    if !new.contains('[') {
        return None;
    }
    let found = MARK
        .captures_iter(new)
        .find(|found| !file.contains(&found[1]))?;
    Some(format!(
        "`{}` is a mark for omitted text. Write the text itself.",
        &found[1]
    ))
}

/// Whether there are several lines, and they carry the line numbers that `read_file` can add.
pub fn has_line_numbers(text: &str) -> bool {
    let numbers: Option<Vec<u32>> = text
        .lines()
        .map(|line| line.split_once('\t')?.0.trim().parse().ok())
        .collect();
    numbers.is_some_and(|numbers| {
        numbers.len() > 1 && numbers.windows(2).all(|pair| pair[0] < pair[1])
    })
}
