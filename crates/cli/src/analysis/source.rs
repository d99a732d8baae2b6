//! A transcript file or one of our runs, read as the same items.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use coppice_context::{Edit, Reply};
use coppice_journal::{
    RunFolder,
    transcript::{self, Compaction, Entry, History, Item},
};
use coppice_runtime::{
    ConversationState, StoredRun, Visit,
    record::{Effect, Record, ResultRecord},
};

use crate::{app::App, exit::refuse, terminal};

/// How many entries of a transcript are played at a time. As many again are held back, since a
/// result may be recorded well after its call.
const STRETCH: usize = 1_000;

pub enum Source {
    File(PathBuf),
    Run(RunFolder),
}

impl Source {
    pub fn find(app: &App, name: &str) -> anyhow::Result<Self> {
        match app.locate(Path::new(name)) {
            path if path.ends_with("app.jsonl") && RunFolder::exists(&path.with_file_name("")) => {
                Ok(Self::Run(RunFolder::open(&path.with_file_name("."))?))
            }
            path if path.is_file() => Ok(Self::File(path)),
            path if path.is_dir() => Ok(Self::Run(RunFolder::open(&path)?)),
            path if path.extension().is_some() || name.contains('/') => {
                refuse(format!("there is no file {name}"))
            }
            _ => Ok(Self::Run(app.agent.runs().find(name)?)),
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

    /// Hands over each conversation of a run in turn. Of a transcript it is the main one, or the
    /// subagent's if only that has replies, and it comes in stretches as it is read.
    pub fn play(&self, mut sink: impl FnMut(&Stretch) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let is_transcript = matches!(self, Self::File(_));
        let mut histories: Vec<History> = Vec::new();
        // The conversation whose first stretch has been handed over.
        let mut begun = None;
        let mut outcome = Ok(());
        self.read(&mut |number, item| {
            if let Item::Skipped { line, why } = &item {
                let file = self.path().display();
                terminal::warn(&format!("{file}: line {line} was skipped: {why}"));
            }
            if outcome.is_err() || begun.is_some_and(|it| it != number) {
                return;
            }
            histories.resize_with(histories.len().max(number + 1), History::default);
            histories[number].add(item);
            if is_transcript
                && histories[number].entries.len() >= 2 * STRETCH
                && (begun.is_some() || histories.iter().position(has_reply) == Some(number))
            {
                let is_first = begun.replace(number).is_none();
                outcome = sink(&Stretch::take(&mut histories[number], STRETCH, is_first));
            }
        })?;
        outcome?;
        if is_transcript {
            let Some(number) = begun.or(histories.iter().position(has_reply)) else {
                let file = self.path().display();
                return refuse(format!("{file} holds no reply of a model"));
            };
            histories = vec![histories.swap_remove(number)];
        }
        for history in histories.iter_mut().filter(|it| !it.entries.is_empty()) {
            let rest = history.entries.len();
            sink(&Stretch::take(history, rest, begun.is_none()))?;
        }
        Ok(())
    }
}

/// Some consecutive entries of a conversation.
pub struct Stretch {
    /// The conversation's preamble, if these are its first.
    pub opens: Option<String>,
    pub entries: Vec<Entry>,
}

impl Stretch {
    fn take(history: &mut History, count: usize, is_first: bool) -> Self {
        Self {
            opens: is_first.then(|| history.preamble.clone()),
            entries: history.take_first(count),
        }
    }
}

fn has_reply(history: &History) -> bool {
    let mut entries = history.entries.iter();
    entries.any(|entry| matches!(entry, Entry::Step(..)))
}

fn read_run(folder: &RunFolder, sink: &mut dyn FnMut(usize, Item)) -> anyhow::Result<()> {
    let mut numbers = BTreeMap::new();
    // A summary's size after it is known at its conversation's next record.
    let mut summarized: Option<(usize, Compaction)> = None;
    StoredRun::open(folder)?.walk(|Visit { record, state, .. }| {
        let count = numbers.len();
        let number = *numbers.entry(state.id.clone()).or_insert(count);
        let size = || Some(state.conversation().tokens() as u64);
        if let Some((owner, compaction)) = summarized.take() {
            let tokens_after = size().filter(|_| owner == number);
            sink(
                owner,
                Item::Compaction(Compaction {
                    tokens_after,
                    ..compaction
                }),
            );
        }
        if let Record::Summary { edit: Some(_), .. } = record {
            let subagent = !state.purpose.is_chat();
            let compaction = Compaction {
                trigger: Some("auto".into()),
                subagent,
                tokens_before: size(),
                ..Compaction::default()
            };
            summarized = Some((number, compaction));
        }
        for item in items(record.clone(), state) {
            sink(number, item);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if let Some((number, compaction)) = summarized {
        sink(number, Item::Compaction(compaction));
    }
    Ok(())
}

/// What a record gives to the context policy, apart from that policy's own decisions.
fn items(record: Record, state: &ConversationState) -> Vec<Item> {
    match record {
        Record::Opened(opening) => {
            let preamble = Item::Preamble(ConversationState::preamble(&opening.tools));
            [preamble]
                .into_iter()
                .chain(opening.messages.into_iter().map(Item::Message))
                .collect()
        }
        _ if let Some(message) = record.message() => vec![Item::Message(message.clone())],
        Record::Edit {
            edit: edit @ (Edit::Calibrate { .. } | Edit::Pin { .. } | Edit::CacheExpired {}),
            ..
        } => vec![Item::Edit(edit)],
        Record::Reply { reply, .. } => vec![Item::Reply {
            reply,
            continues: false,
        }],
        Record::Attached { calls } => {
            vec![Item::Reply {
                reply: Reply {
                    calls,
                    ..Reply::default()
                },
                continues: false,
            }]
        }
        Record::Result(ResultRecord { result, effect, .. }) => {
            let call = state.conversation().unanswered().first();
            let mut items = vec![Item::Result {
                call_id: call.map(|call| call.id.clone()).unwrap_or_default(),
                text: result.text,
                failed: result.info.failed,
                info: Some(result.info),
                id: Some(result.id),
            }];
            if let Some(Effect::Pins(pins)) = effect {
                items.extend(
                    pins.into_iter()
                        .map(|(id, pinned)| Item::Edit(Edit::Pin { id, pinned })),
                );
            }
            items
        }
        _ => Vec::new(),
    }
}
