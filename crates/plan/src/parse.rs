//! Divides a plan into its phases and the text that they share.

use std::{collections::HashMap, ops::Range};

use crate::{
    Phase, Plan,
    checks::{self, Checks},
    commits, dependencies,
    outline::{Block, Kind, outline},
    series::{self, Document, Series},
    words,
};

/// Something that a plan says, and where.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cited {
    pub text: String,
    pub line: usize,
}

impl Cited {
    pub fn new(text: impl Into<String>, line: usize) -> Self {
        Self {
            text: text.into(),
            line,
        }
    }
}

/// The line, from 1, behind each field of a [`Phase`].
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Sources {
    /// The mark, or the last of the ticked boxes.
    pub done: Option<usize>,
    /// One for each check.
    pub checks: Vec<usize>,
    /// One for each step for a person.
    pub manual: Vec<usize>,
    /// That of the commit message.
    pub commit: Option<usize>,
    /// That of the dependencies.
    pub depends_on: Option<usize>,
}

/// `text` has line feeds only.
pub fn parse(text: &str) -> Plan {
    Reader::new(text).plan().0
}

/// Where each phase of the [runnable](Plan::runnable) plan gets its fields from.
pub fn sources(text: &str) -> Vec<Sources> {
    let reader = Reader::new(text);
    let (plan, sources) = reader.plan();
    if plan.phases.is_empty() {
        vec![reader.as_one_phase().1]
    } else {
        sources
    }
}

struct Reader<'a> {
    text: &'a str,
    blocks: Vec<Block>,
    line_breaks: Vec<usize>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            blocks: outline(text),
            line_breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
        }
    }

    fn line_of(&self, offset: usize) -> usize {
        1 + self.line_breaks.partition_point(|at| *at < offset)
    }

    fn blocks_in(&self, range: &Range<usize>) -> &[Block] {
        let place = |offset| self.blocks.partition_point(|it| it.range.start < offset);
        &self.blocks[place(range.start)..place(range.end)]
    }

    fn checks_in(&self, range: Range<usize>) -> Checks {
        let blocks = self.blocks_in(&range);
        checks::find(self.text, range.clone(), self.line_of(range.start), blocks)
    }

    fn plan(&self) -> (Plan, Vec<Sources>) {
        let markdown = || Document::new(&self.blocks, self.text.len()).phases();
        match series::tasks(self.text).unwrap_or_else(markdown) {
            Ok(series) => self.plan_of(series),
            Err(reason) => {
                let plan = Plan {
                    shared: self.text.into(),
                    basis: reason.into(),
                    phases: Vec::new(),
                };
                (plan, Vec::new())
            }
        }
    }

    fn plan_of(&self, Series { basis, spans }: Series) -> (Plan, Vec<Sources>) {
        let (mut phases, mut sources) = self.phases_of(&spans);
        let own: Vec<_> = spans
            .iter()
            .map(|span| self.blocks_in(&span.range))
            .collect();
        for (at, declared) in dependencies::find(&phases, &spans, &own, &self.blocks)
            .into_iter()
            .enumerate()
        {
            (phases[at].depends_on, sources[at].depends_on) = declared.unzip();
        }

        let ends = [0]
            .into_iter()
            .chain(spans.iter().map(|span| span.range.end));
        let starts = spans
            .iter()
            .map(|span| span.range.start)
            .chain([self.text.len()]);
        let mut shared = String::new();
        let mut overall = Checks::default();
        for (start, end) in ends.zip(starts) {
            shared += &self.text[start..end];
            overall.append(self.checks_in(start..end));
        }
        // What the plan asks for outside its phases must hold at the end.
        if let Some(last) = phases.iter().rposition(|phase| !phase.done) {
            add_checks(&mut phases[last], &mut sources[last], overall);
        }
        (
            Plan {
                shared,
                basis,
                phases,
            },
            sources,
        )
    }

    fn phases_of(&self, spans: &[series::Span]) -> (Vec<Phase>, Vec<Sources>) {
        let rows = commits::rows(&self.blocks);
        let mut uses = HashMap::new();
        let read = |span: &series::Span| {
            let own = self.blocks_in(&span.range);
            let line = self.line_of(span.range.start);
            let row = rows.iter().find(|row| row.span.number == span.number);
            let commit = row
                .map(|row| Cited::new(&row.message, self.line_of(row.span.range.start)))
                .filter(|message| message.text.contains(char::is_alphanumeric))
                .or_else(|| commits::message(own));
            let mut sources = Sources {
                done: words::says_done(&span.title)
                    .then_some(line)
                    .or_else(|| finished_at(own)),
                commit: commit.as_ref().map(|commit| commit.line),
                ..Sources::default()
            };
            // A run knows its phases by their titles.
            let title = match *uses
                .entry(span.title.clone())
                .and_modify(|uses| *uses += 1)
                .or_insert(1)
            {
                1 => span.title.clone(),
                uses => format!("{} ({uses})", span.title),
            };
            let mut phase = Phase {
                title,
                line,
                body: self.text[span.range.clone()].into(),
                done: sources.done.is_some(),
                commit: commit.map(|commit| commit.text),
                ..Phase::default()
            };
            add_checks(&mut phase, &mut sources, self.checks_in(span.range.clone()));
            (phase, sources)
        };
        let (mut phases, mut sources): (Vec<_>, Vec<_>) = spans.iter().map(read).unzip();
        // A mark that every phase has is an ornament, unless their text says otherwise.
        if phases
            .iter()
            .all(|phase| phase.done && phase.body.contains("[ ]"))
        {
            phases.iter_mut().for_each(|phase| phase.done = false);
            sources.iter_mut().for_each(|sources| sources.done = None);
        }
        (phases, sources)
    }

    fn as_one_phase(&self) -> (Phase, Sources) {
        let heading = self.blocks.iter().find(|block| block.level().is_some());
        let mut phase = Phase {
            title: heading.map_or("The plan".into(), |it| it.title().replace('`', "")),
            line: 1,
            body: self.text.into(),
            ..Phase::default()
        };
        let mut sources = Sources::default();
        add_checks(&mut phase, &mut sources, self.checks_in(0..self.text.len()));
        let commit = commits::message(&self.blocks);
        (phase.commit, sources.commit) = commit.map(|it| (it.text, it.line)).unzip();
        (phase, sources)
    }
}

fn add_checks(phase: &mut Phase, sources: &mut Sources, checks: Checks) {
    for (texts, lines, found) in [
        (&mut phase.checks, &mut sources.checks, checks.commands),
        (&mut phase.manual, &mut sources.manual, checks.manual),
    ] {
        for Cited { text, line } in found {
            if !texts.contains(&text) {
                texts.push(text);
                lines.push(line);
            }
        }
    }
}

/// The line that shows a phase to be finished: its status, or the last of its boxes.
fn finished_at(blocks: &[Block]) -> Option<usize> {
    let mut boxes = Vec::new();
    let mut is_prerequisite = false;
    for block in blocks {
        match block.kind {
            Kind::Item {
                ticked: Some(true), ..
            } if is_prerequisite => {}
            Kind::Item { ticked, .. } => boxes.extend(ticked.map(|ticked| (ticked, block.line))),
            _ => is_prerequisite = words::is_about_prerequisites(&block.text),
        }
    }
    let opening = blocks
        .iter()
        .skip(1)
        .take_while(|block| block.level().is_none());
    let mut lines = opening
        .filter(|block| !block.is_code())
        .flat_map(Block::lines);
    let status = lines.find(|(text, _)| words::has_done_status(text));
    let last_box = boxes
        .last()
        .filter(|_| boxes.iter().all(|(ticked, _)| *ticked));
    status
        .map(|(_, line)| line)
        .or(last_box.map(|(_, line)| *line))
}

impl Plan {
    /// The plan as it is run: a document without phases is one phase, with the checks that it
    /// names.
    pub fn runnable(self) -> Self {
        if !self.phases.is_empty() {
            return self;
        }
        Self {
            phases: vec![Reader::new(&self.shared).as_one_phase().0],
            shared: String::new(),
            basis: self.basis,
        }
    }
}
