//! Which model each conversation has.

use std::{collections::BTreeMap, sync::Arc};

use coppice_plan::Plan;
use coppice_provider::Model;

use crate::{
    constrained::Memo,
    record::{Purpose, Settings},
};

/// A model, and the settings that go with it.
#[derive(Clone)]
pub(crate) struct ModelChoice {
    pub model: Arc<dyn Model>,
    pub settings: Settings,
    /// Where to note that it cannot make tool calls by itself.
    pub memo: Option<Memo>,
}

pub(crate) struct Models {
    pub main: ModelChoice,
    pub for_tasks: Option<ModelChoice>,
    pub for_retries: Option<ModelChoice>,
    pub fallback: Option<ModelChoice>,
    /// By the name that the user gave the phase.
    pub for_phases: BTreeMap<String, ModelChoice>,
    /// The models chosen for phases, by each phase's place in the plan in hand.
    by_place: BTreeMap<usize, ModelChoice>,
}

impl Models {
    pub fn new(main: ModelChoice) -> Self {
        Self {
            main,
            for_tasks: None,
            for_retries: None,
            fallback: None,
            for_phases: BTreeMap::new(),
            by_place: BTreeMap::new(),
        }
    }

    pub fn take_up(&mut self, plan: &Plan) {
        let named = self.for_phases.iter();
        self.by_place = named
            .filter_map(|(name, choice)| Some((plan.find(name)?, choice.clone())))
            .collect();
    }

    pub fn for_reviews(&self) -> &ModelChoice {
        self.for_retries.as_ref().unwrap_or(&self.main)
    }

    pub fn of(&self, purpose: &Purpose) -> &ModelChoice {
        let other = match purpose {
            Purpose::Chat { .. } => None,
            Purpose::Review(_) | Purpose::Advice { .. } => Some(self.for_reviews()),
            Purpose::Phase(order) => {
                let stronger = self.for_retries.as_ref().filter(|_| order.tries.failed > 0);
                stronger.or(self.by_place.get(&order.assignment.phase))
            }
            Purpose::Task { .. } => self.for_tasks.as_ref(),
        };
        other.unwrap_or(&self.main)
    }
}
