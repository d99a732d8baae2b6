//! What a history is made of.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{TestScope, tokens};

/// The name by which the model and the user refer to a result: `r17`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ResultId(pub u32);

impl fmt::Display for ResultId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl FromStr for ResultId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text
            .trim()
            .trim_matches(['[', ']'])
            .trim_start_matches(['r', 'R']);
        digits
            .parse()
            .map(Self)
            .map_err(|_| format!("`{text}` is not a result id; ids look like r17"))
    }
}

/// What sort of thing a result holds, which predicts how long it stays useful.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A file's text.
    Read,
    /// Matches or file names.
    Search,
    /// A program's output.
    Command,
    /// The outcome of changing part of a file.
    Edit,
    /// The outcome of replacing a whole file.
    Write,
    /// An earlier result, asked for again.
    Recall,
    /// Anything else.
    #[default]
    Other,
}

/// Why a result must stay, decided when it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    /// Stays until it is unpinned.
    Kept,
    /// Stays until the next todo list.
    Todo,
    /// Stays until its command runs again, a run that covers it passes, or several newer test
    /// commands have failed.
    FailedTests,
    /// Stays until its command runs again, or another command fails.
    Failure,
}

/// What a tool says about its own result. The policy knows tools only through this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultInfo {
    /// What the result holds.
    pub kind: Kind,
    /// The call in a few words, such as `read_file src/parser.py`.
    pub label: String,
    /// The files that it shows or changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Which of a file's lines a read shows.
    #[serde(skip_serializing_if = "Lines::is_all")]
    pub lines: Lines,
    /// The command that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Whether the call failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Whether it ran tests, and they passed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passed: bool,
    /// After a pass, the tests that passed. After a failure, those whose pass would answer it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<TestScope>,
    /// After a pass, the runner's own words for it, such as `7 passed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_summary: Option<String>,
    /// For a todo list: how many of its items are done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items_done: Option<usize>,
    /// Whether it must stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
}

/// Which of a file's lines a read shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Option<(usize, usize)>", into = "Option<(usize, usize)>")]
pub enum Lines {
    /// The whole file.
    #[default]
    All,
    /// From the first of these to the last, counted from 1.
    Range(usize, usize),
    /// Some of them. Such a read never counts as covering another.
    Unknown,
}

impl Lines {
    fn is_all(&self) -> bool {
        *self == Self::All
    }
}

impl From<Option<(usize, usize)>> for Lines {
    fn from(stored: Option<(usize, usize)>) -> Self {
        match stored {
            None => Self::All,
            Some((0, _)) => Self::Unknown,
            Some((first, last)) => Self::Range(first, last),
        }
    }
}

impl From<Lines> for Option<(usize, usize)> {
    fn from(lines: Lines) -> Self {
        match lines {
            Lines::All => None,
            Lines::Range(first, last) => Some((first, last)),
            Lines::Unknown => Some((0, 0)),
        }
    }
}

/// A picture for the model to look at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// For example `image/png`.
    pub media_type: String,
    /// The file's bytes.
    pub base64: String,
}

/// Lines of a result that an earlier one already shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    /// The lines, counted from 0.
    pub lines: std::ops::Range<usize>,
    /// The result that shows them. When it goes, the lines come back here.
    pub source: ResultId,
    /// The line that stands for them.
    pub pointer: String,
}

/// The answer to one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// Its name.
    pub id: ResultId,
    /// What it is.
    #[serde(flatten)]
    pub info: ResultInfo,
    /// What it says.
    pub text: String,
    /// Where the text is shown as a pointer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Repeat>,
    /// A picture that goes with the text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
}

/// A tool as it is described to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// When and how to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: serde_json::Value,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The provider's id for it.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON text, as the model wrote it.
    pub arguments: String,
}

/// A provider's own data about a reply, which only that provider can read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// Who made it.
    pub origin: String,
    /// The data as it arrived.
    pub data: serde_json::Value,
    /// The room that it takes in a request.
    pub tokens: usize,
}

/// One answer from the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// The tools that it asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// What must go back with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

impl Reply {
    /// The tokens of its text and of its calls' arguments.
    pub fn visible_tokens(&self) -> usize {
        tokens::count(&self.text)
            + self
                .calls
                .iter()
                .map(|call| tokens::count(&call.arguments))
                .sum::<usize>()
    }
}

/// Who a [`Message`] speaks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Standing instructions.
    System,
    /// The person.
    #[default]
    User,
    /// The program around the model. It reaches the model as a user message.
    Runtime,
}

/// Text that is addressed to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What they say.
    pub text: String,
    /// Whether it stays verbatim, whatever that takes. The user's messages outlast a summary
    /// without this, within a share of the window.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// Where the caller keeps the whole of it. Only then can it be shortened later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<ResultId>,
}

impl Message {
    /// A message that is not pinned.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self {
            role,
            text: text.into(),
            pinned: false,
            kept: None,
        }
    }

    /// A message that no summary replaces.
    pub fn pinned(role: Role, text: impl Into<String>) -> Self {
        Self {
            pinned: true,
            ..Self::new(role, text)
        }
    }
}
