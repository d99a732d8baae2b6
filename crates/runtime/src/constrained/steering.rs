//! Which calls a constrained model may make next, given how its last ones went.

use coppice_context::{Call, Conversation, Kind, Shown, ToolResult, ToolSpec};
use serde_json::{Map, Value, json};

use super::toolset::object;
use crate::check_files::FileRole;

const MOST_FILES: usize = 20;
/// A server compiles the schema for each request, and the log keeps it.
const MOST_CHOICES: usize = 300;
const MOST_LINES_OF_CONTEXT: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Steering {
    /// The files that the model has read or written, newest last.
    files: Vec<String>,
    /// The file in which the last edit failed.
    missed: Option<String>,
    /// The test commands that have run since anything changed.
    tested: Vec<String>,
    pub tests_fail: bool,
    has_changed: bool,
    /// The last result was a pass, after a change.
    has_just_passed: bool,
    /// The tools whose calls have come again since anything new happened.
    repeated: Vec<String>,
}

impl Steering {
    pub fn add_result(&mut self, call: &Call, result: &ToolResult) {
        let info = &result.info;
        let argument = |name: &str| {
            let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
            arguments[name].as_str().map(String::from)
        };
        self.has_just_passed = false;
        if let Some(path) = info
            .paths
            .first()
            .filter(|_| !info.failed && info.command.is_none())
        {
            self.files.retain(|known| known != path);
            self.files.push(path.clone());
            self.files
                .drain(..self.files.len().saturating_sub(MOST_FILES));
        }
        if call.name == "edit_file" {
            // The choices lack what is long or not unique, so a second miss frees the model again.
            self.missed = if info.failed && self.missed.is_none() {
                argument("path")
            } else {
                None
            };
        }
        if call.name == "test" {
            self.tests_fail = info.failed || (self.tests_fail && !self.tested.is_empty());
            self.tested.push(argument("command").unwrap_or_default());
            self.has_just_passed = self.has_changed && !self.tests_fail;
        } else if call.name == "shell" || matches!(info.kind, Kind::Edit | Kind::Write) {
            self.tested.clear();
            self.has_changed = true;
        }
    }

    /// The reply that ended with a call of `tool` is answered.
    pub fn end_step(&mut self, tool: &str, is_repeat: bool) {
        if is_repeat {
            self.repeated.push(tool.into());
        } else {
            self.repeated.clear();
        }
    }

    pub fn add_message(&mut self) {
        self.has_just_passed = false;
    }

    /// The user may have changed anything, and may ask for anything.
    pub fn add_user_message(&mut self) {
        *self = Self {
            files: std::mem::take(&mut self.files),
            ..Self::default()
        };
    }

    /// A small model goes on changing things after its work is done, unless it is told.
    pub fn may_be_done(&self) -> bool {
        self.has_just_passed
    }

    /// The schema of the arguments that a tool may have now. Nothing, if a call of it would be of
    /// no use.
    pub fn arguments(
        &self,
        conversation: &Conversation,
        tool: &ToolSpec,
        checks: &[String],
        text_of: impl Fn(&str) -> Option<String>,
    ) -> Option<Value> {
        match tool.name.as_str() {
            "finish" => Some(tool.parameters.clone()),
            _ if self.repeated.contains(&tool.name) => None,
            "edit_file" => self.edit_arguments(checks, text_of),
            "test" if checks.is_empty() => self.tested.is_empty().then(|| object(Map::new())),
            "test" => {
                let due: Vec<&String> = checks
                    .iter()
                    .filter(|check| !self.tested.contains(check))
                    .collect();
                (!due.is_empty())
                    .then(|| object(Map::from_iter([("command".into(), json!({"enum": due}))])))
            }
            "recall" if !conversation.view().iter().any(lacks_something) => None,
            _ => Some(tool.parameters.clone()),
        }
    }

    fn edit_arguments(
        &self,
        checks: &[String],
        text_of: impl Fn(&str) -> Option<String>,
    ) -> Option<Value> {
        // While tests fail, to change them is the easiest way to make them pass.
        let is_work = |path: &&String| !FileRole::of(path, checks).judges_the_work();
        let mut paths: Vec<&String> = self.files.iter().collect();
        // A model that has read nothing else and is going in circles may really have to change a
        // test.
        if self.tests_fail && (paths.iter().any(is_work) || self.repeated.is_empty()) {
            paths.retain(is_work);
        }
        let mut old = json!({"type": "string"});
        if let Some(missed) = &self.missed
            && let Some(choices) = text_of(missed).and_then(|text| unique_lines(&text))
        {
            paths = vec![missed];
            old = json!({"enum": choices});
        }
        let properties = [
            ("path", json!({"enum": paths})),
            ("old", old),
            ("new", json!({"type": "string"})),
        ];
        (!paths.is_empty()).then(|| {
            object(
                properties
                    .into_iter()
                    .map(|(name, it)| (name.into(), it))
                    .collect(),
            )
        })
    }
}

fn lacks_something(shown: &Shown) -> bool {
    !matches!(shown, Shown::System(_))
        && ["[pruned r", "[cut: ", "[this is part of"]
            .iter()
            .any(|it| shown.text().contains(it))
}

/// Each line of a text, with as many lines before it as it takes to occur only once. Nothing for a
/// long text.
fn unique_lines(text: &str) -> Option<Vec<String>> {
    let lines: Vec<&str> = text.lines().collect();
    if lines.len() > MOST_CHOICES || text.len() > 100 * MOST_CHOICES {
        return None;
    }
    let unique = |last: usize| {
        let firsts = (last.saturating_sub(MOST_LINES_OF_CONTEXT)..=last).rev();
        let mut candidates = firsts.map(|first| lines[first..=last].join("\n").trim().to_owned());
        candidates.find(|candidate| text.matches(candidate).count() == 1)
    };
    let choices: Vec<String> = (0..lines.len())
        .filter(|at| !lines[*at].trim().is_empty())
        .filter_map(unique)
        .collect();
    (!choices.is_empty()).then_some(choices)
}
