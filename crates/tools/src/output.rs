//! What a tool returns.

use coppice_context::{Image, Kind, ResultId, ResultInfo};
use coppice_sandbox::Denial;
use coppice_workspace::AccessError;

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub info: ResultInfo,
    pub text: String,
    /// What `recall` should return, where `text` is a digest.
    pub full: Option<String>,
    pub image: Option<Image>,
    /// Results to pin (true) or unpin.
    pub pins: Vec<(ResultId, bool)>,
    /// A unified diff of what changed, for the person.
    pub diff: Option<String>,
    pub denial: Option<Denial>,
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
        Output { denial: Some(denial), ..output }.into()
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
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { info: ResultInfo { kind, ..ResultInfo::default() }, text: text.into(), ..Self::default() }
    }

    pub fn failure(text: impl Into<String>) -> Self {
        Self { info: ResultInfo { failed: true, ..ResultInfo::default() }, text: text.into(), ..Self::default() }
    }

    /// Adds a line of ours after what the tool said.
    pub fn append(&mut self, line: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += line;
    }

    pub(crate) fn about(mut self, path: &str) -> Self {
        self.info.paths = vec![path.into()];
        self
    }
}
