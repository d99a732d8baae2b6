//! When a conversation goes over to the fallback model, and back. Time is an argument.

use std::time::{Duration, SystemTime};

/// A model that fails for less than this is waited for, since a switch loses its cache.
const BRIEF_OUTAGE: Duration = Duration::from_secs(10);

/// How a request's model is failing.
#[derive(Clone, Copy)]
pub(crate) struct Outage {
    /// When the request first failed.
    pub since: SystemTime,
    /// When it can next be sent.
    pub until: SystemTime,
    /// Whether it is given up, and will not be sent again.
    pub is_given_up: bool,
}

/// Which of its two models a conversation has. This is not logged, so a resume starts with its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fallback {
    #[default]
    Unused,
    /// Its own model cannot be asked before `own_until`.
    InUse { own_until: SystemTime },
    /// Both have failed since the last reply. Its own is waited for, or they would take turns forever.
    Failed,
}

impl Fallback {
    pub fn is_in_use(self) -> bool {
        matches!(self, Self::InUse { .. })
    }

    /// What follows, if the other model is to take over.
    pub fn switch(self, outage: Outage) -> Option<Self> {
        if !outage.is_given_up && outage.until <= outage.since + BRIEF_OUTAGE {
            return None;
        }
        match self {
            Self::Unused => Some(Self::InUse {
                own_until: outage.until,
            }),
            Self::InUse { own_until } => {
                (outage.is_given_up || own_until < outage.until).then_some(Self::Failed)
            }
            Self::Failed => None,
        }
    }

    pub fn note_reply(&mut self) {
        if *self == Self::Failed {
            *self = Self::Unused;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_that_is_back_first_is_waited_for() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let outage = |seconds, is_given_up| Outage {
            since: at(0),
            until: at(seconds),
            is_given_up,
        };
        let in_use = |seconds| Fallback::InUse {
            own_until: at(seconds),
        };
        for (before, outage, after) in [
            (Fallback::Unused, outage(8, false), None),
            (Fallback::Unused, outage(900, false), Some(in_use(900))),
            (Fallback::Unused, outage(1, true), Some(in_use(1))),
            (in_use(900), outage(300, false), None),
            (in_use(900), outage(5_000, false), Some(Fallback::Failed)),
            (in_use(900), outage(300, true), Some(Fallback::Failed)),
            (Fallback::Failed, outage(900, true), None),
        ] {
            assert_eq!(before.switch(outage), after, "{before:?}");
        }
    }
}
