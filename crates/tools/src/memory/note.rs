//! `note`.

use coppice_context::{Kind, Pin, ResultId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::recall::locate;
use crate::{
    Directive, Effects, Output, Tool, ToolContext, description,
    output::{Attempt, refuse},
};

pub struct Note;

impl Tool for Note {
    type Arguments = NoteArguments;

    const NAME: &'static str = "note";
    const DESCRIPTION: &'static str = description!("note");
    const EFFECTS: Effects = Effects::Reads;
    const IS_EXEMPT: bool = true;

    async fn run(&self, arguments: NoteArguments, context: &ToolContext) -> Attempt {
        context.blocking(|context| note(context, arguments)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct NoteArguments {
    text: Option<String>,
    /// A result's id
    pin: Option<String>,
    /// A result's id, or a note's
    unpin: Option<String>,
}

fn note(context: &ToolContext, NoteArguments { text, pin, unpin }: NoteArguments) -> Attempt {
    let given = |field: Option<String>| field.filter(|field| !field.trim().is_empty());
    let mut output = Output::new(Kind::Other, "Noted.");
    // The note itself is in the call, which stays as long as its result is pinned. After that,
    // `recall` has it.
    output.full = given(text);
    output.info.pin = output.full.as_ref().map(|_| Pin::Kept);
    let mut pins = Vec::new();
    for (id, pinned) in [(given(pin), true), (given(unpin), false)] {
        if let Some(id) = id {
            locate(context, &id)?;
            pins.push((id.parse::<ResultId>()?, pinned));
        }
    }
    if output.info.pin.is_none() && pins.is_empty() {
        return refuse("Give `text`, `pin` or `unpin`.");
    }
    output.directive = (!pins.is_empty()).then_some(Directive::Pins(pins));
    Ok(output)
}
