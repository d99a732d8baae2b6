//! One open conversation, and what the loop needs to know about it.

use coppice_context::{Call, Conversation, Message, Role, Shown, ToolResult, ToolSpec};
use coppice_provider::{Body, Prompt, Wire};
use coppice_tools::arguments::{self, Normalized};
use coppice_tools::schema;

use crate::{
    Purpose, Result,
    constrained::Steering,
    record::{Changed, Finish, Summarize},
    repetition::Repetition,
};

#[derive(Clone, Debug)]
pub struct Frame {
    pub purpose: Purpose,
    pub tools: Vec<ToolSpec>,
    pub conversation: Conversation,
    /// The record that opened it, which names it for as long as it is open.
    pub(crate) serial: usize,
    cache_key: String,
    pub(crate) instructions: Vec<String>,
    /// The git branch that it was last told of.
    pub(crate) branch: Option<String>,
    pub(crate) checkpoints: usize,
    /// What it had changed when the process last stopped.
    pub(crate) changed: Vec<Changed>,
    pub(crate) finish: Option<Finish>,
    pub(crate) turn: TurnNotes,
    /// Replies in a row that had no call.
    pub(crate) lapses: usize,
    pub(crate) was_cut_short: bool,
    pub(crate) repetition: Repetition,
    pub(crate) is_constrained: bool,
    pub(crate) steering: Steering,
    pub(crate) gate: Gate,
}

/// What happened to the latest calls.
#[derive(Clone, Debug, Default)]
pub(crate) struct TurnNotes {
    pub has_failed: bool,
    pub denied: Option<String>,
    pub paths: Vec<String>,
}

/// How far the checks and the commit that follow `DONE` have got.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate {
    pub passed: usize,
    pub is_committed: bool,
    pub failures: usize,
    pub latest_failure: Option<String>,
    /// The tests and check files that had changed before the checks ran, if nothing else had.
    pub only_changed: Vec<String>,
    pub was_challenged: bool,
}

impl Frame {
    pub(crate) fn new(serial: usize, purpose: Purpose, tools: Vec<ToolSpec>, messages: Vec<Message>) -> Result<Self> {
        let preamble = serde_json::to_string(&tools).unwrap_or_default();
        // Conversations that open alike share a key, and so the cache entry of their opening.
        let cache_key = crate::hash(&format!("{preamble}{}", messages.first().map_or("", |system| &system.text)));
        let mut conversation = Conversation::new(preamble);
        messages.into_iter().try_for_each(|message| conversation.push_message(message))?;
        Ok(Self {
            purpose,
            tools,
            conversation,
            serial,
            cache_key,
            instructions: Vec::new(),
            branch: None,
            checkpoints: 0,
            changed: Vec::new(),
            finish: None,
            turn: TurnNotes::default(),
            lapses: 0,
            was_cut_short: false,
            repetition: Repetition::default(),
            is_constrained: false,
            steering: Steering::default(),
            gate: Gate::default(),
        })
    }

    pub(crate) fn rebrief(&mut self, constrained: bool, tools: Vec<ToolSpec>, system: Message) -> Result<()> {
        // A constrained conversation's tools are described in its system prompt.
        let preamble = if constrained { String::new() } else { serde_json::to_string(&tools).unwrap_or_default() };
        self.conversation.replace_instructions(preamble, system)?;
        self.tools = tools;
        self.is_constrained = constrained;
        Ok(())
    }

    /// Answers the first call that has no result. `stored` is the hash of its whole output.
    pub(crate) fn add_result(&mut self, result: ToolResult, stored: &str) -> Result<()> {
        self.turn.has_failed |= result.info.failed;
        self.turn.paths.extend(result.info.paths.iter().cloned());
        if let [written, later @ ..] = self.conversation.unanswered() {
            let call = self.normalize(written).map_or_else(|_| written.clone(), |normalized| normalized.call);
            self.repetition.add_result(&call, &result, stored);
            self.steering.add_result(&call, &result);
            if later.is_empty() {
                self.repetition.end_turn();
                self.steering.end_turn(&call.name, self.repetition.is_repeating());
            }
        }
        Ok(self.conversation.push_result(result)?)
    }

    pub(crate) fn add_message(&mut self, message: Message) -> Result<()> {
        if message.role == Role::User {
            self.lapses = 0;
            self.repetition = Repetition::default();
            self.steering.add_user_message();
        }
        self.repetition.add_message();
        self.steering.add_message();
        Ok(self.conversation.push_message(message)?)
    }

    pub(crate) fn is_chat(&self) -> bool {
        matches!(self.purpose, Purpose::Chat { .. })
    }

    /// A call as its tool takes it. The error tells the model what is wrong with it.
    pub(crate) fn normalize(&self, call: &Call) -> std::result::Result<Normalized, String> {
        match self.tools.iter().find(|tool| tool.name == call.name) {
            Some(spec) => arguments::normalize(call, spec),
            None => Err(schema::unknown_tool(&call.name, &self.tools)),
        }
    }

    /// The bytes of the request that this state leads to.
    pub fn body(
        &self,
        wire: &Wire,
        marks: &[usize],
        summarize: Option<&Summarize>,
        schema: Option<&serde_json::Value>,
    ) -> Body {
        let cache_key = &self.cache_key;
        let Some(Summarize { prompt, entries }) = summarize else {
            let prompt = Prompt { tools: &self.tools, messages: &self.conversation.view(), marks, cache_key };
            return schema.map_or_else(|| wire.body(&prompt), |schema| wire.constrained_body(&prompt, schema));
        };
        let transcript = crate::transcript::as_text(&self.conversation.view_of(entries));
        wire.body(&Prompt {
            tools: &[],
            messages: &[Shown::System(prompt), Shown::User(&transcript)],
            marks,
            cache_key,
        })
    }
}
