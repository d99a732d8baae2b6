//! `grep` and `ls`. Both walk in parallel, and sort afterwards so that the answer is always the same.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use coppice_context::{Kind, tokens};
use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use ignore::{DirEntry, WalkBuilder, WalkState};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{around, cannot};
use crate::{Output, output::Attempt, secrets::is_env_file, toolbox::Desk, workspace::below};

/// How much of a listing is kept for `recall`. The rest is only counted.
const KEPT_BYTES: usize = 1 << 20;
const LONGEST_LINE: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    /// Such as *.rs or src/**/*.ts
    glob: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ls {
    path: Option<String>,
    glob: Option<String>,
}

/// What one file adds to a listing, and how many things that counts as.
type Finding = (String, usize);

#[derive(Default)]
struct Listing {
    /// By path, with its slashes as zeros: that is the order of paths, and much faster to compare.
    first: BTreeMap<Vec<u8>, String>,
    bytes: usize,
    count: usize,
}

impl Listing {
    fn add(&mut self, path: PathBuf, (text, count): Finding) {
        self.count += count;
        self.bytes += text.len();
        let mut key = path.into_os_string().into_encoded_bytes();
        key.iter_mut().filter(|byte| **byte == b'/').for_each(|byte| *byte = 0);
        self.first.insert(key, text);
        while let Some(last) = self.first.last_entry().filter(|last| self.bytes - last.get().len() > KEPT_BYTES) {
            self.bytes -= last.remove().len();
        }
    }

    fn output(self, desk: &Desk, things: &str) -> Output {
        let all: String = self.first.into_values().collect();
        if all.is_empty() {
            return Output::new(Kind::Search, format!("No {things}."));
        } else if tokens::fits(&all, desk.room.otherwise) {
            return Output::new(Kind::Search, all);
        }
        let shown = tokens::leading(all.lines(), desk.room.otherwise.saturating_sub(60));
        let (count, id, head) = (self.count, desk.room.id, all.split_inclusive('\n').take(shown).collect::<String>());
        let text = format!(
            "{head}[cut: {count} {things} in all; narrow the search, or recall {id} from offset {}]",
            shown + 1
        );
        Output { full: Some(all), ..Output::new(Kind::Search, text) }
    }
}

struct Scope {
    start: PathBuf,
    glob: Option<GlobMatcher>,
}

impl Scope {
    fn new(desk: &Desk, path: Option<String>, glob: Option<String>) -> Attempt<Self> {
        let start = desk.workspace.readable(&path.unwrap_or_default())?;
        start.metadata().map_err(|error| cannot(desk, "search", &start, &error))?;
        let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| {
            let glob = if glob.contains('/') { glob.trim_start_matches("./").into() } else { format!("**/{glob}") };
            GlobBuilder::new(&glob).literal_separator(true).build().map(|glob| glob.compile_matcher())
        });
        Ok(Self { start, glob: glob.transpose().map_err(|error| format!("Bad glob: {error}."))? })
    }

    fn includes(&self, desk: &Desk, path: &Path) -> bool {
        let mut relative = [&self.start, &desk.workspace.folder].into_iter().filter_map(|base| below(base, path));
        self.glob.as_ref().is_none_or(|glob| relative.any(|path| glob.is_match(path)))
    }

    /// Each thread gets its own `look`.
    fn walk<Look>(&self, desk: &Desk, depth: Option<usize>, look: impl Fn() -> Look) -> Listing
    where
        Look: FnMut(&DirEntry) -> Option<Finding> + Send,
    {
        let listing = Mutex::new(Listing::default());
        let mut walk = WalkBuilder::new(&self.start);
        walk.hidden(false).require_git(false).max_depth(depth);
        let layout = desk.workspace.layout().map(|layout| layout.below(&self.start));
        walk.filter_entry(move |entry| {
            entry.file_name() != ".git" && !layout.as_ref().is_some_and(|layout| layout.hides(entry.path()))
        });
        // A second thread has nothing to do in one folder, and waiting for it takes a millisecond.
        walk.threads(depth.map_or(0, |_| 1)).build_parallel().run(|| {
            let (mut look, listing) = (look(), &listing);
            Box::new(move |entry| {
                let entry = entry.ok().filter(|entry| self.includes(desk, entry.path()));
                if let Some((finding, entry)) = entry.and_then(|entry| Some((look(&entry)?, entry))) {
                    listing.lock().unwrap_or_else(PoisonError::into_inner).add(entry.into_path(), finding);
                }
                if desk.is_abandoned() { WalkState::Quit } else { WalkState::Continue }
            })
        });
        listing.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn grep(desk: &Desk, Grep { pattern, path, glob }: Grep) -> Attempt {
    let scope = Scope::new(desk, path, glob)?;
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(&pattern);
    let matcher = matcher
        .map_err(|error| format!("Bad pattern: {error}\nEscape ( [ {{ . * with a backslash to match them as text."))?;
    let listing = scope.walk(desk, None, || {
        let mut searcher = SearcherBuilder::new();
        searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LONGEST_LINE));
        let (mut searcher, matcher) = (searcher.build(), matcher.clone());
        move |entry: &DirEntry| {
            entry.file_type().filter(std::fs::FileType::is_file)?;
            if is_env_file(&entry.file_name().to_string_lossy()) {
                desk.workspace.secrets.refresh([entry.path().into()].into_iter());
            }
            let (mut lines, mut count) = (String::new(), 0);
            let sink = Lossy(|number, line| {
                count += 1;
                if lines.len() <= KEPT_BYTES {
                    let line = &*desk.workspace.secrets.mask(line.trim_end());
                    let at = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
                    lines += &format!("{number}:{}\n", around(line, at).trim_start());
                }
                Ok(!desk.is_abandoned())
            });
            if let Err(error) = searcher.search_path(&matcher, entry.path(), sink) {
                lines += &format!("[not searched to its end: {error}]\n");
            }
            (!lines.is_empty()).then(|| (format!("{}\n{lines}", desk.workspace.name(entry.path())), count))
        }
    });
    Ok(listing.output(desk, "matches"))
}

pub fn ls(desk: &Desk, Ls { path, glob }: Ls) -> Attempt {
    let scope = Scope::new(desk, path, glob)?;
    let is_deep = scope.glob.is_some();
    let listing = scope.walk(desk, (!is_deep).then_some(1), || {
        |entry: &DirEntry| {
            let is_folder = entry.file_type()?.is_dir();
            let name =
                if is_deep { desk.workspace.name(entry.path()) } else { entry.file_name().to_string_lossy().into() };
            (!is_folder || entry.depth() > 0).then(|| (name + if is_folder { "/\n" } else { "\n" }, 1))
        }
    });
    Ok(listing.output(desk, "entries"))
}
