//! The tags of a plan such as GSD's. It is no XML, since their content is seldom escaped.

use std::ops::Range;

pub(crate) struct Tag<'a> {
    /// With the tags themselves.
    pub range: Range<usize>,
    pub content: &'a str,
    /// How many lines come before the one that the content starts in.
    pub content_line: usize,
}

/// The tags of this name that start a line or follow another tag, outside fenced code.
pub(crate) fn find<'a>(text: &'a str, name: &str) -> Vec<Tag<'a>> {
    let (opening, closing) = (format!("<{name}"), format!("</{name}>"));
    let mut tags: Vec<Tag> = Vec::new();
    if !text.contains(&closing) {
        return tags;
    }
    let mut offset = 0;
    let mut is_fenced = false;
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let start = offset;
        offset += line.len();
        if tags.last().is_some_and(|tag| start < tag.range.end) {
            continue;
        }
        is_fenced ^= line.trim_start().starts_with("```");
        let Some((before, after)) = line.split_once(&opening).filter(|_| !is_fenced) else {
            continue;
        };
        let stands_free = before.trim().is_empty() || before.trim_end().ends_with('>');
        let Some(length) = after
            .find('>')
            .filter(|_| stands_free && after.starts_with([' ', '>']))
        else {
            continue;
        };
        let content = start + before.len() + opening.len() + length + 1;
        let Some(end) = text[content..].find(&closing).map(|at| content + at) else {
            break;
        };
        tags.push(Tag {
            range: start + before.len()..end + closing.len(),
            content: &text[content..end],
            content_line: number,
        });
    }
    tags
}

pub(crate) fn unescaped(content: &str) -> String {
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&amp;", "&"),
    ];
    let replace = |text: String, (entity, plain)| text.replace(entity, plain);
    entities.into_iter().fold(content.into(), replace)
}
