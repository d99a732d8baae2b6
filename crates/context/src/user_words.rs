//! The user's messages outlast every summary, within a share of the window.

use crate::{Conversation, Edit, Message, Policy, ResultId, Role, cut, step::Entry, tokens};

/// A message is never shortened below this many tokens.
const SHORTEST: usize = 200;

/// How messages of these sizes come to fit in some room.
struct Fit {
    /// The size to which longer ones are shortened.
    longest: usize,
    /// How many of the oldest, after the first, are left out even so.
    left_out: usize,
}

impl Fit {
    /// Each is a size, and whether that message can be shortened.
    fn of(sizes: &[(usize, bool)], room: usize) -> Self {
        let size = |&(size, can): &(usize, bool), longest: usize| {
            if can { size.min(longest) } else { size }
        };
        let total = |longest| sizes.iter().map(|it| size(it, longest)).sum::<usize>();
        let mut longest = room.max(SHORTEST);
        while longest > SHORTEST && total(longest) > room {
            longest = (longest * 3 / 4).max(SHORTEST);
        }
        let mut excess = total(longest).saturating_sub(room);
        let left_out = sizes.iter().skip(1).take_while(|it| {
            let is_needed = excess > 0;
            excess = excess.saturating_sub(size(it, longest));
            is_needed
        });
        Self {
            longest,
            left_out: left_out.count(),
        }
    }
}

impl Policy {
    /// The tokens that the user's earlier messages may take up.
    pub fn user_room(&self) -> usize {
        self.window / 8
    }

    /// Shapes a message as it enters. One over a quarter of the window is cut. If `kept` is set in
    /// the result, the caller must keep the whole text under `id`.
    pub fn admit_message(&self, mut message: Message, id: ResultId) -> Message {
        // In bytes, so that nobody waits for the tokenizer.
        if message.text.len() > (4 * SHORTEST).min(self.window / 4) {
            message.kept.get_or_insert(id);
        }
        if let Some(id) = message
            .kept
            .filter(|_| !tokens::fits(&message.text, self.window / 4))
        {
            message.text = cut(&message.text, self.window / 5, id).into_owned();
        }
        message
    }

    /// Returns as much of `messages` as another conversation has room for, in order.
    pub fn fit_messages(&self, messages: &[Message]) -> Vec<String> {
        if messages.iter().map(|it| it.text.len()).sum::<usize>() <= self.user_room() {
            return messages.iter().map(|it| it.text.clone()).collect();
        }
        let size = |message: &Message| (tokens::count(&message.text), message.kept.is_some());
        let fit = Fit::of(&Vec::from_iter(messages.iter().map(size)), self.user_room());
        let shown = |message: &Message| match message.kept {
            Some(id) => cut(&message.text, fit.longest, id).into_owned(),
            None => message.text.clone(),
        };
        let later = messages.iter().skip(1 + fit.left_out);
        messages.iter().take(1).chain(later).map(shown).collect()
    }

    fn fit_of<'a>(&self, conversation: &'a Conversation) -> (Vec<(usize, &'a Message)>, Fit) {
        let earlier = conversation
            .shown()
            .filter_map(|(number, entry)| match entry {
                Entry::Message(said) if number != conversation.latest_message => {
                    Some((number, &said.message))
                }
                _ => None,
            });
        let earlier: Vec<_> = earlier
            .filter(|(_, it)| it.role == Role::User && !it.pinned)
            .collect();
        let size = |(number, it): &(usize, &Message)| {
            (conversation.tokens_of(&[*number]), it.kept.is_some())
        };
        let fit = Fit::of(&Vec::from_iter(earlier.iter().map(size)), self.user_room());
        (earlier, fit)
    }

    /// The entry numbers of the user's messages that have no room even when shortened, so that a
    /// summary may replace them.
    pub(crate) fn surplus_messages(&self, conversation: &Conversation) -> Vec<usize> {
        let (earlier, fit) = self.fit_of(conversation);
        let surplus = earlier.iter().skip(1).take(fit.left_out);
        surplus.map(|(number, _)| *number).collect()
    }

    /// Shortens the first message that takes more than its part of the room.
    pub(crate) fn shorten_message(&self, conversation: &Conversation) -> Option<Edit> {
        let (earlier, fit) = self.fit_of(conversation);
        earlier.into_iter().find_map(|(entry, message)| {
            let id = message
                .kept
                .filter(|_| conversation.tokens_of(&[entry]) > fit.longest * 5 / 4)?;
            let text = cut(&message.text, fit.longest, id).into_owned();
            (text.len() < message.text.len()).then_some(Edit::ShortenMessage { entry, text })
        })
    }
}
