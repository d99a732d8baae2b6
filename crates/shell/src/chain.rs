//! Regroups commands that are joined by `|`, `&&` and `||` as the shell does.
//!
//! The grammar lets a redirection take in all that precedes it, so it reads `a && b 2>&1 | c` as
//! `(a && b) | c`. It also binds `!` to one stage. Its order of commands and operators is right,
//! and only that is used.

use tree_sitter::Node;

use crate::syntax::children;

/// One or more stages that are joined by `|`.
#[derive(Default)]
pub(crate) struct Pipeline<'a> {
    /// Whether the operator before it is `||`.
    pub follows_or: bool,
    pub is_negated: bool,
    pub stages: Vec<Stage<'a>>,
}

/// A simple or compound command, with the redirections that follow it.
pub(crate) struct Stage<'a> {
    pub body: Node<'a>,
    pub redirects: Vec<Node<'a>>,
}

/// The pipelines of one statement, in order.
pub(crate) fn pipelines(statement: Node) -> Vec<Pipeline> {
    let mut done = Vec::new();
    let mut open = Pipeline::default();
    let mut pending = vec![statement];
    while let Some(node) = pending.pop() {
        match node.kind() {
            "list" | "pipeline" | "negated_command" | "redirected_statement" => {
                pending.extend(children(node).into_iter().rev());
            }
            "&&" | "||" => {
                done.push(std::mem::take(&mut open));
                open.follows_or = node.kind() == "||";
            }
            "!" => open.is_negated = true,
            "|" | "|&" | "comment" => {}
            kind => match open.stages.last_mut() {
                Some(stage) if kind.ends_with("_redirect") => stage.redirects.push(node),
                _ => open.stages.push(Stage {
                    body: node,
                    redirects: Vec::new(),
                }),
            },
        }
    }
    done.push(open);
    done
}
