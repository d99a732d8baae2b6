//! Measures what pruning costs: calls that quote text which the request no longer shows.

use crate::{
    Conversation, Reply, Shown,
    exact::{self, Hashes, mark},
};

/// Everything that the results of one conversation have shown.
#[derive(Default)]
pub struct Quotes(Hashes);

impl Quotes {
    /// Takes note of a result.
    pub fn saw(&mut self, text: &str) {
        self.0.extend(exact::marks(text));
    }

    /// Whether `reply` uses a name, or two lines, from a result that `request` no longer shows
    /// anywhere.
    pub fn are_lost(&self, request: &Conversation, reply: &Reply) -> bool {
        let quoted = exact::argument_text(reply);
        let view = request.view();
        let is_lost = |quote: &&str| {
            let escaped = serde_json::to_string(quote).unwrap_or_default();
            let shows = |message: &Shown| {
                let calls = if let Shown::Assistant { calls, .. } = message {
                    *calls
                } else {
                    &[]
                };
                message.text().contains(quote)
                    || calls
                        .iter()
                        .any(|call| call.arguments.contains(&escaped[1..escaped.len() - 1]))
            };
            self.0.contains(&mark(quote)) && !view.iter().rev().any(shows)
        };
        exact::names(&quoted).any(|name| is_lost(&name))
            || exact::lines(&quoted).filter(is_lost).nth(1).is_some()
    }
}
