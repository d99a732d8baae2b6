//! What a tool returns.

use coppice_context::{Image, Kind, ResultId, ResultInfo};
use coppice_sandbox::Denial;
use coppice_workspace::{AccessError, Maskable};

use crate::{Finish, Question, Review, TaskRequest};

/// What a call gives back.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// What the context policy must know of it.
    pub info: ResultInfo,
    /// What the model is shown.
    pub text: String,
    /// What `recall` should return, where `text` is a digest.
    pub full: Option<String>,
    /// A picture that goes with the text.
    pub image: Option<Image>,
    /// What the run is to do besides showing this.
    pub directive: Option<Directive>,
    /// Why the model must not be asked again, once its calls are answered.
    pub halt: Option<String>,
    /// Whether it ran tests, whose output differs in its timings alone from one run to the next.
    pub is_test_run: bool,
    /// A unified diff of what changed, for the person.
    pub diff: Option<String>,
    /// How a command ended, in a few words for the person.
    pub verdict: Option<String>,
    /// What the sandbox refused, if that is why it failed.
    pub denial: Option<Denial>,
}

impl Maskable for Output {
    fn texts(&mut self) -> Vec<&mut String> {
        [&mut self.text].into_iter().chain(&mut self.full).collect()
    }
}

/// What a call asks of the run itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Directive {
    /// Pin these results (true), or unpin them.
    Pins(Vec<(ResultId, bool)>),
    /// Add this to the handoff file.
    Checkpoint(String),
    /// Add this to the reviewer's verdict.
    Review(Review),
    /// Add this to the adviser's opinion.
    Opinion(coppice_plan::Opinion),
    /// Put back what the phase has changed.
    StartOver,
    /// Offer the MCP tools with these names too.
    LoadTools(Vec<String>),
    /// End the subagent.
    Finish(Finish),
    /// Start a subagent. What it finds becomes the call's result.
    Delegate(TaskRequest),
    /// Ask the user. What they say becomes the call's result.
    Ask(Question),
    /// Note that the call was not allowed to run.
    Refused,
    /// Note that the call was cut off, and may have run in part.
    Interrupted,
}

/// The error is for the model: it names the cause and the way forward.
pub(crate) type Attempt<T = Output> = Result<T, Box<Output>>;

impl From<String> for Box<Output> {
    fn from(text: String) -> Self {
        Output::failure(text).into()
    }
}

impl From<Denial> for Box<Output> {
    fn from(denial: Denial) -> Self {
        let output = Output::failure(denial.notice());
        Output {
            denial: Some(denial),
            ..output
        }
        .into()
    }
}

impl From<AccessError> for Box<Output> {
    fn from(error: AccessError) -> Self {
        match error {
            AccessError::Denied(denial) => denial.into(),
            other => other.to_string().into(),
        }
    }
}

/// A failed attempt.
pub(crate) fn refuse<T>(text: impl Into<String>) -> Attempt<T> {
    Err(text.into().into())
}

impl Output {
    /// The output of a call that worked.
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            info: ResultInfo {
                kind,
                ..ResultInfo::default()
            },
            text: text.into(),
            ..Self::default()
        }
    }

    /// The output of one that did not.
    pub fn failure(text: impl Into<String>) -> Self {
        Self {
            info: ResultInfo {
                failed: true,
                ..ResultInfo::default()
            },
            text: text.into(),
            ..Self::default()
        }
    }

    /// The text that is stored, and that `recall` returns.
    pub fn whole(&self) -> &str {
        self.full.as_ref().unwrap_or(&self.text)
    }

    /// Adds a line of ours after what the tool said.
    pub fn append(&mut self, line: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += line;
    }

    /// Adds a line that is only for the model, and is not stored with the output.
    pub fn add_remark(&mut self, line: &str) {
        self.full.get_or_insert_with(|| self.text.clone());
        self.append(line);
    }

    pub(crate) fn about(mut self, path: &str) -> Self {
        self.info.paths = vec![path.into()];
        self
    }
}
