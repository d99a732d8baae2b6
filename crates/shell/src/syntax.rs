//! Gets a syntax tree from the parser, and steers it around the two things that its grammar
//! misreads: here-documents, and some ends of lines.
//!
//! The parser is given a copy of the text in which those are overwritten, so positions stay true.

use std::{collections::BTreeMap, ops::Range};

use tree_sitter::{Node, Parser, Tree};

use crate::NotUnderstood;

/// Each repair takes another parse, so their number is bounded.
const MOST_REPAIRS: usize = 64;

/// A tree without errors. In it, each here-document is a redirection from a file.
pub(crate) struct Syntax {
    pub tree: Tree,
    /// The here-documents, by the position of their `<<`.
    pub documents: BTreeMap<usize, Document>,
}

pub(crate) struct Document {
    pub body: Range<usize>,
    /// Whether its delimiter is in quotes, which turns substitutions off.
    pub is_literal: bool,
}

pub(crate) fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

pub(crate) fn parse(source: &str) -> Result<Syntax, NotUnderstood> {
    let mut parser = Parser::new();
    let bash = tree_sitter_bash::LANGUAGE.into();
    parser.set_language(&bash).expect("the versions match");
    let mut text = source.as_bytes().to_vec();
    let mut documents = BTreeMap::new();
    let mut taken = 0;
    for _ in 0..MOST_REPAIRS {
        let tree = parser.parse(&text, None).ok_or(NotUnderstood)?;
        if let Some(start) = find(&tree, |it| {
            (it.kind() == "heredoc_start").then(|| it.start_byte())
        }) {
            let (at, document) = take_document(&mut text, start, taken).ok_or(NotUnderstood)?;
            taken = document.body.end;
            documents.insert(at, document);
        } else if let Some(gap) = find(&tree, |it| missed_end_of_line(it, &text)) {
            text[gap.clone()].fill(b' ');
            text[gap.start] = b';';
        } else if tree.root_node().has_error() {
            break;
        } else {
            return Ok(Syntax { tree, documents });
        }
    }
    Err(NotUnderstood)
}

/// What `pick` makes of the first node that it takes.
fn find<T>(tree: &Tree, pick: impl Fn(Node) -> Option<T>) -> Option<T> {
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        if let Some(found) = pick(node) {
            return Some(found);
        }
        pending.extend(children(node).into_iter().rev());
    }
    None
}

/// Blanks the here-document whose delimiter is at `start`, and turns its `<<END` into `<____`. The
/// document before it ended at `taken`, which matters if one line opens both.
///
/// The grammar rejects `<<END 2>&1 | tail`, and ends a document at a line such as `ENDPOINT=1`.
fn take_document(text: &mut [u8], start: usize, taken: usize) -> Option<(usize, Document)> {
    let operator = text[..start].windows(2).rposition(|it| it == b"<<")?;
    let strips_tabs = text[operator + 2] == b'-';
    let (mut delimiter, mut quote, mut end) = (Vec::new(), None, start);
    for &byte in &text[start..] {
        match (quote, byte) {
            (None, b'\'' | b'"') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            (None, b'\\') => {}
            (None, _) if b" \t\n;&|<>()".contains(&byte) => break,
            _ => delimiter.push(byte),
        }
        end += 1;
    }
    let first =
        (end.max(taken)..text.len()).find(|&at| text[at] == b'\n' && text[at - 1] != b'\\')? + 1;
    let mut last = first..first;
    text[first..].split(|it| *it == b'\n').find(|line| {
        last = last.end..last.end + line.len() + 1;
        let tabs = line.iter().take_while(|it| strips_tabs && **it == b'\t');
        line[tabs.count()..] == delimiter
    })?;
    text[first..last.end - 1].fill(b' ');
    text[operator + 1..end].fill(b'_');
    let document = Document {
        body: first..last.start,
        is_literal: delimiter.len() < end - start,
    };
    Some((operator, document))
}

/// The space between two parts of a command, if a line ends there.
///
/// The grammar runs on into the next line after some long pipes, and before a backslash.
fn missed_end_of_line(node: Node, text: &[u8]) -> Option<Range<usize>> {
    let kinds = [
        "command",
        "declaration_command",
        "unset_command",
        "file_redirect",
        "redirected_statement",
    ];
    kinds.contains(&node.kind()).then_some(())?;
    let mut parts = children(node);
    parts.retain(|it| it.kind() != "comment");
    parts.windows(2).find_map(|pair| {
        let space = text[pair[1].byte_range()]
            .iter()
            .take_while(|it| it.is_ascii_whitespace());
        let gap = pair[0].end_byte()..pair[1].start_byte() + space.count();
        let ends_line = |at: usize| text[at] == b'\n' && !text[gap.start..at].ends_with(b"\\");
        gap.clone().any(ends_line).then_some(gap)
    })
}
