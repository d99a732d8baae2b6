//! The built-in tools, in the order in which the model is told of them.

use coppice_workspace::instructions::{Personas, Skills};

use crate::{Registry, control, files, memory, process, review};

impl Registry {
    /// The tools that every run has.
    pub fn built_in(skills: &Skills) -> Self {
        let registry = Self::default();
        registry.add(files::ReadFile);
        registry.add(files::Grep);
        registry.add(files::Ls);
        registry.add(process::Test);
        registry.add(process::Shell);
        registry.add(files::EditFile);
        registry.add(files::WriteFile);
        registry.add(memory::Recall);
        registry.add(memory::Note);
        registry.add(memory::Todo);
        if !skills.0.is_empty() {
            registry.add(memory::LoadSkill(skills.clone()));
        }
        registry.add(control::Task);
        registry.add(control::AskUser);
        registry.add(control::Checkpoint);
        registry.add(control::StartOver);
        registry.add(review::Report);
        registry.add(crate::tracks::Tracks);
        registry.add(control::FinishTool);
        registry
    }

    /// Lets `task` start these kinds of subagent too.
    pub fn offer_personas(&self, personas: &Personas) {
        if !personas.0.is_empty() {
            self.add(control::TaskWithPersonas(
                personas.0.keys().cloned().collect(),
            ));
        }
    }
}
