//! Whether to try again, and when. Time is an argument.

use std::time::Duration;

use crate::FaultKind;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// The longest wait between two tries, unless the server asks for more.
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A server that has never answered is more likely a wrong address than an outage.
const TRIES_AT_FIRST_CONTACT: u32 = 3;
/// A try that fails inside its stream may be long, and may be billed.
const TRIES_IN_DOUBT: u32 = 3;

/// How long one request may be held up.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// By an outage, whose end nobody knows.
    outage: Duration,
    /// In all, with the waits that the server asks for.
    total: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            outage: Duration::from_mins(30),
            total: Duration::from_hours(12),
        }
    }
}

impl From<Duration> for Patience {
    fn from(total: Duration) -> Self {
        Self {
            outage: total,
            total,
        }
    }
}

/// The failures of one request so far.
pub(crate) struct Retries {
    patience: Patience,
    /// Each kind of fault has its own count of tries.
    last_kind: Option<std::mem::Discriminant<FaultKind>>,
    failures: u32,
    /// When the outage in hand began, from the first failure.
    outage_began: Duration,
}

impl Retries {
    pub fn new(patience: Patience) -> Self {
        Self {
            patience,
            last_kind: None,
            failures: 0,
            outage_began: Duration::ZERO,
        }
    }

    /// How long to wait after a failure that comes `elapsed` after the first. The error is the kind
    /// of fault to give up with.
    pub fn after(
        &mut self,
        kind: FaultKind,
        elapsed: Duration,
        has_answered: bool,
    ) -> Result<Duration, FaultKind> {
        let now = Some(std::mem::discriminant(&kind));
        if std::mem::replace(&mut self.last_kind, now) != now {
            self.failures = 0;
        }
        self.failures += 1;
        let failures = self.failures;
        let asked = match kind {
            FaultKind::Passing { retry_after } => retry_after,
            FaultKind::Unreachable if has_answered || failures < TRIES_AT_FIRST_CONTACT => None,
            FaultKind::Idle | FaultKind::Unclear if failures < TRIES_IN_DOUBT => None,
            _ => return Err(kind),
        };
        let unavailable = Err(FaultKind::Unavailable { retry_after: asked });
        let left = self.patience.total.saturating_sub(elapsed);
        match asked {
            Some(asked) if asked > left => return unavailable,
            // A server that asks for a short wait again and again is just down.
            Some(asked) if asked > LONGEST_BACKOFF => {
                self.outage_began = elapsed + asked;
                self.failures = 0;
                return Ok(asked);
            }
            _ => {}
        }
        let outage = elapsed.saturating_sub(self.outage_began);
        let left = left.min(self.patience.outage.saturating_sub(outage));
        if left.is_zero() {
            return unavailable;
        }
        let backoff = match asked {
            // One that keeps answering "retry now" is still backed away from.
            Some(_) => Duration::from_millis(1 << failures.min(16)),
            None => FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures - 1)),
        };
        let backoff = backoff.min(LONGEST_BACKOFF).min(left);
        Ok(backoff.max(asked.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays the waits that a server asks for on simulated time, until the request is given up.
    /// Returns when that is, and after how many failures.
    fn give_up(
        patience: Patience,
        mut asks: impl FnMut(usize) -> Option<Duration>,
    ) -> (Duration, usize) {
        let mut retries = Retries::new(patience);
        let (mut now, mut failures) = (Duration::ZERO, 0);
        loop {
            let retry_after = asks(failures);
            failures += 1;
            match retries.after(FaultKind::Passing { retry_after }, now, true) {
                Ok(wait) => {
                    assert!(wait >= retry_after.unwrap_or_default());
                    assert!(wait <= LONGEST_BACKOFF || Some(wait) == retry_after);
                    now += wait;
                }
                Err(kind) => {
                    assert_eq!(kind, FaultKind::Unavailable { retry_after });
                    return (now, failures);
                }
            }
        }
    }

    #[test]
    fn rides_out_an_outage_for_exactly_its_patience() {
        let half_an_hour = Duration::from_mins(30);
        assert_eq!(give_up(Patience::default(), |_| None), (half_an_hour, 38));
        let every_minute = |_| Some(LONGEST_BACKOFF);
        assert_eq!(give_up(Patience::default(), every_minute).0, half_an_hour);
    }

    #[test]
    fn waits_as_told_for_up_to_twelve_hours() {
        let first = |hours| move |at| (at == 0).then_some(Duration::from_hours(hours));
        let with_outage = Duration::from_mins(3 * 60 + 30);
        assert_eq!(give_up(Patience::default(), first(3)).0, with_outage);
        assert_eq!(give_up(Patience::default(), first(13)), (Duration::ZERO, 1));
        let an_hour = Duration::from_hours(1).into();
        assert_eq!(give_up(an_hour, first(3)), (Duration::ZERO, 1));
    }

    #[test]
    fn no_mix_of_limits_and_outages_outlasts_the_patience() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let patience = Duration::from_secs(random.u64(0..100_000));
            let (waited, _) = give_up(patience.into(), |_| {
                let most = random.choice([1, 120, 20_000])?;
                random
                    .bool()
                    .then(|| Duration::from_secs(random.u64(0..most)))
            });
            assert!(waited <= patience, "seed {seed}");
        }
    }
}
