//! Works with a model that cannot make tool calls by itself, by constraining what the server may generate.
//!
//! Such a model is usually small, so it gets a short prompt and few tools ([`toolset`]), and each request allows only
//! the calls that can help now ([`steering`]). Every schema is logged with its request.

mod steering;
mod toolset;

use coppice_context::{Call, ToolSpec};
use coppice_provider::{ToolCalls, constrained::reply_schema};
use serde_json::{Value, json};

pub(crate) use steering::Steering;
pub(crate) use toolset::{instructions, narrow};

use crate::{Frame, Purpose, Record, Result, Session, State, check_files::FileRole};

const MOST_NAMED_FILES: usize = 4;
/// A local server reads a few hundred bytes a second, so a larger file waits until the model asks for it.
const LARGEST_NAMED_FILE: u64 = 8_000;

impl State {
    fn tool_calls(&self) -> ToolCalls {
        self.settings.as_ref().map_or(ToolCalls::Native, |settings| settings.wire.tool_calls())
    }

    /// Whether the next request is to be constrained.
    pub(crate) fn is_constrained(&self) -> bool {
        self.tool_calls() == ToolCalls::Constrained || (self.tool_calls() == ToolCalls::Auto && self.has_switched)
    }

    pub(crate) fn can_switch(&self) -> bool {
        self.tool_calls() == ToolCalls::Auto && !self.has_switched
    }

    /// Why a reply without a call shows that the model needs constraining, if it does and that can be done.
    pub(crate) fn reason_to_switch(&self, frame: &Frame, is_text_call: bool) -> Option<&'static str> {
        if !self.can_switch() {
            None
        } else if is_text_call {
            Some("The model wrote a tool call as text")
        } else {
            // It was told to end with `finish`, and nothing yet shows that it could.
            let must_call = frame.tools.iter().any(|tool| tool.name == "finish");
            (must_call && !self.has_made_a_call).then_some("The model made no tool call")
        }
    }
}

impl Session {
    /// Gives the open conversation the instructions and tools for the way in which the model now makes its calls.
    pub(crate) async fn rebrief(&mut self) -> Result<()> {
        let purpose = self.state.frame()?.purpose.clone();
        let constrained = self.state.is_constrained();
        let place = self.surroundings().await?;
        let mut tools = self.tools_for(&purpose);
        let mut system = place.system(self.state.role(&purpose));
        if constrained {
            tools = narrow(tools);
            let is_draft = !tools.iter().any(|tool| tool.name == "finish");
            let role = self.state.role(&purpose).filter(|_| is_draft);
            system = place.system_from(&instructions(&tools), role);
        }
        self.kit.workspace.secrets.mask_in_place(&mut system.text);
        self.record(Record::Rebrief { constrained, tools, system })?;
        if constrained { self.show_the_facts(&purpose) } else { Ok(()) }
    }

    /// Reads the files that the task names, or lists them, and runs its checks. A small model that is left to look makes them up.
    fn show_the_facts(&mut self, purpose: &Purpose) -> Result<()> {
        let Purpose::Phase(work) = purpose else { return Ok(()) };
        let workspace = &self.kit.workspace;
        let is_small_file = |word: &&str| {
            let path = workspace.folder.join(word).canonicalize().ok().filter(|path| path.starts_with(&workspace.root));
            path.and_then(|path| path.metadata().ok()).is_some_and(|it| it.is_file() && it.len() <= LARGEST_NAMED_FILE)
        };
        let words = work.body.split(|c: char| c.is_whitespace() || "`'\"(),:;".contains(c));
        let mut calls = Vec::new();
        for path in words.map(|word| word.trim_end_matches(['.', '?', '!'])).filter(is_small_file) {
            let call = ("read_file", json!({"path": path}));
            if calls.len() < MOST_NAMED_FILES && !calls.contains(&call) {
                calls.push(call);
            }
        }
        let is_work = |(_, arguments): &(&str, Value)| {
            FileRole::of(arguments["path"].as_str().unwrap_or_default(), &[]) == FileRole::Work
        };
        if !calls.iter().any(is_work) {
            calls.push(("shell", json!({"command": "ls -p | head -n 50"})));
        }
        calls.extend(self.one_line_checks(purpose).into_iter().map(|check| ("test", json!({"command": check}))));
        self.attach_calls(calls)
    }

    fn one_line_checks(&self, purpose: &Purpose) -> Vec<String> {
        self.state.checks(purpose).into_iter().filter(|check| !check.contains('\n')).collect()
    }

    /// The schema that the next reply must follow, if the conversation is constrained.
    pub(crate) fn constraint(&self) -> Result<Option<Value>> {
        let frame = self.state.frame()?;
        if !frame.is_constrained {
            return Ok(None);
        }
        let checks = self.one_line_checks(&frame.purpose);
        let text_of = |name: &str| coppice_tools::shown_text(&self.kit.workspace, name);
        let allowed = |tool: &'_ ToolSpec| frame.steering.arguments(frame, tool, &checks, text_of);
        let mut tools: Vec<_> = frame.tools.iter().filter_map(|tool| Some((&*tool.name, allowed(tool)?))).collect();
        tools.extend(toolset::answer(&frame.tools));
        Ok(Some(reply_schema(tools)))
    }

    /// Adds calls that the model did not make, which the loop then answers like any others.
    pub(crate) fn attach_calls(&mut self, calls: Vec<(&str, Value)>) -> Result<()> {
        let numbered = calls.into_iter().zip(self.state.next_id().0..);
        let calls: Vec<Call> = numbered
            .map(|((name, arguments), number)| Call {
                id: format!("user_{number}"),
                name: name.into(),
                arguments: arguments.to_string(),
            })
            .collect();
        if calls.is_empty() { Ok(()) } else { self.record(Record::Attached { calls }) }
    }
}

/// The lines around an edit as they now are, from its diff. A small model does not keep track of them.
pub(crate) fn text_after_edit(diff: &str) -> String {
    let lines = diff.lines().filter_map(|line| line.strip_prefix([' ', '+']));
    format!("It now reads:\n{}", lines.collect::<Vec<_>>().join("\n"))
}
