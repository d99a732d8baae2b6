//! Which results are pinned now, given the flags that each was written with.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Pin, ResultId, ResultInfo, TestScope};

/// A model often alternates between the whole suite and one or two narrower commands.
const FAILING_TEST_COMMANDS: usize = 3;
const MOST_UNANSWERED: usize = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pins {
    kept: BTreeSet<ResultId>,
    todo: Option<ResultId>,
    /// Oldest first.
    failures: Vec<(ResultId, Pin, Option<String>)>,
    /// The failed test runs that no pass has answered, pinned or not.
    unanswered: Vec<(ResultId, String, Vec<TestScope>)>,
    /// Each of the others, with that pass.
    answered: BTreeMap<ResultId, ResultId>,
    items_done: usize,
}

impl Pins {
    /// Returns whether the result finishes a piece of work: a todo item, or the last failing tests.
    pub(crate) fn record(&mut self, id: ResultId, info: &ResultInfo) -> bool {
        let is_green = self.record_verdict(id, info);
        let earlier = self.items_done;
        self.items_done = info.items_done.unwrap_or(earlier);
        self.record_pin(id, info);
        is_green || self.items_done > earlier
    }

    fn record_verdict(&mut self, id: ResultId, info: &ResultInfo) -> bool {
        let Some(command) = &info.command else {
            return false;
        };
        if matches!(info.pin, Some(Pin::FailedTests | Pin::Failure)) {
            self.unanswered
                .push((id, command.clone(), info.tests.clone()));
            let surplus = self.unanswered.len().saturating_sub(MOST_UNANSWERED);
            self.unanswered.drain(..surplus);
        }
        if !info.passed {
            return false;
        }
        let is_covered = |(_, failed, tests): &mut (_, String, Vec<_>)| {
            failed == command || TestScope::all_covered(tests, &info.tests)
        };
        let fixed = self.unanswered.extract_if(.., is_covered);
        self.answered
            .extend(fixed.map(|(failure, ..)| (failure, id)));
        let was_red = self.has_failing_tests();
        self.failures
            .retain(|(failure, ..)| !self.answered.contains_key(failure));
        was_red && !self.has_failing_tests()
    }

    fn has_failing_tests(&self) -> bool {
        self.failures
            .iter()
            .any(|(_, pin, _)| *pin == Pin::FailedTests)
    }

    /// The later test run whose pass answers this failure.
    pub(crate) fn fixed_by(&self, failure: ResultId) -> Option<ResultId> {
        self.answered.get(&failure).copied()
    }

    fn record_pin(&mut self, id: ResultId, info: &ResultInfo) {
        if info.command.is_some() {
            self.failures
                .retain(|(_, _, command)| *command != info.command);
        }
        match info.pin {
            None => {}
            Some(Pin::Kept) => self.set(id, true),
            Some(Pin::Todo) => self.todo = Some(id),
            Some(pin @ (Pin::FailedTests | Pin::Failure)) => {
                self.failures.push((id, pin, info.command.clone()));
                let most = if pin == Pin::FailedTests {
                    FAILING_TEST_COMMANDS
                } else {
                    1
                };
                let alike: Vec<usize> = (0..self.failures.len())
                    .filter(|&at| self.failures[at].1 == pin)
                    .collect();
                if alike.len() > most {
                    self.failures.remove(alike[0]);
                }
            }
        }
    }

    pub(crate) fn set(&mut self, id: ResultId, pinned: bool) {
        if pinned {
            self.kept.insert(id);
        } else {
            self.kept.remove(&id);
            self.todo.take_if(|todo| *todo == id);
            self.failures.retain(|(failure, ..)| *failure != id);
        }
    }

    /// These pins, with what the user or the model has chosen to keep in `other`.
    pub(crate) fn with_choices_of(self, other: &Self) -> Self {
        Self {
            kept: other.kept.clone(),
            ..self
        }
    }

    pub(crate) fn of(&self, id: ResultId) -> Option<Pin> {
        let failure = || {
            self.failures
                .iter()
                .find(|(failure, ..)| *failure == id)
                .map(|(_, pin, _)| *pin)
        };
        let todo = || (self.todo == Some(id)).then_some(Pin::Todo);
        self.kept
            .contains(&id)
            .then_some(Pin::Kept)
            .or_else(todo)
            .or_else(failure)
    }

    pub(crate) fn latest_failure(&self) -> Option<ResultId> {
        let tests = self
            .failures
            .iter()
            .rfind(|(_, pin, _)| *pin == Pin::FailedTests);
        tests.or(self.failures.last()).map(|(id, ..)| *id)
    }
}
