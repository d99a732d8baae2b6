//! Which phases wait for which. A phase that says nothing waits for the one before it.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    Phase, Plan,
    outline::Block,
    series::Span,
    words::{self, pattern},
};

static DEPENDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\W*(?:depends[ _]on|dependenc(?:y|ies)|blocked by|의존성?|依赖|依存(?:関係)?) *[:：](.+)",
    )
});
static NOTHING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(?:\W*(?:none|nothing|n/a|없음|无|なし)\W*|[-–—]|\[\])$"));
static ASIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"[(（][^)）]*[)）]"));
/// A phase of another plan.
static ELSEWHERE: LazyLock<Regex> = LazyLock::new(|| pattern(r" (?:of|in|from) "));
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"[,;&+、]| and | 및 "));
static RANGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(.*\w) ?(?:[-–~]|to |through ) ?(\w.*)$"));
static BARE_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[^\w#]*([0-9]+(?:\.[0-9]+)*[a-z]?|[A-Z])(?:\W*$| 완료)"));
static PLURAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(phase|stage|step|task|milestone)s\b"));
static WAVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^\W*wave *[:：] *([0-9]+)|[(\[]wave ([0-9]+)[)\]]"));
/// One wave of Kiro's graph.
static WAVE_OF_TASKS: LazyLock<Regex> = LazyLock::new(|| pattern(r#""tasks"\s*:\s*\[([^\]]*)\]"#));

/// The titles of the phases that one waits for, and the line that says so.
pub(crate) type Declared = Option<(Vec<String>, usize)>;

pub(crate) fn is_declaration(line: &str) -> bool {
    DEPENDS.is_match(line)
}

/// What each phase declares. `own` holds each one's blocks, and `all` the document's.
pub(crate) fn find(
    phases: &[Phase],
    spans: &[Span],
    own: &[&[Block]],
    all: &[Block],
) -> Vec<Declared> {
    // Under a heading of its own, such a line is about one step of the phase.
    let opening = |at: usize| {
        let blocks = own[at].iter().enumerate();
        let blocks = blocks.take_while(|(place, block)| *place == 0 || block.level().is_none());
        blocks
            .filter(|(_, block)| !block.is_code())
            .flat_map(|(_, block)| block.lines())
    };
    let graph = all
        .iter()
        .find(|it| it.is_code() && it.text.contains("\"waves\""));
    let waves: Vec<_> = (0..phases.len())
        .map(|at| {
            opening(at)
                .find_map(wave_of_line)
                .or_else(|| waves_in_graph(graph?, &spans[at]))
        })
        .collect();
    let names = Names { phases, spans };
    let declared = |at: usize| {
        let said = opening(at)
            .find_map(|(text, line)| Some((names.read(&DEPENDS.captures(text)?[1], at)?, line)));
        said.or_else(|| {
            let Waves { last, line, .. } = waves[at]?;
            let is_earlier = |other: &usize| match waves[*other] {
                Some(theirs) if *other > at => waves[at].is_some_and(|own| theirs.last < own.first),
                Some(theirs) => theirs.first < last,
                None => *other < at,
            };
            let earlier = (0..phases.len())
                .filter(|other| *other != at)
                .filter(is_earlier);
            Some((
                earlier.map(|other| phases[other].title.clone()).collect(),
                line,
            ))
        })
    };
    (0..phases.len()).map(declared).collect()
}

/// The waves that a phase's tasks are in.
#[derive(Clone, Copy)]
struct Waves {
    first: usize,
    last: usize,
    line: usize,
}

fn wave_of_line((text, line): (&str, usize)) -> Option<Waves> {
    let wave = WAVE
        .captures(text)?
        .iter()
        .skip(1)
        .flatten()
        .next()?
        .as_str()
        .parse()
        .ok()?;
    Some(Waves {
        first: wave,
        last: wave,
        line,
    })
}

fn waves_in_graph(graph: &Block, span: &Span) -> Option<Waves> {
    let is_own = |id: &str| id.trim().trim_matches('"').split('.').next() == Some(&span.number);
    let own: Vec<usize> = WAVE_OF_TASKS
        .captures_iter(&graph.text)
        .enumerate()
        .filter(|(_, wave)| wave[1].split(',').any(is_own))
        .map(|(place, _)| place)
        .collect();
    Some(Waves {
        first: *own.first()?,
        last: *own.last()?,
        line: graph.line,
    })
}

struct Names<'a> {
    phases: &'a [Phase],
    spans: &'a [Span],
}

impl Names<'_> {
    /// Nothing, if the list is not about phases, as in "Dependencies: Redis". A phase that the plan
    /// lacks keeps the name that it was given.
    fn read(&self, list: &str, own: usize) -> Option<Vec<String>> {
        // "Phase 0 (already merged)" explains why the plan lacks it.
        let is_explained = ASIDE.is_match(list);
        let list = ASIDE.replace_all(list, "");
        let list = PLURAL.replace_all(list.trim(), "$1");
        if NOTHING.is_match(&list) {
            return Some(Vec::new());
        }
        let mut titles = Vec::new();
        for name in SEPARATOR.split(&list).map(str::trim) {
            let place_of = |name: &str| self.place(&self.number(name)?);
            let range = RANGE
                .captures(name)
                .and_then(|ends| place_of(&ends[1]).zip(place_of(&ends[2])));
            let single = || {
                place_of(name)
                    .or_else(|| self.titled(name))
                    .map(|at| (at, at))
            };
            match range.or_else(single) {
                Some((first, last)) => {
                    let others = (first..=last).filter(|at| *at != own);
                    titles.extend(others.map(|at| self.phases[at].title.clone()));
                }
                None if is_explained || ELSEWHERE.is_match(name) => {}
                None => titles.extend(self.number(name).map(|_| name.trim_end_matches('.').into())),
            }
        }
        (!titles.is_empty()).then_some(titles)
    }

    /// The number in a name, if it is bare or of the phases' own series.
    fn number(&self, name: &str) -> Option<String> {
        let Some(label) = words::label(name) else {
            return Some(BARE_NUMBER.captures(name)?[1].to_lowercase());
        };
        let own = words::label(&self.phases[0].title);
        own.is_none_or(|own| own.series == label.series)
            .then_some(label.number)
    }

    /// `2.3` can be a step of phase 2.
    fn place(&self, number: &str) -> Option<usize> {
        let place = |number: &str| self.spans.iter().position(|span| span.number == number);
        place(number).or_else(|| place(number.split('.').next()?))
    }

    fn titled(&self, name: &str) -> Option<usize> {
        let name = words::essence(name)?;
        let is_it = |phase: &Phase| words::essence(&phase.title).as_ref() == Some(&name);
        self.phases.iter().position(is_it)
    }
}

impl Plan {
    /// The places of the phases that the one at this place waits for.
    pub fn prerequisites(&self, at: usize) -> Vec<usize> {
        let Some(titles) = &self.phases[at].depends_on else {
            return Vec::from_iter(at.checked_sub(1));
        };
        let is_named = |other: &usize| titles.contains(&self.phases[*other].title);
        (0..self.phases.len()).filter(is_named).collect()
    }

    /// The places of the phases in the plan's own order, except that each comes after those that it
    /// says it waits for. It lacks those of a cycle.
    pub(crate) fn order(&self) -> Vec<usize> {
        let prerequisites = Vec::from_iter((0..self.phases.len()).map(|at| self.prerequisites(at)));
        let mut is_placed = vec![false; self.phases.len()];
        let mut order = Vec::new();
        while let Some(next) = (0..is_placed.len())
            .find(|at| !is_placed[*at] && prerequisites[*at].iter().all(|it| is_placed[*it]))
        {
            is_placed[next] = true;
            order.push(next);
        }
        order
    }

    /// The places of the phases, in groups that each wait only for earlier groups. The error says
    /// why there is no such order.
    pub fn waves(&self) -> Result<Vec<Vec<usize>>, String> {
        for phase in &self.phases {
            let is_unknown = |name: &&String| self.phases.iter().all(|other| other.title != **name);
            if let Some(name) = phase.depends_on.iter().flatten().find(is_unknown) {
                let Phase { title, line, .. } = phase;
                return Err(format!(
                    "\"{title}\" (line {line}) depends on \"{name}\", which the plan lacks"
                ));
            }
        }
        // For each phase, how many it still waits for, and which wait for it.
        let mut unmet = vec![0; self.phases.len()];
        let mut dependants = vec![Vec::new(); self.phases.len()];
        for (at, count) in unmet.iter_mut().enumerate() {
            for prerequisite in self.prerequisites(at) {
                *count += 1;
                dependants[prerequisite].push(at);
            }
        }
        let mut wave = Vec::from_iter((0..unmet.len()).filter(|at| unmet[*at] == 0));
        let mut waves = Vec::new();
        while !wave.is_empty() {
            let mut next = Vec::new();
            for &dependant in wave.iter().flat_map(|at| &dependants[*at]) {
                unmet[dependant] -= 1;
                if unmet[dependant] == 0 {
                    next.push(dependant);
                }
            }
            next.sort_unstable();
            waves.push(std::mem::replace(&mut wave, next));
        }
        let held_up = self.phases.iter().zip(unmet).filter(|it| it.1 > 0);
        let titles = Vec::from_iter(held_up.map(|(phase, _)| phase.title.as_str()));
        if !titles.is_empty() {
            return Err(format!(
                "a cycle of dependencies holds up these phases: {}",
                titles.join("; ")
            ));
        }
        Ok(waves)
    }
}
