//! The entries of a conversation. Sizes and indexes are worked out on first use, so folding a log
//! counts nothing.

use std::cell::{Cell, OnceCell};

use crate::{
    Lines, Message, Reply, ResultId, ToolResult,
    exact::{self, Hashes},
    liveness::Scan,
    repeats::LineIndex,
    tokens,
};

pub(crate) const TOKENS_PER_MESSAGE: usize = 4;
const TOKENS_PER_CALL: usize = 10;
/// Providers scale pictures down to about this size.
const TOKENS_PER_IMAGE: usize = 1_600;

// Nearly every entry is a step, so a box would save nothing.
#[allow(clippy::large_enum_variant)]
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Message(StoredMessage),
    Step(Step),
}

#[derive(Clone, Debug)]
pub(crate) struct StoredMessage {
    pub message: Message,
    pub is_summary: bool,
    pub tokens: OnceCell<usize>,
    names: OnceCell<Vec<u64>>,
}

/// One reply of the model, with the results of its calls.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// Counts the replies of the conversation, from 1. Ages are measured in these.
    pub number: usize,
    pub reply: Reply,
    pub results: Vec<StoredResult>,
    /// Once set, this stands for the calls and the results.
    pub record: Option<String>,
    pub cited: Vec<ResultId>,
    /// Lines and names that the model had not used before, so it took them from a result.
    pub quotes: Vec<u64>,
    pub own_tokens: OnceCell<(usize, usize)>,
    pub own_names: OnceCell<Vec<u64>>,
}

#[derive(Clone, Debug)]
pub(crate) struct StoredResult {
    pub result: ToolResult,
    pub step: usize,
    pub shown: String,
    pub pruned: bool,
    /// The model had to ask for this again after it was pruned.
    pub fetched_again: bool,
    pub scan: Cell<Scan>,
    tokens: OnceCell<usize>,
    marks: OnceCell<Hashes>,
    tombstone_names: OnceCell<Vec<u64>>,
    lines: OnceCell<LineIndex>,
}

pub(crate) fn call_tokens(reply: &Reply) -> usize {
    let calls = reply.calls.iter();
    calls
        .map(|call| TOKENS_PER_CALL + tokens::count(&call.arguments))
        .sum()
}

/// What a result costs apart from its text.
pub(crate) fn result_overhead(result: &ToolResult) -> usize {
    TOKENS_PER_MESSAGE + result.image.as_ref().map_or(0, |_| TOKENS_PER_IMAGE)
}

impl Entry {
    pub fn tokens(&self) -> usize {
        match self {
            Self::Message(said) => {
                TOKENS_PER_MESSAGE
                    + said
                        .tokens
                        .get_or_init(|| tokens::count(&said.message.text))
            }
            Self::Step(step) => step.text_tokens() + step.call_tokens() + step.result_tokens(),
        }
    }

    pub fn most_tokens(&self) -> usize {
        let Step {
            reply,
            results,
            record,
            ..
        } = match self {
            Self::Message(said) if said.is_summary => return self.tokens(),
            Self::Message(said) => return TOKENS_PER_MESSAGE + said.message.text.len(),
            Self::Step(step) => step,
        };
        let calls = reply
            .calls
            .iter()
            .map(|call| TOKENS_PER_CALL + call.arguments.len());
        let results = results
            .iter()
            .map(|stored| result_overhead(&stored.result) + stored.shown.len());
        let said =
            2 * TOKENS_PER_MESSAGE + reply.text.len() + record.as_ref().map_or(0, String::len);
        said + reply
            .reasoning
            .as_ref()
            .map_or(0, |reasoning| reasoning.tokens)
            + calls.chain(results).sum::<usize>()
    }

    pub fn as_step(&self) -> Option<&Step> {
        match self {
            Self::Message(_) => None,
            Self::Step(step) => Some(step),
        }
    }
}

impl StoredMessage {
    pub fn new(message: Message) -> Self {
        Self {
            message,
            is_summary: false,
            tokens: OnceCell::new(),
            names: OnceCell::new(),
        }
    }

    /// A summary's size is given, and not counted.
    pub fn summary(message: Message, tokens: usize) -> Self {
        Self {
            is_summary: true,
            tokens: tokens.into(),
            ..Self::new(message)
        }
    }

    pub fn set_text(&mut self, text: String) {
        self.message.text = text;
        self.tokens.take();
        self.names.take();
    }

    pub fn names(&self) -> &[u64] {
        self.names
            .get_or_init(|| exact::name_marks(&self.message.text).collect())
    }
}

impl Step {
    /// The names in its text, its calls and its record.
    pub fn own_names(&self) -> &[u64] {
        self.own_names.get_or_init(|| {
            let arguments = self.reply.calls.iter().map(|call| &call.arguments);
            let texts = arguments.chain([&self.reply.text]).chain(&self.record);
            texts.flat_map(|text| exact::name_marks(text)).collect()
        })
    }

    /// How many messages it has in a request.
    pub fn messages(&self) -> usize {
        let has_reply = !self.reply.text.is_empty() || !self.reply.calls.is_empty();
        usize::from(has_reply) + self.shown_results().len() + usize::from(self.record.is_some())
    }

    fn own_tokens(&self) -> (usize, usize) {
        *self.own_tokens.get_or_init(|| {
            let record = self
                .record
                .as_deref()
                .map(|record| TOKENS_PER_MESSAGE + tokens::count(record));
            let is_shown = record.is_none() || !self.reply.text.is_empty();
            (
                usize::from(is_shown) * TOKENS_PER_MESSAGE + tokens::count(&self.reply.text),
                record.unwrap_or_else(|| call_tokens(&self.reply)),
            )
        })
    }

    pub fn text_tokens(&self) -> usize {
        self.own_tokens().0
            + self
                .reply
                .reasoning
                .as_ref()
                .map_or(0, |reasoning| reasoning.tokens)
    }

    /// The size of the calls, or of the record that stands for them.
    pub fn call_tokens(&self) -> usize {
        self.own_tokens().1
    }

    pub fn result_tokens(&self) -> usize {
        self.shown_results().iter().map(StoredResult::tokens).sum()
    }

    pub fn shown_results(&self) -> &[StoredResult] {
        if self.record.is_some() {
            &[]
        } else {
            &self.results
        }
    }
}

impl StoredResult {
    pub fn new(result: ToolResult, step: usize, fetched_again: bool) -> Self {
        let mut stored = Self {
            result,
            step,
            shown: String::new(),
            pruned: false,
            fetched_again,
            scan: Cell::new(Scan::at(step)),
            tokens: OnceCell::new(),
            marks: OnceCell::new(),
            tombstone_names: OnceCell::new(),
            lines: OnceCell::new(),
        };
        stored.render();
        stored
    }

    /// The steps after it have changed, so they are searched again.
    pub fn forget_references(&self) {
        self.scan.set(Scan::at(self.step));
    }

    pub fn id(&self) -> ResultId {
        self.result.id
    }

    fn render(&mut self) {
        let ToolResult {
            id, text, repeats, ..
        } = &self.result;
        self.shown = format!("[{id}]");
        if repeats.is_empty() {
            self.shown.extend(["\n", text]);
        } else {
            let mut repeats = repeats.iter().peekable();
            for (number, line) in text.split('\n').enumerate() {
                repeats.next_if(|repeat| repeat.lines.end <= number);
                match repeats.peek() {
                    Some(repeat) if repeat.lines.start == number => {
                        self.shown.extend(["\n", &repeat.pointer])
                    }
                    Some(repeat) if repeat.lines.contains(&number) => {}
                    _ => self.shown.extend(["\n", line]),
                }
            }
        }
        self.tokens.take();
        self.lines.take();
        self.tombstone_names.take();
    }

    /// Shows again the lines that pointed at a result that is gone. Says whether there were any.
    pub fn restore(&mut self, is_gone: impl Fn(ResultId) -> bool) -> bool {
        let before = self.result.repeats.len();
        self.result.repeats.retain(|repeat| !is_gone(repeat.source));
        let changed = self.result.repeats.len() < before;
        if changed {
            self.render();
        }
        changed
    }

    pub fn shorten(&mut self, text: String) {
        let mut result = ToolResult {
            id: self.id(),
            info: std::mem::take(&mut self.result.info),
            text,
            ..Default::default()
        };
        result.info.lines = Lines::Unknown;
        *self = Self::new(result, self.step, self.fetched_again);
    }

    pub fn drop_image(&mut self) {
        self.result.image = None;
        self.result.text +=
            "\n[its picture was removed to make room; fetch it again if you need it]";
        self.render();
    }

    pub fn prune(&mut self, tombstone: String) {
        let result = ToolResult {
            id: self.id(),
            info: std::mem::take(&mut self.result.info),
            ..Default::default()
        };
        *self = Self {
            shown: tombstone,
            pruned: true,
            ..Self::new(result, self.step, self.fetched_again)
        };
    }

    pub fn tokens(&self) -> usize {
        result_overhead(&self.result) + self.tokens.get_or_init(|| tokens::count(&self.shown))
    }

    pub fn marks(&self) -> &Hashes {
        self.marks.get_or_init(|| exact::marks(&self.result.text))
    }

    /// The names in its tombstone, if it has one.
    pub fn tombstone_names(&self) -> &[u64] {
        if !self.pruned {
            return &[];
        }
        self.tombstone_names
            .get_or_init(|| exact::name_marks(&self.shown).collect())
    }

    pub fn lines(&self) -> &LineIndex {
        self.lines.get_or_init(|| LineIndex::of(&self.result))
    }
}
