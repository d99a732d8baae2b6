//! A recorded conversation in whole steps, as a policy needs it.

use std::collections::HashMap;

use coppice_context::{Edit, Message, Reply, ResultId, ResultInfo};

use super::{Item, kinds};

/// One entry of a conversation.
pub enum Entry {
    /// Text for the model.
    Message(Message),
    /// A reply, and for each of its calls what came back.
    Step(Reply, Vec<RecordedResult>),
    /// An edit to make whatever the policy.
    Edit(Edit),
    /// This many seconds passed between the last reply and the request for the next.
    Pause(u64),
}

/// What came back for a call.
pub struct RecordedResult {
    /// Its id, if the log gives one.
    pub id: Option<ResultId>,
    /// What it is.
    pub info: ResultInfo,
    /// What it says.
    pub text: String,
}

/// A conversation, put together from its [`Item`]s.
#[derive(Default)]
pub struct History {
    /// What each request carries besides its messages.
    pub preamble: String,
    /// The entries of the conversation, in order.
    pub entries: Vec<Entry>,
    /// The entry and the place of each call that has no result yet.
    waiting: HashMap<String, (usize, usize)>,
    /// The times of the record in hand, of the last reply, and of the last thing for the model.
    now: Option<i64>,
    replied: Option<i64>,
    asked: Option<i64>,
}

impl History {
    /// Takes out the first `count` entries, so that a long history need not be held whole. Their
    /// calls get no result after this.
    pub fn take_first(&mut self, count: usize) -> Vec<Entry> {
        self.waiting.retain(|_, (at, _)| *at >= count);
        self.waiting.values_mut().for_each(|(at, _)| *at -= count);
        self.entries.drain(..count).collect()
    }

    /// A call that never got a result keeps a stand-in, and a result without a call is dropped.
    pub fn add(&mut self, item: Item) {
        if matches!(item, Item::Message(_) | Item::Result { .. }) {
            self.asked = self.now;
        }
        match item {
            Item::Time(time) => self.now = Some(time),
            Item::Message(message) => self.entries.push(Entry::Message(message)),
            Item::Reply { reply, continues } => {
                if !continues || !matches!(self.entries.last(), Some(Entry::Step(..))) {
                    let times = self.replied.zip(self.asked);
                    let pause = times.and_then(|(from, to)| u64::try_from(to - from).ok());
                    self.entries.extend(pause.map(Entry::Pause));
                    self.entries.push(Entry::Step(Reply::default(), Vec::new()));
                }
                self.replied = self.now;
                let at = self.entries.len() - 1;
                let Entry::Step(whole, results) = &mut self.entries[at] else {
                    return;
                };
                whole.reasoning = reply.reasoning;
                whole.text.extend([
                    if whole.text.is_empty() || reply.text.is_empty() {
                        ""
                    } else {
                        "\n"
                    },
                    &reply.text,
                ]);
                for call in reply.calls {
                    self.waiting.insert(call.id.clone(), (at, results.len()));
                    let info = ResultInfo {
                        label: call.name.clone(),
                        ..ResultInfo::default()
                    };
                    results.push(RecordedResult {
                        id: None,
                        info,
                        text: "[no result was recorded]".into(),
                    });
                    whole.calls.push(call);
                }
            }
            Item::Result {
                call_id,
                text,
                failed,
                info,
                id,
            } => {
                let Some((at, place)) = self.waiting.remove(&call_id) else {
                    return;
                };
                if let Entry::Step(reply, results) = &mut self.entries[at] {
                    let info =
                        info.unwrap_or_else(|| kinds::info(&reply.calls[place], &text, failed));
                    results[place] = RecordedResult { id, info, text };
                }
            }
            Item::Preamble(preamble) => self.preamble = preamble,
            Item::Edit(edit) => self.entries.push(Entry::Edit(edit)),
            Item::Thread { .. } | Item::Compaction(_) | Item::Skipped { .. } => {}
        }
    }
}
