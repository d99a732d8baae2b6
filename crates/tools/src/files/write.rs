//! `write_file`.

use std::path::Path;

use coppice_context::Kind;
use coppice_workspace::{
    Contents, diff,
    text::{self, line_end, with_line_ends_of},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{cannot, notebook::Notebook, syntax::Written};
use crate::{
    ChangesBy, Effects, Output, Tool, ToolContext, description, marks,
    output::{Attempt, refuse},
};

pub struct WriteFile;

impl Tool for WriteFile {
    type Arguments = WriteFileArguments;

    const NAME: &'static str = "write_file";
    const DESCRIPTION: &'static str = description!("write_file");
    const EFFECTS: Effects = Effects::Writes;
    const RULE_NAME: &'static str = "Write";
    const CHANGES_BY: ChangesBy = ChangesBy::Paths;
    const HAS_PREVIEW: bool = true;

    async fn run(&self, arguments: WriteFileArguments, context: &ToolContext) -> Attempt {
        let written = context.blocking(|context| write_file(context, arguments));
        Ok(written.await?.checked(context).await)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteFileArguments {
    path: String,
    content: String,
}

fn write_file(
    context: &ToolContext,
    WriteFileArguments { path, content }: WriteFileArguments,
) -> Attempt<Written> {
    let path = context.workspace.may_write(&path)?;
    let name = context.workspace.name(&path);
    let contents = context.workspace.read_contents(&path);
    let contents = contents
        .map_err(|error| cannot(context, "replace", &path, &error))?
        .unwrap_or_default();
    let before = &contents.bytes[..];
    let old = text::decode(before);
    check_new_text(context, &content, &old.text)?;
    let opening = content
        .lines()
        .next()
        .filter(|line| line.starts_with("[r") && !old.text.contains(line));
    if let Some(id) = opening
        .and_then(|line| line.parse().ok())
        .filter(|id| context.seen.was_read_as(&path, *id))
    {
        return refuse(format!(
            "Nothing was written: [{id}] is the id of a result, and not part of the file."
        ));
    }
    let mut new = if old.text.is_empty() {
        content
    } else {
        with_line_ends_of(&old.text, &content)
    };
    match (
        old.text.ends_with(['\n', '\r']),
        new.ends_with(['\n', '\r']),
    ) {
        _ if old.text.is_empty() || new.is_empty() => {}
        (true, false) => new += line_end(&old.text),
        (false, true) => new.truncate(new.len() - line_end(&old.text).len()),
        _ => {}
    }
    let after = [text::bom(before), &encode(&new, &old)?].concat();
    if after != before {
        if Notebook::parse(&path, &old.text).is_some() && Notebook::parse(&path, &new).is_none() {
            return refuse(format!(
                "{name} was not replaced: this is not a notebook's JSON. Use edit_file on a cell."
            ));
        } else if let Some(gap) = context.seen.gap(&path, before) {
            return refuse(format!(
                "{name} was not replaced: {gap}. Read all of it first, or use edit_file."
            ));
        } else if super::masked(&context.workspace, &path, &*old.text) != old.text {
            return refuse(format!(
                "{name} was not replaced: it holds a secret that you cannot see. Use edit_file."
            ));
        } else if !round_trips(before, &old) {
            return refuse(format!(
                "{name} holds bytes that cannot be decoded, which this would lose. Use edit_file."
            ));
        }
    }
    if save(context, &path, &contents, &after)? {
        context.seen.wrote(&path, &after);
    }
    let mut output = Output::new(
        Kind::Write,
        format!("Wrote {} lines to {name}.", new.lines().count()),
    )
    .about(&name);
    super::note_if_temporary(&context.workspace, &path, &mut output);
    output.diff = Some(diff(&old.text, &new));
    Ok(Written {
        output,
        old: old.text.into_owned(),
        new,
        path,
    })
}

/// Writes a file, unless the call is a preview. Says whether it did.
pub(super) fn save(
    context: &ToolContext,
    path: &Path,
    before: &Contents,
    after: &[u8],
) -> Attempt<bool> {
    if context.is_preview() {
        return Ok(false);
    }
    let written = context
        .workspace
        .write_contents(path, before, after, || !context.is_abandoned());
    written.map_err(|error| cannot(context, "write", path, &error))?;
    Ok(true)
}

/// Refuses text that only stands for the real thing.
pub(super) fn check_new_text(context: &ToolContext, new: &str, file: &str) -> Attempt<()> {
    if let Some(mask) = context
        .workspace
        .secrets
        .mask_in(new)
        .filter(|mask| !file.contains(mask))
    {
        return refuse(format!(
            "Nothing was written: {mask} stands for a secret. Edit around it with edit_file."
        ));
    }
    if let Some(objection) = marks::objection(new, file) {
        return refuse(format!("Nothing was written: {objection}"));
    }
    if marks::has_line_numbers(new) && !file.is_empty() && !has_tabular_lines(file) {
        return refuse(
            "Nothing was written: the lines start with line numbers, which are not part of the file.",
        );
    }
    Ok(())
}

/// In a table, a number and a tab at the start of a line are data.
fn has_tabular_lines(file: &str) -> bool {
    file.lines().any(|line| line.trim_start().contains('\t'))
}

pub(super) fn encode(new: &str, old: &text::Decoded) -> Attempt<Vec<u8>> {
    let lacking = || {
        format!(
            "Nothing was written: the file is in {}, which lacks some of these characters.",
            old.encoding.name()
        )
    };
    Ok(text::encode(new, old.encoding).ok_or_else(lacking)?)
}

pub(super) fn round_trips(bytes: &[u8], decoded: &text::Decoded) -> bool {
    text::encode(&decoded.text, decoded.encoding)
        .is_some_and(|again| again == bytes[text::bom(bytes).len()..])
}
