//! `read_file`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use base64::prelude::*;
use coppice_context::{Image, Kind, Lines, Numbered};
use coppice_workspace::{Contents, Origin, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Page, Paging, as_shown, cannot, existing, masked,
    page::{count_lines, fill},
};
use crate::{
    Effects, Output, RawArguments, Tool, ToolContext,
    arguments::habits,
    description,
    output::{Attempt, refuse},
};

/// How much of a huge file is looked at for one page.
const PORTION: u64 = 1 << 20;
/// In base64 this is 5 MB, the most that Anthropic takes.
const LARGEST_IMAGE: u64 = 3_750_000;
/// A part of a file this small saves nothing, and leaves the model to ask for the rest.
const TINY_BYTES: usize = 1_000;
const TINY_LINES: usize = 30;

pub struct ReadFile;

impl Tool for ReadFile {
    type Arguments = ReadFileArguments;

    const NAME: &'static str = "read_file";
    const DESCRIPTION: &'static str = description!("read_file");
    const EFFECTS: Effects = Effects::Reads;
    const RULE_NAME: &'static str = "Read";

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::line_range(arguments);
        Ok(())
    }

    async fn run(&self, arguments: ReadFileArguments, context: &ToolContext) -> Attempt {
        context
            .blocking(|context| read_file(context, arguments))
            .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadFileArguments {
    path: String,
    /// First line, from 1; negative counts from the end
    offset: Option<i64>,
    /// Number of lines
    limit: Option<usize>,
    line_numbers: Option<bool>,
}

fn read_file(
    context: &ToolContext,
    ReadFileArguments {
        path,
        offset,
        limit,
        line_numbers,
    }: ReadFileArguments,
) -> Attempt {
    let path = context.workspace.readable(&path)?;
    let name = context.workspace.name(&path);
    let failed = |error| cannot(context, "read", &path, &error);
    let size = text::regular_size(&path).unwrap_or_default();
    let is_huge = size > text::LARGEST_FILE;
    let Contents { bytes, origin } = if is_huge {
        let bytes = portion(context, &path, offset.unwrap_or(1)).map_err(failed)?;
        Contents {
            bytes,
            origin: Origin::DiskOnly,
        }
    } else {
        existing(context, &path).map_err(failed)?
    };
    let mut output = Output::new(Kind::Read, "").about(&name);
    if let Some(media_type) = image_type(&bytes).filter(|_| !is_huge) {
        if size > LARGEST_IMAGE {
            return refuse(format!(
                "{name} has {size} bytes, and the limit for an image is {LARGEST_IMAGE}."
            ));
        }
        output.image = Some(Image {
            media_type: media_type.into(),
            base64: BASE64_STANDARD.encode(&bytes),
        });
        output.text = format!("[{media_type}, {size} bytes]");
        return Ok(output);
    } else if text::is_binary(&bytes) {
        return refuse(format!("{name} is a binary file of {size} bytes."));
    }
    let line_numbers = line_numbers == Some(true);
    let mut paging = Paging {
        offset,
        limit,
        room: context.budget.for_reading,
        line_numbers,
        remark: None,
    };
    if is_huge {
        output.text = huge_page(
            &masked(&context.workspace, &path, String::from_utf8_lossy(&bytes)),
            size,
            paging,
        );
        output.info.lines = Lines::Unknown;
        return Ok(output);
    }
    let decoded = text::decode(&bytes);
    let remark = format!("not UTF-8, read as {}", decoded.encoding.name());
    if text::bom(&bytes).is_empty() && decoded.encoding != encoding_rs::UTF_8 {
        paging.remark = Some(&remark);
    } else if origin == Origin::Conflicting {
        paging.remark = Some("as saved; the user's editor shows other text");
    } else if origin == Origin::Unsaved {
        paging.remark = Some("unsaved in the user's editor; commands and grep see the saved text");
    }
    let shown = masked(&context.workspace, &path, as_shown(&path, &decoded.text));
    if shown.len() <= TINY_BYTES && count_lines(&shown) <= TINY_LINES {
        (paging.offset, paging.limit) = (None, None);
    }
    let page = Page::of(Numbered::whole(&shown), paging)?;
    context.seen.read(
        &path,
        &bytes,
        context.budget.id,
        page.lines.clone(),
        page.total,
    );
    output.text = page.text;
    let (first, last) = page.lines.into_inner();
    output.info.label = format!("read_file {name}");
    if first > 1 || last < page.total {
        output.info.lines = Lines::Range(first, last);
        output.info.label += &format!(":{first}-{last}");
    }
    Ok(output)
}

/// The formats that every provider takes.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

/// The bytes from line `offset` on, or for a negative one the end of the file.
fn portion(context: &ToolContext, path: &Path, offset: i64) -> io::Result<Vec<u8>> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
    if offset < 0 {
        file.seek(SeekFrom::End(-(PORTION as i64)))?;
    }
    let mut lines_to_skip = offset.max(1) as usize - 1;
    while lines_to_skip > 0 && !context.is_abandoned() {
        let chunk = file.fill_buf()?;
        let ends = memchr::memchr_iter(b'\n', chunk).count();
        if chunk.is_empty() {
            return Err(io::Error::other(format!("offset {offset} is past the end")));
        } else if text::is_binary(chunk) {
            break;
        }
        let last = (ends >= lines_to_skip)
            .then(|| memchr::memchr_iter(b'\n', chunk).nth(lines_to_skip - 1))
            .flatten();
        let used = last.map_or(chunk.len(), |at| at + 1);
        file.consume(used);
        lines_to_skip = lines_to_skip.saturating_sub(ends);
    }
    let mut bytes = Vec::new();
    file.take(PORTION).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Counting the lines of a huge file would mean reading all of it, so the total is left out.
fn huge_page(portion: &str, size: u64, paging: Paging) -> String {
    let offset = paging.offset.unwrap_or(1);
    let lines: Vec<&str> = portion.split_inclusive('\n').collect();
    if offset < 0 {
        // The portion starts in the middle of a line.
        let back = (offset.unsigned_abs() as usize)
            .min(lines.len().saturating_sub(1).max(1))
            .min(lines.len());
        let (body, shown, _) = fill(
            lines[lines.len() - back..].iter().copied(),
            1,
            Paging {
                line_numbers: false,
                ..paging
            },
        );
        return format!("[{shown} lines from offset -{back} of a file of {size} bytes]\n{body}");
    }
    let (body, shown, _) = fill(lines.into_iter(), offset.max(1) as usize, paging);
    let first = offset.max(1);
    let next = offset.max(1) + shown as i64;
    format!(
        "[lines {first}-{} of a file of {size} bytes; go on with offset {next}]\n{body}",
        next - 1
    )
}
