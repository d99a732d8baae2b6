//! Which steps' calls are of no more use. A call is kept for the exact lines that only it holds, as
//! an edit holds the file's new text.

use rustc_hash::FxHashMap;

use crate::{
    Conversation, Policy,
    exact::{self, Hashes},
    pressure::Spared,
    step::Step,
    tombstone,
};

// Lifetimes in steps, for a call of 1,000 tokens in an empty window.
/// With lines of its own, from when its file was last worked on.
const WITH_LINES: f64 = 200.0;
const WITHOUT_LINES: f64 = 5.0;
/// Fewer are only a path or a pattern.
const LEAST_LINES: usize = 3;
/// How much of those lifetimes a full window takes away.
const WHEN_FULL: f64 = 0.8;

impl Policy {
    /// The steps that can be collapsed without need, with their entry numbers.
    pub(crate) fn old_steps<'a>(&self, conversation: &'a Conversation) -> Vec<(usize, &'a Step)> {
        let held = self.held_steps(conversation, Spared::Live);
        let fill = conversation.tokens() as f64 / self.budget(conversation) as f64;
        let mut last_used: FxHashMap<&str, usize> = FxHashMap::default();
        // The lines of all the later things that stay.
        let mut later = Hashes::default();
        let mut old = Vec::new();
        for (entry, step) in conversation.shown_steps().rev() {
            let paths = step.results.iter().flat_map(|it| &it.result.info.paths);
            let used = paths.map(|path| {
                *last_used
                    .entry(exact::file_name(path))
                    .or_insert(step.number)
            });
            let used = used.max().unwrap_or(step.number);
            let arguments = exact::argument_text(&step.reply);
            let lines: Hashes = exact::lines(&arguments).map(exact::mark).collect();
            let own = lines.difference(&later).count();
            let (lifetime, since) = if own >= LEAST_LINES {
                let share = own as f64 / lines.len() as f64;
                (WITH_LINES * share * share, used)
            } else {
                (WITHOUT_LINES, step.number)
            };
            let by_size = (1_000.0 / step.call_tokens().max(1) as f64).sqrt().sqrt();
            let idle = (conversation.replies() - since) as f64;
            let is_held = held.contains(&step.number);
            if !is_held
                && idle >= lifetime * by_size * (1.0 - WHEN_FULL * fill)
                && !step.shown_results().is_empty()
                && tombstone::collapse_gain(step) > 0
            {
                old.push((entry, step));
                continue;
            }
            later.extend(lines);
            for stored in step.shown_results().iter().filter(|_| is_held) {
                later.extend(stored.marks());
            }
        }
        old
    }
}
