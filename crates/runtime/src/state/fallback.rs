//! When a conversation goes over to the fallback model, and back. Time is an argument.

use std::time::{Duration, SystemTime};

/// A model that fails for less than this is waited for, since a switch loses its cache.
const BRIEF_OUTAGE: Duration = Duration::from_secs(10);
/// Each switch starts the patience anew, so two models that are both down must not take turns forever.
const MOST_SWITCHES: usize = 4;

/// How a request's model is failing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    /// When the request first failed.
    pub since: SystemTime,
    /// When it can next be sent.
    pub until: SystemTime,
    /// Whether it is given up, and will not be sent again.
    pub is_given_up: bool,
}

/// Which of its two models a conversation has. This is not logged, so a resume starts with its own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fallback {
    pub is_in_use: bool,
    /// How the other model was failing when it was left.
    other: Option<Outage>,
    /// How often they have changed places since the last reply.
    switches: usize,
}

impl Fallback {
    /// What follows, if the other model is to take over.
    pub fn switch(self, outage: Outage) -> Option<Self> {
        let is_long = outage.until > outage.since + BRIEF_OUTAGE;
        let is_sooner = self.other.is_none_or(|it| it.until < outage.until);
        let is_better = is_long && is_sooner && self.switches < MOST_SWITCHES;
        let can_serve = self.other.is_none_or(|it| !it.is_given_up);
        (can_serve && (outage.is_given_up || is_better)).then_some(Self {
            is_in_use: !self.is_in_use,
            other: Some(outage),
            switches: self.switches + 1,
        })
    }

    /// The other model may have recovered by the next failure.
    pub fn note_reply(&mut self) {
        self.switches = 0;
        if let Some(other) = &mut self.other {
            other.is_given_up = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each failure's next try in seconds, and whether it is given up. Gives whether the fallback
    /// has the request after each.
    fn play(failures: &[(u64, bool)]) -> Vec<bool> {
        let mut fallback = Fallback::default();
        let after = |&(seconds, is_given_up): &(u64, bool)| {
            let outage = Outage {
                since: SystemTime::UNIX_EPOCH,
                until: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
                is_given_up,
            };
            fallback = fallback.switch(outage).unwrap_or(fallback);
            fallback.is_in_use
        };
        failures.iter().map(after).collect()
    }

    #[test]
    fn the_model_that_is_back_first_is_waited_for() {
        assert_eq!(
            play(&[(8, false), (900, false), (300, false)]),
            [false, true, true]
        );
        assert_eq!(
            play(&[(900, false), (5_000, false), (901, false)]),
            [true, false, false]
        );
        assert_eq!(
            play(&[(16, false), (30, false), (46, false)]),
            [true, false, true]
        );
    }

    #[test]
    fn two_that_keep_failing_are_each_given_up_once() {
        let waits = [20, 40, 60, 80, 100].map(|it| (it, false));
        let ends = [(200, true), (300, false), (400, true)];
        let in_use = [true, false, true, false, false, true, true, true];
        assert_eq!(play(&[&waits[..], &ends].concat()), in_use);
    }
}
