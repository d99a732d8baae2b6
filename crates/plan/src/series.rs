//! Finds the series of blocks that are a plan's phases.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use crate::{
    outline::{Block, Kind},
    tags, words,
};

/// Where a phase is in the document.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub title: String,
    pub number: String,
    pub range: Range<usize>,
}

pub(crate) struct Series {
    pub basis: String,
    pub spans: Vec<Span>,
}

/// Below every heading level.
const BOLD: usize = 7;

pub(crate) struct Document<'a> {
    pub blocks: &'a [Block],
    /// The heading that each block is under.
    parents: Vec<Option<usize>>,
    length: usize,
}

impl<'a> Document<'a> {
    pub fn new(blocks: &'a [Block], length: usize) -> Self {
        let mut open: Vec<usize> = Vec::new();
        let parents = blocks.iter().enumerate().map(|(at, block)| {
            while open
                .pop_if(|outer| {
                    block
                        .level()
                        .is_some_and(|level| blocks[*outer].level() >= Some(level))
                })
                .is_some()
            {}
            let parent = open.last().copied();
            open.extend(block.level().map(|_| at));
            parent
        });
        Self {
            blocks,
            parents: parents.collect(),
            length,
        }
    }

    /// The headings above a block, nearest first.
    fn above(&self, at: usize) -> impl Iterator<Item = &Block> {
        std::iter::successors(self.parents[at], |&parent| self.parents[parent])
            .map(|parent| &self.blocks[parent])
    }

    fn is_excluded(&self, at: usize) -> bool {
        let excludes = |block: &Block| {
            words::is_not_a_phase(block.title()) || words::is_not_a_plan(block.title())
        };
        words::is_not_a_phase(self.blocks[at].title()) || self.above(at).any(excludes)
    }

    fn is_in_recap(&self, at: usize) -> bool {
        self.above(at)
            .next()
            .is_some_and(|parent| parent.level() > Some(1) && words::is_recap(parent.title()))
    }

    /// Each start runs to the next, or to a heading that closes its section.
    fn spans(&self, starts: &[(usize, String)]) -> Vec<Span> {
        let span = |(place, (at, number)): (usize, &(usize, String))| {
            let block = &self.blocks[*at];
            let next = starts
                .get(place + 1)
                .map_or(self.blocks.len(), |next| next.0);
            let level = block.level().unwrap_or(BOLD);
            let closes = |later: &&Block| later.level().is_some_and(|later| later <= level);
            let end = self.blocks[at + 1..next]
                .iter()
                .find(closes)
                .or(self.blocks.get(next));
            let range = block.range.start..end.map_or(self.length, |end| end.range.start);
            Span {
                title: block.title().replace('`', ""),
                number: number.clone(),
                range,
            }
        };
        starts.iter().enumerate().map(span).collect()
    }

    /// The error says why there are no phases.
    pub fn phases(&self) -> Result<Series, &'static str> {
        let headings = self.labelled(|block| block.level())?;
        let found = headings
            .or_else(|| self.copy_paste_prompts())
            .or_else(|| self.numbered_sections())
            .or_else(|| self.checkboxes());
        let bold = || {
            self.labelled(|block| (block.kind == Kind::Bold).then_some(BOLD))
                .ok()
                .flatten()
        };
        found
            .or_else(bold)
            .or_else(|| self.commit_table())
            .ok_or("it has no series of two or more phases")
    }

    /// `Phase 1`, `Step 2`, `3단계` and their kin.
    fn labelled(
        &self,
        level_of: impl Fn(&Block) -> Option<usize>,
    ) -> Result<Option<Series>, &'static str> {
        let mut by_word: BTreeMap<String, Vec<(usize, usize, String)>> = BTreeMap::new();
        for (at, block) in self.blocks.iter().enumerate() {
            let found =
                level_of(block).and_then(|level| Some((level, words::label(block.title())?)));
            if let Some((level, label)) = found.filter(|_| !self.is_excluded(at)) {
                by_word
                    .entry(label.series)
                    .or_default()
                    .push((at, level, label.number));
            }
        }
        let mut candidates: Vec<(String, Vec<(usize, String)>)> = by_word
            .into_iter()
            .filter_map(|(word, members)| Some((word, self.best_run(&members)?)))
            .collect();
        // A series inside the phases of another is their steps.
        let spans: Vec<Vec<Span>> = candidates
            .iter()
            .map(|(_, starts)| self.spans(starts))
            .collect();
        let mut is_inner = spans.iter().map(|inner| {
            let holds = |outer: &Span| {
                outer.range.start < inner[0].range.start
                    && outer.range.contains(&inner[0].range.start)
            };
            spans.iter().flatten().any(holds)
        });
        candidates.retain(|_| is_inner.next() == Some(false));
        candidates.sort_by_key(|(_, starts)| std::cmp::Reverse(self.weight(starts)));
        match &candidates[..] {
            [] => Ok(None),
            [first, second, ..]
                if first.0.trim_start_matches('N') == second.0.trim_start_matches('N') =>
            {
                Err("it has two series that are alternatives to each other")
            }
            [(_, starts), ..] => {
                let [first, last] =
                    [starts[0].0, starts[starts.len() - 1].0].map(|at| self.blocks[at].title());
                Ok(Some(Series {
                    basis: format!("a numbered series, from \"{first}\" to \"{last}\""),
                    spans: self.spans(starts),
                }))
            }
        }
    }

    /// A series that only repeats another's titles has next to no text.
    fn weight(&self, starts: &[(usize, String)]) -> (bool, usize) {
        let size: usize = self.spans(starts).iter().map(|span| span.range.len()).sum();
        let is_aside = self
            .above(starts[0].0)
            .next()
            .is_some_and(|parent| words::is_aside(parent.title()));
        (
            !self.is_in_recap(starts[0].0),
            if is_aside { size / 3 } else { size },
        )
    }

    /// Among one word's titles, the outermost that make a series. Where the numbers start again,
    /// the fullest run wins.
    fn best_run(&self, members: &[(usize, usize, String)]) -> Option<Vec<(usize, String)>> {
        // A document's own title, as in `# Phase 2 plan`, is not one of its phases.
        let is_title = |&&(at, level, _): &&(usize, usize, String)| {
            self.blocks.iter().position(|block| block.level().is_some()) == Some(at)
                && !self.blocks[at + 1..]
                    .iter()
                    .any(|later| later.level().is_some_and(|later| later <= level))
        };
        let members: Vec<_> = members.iter().filter(|member| !is_title(member)).collect();
        let places: HashSet<usize> = members.iter().map(|member| member.0).collect();
        let mut runs: Vec<Vec<(usize, String)>> = Vec::new();
        let mut seen = HashSet::new();
        for (at, _, number) in members {
            if std::iter::successors(self.parents[*at], |&parent| self.parents[parent])
                .any(|parent| places.contains(&parent))
            {
                continue;
            }
            let previous = runs.last().and_then(|run| run.last());
            let moves =
                previous.is_none_or(|previous| self.parents[previous.0] != self.parents[*at]);
            let restarts = runs
                .last()
                .is_some_and(|run| run.len() > 1 && run[0].1 == *number);
            // A number used twice in one section is a slip of the pen; in another section it is a
            // new list.
            if runs.is_empty() || restarts || (moves && seen.contains(number)) {
                runs.push(Vec::new());
                seen.clear();
            }
            seen.insert(number);
            runs.last_mut()?.push((*at, number.clone()));
        }
        let fullest = runs
            .iter()
            .filter(|run| run.len() >= 2)
            .max_by_key(|run| self.weight(run))?
            .clone();
        // Steps that start again under `Backend` and `Frontend` are one series, unless they go over
        // the same ground.
        let section = |run: &[(usize, String)]| {
            self.above(run[0].0)
                .next()
                .filter(|parent| !words::is_aside(parent.title()))
        };
        let subjects = |run: &[(usize, String)]| -> Option<Vec<String>> {
            run.iter()
                .map(|start| words::essence(self.blocks[start.0].title()))
                .collect()
        };
        let own_section = section(&fullest);
        let own_subjects = subjects(&fullest);
        runs.retain(|run| {
            let is_sibling = section(run).zip(own_section).is_some_and(|(theirs, ours)| {
                theirs.level() == ours.level() && theirs.range != ours.range
            });
            *run == fullest
                || (is_sibling
                    && subjects(run)
                        .zip(own_subjects.as_ref())
                        .is_some_and(|(theirs, ours)| theirs[0] != ours[0]))
        });
        Some(runs.concat())
    }

    /// Sections that each hold a prompt to paste.
    fn copy_paste_prompts(&self) -> Option<Series> {
        let is_prompt = |at: &usize| {
            let block = &self.blocks[*at];
            matches!(block.kind, Kind::Heading(_) | Kind::Bold)
                && words::is_copy_paste_prompt(block.title())
                && !self.is_excluded(*at)
        };
        let prompts: Vec<usize> = (0..self.blocks.len()).filter(is_prompt).collect();
        let sections: Vec<usize> = prompts.iter().filter_map(|&at| self.parents[at]).collect();
        let is_one_each =
            sections.len() == prompts.len() && sections.windows(2).all(|pair| pair[0] < pair[1]);
        let starts = if is_one_each { sections } else { prompts };
        let number = |(place, at): (usize, usize)| {
            (
                at,
                words::plain_number(self.blocks[at].title()).unwrap_or((place + 1).to_string()),
            )
        };
        self.series(
            "sections that each have a prompt to paste",
            starts.into_iter().enumerate().map(number).collect(),
        )
    }

    /// `## 1. Title` over boxes, as OpenSpec has them.
    fn numbered_sections(&self) -> Option<Series> {
        let numbered = |at: usize| {
            let block = &self.blocks[at];
            let number = words::plain_number(block.title()).filter(|_| block.level().is_some())?;
            (!self.is_excluded(at)).then_some((at, number))
        };
        let mut sections: Vec<_> = (0..self.blocks.len()).filter_map(numbered).collect();
        let level = self.blocks[sections.first()?.0].level();
        sections.retain(|(at, _)| self.blocks[*at].level() == level);
        let has_boxes = |span: &&Span| {
            let first = self
                .blocks
                .partition_point(|it| it.range.start < span.range.start);
            let mut own = self.blocks[first..]
                .iter()
                .take_while(|it| it.range.start < span.range.end);
            own.any(|block| {
                matches!(
                    block.kind,
                    Kind::Item {
                        ticked: Some(_),
                        ..
                    }
                )
            })
        };
        // A design document has numbered sections too, and boxes in a few of them.
        let series = self.series("numbered sections of checkboxes", sections)?;
        let with_boxes = series.spans.iter().filter(has_boxes).count();
        (with_boxes * 3 >= series.spans.len() * 2).then_some(series)
    }

    /// `- [ ] 1. Title` at the top level.
    fn checkboxes(&self) -> Option<Series> {
        let numbered = self.blocks.iter().enumerate().filter_map(|(at, block)| {
            let Kind::Item {
                depth: 1,
                ticked: Some(_),
                ordered,
            } = block.kind
            else {
                return None;
            };
            let number = words::plain_number(block.title()).filter(|number| {
                !number.contains('.') && block.title().starts_with(&format!("{number}."))
            });
            let labelled = || words::label(block.title()).map(|label| label.number);
            let number = number.or_else(labelled).or(ordered.then(String::new))?;
            (!self.is_excluded(at) && !self.is_in_recap(at)).then_some((at, number))
        });
        self.series("numbered top-level checkboxes", numbered.collect())
    }

    fn series(&self, basis: &str, starts: Vec<(usize, String)>) -> Option<Series> {
        (starts.len() >= 2).then(|| Series {
            basis: basis.into(),
            spans: self.spans(&starts),
        })
    }

    fn commit_table(&self) -> Option<Series> {
        let spans: Vec<Span> = crate::commits::rows(self.blocks)
            .into_iter()
            .map(|row| row.span)
            .collect();
        (spans.len() >= 2).then(|| Series {
            basis: "a table of steps and their commits".into(),
            spans,
        })
    }
}

/// `<task>` tags, if the text has any. They decide alone, since a task's own steps are no phases.
pub(crate) fn tasks(text: &str) -> Option<Result<Series, &'static str>> {
    let span = |(tag, number): (tags::Tag, usize)| {
        let name = ["name", "what-built", "decision"]
            .into_iter()
            .find_map(|name| tags::find(tag.content, name).into_iter().next());
        let title = name.and_then(|name| name.content.trim().lines().next());
        Span {
            title: title.map_or(format!("Task {number}"), |it| {
                tags::unescaped(it).replace('`', "")
            }),
            number: number.to_string(),
            range: tag.range,
        }
    };
    let spans: Vec<Span> = tags::find(text, "task")
        .into_iter()
        .zip(1..)
        .map(span)
        .collect();
    match spans.len() {
        0 => None,
        1 => text
            .contains("<tasks>")
            .then_some(Err("it has a single <task> tag")),
        _ => Some(Ok(Series {
            basis: "<task> tags".into(),
            spans,
        })),
    }
}
