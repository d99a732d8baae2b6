//! `grep` and `ls`.

use std::{fs::File, io, io::Read, path::Path};

use coppice_workspace::{is_credential_file, text};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{around, as_shown, listing::KEPT_BYTES, masked, scope::Scope};
use crate::{
    Effects, RawArguments, Tool, ToolContext, arguments::habits, description, output::Attempt,
};

const LONGEST_LINE: usize = 64 << 20;
const MOST_CONTEXT: usize = 50;
/// Most source files take one read of this size, and it is all that is read of a binary one.
const FIRST_READ: u64 = 64 << 10;

pub struct Grep;

impl Tool for Grep {
    type Arguments = GrepArguments;

    const NAME: &'static str = "grep";
    const DESCRIPTION: &'static str = description!("grep");
    const EFFECTS: Effects = Effects::Reads;
    const RULE_NAME: &'static str = "Grep";

    fn translate(arguments: &mut RawArguments) -> Result<(), String> {
        habits::search_flags(arguments);
        Ok(())
    }

    async fn run(&self, arguments: GrepArguments, context: &ToolContext) -> Attempt {
        context.blocking(|context| grep(context, arguments)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct GrepArguments {
    pattern: String,
    path: Option<String>,
    /// Such as *.rs or src/**/*.ts
    glob: Option<String>,
    /// Lines around each match
    context: Option<usize>,
    ignored: Option<bool>,
}

pub struct Ls;

impl Tool for Ls {
    type Arguments = LsArguments;

    const NAME: &'static str = "ls";
    const DESCRIPTION: &'static str = description!("ls");
    const EFFECTS: Effects = Effects::Reads;
    const RULE_NAME: &'static str = "Glob";

    async fn run(&self, arguments: LsArguments, context: &ToolContext) -> Attempt {
        context.blocking(|context| ls(context, arguments)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct LsArguments {
    path: Option<String>,
    glob: Option<String>,
    ignored: Option<bool>,
}

fn grep(
    context: &ToolContext,
    GrepArguments {
        pattern,
        path,
        glob,
        context: around,
        ignored,
    }: GrepArguments,
) -> Attempt {
    let scope = Scope::new(context, path, glob, ignored)?;
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&pattern);
    let matcher = matcher.map_err(|error| {
        format!("Bad pattern: {error}\nEscape ( [ {{ . * with a backslash to match them as text.")
    })?;
    let around = around.unwrap_or(0).min(MOST_CONTEXT);
    Ok(scope.search("matches", || {
        let mut searcher = SearcherBuilder::new();
        searcher
            .heap_limit(Some(LONGEST_LINE))
            .before_context(around)
            .after_context(around);
        let mut searcher = searcher.build();
        let matcher = matcher.clone();
        let mut buffer = Vec::new();
        move |entry: &DirEntry| {
            entry.file_type().filter(std::fs::FileType::is_file)?;
            if is_credential_file(&entry.file_name().to_string_lossy()) {
                context
                    .workspace
                    .secrets
                    .refresh([entry.path().into()].into_iter());
            }
            let mut found = Matches {
                context,
                path: entry.path(),
                matcher: &matcher,
                lines: String::new(),
                count: 0,
            };
            if let Err(error) = search_file(&mut searcher, entry.path(), &mut buffer, &mut found) {
                found.lines += &format!("[not searched to its end: {error}]\n");
            }
            let Matches { lines, count, .. } = found;
            (!lines.is_empty()).then(|| {
                (
                    format!("{}\n{lines}", context.workspace.name(entry.path())),
                    count,
                )
            })
        }
    }))
}

/// Searches the text that `read_file` shows, so that the two agree on encodings, line ends and
/// notebooks.
fn search_file(
    searcher: &mut Searcher,
    path: &Path,
    buffer: &mut Vec<u8>,
    found: &mut Matches,
) -> io::Result<()> {
    let mut file = File::open(path)?;
    buffer.clear();
    buffer.reserve(FIRST_READ as usize);
    let has_more = file.by_ref().take(FIRST_READ).read_to_end(buffer)? == FIRST_READ as usize;
    if text::is_binary(buffer) {
        return Ok(());
    } else if has_more && file.metadata()?.len() > text::LARGEST_FILE {
        return searcher.search_reader(found.matcher, buffer.as_slice().chain(file), found);
    } else if has_more {
        file.read_to_end(buffer)?;
    }
    let decoded = text::decode(buffer).text;
    let mut text = as_shown(path, &decoded);
    // One line of a private key cannot be recognized without the marker above it.
    if memchr::memmem::find(text.as_bytes(), b"PRIVATE KEY").is_some() {
        text = masked(&found.context.workspace, path, text).into();
    }
    searcher.search_slice(found.matcher, text.as_bytes(), found)
}

/// One file's lines, as grep prints them: `12:` before a match and `13-` before its context.
struct Matches<'a> {
    context: &'a ToolContext,
    path: &'a Path,
    matcher: &'a RegexMatcher,
    lines: String,
    count: usize,
}

impl Matches<'_> {
    /// Says whether to go on.
    fn add(&mut self, number: Option<u64>, separator: char, line: &[u8]) -> bool {
        if self.lines.len() <= KEPT_BYTES {
            let line = String::from_utf8_lossy(line);
            let line = masked(&self.context.workspace, self.path, line.trim_end());
            let at = self
                .matcher
                .find(line.as_bytes())
                .ok()
                .flatten()
                .map_or(0, |found| found.start());
            self.lines += &format!(
                "{}{separator}{}\n",
                number.unwrap_or_default(),
                around(&line, at)
            );
        }
        !self.context.is_abandoned()
    }
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        Ok(self.add(line.line_number(), ':', line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.add(line.line_number(), '-', line.bytes()))
    }
}

fn ls(
    context: &ToolContext,
    LsArguments {
        path,
        glob,
        ignored,
    }: LsArguments,
) -> Attempt {
    let mut scope = Scope::new(context, path, glob, ignored)?;
    let is_deep = scope.has_glob();
    scope.is_shallow = !is_deep;
    Ok(scope.search("entries", || {
        |entry: &DirEntry| {
            let is_folder = entry.file_type()?.is_dir();
            let name = if is_deep {
                context.workspace.name(entry.path())
            } else {
                entry.file_name().to_string_lossy().into()
            };
            (!is_folder || entry.depth() > 0)
                .then(|| (name + if is_folder { "/\n" } else { "\n" }, 1))
        }
    }))
}
