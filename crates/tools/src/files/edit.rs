//! `edit_file`. The model sees every file with line feeds, so matching ignores the kind of line
//! end.

use std::{ops::Range, path::Path};

use coppice_context::Kind;
use coppice_workspace::{
    diff,
    text::{self, with_line_ends_of},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    as_shown, cannot, existing,
    matching::{self, Found},
    notebook::Notebook,
    syntax::Written,
    write::{check_new_text, encode, round_trips, save},
};
use crate::{
    ChangesBy, Effects, Output, RawArguments, Tool, ToolContext,
    arguments::habits,
    description,
    output::{Attempt, refuse},
};

pub struct EditFile;

impl Tool for EditFile {
    type Arguments = EditFileArguments;

    const NAME: &'static str = "edit_file";
    const DESCRIPTION: &'static str = description!("edit_file");
    const EFFECTS: Effects = Effects::Writes;
    const RULE_NAME: &'static str = "Edit";
    const CHANGES_BY: ChangesBy = ChangesBy::Paths;
    const HAS_PREVIEW: bool = true;

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::path_of_edits(arguments)
    }

    async fn run(&self, arguments: EditFileArguments, context: &ToolContext) -> Attempt {
        let written = context.blocking(|context| edit_file(context, arguments));
        Ok(written.await?.checked(context).await)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct EditFileArguments {
    path: String,
    old: Option<String>,
    new: Option<String>,
    all: Option<bool>,
    /// Instead of one: several, made in order, all or none
    edits: Option<Vec<Replacement>>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
struct Replacement {
    old: String,
    new: String,
    all: Option<bool>,
}

impl EditFileArguments {
    fn replacements(self) -> Attempt<Vec<Replacement>> {
        let mut edits = self.edits.unwrap_or_default();
        edits
            .iter_mut()
            .for_each(|edit| edit.all = edit.all.or(self.all));
        // Some models fill in every argument, and leave those that they do not mean empty.
        let is_given = [&self.old, &self.new]
            .into_iter()
            .flatten()
            .any(|text| !text.is_empty());
        match (self.old, self.new) {
            _ if !edits.is_empty() && !is_given => Ok(edits),
            (Some(old), Some(new)) if edits.is_empty() => Ok(vec![Replacement {
                old,
                new,
                all: self.all,
            }]),
            _ => refuse("Give either `old` and `new`, or `edits`."),
        }
    }
}

fn edit_file(context: &ToolContext, arguments: EditFileArguments) -> Attempt<Written> {
    let path = context.workspace.may_write(&arguments.path)?;
    let name = context.workspace.name(&path);
    let replacements = arguments.replacements()?;
    let contents =
        existing(context, &path).map_err(|error| cannot(context, "edit", &path, &error))?;
    let before = &contents.bytes[..];
    if text::is_binary(before) {
        return refuse(format!("{name} is a binary file."));
    }
    let original = text::decode(before);
    let file = File {
        context,
        path: &path,
        name: &name,
        encoding: original.encoding,
    };
    let mut after = before.to_vec();
    let mut places = Vec::new();
    for (replacement, number) in replacements.iter().zip(1..) {
        match file.replace(&after, replacement) {
            Ok((bytes, place)) => {
                after = bytes;
                places.push(place);
            }
            Err(failure) if replacements.len() > 1 => {
                return refuse(format!(
                    "No edit was made, because of edit {number}: {}",
                    failure.text
                ));
            }
            Err(failure) => return Err(failure),
        }
    }
    if after == before {
        return refuse(format!(
            "Nothing changed: {name} would be as it is. `new` must differ from `old`."
        ));
    }
    if save(context, &path, &contents, &after)? {
        context.seen.edited(&path, before, &after);
    }
    let new = file.decode(&after).text.into_owned();
    let diff = diff(&as_shown(&path, &original.text), &as_shown(&path, &new));
    let mut output = Output::new(
        Kind::Edit,
        format!("Edited {name} {}.", places.join(", then ")),
    );
    super::note_if_temporary(&context.workspace, &path, &mut output);
    output.diff = Some(diff);
    Ok(Written {
        output: output.about(&name),
        old: original.text.into_owned(),
        new,
        path,
    })
}

struct File<'a> {
    context: &'a ToolContext,
    path: &'a Path,
    name: &'a str,
    /// It is found once, so that one edit cannot change how the next is written.
    encoding: &'static encoding_rs::Encoding,
}

impl File<'_> {
    fn decode<'a>(&self, bytes: &'a [u8]) -> text::Decoded<'a> {
        text::Decoded {
            text: self.encoding.decode(bytes).0,
            encoding: self.encoding,
        }
    }

    /// The bytes after one replacement, and where it was made, in words.
    fn replace(&self, bytes: &[u8], replacement: &Replacement) -> Attempt<(Vec<u8>, String)> {
        let Replacement { old, new, .. } = replacement;
        let file = self.decode(bytes);
        if old.is_empty() {
            return refuse(
                "`old` is empty. To add lines, give the line beside them as `old`, and all of them as `new`.",
            );
        }
        check_new_text(self.context, new, &file.text)?;
        if let Some(mask) = self
            .context
            .workspace
            .secrets
            .mask_in(old)
            .filter(|mask| !file.text.contains(mask))
        {
            return refuse(format!(
                "`old` holds {mask}, which stands for a secret. Match the text beside it instead."
            ));
        }
        if let Some(notebook) = Notebook::parse(self.path, &file.text) {
            return self.replace_in_notebook(bytes, &file, &notebook, replacement);
        }
        let (ranges, place) = self.locate(&text::with_line_feeds(&file.text), replacement)?;
        Ok((
            splice(
                bytes,
                &file,
                &in_original(&file.text, ranges.into_iter()),
                new,
            )?,
            place,
        ))
    }

    /// The ranges of `text` to replace, and where they are, in words.
    fn locate(
        &self,
        text: &str,
        replacement: &Replacement,
    ) -> Attempt<(Vec<Range<usize>>, String)> {
        let name = self.name;
        let old = replacement.old.replace("\r\n", "\n");
        let lines = |ranges: &[Range<usize>]| {
            let line_of =
                |range: &Range<usize>| (text[..range.start].matches('\n').count() + 1).to_string();
            ranges
                .iter()
                .take(10)
                .map(line_of)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let at = |range: Range<usize>, remark: &str| {
            let ranges = vec![range];
            let place = format!("at line {}{remark}", lines(&ranges));
            Ok((ranges, place))
        };
        match matching::find(text, &old) {
            Found::Once(range) => at(range, ""),
            Found::Loosely(range) => at(
                range,
                " (its trailing or invisible white space differed from `old`)",
            ),
            Found::Repeatedly(ranges) if replacement.all == Some(true) => {
                let place = format!("in {} places", ranges.len());
                Ok((ranges, place))
            }
            Found::Repeatedly(ranges) => refuse(format!(
                "`old` matches more than once in {name} (line {}). Add context, or set `all`.",
                lines(&ranges)
            )),
            Found::LooselyRepeated(ranges) => refuse(format!(
                "`old` is in {name} only with other trailing or invisible white space, and more than once (line {}). \
                 Add context.",
                lines(&ranges)
            )),
            Found::Nowhere => {
                let explanation = matching::explain_miss(
                    &super::masked(&self.context.workspace, self.path, text),
                    &old,
                );
                refuse(format!("`old` is not in {name}.{explanation}"))
            }
        }
    }

    /// Rewrites the JSON of the cells that match, and leaves every other byte alone.
    fn replace_in_notebook(
        &self,
        bytes: &[u8],
        file: &text::Decoded,
        notebook: &Notebook,
        replacement: &Replacement,
    ) -> Attempt<(Vec<u8>, String)> {
        let old = replacement.old.replace("\r\n", "\n");
        let sources = notebook.sources(&file.text);
        let has_match = |at: &usize| matching::find(&sources[*at].text, &old) != Found::Nowhere;
        let cells: Vec<usize> = (0..sources.len()).filter(has_match).collect();
        let numbers = cells
            .iter()
            .map(|at| (at + 1).to_string())
            .collect::<Vec<_>>()
            .join(", ");
        if cells.is_empty() {
            // What is in no cell may be in the JSON around them, such as the kernel's name.
            let Found::Once(range) = matching::find(&file.text, &old) else {
                let explanation = matching::explain_miss(
                    &super::masked(&self.context.workspace, self.path, notebook.render()),
                    &old,
                );
                return refuse(format!(
                    "`old` is not within one cell of {}.{explanation}",
                    self.name
                ));
            };
            let after = splice(bytes, file, &[range], &replacement.new)?;
            if Notebook::parse(self.path, &self.decode(&after).text).is_none() {
                return refuse(format!(
                    "`old` is in no cell of {}, and this edit would break its JSON.",
                    self.name
                ));
            }
            return Ok((after, "outside the text of its cells".into()));
        } else if cells.len() > 1 && replacement.all != Some(true) {
            return refuse(format!(
                "`old` is in cells {numbers} of {}. Add context, or set `all`.",
                self.name
            ));
        }
        let mut after = bytes.to_vec();
        // From the last on, so that the places of those before stay true.
        for source in cells.iter().rev().map(|at| &sources[*at]) {
            let mut text = source.text.clone();
            for range in self.locate(&source.text, replacement)?.0.into_iter().rev() {
                text.replace_range(range, &replacement.new);
            }
            let json = source.replacement(&file.text, &text);
            after = splice(
                &after,
                &self.decode(&after),
                std::slice::from_ref(&source.range),
                &json,
            )?;
        }
        Ok((after, format!("in cell {numbers}")))
    }
}

/// Maps ranges of the text with line feeds to ranges of the text as it is.
fn in_original(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let shortened: Vec<usize> = text
        .match_indices("\r\n")
        .enumerate()
        .map(|(earlier, (at, _))| at - earlier)
        .collect();
    let map = |at: usize| at + shortened.partition_point(|&line_end| line_end < at);
    ranges
        .map(|range| map(range.start)..map(range.end))
        .collect()
}

/// Replaces ranges of the text. Every byte outside them stays as it was, even one that cannot be
/// decoded.
fn splice(
    bytes: &[u8],
    file: &text::Decoded,
    ranges: &[Range<usize>],
    new: &str,
) -> Attempt<Vec<u8>> {
    let is_exact = round_trips(bytes, file);
    let lost = || {
        "Nothing was written: the match cannot be told apart from bytes that cannot be decoded."
            .to_owned()
    };
    let usual = with_line_ends_of(&file.text, new);
    let mut after = Vec::with_capacity(bytes.len());
    let mut copied = 0;
    let mut at_byte = text::bom(bytes).len();
    let mut at_text = 0;
    for range in ranges {
        let matched = &file.text[range.clone()];
        let old = encode(matched, file).map_err(|_| lost())?;
        at_byte += match is_exact {
            true => encode(&file.text[at_text..range.start], file)?.len(),
            false if memchr::memmem::find_iter(bytes, &old).count() != ranges.len() => {
                return refuse(lost());
            }
            false => memchr::memmem::find(&bytes[at_byte..], &old).ok_or_else(lost)?,
        };
        after.extend(&bytes[copied..at_byte]);
        after.extend(encode(
            &if matched.contains('\n') {
                with_line_ends_of(matched, new)
            } else {
                usual.clone()
            },
            file,
        )?);
        at_byte += old.len();
        (copied, at_text) = (at_byte, range.end);
    }
    after.extend(&bytes[copied..]);
    Ok(after)
}
