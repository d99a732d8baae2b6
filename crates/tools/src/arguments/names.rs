//! What other agents call our arguments.

use serde_json::Value;

use super::RawArguments;

/// Each of our names, and the others that stand for it in a tool which has no argument of that name
/// itself.
const ALIASES: &[(&str, &[&str])] = &[
    (
        "path",
        &[
            "filepath",
            "file",
            "filename",
            "targetfile",
            "absolutepath",
            "notebookpath",
        ],
    ),
    ("path", &["dir", "dirpath", "directory", "folder"]),
    ("old", &["oldstring", "oldstr", "oldtext", "search", "find"]),
    (
        "new",
        &["newstring", "newstr", "newtext", "replace", "replacement"],
    ),
    ("all", &["replaceall"]),
    ("edits", &["changes", "replacements"]),
    ("content", &["contents", "filetext", "text"]),
    ("command", &["cmd", "script"]),
    ("background", &["runinbackground", "isbackground"]),
    ("timeout_s", &["timeoutseconds", "timeoutsec"]),
    ("job", &["jobid"]),
    ("pattern", &["query", "regex"]),
    (
        "glob",
        &["include", "pattern", "globpattern", "filepattern"],
    ),
    ("context", &["contextlines"]),
    ("ignored", &["includeignored", "noignore"]),
    ("offset", &["startline", "linestart", "start"]),
    ("limit", &["numlines", "maxlines", "linecount"]),
    ("line_numbers", &["showlinenumbers"]),
    ("id", &["resultid"]),
    ("items", &["todos", "plan", "tasks"]),
    ("text", &["content", "note", "message"]),
    ("summary", &["message", "result", "answer"]),
    ("prompt", &["task", "question"]),
    ("title", &["description", "name"]),
    ("name", &["skill"]),
];

/// Arguments that are addressed to a person, or ask for what is done anyway, so nothing is lost
/// when they are dropped.
const COMMENTARY: &[&str] = &[
    "description",
    "explanation",
    "justification",
    "reason",
    "thought",
    "instruction",
    "n",
];

/// To drop one of these could replace a file that was only to be added to or looked at.
const EFFECTS: &[&str] = &["append", "mode", "dryrun", "insertline"];

/// A name without its letter case and separators: `filePath` and `file_path` are one.
pub fn plain(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// The property of a schema that `key` names.
pub fn property<'a>(key: &str, properties: &'a RawArguments) -> Option<(&'a String, &'a Value)> {
    let own = properties
        .iter()
        .find(|(name, _)| plain(name) == plain(key));
    own.or_else(|| properties.iter().find(|(name, _)| means(key, name)))
}

/// Whether `key` is our `name`, or an alias of it.
pub fn means(key: &str, name: &str) -> bool {
    let key = plain(key);
    key == plain(name)
        || ALIASES
            .iter()
            .any(|(ours, theirs)| *ours == name && theirs.contains(&key.as_str()))
}

pub fn is_commentary(key: &str) -> bool {
    COMMENTARY.contains(&plain(key).as_str())
}

pub fn changes_the_effect(key: &str) -> bool {
    EFFECTS.contains(&plain(key).as_str())
}
