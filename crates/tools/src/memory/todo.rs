//! `todo`.

use coppice_context::{Kind, Pin};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Effects, Output, RawArguments, Tool, ToolContext, arguments::habits, description,
    output::Attempt,
};

pub struct Todo;

impl Tool for Todo {
    type Arguments = TodoArguments;

    const NAME: &'static str = "todo";
    const DESCRIPTION: &'static str = description!("todo");
    const EFFECTS: Effects = Effects::Reads;
    const RULE_NAME: &'static str = "TodoWrite";

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::todo_items(arguments);
        Ok(())
    }

    async fn run(&self, arguments: TodoArguments, _: &ToolContext) -> Attempt {
        Ok(todo(arguments))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TodoArguments {
    /// Start finished items with [x]
    items: Vec<String>,
}

/// An item's words, and whether it is finished.
pub fn todo_item(item: &str) -> (&str, bool) {
    let item = item.trim_start_matches(['-', ' ']);
    match item.split_at_checked("[x]".len()) {
        Some(("[x]" | "[X]", words)) => (words.trim(), true),
        Some(("[ ]", words)) => (words.trim(), false),
        _ => (item, false),
    }
}

fn todo(TodoArguments { items }: TodoArguments) -> Output {
    let done = items.iter().filter(|item| todo_item(item).1).count();
    let mut output = Output::new(Kind::Other, format!("{done} of {} done.", items.len()));
    output.info.items_done = Some(done);
    output.info.pin = Some(Pin::Todo);
    output
}
