//! The one way to drive the policy, for live runs, replays and tests alike.

use crate::{
    Conversation, Decision, Edit, HistoryError, Message, Policy, Reply, Stuck, ToolResult,
};

/// Something that happens to a conversation. Whoever stores these can build it again without the
/// policy.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// Text for the model.
    Message(Message),
    /// The model's answer.
    Reply {
        /// What it said.
        reply: Reply,
        /// The server's count of the request that led to it.
        reported: Option<usize>,
    },
    /// The answer to the first open call, as [`ContextManager::admit`] shaped it.
    Result(ToolResult),
    /// A decision that is carried out.
    Edit(Edit),
}

/// Takes messages and results, and says what to send.
#[derive(Clone, Debug)]
pub struct ContextManager {
    policy: Policy,
    conversation: Conversation,
}

impl ContextManager {
    /// `preamble` is whatever else each request carries, such as tool schemas. It is only measured.
    pub fn new(policy: Policy, preamble: impl Into<String>) -> Self {
        Self {
            policy,
            conversation: Conversation::new(preamble),
        }
    }

    /// The settings that decisions follow.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Changes the settings from the next decision on.
    pub fn set_policy(&mut self, policy: Policy) {
        self.policy = policy;
    }

    /// The history. Its [view](Conversation::view) is what to send.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// Shapes a result before it is added: cut if it is oversized, with pointers where it repeats
    /// the context.
    pub fn admit(&self, result: ToolResult) -> ToolResult {
        self.policy.admit(&self.conversation, result)
    }

    /// Adds to the history. This decides nothing.
    pub fn add(&mut self, input: Input) -> Result<(), HistoryError> {
        match input {
            Input::Message(message) => self.conversation.push_message(message),
            Input::Reply { reply, reported } => self.conversation.push_reply(reply, reported),
            Input::Result(result) => self.conversation.push_result(result),
            Input::Edit(edit) => self.conversation.apply(edit),
        }
    }

    /// Takes the last reply out of what the model sees, if it made no call and nothing has followed
    /// it.
    pub fn withdraw_reply(&mut self) {
        self.conversation.withdraw_reply();
    }

    /// Replaces the preamble and the first message, as when the model is given other tools.
    pub fn replace_instructions(
        &mut self,
        preamble: String,
        system: Message,
    ) -> Result<(), HistoryError> {
        self.conversation.replace_instructions(preamble, system)
    }

    /// What has to happen before the next request. The same history and policy always give the same
    /// answer.
    pub fn decide(&self) -> Decision {
        self.policy.next(&self.conversation)
    }

    /// Carries out decisions until the request is ready, or returns why it cannot be made to fit.
    ///
    /// `summarize` gives the edit that replaces some entries, and `observe` sees each edit before
    /// it is made. A caller that must wait between decisions, as for a model, uses [`Self::decide`]
    /// instead.
    pub fn prepare(
        &mut self,
        mut summarize: impl FnMut(&Policy, Vec<usize>) -> Edit,
        mut observe: impl FnMut(&Conversation, &Edit),
    ) -> Result<Option<Stuck>, HistoryError> {
        loop {
            let edit = match self.decide() {
                Decision::Ready => return Ok(None),
                Decision::Stuck(stuck) => return Ok(Some(stuck)),
                Decision::Edit(edit) => edit,
                Decision::Summarize(entries) => summarize(&self.policy, entries),
            };
            observe(&self.conversation, &edit);
            self.add(Input::Edit(edit))?;
        }
    }
}
