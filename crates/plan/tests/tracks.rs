//! The verdict on which phases may run side by side.

use std::collections::BTreeSet;

use coppice_plan::{Claim, Need, Opinion, Plan, Verdict, Write, parse};
use fastrand::Rng;

fn plan(phases: usize, random: &mut Rng) -> Plan {
    let phase = |number: usize| {
        let line = match random.usize(..8) {
            0 => "Depends on: none".into(),
            1 | 2 => format!("Depends on: {}", random.usize(1..=phases)),
            _ => String::new(),
        };
        format!("## Phase {number}: P{number}\n\n{line}\n\n")
    };
    parse(&String::from_iter((1..=phases).map(phase)))
}

fn opinion(phases: usize, random: &mut Rng) -> Opinion {
    let claim = |phase| {
        let others = |random: &mut Rng, percent| {
            Vec::from_iter((1..=phases).filter(|_| random.u8(..100) < percent))
        };
        let need = |phase| Need {
            phase,
            reason: String::new(),
        };
        Claim {
            phase,
            writes: vec![whole(&format!("f{}", random.usize(..30)))],
            waits_for: others(random, 4).into_iter().map(need).collect(),
            independent_of: others(random, 80),
        }
    };
    Opinion {
        phases: (1..=phases).map(claim).collect(),
    }
}

fn whole(path: &str) -> Write {
    Write {
        path: path.into(),
        ..Write::default()
    }
}

fn ancestors(verdict: &Verdict, at: usize) -> BTreeSet<usize> {
    let direct = verdict.prerequisites(at);
    let further = direct.iter().flat_map(|it| ancestors(verdict, *it));
    further.chain(direct.clone()).collect()
}

#[test]
fn no_declared_or_objected_dependency_is_dropped_and_only_examined_pairs_run_together() {
    let mut together = 0;
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let count = random.usize(2..8);
        let plan = plan(count, random);
        if plan.waves().is_err() {
            continue;
        }
        let sides = [opinion(count, random), opinion(count, random)];
        let verdict = Verdict::of(&plan, &vec![true; count], Some(&sides[0]), Some(&sides[1]));
        let doubted = Verdict::of(&plan, &vec![true; count], Some(&sides[0]), None);
        for one in 0..count {
            let before = ancestors(&verdict, one);
            let given = BTreeSet::from_iter(plan.prerequisites(one));
            assert!(
                plan.phases[one].depends_on.is_none() || given.is_subset(&before),
                "seed {seed}"
            );
            assert_eq!(
                BTreeSet::from_iter(doubted.prerequisites(one)),
                given,
                "seed {seed}"
            );
            let is_beside = |other: &usize| {
                *other != one
                    && !before.contains(other)
                    && !ancestors(&verdict, *other).contains(&one)
            };
            for other in (0..count).filter(is_beside) {
                together += 1;
                for Opinion { phases } in &sides {
                    let (own, theirs) = (&phases[one], &phases[other]);
                    assert!(
                        own.waits_for.iter().all(|it| it.phase != theirs.phase),
                        "seed {seed}"
                    );
                    assert!(
                        own.independent_of.contains(&theirs.phase)
                            || theirs.independent_of.contains(&own.phase),
                        "seed {seed}"
                    );
                    assert!(
                        sides.iter().all(|it| it.phases[other].writes != own.writes),
                        "seed {seed}"
                    );
                }
            }
        }
    }
    assert!(together > 500, "{together}");
}

#[test]
fn writes_overlap_by_folder_pattern_and_line() {
    let lines = |first, last| Write {
        first_line: Some(first),
        last_line: Some(last),
        ..whole("src/a.rs")
    };
    for (one, other, overlap) in [
        (whole("src/"), whole("./SRC/a.rs"), true),
        (whole("src/*.rs"), whole("src/a.rs"), true),
        (whole("."), whole("a"), true),
        (whole("src/a"), whole("src/ab"), false),
        (lines(1, 5), whole("src/a.rs"), true),
        (lines(1, 5), lines(8, 9), true),
        (lines(1, 5), lines(9, 9), false),
        (lines(50, 40), lines(1, 1), true),
    ] {
        let claim = |phase, write: &Write| Claim {
            phase,
            writes: vec![write.clone()],
            independent_of: vec![1],
            ..Claim::default()
        };
        let opinion = Opinion {
            phases: vec![claim(1, &one), claim(2, &other)],
        };
        let verdict = Verdict::of(
            &parse("## Phase 1: A\n## Phase 2: B"),
            &[true; 2],
            Some(&opinion),
            Some(&opinion),
        );
        assert_eq!(
            verdict.longest_track,
            1 + usize::from(overlap),
            "{one:?} {other:?}"
        );
    }
}
