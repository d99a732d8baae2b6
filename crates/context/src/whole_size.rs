//! What something adds to a request if nothing of it is ever cut or pruned, whatever the policy.

use crate::{
    Message, Reply, ToolResult,
    step::{TOKENS_PER_MESSAGE, call_tokens, result_overhead},
    tokens,
};

/// The tokens of a message.
pub fn of_message(message: &Message) -> usize {
    TOKENS_PER_MESSAGE + tokens::count(&message.text)
}

/// The tokens of a reply, with its calls and its reasoning.
pub fn of_reply(reply: &Reply) -> usize {
    let reasoning = reply.reasoning.as_ref().map_or(0, |it| it.tokens);
    TOKENS_PER_MESSAGE + tokens::count(&reply.text) + call_tokens(reply) + reasoning
}

/// The tokens of a result, with the line that gives its id.
pub fn of_result(result: &ToolResult) -> usize {
    result_overhead(result) + tokens::count(&format!("[{}]\n{}", result.id, result.text))
}
