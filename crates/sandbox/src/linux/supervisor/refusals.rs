//! Keeps what a command was refused, and whether the process that was refused then failed.

use std::collections::HashMap;

use super::caller::Caller;
use crate::{Refusal, Refused, SharedCapture};

/// Of files, and of addresses.
const MOST_OF_A_KIND: usize = 50;

pub(super) struct Refusals {
    capture: SharedCapture,
    /// The last refusal of each process that may yet fail of it.
    latest: HashMap<u32, Refused>,
    processes: HashMap<Caller, Option<u32>>,
}

impl Refusals {
    pub fn new(capture: SharedCapture) -> Self {
        Self {
            capture,
            latest: HashMap::new(),
            processes: HashMap::new(),
        }
    }

    fn process(&mut self, caller: Caller) -> Option<u32> {
        *self
            .processes
            .entry(caller)
            .or_insert_with(|| caller.process())
    }

    pub fn add(&mut self, caller: Option<Caller>, refused: Refused) {
        if let Some(process) = caller.and_then(|caller| self.process(caller)) {
            let is_of_network = |known: &Refused| known.path().is_none();
            // A program that has failed to connect goes on to write its log.
            if is_of_network(&refused) || !self.latest.get(&process).is_some_and(is_of_network) {
                self.latest.insert(process, refused.clone());
            }
        }
        let refusals = &mut self.capture.lock().refusals;
        let is_alike =
            |known: &&Refusal| known.refused.path().is_some() == refused.path().is_some();
        if refusals.iter().filter(is_alike).count() < MOST_OF_A_KIND
            && !refusals.iter().any(|known| known.refused == refused)
        {
            refusals.push(Refusal {
                refused,
                was_fatal: false,
            });
        }
    }

    /// Takes back a refusal that has turned out to be none.
    pub fn withdraw(&mut self, refused: &Refused) {
        self.latest.retain(|_, known| known != refused);
        let refusals = &mut self.capture.lock().refusals;
        refusals.retain(|known| known.refused != *refused);
    }

    /// The caller has changed another file, so it did not give up over the last.
    pub fn went_on(&mut self, caller: Caller) {
        if !self.latest.is_empty()
            && let Some(process) = self.process(caller)
            && self.latest.get(&process).and_then(Refused::path).is_some()
        {
            self.latest.remove(&process);
        }
    }

    pub fn failed(&mut self, caller: Caller) {
        if !self.latest.is_empty()
            && let Some(process) = self.process(caller)
            && let Some(refused) = self.latest.remove(&process)
        {
            let refusals = &mut self.capture.lock().refusals;
            refusals.retain(|known| known.refused != refused);
            refusals.push(Refusal {
                refused,
                was_fatal: true,
            });
        }
    }
}
