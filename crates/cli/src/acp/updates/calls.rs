//! How a call looks in an editor: its kind, its file, and its diff.

use std::path::Path;

use agent_client_protocol::v1::schema::*;
use coppice_runtime::{PermissionRequest, Preview, ResultId};
use serde_json::Value;

use super::{Updates, fenced};
use crate::lines;

impl Updates {
    pub(super) fn start_call(&mut self, id: ResultId, tool: &str, label: String, arguments: &str) {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        if tool == "todo" && !self.shows_phases {
            let items = arguments["items"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            self.plan(items.map(|item| match coppice_runtime::todo_item(item) {
                (text, true) => (text, PlanEntryStatus::Completed),
                (text, false) => (text, PlanEntryStatus::Pending),
            }));
        }
        let kind = kind(tool);
        let path = arguments["path"]
            .as_str()
            .filter(|_| kind != ToolKind::Other);
        let path = path.map(|path| self.folder.join(path).components().collect());
        let line = arguments["offset"]
            .as_u64()
            .and_then(|line| line.try_into().ok());
        let locations = path
            .iter()
            .map(|path| ToolCallLocation::new(path).line(line));
        let call = ToolCall::new(id.to_string(), label)
            .kind(kind)
            .status(ToolCallStatus::InProgress)
            .locations(locations.collect())
            .raw_input(arguments);
        self.send(SessionUpdate::ToolCall(call));
        self.open.insert(id, (kind, path));
    }

    pub(super) fn show_output(&self, id: ResultId, text: &str) {
        self.update_call(
            id,
            ToolCallUpdateFields::new().content(vec![fenced("", text).into()]),
        );
    }

    pub(super) fn end_call(&mut self, id: ResultId, failed: bool, text: &str, diff: Option<&str>) {
        let path = self.open.remove(&id).and_then(|(_, path)| path);
        let fields = ToolCallUpdateFields::new().status(status(failed));
        let fields = match path.zip(diff.filter(|diff| !diff.is_empty())) {
            Some((path, diff)) => {
                let line = hunks(diff).first().map(|hunk| hunk.line);
                fields
                    .content(diffs(&path, diff))
                    .locations(vec![ToolCallLocation::new(path).line(line)])
            }
            None => fields.content(vec![fenced("", text).into()]),
        };
        self.update_call(id, fields);
    }

    fn update_call(&self, id: ResultId, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
            id.to_string(),
            fields,
        )));
    }

    /// A call as a permission request shows it. The only one that is not open is a check.
    pub fn in_question(&self, request: &PermissionRequest) -> ToolCallUpdate {
        let (kind, path) = self
            .open
            .get(&request.call)
            .cloned()
            .unwrap_or((ToolKind::Execute, None));
        let mut content = match (&request.preview, &path) {
            (Some(Preview::Diff(diff)), Some(path)) => diffs(path, diff),
            (Some(Preview::Diff(text) | Preview::Arguments(text)), _) => {
                vec![fenced("", text).into()]
            }
            (None, _) => Vec::new(),
        };
        content.push(fenced("", &lines::permission(&request.denial)).into());
        let fields = ToolCallUpdateFields::new()
            .title(request.subject.clone())
            .kind(kind)
            .locations(Vec::from_iter(path.map(ToolCallLocation::new)))
            .content(content);
        ToolCallUpdate::new(request.call.to_string(), fields)
    }
}

pub(super) fn status(failed: bool) -> ToolCallStatus {
    if failed {
        ToolCallStatus::Failed
    } else {
        ToolCallStatus::Completed
    }
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "read_file" | "recall" | "skill" => ToolKind::Read,
        "edit_file" | "write_file" => ToolKind::Edit,
        "grep" | "ls" => ToolKind::Search,
        "shell" | "test" => ToolKind::Execute,
        "note" | "todo" | "task" | "checkpoint" | "finish" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

/// One changed place of a file, with a few lines around it.
#[derive(Debug, Default, PartialEq)]
struct Hunk {
    /// Where it starts in the new text, from 1.
    line: u32,
    old: String,
    new: String,
}

fn diffs(path: &Path, diff: &str) -> Vec<ToolCallContent> {
    let content = |Hunk { old, new, .. }| {
        // Only a file that was empty, or not there, has no line before.
        ToolCallContent::Diff(Diff::new(path, new).old_text((!old.is_empty()).then_some(old)))
    };
    hunks(diff).into_iter().map(content).collect()
}

fn hunks(diff: &str) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut lines = diff.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some(ranges) = line.strip_prefix("@@") {
            let start = ranges
                .split('+')
                .nth(1)
                .and_then(|new| new.split([',', ' ']).next());
            hunks.push(Hunk {
                line: start.and_then(|it| it.parse().ok()).unwrap_or(1),
                ..Hunk::default()
            });
        } else if let Some((hunk, (mark, mut text))) =
            hunks.last_mut().zip(line.split_at_checked(1))
        {
            if lines.next_if(|next| next.starts_with('\\')).is_some() {
                text = text.trim_end_matches('\n');
            }
            hunk.old.extend((mark != "+").then_some(text));
            hunk.new.extend((mark != "-").then_some(text));
        }
    }
    hunks
}
