//! `recall`.

use std::path::PathBuf;

use coppice_context::{Kind, Numbered};
use coppice_workspace::text;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Effects, Output, RawArguments, Tool, ToolContext,
    arguments::habits,
    description,
    files::{Page, Paging, around},
    output::Attempt,
};

pub struct Recall;

impl Tool for Recall {
    type Arguments = RecallArguments;

    const NAME: &'static str = "recall";
    const DESCRIPTION: &'static str = description!("recall");
    const EFFECTS: Effects = Effects::Reads;
    const IS_EXEMPT: bool = true;

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::line_range(arguments);
        Ok(())
    }

    async fn run(&self, arguments: RecallArguments, context: &ToolContext) -> Attempt {
        context.blocking(|context| recall(context, arguments)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RecallArguments {
    /// Such as r17 or handoff-phase2.md
    id: String,
    /// Only lines that match this regex
    pattern: Option<String>,
    offset: Option<i64>,
    limit: Option<usize>,
}

pub(super) fn locate(context: &ToolContext, id: &str) -> Attempt<PathBuf> {
    let unknown = || {
        format!("There is no `{id}`. Give a result's id, such as r17, or a handoff's file name.")
    };
    Ok((context.archive)(id).ok_or_else(unknown)?)
}

fn recall(
    context: &ToolContext,
    RecallArguments {
        id,
        pattern,
        offset,
        limit,
    }: RecallArguments,
) -> Attempt {
    let stored = text::read_bytes(&locate(context, &id)?, text::LARGEST_FILE);
    let stored = stored.map_err(|error| format!("Cannot read {id}: {error}."))?;
    let stored = String::from_utf8_lossy(&stored);
    let stored = Numbered::of(&stored);
    let paging = Paging {
        offset,
        limit,
        room: context.budget.for_reading,
        ..Paging::default()
    };
    let page = match pattern {
        None => Page::of(stored, paging)?,
        Some(pattern) => Page::of(Numbered::whole(&matching_lines(stored, &pattern)?), paging)?,
    };
    Ok(Output::new(Kind::Recall, page.text))
}

fn matching_lines(text: Numbered, pattern: &str) -> Attempt<String> {
    let regex = regex::Regex::new(pattern).map_err(|error| format!("Bad pattern: {error}"))?;
    let numbered = text.body.lines().zip(text.first..);
    let found: String = numbered
        .filter_map(|(line, number)| {
            Some(format!(
                "{number}: {}\n",
                around(line, regex.find(line)?.start())
            ))
        })
        .collect();
    Ok(if found.is_empty() {
        "No line matches.".into()
    } else {
        found
    })
}
