//! Whether to try again, and when. Time is an argument.

use std::time::Duration;

use crate::FaultKind;

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A server that has never answered is more likely a wrong address than an outage.
const TRIES_AT_FIRST_CONTACT: u32 = 3;
/// A try that fails inside its stream may be long, and may be billed.
const TRIES_IN_DOUBT: u32 = 3;

/// How long to wait after the `failures`th failure in a row, with `left` of the patience for an
/// outage remaining.
pub(crate) fn wait(
    kind: FaultKind,
    failures: u32,
    left: Duration,
    has_answered: bool,
) -> Option<Duration> {
    let asked = match kind {
        FaultKind::Passing { retry_after } => retry_after,
        FaultKind::Unreachable if has_answered || failures < TRIES_AT_FIRST_CONTACT => None,
        FaultKind::Idle | FaultKind::Unclear if failures < TRIES_IN_DOUBT => None,
        _ => return None,
    };
    let backoff = FIRST_WAIT.saturating_mul(2u32.saturating_pow(failures - 1));
    // A server that keeps answering "retry now" is still backed away from.
    let least = Duration::from_millis(1 << failures.min(16));
    (!left.is_zero()).then(|| {
        asked
            .unwrap_or(backoff)
            .max(least)
            .min(LONGEST_WAIT)
            .min(left)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSING: FaultKind = FaultKind::Passing { retry_after: None };

    #[test]
    fn rides_out_an_outage_for_exactly_its_patience() {
        let patience = Duration::from_secs(30 * 60);
        let mut waited = Duration::ZERO;
        let mut failures = 1;
        while let Some(wait) = wait(PASSING, failures, patience - waited, true) {
            assert!(wait <= LONGEST_WAIT);
            (waited, failures) = (waited + wait, failures + 1);
        }
        assert_eq!((waited, failures), (patience, 38));
    }

    #[test]
    fn a_long_retry_after_is_capped() {
        let asked = FaultKind::Passing {
            retry_after: Some(Duration::from_secs(86_400)),
        };
        assert_eq!(wait(asked, 1, Duration::MAX, true), Some(LONGEST_WAIT));
    }
}
