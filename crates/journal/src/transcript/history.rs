//! A recorded conversation in whole turns, as a policy needs it.

use std::collections::HashMap;

use coppice_context::{Message, Reply, ResultInfo};

use super::{Item, kinds};

pub enum Entry {
    Message(Message),
    /// A reply, and for each of its calls what came back.
    Turn(Reply, Vec<(ResultInfo, String)>),
}

#[derive(Default)]
pub struct History {
    pub entries: Vec<Entry>,
    /// The entry and the place of each call that has no result yet.
    waiting: HashMap<String, (usize, usize)>,
}

impl History {
    /// A call that never got a result keeps a stand-in, and a result without a call is dropped.
    pub fn add(&mut self, item: Item) {
        match item {
            Item::Message(message) => self.entries.push(Entry::Message(message)),
            Item::Reply { reply, continues } => {
                if !continues || !matches!(self.entries.last(), Some(Entry::Turn(..))) {
                    self.entries.push(Entry::Turn(Reply::default(), Vec::new()));
                }
                let at = self.entries.len() - 1;
                let Entry::Turn(whole, results) = &mut self.entries[at] else { return };
                whole
                    .text
                    .extend([if whole.text.is_empty() || reply.text.is_empty() { "" } else { "\n" }, &reply.text]);
                for call in reply.calls {
                    self.waiting.insert(call.id.clone(), (at, results.len()));
                    results.push((
                        ResultInfo { label: call.name.clone(), ..ResultInfo::default() },
                        "[no result was recorded]".into(),
                    ));
                    whole.calls.push(call);
                }
            }
            Item::Result { call_id, text, failed, info } => {
                let Some((at, place)) = self.waiting.remove(&call_id) else { return };
                if let Entry::Turn(reply, results) = &mut self.entries[at] {
                    results[place] = (info.unwrap_or_else(|| kinds::info(&reply.calls[place], &text, failed)), text);
                }
            }
            Item::Thread { .. } | Item::Compaction(_) | Item::Skipped { .. } => {}
        }
    }
}
