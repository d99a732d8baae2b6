//! `tracks`, by which an advocate or a critic says which phases are independent.

use coppice_context::Kind;
use coppice_plan::Opinion;

use crate::{Directive, Effects, Output, Tool, ToolContext, description, output::Attempt};

pub struct Tracks;

impl Tool for Tracks {
    type Arguments = Opinion;

    const NAME: &'static str = "tracks";
    const DESCRIPTION: &'static str = description!("tracks");
    const EFFECTS: Effects = Effects::Advises;
    const IS_EXEMPT: bool = true;

    async fn run(&self, mut opinion: Opinion, context: &ToolContext) -> Attempt {
        // One file must have one name, however each model has spelled it.
        for write in opinion.phases.iter_mut().flat_map(|it| &mut it.writes) {
            if let Ok(path) = context.workspace.readable(&write.path) {
                write.path = context.workspace.name(&path);
            }
        }
        Ok(Output {
            directive: Some(Directive::Opinion(opinion)),
            ..Output::new(Kind::Other, "Saved.")
        })
    }
}
