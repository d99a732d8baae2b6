//! Exit codes.

use std::fmt;

use coppice_runtime::Ending;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    NeedsPerson = 3,
    Limit = 4,
    Interrupted = 130,
    Terminated = 143,
}

impl Exit {
    pub fn of(ending: &Ending) -> Self {
        match ending {
            Ending::Done => Self::Done,
            Ending::CheckFailed(_) => Self::Failed,
            Ending::NeedsPerson(_) => Self::NeedsPerson,
            Ending::Limit(_) => Self::Limit,
        }
    }

    pub fn of_error(error: &anyhow::Error) -> Self {
        use coppice_journal::Error::Refused;
        let is_refusal = matches!(error.downcast_ref(), Some(Refused(_)))
            || matches!(error.downcast_ref(), Some(coppice_runtime::Error::Journal(Refused(_))));
        if is_refusal || error.is::<WrongUsage>() { Self::Usage } else { Self::Failed }
    }
}

/// Wrong usage, configuration or plan: nothing was run.
#[derive(Debug)]
pub struct WrongUsage(pub String);

impl fmt::Display for WrongUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

pub fn refuse<T>(why: impl Into<String>) -> anyhow::Result<T> {
    Err(WrongUsage(why.into()).into())
}

pub trait Usage<T> {
    /// Marks the error as the user's to mend.
    fn usage(self) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Usage<T> for Result<T, E> {
    fn usage(self) -> anyhow::Result<T> {
        self.or_else(|error| refuse(format!("{:#}", error.into())))
    }
}
