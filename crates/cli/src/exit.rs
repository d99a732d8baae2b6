//! Exit codes.

use coppice_runtime::{Ending, Error, UsageError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const NEEDS_PERSON: Self = Self(3);
    pub const LIMIT: Self = Self(4);
    pub const UNAVAILABLE: Self = Self(5);
    pub const HUNG_UP: Self = Self(129);
    pub const TERMINATED: Self = Self(143);

    pub fn is_by_signal(self) -> bool {
        self.0 > 128
    }

    pub fn of(ending: &Ending) -> Self {
        Self(ending.exit_code())
    }

    pub fn of_error(error: &anyhow::Error) -> Self {
        let is_refusal = error.downcast_ref().is_some_and(Error::is_refusal)
            || matches!(
                error.downcast_ref(),
                Some(coppice_journal::Error::Refused(_))
            );
        if is_refusal {
            Self::USAGE
        } else {
            Self::FAILED
        }
    }
}

/// Wrong usage: nothing was run.
pub fn refuse<T>(why: impl Into<String>) -> anyhow::Result<T> {
    Err(Error::from(UsageError::Invalid(why.into())).into())
}
