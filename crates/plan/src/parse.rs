//! Divides a plan at its `## Phase N` headings.

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};

use crate::{Phase, Plan};

pub fn parse(text: &str) -> Plan {
    let starts = Parser::new(text).into_offset_iter().filter_map(|(event, range)| {
        let title = text[range.clone()].trim_matches(['#', ' ', '\n']);
        let is_heading = matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }));
        (is_heading && title.to_lowercase().starts_with("phase ")).then_some((range.start, title))
    });
    let starts: Vec<(usize, &str)> = starts.collect();
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([text.len()]);
    let phases = starts.iter().zip(ends).map(|(&(start, title), end)| Phase {
        title: title.into(),
        line: text[..start].lines().count() + 1,
        body: text[start..end].into(),
        ..Phase::default()
    });
    let shared = text[..starts.first().map_or(text.len(), |(start, _)| *start)].into();
    Plan { shared, basis: "Phase headings".into(), phases: phases.collect() }
}
