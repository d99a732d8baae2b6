//! The requests of a report, and the life of each result in them.

use std::collections::{BTreeMap, HashMap};

use coppice_context::{
    Breakdown, Call, Conversation, Edit, Liveness, Message, Policy, Reply, ResultId, Rule, Shown,
    ToolResult, whole_size,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::texts::{Speaker, Texts, legible};
use crate::{analysis::play::Prefix, lines};

#[derive(Serialize)]
pub struct Timeline {
    window: usize,
    conversations: Vec<Thread>,
    requests: Vec<Request>,
    results: BTreeMap<u32, Life>,
    /// Each distinct reason why a result is whole or has left, once.
    reasons: Vec<String>,
    #[serde(skip)]
    pub texts: Texts,
    #[serde(skip)]
    numbers: HashMap<String, usize>,
    #[serde(skip)]
    current: usize,
    #[serde(skip)]
    input_tokens: usize,
}

/// One conversation.
#[derive(Default, Serialize)]
struct Thread {
    title: String,
    #[serde(skip)]
    prefix: Prefix,
    /// The size of all that it was given, had nothing been edited.
    #[serde(skip)]
    unpruned: usize,
    /// The results that its last request showed whole, and why.
    #[serde(skip)]
    whole: FxHashMap<ResultId, Liveness>,
    /// What has been edited since its last request.
    #[serde(skip)]
    edits: Vec<Edit>,
}

#[derive(Serialize)]
struct Request {
    number: usize,
    conversation: usize,
    parts: Breakdown,
    unpruned: usize,
    /// The request is this many messages of its conversation's last one, and then `append`.
    keep: usize,
    /// Each message's text, and its id if it is a result.
    append: Vec<(usize, Option<u32>)>,
    reply: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pruned: Vec<u32>,
    /// The other edits before it, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    edits: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_summarized: bool,
}

/// What became of a result. Requests are named by their place, and reasons by theirs.
#[derive(Default, Serialize)]
struct Life {
    label: String,
    text: usize,
    /// What the model was given of it at first, if anything.
    sent: Option<usize>,
    /// Each request from which it was whole for a new reason, and that reason.
    kept: Vec<(usize, usize)>,
    /// The first request that no longer showed it, and why.
    left: Option<(usize, usize)>,
}

impl Timeline {
    pub fn new(texts: Texts) -> Self {
        Self {
            window: 0,
            conversations: Vec::new(),
            requests: Vec::new(),
            results: BTreeMap::new(),
            reasons: Vec::new(),
            texts,
            numbers: HashMap::new(),
            current: 0,
            input_tokens: 0,
        }
    }

    /// What follows belongs to this conversation.
    pub fn enter(&mut self, id: &str, title: impl Fn() -> String) {
        self.current = self.number_of(id).unwrap_or_else(|| {
            self.numbers.insert(id.into(), self.conversations.len());
            self.conversations.push(Thread {
                title: legible(&title()),
                ..Thread::default()
            });
            self.conversations.len() - 1
        });
    }

    pub fn number_of(&self, conversation: &str) -> Option<usize> {
        self.numbers.get(conversation).copied()
    }

    fn thread(&mut self) -> &mut Thread {
        &mut self.conversations[self.current]
    }

    pub fn count(&mut self, tokens: usize) {
        self.thread().unpruned += tokens;
    }

    pub fn count_calls(&mut self, calls: &[Call]) {
        self.count(whole_size::of_reply(&Reply {
            calls: calls.into(),
            ..Reply::default()
        }));
    }

    pub fn message(&mut self, message: &Message) {
        self.count(whole_size::of_message(message));
    }

    pub fn reply(&mut self, reply: &Reply) {
        self.count(whole_size::of_reply(reply));
        let text = self.texts.number_of_reply(&reply.text, &reply.calls);
        if let Some(request) = self.requests.last_mut() {
            request.reply = Some(text);
        }
    }

    pub fn result(&mut self, result: &ToolResult) {
        self.count(whole_size::of_result(result));
        self.output(result.id, &result.info.label, &result.text);
        self.sent(result.id, &result.text);
    }

    /// Notes the text that an id stands for.
    pub fn output(&mut self, id: ResultId, label: &str, text: &str) {
        let life = self.results.entry(id.0).or_default();
        life.label = legible(label);
        life.text = self.texts.number(Speaker::Result, text);
    }

    /// Notes what the model was given of that text.
    pub fn sent(&mut self, id: ResultId, text: &str) {
        self.life(id).sent = Some(self.texts.number(Speaker::Result, text));
    }

    /// The tokens of all requests, by Coppice's own count.
    pub fn input_tokens(&self) -> usize {
        self.input_tokens
    }

    pub fn edit(&mut self, edit: &Edit) {
        self.thread().edits.push(edit.clone());
    }

    pub fn request(&mut self, number: usize, policy: &Policy, conversation: &Conversation) {
        let edits = std::mem::take(&mut self.thread().edits);
        self.follow_results(policy, conversation, &edits);
        let view = conversation.view();
        let keep = self.thread().prefix.advance(&view);
        let mut ids = conversation.result_ids();
        let mut append = Vec::new();
        for (at, shown) in view.iter().enumerate() {
            let is_result = matches!(shown, Shown::Result { .. });
            let id = is_result.then(|| ids.next()).flatten();
            if at >= keep {
                append.push((self.text_of(shown, id), id.map(|id| id.0)));
            }
        }
        let others = edits.iter().filter(|it| !matches!(it, Edit::Prune { .. }));
        let request = Request {
            number,
            conversation: self.current,
            parts: conversation.breakdown(),
            unpruned: self.thread().unpruned,
            keep,
            append,
            reply: None,
            pruned: pruned(&edits).map(|(id, _)| id.0).collect(),
            edits: others.filter_map(lines::edit).collect(),
            is_summarized: edits.iter().any(|it| matches!(it, Edit::Summarize { .. })),
        };
        self.window = policy.window;
        self.input_tokens += conversation.tokens();
        self.requests.push(request);
    }

    fn follow_results(&mut self, policy: &Policy, conversation: &Conversation, edits: &[Edit]) {
        let mut before = std::mem::take(&mut self.thread().whole);
        let mut whole = FxHashMap::with_capacity_and_hasher(before.len() + 1, FxBuildHasher);
        for kept in policy.kept_results(conversation) {
            if before.remove(&kept.id) != Some(kept.why) {
                let standing = self.standing(&kept.why.to_string());
                self.life(kept.id).kept.push(standing);
            }
            whole.insert(kept.id, kept.why);
        }
        self.thread().whole = whole;
        for (id, rule) in pruned(edits) {
            before.remove(&id);
            self.life(id).left = Some(self.standing(why_pruned(rule)));
        }
        let causes = Vec::from_iter(edits.iter().filter_map(why_removed));
        for id in before.into_keys() {
            self.life(id).left = Some(self.standing(causes.first().unwrap_or(&"removed")));
        }
    }

    fn life(&mut self, id: ResultId) -> &mut Life {
        self.results.entry(id.0).or_default()
    }

    /// The next request, and a reason.
    fn standing(&mut self, reason: &str) -> (usize, usize) {
        let known = self.reasons.iter().position(|known| known == reason);
        let place = known.unwrap_or_else(|| {
            self.reasons.push(reason.into());
            self.reasons.len() - 1
        });
        (self.requests.len(), place)
    }

    fn text_of(&mut self, shown: &Shown, id: Option<ResultId>) -> usize {
        match *shown {
            Shown::System(text) => self.texts.number(Speaker::System, text),
            Shown::User(text) => self.texts.number(Speaker::User, text),
            Shown::Assistant { text, calls, .. } => self.texts.number_of_reply(text, calls),
            Shown::Result { text, .. } => {
                // Without its heading, it is mostly a text that is in the page already.
                let body = id.and_then(|id| text.strip_prefix(&format!("[{id}]\n")));
                self.texts.number(Speaker::Result, body.unwrap_or(text))
            }
        }
    }
}

fn pruned(edits: &[Edit]) -> impl Iterator<Item = (ResultId, Rule)> {
    let results = edits.iter().flat_map(|edit| match edit {
        Edit::Prune { results, .. } => results.as_slice(),
        _ => &[],
    });
    results.map(|it| (it.id, it.rule))
}

fn why_pruned(rule: Rule) -> &'static str {
    match rule {
        Rule::Stale => "stale: nothing had used it for a while",
        Rule::Superseded => "superseded by a later result",
        Rule::Pressure => "the window was full",
        Rule::Requested => "the user asked",
    }
}

fn why_removed(edit: &Edit) -> Option<&'static str> {
    match edit {
        Edit::Collapse { .. } => Some("its step was collapsed"),
        Edit::Summarize { .. } => Some("its step was summarized"),
        Edit::Rewind { .. } => Some("the user went back to an earlier message"),
        _ => None,
    }
}
