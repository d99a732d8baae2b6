//! Takes the quotes off a word.

use tree_sitter::Node;

use crate::{NotUnderstood, syntax::children};

/// The text that a program gets for a word, except that expansions stay as they were written.
pub(crate) fn without_quotes(node: Node, source: &str) -> Result<String, NotUnderstood> {
    let text = source.get(node.byte_range()).ok_or(NotUnderstood)?;
    let inside = |open: usize| text.get(open..text.len() - 1).ok_or(NotUnderstood);
    Ok(match node.kind() {
        "command_name" | "concatenation" | "variable_assignment" | "translated_string" => {
            let parts = children(node).into_iter();
            return parts.map(|it| without_quotes(it, source)).collect();
        }
        "raw_string" => inside(1)?.into(),
        "ansi_c_string" => inside(2)?.into(),
        "string" => unescaped(inside(1)?, |c| "$`\"\\\n".contains(c)),
        "word" => unescaped(text, |_| true),
        _ => text.into(),
    })
}

/// The parts of a word that are plain text, with `$_` for each of the others.
pub(crate) fn unquoted(node: Node, source: &str) -> String {
    match node.kind() {
        "command_name" | "concatenation" | "variable_assignment" => {
            let parts = children(node).into_iter();
            parts.map(|it| unquoted(it, source)).collect()
        }
        _ if node.child_count() > 0 || node.kind().ends_with("string") => "$_".into(),
        _ => source.get(node.byte_range()).unwrap_or_default().into(),
    }
}

fn unescaped(text: &str, can_be_escaped: impl Fn(char) -> bool) -> String {
    let mut plain = String::new();
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        match rest.next_if(|next| c == '\\' && can_be_escaped(*next)) {
            Some('\n') => {}
            escaped => plain.push(escaped.unwrap_or(c)),
        }
    }
    plain
}
