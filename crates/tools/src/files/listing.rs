//! The answer of a search, in the order of paths whatever the order of the walk, and within its
//! room.

use std::{collections::BTreeMap, path::PathBuf};

use coppice_context::{Kind, tokens};

use crate::{Output, ToolContext};

/// How much of a listing is kept for `recall`. The rest is only counted.
pub const KEPT_BYTES: usize = 1 << 20;

/// What one file adds to a listing, and how many things that counts as.
pub type Finding = (String, usize);

#[derive(Default)]
pub struct Listing {
    /// By path, with its slashes as zeros: that is the order of paths, and much faster to compare.
    first: BTreeMap<Vec<u8>, String>,
    bytes: usize,
    count: usize,
}

impl Listing {
    pub fn add(&mut self, path: PathBuf, (text, count): Finding) {
        self.count += count;
        self.bytes += text.len();
        let mut key = path.into_os_string().into_encoded_bytes();
        key.iter_mut()
            .filter(|byte| **byte == b'/')
            .for_each(|byte| *byte = 0);
        self.first.insert(key, text);
        while let Some(last) = self
            .first
            .last_entry()
            .filter(|last| self.bytes - last.get().len() > KEPT_BYTES)
        {
            self.bytes -= last.remove().len();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn output(self, context: &ToolContext, things: &str) -> Output {
        let all: String = self.first.into_values().collect();
        if tokens::fits(&all, context.budget.otherwise) {
            return Output::new(Kind::Search, all);
        }
        let shown = tokens::leading(all.lines(), context.budget.otherwise.saturating_sub(60));
        let count = self.count;
        let id = context.budget.id;
        let head = all.split_inclusive('\n').take(shown).collect::<String>();
        let text = format!(
            "{head}[cut: {count} {things} in all; narrow the search, or recall {id} from offset {}]",
            shown + 1
        );
        Output {
            full: Some(all),
            ..Output::new(Kind::Search, text)
        }
    }
}
