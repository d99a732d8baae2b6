//! Which phases may run side by side. An advocate and a critic give opinions, and this decides.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Plan, dependencies::is_declaration, parse, sources, words};

/// Changes to one file that are this many lines apart, or fewer, count as one place.
const MARGIN: usize = 3;

/// What an advocate or a critic says of a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "Your opinion")]
pub struct Opinion {
    /// One for each phase
    pub phases: Vec<Claim>,
}

/// What is said of one phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// Its number
    pub phase: usize,
    /// Each place that it will write
    #[serde(default)]
    pub writes: Vec<Write>,
    /// The phases that must be done before it
    #[serde(default)]
    pub waits_for: Vec<Need>,
    /// The numbers of the phases that you have examined and that can run beside it
    #[serde(default)]
    pub independent_of: Vec<usize>,
}

/// A place that a phase will write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Write {
    /// A file, or a folder for any files in it
    pub path: String,
    /// In the file as it is now. Leave both out for a new file, or for all of one
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_line: Option<usize>,
    /// The last line that changes
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_line: Option<usize>,
}

/// A phase that another one needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Need {
    /// Its number
    pub phase: usize,
    /// In one sentence
    pub reason: String,
}

impl Opinion {
    /// Adds a later word, which replaces what was said of the same phase.
    pub fn revise(&mut self, later: Self) {
        self.phases
            .retain(|old| later.phases.iter().all(|new| new.phase != old.phase));
        self.phases.extend(later.phases);
    }

    /// Every text in it, for masking secrets.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let needs = self.phases.iter_mut().flat_map(|it| &mut it.waits_for);
        needs.map(|it| &mut it.reason)
    }

    /// Its claims, by the place of their phase. There are none if it names a phase that the plan lacks.
    fn by_place(&self, phases: usize) -> Option<Vec<Claim>> {
        let mut claims = vec![Claim::default(); phases];
        for claim in &self.phases {
            let needed = claim.waits_for.iter().map(|it| &it.phase);
            let mut numbers = needed.chain(&claim.independent_of).chain([&claim.phase]);
            numbers.all(|it| (1..=phases).contains(it)).then_some(())?;
            let all = &mut claims[claim.phase - 1];
            all.writes.extend(claim.writes.iter().cloned());
            all.waits_for.extend(claim.waits_for.iter().cloned());
            all.independent_of.extend(&claim.independent_of);
        }
        Some(claims)
    }
}

impl Write {
    /// The parts of its path, up to the first with a wildcard. Some file systems ignore case.
    fn parts(&self) -> Vec<String> {
        let parts = self
            .path
            .trim()
            .split(['/', '\\'])
            .filter(|it| !["", "."].contains(it));
        let plain = parts.take_while(|it| !it.contains(['*', '?', '[', '{', '<']));
        plain.map(str::to_lowercase).collect()
    }

    fn lines(&self) -> Option<(usize, usize)> {
        let first = self.first_line?;
        let last = self.last_line.unwrap_or(first);
        (first <= last).then_some((first, last.saturating_add(MARGIN)))
    }

    fn overlaps(&self, other: &Self) -> bool {
        let (own, theirs) = (self.parts(), other.parts());
        match self.lines().zip(other.lines()).filter(|_| own == theirs) {
            Some((own, theirs)) => own.0 <= theirs.1 && theirs.0 <= own.1,
            None => own.starts_with(&theirs) || theirs.starts_with(&own),
        }
    }
}

/// Which phases of a plan wait for which.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// For each phase, those that it waits for directly.
    pub waits: Vec<Vec<Wait>>,
    /// How many phases are still to be done.
    pub phases: usize,
    /// How many of those must run one after another.
    pub longest_track: usize,
    /// Why the plan keeps its own order, if the opinions could not be used.
    pub doubt: Option<String>,
}

/// One phase that another waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Its place in the plan, from 0.
    pub place: usize,
    /// Why.
    pub reason: String,
}

/// The advocate's claims and the critic's, by the place of their phase.
struct Hearing([Vec<Claim>; 2]);

impl Hearing {
    /// Why the phases at two places cannot run side by side, if they cannot.
    fn objection(&self, pair: [usize; 2]) -> Option<String> {
        let both_ways = [pair, [pair[1], pair[0]]];
        let sides = self.0.iter().zip(["the advocate", "the critic"]);
        for (claims, name) in sides.clone() {
            let mut needs = both_ways.iter().flat_map(|[one, other]| {
                claims[*one]
                    .waits_for
                    .iter()
                    .filter(move |it| it.phase == other + 1)
            });
            if let Some(need) = needs.next() {
                return Some(format!("{name}: {}", need.reason));
            }
        }
        let writes = |at: usize| self.0.iter().flat_map(move |claims| &claims[at].writes);
        if let Some(shared) =
            writes(pair[0]).find(|one| writes(pair[1]).any(|other| one.overlaps(other)))
        {
            return Some(format!("both write in {}", shared.path));
        }
        if pair.iter().any(|at| self.0[0][*at].writes.is_empty()) {
            return Some("the advocate did not say what each of them writes".into());
        }
        let has_examined = |claims: &[Claim]| {
            both_ways
                .iter()
                .any(|[one, other]| claims[*one].independent_of.contains(&(other + 1)))
        };
        let mut silent = sides.filter(|(claims, _)| !has_examined(claims));
        silent
            .next()
            .map(|(_, name)| format!("{name} did not examine this pair"))
    }
}

impl Verdict {
    /// `open` says for each phase whether it is still to be done. A phase only ever waits for one
    /// that the plan's own order has before it.
    pub fn of(
        plan: &Plan,
        open: &[bool],
        advocate: Option<&Opinion>,
        critic: Option<&Opinion>,
    ) -> Self {
        let count = plan.phases.len();
        let claims = |opinion: Option<&Opinion>, name: &str| {
            let opinion = opinion.ok_or(format!("{name} gave no opinion"))?;
            opinion
                .by_place(count)
                .ok_or(format!("{name} named a phase that the plan lacks"))
        };
        let hearing = claims(advocate, "the advocate")
            .and_then(|first| Ok(Hearing([first, claims(critic, "the critic")?])));
        let mut verdict = Self {
            waits: vec![Vec::new(); count],
            phases: open.iter().filter(|it| **it).count(),
            longest_track: 0,
            doubt: hearing.as_ref().err().cloned(),
        };
        let order = plan.order();
        let mut ancestors = vec![BTreeSet::new(); count];
        let mut depths = vec![0; count];
        for (position, &at) in order.iter().enumerate() {
            let is_declared = plan.phases[at].depends_on.is_some();
            let given = plan.prerequisites(at);
            // Nearest first, so that a wait which another implies can be left out.
            for &earlier in order[..position].iter().rev() {
                let reason = match &hearing {
                    _ if is_declared && given.contains(&earlier) => Some("the plan says so".into()),
                    Err(_) => given
                        .contains(&earlier)
                        .then(|| "it comes next in the plan".into()),
                    Ok(_) if !open[at] || !open[earlier] || ancestors[at].contains(&earlier) => {
                        None
                    }
                    Ok(hearing) => hearing.objection([earlier, at]),
                };
                if let Some(reason) = reason {
                    let further = ancestors[earlier].clone();
                    ancestors[at].extend(further.into_iter().chain([earlier]));
                    depths[at] = depths[at].max(depths[earlier]);
                    verdict.waits[at].insert(
                        0,
                        Wait {
                            place: earlier,
                            reason,
                        },
                    );
                }
            }
            depths[at] += usize::from(open[at]);
        }
        verdict.longest_track = depths.into_iter().max().unwrap_or(0);
        verdict
    }

    /// Whether it can be about a plan of so many phases.
    pub fn fits(&self, phases: usize) -> bool {
        self.waits.len() == phases && self.waits.iter().flatten().all(|it| it.place < phases)
    }

    /// The places of the phases that the one at this place waits for directly.
    pub fn prerequisites(&self, at: usize) -> Vec<usize> {
        self.waits[at].iter().map(|it| it.place).collect()
    }

    /// What it is expected to save, in words.
    pub fn gain(&self) -> String {
        let Self {
            phases,
            longest_track,
            ..
        } = self;
        match &self.doubt {
            Some(doubt) => format!("The plan keeps its own order, since {doubt}."),
            None => format!(
                "The longest track has {longest_track} of the {phases} phases, so the plan may take about {}% of the time.",
                100 * longest_track / phases.max(&1)
            ),
        }
    }

    /// The text of its plan, with a `Depends on:` line in each phase that is not marked as done.
    /// There is none if the plan's form would not read those lines as they are meant.
    pub fn written_into(&self, text: &str) -> Option<String> {
        let plan = parse(text);
        let name = |at: usize| {
            let title = &plan.phases[at].title;
            words::label(title).map_or(title.clone(), |label| label.number.to_uppercase())
        };
        let mut lines =
            BTreeMap::from_iter((1..).zip(text.split_inclusive('\n').map(String::from)));
        let open = plan
            .phases
            .iter()
            .zip(sources(text))
            .enumerate()
            .filter(|(_, (it, _))| !it.done);
        for (at, (phase, sources)) in open.clone() {
            let names = Vec::from_iter(self.prerequisites(at).into_iter().map(name)).join(", ");
            let names = if names.is_empty() { "none" } else { &names };
            let old = sources
                .depends_on
                .filter(|it| lines.get(it).is_some_and(|line| is_declaration(line)));
            let line = lines.get_mut(&old.unwrap_or(phase.line))?;
            let indent = String::from_iter(line.chars().take_while(|c| c.is_whitespace()));
            *line = match old {
                Some(_) => format!("{indent}Depends on: {names}\n"),
                None if line.trim_start().starts_with("- ") => {
                    format!("{}\n{indent}  - Depends on: {names}\n", line.trim_end())
                }
                None => format!("{}\n\nDepends on: {names}\n", line.trim_end()),
            };
        }
        let written = String::from_iter(lines.into_values());
        let read = parse(&written);
        let is_as_meant = |at: usize| {
            let meant = BTreeSet::from_iter(self.prerequisites(at));
            BTreeSet::from_iter(read.prerequisites(at)) == meant
                && read.phases[at].checks == plan.phases[at].checks
        };
        let is_whole = read.phases.len() == plan.phases.len() && read.waves().is_ok();
        (is_whole && open.map(|(at, _)| at).all(is_as_meant)).then_some(written)
    }
}
