//! A transcript file or one of our runs, read as the same items.

use std::path::{Path, PathBuf};

use coppice_context::{Edit, Reply};
use coppice_journal::{
    RunFolder,
    transcript::{self, Compaction, History, Item},
};
use coppice_runtime::{Audit, Purpose, Record};

use crate::{exit::refuse, launch::Context, terminal};

pub enum Source {
    File(PathBuf),
    Run(RunFolder),
}

impl Source {
    pub fn find(context: &Context, name: &str) -> anyhow::Result<Self> {
        match context.locate(Path::new(name)) {
            path if path.ends_with("context.jsonl") && RunFolder::exists(&path.with_file_name("")) => {
                Ok(Self::Run(RunFolder::open(&path.with_file_name("."))?))
            }
            path if path.is_file() => Ok(Self::File(path)),
            path if path.is_dir() => Ok(Self::Run(RunFolder::open(&path)?)),
            path if path.extension().is_some() || name.contains('/') => refuse(format!("there is no file {name}")),
            _ => Ok(Self::Run(context.find_run(name)?)),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Run(folder) => folder.path(),
        }
    }

    /// `sink` also gets the number of the conversation that each item belongs to.
    pub fn read(&self, sink: &mut dyn FnMut(usize, Item)) -> anyhow::Result<()> {
        let mut thread = 0;
        match self {
            Self::Run(folder) => read_run(folder, sink),
            Self::File(path) => Ok(transcript::read(path, &mut |item| {
                if let Item::Thread { is_subagent } = item {
                    thread = is_subagent.into();
                }
                sink(thread, item);
            })?),
        }
    }

    /// Each conversation of a run. Of a transcript, the main one, or the subagent's if that is all that it holds.
    pub fn histories(&self) -> anyhow::Result<Vec<History>> {
        let mut histories: Vec<History> = Vec::new();
        self.read(&mut |number, item| {
            if let Item::Skipped { line, why } = &item {
                terminal::warn(&format!("{}: line {line} was skipped: {why}", self.path().display()));
            }
            histories.resize_with(histories.len().max(number + 1), History::default);
            histories[number].add(item);
        })?;
        histories.retain(|history| !history.entries.is_empty());
        if matches!(self, Self::File(_)) {
            histories.truncate(1);
        }
        Ok(histories)
    }
}

fn read_run(folder: &RunFolder, sink: &mut dyn FnMut(usize, Item)) -> anyhow::Result<()> {
    let (mut audit, mut open, mut opened) = (Audit::open(folder)?, Vec::new(), 0);
    let mut summarized: Option<Compaction> = None;
    while let Some((record, state)) = audit.advance()? {
        let size = || state.frame().ok().map(|frame| frame.conversation.tokens() as u64);
        let mut items = Vec::from_iter(
            summarized.take().map(|compaction| Item::Compaction(Compaction { tokens_after: size(), ..compaction })),
        );
        match record.clone() {
            Record::Open { messages, .. } => {
                open.push(opened);
                opened += 1;
                items.extend(messages.into_iter().map(Item::Message));
            }
            Record::Close { .. } => drop(open.pop()),
            Record::Message { message, .. }
            | Record::Instructions { message, .. }
            | Record::Branch { message, .. }
            | Record::Challenge { message }
            | Record::JobEnded { message }
            | Record::Check { failure: Some(message), .. }
            | Record::Commit { failure: Some(message), .. } => items.push(Item::Message(message)),
            Record::Reply { reply, .. } => items.push(Item::Reply { reply, continues: false }),
            Record::Attached { calls } => {
                items.push(Item::Reply { reply: Reply { calls, ..Reply::default() }, continues: false })
            }
            Record::Result { result, .. } => {
                let call_id =
                    state.frame()?.conversation.unanswered().first().map(|call| call.id.clone()).unwrap_or_default();
                items.push(Item::Result {
                    call_id,
                    text: result.text,
                    failed: result.info.failed,
                    info: Some(result.info),
                });
            }
            Record::Summary { edit: Some(Edit::Summarize { .. }), .. } => {
                let subagent = !matches!(state.frame()?.purpose, Purpose::Chat { .. });
                summarized = Some(Compaction {
                    trigger: Some("auto".into()),
                    subagent,
                    tokens_before: size(),
                    ..Compaction::default()
                });
            }
            _ => {}
        }
        items.into_iter().for_each(|item| sink(open.last().copied().unwrap_or_default(), item));
    }
    summarized.into_iter().for_each(|compaction| sink(0, Item::Compaction(compaction)));
    Ok(())
}
