//! The tools of a run.

use std::sync::Arc;

use crate::{DynTool, Tool, erase};

/// The tools of a run, in the order in which they were added.
#[derive(Clone, Default)]
pub struct Registry(Vec<Arc<dyn DynTool>>);

impl Registry {
    /// Adds a tool, in the place of any that has its name.
    pub fn add(&mut self, tool: impl Tool) {
        self.add_dyn(erase(tool));
    }

    /// Adds a tool without its types, in the place of any that has its name.
    pub fn add_dyn(&mut self, tool: Arc<dyn DynTool>) {
        self.0.retain(|known| known.spec().name != tool.spec().name);
        self.0.push(tool);
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn DynTool>> {
        self.iter().find(|tool| tool.spec().name == name)
    }

    /// Every tool.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn DynTool>> {
        self.0.iter()
    }
}
