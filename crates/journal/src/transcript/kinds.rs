//! Says of another agent's result what our own tools say of theirs.

use std::sync::LazyLock;

use coppice_context::{Call, Kind, Pin, ResultInfo, errors::pattern};
use regex::bytes::Regex;
use serde_json::Value;

use super::{list, text};

static BAD_EXIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)^\W{0,2}(?:Error: )?(?:Exit code:?|(?:Process|Command) exited with code) -?[1-9]|"exit_code": ?-?[1-9]"#,
    )
});

pub(super) fn info(call: &Call, output: &str, failed: bool) -> ResultInfo {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let field = |names: &[&str]| {
        names
            .iter()
            .map(|name| &arguments[name])
            .find(|value| !value.is_null())
            .unwrap_or(&Value::Null)
    };
    let name = call.name.to_lowercase().replace(['_', '-'], "");
    let kind = match (name.as_str(), text(&arguments["command"])) {
        (
            "bash" | "shell" | "execcommand" | "shellcommand" | "executebash" | "executecommand"
            | "runshellcommand" | "runterminalcmd" | "terminal" | "test",
            _,
        ) => {
            let line = field(&["command", "cmd"]);
            // Codex once sent `["bash", "-lc", SCRIPT]`.
            let line = line
                .as_str()
                .or(list(line).last().map(text))
                .unwrap_or_default();
            return coppice_commands::info(
                &call.name,
                line,
                output,
                failed || BAD_EXIT.is_match(output.as_bytes()),
            );
        }
        ("read" | "readfile" | "view" | "viewfile", _) | (_, "view") => Kind::Read,
        ("write" | "writefile" | "writetofile" | "createfile", _) | (_, "create") => Kind::Write,
        ("edit" | "editfile" | "multiedit" | "applypatch" | "replace" | "notebookedit", _)
        | (_, "str_replace" | "insert") => Kind::Edit,
        (
            "grep" | "glob" | "ls" | "find" | "list" | "listdir" | "listfiles" | "search"
            | "searchfiles" | "codebasesearch",
            _,
        ) => Kind::Search,
        ("writestdin" | "bashoutput" | "taskoutput", _) => Kind::Command,
        ("recall", _) => Kind::Recall,
        _ => Kind::Other,
    };
    let path = text(field(&[
        "file_path",
        "path",
        "filePath",
        "target_file",
        "absolute_path",
    ]));
    let patched = text(field(&["input", "patch", "patchText"]))
        .lines()
        .filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(" File: ")?.1));
    let paths: Vec<String> = patched
        .chain(
            [path]
                .into_iter()
                .filter(|path| !path.is_empty() && kind != Kind::Search),
        )
        .map(Into::into)
        .collect();
    let subject = [
        text(field(&["pattern", "query", "url", "description"])),
        paths.first().map_or(path, String::as_str),
    ];
    let is_todo = matches!(name.as_str(), "todowrite" | "updateplan" | "todo");
    let items = list(field(&["todos", "plan"])).iter();
    ResultInfo {
        kind,
        label: [call.name.as_str()]
            .into_iter()
            .chain(subject)
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" "),
        lines: lines(&arguments).filter(|_| kind == Kind::Read).into(),
        paths,
        failed: failed || output.starts_with("<tool_use_error>"),
        items_done: is_todo.then(|| items.filter(|it| it["status"] == "completed").count()),
        pin: is_todo.then_some(Pin::Todo),
        ..ResultInfo::default()
    }
}

/// The range that a read asked for, unless it asked for the whole file.
fn lines(arguments: &Value) -> Option<(usize, usize)> {
    let number = |value: &Value| value.as_u64().map(|number| number as usize);
    if let [first, last] = list(&arguments["view_range"]) {
        return Some((number(first)?.max(1), number(last).unwrap_or(usize::MAX)));
    }
    let offset = number(&arguments["offset"]);
    let limit = number(&arguments["limit"]);
    let first = offset.unwrap_or(1).max(1);
    offset.or(limit).map(|_| {
        (
            first,
            limit.map_or(usize::MAX, |limit| (first - 1).saturating_add(limit)),
        )
    })
}
