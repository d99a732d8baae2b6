//! The tools of a run.

use std::sync::{Arc, Mutex};

use coppice_sandbox::lock;

use crate::{DynTool, Tool, erase};

/// The tools of a run, in the order in which they were added. An MCP server's can change while it
/// runs.
#[derive(Default)]
pub struct Registry(Mutex<Vec<Arc<dyn DynTool>>>);

impl Registry {
    /// Adds a tool, in the place of any that has its name.
    pub fn add(&self, tool: impl Tool) {
        self.add_dyn(erase(tool));
    }

    /// Adds a tool without its types, in the place of any that has its name.
    pub fn add_dyn(&self, tool: Arc<dyn DynTool>) {
        self.remove(&tool.spec().name);
        lock(&self.0).push(tool);
    }

    pub(crate) fn remove(&self, name: &str) {
        lock(&self.0).retain(|known| known.spec().name != name);
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<Arc<dyn DynTool>> {
        lock(&self.0)
            .iter()
            .find(|tool| tool.spec().name == name)
            .cloned()
    }

    /// Every tool.
    pub fn iter(&self) -> impl Iterator<Item = Arc<dyn DynTool>> + use<> {
        lock(&self.0).clone().into_iter()
    }
}
