//! Which results are pinned now, given the flags that each was written with.

use std::collections::BTreeSet;

use crate::{Pin, ResultId, ResultInfo};

/// A model often alternates between the whole suite and one or two narrower commands.
const FAILING_TEST_COMMANDS: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pins {
    kept: BTreeSet<ResultId>,
    todo: Option<ResultId>,
    /// Oldest first.
    failures: Vec<(ResultId, Pin, Option<String>)>,
}

impl Pins {
    pub(crate) fn record(&mut self, id: ResultId, info: &ResultInfo) {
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
