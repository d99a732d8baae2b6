//! Arguments of other agents' tools that differ from ours in more than their names.

use coppice_sandbox::quote;
use serde_json::Value;

use super::{RawArguments, boolean, integer, list, names};

/// For a tool that runs a command. The error says what is ambiguous.
pub fn command(fields: &mut RawArguments) -> Result<(), String> {
    command_line(fields)?;
    working_folder(fields);
    timeout(fields);
    Ok(())
}

/// Removes the field that has one of these plain names.
fn take(fields: &mut RawArguments, wanted: &[&str]) -> Option<Value> {
    let key = fields
        .keys()
        .find(|key| wanted.contains(&names::plain(key).as_str()))?
        .clone();
    fields.shift_remove(&key).filter(|value| !value.is_null())
}

/// The field that stands for our `name`.
fn field<'a>(fields: &'a mut RawArguments, name: &str) -> Option<&'a mut Value> {
    fields
        .iter_mut()
        .find(|(key, value)| names::means(key, name) && !value.is_null())
        .map(|(_, value)| value)
}

/// A list is a program and its arguments, as for `execvp`.
fn command_line(fields: &mut RawArguments) -> Result<(), String> {
    const OPERATORS: [&str; 7] = ["&&", "||", "|", ">", ">>", "<", "2>&1"];
    let Some(command) = field(fields, "command") else {
        return Ok(());
    };
    let Some(words) = command.as_array() else {
        return Ok(());
    };
    let words: Vec<String> = words
        .iter()
        .map(|word| word.as_str().map_or(word.to_string(), Into::into))
        .collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let line = match words[..] {
        [line] | ["bash" | "/bin/bash", "-c" | "-lc", line] => line.to_owned(),
        [program, ..]
            if program.contains(char::is_whitespace)
                || words.iter().any(|word| OPERATORS.contains(word)) =>
        {
            return Err(
                "this list could be one program's arguments or several commands; give one string"
                    .into(),
            );
        }
        _ => words
            .iter()
            .map(|word| quote(word))
            .collect::<Vec<_>>()
            .join(" "),
    };
    *command = line.into();
    Ok(())
}

fn working_folder(fields: &mut RawArguments) {
    let Some(Value::String(command)) = field(fields, "command").cloned() else {
        return;
    };
    let folder = take(
        fields,
        &[
            "workdir",
            "cwd",
            "workingdirectory",
            "workingdir",
            "directory",
            "dir",
            "dirpath",
        ],
    );
    let folder = folder
        .as_ref()
        .and_then(Value::as_str)
        .filter(|folder| !["", "."].contains(folder));
    if let (Some(folder), Some(field)) = (folder, field(fields, "command")) {
        *field = format!("cd {} || exit; {command}", quote(folder)).into();
    }
}

/// A bare `timeout` is in milliseconds for some agents and in seconds for others. Hours, or a
/// blink, are not meant.
fn timeout(fields: &mut RawArguments) {
    const MOST_LIKELY_SECONDS: i64 = 3_600;
    let from_milliseconds = |count: i64| count.saturating_add(999) / 1_000;
    let stated = take(fields, &["timeoutms"])
        .as_ref()
        .and_then(integer)
        .map(from_milliseconds);
    let bare = take(fields, &["timeout"])
        .as_ref()
        .and_then(integer)
        .map(|count| {
            let is_milliseconds = count > MOST_LIKELY_SECONDS || count % 1_000 == 0;
            if is_milliseconds {
                from_milliseconds(count)
            } else {
                count
            }
        });
    if let Some(seconds) = stated.or(bare) {
        fields.entry("timeout_s").or_insert(seconds.into());
    }
}

pub fn line_range(fields: &mut RawArguments) {
    let mut last = take(fields, &["endline", "lineend", "end"]);
    if let Some([first, end]) = take(fields, &["viewrange"]).map(list).as_deref() {
        fields.entry("offset").or_insert(first.clone());
        last = Some(end.clone());
    }
    if let Some(last) = last.as_ref().and_then(integer) {
        let first = field(fields, "offset")
            .and_then(|first| integer(first))
            .unwrap_or(1)
            .max(1);
        fields
            .entry("limit")
            .or_insert(last.saturating_sub(first - 1).into());
    }
    // Both 0 and -1 are common ways to say "no limit".
    if let Some(limit) =
        field(fields, "limit").filter(|limit| integer(limit).is_some_and(|limit| limit <= 0))
    {
        *limit = Value::Null;
    }
}

pub fn search_flags(fields: &mut RawArguments) {
    let mut flag = |names: &[&str]| take(fields, names).as_ref().and_then(boolean);
    let is_literal = flag(&["literal", "fixedstrings"]) == Some(true);
    let is_case_sensitive = flag(&["casesensitive"]);
    let ignores_case = flag(&["i", "ignorecase", "caseinsensitive"]) == Some(true)
        || is_case_sensitive == Some(false);
    if let Some(Value::String(pattern)) = field(fields, "pattern") {
        if is_literal {
            *pattern = regex::escape(pattern);
        }
        if ignores_case {
            pattern.insert_str(0, "(?i)");
        }
    }
    let around = ["a", "b", "c"]
        .into_iter()
        .filter_map(|flag| integer(&take(fields, &[flag])?))
        .max();
    if let Some(lines) = around {
        fields.entry("context").or_insert(lines.into());
    }
}

/// Some models name the file in each of the edits.
pub fn path_of_edits(fields: &mut RawArguments) -> Result<(), String> {
    let Some(edits) = field(fields, "edits") else {
        return Ok(());
    };
    let mut items = list(edits.take());
    let named = items
        .iter_mut()
        .filter_map(|edit| Some(field(edit.as_object_mut()?, "path")?.take()));
    let mut paths: Vec<Value> = named.collect();
    *edits = items.into();
    paths.extend(field(fields, "path").map(Value::take));
    paths.dedup();
    if paths.len() > 1 {
        return Err("the edits name more than one file; make one call for each".into());
    }
    fields.extend(paths.pop().map(|path| ("path".to_owned(), path)));
    Ok(())
}

/// Elsewhere an item is an object with a status.
pub fn todo_items(fields: &mut RawArguments) {
    let Some(items) = field(fields, "items") else {
        return;
    };
    let as_line = |item: Value| {
        let text = ["content", "step", "text", "title", "task"]
            .into_iter()
            .find_map(|key| item[key].as_str());
        let status = names::plain(item["status"].as_str().unwrap_or_default());
        let is_done = ["completed", "done"].contains(&status.as_str()) || item["done"] == true;
        text.map_or(item.clone(), |text| {
            format!("[{}] {text}", if is_done { 'x' } else { ' ' }).into()
        })
    };
    *items = list(items.take()).into_iter().map(as_line).collect();
}
