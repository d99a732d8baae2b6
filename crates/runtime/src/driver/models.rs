//! Which model each conversation has.

use std::{collections::BTreeMap, sync::Arc};

use coppice_plan::Plan;
use coppice_provider::Model;

use crate::record::{Purpose, Settings};

/// A model, and the settings that go with it.
#[derive(Clone)]
pub(crate) struct ModelChoice {
    pub model: Arc<dyn Model>,
    pub settings: Settings,
}

pub(crate) struct Models {
    pub main: ModelChoice,
    pub for_tasks: Option<ModelChoice>,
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

    pub fn of(&self, purpose: &Purpose) -> &ModelChoice {
        let other = match purpose {
            Purpose::Chat { .. } | Purpose::Review(_) => None,
            Purpose::Phase(order) => self.by_place.get(&order.assignment.phase),
            Purpose::Task { .. } => self.for_tasks.as_ref(),
        };
        other.unwrap_or(&self.main)
    }
}
