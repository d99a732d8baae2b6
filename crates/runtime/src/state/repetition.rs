//! Notices a model that goes round in circles: the same calls, with the same results.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::LazyLock,
};

use coppice_context::Call;
use coppice_tools::Output;
use regex::Regex;

/// The third time is worth a word, since a second look is often deliberate.
const NUDGE_AT: usize = 3;
const STOP_AT: usize = 6;
/// The longest cycle that is noticed, in replies.
const LONGEST_CYCLE: usize = 10;
/// A longer output is compared as it is, since to rewrite it would slow the step down.
const LONGEST_COMPARED: usize = 1 << 20;

/// What two runs of one command may print differently without meaning anything.
static VARYING: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        (r"(?:/private)?(?:/tmp|/var/folders|/var/tmp|\$TMPDIR)/[^\s:'\x22)]*", "<temporary>"),
        (
            r"(?-u:\b)[0-9]+(?:(?:\.[0-9]+)? ?(?:ns|µs|us|ms|s|secs?|seconds?|m|min)|m[0-9.]+s)(?-u:\b)|duration_ms:? [0-9.]+",
            "<duration>",
        ),
        (r"(thread '[^']*') \([0-9]+\)", "$1"),
        (r"(?-u:\b)0x[0-9a-f]{8,}(?-u:\b)", "<address>"),
    ]
    .map(|(pattern, stand_in)| (Regex::new(pattern).expect("a valid built-in pattern"), stand_in))
});

/// The numbers that we give to each new background command and subagent.
static OWN_NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\[job [0-9]+:|handoff-task[0-9]+\.md\]$").expect("a valid built-in pattern")
});

/// A command's output without its durations, addresses and temporary paths.
pub(crate) fn without_varying(output: &str) -> String {
    VARYING
        .iter()
        .fold(output.into(), |text, (pattern, stand_in)| {
            pattern.replace_all(&text, *stand_in).into()
        })
}

/// Returns a hash that is equal for two identical calls with identical results. `stored` is the
/// hash of the whole output.
pub(crate) fn fingerprint(call: &Call, output: &Output, stored: &str) -> String {
    let whole = output.full.as_ref().unwrap_or(&output.text);
    // A test run takes another time each time. In other output, a time that changes may be what is
    // watched.
    let varies = output.is_test_run || (output.info.failed && output.info.command.is_some());
    let output = if varies && whole.len() <= LONGEST_COMPARED {
        without_varying(whole)
    } else if OWN_NUMBERS.is_match(whole) {
        OWN_NUMBERS.replace_all(whole, "").into()
    } else {
        stored.into()
    };
    crate::hash(&format!("{}\0{}\0{output}", call.name, call.arguments))[..16].into()
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Repetition {
    /// The calls and results of the reply that is being answered.
    current: blake3::Hasher,
    recent: VecDeque<[u8; 32]>,
    /// How often each reply has come again since the last one that brought anything new.
    repeats: BTreeMap<[u8; 32], usize>,
    was_nudged: bool,
}

impl Repetition {
    pub fn add_result(&mut self, fingerprint: &str) {
        self.current.update(fingerprint.as_bytes());
    }

    /// Every call of the reply has its result.
    pub fn end_step(&mut self) {
        let step = *std::mem::take(&mut self.current).finalize().as_bytes();
        if self.recent.contains(&step) {
            *self.repeats.entry(step).or_default() += 1;
        } else {
            self.repeats.clear();
            self.was_nudged = false;
        }
        self.recent.push_front(step);
        self.recent.truncate(LONGEST_CYCLE);
    }

    fn times(&self) -> usize {
        1 + self.repeats.values().max().unwrap_or(&0)
    }

    /// The runtime has spoken to the model.
    pub fn add_message(&mut self) {
        if self.times() >= STOP_AT {
            // It was stopped, so a person is behind this message.
            *self = Self::default();
        }
        self.was_nudged |= self.times() >= NUDGE_AT;
    }

    /// Whether the last step brought nothing new.
    pub fn is_repeating(&self) -> bool {
        !self.repeats.is_empty()
    }

    pub fn needs_nudge(&self) -> bool {
        self.times() >= NUDGE_AT && !self.was_nudged
    }

    /// Why the conversation must stop, if it must.
    pub fn stop_reason(&self) -> Option<String> {
        (self.times() >= STOP_AT).then(|| {
            format!("the model made the same calls {STOP_AT} times, with the same results")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the step at which these calls are stopped, if they are.
    fn stopped_at(steps: impl Iterator<Item = (usize, usize)>) -> Option<usize> {
        let mut repetition = Repetition::default();
        let stops = |(call, output): (usize, usize)| {
            repetition.add_result(&format!("{call} {output}"));
            repetition.end_step();
            repetition.stop_reason().is_some()
        };
        steps
            .take(500)
            .map(stops)
            .position(|stops| stops)
            .map(|at| at + 1)
    }

    #[test]
    fn any_order_of_a_few_calls_is_stopped_unless_something_new_comes() {
        for length in 1..=LONGEST_CYCLE {
            assert_eq!(
                stopped_at((0..).map(|step| (step % length, 0))),
                Some(5 * length + 1)
            );
            assert_eq!(
                stopped_at(
                    (0..).map(|step| (step % length, if step % length == 0 { step } else { 0 }))
                ),
                None
            );
        }
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            assert!(
                stopped_at(std::iter::repeat_with(|| (random.usize(0..3), 0)))
                    .is_some_and(|step| step <= 50)
            );
        }
    }
}
